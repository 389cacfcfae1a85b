"""Turns text into tokens that give it back exactly, with its case and its spaces."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray

from app.learning.features.tokenizer import MAX_SUBWORDS, most_common

Units = Literal["characters", "subwords"]

END, FIRST_BYTE, FIRST_PIECE = 0, 1, 257
MAX_CHARACTERS = 8000

_CHARACTERS_PER_SUBWORD = 500
_MIN_SUBWORDS = 100
_CACHED_WORDS = 1 << 17
_SIGNS = r"!-/:-@\[-`{-~"
WORD = re.compile(rf" ?[^\s{_SIGNS}]{{1,24}}| ?[{_SIGNS}]{{1,8}}|\s{{1,16}}(?!\S)|\s")


@dataclass(frozen=True)
class LosslessTokenizer:
    """Has a token for the end of a document, one for each byte of UTF-8, and one for each of its pieces."""

    units: Units
    pieces: tuple[str, ...]
    """Lists the common characters beyond ASCII, and any subwords. Other characters are spelt in bytes."""
    kind: Literal["lossless"] = "lossless"

    padding: ClassVar[int] = END

    @classmethod
    def fit(cls, units: Units, texts: Sequence[str]) -> Self:
        """Learns the pieces. A character that occurs once is left out, so that training meets bytes too."""
        counts = Counter("".join(text for text in texts if not text.isascii()))
        beyond = Counter({each: count for each, count in counts.items() if not each.isascii()})
        characters = most_common(beyond, min_count=2, max_size=MAX_CHARACTERS)
        return cls(units, (*characters, *(_subwords(texts) if units == "subwords" else ())))

    @property
    def vocabulary(self) -> int:
        return FIRST_PIECE + len(self.pieces)

    @cached_property
    def spellings(self) -> list[bytes]:
        """Returns the UTF-8 of each token."""
        return [b"", *(bytes([each]) for each in range(256)), *(each.encode() for each in self.pieces)]

    def whole(self, texts: Sequence[str]) -> list[NDArray[np.uint32]]:
        """Returns all the tokens of each text."""
        units = map(WORD.findall, texts) if self.units == "subwords" else texts
        return [np.frombuffer(b"".join(map(self._packed, each)), np.uint32) for each in units]

    def encode(self, text: str, length: int) -> list[int]:
        return self.encode_all([text], length)[0]

    def encode_all(self, texts: Sequence[str], length: int) -> list[list[int]]:
        return [each[:length].tolist() for each in self.whole(texts)]

    @cached_property
    def _packed(self) -> Callable[[str], bytes]:
        numbers = {piece: number for number, piece in enumerate(self.pieces, FIRST_PIECE)}

        def packed(word: str) -> bytes:
            """Returns a word's tokens, taking the longest known piece again and again."""
            tokens: list[int] = []
            while word:
                size = next((size for size in range(len(word), 1, -1) if word[:size] in numbers), 1)
                piece, word = word[:size], word[size:]
                tokens += [numbers[piece]] if piece in numbers else [FIRST_BYTE + x for x in piece.encode()]
            return np.array(tokens, np.uint32).tobytes()

        return lru_cache(_CACHED_WORDS)(packed)

    def __getstate__(self) -> dict[str, object]:
        """Returns the state without the caches, for sending to another process."""
        return {"units": self.units, "pieces": self.pieces, "kind": self.kind}


def _subwords(texts: Sequence[str]) -> list[str]:
    """Returns the pieces that byte-pair encoding merges characters into. More text earns more of them."""
    import tokenizers

    joined = "".join(texts)
    wanted = int(np.clip(len(joined) // _CHARACTERS_PER_SUBWORD, _MIN_SUBWORDS, MAX_SUBWORDS))
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=len(set(joined)) + wanted, min_frequency=2, show_progress=False
    )
    learner = tokenizers.Tokenizer(tokenizers.models.BPE())
    learner.train_from_iterator(map(WORD.findall, texts), trainer)
    return sorted(piece for piece in learner.get_vocab() if len(piece) > 1)
