"""Finds layers that were written as a comparison and a choice."""

import math
from collections import Counter

from engine.formats.onnx_import.patterns.attention import scores_of
from engine.formats.onnx_import.steps import Link, Step, compact, fixed_values, layer


def _number(link: Link) -> float | None:
    values = fixed_values(link)
    if values is None or (values := compact(values)).size > 1 or not math.isfinite(values.item()):
        return None
    return float(values.item())


def _factor(scaled: Link, x: Link) -> float:
    """Returns the factor by which `scaled` is a multiple of `x`, or else NaN."""
    match scaled.step:
        case Step("Scale", (before,)) if before == x:
            return float(scaled.step.config["factor"])
    return 1 if scaled == x else math.nan


def choice(step: Step, readers: Counter[Link]) -> Link | None:
    if step.kind != "Where" or step.inputs[0].step.kind != "Compare":
        return None
    test, chosen, otherwise = step.inputs
    (x, other), relation = test.step.inputs, test.step.setting("relation")
    if x.shape != step.shapes[0]:
        return None
    if relation == "not_equal" and x == other == otherwise and x.step.kind == "Softmax":
        # PyTorch guards against the NaNs of a row that is masked wholly, which these scores never have.
        return x if scores_of(x.step.inputs[0]) and not x.step.config else None
    if relation == "less_equal":
        chosen, otherwise = otherwise, chosen
    if relation not in ("greater", "less_equal") or (bound := _number(other)) is None:
        return None
    if chosen == x and (value := _number(otherwise)) is not None:
        return layer("Threshold", x, threshold=bound, value=value)
    beta = _factor(x, chosen)
    inner = otherwise.step.inputs[0] if beta != 1 and otherwise.step.inputs else otherwise
    is_softplus = inner.step.kind == "Softplus" and not inner.step.config and inner.step.inputs == (x,)
    if is_softplus and beta > 0 and math.isclose(_factor(otherwise, inner) * beta, 1, rel_tol=1e-6):
        return layer("Softplus", chosen, beta=beta, threshold=bound)
    return None
