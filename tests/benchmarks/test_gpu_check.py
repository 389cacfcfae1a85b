"""`scripts/gpu-check` as a user runs it."""

import gzip
import json
import os
import subprocess
import sys

import numpy as np
import pytest

from benchmarks import gpu_check
from benchmarks.gpu.runner import Check
from benchmarks.gpu.sanitizer import check_sanitized
from benchmarks.gpu_checklist import PARTS, TEMPLATES
from benchmarks.images import IDX_NAMES, read_fashion_mnist
from engine.backends.cuda.probe import Gpu, Gpus, find_gpus
from tests.support.data import FASHION_MNIST
from tests.support.server import ROOT

SCRIPT = ROOT / "scripts" / "gpu-check"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHON", sys.executable)


@pytest.fixture
def main(monkeypatch):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["gpu-check", *arguments])
        return gpu_check.main()

    return run


def report_in(folder):
    return json.loads((folder / "gpu-check.json").read_text())


@pytest.mark.parametrize("data", ["digits", pytest.param("Fashion-MNIST", marks=pytest.mark.full)])
def test_the_main_job_runs_to_its_end_on_the_cpu(tmp_path, data):
    if data != "digits" and not FASHION_MNIST.is_dir():
        pytest.skip("Debian's dataset-fashion-mnist is not installed")
    folder = [] if data == "digits" else ["--data", FASHION_MNIST]
    done = subprocess.run([SCRIPT, "job", "--device", "cpu", *folder], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    ours, loaded, rates = (report := report_in(tmp_path))["checks"]
    assert (report["passed"], report["pending"], ours["data"]) == (True, [], data)
    assert min(ours["accuracy"], loaded["accuracy"]) >= 0.89
    assert set(rates) >= {"samples_per_second", "eager", "against_eager"}


def test_a_killed_run_leaves_a_report_that_has_not_passed(tmp_path):
    with subprocess.Popen(
        [SCRIPT, "kernels", "--device", "cpu", "--jobs", "1"], stdout=subprocess.PIPE
    ) as run:
        run.stdout.readline()
        run.kill()
        run.stdout.read()  # This ends only once its child has ended too.
    report = report_in(tmp_path)
    assert (report["passed"], report["checks"][0]["status"]) == (False, "passed")
    assert "training: siamese" in report["pending"]


def test_the_script_says_whether_there_is_a_gpu(main, capsys):
    status = main("--only", "kernel: gather")
    assert status == (0 if find_gpus().found else 2)
    assert ("There is no GPU" in capsys.readouterr().err) == (status == 2)


def test_a_missing_library_stops_the_run_at_once(main, monkeypatch, tmp_path):
    for module in ("benchmarks.gpu_check", "engine.backends"):
        monkeypatch.setattr(f"{module}.find_gpus", lambda: Gpus((Gpu("H100", (9, 0), 0),)))
    (tmp_path / "cudnn.py").write_text("raise ImportError('No module named cudnn')")
    monkeypatch.syspath_prepend(tmp_path)
    assert main() == 1
    (libraries,) = (report := report_in(tmp_path))["checks"]
    assert "nvidia-cudnn-frontend is not installed" in libraries["reason"]
    assert report["pending"][0] == "job: training"
    assert "steps: attention-masked-causal in bf16" in report["pending"]


def test_each_part_has_a_deadline(main, monkeypatch, tmp_path):
    monkeypatch.setattr(gpu_check, "MAX_PART_SECONDS", 0)
    monkeypatch.setitem(PARTS, "job", PARTS["job"]._replace(checks=lambda job: [Check("quick", dict)]))
    assert main("job", "--device", "cpu") == 1
    assert "no time left" in report_in(tmp_path)["checks"][0]["reason"]


def test_the_parts_are_listed_and_documented(main, capsys):
    assert main("--list") == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == list(PARTS)
    documented = (ROOT / "docs" / "hardware.md").read_text()
    assert [name for name in PARTS if f"| `{name}` |" not in documented] == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["jobs"], "no part `jobs`"),
        (["timing", "--device", "cpu"], "no part `timing` for cpu"),
        (["--data", "."], "has no train-images-idx3-ubyte"),
        (["--only", "("], "regular expression"),
        (["--jobs", "0"], "at least 1"),
    ],
)
def test_a_wrong_argument_is_named_before_anything_runs(main, capsys, arguments, message):
    with pytest.raises(SystemExit):
        main(*arguments)
    assert message in capsys.readouterr().err


def test_idx_files_are_read_whether_gzipped_or_not(tmp_path):
    images, labels = np.arange(2 * 784).astype(np.uint8).reshape(2, 28, 28), np.uint8([7, 3])
    for name, array in zip(IDX_NAMES, [images, labels] * 2, strict=True):
        content = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()
        is_plain = name.startswith("train")
        (tmp_path / (name if is_plain else f"{name}.gz")).write_bytes(
            content if is_plain else gzip.compress(content)
        )
    for split in read_fashion_mnist(tmp_path):
        assert split.labels.tolist() == [7, 3]
        np.testing.assert_allclose(split.images[:, 0] * images.std() + images.mean(), images, atol=1e-3)


@pytest.mark.parametrize(
    ("script", "status"),
    [
        ('shift 3; "$@" && echo "========= ERROR SUMMARY: 0 errors"', None),
        ('echo "========= ERROR SUMMARY: 2 errors"; exit 1', "failed"),
        ('echo "========= Error: Device not supported."; exit 1', "not run"),
    ],
    ids=["clean", "faults", "refused"],
)
def test_the_sanitizer_s_answers(tmp_path, monkeypatch, script, status):
    (sanitizer := tmp_path / "compute-sanitizer").write_text(f"#!/bin/sh\n{script}\n")
    sanitizer.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    assert check_sanitized(TEMPLATES["table-mlp"], "numpy").get("status") == status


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
    assert packages == {"benchmarks", "engine", "numpy", "safetensors"}
