"""Writes each kind of tokenizer as a `tokenizer.json`, which gives the server's ids for a raw cell."""

import json
import re
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import groupby
from typing import Any

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers

from app.data.spelling import MISSING_TEXTS, class_key
from app.learning.features import lossless_tokenizer as lossless
from app.learning.features import tokenizer as own
from app.learning.features.pretrained_tokenizer import PretrainedTokenizer
from app.learning.features.text import AnyTokenizer

_ANY = r"[\s\S]"
# Python has a few more spaces than the library's regular expressions do.
_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))
_SPACE = f"[{_SPACES}]"
# These are never a piece, in which brackets stand alone.
_PADDING, _UNKNOWN, _END = "[PAD]", "[UNK]", "[END]"


def converted(tokenizer: AnyTokenizer, missing_marks: Sequence[str], *, is_crlf: bool = False) -> Tokenizer:
    """Returns the tokenizer in the library's form, with no truncation or padding."""
    if isinstance(tokenizer, PretrainedTokenizer):
        found = _pretrained(tokenizer)
    elif isinstance(tokenizer, lossless.LosslessTokenizer):
        found = _lossless(tokenizer)
    else:
        found = _own(tokenizer, missing_marks)
    steps = _cell_reading(missing_marks)
    if is_crlf:
        steps.append(_replace(r"(?<!\r)\n", "\r\n"))
    # They are joined as JSON, which keeps whatever steps the tokenizer has as they are.
    described = json.loads(found.to_str())
    theirs = [described["normalizer"]] if described["normalizer"] else []
    ours = [json.loads(step.__getstate__()) for step in steps]
    return Tokenizer.from_str(
        json.dumps(described | {"normalizer": {"type": "Sequence", "normalizers": ours + theirs}})
    )


def _cell_reading(missing_marks: Sequence[str]) -> list[Any]:
    """Returns the steps that clean a cell, and empty one that stands for a missing value."""
    return [
        _replace(rf"\A{_SPACE}+|(?<!{_SPACE}){_SPACE}+\z", ""),
        normalizers.Replace("\u00a0", " "),
        normalizers.NFC(),
        _replace(rf"\A(?:{'|'.join(map(_literal, MISSING_TEXTS))})\z", ""),
        *_emptying(missing_marks),
    ]


def _emptying(missing_marks: Sequence[str]) -> list[Any]:
    """Returns the steps that empty a cell that the training import was told to take as missing."""
    keys = (_literal(class_key(mark)).replace(" ", f"{_SPACE}+") for mark in missing_marks)
    return [_replace(rf"\A(?i:{key})\.?\z", "") for key in keys]


def _pretrained(tokenizer: PretrainedTokenizer) -> Tokenizer:
    described = json.loads(tokenizer.source.decode(errors="replace")) | {"truncation": None, "padding": None}
    if "dropout" in described["model"]:
        described["model"]["dropout"] = None
    if not described.get("normalizer"):
        # Otherwise the text is cut at these tokens first, and each part is stripped as if it were a cell.
        described["added_tokens"] = [
            each | {"normalized": True} for each in described.get("added_tokens", [])
        ]
    return Tokenizer.from_str(json.dumps(described))


def _own(tokenizer: own.Tokenizer, missing_marks: Sequence[str]) -> Tokenizer:
    pieces = list(tokenizer.pieces)
    steps = [*_folding({*"".join(pieces)}), *_emptying(missing_marks)]  # A mark may show only now.
    if tokenizer.kind == "characters":
        steps += [_replace(f"{_SPACE}+", " "), normalizers.Strip()]
        splits = [_matches(_ANY)]
    else:
        splits = [_matches(_translated(own.WORD))]
    if tokenizer.kind == "subwords":
        # WordPiece would drop the known beginning of an unknown word. Here a space marks a first piece.
        mark = own.CONTINUATION_PREFIX
        pieces = [each.removeprefix(mark) if each.startswith(mark) else f" {each}" for each in pieces]
        known = _longest_of(each for each in pieces if len(each) <= own.MAX_WORD_LENGTH + 1)
        splits.append(pre_tokenizers.Metaspace(" ", split=False))
        splits.append(_matches(f" .{{{own.MAX_WORD_LENGTH + 1},}}|{known}|.+"))
    numbers = {piece: number for number, piece in enumerate(pieces, own.FIRST_TOKEN_ID)}
    found = Tokenizer(models.WordLevel({_PADDING: own.PADDING, _UNKNOWN: own.UNKNOWN} | numbers, _UNKNOWN))
    found.normalizer, found.pre_tokenizer = normalizers.Sequence(steps), pre_tokenizers.Sequence(splits)
    return found


