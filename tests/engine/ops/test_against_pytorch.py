import numpy as np
import pytest
import torch

from engine import ops
from tests.engine.support.oracle import assert_op_agrees

POSITIVE = np.geomspace(1e-6, 1e6, 77, dtype=np.float32)
TIES = np.array([[1, 3, 3], [2, 2, 2]], np.float32)
ROWS = np.array([[4, 0], [4, 2]])


def scan_backwards(start, steps, weight, gain):
    def step(state, x, weight, gain):
        new = ops.tanh(ops.matmul(ops.matmul(state, weight), weight) * gain + x)
        return [new, new * x, x, state]

    (final,), stacks = ops.scan(step, [start], [steps], [weight, gain], reverse=True)
    return [final, *stacks]


def loop_backwards(state, steps, weight, gain):
    results = []
    for x in steps.flip(0):
        old, state = state, torch.tanh(state @ weight @ weight * gain + x)
        results.insert(0, (state * x, x, old))
    return [state, *map(torch.stack, zip(*results, strict=True))]


CASES = {
    "add": ([(5, 19), (19,)], lambda a, b: a + b),
    "subtract": ([(3, 1, 7), (5, 1)], lambda a, b: a - b),
    "multiply": ([(33,), ()], lambda a, b: a * b * a),
    "divide": ([(4, 77), POSITIVE], lambda a, b: a / (b + 1)),
    "plain numbers": ([(17,)], lambda a: 2 - 3 * -a + 1 / (a * a + 1)),
    "exp": ([np.linspace(-20, 20, 101, dtype=np.float32)], ops.exp, torch.exp),
    "log": ([POSITIVE], ops.log, torch.log),
    "sqrt": ([POSITIVE], ops.sqrt, torch.sqrt),
    "relu": ([np.arange(-9, 10, dtype=np.float32)], ops.relu, torch.relu),
    "where": ([(7, 9), (9,)], lambda a, b: ops.where(a > b, a, -b), lambda a, b: torch.where(a > b, a, -b)),
    "equal": ([TIES], lambda a: ops.equal(a, 3), lambda a: a == 3),
    "stop gradient": ([(5,)], lambda a: a * ops.stop_gradient(a), lambda a: a * a.detach()),
    "astype": ([(21,)], lambda a: a.astype("float64") * 3, lambda a: a.double() * 3),
    "truncate": ([(35,)], lambda a: (a * 4).astype("int32"), lambda a: (a * 4).int()),
    "sum of all": ([(37, 41, 5)], ops.sum, torch.sum),
    "sum of columns": ([(1031, 19)], lambda a: ops.sum(a, 0), lambda a: a.sum(0)),
    "sum in segments": ([(1021, 515)], lambda a: ops.sum(a, 0), lambda a: a.sum(0)),
    "sum of rows": ([(7, 131)], lambda a: ops.sum(a, -1, keepdims=True), lambda a: a.sum(-1, keepdim=True)),
    "sum of integers": ([ROWS], ops.sum, torch.sum),
    "mean": ([(3, 5, 7, 2)], lambda a: ops.mean(a, (0, 2)), lambda a: a.mean((0, 2))),
    "max": ([(9, 67)], lambda a: ops.max(a - 9, 1), lambda a: (a - 9).amax(1)),
    "max with ties": ([TIES], lambda a: ops.max(a, 1), lambda a: a.amax(1)),
    "argmax": ([(11, 45)], lambda a: ops.argmax(a, 1), lambda a: a.argmax(1)),
    "argmax with ties": ([TIES], lambda a: ops.argmax(a, 1), lambda a: a.argmax(1)),
    "broadcast": ([(3, 1)], lambda a: ops.broadcast_to(a, (2, 3, 5)), lambda a: a.expand(2, 3, 5)),
    "reshape": ([(6, 4, 5)], lambda a: a.reshape((3, -1, 10))),
    "reshape with no common factors": ([(6, 35)], lambda a: a.reshape((10, 21))),
    "transpose": ([(19, 37)], lambda a: a.transpose(), lambda a: a.T),
    "permute": ([(3, 21, 5, 18)], lambda a: -a.transpose((0, 3, 1, 2)), lambda a: -a.permute(0, 3, 1, 2)),
    "matmul": ([(13, 29), (29, 35)], ops.matmul, torch.matmul),
    "matmul, broadcast": ([(2, 3, 9, 17), (3, 17, 11)], ops.matmul, torch.matmul),
    "matmul with itself": ([(9, 9)], lambda a: ops.matmul(a, a), lambda a: a @ a),
    "outer product": ([(9, 1), (1, 20)], ops.matmul, torch.matmul),
    "log softmax": ([(13, 10)], lambda a: ops.log_softmax(a * 30), lambda a: (a * 30).log_softmax(-1)),
    "log softmax across": ([(3, 7, 20)], lambda a: ops.log_softmax(a, 1), lambda a: a.log_softmax(1)),
    "gather": ([np.arange(15).reshape(5, 3), ROWS], ops.gather, lambda table, rows: table[rows]),
    "gather, with repeats": ([(5, 19), ROWS], ops.gather, lambda table, rows: table[rows]),
    "power": ([POSITIVE[30:50], (20,)], lambda a, b: a**b),
    "whole power": ([np.arange(-4, 5, dtype=np.float32)], lambda a: a**3 + a**2 + a**0),
    "erf": ([(41,)], ops.erf, torch.erf),
    "softmax": ([(5, 41)], lambda a: ops.softmax(a * 9), lambda a: (a * 9).softmax(-1)),
    "scan": ([(3, 5), (7, 3, 5), (5, 5), (5,)], scan_backwards, loop_backwards),
    "arange": ([ROWS], lambda rows: rows + ops.arange(2), lambda rows: rows + torch.arange(2)),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients(backend, name):
    assert_op_agrees(backend, *CASES[name])
