"""`layersmith train` runs the workbench's import, job and worker in one process, with no server."""

import re
import signal
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import starmap
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer
from pydantic import BaseModel, ValidationError
from rich.console import Console
from rich.progress import Progress as Bar
from rich.progress import TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from app.checkpoints.metadata import dump_metadata
from app.cli.backbone import fetch_backbone
from app.cli.documents import read_model, read_object
from app.cli.options import option, with_limits
from app.cli.strong_baseline import report_strong_baseline
from app.common.validation_errors import sentences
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
from app.learning.recipe_codec import dump_recipe
from app.learning.uncertainty import unpacked
from app.pretrained.backbones import BACKBONES
from app.suggestions.suggesting import SuggestionRequest, suggestion_for
from engine.backends import backend_for
from engine.errors import EngineError
from engine.formats import StreamedTensor, write_safetensors

Json = dict[str, Any]
Model = TypeVar("Model", bound=BaseModel)

SUGGESTED = "auto"


@dataclass
class _Outcome:
    best: Snapshot | None = None
    baseline: Baseline | None = None
    error: str | None = None
    interrupted: bool = False


@with_limits
def train(
    model: Annotated[
        str, typer.Argument(help="A model document, a template's name, or auto for a suggestion.")
    ],
    data: Annotated[list[Path], typer.Argument(exists=True, dir_okay=False, help="Files, as for an upload.")],
    target: Annotated[
        list[str] | None, option("target", "The column to predict; repeat it for several.")
    ] = None,
    task: Annotated[str | None, option("task", "By default it follows from the target.")] = None,
    exclude: Annotated[list[str] | None, option("exclude", "A column to leave out; may be repeated.")] = None,
    horizon: Annotated[int | None, option("horizon", "Forecast so many rows ahead.")] = None,
    effort: Annotated[str | None, option("effort", "With auto: quick, good or best.")] = None,
    backbone: Annotated[
        str | None, option("backbone", "With auto: a pretrained network to fetch and start from.")
    ] = None,
    tuning: Annotated[
        str | None, option("tuning", "With a backbone: frozen, last_layers, whole or lora.")
    ] = None,
    backbones_dir: Annotated[
        Path, option("backbones-dir", "Folder of pretrained weights, tried before the Hub.", file_okay=False)
    ] = Path("backbones"),
    known: Annotated[
        list[str] | None, option("known", "A column that is known ahead; may be repeated.")
    ] = None,
    epochs: Annotated[int | None, option("epochs", "10, unless the job says otherwise.")] = None,
    batch_size: Annotated[int | None, option("batch-size", "64, unless the job says otherwise.")] = None,
    micro_batches: Annotated[
        int | None, option("micro-batches", "Run each batch in so many parts, in less memory.")
    ] = None,
    folds: Annotated[
        int | None, option("folds", "Cross-validate, and keep the members as an ensemble.")
    ] = None,
    lr: Annotated[float | None, option("lr", "The learning rate.")] = None,
    device: Annotated[str | None, option("device", "auto, cpu, cuda or cuda:N.")] = None,
    precision: Annotated[str | None, option("precision", "fp32 or, on a GPU, tf32 or bf16.")] = None,
    job: Annotated[
        Path | None, option("job", "Any other settings, as a job's JSON.", exists=True, dir_okay=False)
    ] = None,
    read: Annotated[list[str] | None, option("read", "An import option, such as date_order=dmy.")] = None,
    out: Annotated[Path, option("out", "Where to write the best checkpoint.", dir_okay=False)] = Path(
        "model.safetensors"
    ),
    skip_baseline: Annotated[
        bool, option("skip-baseline", "Do not compare it with boosted trees or a linear model.")
    ] = False,
) -> None:
    """Train with no server, and write a checkpoint that the workbench imports."""
    columns = target[0] if target and not target[1:] else target
    flags = _given(
        epochs=epochs,
        batch_size=batch_size,
        micro_batches=micro_batches,
        folds=folds,
        device=device,
        precision=precision,
    )
    flags["data"] = _given(
        dataset_id=0, target=columns, task=task, exclude=exclude, horizon=horizon, known=known
    )
    flags |= _given(optimizer=_given(lr=lr) or None)
    options = {name: value for name, _, value in (each.partition("=") for each in read or ())}
    choices = _given(effort=effort, backbone=backbone, tuning=tuning)
    if choices and model != SUGGESTED:
        raise Refusal(f"`--{next(iter(choices))}` chooses a suggestion, so the model must be `{SUGGESTED}`.")
    if tuning and not backbone:
        raise Refusal("`--tuning` says which part of a backbone trains. Name one with `--backbone`.")
    # Flags override the job's file, which overrides a suggestion.
    _run(
        model,
        data,
        _merged(read_object(job) if job else {}, flags),
        options,
        out,
        choices,
        backbones_dir.expanduser().resolve(),
        compares=not skip_baseline,
    )


