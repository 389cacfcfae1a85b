import pytest

from benchmarks.device_checks import check_training
from benchmarks.workloads import BATCH_SIZES, build, document, random_data, trainer_for
from engine import EngineError
from engine.backends import backend_for, devices, open_backend
from engine.backends.cuda.backend import CudaBackend, module_source
from engine.backends.cuda.codegen import kernel_launch
from engine.backends.cuda.probe import Gpus, find_gpus
from engine.backends.numpy import NumpyBackend
from tests.engine.support.cuda_host import compile_with_nvrtc, require_compilers


@pytest.mark.parametrize(
    ("name", "architecture"),
    [
        ("mlp-wide", "sm_75"),
        ("cnn", "sm_80"),
        ("resnet20", "sm_90"),
        ("lstm", "sm_80"),
        ("transformer", "sm_90"),
    ],
)
def test_a_full_size_step_compiles(name, architecture):
    require_compilers()
    network, batch_size = build(document(name)), BATCH_SIZES[name]
    trainer = trainer_for(
        network, random_data(network, batch_size), batch_size, NumpyBackend(CudaBackend.target)
    )
    source, names = module_source(
        [kernel_launch(kernel) for kernel in trainer.compiled(batch_size).plan.kernels]
    )
    binary = compile_with_nvrtc(source, architecture)
    assert all(name.encode() in binary for name in names)


def test_a_gpu_is_the_default_where_there_is_one(monkeypatch):
    monkeypatch.setattr("engine.backends.find_gpus", lambda: Gpus(("A", "B")))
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


@pytest.mark.gpu
def test_training_on_a_real_gpu():
    if not find_gpus().names:
        pytest.skip(f"there is no GPU: {find_gpus().missing}")
    assert check_training("cnn", open_backend("cuda"))["difference"] <= 1e-3
