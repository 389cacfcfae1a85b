"""Measures a column of text with no tokenizer, so that a backbone can be chosen before it is downloaded."""

import unicodedata
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from app.data.dataset import Column, Rows
from app.data.words import word_set
from app.learning.features.text import fitting_length, texts_of
from app.learning.features.tokenizer import words_of
from app.learning.scaling import subsample

MAX_TOKENS = 256  # A suggestion reads no further, as the work grows faster than the gain.

_SAMPLED_TEXTS = 1000
_READ_CHARACTERS = 4000
_SPECIAL_TOKENS = 2
_LETTERS_PER_TOKEN = 8  # A longer word is usually split.
_MIN_FOREIGN_SHARE = 0.1

_ENGLISH = word_set(
    """the of and to is it that this you my for with have are not be but what how can from at they will would
    i we your been has if or when why does there which"""
)
# These are common words of other languages in Latin letters, and are rare in English.
_FOREIGN = word_set(
    """der das und ist nicht ich ein eine mit auf zu sie von sehr wie mein meine kann wird habe aber
    le les des une est et pas je pour dans avec sur vous du mon ce il qui que ne au
    el los las una es por para muy mi con del como pero se lo en la de
    um uma com meu minha muito eu da di che non per sono della molto
    het een van niet ik zijn voor mijn och att det jag inte og ikke jeg er
    nie jest na jak od za sem ve bir bu yang dan tidak saya ini untuk dengan ja ei se ole
    az egy nem hogy nu cu este pe ang ng mga kwa ya ni"""
)


@dataclass(frozen=True)
class TextProfile:
    tokens: NDArray[np.int64]
    """Holds about how many tokens each text of a sample has."""
    mean_words: float
    """Is the mean over the texts that are not blank."""
    is_english: bool

    @classmethod
    def of(cls, column: Column, rows: Rows) -> Self:
        sample = texts_of(column, subsample(rows, _SAMPLED_TEXTS))
        texts = [words_of(text[:_READ_CHARACTERS]) for text in sample]
        tokens = [
            _SPECIAL_TOKENS + sum(1 + len(word) // _LETTERS_PER_TOKEN for word in each) for each in texts
        ]
        spelt = [[word for word in each if word[0].isalpha()] for each in texts]
        foreign = sum(map(_is_foreign, spelt))
        is_english = foreign <= _MIN_FOREIGN_SHARE * sum(map(bool, spelt))
        mean_words = sum(map(len, spelt)) / max(1, sum(map(bool, texts)))
        return cls(np.array(tokens, np.int64), mean_words, is_english)

    @property
    def length(self) -> int:
        """Returns about the length that a job would pad the texts to."""
        return fitting_length(self.tokens.tolist())


def _is_foreign(words: list[str]) -> bool:
    """Returns whether more words point to another language than to English. One name is not enough."""
    signs = sum(word in _FOREIGN or not word.isascii() for word in words)
    is_other_script = any("LATIN" not in unicodedata.name(word[0], "") for word in words)
    return signs > max(sum(word in _ENGLISH for word in words), 0 if is_other_script else 1)
