"""Diagnoses divergence, overfitting, dead units and gradient problems from a job's statistics."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from app.errors import listing
from app.learning.selection import SELECTION

Stats = Mapping[str, Any]

DEAD_SHARE = 0.7  # Healthy ReLU layers often leave a third of their units unused.
VANISHED_SHARE = 1e-4  # of the largest gradient norm of any layer
EXPLODING_THRESHOLD = 1e4
LARGE_UPDATE = 0.2
EPOCHS_TO_JUDGE = 3
OVERFIT_RISE = 1.15
DIVERGED_RISE = 3.0


class TrainingFinding(NamedTuple):
    code: str
    layer: str | None
    message: str


def diagnose(
    layers: Sequence[Stats],
    epochs: Sequence[Stats],
    baseline: Stats | None,
    error: str | None,
    *,
    stops_early: bool = False,
) -> list[TrainingFinding]:
    # A block's figures are those of its layers together, which say it more exactly.
    blocks = {layer["path"].rpartition(".")[0] for layer in layers}
    leaves = [layer for layer in layers if layer["path"] not in blocks]
    if not (of_run := list(_divergence(epochs, error))):
        # Early stopping waits through some overfitting on purpose.
        of_run = [*(() if stops_early else _overfitting(epochs)), *_no_progress(epochs, baseline)]
    return [*of_run, *_dead(leaves), *_exploding(leaves, resolved=bool(epochs)), *_vanishing(leaves)]


def _dead(layers: Sequence[Stats]) -> Iterator[TrainingFinding]:
    for layer in layers:
        if (layer["dead_share"] or 0) >= DEAD_SHARE:
            yield TrainingFinding(
                "dead_units",
                layer["path"],
                f"{layer['dead_share']:.0%} of the units of `{layer['path']}` give every row the "
                "same value, so "
                "they no longer learn. Try a lower learning rate, a LeakyReLU, or a normalization before it.",
            )


def _exploding(layers: Sequence[Stats], *, resolved: bool) -> Iterator[TrainingFinding]:
    huge = [
        layer["path"]
        for layer in layers
        if layer["overflows"] or max(layer["gradient_norm"] or 0, layer["spread"] or 0) > EXPLODING_THRESHOLD
    ]
    hasty = [layer["path"] for layer in layers if (layer["update_ratio"] or 0) > LARGE_UPDATE]
    if huge:
        yield TrainingFinding(
            "exploding_gradients",
            huge[0],
            f"Values or gradients are huge in {listing(huge, 3)}. Try a lower learning rate, "
            "gradient clipping, "
            "or normalized data.",
        )
    elif hasty and resolved:  # Weights that start near zero change by a large share at first.
        yield TrainingFinding(
            "large_updates",
            hasty[0],
            f"One step changes the weights of {listing(hasty, 3)} by over {LARGE_UPDATE:.0%}, "
            "which undoes what "
            "they have learnt. Try a lower learning rate.",
        )


def _vanishing(layers: Sequence[Stats]) -> Iterator[TrainingFinding]:
    norms = {layer["path"]: layer["gradient_norm"] for layer in layers if layer["gradient_norm"] is not None}
    if faint := [path for path, norm in norms.items() if norm < VANISHED_SHARE * max(norms.values())]:
        yield TrainingFinding(
            "vanishing_gradients",
            faint[0],
            f"Almost no gradient reaches {listing(faint, 3)}, so little is learnt there. "
            "Try fewer layers, ReLU "
            "in place of Sigmoid or Tanh, a normalization, or a connection that skips ahead.",
        )


def _divergence(epochs: Sequence[Stats], error: str | None) -> Iterator[TrainingFinding]:
    advice = "Try a tenth of the learning rate, or gradient clipping."
    if error and error.startswith("Training diverged"):
        yield TrainingFinding("divergence", None, f"The loss grew until it overflowed. {advice}")
    elif epochs and epochs[-1]["loss"] > max(
        epochs[0]["loss"], DIVERGED_RISE * min(each["loss"] for each in epochs)
    ):
        yield TrainingFinding(
            "divergence", None, f"The training loss is rising, and is above where it began. {advice}"
        )


def _overfitting(epochs: Sequence[Stats]) -> Iterator[TrainingFinding]:
    if len(epochs) <= EPOCHS_TO_JUDGE or not SELECTION.trusts(epochs[-1]):
        return
    best, recent = min(epochs, key=lambda each: each["val_loss"]), epochs[-EPOCHS_TO_JUDGE:]
    # A loss that has all but gone wavers by large shares, to no effect.
    floor = OVERFIT_RISE * best["val_loss"] + 0.02 * epochs[0]["loss"]
    if all(each["val_loss"] > floor and each["loss"] < best["loss"] for each in recent):
        yield TrainingFinding(
            "overfitting",
            None,
            f"Since epoch {best['epoch']:,} the model has got better on its training rows but worse on the "
            "held-out ones: it is learning them by heart. Use the best checkpoint, and try Dropout, weight "
            "decay, a smaller network, more data or, for images, augmentation.",
        )


def _no_progress(epochs: Sequence[Stats], baseline: Stats | None) -> Iterator[TrainingFinding]:
    if baseline is None or len(epochs) < EPOCHS_TO_JUDGE:
        return
    # Beside terms, the baseline has only the loss of each output.
    losses = (each for each in baseline["metrics"] if each in ("val_loss", "loss") or each.endswith(".loss"))
    name = min(losses, key=len)
    if name.startswith("val_") and not SELECTION.trusts(epochs[-1]):
        return
    if min(each[name] for each in epochs) >= baseline["metrics"][name]:
        yield TrainingFinding(
            "no_progress",
            None,
            f"After {len(epochs):,} epochs the model does no better than always giving {baseline['name']}. "
            "Check that the inputs can tell the target, and try another learning rate.",
        )
