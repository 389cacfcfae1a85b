"""Runs a graph as a plan, which is lowered once and then replayed on a backend."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import numpy.typing as npt

from engine.backends.base import Backend, Memory, ReplanNeeded
from engine.collector import collector_paused
from engine.core.evaluate import as_feed, device_named
from engine.core.lowering import Lowering
from engine.core.plan_cache import PlanCache, Template
from engine.core.prepared import Prepared, PreparedMemory
from engine.core.structure import structure_of
from engine.core.tensor import Tensor
from engine.core.variable import CopyOrder, Variable
from engine.errors import EngineError
from engine.kernels.buffer import Buffer, Order
from engine.kernels.dtypes import Array
from engine.kernels.plan import Plan, Target
from engine.kernels.records import Unstorable
from engine.plan import Program, make_plan


class ArenaTooLarge(Exception):
    """A plan needs more than it was allowed, and was not loaded."""

    def __init__(self, needed_bytes: int) -> None:
        super().__init__(needed_bytes)
        self.needed_bytes = needed_bytes


@dataclass
class _Resident:
    memory: Memory
    host: Array  # the variable's storage, or a copy if the backend keeps it in another order
    version: int


class Session:
    """Holds variables on one backend, for all the plans that are compiled in it."""

    def __init__(self, backend: Backend, plans: PlanCache | None = None) -> None:
        self.backend = backend
        self.plan: Callable[..., Planned] = partial(Planned, cache=plans or PlanCache())
        self._tables: dict[int, tuple[Array, Variable]] = {}
        self._residents: dict[Variable, _Resident] = {}
        self.prepared = PreparedMemory(backend)

    def compile(
        self,
        outputs: Sequence[Tensor],
        feeds: Sequence[Tensor] = (),
        effects: Sequence[Tensor] = (),
        *,
        assigns: bool = True,
        prepares: bool = False,
        max_arena_bytes: float = math.inf,
        max_bytes: float = math.inf,
    ) -> "Compiled":
        """Compiles a plan. `effects` run only for their assignments. Without `assigns`, none outlasts a run.

        `max_bytes` is for the arena and the outputs together. With `prepares`, what depends on variables
        alone is worked out once for each change to them, so nothing may write to their storage directly.
        """
        room = int(min(self.backend.max_prepared_bytes, max_bytes / 4)) if prepares else 0

        def plan_for(target: Target) -> Planned:
            target = replace(target, max_prepared_bytes=room)
            planned = self.plan(target, outputs, feeds, effects, assigns)
            needed = planned.plan.arena_bytes + sum(output.nbytes for output in planned.outputs)
            if planned.plan.arena_bytes > max_arena_bytes or needed > max_bytes:
                raise ArenaTooLarge(needed)
            return planned

        return Compiled(self, plan_for)

    def table(self, array: Array) -> Variable:
        """Returns a variable over an array. All who ask for the same array share it on the backend."""
        if id(array) not in self._tables:
            self._tables[id(array)] = array, Variable.over(array)
        return self._tables[id(array)][1]

    def holds(self, variable: Variable) -> bool:
        return variable in self._residents

    def read(self, variable: Variable, order: CopyOrder = "C") -> Array:
        """Returns a variable's current value, which only the device may have had until now."""
        resident = self._residents.get(variable)
        if resident is not None and resident.version == variable.version:
            self.backend.pull(resident.memory, resident.host)
            if resident.host is not variable.storage:
                variable.in_shape(variable.storage)[...] = variable.in_shape(
                    resident.host, self._order(variable)
                )
        return variable.numpy(order)

    def snapshot(self, variable: Variable) -> Callable[[], Array]:
        """Returns a function that waits for the runs so far, and then gives the variable's flat value."""
        return self.backend.snapshot(self.memory_of(variable), variable.storage)

    def hold_together(self, whole: Variable, starts: Mapping[Variable, int]) -> Memory:
        """Returns the memory of `whole`, and keeps within it the variables that lie over its parts."""
        memory = self.memory_of(whole)
        for part, start in starts.items():
            within = self.backend.within(memory, start * whole.dtype.itemsize, part.storage)
            self._residents[part] = _Resident(within, part.storage, part.version)
        return memory

    def memory_of(self, variable: Variable) -> Memory:
        """Returns a variable's memory on the backend, up to date with all that the host has written."""
        resident = self._residents.get(variable)
        if resident is None:
            is_reordered = self._order(variable) != variable.order
            host = self._filled(
                np.empty_like(variable.storage) if is_reordered else variable.storage, variable
            )
            resident = self._residents[variable] = _Resident(self.backend.place(host), host, variable.version)
        elif resident.version != variable.version:
            self.backend.push(self._filled(resident.host, variable), resident.memory)
            resident.version = variable.version
        return resident.memory

    def _order(self, variable: Variable) -> Order:
        return self.backend.target.stored_order(variable.shape, variable.order)

    def _filled(self, host: Array, variable: Variable) -> Array:
        if host is not variable.storage:
            variable.in_shape(host, self._order(variable))[...] = variable.in_shape(variable.storage)
        return host


