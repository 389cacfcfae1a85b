"""Choosing a device and a precision."""

import pytest

from benchmarks.gpu_checklist import TEMPLATES
from engine import EngineError
from engine.backends import backend_for, check_precision, devices, open_backend, precisions_of
from engine.backends.cuda import probe
from engine.backends.cuda.probe import Gpu, Gpus, find_gpus
from engine.checks import check_training
from engine.checks.training import reduced
from engine.train.precision import default_precision

TWO = Gpus((Gpu("Hopper", (9, 0)), Gpu("Turing", (7, 5))))


def test_a_gpu_is_the_default_where_there_is_one(monkeypatch):
    monkeypatch.setattr("engine.backends.find_gpus", lambda: TWO)
    assert [backend_for(device) for device in ("auto", "cpu", "cuda", "cuda:1")] == [
        "cuda",
        "cpu",
        "cuda",
        "cuda",
    ]
    assert [device["name"] for device in devices()] == ["cpu", "cuda:0", "cuda:1"]
    with pytest.raises(EngineError, match="this machine has 2"):
        backend_for("cuda:2")


def test_without_one_the_cpu_is_and_cuda_says_what_is_missing(monkeypatch):
    monkeypatch.setattr("engine.backends.find_gpus", lambda: Gpus(missing="no NVIDIA driver was found."))
    assert backend_for("auto") == "cpu"
    with pytest.raises(EngineError, match="no NVIDIA driver"):
        backend_for("cuda")
    with pytest.raises(EngineError, match="no device 'gpu'"):
        backend_for("gpu")


@pytest.mark.parametrize(
    ("driver", "cupy", "said"),
    [
        (None, True, "no NVIDIA driver"),
        ((12, 4), False, "extra `cuda12`"),
        ((13, 0), False, "extra `cuda13`"),
        ((13, 0), True, "finds no device"),
    ],
)
def test_what_is_missing_is_named(monkeypatch, driver, cupy, said):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(probe, "driver_version", lambda: driver)
    monkeypatch.setattr(probe, "find_spec", lambda name: cupy or None)
    assert said in find_gpus.__wrapped__().missing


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
