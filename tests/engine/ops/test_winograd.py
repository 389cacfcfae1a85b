"""Winograd's convolution on the `cpu` backend, against PyTorch in float64."""

import numpy as np
import pytest
import torch

from engine import ops
from engine.backends.cpu.backend import CpuBackend
from engine.core.gradients import gradients
from engine.core.graph import Graph
from engine.core.session import Session
from engine.kernels.index import Pieces
from engine.kernels.plan import Target
from engine.ops.convolution import convolution
from engine.ops.windows import Window

SAME = Window(3, 1, 1, 1, 1)
# The image, the output channels and the windows.
CASES = {
    "whole tiles": ((7, 32, 16, 16), 32, (SAME, SAME)),
    "odd sizes": ((11, 50, 15, 19), 37, (SAME, Window(3, 1, 1, 0, 0))),
    "dilated": ((5, 40, 15, 22), 48, (Window(3, 1, 2, 2, 2), SAME)),
    "other windows": ((5, 48, 20, 12), 64, (Window(2, 1, 1, 0, 1), Window(5, 1, 1, 2, 2))),
    "one axis": ((31, 96, 64), 100, (SAME,)),
}


def run(case, x, weight, grad, threads):
    backend = CpuBackend(threads)
    backend.target = Target(packs_operands=True, cuts_products=True, cache_elements=2**14)
    with Graph().as_default():
        feeds = {ops.placeholder(x.shape): x, ops.placeholder(weight.shape): weight}
        value = convolution(*feeds, CASES[case][2])
        outputs = [value, *gradients(ops.sum(value * ops.constant(grad, "float32")), list(feeds))]
    compiled = Session(backend).compile(outputs, list(feeds))
    assert any(isinstance(kernel.time, Pieces) for kernel in compiled.plan.kernels)
    return compiled.run(feeds)


def by_pytorch(case):
    shape, outputs, windows = CASES[case]
    torch.manual_seed(0)
    x = torch.randn(shape).double().requires_grad_()
    weight = torch.randn(outputs, shape[1], *(window.size for window in windows)).double().requires_grad_()
    padded = torch.nn.functional.pad(x, [side for w in reversed(windows) for side in (w.before, w.after)])
    convolve = torch.nn.functional.conv2d if len(windows) == 2 else torch.nn.functional.conv1d
    value = convolve(padded, weight, dilation=[window.dilation for window in windows])
    grad = torch.randn(value.shape).double()
    value.backward(grad)
    return [[t.detach().numpy() for t in each] for each in ((x, weight, grad), (value, x.grad, weight.grad))]


@pytest.mark.parametrize("case", CASES)
def test_all_three_passes_agree_with_pytorch_on_any_number_of_threads(case):
    given, wanted = by_pytorch(case)
    alone, shared = (run(case, *given, threads) for threads in (1, 3))
    for ours, again, theirs in zip(alone, shared, wanted, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-5 * np.abs(theirs).max())
        np.testing.assert_array_equal(ours, again)


def test_a_nan_surfaces():
    (x, weight, grad), _ = by_pytorch("whole tiles")
    x[3, 5, 7, 7] = np.nan
    value, _, weight_gradient = run("whole tiles", x, weight, grad, 1)
    assert np.isnan(value[3, :, 6:9, 6:9]).all()
    assert np.isnan(weight_gradient[:, 5]).all()
    assert np.isfinite(np.delete(value, 3, axis=0)).all()
