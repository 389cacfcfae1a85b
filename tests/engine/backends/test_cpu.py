from dataclasses import astuple

import numpy as np
import pytest
import scipy.special

from benchmarks.workloads import random_data, trainer_for
from engine import Graph, ops
from engine.backends.cpu.backend import CpuBackend
from engine.backends.cpu.codegen import kernel_source
from engine.backends.cpu.compiler import object_code
from engine.backends.cpu.processor import Processor, host, older_kinds
from engine.backends.cpu.runtime import runtime_source
from engine.backends.cpu.tiling import choose_tiling
from engine.checks import KERNEL_CASES, check_kernels
from engine.checks.training import build
from engine.core.session import Session
from engine.kernels import expr
from engine.kernels.buffer import Buffer
from engine.kernels.index import grid
from engine.ops.slicing import narrow
from engine.plan import Program, make_plan
from tests.engine.support.networks import every_part


@pytest.mark.parametrize("case", KERNEL_CASES)
@pytest.mark.parametrize("name", older_kinds(host()))
def test_narrower_vectors_give_the_same_results(name, case):
    assert check_kernels(case, CpuBackend(processor=older_kinds(host())[name]))["difference"] <= 1e-4


@pytest.mark.parametrize("processor", [host(), *older_kinds(host()).values()], ids=lambda each: each.name)
def test_a_product_that_packs_and_prefetches_is_right(processor):
    random = np.random.default_rng(0)
    left, right = random.standard_normal((2, 131, 301)), random.standard_normal((2, 301, 1024))
    with Graph().as_default():
        a, b = ops.placeholder(left.shape), ops.placeholder(right.shape)
        product = ops.matmul(a, narrow(b, 2, 3, 1004))
    compiled = Session(CpuBackend(3, processor)).compile([product], [a, b])
    assert any(choose_tiling(kernel, processor).packed for kernel in compiled.plan.kernels)
    np.testing.assert_allclose(compiled.run({a: left, b: right})[0], left @ right[..., 3:1004], atol=1e-3)


def test_a_training_step_compiles_for_arm64():
    arm = Processor("aarch64-unknown-linux-gnu", "neoverse-n1")
    network = build(every_part())
    plan = trainer_for(network, random_data(network, 5), 5, "cpu").compiled(5).plan
    sources = {kernel_source(kernel, choose_tiling(kernel, arm)) for kernel in plan.kernels}
    for source in (*sources, runtime_source(arm)):
        assert int.from_bytes(object_code(source, *astuple(arm))[18:20], "little") == 183  # ELF's arm64


def apply_on_cpu(function, x):
    program, backend, index = Program(CpuBackend.target), CpuBackend(), grid(x.shape)
    output, result = Buffer(x.shape, x.dtype, (0,), external=True), np.empty_like(x)
    program.finish(
        output, program.compute(index, expr.apply(function, expr.load(program.constant(x), index)))
    )
    backend.load(make_plan(program), {**program.constants, output: result})(1)
    return result


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("function", "exact"),
    [("erf", scipy.special.erf), ("atan", np.arctan)]
    + [(name, getattr(np, name)) for name in ("exp", "log", "tanh", "sin", "cos", "floor", "rint")],
)
def test_functions_are_accurate_over_their_whole_range(function, exact, dtype):
    sizes = np.geomspace(1e-30, 1e30, 5001)
    x = np.concatenate([sizes, -sizes, np.linspace(-87, 88.7, 5001), [0, np.inf, -np.inf, np.nan]]).astype(
        dtype
    )
    with np.errstate(all="ignore"):
        expected = exact(x.astype(np.float64)).astype(dtype)
    np.testing.assert_allclose(apply_on_cpu(function, x), expected, rtol=1e-6, atol=2e-38)


def test_tanh_reaches_one_and_never_passes_it():
    x = np.linspace(-14, 14, 200_001, dtype=np.float32)
    found = apply_on_cpu("tanh", x)
    np.testing.assert_allclose(found, np.tanh(x.astype(np.float64)), rtol=4e-7)
    assert abs(found).max() == 1
    np.testing.assert_array_equal(found[abs(x) > 11], np.sign(x[abs(x) > 11]))
