"""What `scripts/gpu-check` runs on a GPU, run here on everything else."""

import os
import subprocess
import sys
from functools import partial

import pytest

from benchmarks.gpu_check import run_checks
from benchmarks.gpu_checklist import checks_for
from benchmarks.workloads import BINDINGS, document
from engine.backends.cpu.backend import CpuBackend
from engine.backends.cuda.probe import find_gpus
from engine.backends.numpy import NumpyBackend
from engine.checks import KERNEL_CASES, Disagreement, check_kernels, check_repeats, check_training
from engine.checks.training import build
from tests.engine.support.fake_gpu import fake_backend
from tests.engine.support.networks import every_part
from tests.support.server import ROOT

CHECKED = {
    "cpu": CpuBackend,
    "cpu-plan-on-numpy": lambda: NumpyBackend(CpuBackend.target),
    "cuda": fake_backend,
    "cuda-as-if-large": lambda: fake_backend(least_work=0, threads_wanted=64, backwards=True),
}
BATCH_SIZES = {"mlp-small": 13, "cnn": 5, "resnet20": 4, "lstm": 3, "transformer": 2, "text": 5}


@pytest.mark.parametrize("name", KERNEL_CASES)
@pytest.mark.parametrize("checked", CHECKED)
def test_kernel_kinds_agree_with_the_reference(checked, name):
    assert check_kernels(name, CHECKED[checked]())["difference"] <= 1e-4


@pytest.mark.parametrize("name", BATCH_SIZES)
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


def test_checks_go_on_after_an_error_and_a_crash():
    wanted = ("kernel: map", "resume: table-mlp")
    first, last = (check for check in checks_for("cpu") if check[0] in wanted)
    checks = [first, ("raises", partial(int, "x")), ("dies", partial(os._exit, 3)), last]
    results = list(run_checks(checks))
    assert [result["status"] for result in results] == ["passed", "failed", "failed", "passed"]
    assert "ValueError" in results[1]["reason"]
    assert "died" in results[2]["reason"]
    assert results[3]["identical"] == 6


def test_checks_past_the_deadline_fail():
    assert [result["status"] for result in run_checks(checks_for("cpu")[:2], seconds=0)] == ["failed"] * 2


def test_the_script_says_whether_there_is_a_gpu(tmp_path):
    command = [ROOT / "scripts" / "gpu-check", "--only", "kernel: gather"]
    environment = {**os.environ, "PYTHON": sys.executable}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    if find_gpus().found:
        assert (done.returncode, (tmp_path / "gpu-check.json").is_file()) == (0, True)
    else:
        assert done.returncode != 0
        assert "There is no GPU" in done.stderr


def test_the_script_needs_nothing_of_the_workbench():
    program = """
import sys
before = set(sys.modules)
import benchmarks.gpu_check
print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""
    loaded = subprocess.run(
        [sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True, check=True
    )
    packages = {name for name in loaded.stdout.split() if name[0] != "_"} - {"cython_runtime"}
    assert packages == {"benchmarks", "engine", "numpy"}
