"""One pass over a document: read it, make its layers, trace them, and gather the problems."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from engine.core.graph import Graph
from engine.document.args import FROM_DATA
from engine.document.assembly import Assembler, Part
from engine.document.binding import Binding
from engine.document.edits import apply_patch
from engine.document.flow import Flow
from engine.document.lints import misfit_outputs, warnings
from engine.document.report import Patch, Problem
from engine.document.syntax import read_document
from engine.document.tracing import Tracer
from engine.errors import EngineError, suggest


class Analysis:
    def __init__(self, source: Any, args: Mapping[str, Any], binding: Binding) -> None:
        self.source, self.args, self.binding = source, args, binding
        self.document = read_document(source)
        values = {**self.document.model.args, **args}
        assembler, self.tracer = Assembler(self.document), Tracer(binding, values)
        self.body = assembler.assemble(values, binding)
        self.problems = [*self._unknown_args(), *assembler.problems]
        self.parts: list[Part] = []
        self.flow: Flow | None = None
        if self.body is None:
            return
        self.parts = [part for top in self.body.parts.values() for part in top.walk()]
        with Graph().as_default():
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
        """Of the patched document, with the same data. An output that changes its name keeps its target."""
        source = apply_patch(self.source, patch)
        names = dict(
            zip(
                map(str, self.document.model.outputs),
                map(str, read_document(source).model.outputs),
                strict=False,
            )
        )
        outputs = {names.get(name, name): size for name, size in self.binding.outputs.items()}
        tasks = {names.get(name, name): task for name, task in self.binding.tasks.items()}
        return Analysis(source, self.args, replace(self.binding, outputs=outputs, tasks=tasks))

    def _unknown_args(self) -> Iterator[Problem]:
        declared = self.document.model.args
        for name in self.args:
            if name not in declared and name not in FROM_DATA:
                yield Problem(
                    None, "unknown_arg", f"The model has no arg `{name[:60]}`. {suggest(name, declared)}"
                )

    def _whole_model_faults(self) -> Iterator[Problem]:
        assert self.body is not None
        try:
            self.body.network.named_states()
        except EngineError as error:
            yield Problem(None, "duplicate_name", str(error))
        if not self.body.network.inputs and not self.problems and not self.tracer.problems:
            yield Problem(None, "no_input", "The model has no Input. Add one.")
