"""Turns a prompt into tokens, and the tokens that a model draws into text, whatever runs the network."""

import codecs
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

SEEDS = 1 << 32

Draw = Callable[..., Iterator[int]]
"""Yields tokens, given a prompt's and the other arguments of `sample_tokens`."""


@dataclass(frozen=True)
class Sampling:
    length: int = 200
    """Counts the tokens to write, unless the document ends before."""
    temperature: float = 0.8
    top_k: int | None = None
    seed: int | None = None


@dataclass(frozen=True)
class Writer:
    tokens_of: Callable[[str], list[int]]
    spellings: Sequence[bytes]
    context: int
    end: int
    banned: tuple[int, ...]

    def write(self, draw: Draw, prompt: str, sampling: Sampling) -> Iterator[str]:
        """Yields what each token adds to the prompt. One that leaves a character unfinished adds nothing."""
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        for token in draw(self.tokens_of(prompt), **vars(sampling), banned=self.banned):
            if token == self.end:
                return
            yield decoder.decode(self.spellings[token])

    def reply(self, prompt: str, sampling: Sampling, parts: Sequence[str]) -> dict[str, Any]:
        """Returns what is said of all the parts that `write` gave."""
        warnings = []
        tokens = self.tokens_of(prompt)
        spaced_words = (each for each in self.spellings if each[:1] == b" " and each.strip())
        if self.spellings[tokens[-1]] == b" " and any(spaced_words):
            warnings.append(
                "The prompt ends in a space, but this model's words begin with one. Leave it out."
            )
        if (count := len(tokens)) > self.context:
            warnings.append(
                f"The model reads only the last {self.context:,} of the prompt's {count:,} tokens."
            )
        return {"text": "".join(parts), "tokens": len(parts), "seed": sampling.seed, "warnings": warnings}