def _lossless(tokenizer: lossless.LosslessTokenizer) -> Tokenizer:
    numbers = {_END: lossless.END} | {f"<0x{byte:02X}>": lossless.FIRST_BYTE + byte for byte in range(256)}
    numbers |= {piece: number for number, piece in enumerate(tokenizer.pieces, lossless.FIRST_PIECE)}
    has_subwords = tokenizer.units == "subwords"
    found = Tokenizer(models.BPE(numbers, [], byte_fallback=True, ignore_merges=has_subwords))
    if has_subwords:
        patterns = _translated(lossless.WORD), f"{_longest_of(tokenizer.pieces)}|{_ANY}"
        found.pre_tokenizer = pre_tokenizers.Sequence([*map(_matches, patterns)])
    found.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
    return found


def _folding(alphabet: set[str]) -> list[Any]:
    """Returns steps for NFKC and `casefold`. The library has only lower case, and an older Unicode."""

    def mending(changes: dict[str, str]) -> list[Any]:
        # One unknown character is as good as another, and each step takes time.
        needed = {
            old: new for old, new in changes.items() if len(new) > 1 or alphabet & {old, new.casefold()}
        }
        return [normalizers.Replace(old, new) for old, new in needed.items()]

    compatible, folded = _differences()
    return [*mending(compatible), normalizers.NFKC(), normalizers.Lowercase(), *mending(folded)]


@cache
def _differences() -> tuple[dict[str, str], dict[str, str]]:
    """Returns what the library's NFKC, and then its lower case, leave to be replaced."""
    nfkc, lower = normalizers.NFKC().normalize_str, normalizers.Lowercase().normalize_str
    compatible, folded = {}, {}
    for each in map(chr, range(sys.maxunicode + 1)):
        if (normal := unicodedata.normalize("NFKC", each)) != each:
            if nfkc(each) != normal:
                compatible[each] = normal
        elif (fold := each.casefold()) != each and lower(each) != fold:
            folded[lower(each)] = fold
    return compatible, folded


def _longest_of(pieces: Iterable[str]) -> str:
    """Returns a pattern for the longest of the pieces that fits, as a tree of their beginnings."""

    def tree(ends: list[str]) -> str:
        branches = [
            _literal(first) + tree([each[1:] for each in group])
            for first, group in groupby(filter(None, ends), lambda each: each[0])
        ]
        if "" in ends[:1]:
            return f"(?:{'|'.join(branches)})?" if branches else ""
        return branches[0] if len(branches) == 1 else f"(?:{'|'.join(branches) or '(?!)'})"

    return tree(sorted(pieces))


def _translated(pattern: re.Pattern[str]) -> str:
    """Returns a pattern of ours in the library's syntax. It may have `\\s` first in a class, or in none."""
    text = re.sub(r"\\u(\w{4})|\\U(\w{8})", lambda code: chr(int(code[1] or code[2], 16)), pattern.pattern)
    return text.replace(r"[^\s", f"[^{_SPACES}").replace(r"\s", _SPACE).replace(r"\S", f"[^{_SPACES}]")


def _literal(text: str) -> str:
    return re.sub(r"[\\^$.|?*+()[\]{}]", r"\\\g<0>", text)


def _matches(pattern: str) -> Any:
    return pre_tokenizers.Split(Regex(pattern), "removed", invert=True)


def _replace(pattern: str, content: str) -> Any:
    return normalizers.Replace(Regex(pattern), content)
