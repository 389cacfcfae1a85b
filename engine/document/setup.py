"""Sets a document up as a network and a report. Nothing runs, and no weight is allocated."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from engine.document.analysis import Analysis
from engine.document.args import resolve
from engine.document.assembly import Part
from engine.document.binding import Binding, Ports
from engine.document.fixes import with_fixes
from engine.document.memory import training_bytes
from engine.document.report import LayerReport, Report
from engine.document.syntax import read_document
from engine.errors import ConfigError
from engine.kernels.dtypes import Shape
from engine.layers.input import Input
from engine.layers.layer import join
from engine.layers.network import Network
from engine.layers.state import StateSpec


@dataclass(frozen=True)
class Setup:
    report: Report
    _analysis: Analysis = field(repr=False)

    @cached_property
    def network(self) -> Network | None:
        """Returns the network, or None if the report is invalid. It is made when first asked for."""
        if not self.report.valid:
            return None
        body = Analysis(self._analysis.source, self._analysis.args, self._analysis.binding, is_real=True).body
        return body.network if body else None


def setup(
    graph: Any, args: Mapping[str, Any] | None = None, binding: Binding | None = None, batch_size: int = 64
) -> Setup:
    """Sets up any JSON value as a model. Whatever is wrong with it becomes a problem in the report."""
    analysis = _analyse(graph, args or {}, binding or Binding())
    costs, memory = analysis.tracer.costs.values(), training_bytes(analysis, batch_size)
    report = Report(
        layers=[_describe(part, analysis, memory) for part in analysis.parts],
        problems=with_fixes(analysis),
        multiply_adds=sum(cost.multiply_adds for cost in costs),
        activation_bytes=sum(cost.activation_bytes for cost in costs),
        batch_size=batch_size,
        training_bytes=sum(memory.values()),
    )
    return Setup(report, analysis)


def _analyse(graph: Any, args: Mapping[str, Any], binding: Binding) -> Analysis:
    """Returns the analysis. A float32 Input that feeds an Embedding is blamed for its `dtype`."""
    analysis = Analysis(graph, args, binding)
    if not binding.inputs or all(problem.code != "needs_data" for problem in analysis.problems):
        return analysis
    stand_ins = {**dict.fromkeys(binding.inputs, 1), **binding.vocabularies}
    other = Analysis(graph, args, replace(binding, vocabularies=stand_ins))
    return other if any(problem.code == "dtype" for problem in other.problems) else analysis


def ports(graph: Any, args: Mapping[str, Any] | None = None) -> Ports:
    model = read_document(graph).model
    inputs: dict[str, Shape | None] = {}
    for name, entry in model.entries.items():
        if entry.type == "Input":
            try:
                inputs[name] = Input(resolve(entry.config.get("shape"), {**model.args, **(args or {})})).shape
            except ConfigError:
                inputs[name] = None  # setup says why
    return Ports(inputs, [str(link) for link in model.outputs])


def _describe(part: Part, analysis: Analysis, memory: Mapping[Part, int]) -> LayerReport:
    report, tracer = LayerReport(part.path, part.type), analysis.tracer
    if (outputs := tracer.outputs.get(part)) is not None:
        costs = [tracer.costs[inner] for inner in part.walk() if inner in tracer.costs]
        report.output_shapes = [tensor.shape[1:] for tensor in outputs]
        report.multiply_adds = sum(cost.multiply_adds for cost in costs)
        report.activation_bytes = sum(cost.activation_bytes for cost in costs)
    report.training_bytes = sum(memory[inner] for inner in part.walk())
    report.parameters = [
        StateSpec.of(state.name or join(part.path, key), state)
        for key, state in analysis.states_of(part).items()
        if state.is_initialized
    ]
    return report
