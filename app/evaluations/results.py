"""Reads a finished evaluation's samples, and what each head made of them. No model is needed for that."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from app.errors import Refusal
from app.evaluations.arrays import ArrayWriter, load_arrays
from app.inference.held_out import open_dataset
from app.learning.preprocessing import Preprocessing
from app.learning.recipe import Recipe
from app.learning.samples import Samples, TimeSteps
from app.learning.tasks.views.base import VIEWS, EvaluationView
from engine.errors import suggest


@dataclass(frozen=True)
class ResultFiles:
    """Holds all that another process needs to read the results."""

    recipe: Recipe
    threshold: float | None
    dataset: Path
    folder: Path


class Results:
    def __init__(self, files: ResultFiles) -> None:
        self.preprocessing, self._folder = files.recipe.for_rows(files.threshold), files.folder
        kept = load_arrays(files.folder / "samples")
        picks = kept.pop("picks")
        self.samples = Samples(
            open_dataset(files.recipe, files.dataset), picks, TimeSteps(**kept) if kept else None
        )

    def head(self, output: str | None = None, threshold: float | None = None) -> EvaluationView[Any]:
        """Returns the view of an output, by default the first. With a `threshold`, it chooses again."""
        names = list(self.preprocessing.targets)
        if output is not None and output not in names:
            raise Refusal(f"The model has no output `{output}`. {suggest(output, names)}")
        name = output or names[0]
        target = self.preprocessing.targets[name]
        arrays = load_arrays(head_folder(self._folder, names.index(name)))
        head = VIEWS[target.task](target, self.preprocessing.timeline, self.samples, arrays)
        return head if threshold is None else head.at(threshold)


def head_folder(folder: Path, place: int) -> Path:
    return folder / f"head-{place}"


def keep_samples(samples: Samples, folder: Path) -> None:
    writer = ArrayWriter(folder / "samples")
    writer.append(
        {"picks": samples.picks, **vars(samples.steps)} if samples.steps else {"picks": samples.rows}
    )
    writer.finish()


def describe_heads(preprocessing: Preprocessing) -> list[dict[str, Any]]:
    inputs = [cell.column for cell in preprocessing.cells()]
    return [
        {"output": name, "task": target.task, "columns": list(target.columns), "inputs": inputs}
        | VIEWS[target.task].describe(target, preprocessing.timeline)
        for name, target in preprocessing.targets.items()
    ]
