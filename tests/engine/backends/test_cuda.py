"""Choosing a device and a precision."""

import pytest

from benchmarks.gpu_checklist import TEMPLATES
from engine import EngineError
from engine.backends import backend_for, check_precision, devices, open_backend, precisions_of
from engine.backends.cuda.probe import Gpu, Gpus, find_gpus
from engine.checks import check_training
from engine.checks.training import reduced
from engine.train.precision import default_precision

TWO = Gpus((Gpu("Hopper", (9, 0), 0), Gpu("Turing", (7, 5), 1)))


def test_a_gpu_is_the_default_where_there_is_one(monkeypatch):
    monkeypatch.setattr("engine.backends.find_gpus", lambda: TWO)
    assert [backend_for(device) for device in ("auto", "cpu", "cuda", "cuda:1")] == [
        "cuda",
        "cpu",
        "cuda",
        "cuda",
    ]
    assert [device["name"] for device in devices()] == ["cpu", "cuda:0", "cuda:1"]
    with pytest.raises(EngineError, match="can train on `cuda:0` or `cuda:1`"):
        backend_for("cuda:2")


def test_without_one_the_cpu_is_and_cuda_says_what_is_missing(monkeypatch):
    monkeypatch.setattr("engine.backends.find_gpus", Gpus)
    assert backend_for("auto") == "cpu"
    with pytest.raises(EngineError, match="no NVIDIA driver"):
        backend_for("cuda")
    with pytest.raises(EngineError, match="no device 'gpu'"):
        backend_for("gpu")


def test_a_gpu_that_cannot_be_used_is_passed_over(monkeypatch):
    volta, hopper = Gpu("Volta", (7, 0), 0), Gpu("Hopper", (9, 0), 1)
    monkeypatch.setattr("engine.backends.find_gpus", lambda: Gpus((hopper,), (volta,), "Volta is too old."))
    monkeypatch.setattr("engine.backends.cuda.backend.CudaBackend", lambda number, precision: number)
    assert [open_backend(device, precision="bf16") for device in ("auto", "cuda", "cuda:1")] == [1, 1, 1]
    with pytest.raises(EngineError, match=r"can train on `cuda:1`\. Volta is too old"):
        backend_for("cuda:0")


def test_the_default_precision_is_pytorchs_where_the_device_has_it(monkeypatch):
    monkeypatch.setattr("engine.backends.find_gpus", lambda: TWO)
    networks = [reduced(TEMPLATES[name]) for name in ("table-mlp", "small-cnn", "lstm-forecaster")]
    assert [default_precision(network, precisions_of("auto")) for network in networks] == [
        "fp32",
        "tf32",
        "tf32",
    ]
    assert {default_precision(networks[1], precisions_of(device)) for device in ("cpu", "cuda:1")} == {"fp32"}
    check_precision("cuda:0", "bf16")
    for device in ("cpu", "cuda:1"):
        with pytest.raises(EngineError, match="cannot train in 'bf16'"):
            check_precision(device, "bf16")


@pytest.mark.gpu
def test_training_on_a_real_gpu():
    if not find_gpus().found:
        pytest.skip(f"there is no GPU: {find_gpus().missing}")
    assert check_training(reduced(TEMPLATES["small-cnn"]), open_backend("cuda"))["difference"] <= 1e-3
