"""What `scripts/gpu-check` runs on a GPU, run here on everything else."""

import os
import subprocess
import sys
from functools import partial

import pytest

from benchmarks.device_checks import KERNEL_CASES, TRAINING_CASES, check_kernels, check_training
from benchmarks.gpu_check import checks_for, run_checks
from engine.backends.cpu.backend import CpuBackend
from engine.backends.cuda.backend import CudaBackend
from engine.backends.cuda.probe import find_gpus
from engine.backends.numpy import NumpyBackend
from tests.engine.support.cuda_host import HostDriver
from tests.support.server import ROOT

CHECKED = {
    "cpu": CpuBackend,
    "cuda-source": lambda: CudaBackend(HostDriver()),
    "cuda-source-backwards": lambda: CudaBackend(HostDriver(backwards=True)),
    "cpu-plan-on-numpy": lambda: NumpyBackend(CpuBackend.target),
    "cuda-plan-on-numpy": lambda: NumpyBackend(CudaBackend.target),
}


@pytest.mark.parametrize("name", KERNEL_CASES)
@pytest.mark.parametrize("checked", CHECKED)
def test_kernel_kinds_agree_with_the_reference(checked, name):
    assert check_kernels(name, CHECKED[checked]())["difference"] <= 1e-4


@pytest.mark.parametrize(
    ("checked", "name"),
    [
        *(("cpu", name) for name in TRAINING_CASES),
        ("cuda-source", "mlp-small"),
        ("cuda-source", "cnn"),
        ("cuda-source", "text"),
        *(
            pytest.param("cuda-source", name, marks=pytest.mark.full)
            for name in ("resnet20", "lstm", "transformer")
        ),
    ],
)
def test_training_steps_agree_with_the_reference(checked, name):
    assert check_training(name, CHECKED[checked]())["difference"] <= 1e-3


class Sabotaged(HostDriver):
    def __init__(self, old, new):
        super().__init__()
        self.change = old, new

    def compile(self, source, names):
        return super().compile(source.replace(*self.change), names)


@pytest.mark.parametrize(
    "fault",
    [("    }\n    __syncthreads();\n  }", "    }\n  }"), (" < 131)", " < 130)")],
    ids=["barrier", "bound"],
)
def test_a_planted_fault_is_caught(fault):
    with pytest.raises(AssertionError, match="differs from the reference"):
        check_kernels("contraction", CudaBackend(Sabotaged(*fault)))


def test_checks_go_on_after_an_error_and_a_crash(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # PyTorch's threads crawl on a busy machine
    wanted = ("kernel: map", "timing: mlp-small")
    first, last = (check for check in checks_for("cpu") if check[0] in wanted)
    checks = [first, ("raises", partial(int, "x")), ("dies", partial(os._exit, 3)), last]
    results = list(run_checks(checks))
    assert [result["status"] for result in results] == ["passed", "failed", "failed", "passed"]
    assert "ValueError" in results[1]["reason"]
    assert "died" in results[2]["reason"]
    assert {"ms", "pytorch_ms", "ratio"} <= set(results[3])


def test_checks_past_the_deadline_fail():
    assert [result["status"] for result in run_checks(checks_for("cpu")[:2], seconds=0)] == ["failed"] * 2


def test_the_script_says_whether_there_is_a_gpu(tmp_path):
    command = [ROOT / "scripts" / "gpu-check", "--only", "kernel: gather"]
    environment = {**os.environ, "PYTHON": sys.executable}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    if find_gpus().names:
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
