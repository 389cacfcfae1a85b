"""Makes one pass over a document: reads it, makes its layers, traces them, and gathers the problems."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from engine.core.variable import Variable
from engine.document.args import FROM_DATA
from engine.document.assembly import Assembler, Part
from engine.document.binding import Binding
from engine.document.edits import apply_patch
from engine.document.flow import Flow
from engine.document.lints import misfit_outputs, warnings
from engine.document.report import Patch, Problem
from engine.document.syntax import read_document
from engine.document.tracing import Tracer
from engine.errors import suggest
from engine.layers.standard import StandardLayer


class Analysis:
    def __init__(
        self, source: Any, args: Mapping[str, Any], binding: Binding, *, is_real: bool = False
    ) -> None:
        """Analyses a document. Only with `is_real`, which takes longer, can the network then run."""
        self.source, self.args, self.binding = source, args, binding
        self.document = read_document(source)
        values = {**self.document.model.args, **args}
        assembler, self.tracer = Assembler(self.document, is_real=is_real), Tracer(binding, values)
        self.body = assembler.assemble(values, binding)
        self.problems = [*self._unknown_args(), *assembler.problems]
        self.parts: list[Part] = []
        self.flow: Flow | None = None
        if self.body is None:
            return
        self.parts = [part for top in self.body.parts.values() for part in top.walk()]
        self.tracer.trace(self.body)
        self.flow = Flow(self.body, self.tracer)
        self.problems += [
            *self.tracer.problems,
            *misfit_outputs(self.flow, binding),
            *self._whole_model_faults(),
        ]
        faulty = {problem.layer for problem in self.problems if problem.severity == "error"}
        self.problems += [problem for problem in warnings(self.flow, binding) if problem.layer not in faulty]

    def after(self, patch: Patch) -> "Analysis":
        """Returns the analysis of the patched document on the same data.

        A renamed output keeps its target.
        """
        source = apply_patch(self.source, patch)
        names = dict(
            zip(
                map(str, self.document.model.outputs),
                map(str, read_document(source).model.outputs),
                strict=False,
            )
        )
        outputs = {names.get(name, name): size for name, size in self.binding.outputs.items()}
        kinds = {names.get(name, name): kind for name, kind in self.binding.kinds.items()}
        return Analysis(source, self.args, replace(self.binding, outputs=outputs, kinds=kinds))

    def states_of(self, part: Part) -> Mapping[str, Variable]:
        """Returns a layer's parameters and persistents by attribute. A block has none of its own."""
        if part in self.tracer.states:
            return self.tracer.states[part]
        return part.layer.states_by_path() if isinstance(part.layer, StandardLayer) else {}

    def _unknown_args(self) -> Iterator[Problem]:
        declared = self.document.model.args
        for name in self.args:
            if name not in declared and name not in FROM_DATA:
                yield Problem(
                    None, "unknown_arg", f"The model has no arg `{name[:60]}`. {suggest(name, declared)}"
                )

    def _whole_model_faults(self) -> Iterator[Problem]:
        assert self.body is not None
        if any(part.entry.param_names for part in self.parts):
            yield from itertools.islice(self._name_clashes(), 1)
        if not self.body.ports and not self.problems and not self.tracer.problems:
            yield Problem(None, "no_input", "The model has no Input. Add one.")

    def _name_clashes(self) -> Iterator[Problem]:
        holders: dict[str, str] = {}
        for part in self.parts:
            for key, state in self.states_of(part).items():
                path = f"{part.path}.{key}"
                if (other := holders.setdefault(state.name or path, path)) != path:
                    message = f"`{other}` and `{path}` are both named `{state.name or path}`. Rename one."
                    yield Problem(None, "duplicate_name", message)
