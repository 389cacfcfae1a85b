"""What `scripts/gpu-check` checks, in parts, the most telling first."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from benchmarks.cpu.cases import SMALL_MODELS
from benchmarks.gpu import main_job, small
from benchmarks.gpu.cases import CASES, Case
from benchmarks.gpu.cores import time_threads
from benchmarks.gpu.main_job import Job
from benchmarks.gpu.runner import Check, Result, not_run
from benchmarks.gpu.sanitizer import check_sanitized
from benchmarks.gpu.streaming import check_streaming
from benchmarks.gpu.timing import WORKLOADS, Workload, time_steps
from benchmarks.gpu.whole_steps import check_whole_steps
from engine.backends import open_backend, precisions_of
from engine.checks import KERNEL_CASES
from engine.document import templates
from engine.kernels.dtypes import Precision
from engine.train.precision import default_precision

TEMPLATES = {template["name"]: template["graph"] for template in templates()}
OF_EACH_KIND = ("table-mlp", "resnet-20", "lstm-forecaster", "text-transformer")
BACKBONE_STEPS = 10  # in each timed round
SLOW_SECONDS = 400  # for a check whose time goes to a CPU, or to the sanitizer


class Part(NamedTuple):
    summary: str
    checks: Callable[[Job], list[Check]]
    runs_alone: bool = False  # Its checks are timed, or one needs what another wrote.
    needs_gpu: bool = False


def _job(job: Job) -> list[Check]:
    return [
        Check("job: training", partial(main_job.check_job, job), False, SLOW_SECONDS),
        Check("job: weights in PyTorch", partial(main_job.check_weights_in_pytorch, job), True),
        Check("job: rate beside PyTorch", partial(main_job.time_pytorch, job), True, SLOW_SECONDS),
    ]


def _steps(job: Job) -> list[Check]:
    # ResNet-18's reference takes longest, so it starts first.
    names = sorted(CASES, key=lambda name: name != "resnet18")
    return [
        Check(
            f"steps: {name} in {each}",
            partial(_run_steps, CASES[name], job.device, each),
            False,
            SLOW_SECONDS,
        )
        for name in names
        for each in precisions_of(job.device)
    ]


def _run_steps(case: Case, device: str, precision: Precision) -> Result:
    return check_whole_steps(case, open_backend(device, precision=precision))


def _timing(job: Job) -> list[Check]:
    return [
        Check(f"timing: {name}", partial(time_steps, workload, job.device), uses_pytorch=True)
        for name, workload in WORKLOADS.items()
    ]


def _backbones(job: Job) -> list[Check]:
    try:
        from benchmarks.gpu import backbones  # No other part needs the workbench's packages.
    except ModuleNotFoundError as error:
        return [Check("backbones", partial(not_run, f"It needs the package {error.name}."))]
    checks = []
    for name in backbones.NAMES:
        steps = partial(_run_steps, backbones.fine_tuned(name, is_tiny=True), job.device, "fp32")
        timing = partial(time_steps, Workload(backbones.fine_tuned(name), {}), job.device, BACKBONE_STEPS)
        checks += [
            Check(f"backbones: tiny {name}", steps),
            Check(f"backbones: timing {name}", timing, True, SLOW_SECONDS),
        ]
    return checks


def _streaming(job: Job) -> list[Check]:
    offered = precisions_of(job.device)
    runs = [(name, default_precision(case.network(), offered)) for name, case in CASES.items()]
    runs += [(name, "bf16") for name in CASES if name.startswith("attention") and "bf16" in offered]
    return [
        Check(
            f"streaming: {name} in {each}",
            partial(check_streaming, CASES[name], partial(open_backend, job.device, precision=each)),
        )
        for name, each in runs
    ]


def _by_template(label: str, check: Callable[..., Result], names: Iterable[str], *more: str) -> list[Check]:
    return [Check(f"{label}: {name}", partial(check, TEMPLATES[name], *more)) for name in names]


def _kernels(job: Job) -> list[Check]:
    checks = [
        Check(f"kernel: {name}", partial(small.check_kernel_kind, name, job.device)) for name in KERNEL_CASES
    ]
    checks += _by_template("training", small.check_template, TEMPLATES, job.device)
    for precision in precisions_of(job.device)[1:]:
        checks += _by_template(precision, small.check_template, OF_EACH_KIND, job.device, precision)
    return checks


def _repeats(job: Job) -> list[Check]:
    return [
        *_by_template("replica", small.check_replica, OF_EACH_KIND, job.device),
        *_by_template("replay", small.check_replay, TEMPLATES, job.device),
        *_by_template("resume", small.check_resume, TEMPLATES, job.device),
    ]


def _sanitizer(job: Job) -> list[Check]:
    checks = _by_template("compute-sanitizer", check_sanitized, OF_EACH_KIND, job.device)
    return [check._replace(max_seconds=SLOW_SECONDS) for check in checks]


def _cores(job: Job) -> list[Check]:
    return [Check(f"cores: {name}", partial(time_threads, name)) for name in SMALL_MODELS]


PARTS = {
    "job": Part("cnn.json learns real images, and PyTorch loads its weights", _job, runs_alone=True),
    "steps": Part("whole steps at real sizes, against the reference", _steps),
    "timing": Part("each model's step beside PyTorch's", _timing, runs_alone=True, needs_gpu=True),
    "backbones": Part("pretrained transformers: checked, and timed beside PyTorch", _backbones, True, True),
    "streaming": Part("streamed data against resident data, bit for bit", _streaming, needs_gpu=True),
    "kernels": Part("each kind of kernel and each template, at small sizes", _kernels),
    "repeats": Part("replicas, replayed graphs and resumed runs", _repeats),
    "sanitizer": Part("a step of four templates under compute-sanitizer", _sanitizer, needs_gpu=True),
    "cores": Part("each model's step on more and more of this machine's cores", _cores, runs_alone=True),
}
