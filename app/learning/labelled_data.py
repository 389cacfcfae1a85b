"""Finds the samples of a dataset that are labelled for some targets."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from app.data.dataset import Dataset
from app.errors import Refusal, listing
from app.learning.samples import Flags, Samples
from app.learning.tasks import Target
from app.learning.timeline import Timeline


@dataclass(frozen=True)
class LabelledData:
    """Pairs a dataset with targets, and gives the samples of each split that have them all."""

    dataset: Dataset
    targets: Collection[Target]
    timeline: Timeline | None

    def of(self, split: str | None) -> Samples:
        """Returns a split's labelled samples. A forecast may look into other splits, but not to train."""
        within = np.zeros(len(self.dataset), bool)
        within[self.dataset.rows(split)] = True
        if self.timeline is None:
            return Samples(self.dataset, np.flatnonzero(within & self._labelled()))
        return self.timeline.scored_windows(
            self.dataset, self._labelled(), within, looks_back=split != "train"
        )

    def require(self, split: str | None) -> Samples:
        if len(samples := self.of(split)):
            return samples
        where = f" in the `{split}` split" if split else ""
        if self.timeline is None:
            raise Refusal(f"No row{where} has a value for {listing(self._columns)}.")
        raise Refusal(
            f"No series{where} has {self.timeline.scored_history} and then "
            f"{self.timeline.horizon:,} "
            f"with {listing(self._columns)}. Lower `data.window` or `data.horizon`."
        )

    def has_targets(self, split: str) -> bool:
        return bool(self._labelled()[self.dataset.rows(split)].any())

    def warnings(self, split: str | None = None) -> list[str]:
        rows = self.dataset.rows(split)
        missing = int((~self._labelled()[rows]).sum())
        what = "are neither learnt from nor scored" if self.timeline else "are left out"
        found = (
            [f"Rows with no {listing(self._columns)} {what}: {missing:,} of {len(rows):,}."]
            if missing
            else []
        )
        return found + (self._series_warnings(self.timeline, split) if self.timeline else [])

    def _series_warnings(self, timeline: Timeline, split: str | None) -> list[str]:
        dataset, rows, samples, found = self.dataset, self.dataset.rows(split), self.of(split), []
        if timeline.time:
            timed = rows[timeline.times(dataset, rows).present()]
            if missing := len(rows) - len(timed):
                names = " or ".join(f"`{cell.column}`" for cell in timeline.time_cells)
                found.append(f"Rows with no {names} are left out: {missing:,} of {len(rows):,}.")
            if copies := np.count_nonzero(~np.isin(timed, timeline.ordered(dataset).rows)):
                found.append(
                    f"Rows that repeat another in every cell are left out: {copies:,} of {len(rows):,}."
                )
        series = timeline.series_of(dataset)
        codes, firsts = np.unique(series[rows], return_index=True)
        left_out = rows[np.sort(firsts[~np.isin(codes, series[samples.rows])])]
        if timeline.series and len(left_out):
            found.append(
                f"Series that never have {timeline.scored_history} and then {timeline.horizon:,} "
                f"with {listing(self._columns)} are left out: {timeline.listed(dataset, left_out)}."
            )
        return found

    def _labelled(self) -> Flags:
        return np.asarray(np.all([target.labelled(self.dataset) for target in self.targets], axis=0))

    @property
    def _columns(self) -> list[str]:
        return [name for target in self.targets for name in target.columns]
