"""The main job: `cnn.json` learns real images, PyTorch loads its weights, and both are timed."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from benchmarks.gpu.cases import CASES
from benchmarks.gpu.runner import Result, failed
from benchmarks.images import Split, read_digits, read_fashion_mnist
from benchmarks.workloads import trainer_for
from engine.backends import open_backend, precisions_of
from engine.backends.base import Backend
from engine.backends.cuda.backend import CudaBackend
from engine.checks import Disagreement
from engine.checks.comparison import require_no_fallback
from engine.formats import SafetensorsFile, StreamedTensor, write_safetensors
from engine.kernels.library_calls import as_product
from engine.kernels.plan import Plan
from engine.train import Examples
from engine.train.precision import default_precision

CNN = CASES["cnn"]
MIN_ACCURACY = 0.89
PEER_EPOCHS = 3
MAX_CHANGED_SHARE = 1e-3  # of the test images, or else one of them: rounding decides a near tie


class Job(NamedTuple):
    device: str
    folder: Path | None  # of Fashion-MNIST; without it, the job learns the digits
    weights: Path

    def splits(self) -> tuple[Split, Split]:
        return read_fashion_mnist(self.folder) if self.folder else read_digits()


def check_job(job: Job) -> Result:
    job.weights.unlink(missing_ok=True)  # The checks that follow must not pass on an earlier run's.
    backend = open_backend(job.device, precision=default_precision(CNN.network(), precisions_of(job.device)))
    figures = train(backend, *job.splits(), epochs=3 if job.folder else 6, weights=job.weights)
    figures["data"] = "Fashion-MNIST" if job.folder else "digits"
    if figures["accuracy"] < MIN_ACCURACY:
        return failed(f"Its test accuracy is under {MIN_ACCURACY}.") | figures
    return figures


def train(backend: Backend, training: Split, test: Split, epochs: int, weights: Path) -> Result:
    """Trains, tests, and saves the weights with the figures that PyTorch's are later held against."""
    start, network = time.perf_counter(), CNN.network()
    trainer = trainer_for(network, training, CNN.batch_size, backend)
    rate = _rate(lambda: trainer.advance(trainer.steps_per_epoch), epochs, len(training.labels))
    (scores,) = trainer.predictor.run(Examples(dict.fromkeys(network.inputs, test.images))).values()
    figures = {
        "precision": backend.target.precision,
        "epochs": epochs,
        "accuracy": float((scores.argmax(1) == test.labels).mean()),
        "samples_per_second": rate,
        "seconds_with_compiling": time.perf_counter() - start,
    }
    tensors = [StreamedTensor.of(name, array) for name, array in trainer.weights().items()]
    metadata = {key: str(value) for key, value in figures.items()}
    weights.write_bytes(b"".join(write_safetensors(tensors, metadata)))
    require_no_fallback(backend)
    if isinstance(backend, CudaBackend):
        return figures | _require_graphs_and_libraries(backend, trainer.plan(CNN.batch_size))
    return figures


def check_weights_in_pytorch(job: Job) -> Result:
    from safetensors.torch import load_file

    from benchmarks.peer import accuracy_of, allow_tf32, exported_module

    ours, (_, test) = float(_saved_figures(job)["accuracy"]), job.splits()
    model = exported_module(CNN.graph)
    model.load_state_dict(load_file(job.weights), strict=True)
    allow_tf32(False)
    theirs, rows = accuracy_of(model, *test, job.device), len(test.labels)
    if round(abs(theirs - ours) * rows) > max(1, MAX_CHANGED_SHARE * rows):
        raise Disagreement(f"The weights have an accuracy of {theirs:.4f} in PyTorch, and {ours:.4f} here.")
    return {"accuracy": theirs}


def time_pytorch(job: Job) -> Result:
    from benchmarks.peer import allow_tf32, exported_module, peers_for

    saved, (training, _) = _saved_figures(job), job.splits()
    allow_tf32(saved["precision"] != "fp32")
    figures = {"samples_per_second": float(saved["samples_per_second"])}
    for name, kind in peers_for(job.device).items():
        peer = kind(exported_module(CNN.graph), *training, CNN.batch_size, job.device)
        figures[name] = _rate(peer.train_epoch, PEER_EPOCHS, len(training.labels))
        figures[f"against_{name}"] = figures["samples_per_second"] / figures[name]
    return figures


def _rate(train_epoch: Callable[[], object], epochs: int, rows: int) -> float:
    """Returns the samples a second after the first epoch, in which either side compiles and captures."""
    train_epoch()
    start = time.perf_counter()
    for _ in range(epochs - 1):
        train_epoch()
    return (epochs - 1) * rows / (time.perf_counter() - start)


def _require_graphs_and_libraries(backend: CudaBackend, plan: Plan) -> Result:
    if not backend.captures:
        raise Disagreement("The step did not run as a CUDA graph.")
    libraries = ["cuBLASLt" if as_product(kernel) else "cuDNN" for kernel in plan.kernels if kernel.library]
    calls = {name: libraries.count(name) for name in ("cuBLASLt", "cuDNN")}
    if not all(calls.values()):
        raise Disagreement(f"The step should call both libraries, but its calls are {calls}.")
    return {"launches": len(plan.launches), "library_calls": calls}


def _saved_figures(job: Job) -> dict[str, str]:
    if not job.weights.is_file():
        raise Disagreement(f"There is no {job.weights}, which `job: training` writes.")
    return SafetensorsFile(job.weights).metadata
