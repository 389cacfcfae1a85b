"""Defines the features of text: a sequence of tokens, or a bag of words."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from app.data.dataset import Column, Rows
from app.learning.features.base import BaseFeature, CellSpec, Omissions, TextSpan
from app.learning.features.lossless_tokenizer import LosslessTokenizer
from app.learning.features.pretrained_tokenizer import PretrainedTokenizer
from app.learning.features.tokenizer import Tokenizer, most_common, words_of
from app.learning.scaling import Floats, subsample

AnyTokenizer = PretrainedTokenizer | LosslessTokenizer | Tokenizer

SAMPLED_TEXTS = 50_000
MAX_FITTED_LENGTH = 512
MAX_TEXT_LENGTH = 1 << 16
MAX_FLAGGED_WORDS = 1000
MIN_ROWS_PER_WORD = 5
MAX_QUIETLY_CUT_SHARE = 0.02  # A fitted length cuts one text in a hundred.

_TEXTS_AT_ONCE = 256
_MEASURED_TEXTS = 2000


@dataclass(frozen=True)
class TextFeature(BaseFeature):
    """Encodes a text for an Input of int64, as its first `length` tokens and then padding."""

    tokenizer: AnyTokenizer
    length: int
    kind: Literal["text"] = "text"

    options = ("tokenizer", "length")
    has_words = True

    def __post_init__(self) -> None:
        if not 0 < self.length <= MAX_TEXT_LENGTH:
            raise ValueError("the length is out of range")

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.length,)

    @property
    def cell(self) -> CellSpec:
        return CellSpec(self.column, "text")

    @property
    def vocabulary(self) -> int:
        return self.tokenizer.vocabulary

    def encode(self, column: Column, rows: Rows) -> NDArray[np.int64]:
        padded = np.full((len(rows), self.length), self.tokenizer.padding, np.int64)
        for row, tokens in zip(padded, tokens_of(self.tokenizer, column, rows, self.length), strict=True):
            row[: len(tokens)] = tokens
        return padded

    def novelty(self, column: Column, rows: Rows, *, is_forecast: bool) -> list[str]:
        sampled = tokens_of(self.tokenizer, column, subsample(rows, _MEASURED_TEXTS), self.length + 1)
        cut = [len(tokens) > self.length for tokens in sampled]
        if sum(cut) <= MAX_QUIETLY_CUT_SHARE * len(cut):
            return []
        which = "the text is" if len(cut) == 1 else f"{np.mean(cut):.0%} of the texts are"
        return [
            f"The model reads only the first {self.length:,} tokens of `{column.name}`, and {which} longer."
        ]

    def omissions(self, text: str, spans: list[TextSpan]) -> Omissions:
        """Yields the text less each word, cut where the model stops so that no other word comes in."""
        count = bisect_left(
            spans, self.length, key=lambda at: len(self.tokenizer.encode(text[: at[0]].rstrip(), self.length))
        )
        for start, stop in spans[:count]:
            # One space is left, as some pretrained tokenizers make a token of any other.
            sides = text[:start].rstrip(), text[stop : spans[count - 1][1]].lstrip()
            yield [(start, stop)], " ".join(filter(None, sides))

    def shared_with(self, twin: BaseFeature) -> Self | None:
        return replace(self, length=max(self.length, twin.length)) if isinstance(twin, TextFeature) else None

    def token_mismatch(self, olds: Sequence[BaseFeature]) -> str | None:
        tokenizers = [each.tokenizer for each in olds if isinstance(each, TextFeature)]
        return None if self.tokenizer in tokenizers else "another tokenizer" if tokenizers else "no tokenizer"


def texts_of(column: Column, rows: Rows) -> Iterator[str]:
    """Yields the rows' texts, and holds only a few at a time."""
    for start in range(0, len(rows), _TEXTS_AT_ONCE):
        yield from column.texts(rows[start : start + _TEXTS_AT_ONCE])


def tokens_of(tokenizer: AnyTokenizer, column: Column, rows: Rows, length: int) -> Iterator[list[int]]:
    """Yields the first `length` tokens of each row's text."""
    for start in range(0, len(rows), _TEXTS_AT_ONCE):
        yield from tokenizer.encode_all(column.texts(rows[start : start + _TEXTS_AT_ONCE]), length)


def fitting_length(lengths: list[int]) -> int:
    """Returns a length that has room for 99 texts in 100."""
    return int(np.clip(np.quantile(lengths, 0.99, method="higher"), 1, MAX_FITTED_LENGTH))


@dataclass(frozen=True)
class WordsFeature(BaseFeature):
    """Encodes a text for an Input of float32, as a 1 for each common word that it has."""

    words: tuple[str, ...]
    kind: Literal["words"] = "words"

    has_words = True

    @classmethod
    def fit(cls, column: Column, rows: Rows) -> Self:
        rows = subsample(rows, SAMPLED_TEXTS)
        counts = Counter(word for text in texts_of(column, rows) for word in set(words_of(text)))
        telling = Counter({word: count for word, count in counts.items() if count < len(rows)})
        return cls(
            column.name, tuple(most_common(telling, min_count=MIN_ROWS_PER_WORD, max_size=MAX_FLAGGED_WORDS))
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.words),)

    @property
    def cell(self) -> CellSpec:
        return CellSpec(self.column, "text")

    def encode(self, column: Column, rows: Rows) -> Floats:
        flags = np.zeros((len(rows), len(self.words)), np.float32)
        for row, text in zip(flags, texts_of(column, rows), strict=True):
            row[[self._places[word] for word in self._places.keys() & words_of(text)]] = 1
        return flags

    def omissions(self, text: str, spans: list[TextSpan]) -> Omissions:
        """Yields the text less all occurrences of each word, since any one of them keeps its flag up."""
        known, alike = set(self.words), defaultdict(list)
        for start, stop in spans:
            if not known.isdisjoint(words := words_of(text[start:stop])):
                alike[" ".join(words)].append((start, stop))
        for word, places in alike.items():
            yield places, " ".join(other for other in alike if other != word)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {word: place for place, word in enumerate(self.words)}
