"""Proposes a job that fine-tunes a pretrained language model on a text."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from app.errors import Refusal
from app.learning.draft import JobDraft
from app.learning.effort import Effort
from app.learning.gpt_proposal import TextSize
from app.learning.spec import USUAL_VALIDATION
from app.pretrained.architectures.blocks import ENCODER
from app.pretrained.backbones import BACKBONES, Backbone
from app.suggestions.texts import TextProfile
from app.suggestions.tuning import MAX_WORK, Tuning

_CHARACTERS_PER_TOKEN = 3.5
_TOKENS_PER_STEP = 512
_STEPS: dict[Effort, int] = {"quick": 30, "good": 100, "best": 300}
_MAX_EPOCHS: dict[Effort, int] = {"quick": 2, "good": 4, "best": 6}
_LAST_LAYERS = 2
_PASSES = 2.3  # A step costs so many forward passes.
_MIN_WORDS = 4  # Of names and codes it knows little.
_SHORT_RUN = 100  # characters
_AMPLE_CHARACTERS, _AMPLE_VALIDATION = 400_000, 100_000


@dataclass(frozen=True)
class WriterWorkload:
    """Counts the multiply-adds of fine-tuning a language model, as `Workload` does for other backbones."""

    backbone: Backbone
    size: TextSize

    @classmethod
    def of(cls, backbone: Backbone, draft: JobDraft) -> Self:
        return cls(backbone, TextSize.of(draft))

    @property
    def tokens(self) -> float:
        return self.size.characters / _CHARACTERS_PER_TOKEN

    def best_tuning(self, effort: Effort) -> Tuning:
        return "lora"

    def epochs(self, tuning: Tuning, effort: Effort) -> int:
        return int(
            np.clip(math.ceil(_STEPS[effort] * _TOKENS_PER_STEP / self.tokens), 1, _MAX_EPOCHS[effort])
        )

    def characters(self, effort: Effort) -> int:
        """Returns how many characters an epoch has."""
        return self.size.within(MAX_WORK[effort] / self._work_per_character)

    def job_work(self, tuning: Tuning, effort: Effort) -> float:
        return self.characters(effort) * self._work_per_character * self.epochs(tuning, effort)

    @property
    def _work_per_character(self) -> float:
        return self.backbone.parameter_count * _PASSES / _CHARACTERS_PER_TOKEN


def best_writer(draft: JobDraft) -> tuple[WriterWorkload, str] | None:
    """Returns the language model to recommend for English text, and the reason."""
    workload = WriterWorkload.of(next(each for each in BACKBONES.values() if each.writes), draft)
    text = TextProfile.of(draft.dataset[workload.size.column], draft.dataset.rows())
    if not text.is_english or text.mean_words < _MIN_WORDS:
        return None
    return workload, "It already writes English, so it needs only to learn your text's manner."


def propose_writer(draft: JobDraft, workload: WriterWorkload, tuning: Tuning) -> None:
    backbone, graph = workload.backbone, workload.backbone.graph()
    if tuning == "frozen":
        raise Refusal(
            f"{backbone.title} keeps its own head, so frozen it has nothing to train. Its checkpoint writes "
            "as it is. To adapt it, set `tuning` to `lora`."
        )
    reason = {
        "lora": f"{backbone.title} keeps its weights, and small LoRA adapters learn the text's manner.",
        "whole": f"All of {backbone.title} but its embeddings trains.",
        "last_layers": f"The last layers of {backbone.title} train.",
    }[tuning]
    draft.use_template(backbone.name, reason, graph)
    for layer in graph["layers"][1:]:
        if layer["name"] != ENCODER:
            layer["frozen"] = True
        elif tuning == "lora":
            layer["lora"] = {"rank": 8}
    if tuning == "last_layers":
        draft.job["freeze"] = [f"{ENCODER}.{each}" for each in range(backbone.depth - _LAST_LAYERS)]
    draft.job |= {
        "epochs": workload.epochs(tuning, draft.effort),
        "batch_size": 4 if workload.size.run > _SHORT_RUN else 16,
        "optimizer": {"type": "AdamW", "lr": 2e-3 if tuning == "lora" else 1e-4},
        "schedule": {"type": "OneCycleLR", "pct_start": 0.1},
        "clipping": {"max_norm": 1.0},
    }
    share = 0.05 if workload.size.characters > _AMPLE_CHARACTERS else USUAL_VALIDATION
    workload.size.limit(draft, workload.characters(draft.effort), _AMPLE_VALIDATION, share)
