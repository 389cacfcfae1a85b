"""What `scripts/gpu-check` runs on a GPU, run here on everything else."""

import pytest

from benchmarks.workloads import BINDINGS, document
from engine.backends.cpu.backend import CpuBackend
from engine.backends.numpy import NumpyBackend
from engine.checks import KERNEL_CASES, Disagreement, check_kernels, check_repeats, check_training
from engine.checks.training import build
from tests.engine.support.fake_gpu import fake_backend
from tests.engine.support.networks import every_part
from tests.support.sweeping import sampled

CHECKED = {
    "cpu": CpuBackend,
    "cpu-plan-on-numpy": lambda: NumpyBackend(CpuBackend.target),
    "cuda": lambda: fake_backend(optimises=True),
    "cuda-as-if-large": lambda: fake_backend(min_work=0, threads_wanted=64, backwards=True, optimises=True),
}
BATCH_SIZES = {"mlp-small": 13, "cnn": 5, "resnet20": 4, "lstm": 3, "transformer": 2, "text": 5}


@pytest.mark.parametrize("name", KERNEL_CASES)
@pytest.mark.parametrize("checked", CHECKED)
def test_kernel_kinds_agree_with_the_reference(checked, name):
    assert check_kernels(name, CHECKED[checked]())["difference"] <= 1e-4


@pytest.mark.parametrize("name", [sampled(name, quick=name != "resnet20") for name in BATCH_SIZES])
def test_training_steps_agree_with_the_reference(name):
    network = build(document(name), BINDINGS.get(name))
    assert check_training(network, CpuBackend(), BATCH_SIZES[name])["difference"] <= 1e-3


@pytest.mark.parametrize(
    ("case", "fault"),
    [
        ("contraction", ("    }\n    __syncthreads();\n  }", "    }\n  }")),
        ("contraction", (" < 131)", " < 130)")),
        ("reduction of all", (";\n  __syncthreads();\n  unsigned", ";\n  unsigned")),
    ],
    ids=["barrier", "bound", "barrier in a reduction"],
)
def test_a_planted_fault_is_caught(case, fault):
    with pytest.raises(Disagreement, match="differs from the reference"):
        check_kernels(case, fake_backend(sabotage=fault))


def test_a_fallback_fails_a_check():
    with pytest.raises(Disagreement, match="could not be captured"):
        check_kernels("gather", fake_backend(captures=False))


def test_a_run_that_differs_in_its_last_bits_fails_the_check_of_repeats():
    with pytest.raises(Disagreement, match="not identical"):
        check_repeats(build(every_part()), CpuBackend(), NumpyBackend, stop=2)


def test_a_fallback_in_the_second_run_fails_the_check_of_repeats():
    with pytest.raises(Disagreement, match="could not be captured"):
        check_repeats(build(document("mlp-small")), fake_backend(), lambda: fake_backend(captures=False), 5)
