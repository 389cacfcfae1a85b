"""A training step's time on a GPU, beside eager PyTorch and PyTorch with CUDA graphs, at equal precision."""

from typing import Any, NamedTuple

from benchmarks.workloads import BATCH_SIZES, BINDINGS, best_seconds, document, random_data, trainer_for
from engine.backends import open_backend, precisions_of
from engine.checks import Disagreement
from engine.checks.comparing import require_no_fallback
from engine.checks.training import build
from engine.kernels.dtypes import Precision
from engine.train.precision import default_precision

MOST_STEPS = 200
INPUT_VALUES_PER_ROUND = 200_000_000


class Workload(NamedTuple):
    model: str
    batch_size: int
    precision: Precision | None = None  # the job's default
    least_against_eager: float = 0
    least_against_graphed: float = 0


_TARGETS = {"mlp-small": 5, "mlp-wide": 5, "cnn": 5, "resnet20": 2, "lstm": 2, "transformer": 2}
GPU_WORKLOADS = {
    name: Workload(name, rows, None, _TARGETS.get(name, 0), name in _TARGETS)
    for name, rows in BATCH_SIZES.items()
} | {"resnet18 in bf16": Workload("resnet18", 128, "bf16", 0, 1)}


def time_gpu_steps(name: str, device: str) -> dict[str, Any]:
    from benchmarks.peer import GraphedPeer, Peer, allow_tf32

    model, batch_size, precision, *least = GPU_WORKLOADS[name]
    network = build(document(model), BINDINGS.get(model))
    precision = precision or default_precision(network, precisions_of(device))
    if precision not in precisions_of(device):
        return {"status": "not run", "reason": f"This GPU has no {precision}."}
    steps = min(MOST_STEPS, INPUT_VALUES_PER_ROUND // random_data(network, batch_size)[0].size)
    data, backend = random_data(network, steps * batch_size), open_backend(device, precision=precision)
    allow_tf32(precision != "fp32")
    peers = [
        kind(network, *data, batch_size, device, bf16=precision == "bf16") for kind in (Peer, GraphedPeer)
    ]
    trainer = trainer_for(network, data, batch_size, backend)
    ours, *theirs = best_seconds([lambda: trainer.advance(steps), *(peer.train_epoch for peer in peers)])
    require_no_fallback(backend)
    ratios = [seconds / ours for seconds in theirs]
    figures = {
        "precision": precision,
        "ms": ours / steps * 1e3,
        "against_eager": ratios[0],
        "against_graphed": ratios[1],
        "launches": len(trainer.compiled(batch_size).plan.launches),
    }
    if any(ratio < wanted for ratio, wanted in zip(ratios, least, strict=True)):
        raise Disagreement(f"{figures} falls short of {least[0]}× eager and {least[1]:d}× graphed.")
    return figures
