"""Defines the part of a task that suggests a network and a job."""

from typing import TYPE_CHECKING

from app.data.dataset import Column, Dataset, Rows
from app.learning.samples import Flags, Samples

if TYPE_CHECKING:
    from app.learning.draft import JobDraft


class Suggestible:
    @classmethod
    def propose(cls, draft: "JobDraft", columns: list[Column]) -> None:
        """Gives the draft a template and its settings, for these input columns."""
        draft.use_usual_template(columns)

    @classmethod
    def is_only_rule(
        cls, targets: list[Column], leaking: list[Column], rest: list[Column], *, is_weighted: bool
    ) -> bool:
        """Returns whether what looks like a leak is the rule to be learnt, as the `rest` says nothing."""
        return False

    @classmethod
    def is_parted_by(cls, dataset: Dataset, target: Column, rows: Rows, is_early: Flags, time: str) -> bool:
        """Returns whether holding out the late rows would leave part of the target unlearnt or unscored."""
        return False

    @property
    def has_rare_classes(self) -> bool:
        return False

    def monitor(self, validation: Samples) -> str:
        """Returns the metric that a person would judge by, or the loss where that would be too noisy."""
        return "val_loss"
