"""Tells how the network of `layersmith train` compares with the strong baseline."""

from collections.abc import Mapping
from pathlib import Path

from rich.console import Console

from app.baselines.comparison import compare
from app.baselines.problem import Problem
from app.errors import Refusal
from app.jobs.messages import format_metric
from app.jobs.resolve import ResolvedJob

_VERBS = {"network": "beats", "baseline": "loses to", "neither": "ties with"}


def report_strong_baseline(
    job: ResolvedJob, metrics: Mapping[str, float], dataset: Path, console: Console
) -> None:
    try:
        problem = Problem.of(job.recipe)
        with console.status(f"Fitting {problem.name} to compare with. Ctrl-C skips that."):
            found = problem.solve(dataset)
    except Refusal as refusal:
        console.print(str(refusal), style="dim")
        return
    except KeyboardInterrupt:
        return
    for each in compare(metrics, found["metrics"], found["usual"], job.settings.monitor):
        figures = f"{each.metric} {format_metric(each.network)} against {format_metric(each.baseline)}"
        noise = "" if each.is_clear or each.better == "neither" else ", which is within the noise"
        style = "yellow" if each.better == "baseline" and each.is_clear else None
        console.print(f"The network {_VERBS[each.better]} {problem.name}: {figures}{noise}.", style=style)
    if found["training_share"] < 1:
        console.print(
            f"That baseline learnt from a sample: {found['training_share']:.1%} of the training rows."
        )
