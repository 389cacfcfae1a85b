"""The operations on tensors. Inside a graph each adds a node; outside one it runs at once."""

from engine.core.dispatch import tensor as constant
from engine.ops.contract import linear, matmul
from engine.ops.elementwise import (
    add,
    divide,
    equal,
    exp,
    log,
    multiply,
    relu,
    sqrt,
    stop_gradient,
    subtract,
    where,
)
from engine.ops.indexing import arange, gather
from engine.ops.normalization import log_softmax
from engine.ops.random import random_uniform
from engine.ops.reduce import argmax, broadcast_to, max, mean, sum
from engine.ops.state import assign, placeholder

__all__ = [
    "add",
    "arange",
    "argmax",
    "assign",
    "broadcast_to",
    "constant",
    "divide",
    "equal",
    "exp",
    "gather",
    "linear",
    "log",
    "log_softmax",
    "matmul",
    "max",
    "mean",
    "multiply",
    "placeholder",
    "random_uniform",
    "relu",
    "sqrt",
    "stop_gradient",
    "subtract",
    "sum",
    "where",
]
