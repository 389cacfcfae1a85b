"""Runs a pretrained model's `tokenizer.json`. Only a model that has one needs the `tokenizers` package."""

import base64
import json
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from app.errors import Refusal

MAX_SOURCE_BYTES = 64 << 20

_MAX_STEPS = 16
_MAX_SPECIAL_TOKENS = 16
_MAX_USUAL_TOKEN_LENGTH = 16
_PLAIN_REGEX = re.compile(r"( |\\s)(\+|\{\d,\})?")
_SURROGATE = re.compile("[\ud800-\udfff]")
_PART = re.compile(r".{1,4000}(?:\Z|(?<=\S)(?=\s))|.{1,4000}", re.DOTALL)
_PARTS_AT_ONCE = 256
# A byte-level tokenizer writes a printable byte as itself, and the others as the characters from 256 on.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTES = {chr(each): each for each in _PRINTABLE} | {
    chr(place): each for place, each in enumerate(sorted({*range(256)} - {*_PRINTABLE}), 256)
}


class _Loaded(NamedTuple):
    tokenizer: Any
    before: list[int]
    """Lists the special tokens that begin every text."""
    after: list[int]
    padding: int | None


@dataclass(frozen=True)
class PretrainedTokenizer:
    packed: str = field(repr=False)
    """Holds `tokenizer.json`, compressed and in base64, as every job and checkpoint has a copy."""
    padding: int
    vocabulary: int
    """Counts the rows of the model's table, which may be more than the tokenizer uses."""
    max_length: int
    kind: Literal["pretrained"] = "pretrained"

    def __post_init__(self) -> None:
        if not 0 <= self.padding < self.vocabulary or self.max_length < 1:
            raise ValueError("the tokenizer's sizes are out of range")

    @classmethod
    def of(cls, source: str, pad_token: str | None, pad_id: int, vocabulary: int, max_length: int) -> Self:
        """Checks a `tokenizer.json`. It pads with `pad_token`, else as the file says, else with `pad_id`."""
        packed = base64.b64encode(zlib.compress(source.encode())).decode()
        loaded = _load(packed)
        named = None if pad_token is None else loaded.tokenizer.token_to_id(pad_token)
        padding = next(each for each in (named, loaded.padding, pad_id) if each is not None)
        highest = max([*loaded.tokenizer.get_vocab().values(), *loaded.before, *loaded.after, padding])
        if highest >= vocabulary or padding < 0:
            raise Refusal(
                f"The tokenizer has ids up to {highest:,} and pads with {padding:,}, but the model's "
                f"`vocab_size` is {vocabulary:,}. Send the files of one model."
            )
        return cls(packed, padding, vocabulary, max_length)

    @property
    def source(self) -> bytes:
        """Returns `tokenizer.json` as it came."""
        return _unpacked(self.packed)

    @property
    def pad_token(self) -> str | None:
        token: str | None = _load(self.packed).tokenizer.id_to_token(self.padding)
        return token

    def default_length(self, limit: int) -> int:
        return min(self.max_length, limit)

    def encode(self, text: str, length: int) -> list[int]:
        return self.encode_all([text], length)[0]

    def encode_all(self, texts: Sequence[str], length: int) -> list[list[int]]:
        """Returns each text's first tokens between the special ones, at most `length` in all."""
        _, before, after, _ = _load(self.packed)
        room = max(0, length - len(before) - len(after))
        # No token spans a space, so a long text's beginning gives the same tokens as the whole.
        ends = [text.find(" ", _MAX_USUAL_TOKEN_LENGTH * length) for text in texts]
        found = self._ids([text if end < 0 else text[:end] for text, end in zip(texts, ends, strict=True)])
        for row, end in enumerate(ends):
            if end >= 0 and len(found[row]) <= length:
                found[row] = self._ids([texts[row]])[0]
        return [[*before, *ids[:room], *after][:length] for ids in found]

    @property
    def is_byte_level(self) -> bool:
        """Returns whether each token stands for some bytes of the text as it is written, as GPT-2's do."""
        tokenizer = _load(self.packed).tokenizer
        steps = json.loads(tokenizer.pre_tokenizer.__getstate__()) if tokenizer.pre_tokenizer else {}
        return steps.get("type") == "ByteLevel" and not steps["add_prefix_space"] and not tokenizer.normalizer

    @property
    def spellings(self) -> list[bytes]:
        """Returns the UTF-8 of each token, if it `is_byte_level`."""
        tokenizer, spellings = _load(self.packed).tokenizer, [b""] * self.vocabulary
        added = tokenizer.get_added_tokens_decoder()
        for piece, token in tokenizer.get_vocab().items():
            is_plain = token in added or not _BYTES.keys() >= set(piece)
            spellings[token] = piece.encode() if is_plain else bytes(map(_BYTES.__getitem__, piece))
        return spellings

    def whole(self, texts: Sequence[str]) -> list[NDArray[np.uint32]]:
        """Returns all the tokens of each text, with no special ones around them."""
        # The library takes a hundred times a text's memory, so a long one goes in parts.
        parts = [_PART.findall(text) for text in texts]
        flat = [each for own in parts for each in own]
        found = (
            np.array(ids, np.uint32)
            for start in range(0, len(flat), _PARTS_AT_ONCE)
            for ids in self._ids(flat[start : start + _PARTS_AT_ONCE])
        )
        return [np.concatenate([np.zeros(0, np.uint32), *islice(found, len(own))]) for own in parts]

    def _ids(self, texts: list[str]) -> list[list[int]]:
        tokenizer = _load(self.packed).tokenizer
        with _refusing("The model's tokenizer failed on a text"):
            texts = list(map(without_surrogates, texts))
            return [each.ids for each in tokenizer.encode_batch_fast(texts, add_special_tokens=False)]


