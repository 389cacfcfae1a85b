"""Computes cuDNN's calls in NumPy. Tensors come and go flat."""

import math

import numpy as np

from engine.kernels.dtypes import Array, narrowed, widened
from engine.kernels.library_calls import ROLES, AttentionCall, ConvolutionCall

# Rows, places, groups, and a group's input and output channels.
LETTERS = {"image": "npgi", "weight": "goi", "output": "npgo"}


def convolve(call: ConvolutionCall, first: Array, second: Array) -> Array:
    """Computes a convolution call, one tap of the window at a time."""
    tensors: dict[str, Array] = {
        role: np.zeros(_channels_last(call.shape_of(role)), first.dtype) for role in ROLES
    }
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


def attend(call: AttentionCall, given: list[Array]) -> list[Array]:
    """Computes an attention call.

    It also rounds the weights and the scores' gradients, as tensor cores do.
    """
    tensors = {
        role: flat.reshape(call.shape_of(role)).transpose(call.heads_first(role))
        for role, flat in zip(call.given, given, strict=True)
    }
    query, key, value = tensors["query"], tensors["key"], tensors["value"]
    scores = query @ key.mT * call.scale + tensors.get("bias", 0)
    if call.is_causal:
        scores = np.where(np.tri(call.queries, call.keys, dtype=bool), scores, -np.inf)
    if call.is_gradient:
        shares, grad = np.exp(scores - tensors["log_totals"]), tensors["output_grad"]
        shift = (grad * tensors["output"]).sum(-1, keepdims=True)
        slopes = widened(narrowed(shares * (grad @ value.mT - shift) * call.scale))
        results = [slopes @ key, slopes.mT @ query, widened(narrowed(shares)).mT @ grad]
    else:
        log_totals = np.logaddexp.reduce(scores, -1, np.float64, keepdims=True).astype(np.float32)
        results = [widened(narrowed(np.exp(scores - log_totals))) @ value, log_totals]
    return [
        each.transpose(call.heads_first(role)).ravel() for role, each in zip(call.found, results, strict=True)
    ]
