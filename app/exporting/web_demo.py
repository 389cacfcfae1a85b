"""Writes the web demo: a zip with a static page that runs a checkpoint's `onnx-raw` file in a browser."""

import base64
import hashlib
import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from app.data.dataset import Spelling
from app.errors import Refusal
from app.exporting.merging import MergedCheckpoint
from app.exporting.web_tokenizers import for_browser, inexact_part
from app.learning.features import DateFeature, Feature, NumberFeature, TextFeature
from app.learning.features.pretrained_tokenizer import PretrainedTokenizer
from app.learning.recipe import Recipe
from app.limits import PIXELS
from engine.formats.npz import write_zip

BUILT_FILES = Path(__file__).parents[1] / "page" / "web-demo"
PART_BYTES = 12 << 20
"""Sets how much of the ONNX file one script holds. Some static hosts take no file over 25 MB."""

# The page has a field for each of these types of column, and a view for each of these tasks.
_TYPES = ("number", "category", "date", "text", "image")
_TASKS = ("classification", "multilabel", "regression", "detection", "segmentation")


def demo_refusal(recipe: Recipe) -> str | None:
    """Returns why a model has no demo, or None if the page can take its input and show its predictions."""
    if recipe.preprocessing is None:
        return "These weights were uploaded without preprocessing, so a web demo could not read its input."
    for target in recipe.preprocessing.targets.values():
        if target.task not in _TASKS:
            return f"The web demo is not made for a model whose task is `{target.task}`."
    for cell in recipe.preprocessing.cells():
        if cell.type not in _TYPES:
            return (
                f"The web demo takes numbers, categories, dates, text and images, but the type of "
                f"`{cell.column}` is {cell.type}."
            )
    for feature in recipe.preprocessing.features():
        tokenizer = feature.tokenizer if isinstance(feature, TextFeature) else None
        if isinstance(tokenizer, PretrainedTokenizer) and (part := inexact_part(tokenizer)):
            return (
                f"The tokenizer of `{feature.column}` uses `{part}`, with which a browser would not split "
                "every text as the server does."
            )
    if not BUILT_FILES.is_dir():
        return "The web demo is built with the page. Run `npm ci && npm run build` in static/."
    return None


def web_demo_zip(plain: MergedCheckpoint, recipe: Recipe, name: str) -> Iterator[bytes]:
    """Yields the zip. What users wrote, such as class names, is only data in its `model.js`."""
    from app.exporting.raw.model import SIGNATURE_KEY, raw_model  # Loading onnx would slow every start.

    if refusal := demo_refusal(recipe):
        raise Refusal(refusal)
    raw = raw_model(plain.graph, plain.streams(), recipe)
    signature = json.loads(next(each.value for each in raw.model.metadata_props if each.key == SIGNATURE_KEY))
    tokenizers = {file: for_browser(content) for file, content in raw.files.items()}
    description = {"name": name, **_described(signature, recipe), "tokenizers": tokenizers}
    return write_zip(_members(replace(raw, files={}).chunks(), description))


def _members(onnx_file: Iterable[bytes], description: dict[str, Any]) -> Iterator[tuple[str, list[bytes]]]:
    for path in sorted(BUILT_FILES.iterdir()):
        yield path.name, [path.read_bytes()]
    parts: list[str] = []
    for part in _regrouped(onnx_file, PART_BYTES):
        # With the hash, a browser's cache cannot mix the parts of two models.
        parts.append(f"model-{len(parts) + 1}-{hashlib.sha256(part).hexdigest()[:8]}.js")
        yield parts[-1], _script(b'"%b"' % base64.b64encode(part))
    yield "model.js", _script(json.dumps(json.dumps(description | {"parts": parts})).encode())


def _script(literal: bytes) -> list[bytes]:
    """Returns a script that hands a string to the page, which can fetch nothing if opened from a file."""
    return [b"document.currentScript.content = ", literal, b";\n"]


def _regrouped(chunks: Iterable[bytes], size: int) -> Iterator[bytearray]:
    waiting = bytearray()
    for chunk in chunks:
        waiting += chunk
        while len(waiting) > size:
            yield waiting[:size]
            del waiting[:size]
    yield waiting


def _described(signature: dict[str, Any], recipe: Recipe) -> dict[str, Any]:
    """Returns the ONNX file's signature, with how the cells of each input are read."""
    features = {each.column: each for each in recipe.for_rows(None).features()}
    signature = signature | {"inputs": _by_column(signature["inputs"])}
    for port in signature["inputs"]:
        spelling = recipe.spellings.get(port["name"], Spelling())
        port |= _hints(features[port["name"]]) | {
            "gaps": [*recipe.gap_rules.gaps, *spelling.gaps],
            "renames": spelling.renames,
            "decimal": spelling.decimal,
        }
    for port in signature["outputs"]:
        port["units"] = [recipe.spellings.get(name, Spelling()).unit for name in port["columns"]]
    return {**signature, "skips_invalid": recipe.gap_rules.bad_cells == "gap", "max_pixels": PIXELS.maximum}


def _by_column(ports: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Returns one input for each column. The ONNX file has one for each of a text's tokenizers."""
    inputs: dict[str, dict[str, Any]] = {}
    for port in ports:
        if port["kind"] == "text":
            text = inputs.setdefault(port["column"], {"name": port["column"], "kind": "text", "feeds": []})
            text["feeds"].append([port["name"], port["tokenizer"]])
        else:
            inputs[port["name"]] = port
    return [*inputs.values()]


def _hints(feature: Feature) -> dict[str, Any]:
    """Returns what helps a person to fill in a field."""
    if isinstance(feature, DateFeature):
        return {"has_time": "time" in feature.parts}
    # Unless it bounds its input, the ONNX file does not tell the range either.
    if not (isinstance(feature, NumberFeature) and feature.is_bounded and (limits := feature.limits)):
        return {}
    ends, (least,), (most,) = limits.input_table.ravel().tolist(), limits.least, limits.most
    shown = [_rounded(each, most - least) for each in (least, most)]
    return {"range": shown, "bounds": [max(ends[::2]), min(ends[1::2])]}


def _rounded(end: float, width: float) -> float:
    """Returns a range's end to three digits of its width or its own size, so that 1 to 9,000 keeps its 1."""
    return round(end, 2 - math.floor(math.log10(min(filter(None, (width, abs(end))), default=1))))
