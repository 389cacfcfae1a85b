"""Finds a model's files among uploads, loose or zipped, and converts them. This runs in a child process."""

from collections.abc import Sequence
from pathlib import Path

from app.data.readers.entries import ZIP_STARTS, Entry, Unpacker
from app.data.uploads import ReportProgress, Upload
from app.errors import Refusal, listing
from app.learning.features.pretrained_tokenizer import MAX_SOURCE_BYTES
from app.pretrained.config import CONFIG_FILE
from app.pretrained.conversion import JSON_FILES, convert

_MAX_CONFIGS = 100


def convert_uploads(
    uploads: Sequence[Upload], name: str | None, converted: Path, progress: ReportProgress
) -> None:
    with Unpacker(converted.parent) as unpacker:
        entries: list[Entry] = []
        for entry in map(Entry.of_upload, uploads):
            is_zip = entry.suffix == ".zip" and entry.read(4) in ZIP_STARTS
            entries += unpacker.members(entry) if is_zip else [entry]
        config = _config_among(entries)
        beside = {each.parts[-1]: each for each in entries if each.folders == config.folders}
        files = {
            file_name: unpacker.on_disk(entry).path
            for file_name, entry in (beside | {CONFIG_FILE: config}).items()
            if file_name in JSON_FILES or (entry.suffix == ".safetensors" and not file_name.startswith("."))
        }
    convert(files, name, converted, progress)


def _config_among(entries: list[Entry]) -> Entry:
    """Returns the outermost `config.json`. Those of a sentence model's other modules have no `model_type`."""
    configs = [each for each in entries if each.parts[-1] == CONFIG_FILE][:_MAX_CONFIGS]
    if not configs:
        raise Refusal(
            f"This zip has no `{CONFIG_FILE}`, so it is not a model that `save_pretrained` wrote. "
            "Of Layersmith's PyTorch download, import the checkpoint's safetensors download instead."
        )
    configs = [each for each in configs if b'"model_type"' in each.read(MAX_SOURCE_BYTES)] or configs[:1]
    depth = min(len(each.parts) for each in configs)
    first, *others = (each for each in configs if len(each.parts) == depth)
    if others:
        raise Refusal(
            f"Import one model at a time: there are {listing(each.name for each in (first, *others))}."
        )
    return first
