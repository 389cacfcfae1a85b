"""A training step's time on a GPU, beside eager PyTorch and PyTorch with CUDA graphs, at equal precision."""

from functools import partial
from typing import NamedTuple

from benchmarks.gpu.cases import CASES, Case
from benchmarks.gpu.runner import Result, failed, not_run
from benchmarks.workloads import BATCH_SIZES, best_seconds, random_data, trainer_for
from engine.backends import open_backend, precisions_of
from engine.checks.comparison import require_no_fallback
from engine.kernels.dtypes import Precision
from engine.train.precision import default_precision

MAX_STEPS = 200
INPUT_VALUES_PER_ROUND = 200_000_000


class Workload(NamedTuple):
    case: Case
    min_ratios: dict[str, float]  # by peer
    precision: Precision | None = None  # the job's default


_AGAINST_EAGER = {"mlp-small": 5, "mlp-wide": 5, "cnn": 5, "resnet20": 2, "lstm": 2, "transformer": 2}
WORKLOADS = {
    **{name: Workload(CASES[name], {}) for name in BATCH_SIZES},
    **{name: Workload(CASES[name], {"eager": ratio, "graphed": 1}) for name, ratio in _AGAINST_EAGER.items()},
    "resnet18 in bf16": Workload(CASES["resnet18"]._replace(batch_size=128), {"graphed": 1}, "bf16"),
    "attention in bf16": Workload(CASES["attention"], {}, "bf16"),
}


def time_steps(workload: Workload, device: str, max_steps: int = MAX_STEPS) -> Result:
    from benchmarks.peer import allow_tf32, exported_module, peers_for

    case = workload.case
    network, batch_size = case.network(), case.batch_size
    precision = workload.precision or default_precision(network, precisions_of(device))
    if precision not in precisions_of(device):
        return not_run(f"This GPU has no {precision}.")
    steps = min(max_steps, INPUT_VALUES_PER_ROUND // random_data(network, batch_size)[0].size)
    data, backend = random_data(network, steps * batch_size), open_backend(device, precision=precision)
    allow_tf32(precision != "fp32")
    make_model = partial(exported_module, case.graph, case.binding)
    peers = {
        name: kind(make_model(), *data, batch_size, device, bf16=precision == "bf16")
        for name, kind in peers_for(device).items()
    }
    trainer = trainer_for(network, data, batch_size, backend)
    ours, *theirs = best_seconds([lambda: trainer.advance(steps), *(p.train_epoch for p in peers.values())])
    require_no_fallback(backend)
    ratios = {name: seconds / ours for name, seconds in zip(peers, theirs, strict=True)}
    figures = {
        "precision": precision,
        "ms": ours / steps * 1e3,
        **{f"against_{name}": ratio for name, ratio in ratios.items()},
        "launches": len(trainer.compiled(batch_size).plan.launches),
    }
    if short := [
        f"{minimum}× {name}" for name, minimum in workload.min_ratios.items() if ratios[name] < minimum
    ]:
        return failed(f"It falls short of {' and '.join(short)} PyTorch.") | figures
    return figures
