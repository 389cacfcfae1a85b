"""Defines the language task, in which a network predicts each next token of a text."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, Self

import numpy as np

from app.data.dataset import Column, Rows
from app.errors import Refusal
from app.learning.features.base import CellSpec
from app.learning.features.context import ContextFeature
from app.learning.features.lossless_tokenizer import LosslessTokenizer
from app.learning.input_encoder import InputEncoder
from app.learning.passages import cut, stretches_of
from app.learning.samples import Samples
from app.learning.scaling import Floats
from app.learning.tasks.base import Array, OutputColumns, Prediction, TargetRequest, Task, repeated
from app.learning.writing import Writer
from engine.train.examples import IGNORE_INDEX

if TYPE_CHECKING:
    from app.learning.draft import JobDraft

CHARACTERS, TOKENS, CORRECT, OFFSET, LOSSES = 0, 1, 2, 3, slice(4, None)
"""A passage's summary has three counts, its offset in its row, and then the loss of each token."""

_LISTED_TOKENS = 10


@dataclass(frozen=True)
class Language(Task):
    column: str
    feature: ContextFeature | None = None
    """Holds the feature of the only Input, once the target is placed."""
    counts: tuple[int, ...] = ()
    """Holds how often each token was to be predicted in training. A pretrained model comes with none."""
    unseen: tuple[int, ...] = ()
    """Lists the tokens that no job of these weights met, which are therefore never written."""
    task: Literal["language"] = "language"

    baseline = "each token's frequency"
    losses = ("CrossEntropyLoss",)
    gives = "logits"
    takes_several = False
    is_per_row = False
    continues_text = True
    why_unexplained = "A language model has no one answer to explain. Evaluate it to see what surprises it."

    def __post_init__(self) -> None:
        size = self.feature.vocabulary if self.feature else 0
        if len(self.counts) not in (0, size) or not all(0 <= each < size for each in self.unseen):
            raise ValueError("the counts do not fit the vocabulary")

    @classmethod
    def recognizes(cls, columns: Sequence[Column]) -> bool:
        return columns[0].is_prose

    @classmethod
    def of(cls, request: TargetRequest) -> Self:
        (column,) = request.columns
        if column.type not in ("text", "category"):
            raise Refusal(
                f"A language model learns to write text, but `{column.name}` is of type {column.type}."
            )
        return cls(column.name)

    def placed(self, encoders: Mapping[str, InputEncoder]) -> Self:
        (feature,) = (each for encoder in encoders.values() for each in encoder.features)
        assert isinstance(feature, ContextFeature)
        return replace(self, feature=feature)

    def fitted(self, samples: Samples, normalize: bool, inputs: Sequence[Column]) -> Self:
        passages = self.cut(samples).passages
        assert passages is not None
        counts = np.bincount(passages.tokens, minlength=self.context.vocabulary)
        # The end token also lies before each run and after the last, where nothing predicts it.
        counts[self.context.end] -= len(passages.tokens) - passages.counts.sum()
        is_own = isinstance(self.context.tokenizer, LosslessTokenizer)
        unseen = np.flatnonzero(counts == 0).tolist() if is_own else []
        return replace(self, counts=tuple(counts.tolist()), unseen=tuple(unseen))

    def inheriting(self, earlier: Iterable[Task]) -> Self:
        for old in earlier:
            if isinstance(old, Language) and old.context.tokenizer == self.context.tokenizer:
                return replace(self, unseen=tuple(sorted({*self.unseen} & {*old.unseen})))
        return self

    @property
    def context(self) -> ContextFeature:
        assert self.feature is not None
        return self.feature

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.context.length, self.context.vocabulary)

    def cell(self, name: str, *, holds_words: bool) -> CellSpec:
        return CellSpec(name, "text")

    def stretches(self, samples: Samples) -> Rows:
        return stretches_of(self.column, samples)

    def cut(self, samples: Samples, *, for_training: bool = False) -> Samples:
        return cut(self.context, samples, for_training=for_training)

    def encode(self, samples: Samples) -> Array:
        assert samples.passages is not None
        return samples.passages.targets(samples.picks, self.context.length)[np.arange(len(samples))]

    @property
    def metrics(self) -> tuple[str, ...]:
        return ("loss_per_character", "accuracy")

    def summarize(self, outputs: Floats, encoded: Array, samples: Samples) -> Array:
        is_counted, tokens = encoded != IGNORE_INDEX, np.maximum(encoded, 0)
        shifted = outputs - outputs.max(axis=2, keepdims=True)
        chosen = np.take_along_axis(shifted, tokens[..., np.newaxis], 2)[..., 0]
        losses = np.log(np.exp(shifted, out=shifted).sum(axis=2), dtype=np.float64) - chosen
        counts = (self.context.characters[tokens], is_counted, outputs.argmax(axis=2) == tokens)
        sums = [each.sum(axis=1, where=is_counted) for each in counts]
        assert samples.passages is not None
        return np.column_stack(
            [*sums, samples.passages.offsets[samples.picks], np.where(is_counted, losses, 0)]
        )

    def score(self, summary: Array) -> dict[str, float]:
        totals = summary.sum(axis=0)
        return {
            "loss_per_character": float(totals[LOSSES].sum() / max(1, totals[CHARACTERS])),
            "accuracy": float(totals[CORRECT] / totals[TOKENS]),
        }

    def metrics_unlike(self, other: Task) -> tuple[str, ...]:
        assert isinstance(other, Language)
        return () if other.context.tokenizer == self.context.tokenizer else ("accuracy",)

    def trials(self, summary: Array) -> dict[str, float]:
        return {"accuracy": float(summary[:, TOKENS].sum())}

    def naive(self, samples: Samples) -> Floats:
        logits = np.log1p(self.counts or np.zeros(self.context.vocabulary))
        return repeated(np.broadcast_to(logits, self.shape), len(samples))

    def baseline_name(self, loss: Mapping[str, object]) -> str:
        return self.baseline if self.counts else "every token alike"

    def decode(self, outputs: Floats, samples: Samples) -> list[Prediction]:
        """Returns the likeliest tokens after each text. The end of a document is an empty one."""
        predictions = []
        for logits, window in zip(
            outputs, self.context.windows(samples.dataset[self.column], samples.rows), strict=True
        ):
            weights = np.exp(logits[len(window) - 1] - logits[len(window) - 1].max(), dtype=np.float64)
            shares, listed = weights / weights.sum(), dict[str, float]()
            for token in np.argsort(-shares, kind="stable")[:_LISTED_TOKENS]:
                text = self.context.spellings[token].decode(errors="replace")
                listed[text] = listed.get(text, 0) + float(shares[token])
            predictions.append({"token": next(iter(listed)), "probabilities": listed})
        return predictions

    def tabulate(self, outputs: Floats, samples: Samples) -> OutputColumns:
        found = self.decode(outputs, samples)
        return {
            "next token": [each["token"] for each in found],
            "probability": [each["probabilities"][each["token"]] for each in found],
        }

    @property
    def reply_size(self) -> int:
        return _LISTED_TOKENS

    def writer(self) -> Writer:
        context = self.context
        # A pretrained model's table may have more rows than its tokenizer has tokens.
        blank = [n for n, each in enumerate(context.spellings) if not each and n != context.end]
        return Writer(context.prompt, context.spellings, context.length, context.end, (*self.unseen, *blank))

    @classmethod
    def propose(cls, draft: "JobDraft", columns: list[Column]) -> None:
        from app.learning.gpt_proposal import propose_gpt  # Exports lack it.

        propose_gpt(draft)

    def monitor(self, validation: Samples) -> str:
        return "val_loss_per_character"
