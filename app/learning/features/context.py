"""Defines the feature of a language model: the tokens that come before the one to predict."""

import math
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from app.data.dataset import Column, Rows
from app.errors import Refusal
from app.learning.features.lossless_tokenizer import END, LosslessTokenizer
from app.learning.features.pretrained_tokenizer import PretrainedTokenizer, without_surrogates
from app.learning.features.text import MAX_FITTED_LENGTH, TextFeature, fitting_length
from app.learning.features.tokenizer import TokenizerKind

USUAL_CONTEXT = 64
PRETRAINED_CONTEXT = 128

_SAMPLED_BYTES = 4_000_000
_MEASURED_DOCUMENTS = 2000
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


@dataclass(frozen=True)
class ContextFeature(TextFeature):
    """Encodes a text as its last `length` tokens. Training and scoring cut it into passages instead."""

    tokenizer: PretrainedTokenizer | LosslessTokenizer
    kind: Literal["context"] = "context"  # type: ignore[assignment]
    end: int = END
    """This token comes before and after each document."""
    is_prose: bool = True
    """Tells whether a prompt may be from the middle of a text. Otherwise it begins a document."""
    is_crlf: bool = False
    """Tells whether training's lines ended as on Windows."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.end < self.vocabulary:
            raise ValueError("the end token is out of range")

    @classmethod
    def fit(
        cls, column: Column, rows: Rows, units: TokenizerKind | None, length: int | None, old: "Self | None"
    ) -> Self:
        """Fits the feature. It keeps the tokenizer of a checkpoint's, unless other `units` are asked for."""
        if units == "words":
            raise Refusal(
                "A language model needs tokens that give the text back, so its `tokenizer` is `characters` "
                "or `subwords`."
            )
        texts = sampled_texts(column, rows)
        if old and units in (None, old.units):
            tokenizer, end = old.tokenizer, old.end
        else:
            tokenizer, end, old = LosslessTokenizer.fit(units or "characters", texts), END, None
        usual = USUAL_CONTEXT
        if isinstance(tokenizer, PretrainedTokenizer):
            usual = tokenizer.default_length(PRETRAINED_CONTEXT)
            if old and old.length == tokenizer.default_length(MAX_FITTED_LENGTH):
                old = None  # That is only the length with which it was imported.
        if not column.is_prose:
            measured = tokenizer.whole(texts[:: math.ceil(len(texts) / _MEASURED_DOCUMENTS)])
            usual = min(usual, 8 * math.ceil(fitting_length([len(each) + 1 for each in measured]) / 8))
        is_crlf = 2 * sum(text.count("\r\n") for text in texts) > sum(text.count("\n") for text in texts)
        length = length or (old.length if old else usual)
        return cls(column.name, tokenizer, length, end=end, is_prose=column.is_prose, is_crlf=is_crlf)

    @property
    def units(self) -> str:
        return self.tokenizer.units if isinstance(self.tokenizer, LosslessTokenizer) else "subwords"

    @cached_property
    def spellings(self) -> list[bytes]:
        """Returns the UTF-8 of each token, which may be a part of a character. The end token has none."""
        return [b"" if token == self.end else each for token, each in enumerate(self.tokenizer.spellings)]

    @cached_property
    def characters(self) -> NDArray[np.int32]:
        """Returns how many characters begin in each token. The end of a document counts as one."""
        counts = np.array(
            [len(each.translate(None, _CONTINUATION_BYTES)) for each in self.spellings], np.int32
        )
        counts[self.end] = 1
        return counts

    def prompt(self, text: str) -> list[int]:
        """Returns the tokens of a text that is to be continued."""
        text = without_surrogates(re.sub(r"(?<!\r)\n", "\r\n", text) if self.is_crlf else text)
        tokens: list[int] = self.tokenizer.whole([text])[0].tolist()
        return tokens if tokens and self.is_prose else [self.end, *tokens]

    def windows(self, column: Column, rows: Rows) -> list[list[int]]:
        """Returns the tokens that the network reads of each row, to predict the one after them."""
        return [self.prompt(text)[-self.length :] for text in column.texts(rows)]

    def encode(self, column: Column, rows: Rows) -> NDArray[np.int64]:
        padded = np.full((len(rows), self.length), self.end, np.int64)
        for row, tokens in zip(padded, self.windows(column, rows), strict=True):
            row[: len(tokens)] = tokens
        return padded

    def novelty(self, column: Column, rows: Rows, *, is_forecast: bool) -> list[str]:
        return []


def text_sizes(column: Column, rows: Rows) -> Rows:
    """Returns how many bytes each row's text has."""
    if column.blob is None:
        labelled = column.categorical()
        return np.take([*(len(each.encode()) for each in labelled.labels), 0], labelled.values[rows])
    return np.asarray(column.values[rows, 1] - column.values[rows, 0])


def sampled_texts(column: Column, rows: Rows) -> list[str]:
    """Returns the rows' texts or, of very many, some that are spread evenly over them."""
    return column.texts(rows[:: max(1, math.ceil(text_sizes(column, rows).sum() / _SAMPLED_BYTES))])


def character_count(column: Column, rows: Rows) -> int:
    """Returns about how many characters the rows have."""
    sample = "".join(sampled_texts(column, rows))
    return round(int(text_sizes(column, rows).sum()) * len(sample) / len(sample.encode()))
