"""What `scripts/gpu-check` checks. Run as a module, it takes the step that compute-sanitizer watches."""

import shutil
import subprocess
import sys
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

from benchmarks.gpu_steps import GPU_WORKLOADS, time_gpu_steps
from engine.backends import open_backend, precisions_of
from engine.backends.base import Backend
from engine.backends.cuda.backend import CudaBackend
from engine.backends.mesh import Mesh, listen, new_secret
from engine.checks import KERNEL_CASES, Disagreement, check_kernels, check_repeats, check_training
from engine.checks.comparing import require_no_fallback, with_libraries_for_all, worst_difference
from engine.checks.training import BATCH_SIZE, made_up, reduced, trainer_on
from engine.document import templates
from engine.kernels.dtypes import Precision
from engine.train import Trainer, make_optimizer
from engine.train.replica import Replica

Check = tuple[str, Callable[[], dict[str, Any]]]

TEMPLATES = {template["name"]: template["graph"] for template in templates()}
OF_EACH_KIND = ("table-mlp", "resnet-20", "lstm-forecaster", "text-transformer")


def checks_for(device: str) -> list[Check]:
    """Those that may share the GPU. PyTorch is kept out: it could hide a library that fails to load."""
    rounded = [(name, precision) for precision in precisions_of(device)[1:] for name in OF_EACH_KIND]
    checks: list[Check] = [
        *((f"compute-sanitizer: {name}", partial(_sanitized, name)) for name in OF_EACH_KIND),
        *((f"kernel: {name}", partial(_kernels, device, name)) for name in KERNEL_CASES),
        *((f"training: {name}", partial(_training, device, name, "fp32")) for name in TEMPLATES),
        *((f"{each[1]}: {each[0]}", partial(_training, device, *each)) for each in rounded),
        *((f"replay: {name}", partial(_replay, device, name)) for name in TEMPLATES),
        *((f"resume: {name}", partial(_resume, device, name)) for name in TEMPLATES),
        *((f"replica: {name}", partial(_replica, device, name)) for name in OF_EACH_KIND),
    ]
    return [(name, partial(_without_pytorch, check)) for name, check in checks]


def timings_for(device: str) -> list[Check]:
    return [(f"timing: {name}", partial(time_gpu_steps, name, device)) for name in GPU_WORKLOADS]


def _backend(device: str, precision: Precision = "fp32") -> Backend:
    return with_libraries_for_all(open_backend(device, precision=precision))


def _kernels(device: str, name: str) -> dict[str, Any]:
    return {
        "generated": check_kernels(name, open_backend(device)),
        "libraries": check_kernels(name, _backend(device)),
    }


def _training(device: str, name: str, precision: Precision) -> dict[str, Any]:
    return check_training(reduced(TEMPLATES[name]), _backend(device, precision))


def _replay(device: str, name: str) -> dict[str, Any]:
    plain = _backend(device)
    if isinstance(plain, CudaBackend):
        plain.captures = False
    return check_repeats(reduced(TEMPLATES[name]), _backend(device), lambda: plain, stop=5)


def _resume(device: str, name: str) -> dict[str, Any]:
    return check_repeats(reduced(TEMPLATES[name]), _backend(device), partial(_backend, device), stop=2)


def _replica(device: str, name: str) -> dict[str, Any]:
    """A group of one, which is all that NCCL allows on one GPU, against a plain trainer."""
    listener, weights = listen("127.0.0.1"), []
    with closing(Mesh(0, [listener.getsockname()], listener, new_secret())) as mesh:
        for kind in (partial(Replica, mesh), Trainer):
            network, backend = reduced(TEMPLATES[name]), _backend(device)
            examples, objective = made_up(network, 3 * BATCH_SIZE)
            optimizer = make_optimizer({"type": "SGD", "lr": 1e-2})
            trainer = kind(
                network, examples, loss=objective, optimizer=optimizer, batch_size=BATCH_SIZE, device=backend
            )
            trainer.advance(3)
            require_no_fallback(backend)
            weights.append(trainer.weights())
    return {"difference": worst_difference(weights[0], weights[1], 1e-3)}


def _without_pytorch(check: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    figures = check()
    if "torch" in sys.modules:
        raise Disagreement("PyTorch was imported.")
    return figures


def _sanitized(name: str) -> dict[str, Any]:
    if not (sanitizer := shutil.which("compute-sanitizer")):
        raise Disagreement("compute-sanitizer is not on the PATH. It comes with the CUDA toolkit.")
    command = [sanitizer, "--error-exitcode", "1", sys.executable, "-m", "benchmarks.gpu_checklist", name]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise Disagreement(done.stdout[:2000] + done.stderr[-1000:])
    return {"summary": done.stdout.strip().splitlines()[-1]}


if __name__ == "__main__":
    watched = _backend("cuda")
    trainer_on(reduced(TEMPLATES[sys.argv[1]]), watched, BATCH_SIZE, BATCH_SIZE).advance(1)
    require_no_fallback(watched)
