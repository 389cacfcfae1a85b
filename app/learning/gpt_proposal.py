"""Sizes a small GPT and its job, by how much text there is and by the effort."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from app.errors import Refusal
from app.learning.draft import JobDraft
from app.learning.effort import STEP_FACTORS
from app.learning.features.context import USUAL_CONTEXT, character_count, sampled_texts
from app.learning.features.lossless_tokenizer import FIRST_PIECE
from app.learning.features.tokenizer import MAX_SUBWORDS
from app.learning.spec import USUAL_VALIDATION, listed


class _Size(NamedTuple):
    width: int
    depth: int
    lr: float

    def weights(self, vocabulary: int) -> int:
        """Returns how many weights each token is multiplied with."""
        return (12 * self.depth * self.width + vocabulary) * self.width


_SIZES = (_Size(64, 2, 1e-2), _Size(96, 3, 6e-3), _Size(128, 4, 5e-3), _Size(160, 5, 3e-3))
_WORK = 4.5e12  # tokens × weights, at `good` effort
_MIN_TOKENS_PER_WEIGHT = 5  # With fewer, a smaller model gets further in the same time.
_MAX_WEIGHTS_PER_CHARACTER = 3  # With more, it learns the text by heart.
_MAX_EPOCHS, _EPOCHS_WITHOUT_DROPOUT = 80, 8
_SMALL_ALPHABET = 128
_SUBWORDS_FROM = 3_000_000  # characters
_CHARACTERS_PER_SUBWORD = 3
_SHORT_TEXT = 100_000  # tokens
_AMPLE_VALIDATION = 300_000  # characters
_MAX_OVERRUN = 1.5


@dataclass(frozen=True)
class TextSize:
    column: str
    characters: int
    """Counts about how many there are to train on."""
    alphabet: int
    """Counts the different ones."""
    run: float
    """Gives about how many go on from each other, which is a row's unless the text is prose."""

    @classmethod
    def of(cls, draft: JobDraft) -> Self:
        dataset = draft.dataset
        column = dataset[listed(draft.data["target"])[0]]
        rows = draft.training_rows()
        if column.type not in ("text", "category") or not len(rows := rows[column.present(rows)]):
            raise Refusal(f"A language model learns to write text, but `{column.name}` has none.")
        if len(rows) < 2:
            raise Refusal(f"`{column.name}` has too little text to learn from and hold some out. Add more.")
        characters, alphabet = character_count(column, rows), set("".join(sampled_texts(column, rows)))
        return cls(column.name, characters, len(alphabet), characters / (1 if column.is_prose else len(rows)))

    def within(self, affordable: float) -> int:
        """Returns how many characters to train on: all, unless that is far more than there is time for."""
        return self.characters if self.characters <= _MAX_OVERRUN * affordable else int(_rounded(affordable))

    def limit(self, draft: JobDraft, trained: int, held: int, share: float) -> None:
        """Has a job train on so many characters, and hold out a share of all, but no more than `held`."""
        if trained < self.characters:
            draft.data["characters"], draft.share = trained, trained / self.characters
            draft.reasons.append(
                f"It trains on {trained:,} characters from all over the text, as one pass over all would "
                f"take {1 / draft.share:.1f} times as long. For that, clear `data.characters`."
            )
        share = min(share, _rounded(held / self.characters))
        if share != USUAL_VALIDATION and "validation" not in draft.dataset.splits:
            draft.data["validation"] = share


def _rounded(number: float) -> float:
    return float(f"{number:.2g}")


def propose_gpt(draft: JobDraft) -> None:
    text, factor = TextSize.of(draft), STEP_FACTORS[draft.effort]
    # Where characters are many, as in Chinese, each is already as much as a subword.
    by_subwords = text.characters >= _SUBWORDS_FROM and text.alphabet <= 2 * _SMALL_ALPHABET < text.run
    tokens = text.characters / (_CHARACTERS_PER_SUBWORD if by_subwords else 1)
    vocabulary = FIRST_PIECE + (MAX_SUBWORDS if by_subwords else text.alphabet)
    most = min(
        _MAX_WEIGHTS_PER_CHARACTER * text.characters, math.sqrt(_WORK * factor / _MIN_TOKENS_PER_WEIGHT)
    )
    size = max((each for each in _SIZES if each.weights(0) <= most), default=_SIZES[0])
    # The more a character says, the sooner a text is learnt by heart.
    limit = _MAX_EPOCHS * min(1, factor) * min(1, _SMALL_ALPHABET / text.alphabet) ** 0.5
    passes = _WORK * factor / size.weights(vocabulary) / tokens
    epochs, trained = round(np.clip(passes, 1, limit)), text.within(passes * text.characters)
    units = "subwords" if by_subwords else "characters"
    draft.use_template(
        "gpt",
        f"A small GPT learns to write `{text.column}` by {units}. Its {size.depth} layers of {size.width} "
        f"suit about {trained:,} characters.",
    )
    dropout = 0.1 if epochs > _EPOCHS_WITHOUT_DROPOUT else 0.0
    draft.graph["args"] |= {"width": size.width, "depth": size.depth, "dropout": dropout}
    if by_subwords:
        draft.data["preprocess"] = {"tokens": {"tokenizer": units}}
    text.limit(draft, trained, _AMPLE_VALIDATION, USUAL_VALIDATION)
    if "validation" not in draft.dataset.splits:
        held = "stretches of the text" if draft.dataset[text.column].is_prose else "rows"
        draft.reasons.append(f"Whole {held} are held out.")
    draft.job |= {
        "epochs": epochs,
        "batch_size": (8 if tokens < _SHORT_TEXT else 16) * (4 if text.run < USUAL_CONTEXT / 4 else 1),
        "optimizer": {"type": "AdamW", "lr": size.lr, "weight_decay": 0.1},
        "schedule": {
            "type": "OneCycleLR",
            "pct_start": 0.1,
            "anneal_strategy": "linear",
            "cycle_momentum": False,
        },
    }
