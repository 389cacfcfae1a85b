"""What sampling the layers' health costs a job: `python -m benchmarks.health [MODEL...]`.

Each model trains under a worker's own sampler, with someone watching from the start.
"""

import math
import statistics
import sys
import time

from app.jobs.health_sampling import HealthSampler
from benchmarks.workloads import BATCH_SIZES, BINDINGS, document, random_data, trainer_for
from engine.checks.training import build

SAMPLES = 4
STEPS_PER_EPOCH = 50
SECONDS_PER_CALL = 0.2
# A sample of resnet18 is due only every few minutes.
DEFAULT_MODELS = [name for name in BATCH_SIZES if name != "resnet18"]


def measure(name: str) -> dict[str, float]:
    """The first sample compiles a second step, once in a job, so it is given apart from the share."""
    network, batch_size = build(document(name), BINDINGS.get(name)), BATCH_SIZES[name]
    trainer = trainer_for(network, random_data(network, STEPS_PER_EPOCH * batch_size), batch_size, "cpu")
    sampler, wanted = HealthSampler(), 1
    samples: list[float] = []
    trained, steps = 0.0, 0
    while len(samples) <= SAMPLES:
        start = time.perf_counter()
        taken = len(trainer.advance(wanted).losses)
        seconds = time.perf_counter() - start
        sampler.count(seconds, taken)
        wanted = math.ceil(taken * SECONDS_PER_CALL / seconds)
        if samples:
            trained, steps = trained + seconds, steps + taken
        if sampler.is_due(wanted=True):
            start = time.perf_counter()
            sampler.sample(trainer)
            samples.append(time.perf_counter() - start)
    first, *later = samples
    return {
        "step_ms": trained / steps * 1e3,
        "sample_ms": statistics.mean(later) * 1e3,
        "steps": steps / SAMPLES,
        "share": sum(later) / trained,
        "first_s": first,
    }


def main() -> None:
    print("| Model | Step, ms | Sample, ms | Steps between samples | Share of a step | First sample, s |")
    print("|---|---|---|---|---|---|")
    for name in sys.argv[1:] or DEFAULT_MODELS:
        row = "| {step_ms:.3f} | {sample_ms:.1f} | {steps:,.0f} | {share:.2%} | {first_s:.1f} |"
        print(f"| {name} " + row.format(**measure(name)), flush=True)


if __name__ == "__main__":
    main()
