"""Which tensors `freeze` means."""

from collections.abc import Sequence

from engine.core.variable import Variable
from engine.errors import EngineError, suggest
from engine.layers.layer import Layer


def frozen_states(network: Layer, patterns: Sequence[str]) -> set[Variable]:
    """A pattern is a whole path prefix, or `*`. `!pattern` excepts; on its own, from everything."""
    paths = [*network.states_by_path().items(), *network.named_states().items()]

    def matched(prefix: str) -> set[Variable]:
        found = {state for path, state in paths if prefix in ("*", path) or path.startswith(prefix + ".")}
        if not found:
            owners = [path for path, layer in network.named_layers(skip_self=True) if layer.named_states()]
            raise EngineError(
                f"`freeze` names `{prefix[:200]}`, but no weights are there. {suggest(prefix, owners)}"
            )
        return found

    chosen = [pattern for pattern in patterns if not pattern.startswith("!")] or ["*"] * bool(patterns)
    excepted = [pattern[1:] for pattern in patterns if pattern.startswith("!")]
    return set().union(*map(matched, chosen)) - set().union(*map(matched, excepted))


def set_training_modes(network: Layer, frozen: set[Variable]) -> None:
    """A layer whose running statistics are frozen uses them, as in prediction."""
    for _, layer in network.named_layers():
        states = [value for value in vars(layer).values() if isinstance(value, Variable)]
        layer.training = not any(state in frozen and not state.trainable for state in states)
