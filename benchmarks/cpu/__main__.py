"""The command line."""

import tempfile
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.cpu.cases import CASES, CLIFFS, MODELS, SMALL_MODELS, TEMPLATES
from benchmarks.cpu.figure import bar_chart
from benchmarks.cpu.rivals import Kind
from benchmarks.cpu.suites import Run
from engine.backends.cores import core_count
from engine.errors import suggest

SUITES: dict[str, tuple[Callable[[Run, Sequence[str]], None], Collection[str]]] = {
    "models": (partial(Run.speed, memory=True), MODELS),
    "templates": (Run.speed, TEMPLATES),
    "cliffs": (Run.speed, CLIFFS),
    "avx2": (partial(Run.speed, avx2=True), SMALL_MODELS),
    "arena": (Run.arena, ["resnet18"]),
    "threads": (Run.threads, SMALL_MODELS),
    "pairs": (Run.pairs, ["mlp-small", "cnn"]),
    "predict": (Run.predict, ["table", "cnn", "text"]),
}
CHARTED = {"Models": MODELS, "Templates": TEMPLATES, "Awkward sizes": CLIFFS}


def chosen(words: Sequence[str]) -> dict[str, list[str]]:
    """Workloads by suite. Those that are named go to every suite that is, or else to their own."""
    for word in set(words) - {*SUITES, *CASES}:
        raise typer.BadParameter(f"`{word}` is no suite or workload. {suggest(word, [*SUITES, *CASES])}")
    suites, names = [word for word in words if word in SUITES], [word for word in words if word in CASES]
    if suites or not names:
        return {suite: names or list(SUITES[suite][1]) for suite in suites or SUITES}
    own = {suite: [name for name in names if name in SUITES[suite][1]] for suite in list(SUITES)[:3]}
    return {suite: members for suite, members in own.items() if members}


def main(
    words: Annotated[
        list[str] | None, typer.Argument(help=f"Any of {', '.join(SUITES)}, and names of workloads.")
    ] = None,
    peer: Annotated[
        list[Kind] | None, typer.Option(help="May be repeated. By default all. JAX is in the group `peers`.")
    ] = None,
    rounds: Annotated[int, typer.Option(min=1, help="The turns that each side gets.")] = 3,
    chart: Annotated[Path | None, typer.Option(dir_okay=False, help="An SVG file for the ratios.")] = None,
) -> None:
    """Train on this processor beside PyTorch and JAX, on Linux. Exits with 1 if a goal is missed."""
    suites = chosen(words or [])
    with tempfile.TemporaryDirectory() as scratch:
        run = Run(list(dict.fromkeys(peer or Kind)), rounds, Path(scratch))
        print(f"Cores: {core_count()}. A figure in bold misses its goal.")
        for suite, names in suites.items():
            print(f"\n## {suite}\n", flush=True)
            SUITES[suite][0](run, names)
    if chart:
        groups = {
            title: {
                name: (run.results[name].ratio, cases[name].goal) for name in cases if name in run.results
            }
            for title, cases in CHARTED.items()
        }
        chart.write_text(bar_chart({title: group for title, group in groups.items() if group}), "utf-8")
    if run.misses:
        print(f"\nMissed: {', '.join(run.misses)}.")
        raise typer.Exit(1)


if __name__ == "__main__":
    typer.run(main)
