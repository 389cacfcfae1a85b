"""`layersmith profile` shows where a training step's time goes on this processor, with made-up data."""

import math
import time
from typing import Annotated

from rich.console import Console
from rich.table import Column, Table

from app.cli.documents import read_model
from app.cli.options import BatchSize, ModelName, option
from app.errors import Refusal
from engine.backends import open_backend
from engine.checks.training import build, trainer_on
from engine.kernels.index import trip_count
from engine.kernels.kernel import Kernel
from engine.kernels.plan import Plan
from engine.train import Trainer
from engine.train.timing import PHASES, Timing

_MAX_STEPS_AT_ONCE = 256
_MAX_INPUT_VALUES = 1 << 22


def profile(
    model: ModelName,
    batch_size: BatchSize = 64,
    threads: Annotated[int | None, option("threads", "By default one a core.", min=1, max=1024)] = None,
    seconds: Annotated[float, option("seconds", "How long to train.", min=0)] = 2,
    kernels: Annotated[int, option("kernels", "How many of the slowest to list.", min=0)] = 20,
) -> None:
    """Print where a training step's time goes on this processor, by layer and by kernel."""
    trainer, timing = _measure(model, batch_size, threads, seconds)
    console = Console(markup=False, highlight=False)
    if not console.is_terminal:
        console.width = 160
    console.print(
        f"A step of {batch_size:,} rows takes {timing.seconds * 1e3:,.3f} ms in {len(timing.kernels):,} "
        f"kernels, as the mean of {timing.steps:,}.\n"
    )
    console.print(_by_layer(timing))
    if kernels:
        console.line()
        console.print(_by_kernel(timing, trainer.compiled(batch_size).plan, kernels))


def _measure(model: str, batch_size: int, threads: int | None, seconds: float) -> tuple[Trainer, Timing]:
    """Times the step that `layersmith plan` shows, so that both number the kernels alike."""
    network = build(read_model(model))
    values = batch_size * sum(map(math.prod, network.input_shapes.values()))
    steps = max(1, min(_MAX_STEPS_AT_ONCE, _MAX_INPUT_VALUES // values))
    try:
        trainer = trainer_on(network, open_backend("cpu", threads), steps * batch_size, batch_size)
        trainer.advance(1)
    except MemoryError:
        raise Refusal("There is not enough memory for this step. Try a smaller --batch-size.") from None
    end, count = time.perf_counter() + seconds, 1
    while (timing := trainer.timing()) is None or time.perf_counter() < end:
        if timing is None and trainer.step > 1:
            raise Refusal("llvmlite is not installed, so there are no compiled kernels to time.")
        trainer.advance(count := min(steps, 2 * count))
    return trainer, timing


def _table(*titles: str) -> Table:
    first, *others = titles
    return Table(
        Column(first, overflow="fold"), *(Column(each, justify="right") for each in others), box=None
    )


def _by_layer(timing: Timing) -> Table:
    table, whole = _table("Layer", "Forward, ms", "Backward, ms", "Update, ms", "Share"), timing.seconds
    for path, phases in timing.layers.items():
        times = (f"{phases[phase] * 1e3:,.3f}" if phases[phase] else "" for phase in PHASES)
        table.add_row(path, *times, f"{sum(phases.values()) / whole:.1%}")
    return table


def _by_kernel(timing: Timing, plan: Plan, maximum: int) -> Table:
    table, whole = _table("Kernel", "Kind", "Loops", "ms", "Share", "GFLOP/s"), timing.seconds
    for number, (_, seconds) in sorted(enumerate(timing.kernels), key=lambda each: -each[1][1])[:maximum]:
        kernel = plan.kernels[number]
        rate = f"{_flops(kernel) / seconds / 1e9:,.0f}" if kernel.contraction and seconds else ""
        figures = f"{seconds * 1e3:,.3f}", f"{seconds / whole:.1%}", rate
        table.add_row(f"{number}. {kernel.label}", kernel.kind, _loops(kernel), *figures)
    return table


def _flops(kernel: Kernel) -> int:
    return 2 * kernel.work * (kernel.time.size if kernel.time else 1)


def _loops(kernel: Kernel) -> str:
    summed = max((trip_count(node.detail) for node in kernel.reductions), default=0)
    text = "×".join(str(loop.size) for loop in kernel.loops) or "1"
    return (
        text + (f" over {summed}" if summed else "") + (f", {kernel.time.size} times" if kernel.time else "")
    )
