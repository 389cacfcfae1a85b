"""Turns text into tokens. A tokenizer is its kind and a vocabulary, so any program can apply it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain, islice
from typing import ClassVar, Literal, Self

TokenizerKind = Literal["subwords", "words", "characters"]

PADDING, UNKNOWN, FIRST_TOKEN_ID = 0, 1, 2
MAX_WORDS = 20_000
MAX_SUBWORDS = 4_000

CONTINUATION_PREFIX = "##"
_MAX_SUBWORD_LENGTH = 6
MAX_WORD_LENGTH = 40
_MIN_WORDS_PER_SUBWORD = 3
# Thai, kana and Han are written without spaces, so each of their characters is a word.
_UNSPACED = r"\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_SIGNS = r"!-/:-@\[-`{-\u00bf\u2000-\u2bff\u3000-\u303f\U0001f000-\U0001faff"
WORD = re.compile(rf"[^\s{_SIGNS}{_UNSPACED}]+|\S")
# A word ends before each of these, and normalization never joins one to what comes before it.
_BOUNDARY = re.compile(r"[ \t\r\n!,.;\u0e01-\u0e2e\u3041-\u3096\u30a1-\u30fa\u4e00-\u9fff]")
_USUAL_WORD_LENGTH = 7  # with its space


def words_of(text: str) -> list[str]:
    """Returns the text's words in lower case. Each punctuation mark is a word too."""
    return WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def word_spans(text: str, maximum: int) -> list[tuple[int, int]]:
    """Returns where the first words lie in the text as it was written."""
    return [match.span() for match in islice(WORD.finditer(text), maximum)]


def _first_units(kind: TokenizerKind, text: str, count: int | None) -> list[str]:
    """Returns the first of the whole text's units, and reads little more of it than those take."""
    size = len(text) if count is None else count * (1 if kind == "characters" else _USUAL_WORD_LENGTH) + 1
    while count and (boundary := _BOUNDARY.search(text, size)):
        if len(units := _units(kind, text[: boundary.start()])) >= count:
            return units[:count]
        size = 2 * boundary.start()
    return _units(kind, text)[:count]


def _units(kind: TokenizerKind, text: str) -> list[str]:
    if kind == "characters":
        return list(" ".join(unicodedata.normalize("NFKC", text).casefold().split()))
    return words_of(text)


@dataclass(frozen=True)
class Tokenizer:
    kind: TokenizerKind
    pieces: tuple[str, ...]
    """Lists the vocabulary, numbered from FIRST_TOKEN_ID. A token that starts with ## continues a word.

    Recipes store the tokens under this name.
    """

    padding: ClassVar[int] = PADDING

    @property
    def vocabulary(self) -> int:
        return FIRST_TOKEN_ID + len(self.pieces)

    @classmethod
    def fit(cls, kind: TokenizerKind, texts: Iterable[str], length: int | None = None) -> Self:
        """Learns from the first `length` words or characters of each text.

        A word that occurs once is left out, so that training meets unknown words too.
        """
        counts = Counter(chain.from_iterable(_first_units(kind, text, length) for text in texts))
        words = most_common(counts, min_count=2, max_size=MAX_WORDS)
        words = words or most_common(counts, min_count=1, max_size=MAX_WORDS)
        return cls(kind, tuple(dict.fromkeys(words + (_subwords(counts) if kind == "subwords" else []))))

    def encode(self, text: str, length: int | None = None) -> list[int]:
        """Returns the first `length` tokens. Each unit gives at least one."""
        tokens = map(self._tokens_of, _first_units(self.kind, text, length))
        return list(islice(chain.from_iterable(tokens), length))

    def encode_all(self, texts: Sequence[str], length: int) -> list[list[int]]:
        return [self.encode(text, length) for text in texts]

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {token: number for number, token in enumerate(self.pieces, FIRST_TOKEN_ID)}

    @cached_property
    def _tokens_of(self) -> Callable[[str], list[int]]:
        return lru_cache(4 * MAX_WORDS)(self._split)

    def _split(self, word: str) -> list[int]:
        """Returns a word's tokens, taking the longest known one again and again."""
        if self.kind != "subwords" or len(word) > MAX_WORD_LENGTH:
            return [self._numbers.get(word, UNKNOWN)]
        tokens: list[int] = []
        mark = ""
        while word:
            size = next((size for size in range(len(word), 0, -1) if mark + word[:size] in self._numbers), 0)
            if not size:
                return [*tokens, UNKNOWN]
            tokens.append(self._numbers[mark + word[:size]])
            word, mark = word[size:], CONTINUATION_PREFIX
        return tokens

    def __getstate__(self) -> dict[str, object]:
        """Returns the state without the caches, for sending to another process."""
        return {"kind": self.kind, "pieces": self.pieces}


def most_common(counts: Counter[str], *, min_count: int, max_size: int) -> list[str]:
    frequent = (each for each in counts if counts[each] >= min_count)
    return sorted(frequent, key=lambda each: (-counts[each], each))[:max_size]


def _subwords(words: Iterable[str]) -> list[str]:
    """Returns the beginnings and endings that several different words have."""
    counts: Counter[str] = Counter()
    for word in words:
        sizes = range(2, min(len(word), _MAX_SUBWORD_LENGTH + 1))
        counts.update(word[:size] for size in sizes[1:])
        counts.update(CONTINUATION_PREFIX + word[-size:] for size in ([1, *sizes] if len(word) > 1 else []))
    return most_common(counts, min_count=_MIN_WORDS_PER_SUBWORD, max_size=MAX_SUBWORDS)
