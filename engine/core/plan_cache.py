"""Plans once for graphs that differ only in their variables, in this process and in later ones."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

from engine.backends.stored import key_for, read_value, write_value
from engine.kernels.buffer import Buffer
from engine.kernels.dtypes import Array
from engine.kernels.plan import Plan

MAX_SHARED_PLANS = 16
# A smaller plan is made about as fast as it is found, and a larger one would crowd all others off the disk.
MIN_STORED_KERNELS, MAX_STORED_NODES = 8, 2_000_000


@dataclass(frozen=True)
class Template:
    """Holds a plan for any graph of one structure."""

    plan: Plan
    slots: dict[Buffer, int]  # for an external buffer, its place among the graph's variables
    constants: dict[Buffer, Array]
    marks: set[str]


class PlanCache:
    """Keeps plans on disk."""

    def template(self, structure: str, make: Callable[[], Template]) -> Template:
        if (key := key_for(structure)) is None:
            return make()
        if isinstance(template := read_value(key), Template):
            return template
        plan = (template := make()).plan
        nodes = sum(len(kernel.nodes) for kernel in plan.kernels)
        if len(plan.kernels) >= MIN_STORED_KERNELS and nodes <= MAX_STORED_NODES:
            object.__setattr__(plan, "key", key)
            if plan.preparation:
                object.__setattr__(plan.preparation.plan, "key", f"preparation of {key}")
            write_value(key, template)
        return template


class SharedPlans(PlanCache):
    """Keeps the latest plans in memory too, as for the members of an ensemble."""

    def __init__(self, capacity: int = MAX_SHARED_PLANS) -> None:
        self._capacity, self._lock = capacity, threading.Lock()
        self._latest: dict[str, Template] = {}

    def template(self, structure: str, make: Callable[[], Template]) -> Template:
        with self._lock:
            if structure not in self._latest:
                if len(self._latest) == self._capacity:
                    del self._latest[next(iter(self._latest))]
                self._latest[structure] = super().template(structure, make)
            return self._latest[structure]
