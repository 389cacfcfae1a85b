"""Adapts a `tokenizer.json` to the web demo's JavaScript library, which runs some steps in its own way."""

import json
import sys
import unicodedata
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from typing import Any

from app.learning.features.pretrained_tokenizer import PretrainedTokenizer

Step = dict[str, Any]

# These give the server's ids once they are adapted. The library only approximates SentencePiece's steps.
_EXACT_STEPS = {
    *("BertNormalizer", "BertPreTokenizer", "WordPiece", "ByteLevel", "BPE"),
    *("BertProcessing", "RobertaProcessing", "TemplateProcessing"),
}
_INEXACT_OPTIONS = ("add_prefix_space", "continuing_subword_prefix", "end_of_word_suffix", "fuse_unk")
_HAN = (
    r"[\x{3400}-\x{4dbf}\x{4e00}-\x{9fff}\x{f900}-\x{faff}\x{20000}-\x{2a6df}\x{2a700}-\x{2b81f}"
    r"\x{2b920}-\x{2ceaf}\x{2f800}-\x{2fa1f}]"
)
_BYTE_LEVEL_WORD = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


@lru_cache(2)
def inexact_part(tokenizer: PretrainedTokenizer) -> str | None:
    """Returns the name of a step or an option with which a browser might give other ids than the server."""
    file = json.loads(tokenizer.source.decode(errors="replace"))
    splits, model = _steps(file.get("pre_tokenizer")), file["model"]
    # An old file does not name its model.
    kind = model.get("type") or (
        "BPE" if "merges" in model else "WordPiece" if "unk_token" in model else "Unigram"
    )
    steps = [*_steps(file.get("normalizer")), *splits, {"type": kind}, *_steps(file.get("post_processor"))]
    found = [step["type"] for step in steps if step["type"] not in _EXACT_STEPS]
    for part in [*splits, *([model] if kind == "BPE" else [])]:
        found += filter(part.get, _INEXACT_OPTIONS)
    if kind == "BPE" and not _has_every_byte(model, splits):
        found.append("BPE")  # The libraries merge differently around a character that has no token.
    found += ["single_word" for token in file.get("added_tokens", []) if token.get("single_word")]
    for step in steps:
        specials = step.get("special_tokens", {})
        found += ["special_tokens" for name in specials if specials[name]["tokens"] != [name]]
    return found[0] if found else None


def _has_every_byte(model: Step, splits: list[Step]) -> bool:
    from tokenizers.pre_tokenizers import ByteLevel

    is_byte_level = any(step["type"] == "ByteLevel" for step in splits)
    return is_byte_level and all(each in model["vocab"] for each in ByteLevel.alphabet())


def for_browser(content: bytes) -> dict[str, Any]:
    """Returns an `onnx-raw` download's tokenizer, for a text that has already been read as a cell."""
    file: dict[str, Any] = json.loads(content)
    normalizers = _steps(file["normalizer"])
    if file["model"]["type"] != "WordLevel":
        # The steps that read a cell would run again on each side of a special token.
        normalizers = [step for step in normalizers if step["type"] in _EXACT_STEPS]
    splits = [each for step in _steps(file["pre_tokenizer"]) for each in _adapted(step)]
    return file | {
        "normalizer": {
            "type": "Sequence",
            "normalizers": [x for step in normalizers for x in _adapted(step)],
        },
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": splits},
        "decoder": None,
    }


def _steps(step: Step | None) -> list[Step]:
    if step is None or step["type"] != "Sequence":
        return [step] if step else []
    inner = step.get("normalizers") or step.get("pretokenizers") or step.get("processors") or []
    return [each for part in inner for each in _steps(part)]


def _adapted(step: Step) -> list[Step]:
    """Returns steps that do in the browser what this one does on the server."""
    match step["type"]:
        case "Lowercase":  # JavaScript has another sigma for the end of a word.
            return [_replace("\u03a3", "\u03c3"), step]
        case "Strip":  # Its spaces are others too, except in a pattern that the library translates.
            return [_replace(r"\A\s+|\s+\z", "")]
        case "ByteLevel" if step["use_regex"]:
            return [_matches(_BYTE_LEVEL_WORD), step | {"use_regex": False}]
        case "BertNormalizer":
            return [*_bert_normalizers(step)]
        case "BertPreTokenizer":
            signs = _bert_classes()["signs"]
            return [_matches(rf"[^\s{signs}]+|[{signs}]")]
    return [step]


def _bert_normalizers(step: Step) -> Iterator[Step]:
    classes = _bert_classes()
    if step["clean_text"]:
        yield from (_replace(rf"[\p{{Co}}\p{{Cs}}{classes['controls']}]", ""), _replace(r"\s", " "))
    if step["handle_chinese_chars"]:
        yield _replace(_HAN, " $& ")
    if step["lowercase"] if step["strip_accents"] is None else step["strip_accents"]:
        yield from ({"type": "NFD"}, _replace(f"[{classes['accents']}]", ""))
    if step["lowercase"]:
        yield from _adapted({"type": "Lowercase"})


@cache
def _bert_classes() -> dict[str, str]:
    """Returns what the server's library takes for each class. It has an older Unicode than a browser."""
    from tokenizers import normalizers, pre_tokenizers

    everything = map(chr, range(sys.maxunicode + 1))
    others = [each for each in everything if unicodedata.category(each) not in ("Cn", "Co", "Cs", "Lo")]

    def those(test: Callable[[str], bool]) -> str:
        return "".join(rf"\x{{{ord(each):x}}}" for each in others if test(each))

    clean = normalizers.BertNormalizer(True, False, False, False).normalize_str
    strip = normalizers.BertNormalizer(False, False, True, False).normalize_str
    split = pre_tokenizers.BertPreTokenizer().pre_tokenize_str
    return {
        "controls": those(lambda each: not clean(each)),
        "accents": those(lambda each: not strip(each)),
        "signs": those(lambda each: len(split(f"a{each}a")) == 3),
    }


def _replace(pattern: str, content: str) -> Step:
    return {"type": "Replace", "pattern": {"Regex": pattern}, "content": content}


def _matches(pattern: str) -> Step:
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Removed", "invert": True}
