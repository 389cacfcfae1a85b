"""Finds the normalisations that older opsets have no op for."""

from collections import Counter

from engine.formats.onnx_import.steps import Link, Step, changed, layer
from engine.formats.onnx_import.views import unshaped


def _averaged(link: Link) -> Link | None:
    """Returns the tensor whose mean along the last axis, with that axis kept, `link` is."""
    match unshaped(link).step:
        case Step("Mean", (x,)) as mean if mean.setting("axis") == len(x.shape) - 1:
            return x if link.shape == (*x.shape[:-1], 1) else None
    return None


def _epsilon(root: Link, x: Link) -> float | None:
    """Returns epsilon, if `root` is sqrt(mean(x²) + epsilon)."""
    match root.step:
        case Step("Sqrt", (Link(Step("Shift", (mean,)) as shift),)) if squares := _averaged(mean):
            step = squares.step
            is_square = (step.kind, step.inputs, step.config) in (
                ("Power", (x,), {"exponent": 2}),
                ("Multiply", (x, x), {}),
            )
            return shift.config["offset"] if is_square and shift.config["offset"] > 0 else None
    return None


def over_last_axis(step: Step, readers: Counter[Link]) -> Link | None:
    match step:
        case Step("Divide", (x, root)):
            pass
        case Step("Multiply", (x, Link(Step("Power", (root,)) as inverse))) if (
            inverse.config["exponent"] == -1
        ):
            pass
        case _:
            return None
    if (eps := _epsilon(root, x)) is None:
        return None
    match x.step:
        case Step("Subtract", (raw, mean)) if _averaged(mean) == raw:
            return layer("LayerNorm", raw, eps=eps, elementwise_affine=False)
    return layer("RMSNorm", x, eps=eps, elementwise_affine=False)


def in_groups(step: Step, readers: Counter[Link]) -> Link | None:
    """Finds a GroupNorm, which PyTorch writes as an instance norm between two reshapes."""
    match step:
        case Step("Reshape" | "Flatten", (Link(Step("GroupNorm", (grouped,)) as norm),)) if not norm.weights:
            x = unshaped(grouped)
            if x.shape == step.shapes[0] and x.shape[0] % norm.config["num_groups"] == 0:
                return changed(norm, x)
    return None
