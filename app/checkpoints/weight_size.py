"""Measures the memory that a network's weights take, and checks it against the limit."""

from app.errors import Refusal
from app.limits import TRAINING_MEMORY
from engine.layers.layer import Layer
from engine.limits import show_size


def check_weights(network: Layer) -> None:
    """Refuses weights that are too large, as a small file may be compressed or leave most tensors out."""
    if (size := weight_bytes(network)) > TRAINING_MEMORY.maximum:
        raise Refusal(TRAINING_MEMORY.passed(f"This model's weights need {show_size(size)} of memory,"))


def weight_bytes(network: Layer) -> int:
    return sum(state.nbytes for state in network.named_states().values())
