"""Runs the workbench's import, job and worker in one process, for `layersmith train`."""

import signal
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import starmap
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import Progress as Bar
from rich.progress import TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from app.checkpoints.metadata import dump_metadata
from app.cli.documents import read_model
from app.cli.reading import checked, naming_read_flag, printable
from app.cli.strong_baseline import report_strong_baseline
from app.data.dataset import Dataset
from app.data.readers import read_files
from app.data.readers.options import ImportOptions
from app.data.uploads import Upload
from app.errors import Refusal
from app.jobs import messages, worker
from app.jobs.messages import Arrays, Assignment, Commands, Snapshot, format_metric
from app.jobs.resolve import ResolvedJob, resolve
from app.jobs.spec import JobSettings
from app.learning.metrics import Baseline
from app.learning.recipe import Recipe
from app.learning.recipe_codec import dump_recipe
from app.learning.uncertainty import unpacked
from app.pretrained.backbones import BACKBONES
from app.suggestions.suggesting import SuggestionRequest, suggestion_for
from engine.backends import backend_for
from engine.errors import EngineError
from engine.formats import StreamedTensor, write_safetensors

Json = dict[str, Any]

SUGGESTED = "auto"


@dataclass
class _Outcome:
    best: Snapshot | None = None
    baseline: Baseline | None = None
    error: str | None = None
    interrupted: bool = False


def run(
    model: str,
    files: Sequence[Path],
    settings: Json,
    options: ImportOptions,
    out: Path,
    choices: Json,
    backbones_dir: Path,
    *,
    compares: bool,
) -> None:
    console = Console(markup=False, highlight=False, soft_wrap=True)
    if not out.parent.is_dir():
        raise Refusal(f"There is no folder {out.parent} to write to.")
    graph = None if model == SUGGESTED else read_model(model)
    _check_device(settings.get("device"))
    if settings.get("replicas", 1) != 1:
        raise Refusal("`replicas` needs a server. Start `layersmith serve`, and submit the job there.")
    # Beside the result, because the system's own temporary folder may be in memory.
    with tempfile.TemporaryDirectory(prefix=".layersmith-", dir=out.parent) as name, _naming_flags():
        scratch, title = Path(name), Path(model).stem
        dataset = _imported(files, options, scratch, console)
        fetched = None
        if graph is None:
            asked = {
                key: value for key, value in settings["data"].items() if key in SuggestionRequest.model_fields
            }
            request = checked(SuggestionRequest, asked | choices)
            if request.backbone:
                from app.cli.backbone import fetch_backbone  # Only this needs a store, and so SQLAlchemy.

                fetched = fetch_backbone(BACKBONES[request.backbone], backbones_dir, scratch, console)
            suggestion = suggestion_for(dataset, request, fetched.start if fetched else None)
            suggestion.job.pop("init_from", None)  # Its weights are at hand, and in no store.
            title, graph, settings = suggestion.template, suggestion.graph, merged(suggestion.job, settings)
            console.print(f"Using the template {title}.", *suggestion.reasons)
            if better := suggestion.recommended:
                console.print(
                    f"`--backbone {better.backbone}` will probably do better. It downloads "
                    f"{better.download_bytes >> 20} MB, and trains for about "
                    f"{better.seconds[request.effort]:,} s."
                )
        earlier, parent, weights = (
            (fetched.start.preprocessing, fetched.parent, fetched.weights) if fetched else (None, None, {})
        )
        resolved = resolve(checked(JobSettings, settings), graph, dataset, earlier, parent=parent)
        _warn(console, resolved.warnings)
        assignment = Assignment(
            resolved.settings, graph, resolved.recipe, scratch / "dataset", scratch, weights, {}
        )
        outcome = _follow(assignment, resolved, console)
        if outcome.best is not None:
            tensors = starmap(StreamedTensor.of, outcome.best.weights.items())
            preprocessing = resolved.recipe.for_rows(None).with_targets(outcome.best.calibrated)
            recipe = replace(resolved.recipe, preprocessing=preprocessing)
            description = dump_metadata(title, graph, dump_recipe(recipe))
            with (scratch / "out").open("wb") as file:
                file.writelines(write_safetensors(tensors, description))
            (scratch / "out").replace(out)
            _report(outcome.best, outcome.baseline, recipe, out, console)
            if compares and not (outcome.error or outcome.interrupted):
                report_strong_baseline(resolved, outcome.best.metrics, scratch / "dataset", console)
    if outcome.error or outcome.best is None:
        raise Refusal(outcome.error or "Stopped before the first step, so nothing was written.")


