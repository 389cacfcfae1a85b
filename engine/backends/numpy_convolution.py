"""What a library's convolution call computes, one tap of the window at a time."""

import math

import numpy as np

from engine.kernels.dtypes import Array
from engine.kernels.routines import ROLES, ConvolutionCall

# Rows, places, groups, and a group's input and output channels.
LETTERS = {"image": "npgi", "weight": "goi", "output": "npgo"}


def convolve(call: ConvolutionCall, first: Array, second: Array) -> Array:
    """The operands and the result are flat, as in memory."""
    tensors = {role: np.zeros(_channels_last(call.shape_of(role)), first.dtype) for role in ROLES}
    for role, flat in zip(call.given, (first, second), strict=True):
        tensors[role] = flat.reshape(tensors[role].shape)
    padded = np.pad(tensors["image"], [(0, 0), *((size, size) for size in call.padding), (0, 0)])
    formula = f"{','.join(LETTERS[role] for role in call.given)}->{LETTERS[call.finds]}"
    by_group = (call.output[0], math.prod(call.output[2:]), call.groups, -1)
    shapes = {"image": by_group, "weight": (call.groups, -1, call.weight[1]), "output": by_group}
    for tap in np.ndindex(call.weight[2:]):
        reached = [
            slice(at * dilation, at * dilation + (count - 1) * stride + 1, stride)
            for at, dilation, count, stride in zip(
                tap, call.dilation, call.output[2:], call.stride, strict=True
            )
        ]
        parts = {
            "image": padded[:, *reached],
            "weight": tensors["weight"][:, *tap],
            "output": tensors["output"],
        }
        operands = (parts[role].reshape(shapes[role]) for role in call.given)
        parts[call.finds] += np.einsum(formula, *operands, optimize=True).reshape(parts[call.finds].shape)
    inside = [slice(before, before + size) for before, size in zip(call.padding, call.image[2:], strict=True)]
    return (padded[:, *inside] if call.finds == "image" else tensors[call.finds]).reshape(-1)


def _channels_last(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (shape[0], *shape[2:], shape[1])