class Planned:
    """Holds a plan, and what its external buffers stand for. It takes no memory yet."""

    @collector_paused()
    def __init__(
        self,
        target: Target,
        outputs: Sequence[Tensor],
        feeds: Sequence[Tensor] = (),
        effects: Sequence[Tensor] = (),
        assigns: bool = True,
        *,
        cache: PlanCache | None = None,
    ) -> None:
        # The plan takes its feeds and gives its outputs through these variables.
        self.inputs = {feed: Variable(*feed.spec, name=feed.name) for feed in feeds}
        self.outputs = [Variable(*output.spec, name=output.name) for output in outputs]
        fetches, structure, variables = [*outputs, *effects], None, list[Variable]()
        if cache:
            with suppress(Unstorable):  # A program's own op may lower differently from one run to the next.
                structure, variables = structure_of(fetches, feeds, target, len(outputs), assigns)
        variables += [*self.inputs.values(), *self.outputs]
        make = partial(self._template, target, fetches, assigns, variables)
        template = cache.template(structure, make) if cache and structure else make()
        self.plan, self.constants, self.marks = template.plan, template.constants, template.marks
        self.variables = {buffer: variables[slot] for buffer, slot in template.slots.items()}

    def _template(
        self, target: Target, fetches: Sequence[Tensor], assigns: bool, variables: list[Variable]
    ) -> Template:
        """Makes the plan, and adds to `variables` any that it uses and they lack."""
        program = Program(target)
        lowering = Lowering(program)
        lowering.values.update({feed: lowering.external(variable) for feed, variable in self.inputs.items()})
        program.feeds.update(lowering.values.values())
        results = dict(zip(self.outputs, lowering.run(fetches), strict=False))
        for variable, value in (lowering.assigned | results if assigns else results).items():
            program.finish(lowering.external(variable), value)
        plan = make_plan(program)
        variables[:] = dict.fromkeys([*variables, *lowering.externals])
        used, places = set(plan.externals), {variable: place for place, variable in enumerate(variables)}
        slots = {
            buffer: places[variable] for variable, buffer in lowering.externals.items() if buffer in used
        }
        return Template(plan, slots, program.constants, set(filter(None, lowering.devices)))


class Compiled:
    @collector_paused()
    def __init__(self, session: Session, plan_for: Callable[[Target], Planned]) -> None:
        self._session, self._plan_for = session, plan_for
        # Inputs and outputs go when this does, so they have a session of their own.
        self._edges = Session(session.backend)
        self.timed_runs, self._seconds = 0, 0.0
        self._has_run = False
        self._first_ticks: Array | None = None
        while True:
            with suppress(ReplanNeeded):
                self._load(plan_for(session.backend.target))
                return

    @cached_property
    def plan(self) -> Plan:
        """Returns the plan, made again: running does not need it, and a deep network's takes megabytes."""
        return self._plan_for(self._target).plan

    def _load(self, planned: Planned) -> None:
        backend = self._session.backend
        for mark in planned.marks:
            if device_named(mark).startswith("cuda") != (backend.name == "cuda"):
                raise EngineError(f"A node is marked for `{mark}`, but this plan runs on {backend.name}.")
        self._target, self._inputs, self._outputs = backend.target, planned.inputs, planned.outputs
        self._labels = [kernel.label for kernel in planned.plan.kernels]
        own = {*self._inputs.values(), *self._outputs}
        self._bound = {
            buffer: (self._edges if variable in own else self._session, variable)
            for buffer, variable in planned.variables.items()
        }
        constants = {buffer: backend.place(array.reshape(-1)) for buffer, array in planned.constants.items()}
        memory, self._prepared = {**constants, **self._memory()}, None
        if preparation := planned.plan.preparation:
            self._prepared = Prepared(self._session.prepared, preparation, planned.variables, memory)
            memory |= self._prepared.values
        self._replay = backend.load(planned.plan, memory)
        written = {buffer for kernel in planned.plan.kernels for buffer in kernel.writes}
        self._assigned = [variable for buffer, variable in planned.variables.items() if buffer in written]

    def run(self, feeds: Mapping[Tensor, npt.ArrayLike] | None = None, times: int = 1) -> list[Array]:
        for feed, variable in self._inputs.items():
            variable.set_value(as_feed(feed, (feeds or {})[feed]))
        self._memory()
        if self._prepared:
            self._prepared.refresh()
        for variable in self._assigned:
            variable.plan_writes += 1
        start = time.perf_counter()
        self._replay(times)
        if self._has_run:
            self.timed_runs += times
            self._seconds += time.perf_counter() - start
        else:  # It was slow, as it touched all its memory for the first time.
            self._has_run, self._first_ticks = True, self._session.backend.ticks(self._replay)
        return [self._edges.read(output) for output in self._outputs]

    def kernel_times(self) -> list[tuple[str, float]] | None:
        """Returns each kernel's label and mean seconds since the first call, or None if not known."""
        if self._first_ticks is None or (now := self._session.backend.ticks(self._replay)) is None:
            return None
        ticks: Array = (now - self._first_ticks).clip(0)
        if not ticks.any():
            return None
        seconds = ticks * float(self._seconds / self.timed_runs / ticks.sum())
        return list(zip(self._labels, seconds.tolist(), strict=True))

    def _memory(self) -> dict[Buffer, Memory]:
        return {buffer: session.memory_of(variable) for buffer, (session, variable) in self._bound.items()}
