"""Times each feature at two sizes: `python -m benchmarks.features [NAME]...`. A name may be a group's."""

import resource
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Annotated

import psutil
import typer

from benchmarks.features import page, rest, terminal
from benchmarks.features.workshop import Feature, Workshop

FEATURES = [*terminal.FEATURES, *rest.FEATURES, *page.FEATURES]
GROWTH = 10


def processor_seconds() -> float:
    """Returns the processor time of all the processes that this one has started, the ended ones too."""
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            seconds += sum(child.cpu_times()[:4])
    return seconds


def seconds_of(feature: Feature, workshop: Workshop, clock: Callable[[], float]) -> float:
    work = feature.prepare(workshop, workshop.sized(feature.usual))
    start = clock()
    work()
    return clock() - start


def main(
    names: Annotated[list[str] | None, typer.Argument(help="Features or groups; by default all.")] = None,
    scale: Annotated[float, typer.Option(help="Multiplies every size.")] = 1,
    cpu: Annotated[bool, typer.Option(help="Count processor time, as on a busy machine.")] = False,
) -> None:
    known = [name for each in FEATURES for name in (each.group, each.name)]
    if unknown := set(names or ()) - set(known):
        raise typer.BadParameter(f"There is no {', '.join(unknown)}. Try {', '.join(dict.fromkeys(known))}.")
    chosen = [each for each in FEATURES if not names or {each.group, each.name} & {*names}]
    clock = processor_seconds if cpu else time.perf_counter
    print(f"| Feature | Usual size | Seconds | At {GROWTH}× | Ratio |\n|---|---|---|---|---|")
    with ExitStack() as stack:
        usual, large = (Workshop(stack, scale * factor) for factor in (1, GROWTH))
        for feature in chosen:
            first = seconds_of(feature, usual, clock)
            cells = ["", f"{first:.2f}", "", ""]
            if feature.usual:
                second = seconds_of(feature, large, clock)
                cells[0] = f"{usual.sized(feature.usual):,} {feature.unit}"
                cells[2:] = f"{second:.2f}", f"{second / max(first, 0.01):.1f}"
            print(f"| `{feature.name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