def _check_device(device: Any) -> None:
    """Refuses a missing device before the import, which may take minutes."""
    try:
        if isinstance(device, str):
            backend_for(device)
    except EngineError as error:
        raise Refusal(f"{error} To train on the processor, pass `--device cpu`.") from error


@contextmanager
def _naming_flags() -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        text = str(refusal).replace("`data.target`", "`--target`")
        raise Refusal(
            text.replace("set the `task` to `reconstruction`", "pass `--task reconstruction`")
        ) from refusal


def merged(under: Mapping[str, Any], over: Mapping[str, Any]) -> Json:
    """Returns `under` overridden by `over`. `data`, and an optimizer with no type, merge key by key."""
    merged = {**under, **over}
    for key in ("data", "optimizer"):
        old, new = under.get(key), over.get(key)
        if isinstance(old, dict) and isinstance(new, dict) and "type" not in new:
            merged[key] = old | new
    return merged


def _imported(files: Sequence[Path], options: ImportOptions, scratch: Path, console: Console) -> Dataset:
    uploads = [Upload(path.name, path) for path in files]
    with Bar(console=console, transient=True) as bar:
        task = bar.add_task("Reading", total=1)
        with naming_read_flag():
            dataset = read_files(uploads, options, scratch, lambda share: bar.update(task, completed=share))
        dataset.save(scratch / "dataset")
    console.print(f"Read {len(dataset):,} rows of {len(dataset.columns):,} columns.")
    _warn(console, dataset.warnings)
    return Dataset.load(scratch / "dataset")


def _warn(console: Console, warnings: Sequence[str]) -> None:
    for warning in warnings:
        console.print(f"Warning: {warning}", style="yellow")


def _follow(assignment: Assignment, resolved: ResolvedJob, console: Console) -> _Outcome:
    outcome, settings = _Outcome(), resolved.settings
    with ExitStack() as stack:
        # Ctrl-C only ends training, so that what is learnt so far is still written.
        before = signal.signal(signal.SIGINT, lambda *_: setattr(outcome, "interrupted", True))
        stack.callback(signal.signal, signal.SIGINT, before)
        bar = stack.enter_context(Bar(*Bar.get_default_columns(), TimeElapsedColumn(), console=console))
        features = bar.add_task("Running the frozen layers", visible=False)
        task = bar.add_task("Training", total=settings.epochs * resolved.steps_per_epoch)
        weights: Arrays = {}
        for event in worker.train(assignment, lambda: Commands(stop=outcome.interrupted)):
            match event:
                case messages.FeatureProgress():
                    bar.update(features, completed=event.done, total=event.rows, visible=True)
                case messages.FeaturesReady():
                    console.print(event.describe())
                case messages.Started():
                    bar.update(features, visible=False)
                case Baseline():
                    outcome.baseline = event
                case messages.Notice():
                    _warn(console, [event.message])
                case messages.Progress():
                    bar.update(task, completed=event.step)
                case Snapshot():
                    event.weights = weights = weights | event.weights
                    bar.update(task, completed=event.step)
                    best = outcome.best.metrics if outcome.best else {}
                    if settings.selection.beats(settings.monitor, event.metrics, best):
                        outcome.best = event
                    console.print(event.describe(settings.monitor))
                    if event.sample:
                        console.print(printable(event.sample), style="dim")
                case messages.Ended():
                    outcome.error = event.error
    return outcome


def _report(best: Snapshot, baseline: Baseline | None, recipe: Recipe, out: Path, console: Console) -> None:
    if baseline and (names := [name for name in baseline.metrics if name in best.metrics]):
        _, intervals, rows = unpacked(best.metrics)
        table = Table("", f"Epoch {best.epoch:,}", "95% interval", baseline.name.capitalize(), box=None)
        for name in names:
            interval = " to ".join(map(format_metric, intervals.get(name, ())))
            table.add_row(
                Text(name), format_metric(best.metrics[name]), interval, format_metric(baseline.metrics[name])
            )
        members, noun = recipe.members, "passages" if recipe.for_rows(None).continues_text else "rows"
        held = f"{noun}, out of fold among {members} members" if members > 1 else f"validation {noun}"
        console.print(table, f"On {rows:,} {held}." if rows else f"On the training {noun}.")
    console.print(f"Wrote {out}. `layersmith predict` takes it, and so does the workbench.")
