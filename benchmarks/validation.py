"""How long setup takes, and the most memory that it holds: `python -m benchmarks.validation [MODEL...]`."""

import statistics
import sys
import timeit
import tracemalloc
from functools import partial

from benchmarks.workloads import BINDINGS, document
from engine.document import setup


def main() -> None:
    print(
        "| Model | Parameters | State names | Median, ms | Peak, "
        "MB | Share of its weights |\n|---|---|---|---|---|---|"
    )
    for name in sys.argv[1:] or ["resnet18"]:
        validate = partial(setup, document(name), binding=BINDINGS.get(name))
        seconds = statistics.median(timeit.repeat(validate, "import gc; gc.enable()", repeat=31, number=1))
        tracemalloc.start()
        report = validate().report
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        count, names = report.parameter_count, sum(len(layer.parameters) for layer in report.layers)
        print(
            f"| {name} | {count:,} | {names} | {seconds * 1e3:.1f} | {peak / 1e6:.1f} | "
            f"{peak / (4 * count):.1%} |"
        )


if __name__ == "__main__":
    main()
