"""What a step asks of a GPU, counted from its plan with no GPU: `python -m benchmarks.gpu_plans`."""

from dataclasses import replace
from typing import Any

from benchmarks.workloads import BATCH_SIZES, BINDINGS, document
from engine.backends.cuda.backend import CudaBackend
from engine.backends.numpy import NumpyBackend
from engine.checks.training import build, trainer_on
from engine.kernels.buffer import Buffer
from engine.kernels.dtypes import Precision
from engine.kernels.index import trip_count
from engine.kernels.kernel import Kernel
from engine.kernels.plan import Libraries, Plan
from engine.layers.network import Network
from engine.train.precision import default_precision


def step_plan(network: Network, rows: int, precision: Precision) -> Plan:
    backend = NumpyBackend(replace(CudaBackend.target, libraries=Libraries(precision)))
    return trainer_on(network, backend, rows, rows).plan(rows)


def launches(plan: Plan) -> int:
    """Counts a library's call as one, and a loop's launches once for each turn."""
    return sum(_turns(plan.kernels[launch.start]) for launch in plan.launches)


def bytes_moved(kernel: Kernel) -> int:
    """Counts an element once if it is read and once if it is written, as if caches served the repeats."""
    total = 0
    for views in (kernel.views[: len(kernel.stores)], kernel.views[len(kernel.stores) :]):
        reached: dict[Buffer, int] = {}
        for view in views:
            loops = view.loops if view.lookup_axis is None else kernel.loops
            reached[view.buffer] = reached.get(view.buffer, 0) + trip_count(loops)
        total += sum(min(count, buffer.size) * buffer.dtype.itemsize for buffer, count in reached.items())
    return total * _turns(kernel)


def _turns(kernel: Kernel) -> int:
    return kernel.time.size if kernel.time else 1


def transformer_of(tokens: int) -> Any:
    graph = document("transformer")
    graph["layers"][0]["config"]["shape"][0] = tokens
    return graph


def main() -> None:
    cases: list[tuple[str, Network, int, Precision]] = []
    for name, rows in BATCH_SIZES.items():
        network = build(document(name), BINDINGS.get(name))
        cases.append((name, network, rows, default_precision(network, ["tf32"])))
    for precision in ("tf32", "bf16"):
        cases.append(("transformer, 128 tokens", build(transformer_of(128)), 32, precision))
    print("| Model | Batch | Precision | Launches | Library calls | MB read and written | Arena, MB |")
    print("|---|---|---|---|---|---|---|")
    for name, network, rows, precision in cases:
        plan = step_plan(network, rows, precision)
        calls = sum(_turns(kernel) for kernel in plan.kernels if kernel.library)
        moved, arena = sum(map(bytes_moved, plan.kernels)) / 2**20, plan.arena_bytes / 2**20
        print(f"| {name} | {rows} | {precision} | {launches(plan)} | {calls} | {moved:,.1f} | {arena:,.1f} |")


if __name__ == "__main__":
    main()
