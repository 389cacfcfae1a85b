"""Turns steps into a document and its weights."""

import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from engine.document import setup
from engine.document.args import ARG_NAME
from engine.document.syntax import FORMAT
from engine.errors import EngineError
from engine.formats.onnx_import.errors import NodesRefused
from engine.formats.onnx_import.naming import names_for
from engine.formats.onnx_import.steps import Link, Step, compact, in_order, layer, same_values
from engine.kernels.dtypes import Array


class Imported(NamedTuple):
    """Holds a valid document, and exactly that model's parameters and persistents."""

    graph: dict[str, Any]
    weights: dict[str, Array]


def write(inputs: Sequence[Step], outputs: Sequence[tuple[str, Link]], adapting: Collection[str]) -> Imported:
    """Returns the document and its weights. The inputs that `adapting` names take the shape of the data."""
    ends: dict[Link, str] = {}
    for name, link in outputs:
        ends[layer("Identity", link) if link in ends or link.step.kind == "Input" else link] = name
    steps = in_order([*map(Link, inputs), *ends])
    _check_finite(steps)
    names, owners = names_for(steps, {link.step: name for link, name in ends.items()}), _owners(steps)
    configs, args = {step: dict(step.config) for step in steps}, {}
    for step in (step for step in inputs if step.source in adapting):
        if not re.fullmatch(ARG_NAME, f"{names[step]}_shape"):
            continue
        args[f"{names[step]}_shape"] = configs[step].pop("shape")
    if (head := _head([*ends])) and head not in {*owners, *owners.values()}:
        args["outputs"], configs[head]["out_features"] = head.config["out_features"], "$outputs"

    def spelt(links: Collection[Link]) -> list[str]:
        return [f"{names[step]}:{output}" if output else names[step] for step, output in links]

    layers = []
    for previous, step in zip([None, *steps], steps, strict=False):
        entry = {
            "name": names[step],
            "type": step.kind,
            "config": configs[step],
            "inputs": None if step.inputs == ((previous, 0),) else spelt(step.inputs),
            "share": step in owners and names[owners[step]],
        }
        layers.append({key: value for key, value in entry.items() if value})
    graph: dict[str, Any] = {"format": FORMAT, **({"args": args} if args else {}), "layers": layers}
    if [*ends] != [Link(steps[-1])]:
        graph["outputs"] = spelt(ends)
    for problem in setup(graph).report.problems:
        if problem.severity == "error":
            raise EngineError(f"This ONNX model cannot be imported. {problem.message}")
    weights = {
        f"{names[step]}.{key}": values
        for step in steps
        if step not in owners
        for key, values in step.weights.items()
    }
    return Imported(graph, weights)


def _check_finite(steps: Sequence[Step]) -> None:
    faults = [
        step.node.refused("has weights that hold NaN or infinity")
        for step in steps
        if step.node and not all(np.isfinite(compact(values)).all() for values in step.weights.values())
    ]
    if faults:
        raise NodesRefused(faults)


def _owners(steps: Sequence[Step]) -> dict[Step, Step]:
    """Maps each layer that uses the same stored weights as an earlier one to that one."""
    first: dict[tuple[str, str, str], Step] = {}
    owners = {}
    for step in steps:
        # Exporters also merge weights that merely start alike, such as the ones and zeros of two norms.
        if step.source and any(np.ptp(compact(values)) for values in step.weights.values()):
            owner = first.setdefault((step.source, step.kind, repr(step.config)), step)
            if owner is not step and all(same_values(v, owner.weights[k]) for k, v in step.weights.items()):
                owners[step] = owner
    return owners


def _head(ends: Sequence[Link]) -> Step | None:
    """Returns the Linear that gives a score for each class. With `$outputs`, it adapts to other classes."""
    step = ends[0].step
    if step.kind in ("Softmax", "LogSoftmax"):
        step = step.inputs[0].step
    is_head = len(ends) == 1 and step.kind == "Linear" and len(step.shapes[0]) == 1 < step.shapes[0][0]
    return step if is_head else None
