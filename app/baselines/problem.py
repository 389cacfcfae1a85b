"""Says what a job's strong baseline learns from. The server imports this, so it does without scikit-learn."""

import hashlib
import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from app.data.uploads import ReportProgress, no_progress
from app.errors import Refusal
from app.learning.features.base import CellSpec
from app.learning.preprocessing import Preprocessing
from app.learning.recipe import Recipe
from app.learning.recipe_codec import dump_targets
from app.learning.splits import Holdout

TREES, LINEAR = "boosted trees", "a linear model on TF-IDF"
NO_VALIDATION = "A strong baseline is scored on validation rows, and this job has none."


@dataclass(frozen=True)
class Problem:
    """Holds a job's columns, targets and split, without anything that depends on its network."""

    preprocessing: Preprocessing
    holdout: Holdout

    @classmethod
    def of(cls, recipe: Recipe) -> Self:
        """Returns a job's problem, or refuses a job that has no strong baseline."""
        preprocessing = recipe.for_rows(None)
        assert recipe.holdout is not None
        if preprocessing.timeline or not any(each.compared_by for each in preprocessing.targets.values()):
            raise Refusal("There is a strong baseline only for classification, multilabel and regression.")
        for feature in preprocessing.features():
            if feature.is_image or feature.holds_ids or len(feature.cell.shape or ()) > 1:
                raise Refusal(f"There is a strong baseline only for tables and text, not `{feature.column}`.")
        # Only the network learns from smoothed labels.
        targets = {
            name: target.trained_with(recipe.losses[name].config | {"label_smoothing": 0.0})
            for name, target in preprocessing.targets.items()
        }
        return cls(preprocessing.with_targets(targets), recipe.holdout)

    @property
    def cells(self) -> list[CellSpec]:
        """Returns each input column once. A number that the network also takes as a class is a number."""
        cells = (feature.cell for feature in self.preprocessing.features())
        ordered = sorted(cells, key=lambda cell: (cell.column, cell.type != "category"))
        return list({cell.column: cell for cell in ordered}.values())

    @property
    def outputs(self) -> int:
        """Returns how many models there are to fit, at one for each class, label or number."""
        sizes = (math.prod(each.shape) for each in self.preprocessing.targets.values() if each.compared_by)
        return sum(sizes)

    @property
    def name(self) -> str:
        return LINEAR if all(cell.type == "text" for cell in self.cells) else TREES

    @property
    def key(self) -> str:
        """Returns a digest that is the same for jobs with the same baseline."""
        preprocessing = self.preprocessing
        heads = {
            preprocessing.metric_name(name, ""): target
            for name, target in dump_targets(preprocessing.targets).items()
        }
        parts = [(cell.column, cell.type) for cell in self.cells], heads, asdict(self.holdout)
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()

    def solve(self, dataset: Path, progress: ReportProgress = no_progress) -> dict[str, Any]:
        """Fits and scores the baseline, and returns what is stored of it."""
        from app.baselines.fitting import fit_and_score  # Takes a second and 100 MB.

        return {"name": self.name, "key": self.key, **fit_and_score(self, dataset, progress)}
