"""Tells the layers that only the loss needs from those that predict, which may not depend on them."""

from collections.abc import Container

from engine.document.syntax import Definition, Entry
from engine.document.wiring import layers_before
from engine.layers.loss import EmbeddingOutput, LossLayer, LossTerm, TargetInput
from engine.layers.standard import LAYER_TYPES


def entries_of(definition: Definition, kind: type, blocks: Container[str]) -> list[Entry]:
    """Returns the entries of a class of layer. A block hides the layer type of its name."""
    types = {name for name, each in LAYER_TYPES.items() if issubclass(each, kind) and name not in blocks}
    return [entry for entry in definition.entries.values() if entry.type in types]


def is_placed(kind: type) -> bool:
    """Returns whether `mark_loss_branch` must see such a layer, which it does before any arg is known."""
    return issubclass(kind, LossLayer | EmbeddingOutput)


def mark_loss_branch(definition: Definition, blocks: Container[str]) -> None:
    """Sets `for_loss` on the layers that only the loss needs, and notes each loss layer that is misplaced."""
    own, marks = (entries_of(definition, kind, blocks) for kind in (LossLayer, EmbeddingOutput))
    for entry in (*own, *marks):
        if definition.pointer or entry.repeat is not None:
            advice = "Move it out of the block." if definition.pointer else "Clear its `repeat`."
            message = f"`{entry.name}` ({entry.type}) acts once, on the whole model. {advice}"
            definition.complain(entry, "misplaced", message)
    if definition.pointer:
        return
    terms = [entry.name for entry in entries_of(definition, LossTerm, blocks)]
    definition.other_ends = [*terms, *(entry.name for entry in marks)]
    if not own:
        return
    predicting: set[str] = set()
    for end in (*(link.layer for link in definition.outputs), *(entry.name for entry in marks)):
        before = layers_before(definition, end)
        for entry in (entry for entry in own if entry.name in before - predicting):
            definition.complain(entry, "target_leak", _leak(entry, end))
        predicting |= before
    predicting |= {name for name, entry in definition.entries.items() if entry.type == "Input"}
    branch = (layers_before(definition, *terms) | {entry.name for entry in own}) - predicting
    # A branch that is not joined to its term yet belongs to the loss too, as does a twin of its layers.
    while later := {
        name
        for name, entry in definition.entries.items()
        if name not in branch
        and name not in predicting
        and (entry.share in branch or any(link.layer in branch for link in entry.inputs))
    }:
        branch |= later
    for name in branch:
        definition.entries[name].for_loss = True
    for entry in definition.entries.values():
        if entry.share in branch and not entry.for_loss:
            message = (
                f"`{entry.name}` predicts, so it cannot take its weights from `{entry.share}`, which only "
                f"the loss needs. Let `{entry.share}` share those of `{entry.name}` instead."
            )
            definition.complain(entry, "bad_share", message)


def _leak(entry: Entry, end: str) -> str:
    why = (
        "the true answer, which no prediction has"
        if entry.type == TargetInput.__name__
        else "part of the loss, which prediction does not compute"
    )
    if end == entry.name:
        return f"`{end}` is an output, but it is {why}. Make the layer that predicts the model's output."
    return (
        f"The output `{end}` depends on `{entry.name}`, {why}. Let `{entry.name}` lead only to a LossTerm, "
        "and make the layer that predicts the model's output."
    )
