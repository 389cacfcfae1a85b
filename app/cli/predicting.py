"""Runs the workbench's prediction of files in one process, for `layersmith predict`."""

import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import typer

from app.checkpoints.metadata import DAMAGED, load_metadata
from app.cli.reading import import_options, naming_read_flag, printable
from app.common.json_stream import json_chunks
from app.data.readers.table_choice import TABLE_SUFFIXES
from app.data.uploads import Upload
from app.errors import Refusal
from app.inference.files import PredictionFile, add_predictions, predict_files
from app.inference.predicting import Model
from app.inference.scoring import open_model
from app.inference.uploads import Files
from engine.formats import open_weights
from layersmith.uploads import upload_of

_ALIKE = ({".csv", ".tsv"}, {".json", ".jsonl", ".ndjson"}, {".xlsx", ".xlsm"})


def run(
    checkpoint: Path, paths: Sequence[Path], out: Path | None, threshold: float | None, read: Sequence[str]
) -> None:
    options = import_options(read)
    if threshold is not None and not 0 < threshold < 1:
        raise Refusal(f"`--threshold` is a probability between 0 and 1, but it is {threshold}.")
    if out:
        _check_out(out, [checkpoint, *paths])
    model = _opened(checkpoint)
    # Beside the result, because the system's own temporary folder may be in memory.
    with (
        upload_of(paths) as (found, _),
        tempfile.TemporaryDirectory(prefix=".layersmith-", dir=out.parent if out else None) as scratch,
        naming_read_flag(),
    ):
        files = Files([Upload(path.name, path) for path in found], options, Path(scratch), threshold)
        if out:
            _save(add_predictions(model, files, ()), out)
        else:
            _print(model, files)


def _check_out(out: Path, inputs: Sequence[Path]) -> None:
    if not out.parent.is_dir():
        raise Refusal(f"There is no folder {out.parent} to write to.")
    for path in filter(Path.exists, inputs) if out.exists() else ():
        if out.samefile(path) or out.resolve().is_relative_to(path.resolve()):
            raise Refusal(f"`--out` would overwrite {out}, which is an input. Give it another name.")


def _opened(path: Path) -> Model:
    if not path.is_file():
        raise Refusal(
            f"There is no file {path}. Give the safetensors file that `layersmith train` wrote, or download "
            "a checkpoint as one."
        )
    file = open_weights(path)
    if (found := load_metadata(file.metadata)) is None:
        raise Refusal(f"{path} has weights but no model. Download the checkpoint as safetensors.")
    found.recipe.for_rows(None)
    # Unlike a stored model, this one has not passed the limits yet.
    ensemble = found.recipe.ensemble(found.graph)
    if not found.recipe.suits(ensemble.networks[0]):
        raise Refusal(DAMAGED)
    return open_model(found.graph, found.recipe, {name: file.read(name) for name in file.shapes}, None)


def _print(model: Model, files: Files) -> None:
    try:
        reply = predict_files(model, files, ())
    except Refusal as refusal:
        text = str(refusal).replace("Set `download`", "Pass `--out`")
        raise Refusal(text.replace("send them as a file with `download`", "pass `--out`")) from refusal
    sys.stdout.buffer.writelines([*json_chunks(reply), b"\n"])
    sys.stdout.flush()
    _warn(reply["warnings"])


def _save(made: PredictionFile, out: Path) -> None:
    suffixes = {made.suffix, out.suffix.lower()}
    is_alike = len(suffixes) == 1 or any(suffixes <= group for group in _ALIKE)
    if not is_alike and out.suffix.lower() in {*TABLE_SUFFIXES, ".json", ".zip"}:
        raise Refusal(f"These predictions come as {made.suffix}, so `--out` needs that ending.")
    made.path.replace(out)
    _warn(made.warnings)
    typer.echo(f"Wrote {out}.")


def _warn(warnings: Sequence[str]) -> None:
    for warning in warnings:
        typer.echo(f"Warning: {printable(warning)}", err=True)
