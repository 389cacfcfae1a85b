"""Which rows a job trains on and which it holds out."""

from dataclasses import dataclass

import numpy as np

from app.data.dataset import Dataset, Rows
from app.data.targets import Classification, Target, labelled
from app.errors import Refusal, listing


@dataclass(frozen=True)
class Holdout:
    """All that it takes to find a job's split again."""

    dataset_id: int
    fraction: float
    seed: int

    def split(self, dataset: Dataset, target: Target) -> tuple[Rows, Rows]:
        """The training and validation rows, each in the file's order. Rows with no target are in neither."""
        if dataset.splits and "train" not in dataset.splits:
            raise Refusal(f"The dataset has no `train` split to learn from, only {listing(dataset.splits)}.")
        rows = labelled(dataset, target, dataset.rows("train" if dataset.splits else None))
        if not len(rows):
            raise Refusal(f"No training row has a value for {listing(target.columns)}.")
        if self.fraction == 0:
            return rows, rows[:0]
        if "validation" in dataset.splits:
            return rows, labelled(dataset, target, dataset.rows("validation"))
        held = self._held_out(dataset, target, rows)
        return rows[~held], rows[held]

    def _held_out(self, dataset: Dataset, target: Target, rows: Rows) -> np.typing.NDArray[np.bool_]:
        count = max(1, round(self.fraction * len(rows)))
        if count >= len(rows):
            raise Refusal(
                f"Holding out {self.fraction:g} of {len(rows)} rows leaves none to train on. "
                "Lower `data.validation`."
            )
        # RandomState, because its stream is frozen: a stored job keeps its split after NumPy is upgraded.
        order = np.random.RandomState(self.seed).permutation(len(rows))
        if isinstance(target, Classification):
            order = order[np.argsort(target.positions(dataset, rows)[order], kind="stable")]
        # Even steps through rows sorted by class take the same share of each class.
        held = np.zeros(len(rows), bool)
        held[order[(2 * np.arange(count) + 1) * len(rows) // (2 * count)]] = True
        return held
