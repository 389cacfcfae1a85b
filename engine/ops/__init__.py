"""Offers the operations on tensors. Inside a graph each adds a node; outside one it runs at once."""

from engine.core.dispatch import tensor as constant
from engine.core.elementwise import (
    add,
    divide,
    equal,
    exp,
    log,
    multiply,
    sqrt,
    stop_gradient,
    subtract,
    where,
)
from engine.core.reduce import argmax, broadcast_to, max, mean, sum
from engine.ops.activation import abs, erf, relu, sigmoid, softplus, tanh
from engine.ops.einsum import linear, matmul
from engine.ops.indexing import arange, gather
from engine.ops.normalization import log_softmax, softmax
from engine.ops.random import random_normal, random_uniform
from engine.ops.scan import scan
from engine.ops.slicing import concat, pad, split
from engine.ops.state import assign, placeholder, zeros

__all__ = [
    "abs",
    "add",
    "arange",
    "argmax",
    "assign",
    "broadcast_to",
    "concat",
    "constant",
    "divide",
    "equal",
    "erf",
    "exp",
    "gather",
    "linear",
    "log",
    "log_softmax",
    "matmul",
    "max",
    "mean",
    "multiply",
    "pad",
    "placeholder",
    "random_normal",
    "random_uniform",
    "relu",
    "scan",
    "sigmoid",
    "softmax",
    "softplus",
    "split",
    "sqrt",
    "stop_gradient",
    "subtract",
    "sum",
    "tanh",
    "where",
    "zeros",
]
