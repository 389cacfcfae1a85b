"""Imports a dataset that is another with more rows."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from app.data.dataset import SCALAR_TYPES, Dataset
from app.data.importing import Derived
from app.data.joining import RowChoice, join
from app.data.uploads import ReportProgress, progress_stage
from app.errors import Refusal
from app.updating.new_rows import FileRows, JsonRows
from app.updating.repeats import Repeats, find_overlap


@dataclass(frozen=True)
class Appended(Derived):
    rows: FileRows | JsonRows
    split: str | None
    repeats: Repeats | None

    def read(self, folder: Path, scratch: Path, progress: ReportProgress) -> Dataset:
        parent = Dataset.load(self.original)
        split = self.split or next(iter(parent.splits), "train")
        new = self.rows.read(parent, _blank_in(parent, split), scratch, progress_stage(progress, 0, 0.7))
        skipped, replaced, notes = find_overlap(parent, new, self.repeats)
        if skipped.all():
            raise Refusal(
                f"The dataset already has all of these rows ({len(new):,}), so there is nothing to add. "
                "To add them again, set `repeats` to `keep`."
            )
        progress(0.8)
        olds = {name: parent.rows(name) for name in parent.splits} or {"train": parent.rows()}
        news = {name: new.rows(name) for name in new.splits if not self.split} or {split: new.rows()}
        none = np.zeros(0, np.int64)
        splits: dict[str | None, RowChoice] = {}
        for name in olds | news:
            old_rows, new_rows = olds.get(name, none), news.get(name, none)
            splits[name] = RowChoice(old_rows[~replaced[old_rows]], new_rows[~skipped[new_rows]])
        if not parent.splits and splits.keys() == {"train"}:
            splits = {None: splits["train"]}
        return replace(join(parent, new, splits, scratch), warnings=[*notes, *new.warnings])


def _blank_in(dataset: Dataset, split: str) -> set[str]:
    """Returns the columns that a split has no value in, such as the target of a contest's test rows."""
    if split not in dataset.splits:
        return set()
    rows = slice(dataset.span(split).start, dataset.span(split).stop)
    return {
        each.name
        for each in dataset.columns
        if each.type in (*SCALAR_TYPES, "boxes") and not each.present(rows).any()
    }