def without_surrogates(text: str) -> str:
    """Returns a text that UTF-8 can hold. JSON may have half of a pair of surrogates."""
    return _SURROGATE.sub("\ufffd", text)


@contextmanager
def _refusing(what: str) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        # The library raises a plain Exception, or on a panic one that is not even that.
        if type(error) is not Exception and type(error).__name__ != "PanicException":
            raise
        raise Refusal(f"{what}: {str(error)[:200]}.") from error


def _unpacked(packed: str) -> bytes:
    unpacker = zlib.decompressobj()
    try:
        source = unpacker.decompress(base64.b64decode(packed), MAX_SOURCE_BYTES)
    except (ValueError, zlib.error) as error:
        raise Refusal("The model's tokenizer is damaged.") from error
    if not unpacker.eof:
        raise Refusal(f"The model's tokenizer is cut short, or larger than {MAX_SOURCE_BYTES >> 20} MB.")
    return source


@lru_cache(2)
def _load(packed: str) -> _Loaded:
    try:
        import tokenizers
    except ImportError as error:
        raise Refusal("This model's tokenizer needs a package: run `pip install tokenizers`.") from error

    with _refusing("`tokenizer.json` cannot be read"):
        tokenizer = tokenizers.Tokenizer.from_str(_unpacked(packed).decode(errors="replace"))
        padding = tokenizer.padding["pad_id"] if tokenizer.padding else None
        tokenizer.no_padding()
        tokenizer.no_truncation()
        if getattr(tokenizer.model, "dropout", None):
            tokenizer.model.dropout = None  # It would split a text differently each time.
        parts = (tokenizer.normalizer, tokenizer.pre_tokenizer, tokenizer.post_processor)
        _check_steps([json.loads(part.__getstate__()) for part in parts if part is not None])
        probe = tokenizer.encode("a")
    own = [place for place, sequence in enumerate(probe.sequence_ids) if sequence is not None]
    before, after = (probe.ids[: own[0]], probe.ids[own[-1] + 1 :]) if own else (probe.ids[:1], probe.ids[1:])
    if len(before) + len(after) > _MAX_SPECIAL_TOKENS:
        raise Refusal(f"`tokenizer.json` adds over {_MAX_SPECIAL_TOKENS} special tokens to every text.")
    return _Loaded(tokenizer, before, after, padding)


def _check_steps(steps: list[dict[str, Any]]) -> None:
    """Refuses the steps with which an uploaded file could take time or memory out of all proportion."""
    for step in steps:  # The list grows by what its sequences hold.
        steps += step.get("normalizers") or step.get("pretokenizers") or step.get("processors") or []
        pattern = step.get("pattern", {})
        if "Regex" in pattern and not _PLAIN_REGEX.fullmatch(pattern["Regex"]):
            raise Refusal(f"`tokenizer.json` has a `{step['type']}` step with a `Regex`, which is not run.")
        if len(step.get("content", "")) > len(pattern.get("String", " ")):
            raise Refusal("`tokenizer.json` has a `Replace` step that lengthens the text, which is not run.")
        if len(steps) > _MAX_STEPS:
            raise Refusal(f"`tokenizer.json` has over {_MAX_STEPS} steps, which no model's has.")
