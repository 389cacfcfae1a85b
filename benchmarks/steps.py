"""A training step's time beside stock PyTorch: `python -m benchmarks.steps [MODEL...]`."""

import sys
import time
from collections.abc import Callable

from benchmarks.workloads import BATCH_SIZES, BINDINGS, document, random_data, trainer_for
from engine.checks.training import build

ROUNDS = 5
STEPS_PER_ROUND = 200
INPUT_VALUES_PER_ROUND = 4_000_000  # keeps a round of a large model short


def time_steps(name: str, device: str) -> dict[str, float]:
    """Each side's best round of several, taken in turns."""
    from benchmarks.peer import Peer

    network, batch_size = build(document(name), BINDINGS.get(name)), BATCH_SIZES[name]
    steps = min(STEPS_PER_ROUND, max(2, INPUT_VALUES_PER_ROUND // random_data(network, batch_size)[0].size))
    data = random_data(network, steps * batch_size)
    peer, trainer = Peer(network, *data, batch_size, device), trainer_for(network, data, batch_size, device)
    compiling = _seconds(lambda: trainer.compiled(batch_size))
    rounds = [
        (_seconds(lambda: trainer.advance(steps)), _seconds(peer.train_epoch)) for _ in range(1 + ROUNDS)
    ]
    ours, theirs = (min(times) / steps * 1e3 for times in zip(*rounds[1:], strict=True))
    return {
        "batch": batch_size,
        "ms": ours,
        "pytorch_ms": theirs,
        "ratio": theirs / ours,
        "compile_s": compiling,
    }


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main() -> None:
    print("| Model | Batch | Layersmith, ms | PyTorch, ms | Ratio | Compile, s |\n|---|---|---|---|---|---|")
    for name in sys.argv[1:] or BATCH_SIZES:
        row = "| {batch} | {ms:.3f} | {pytorch_ms:.3f} | {ratio:.2f}× | {compile_s:.1f} |"
        print(f"| {name} " + row.format(**time_steps(name, "cpu")), flush=True)


if __name__ == "__main__":
    main()
