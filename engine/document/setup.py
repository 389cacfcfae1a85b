"""From a document to a network and a report. Nothing runs, and no weight is allocated."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from engine.core.graph import Graph
from engine.document.args import FROM_DATA, resolve
from engine.document.assembly import Assembler, Body, Part
from engine.document.binding import Binding, Ports
from engine.document.report import LayerReport, Problem, Report
from engine.document.syntax import read_document
from engine.document.tracing import Tracer
from engine.errors import ConfigError, EngineError, show_shape, suggest
from engine.kernels.dtypes import Shape
from engine.layers.input import Input
from engine.layers.network import Network
from engine.layers.state import StateSpec


@dataclass(frozen=True)
class Setup:
    report: Report
    network: Network | None  # None unless the report is valid


def setup(graph: Any, args: Mapping[str, Any] | None = None, binding: Binding | None = None) -> Setup:
    """Takes any JSON value. Whatever is wrong with it becomes a problem in the report."""
    document, binding = read_document(graph), binding or Binding()
    values = {**document.model.args, **(args or {})}
    assembler, tracer = Assembler(document), Tracer(binding, values)
    body = assembler.assemble(values, binding.outputs)
    report = Report(problems=[*_unknown_args(args or {}, document.model.args), *assembler.problems])
    if body is None:
        return Setup(report, None)
    with Graph().as_default():
        tracer.trace(body)
    report.problems += [*tracer.problems, *_misfit_outputs(body, tracer), *_name_clashes(body.network)]
    if report.valid and not body.network.inputs:
        report.problems.append(Problem(None, "no_input", "The model has no Input. Add one."))
    report.layers = [_describe(part, tracer) for top in body.parts.values() for part in top.walk()]
    return Setup(report, body.network if report.valid else None)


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


def _unknown_args(given: Mapping[str, Any], declared: Mapping[str, Any]) -> Iterator[Problem]:
    for name in given:
        if name not in declared and name not in FROM_DATA:
            yield Problem(
                None, "unknown_arg", f"The model has no arg `{name[:60]}`. {suggest(name, declared)}"
            )


def _misfit_outputs(body: Body, tracer: Tracer) -> Iterator[Problem]:
    for link in body.definition.outputs:
        part, wanted = body.parts.get(link.layer), tracer.binding.outputs.get(str(link))
        outputs = tracer.outputs.get(part, []) if part else []
        if part is None or wanted is None or link.output >= len(outputs):
            continue
        shape = outputs[link.output].shape[1:]
        if shape == (wanted,):
            continue
        if part.type != "Linear":
            advice = (
                f"End with {'a Flatten and ' * (len(shape) != 1)}a Linear whose `out_features` is `$outputs`."
            )
        elif len(shape) != 1:
            advice = (
                f"Its input is {show_shape(tracer.inputs[part][0].shape[1:])}: insert a Flatten before it."
            )
        else:
            advice = "Set its `out_features` to `$outputs`."
        message = f"`{part.path}` ({part.type}) gives {show_shape(shape)}, but the data calls for {wanted}"
        yield Problem(part.path, "output_mismatch", f"{message}, one for each class or target. {advice}")


def _name_clashes(network: Network) -> Iterator[Problem]:
    try:
        network.named_states()
    except EngineError as error:
        yield Problem(None, "duplicate_name", str(error))


def _describe(part: Part, tracer: Tracer) -> LayerReport:
    outputs = tracer.outputs.get(part)
    states = part.layer.own_states() if part.layer is not None else {}
    return LayerReport(
        path=part.path,
        type=part.type,
        output_shapes=None if outputs is None else [tensor.shape[1:] for tensor in outputs],
        parameters=[
            StateSpec.of(state.name or f"{part.path}.{key}", state)
            for key, state in states.items()
            if state.is_initialized
        ],
    )
