"""Finds the tensors that training leaves alone: those of frozen layers, and those that `freeze` names."""

from collections.abc import Sequence
from functools import partial

from engine.core.variable import Variable
from engine.errors import EngineError, suggest
from engine.layers.layer import Layer
from engine.layers.lora import AdapterWeight, adapters_in


def frozen_states(network: Layer, patterns: Sequence[str]) -> set[Variable]:
    """Returns the tensors of the frozen layers, and those that the patterns name.

    A pattern is a whole path prefix, or `*`. `!pattern` excepts; on its own, from everything.
    """
    matched = partial(states_under, network, setting="freeze")
    chosen = [pattern for pattern in patterns if not pattern.startswith("!")]
    if patterns and not chosen:
        chosen = ["*"]
    excepted = [pattern[1:] for pattern in patterns if pattern.startswith("!")]
    return _of_frozen_layers(network).union(*map(matched, chosen)).difference(*map(matched, excepted))


def states_under(network: Layer, prefix: str, setting: str) -> set[Variable]:
    """Returns the tensors under a whole path prefix, or all for `*`. Refuses a `setting` that finds none."""
    paths = [*network.states_by_path().items(), *network.named_states().items()]
    found = {state for path, state in paths if prefix in ("*", path) or path.startswith(prefix + ".")}
    if not found:
        owners = [path for path, layer in network.named_layers(skip_self=True) if layer.named_states()]
        raise EngineError(
            f"`{setting}` names `{prefix[:200]}`, but no weights are there. {suggest(prefix, owners)}"
        )
    return found


def _of_frozen_layers(network: Layer) -> set[Variable]:
    inside = (
        inner for _, layer in network.named_layers() if layer.frozen for _, inner in layer.named_layers()
    )
    states = (state for layer in inside for state in (*layer.own_states().values(), *_used_by(layer)))
    return {state for state in states if not isinstance(state, AdapterWeight)}


def _used_by(layer: Layer) -> list[Variable]:
    """Returns a layer's own tensors and those that it borrows."""
    return [value for value in vars(layer).values() if isinstance(value, Variable)]


def frozen_names(network: Layer, patterns: Sequence[str]) -> frozenset[str]:
    frozen = frozen_states(network, patterns)
    return frozenset(name for name, state in network.named_states().items() if state in frozen)


def set_training_modes(network: Layer, frozen: set[Variable]) -> None:
    """Puts the layers in training mode, except that one whose running statistics are frozen uses them."""
    for _, layer in network.named_layers():
        layer.training = not any(state in frozen and not state.trainable for state in _used_by(layer))


def explicit_patterns(network: Layer, patterns: Sequence[str]) -> list[str]:
    """Returns the patterns with the frozen layers before them, if all are exceptions from those layers.

    Such patterns mean to unfreeze. Alone they would also freeze all the rest, even a new head. Stored jobs
    rely on that, so a new job's patterns are rewritten and `frozen_states` keeps its meaning.
    """
    frozen = _of_frozen_layers(network)
    if not patterns or not all(each.startswith("!") for each in patterns):
        return list(patterns)
    if not all(frozen - frozen_states(network, [each]) for each in patterns):
        return list(patterns)
    layers = network.named_layers(skip_self=True)
    # A layer's path would freeze its adapters too. Its other tensors are frozen with no pattern.
    paths = [
        path
        for path, layer in layers
        if layer.frozen and layer.named_states() and not any(adapters_in(layer))
    ]
    return [*(paths or sorted(frozen_names(network, ()))[:1]), *patterns]
