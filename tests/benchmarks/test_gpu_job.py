"""The main job of `scripts/gpu-check` on the stand-in GPU, and what makes it fail."""

from dataclasses import replace

import pytest

from benchmarks.gpu import main_job
from benchmarks.gpu.main_job import Job, check_weights_in_pytorch, train
from benchmarks.images import Split, read_digits
from engine.backends.cpu.backend import CpuBackend
from engine.checks import Disagreement
from engine.formats import SafetensorsFile, StreamedTensor, write_safetensors
from tests.engine.support.fake_gpu import fake_backend


@pytest.fixture
def job(tmp_path, monkeypatch):
    """It has few rows in small batches, as the stand-in is slow."""
    splits = tuple(Split(*(array[:8] for array in split)) for split in read_digits())
    monkeypatch.setattr(main_job, "read_digits", lambda: splits)
    monkeypatch.setattr(main_job, "CNN", main_job.CNN._replace(batch_size=8))
    monkeypatch.setattr("benchmarks.peer.allow_tf32", lambda allowed: None)  # It would outlast the test.
    return Job("cpu", None, tmp_path / "weights.safetensors")


def test_steps_on_the_stand_in_use_graphs_and_both_libraries_and_pytorch_loads_the_weights(job):
    backend = fake_backend("tf32")
    figures = train(backend, *job.splits(), 3, job.weights)
    assert backend.gpu.counts["a graph"] >= 3
    assert min(figures["library_calls"].values()) >= 1
    assert check_weights_in_pytorch(job)["accuracy"] == figures["accuracy"]


def test_a_fallback_fails_the_job(job):
    with pytest.raises(Disagreement, match="could not be captured"):
        train(fake_backend("tf32", captures=False), *job.splits(), 2, job.weights)


def test_plain_launches_fail_the_job(job):
    backend = fake_backend("tf32")
    backend.captures = False
    with pytest.raises(Disagreement, match="did not run as a CUDA graph"):
        train(backend, *job.splits(), 2, job.weights)


@pytest.mark.full
def test_generated_kernels_alone_fail_the_job(job):
    backend = fake_backend()
    backend.target = replace(backend.target, libraries=None)
    with pytest.raises(Disagreement, match="should call both libraries"):
        train(backend, *job.splits(), 2, job.weights)


def test_too_low_an_accuracy_fails_the_job(job):
    assert "under 0.89" in main_job.check_job(job)["reason"]


def test_pytorch_refuses_weights_that_score_otherwise_or_lack_a_name(job):
    train(CpuBackend(), *job.splits(), 2, job.weights)
    saved = SafetensorsFile(job.weights)
    tensors = [StreamedTensor.of(name, saved.read(name)) for name in saved.shapes]
    job.weights.write_bytes(b"".join(write_safetensors(tensors, {"accuracy": "1"})))
    with pytest.raises(Disagreement, match="in PyTorch"):
        check_weights_in_pytorch(job)
    job.weights.write_bytes(b"".join(write_safetensors([], saved.metadata)))
    with pytest.raises(RuntimeError, match="Missing key"):
        check_weights_in_pytorch(job)