def _given(**values: Any) -> Json:
    return {name: value for name, value in values.items() if value is not None}


def _run(
    model: str,
    files: Sequence[Path],
    settings: Json,
    options: Json,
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
            request = _checked(SuggestionRequest, asked | choices)
            if request.backbone:
                fetched = fetch_backbone(BACKBONES[request.backbone], backbones_dir, scratch, console)
            suggestion = suggestion_for(dataset, request, fetched.start if fetched else None)
            suggestion.job.pop("init_from", None)  # Its weights are at hand, and in no store.
            title, graph, settings = suggestion.template, suggestion.graph, _merged(suggestion.job, settings)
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
        resolved = resolve(_checked(JobSettings, settings), graph, dataset, earlier, parent=parent)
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
            _report(outcome.best, outcome.baseline, resolved.recipe.members, out, console)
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


def _with_read_flag(message: str) -> str:
    """Returns the message with advice on how to pass the first import option that it names."""
    for name, value in re.findall(r"`(\w+)`(?: to `([^`]+)`)?", message):
        if name in ImportOptions.model_fields:
            return f"{message} Pass an option as `--read {name}={value or 'VALUE'}`."
    return message


def _merged(under: Mapping[str, Any], over: Mapping[str, Any]) -> Json:
    """Returns `under` overridden by `over`. `data`, and an optimizer with no type, merge key by key."""
    merged = {**under, **over}
    for key in ("data", "optimizer"):
        old, new = under.get(key), over.get(key)
        if isinstance(old, dict) and isinstance(new, dict) and "type" not in new:
            merged[key] = old | new
    return merged


def _checked(kind: type[Model], given: Json) -> Model:
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        raise Refusal(" ".join(sentences(error.errors())[:3])) from error


def _imported(files: Sequence[Path], given: Json, scratch: Path, console: Console) -> Dataset:
    uploads = [Upload(path.name, path) for path in files]
    with Bar(console=console, transient=True) as bar:
        task = bar.add_task("Reading", total=1)
        options = _checked(ImportOptions, given)
        try:
            dataset = read_files(uploads, options, scratch, lambda share: bar.update(task, completed=share))
        except Refusal as refusal:
            raise Refusal(_with_read_flag(str(refusal))) from refusal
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
                case messages.Ended():
                    outcome.error = event.error
    return outcome


def _report(best: Snapshot, baseline: Baseline | None, members: int, out: Path, console: Console) -> None:
    if baseline and (names := [name for name in baseline.metrics if name in best.metrics]):
        _, intervals, rows = unpacked(best.metrics)
        table = Table("", f"Epoch {best.epoch:,}", "95% interval", baseline.name.capitalize(), box=None)
        for name in names:
            interval = " to ".join(map(format_metric, intervals.get(name, ())))
            table.add_row(
                Text(name), format_metric(best.metrics[name]), interval, format_metric(baseline.metrics[name])
            )
        held = f"rows, out of fold among {members} members" if members > 1 else "validation rows"
        console.print(table, f"On {rows:,} {held}." if rows else "On the training rows.")
    console.print(f"Wrote {out}. Import it in the workbench to predict with it.")
