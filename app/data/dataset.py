"""A dataset: typed columns of equal length, kept as memory-mapped files that never change."""

import json
import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from app.errors import Refusal
from engine.errors import show_shape, suggest

Rows = NDArray[np.int64]
ColumnType = Literal["number", "category", "text", "image", "array"]

FORMAT = 1
SPLITS = ("train", "validation", "test")
MOST_CLASSES = 1000
GAP = -1
LARGEST_NUMBER = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Column:
    """Numbers are float64, with NaN for a gap. Categories and texts are indices into `labels`, or GAP.

    Images are uint8 (rows, channels, height, width). Arrays keep their type and shape.
    """

    name: str
    type: ColumnType
    values: NDArray[Any]
    labels: tuple[str, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one cell."""
        return self.values.shape[1:]

    def present(self) -> NDArray[np.bool_]:
        """For each row, whether it has a value."""
        if self.type == "number":
            return np.asarray(~np.isnan(self.values))
        if self.type in ("category", "text"):
            return np.asarray(self.values != GAP)
        return np.ones(len(self.values), bool)

    def categorical(self) -> "Column":
        """This column as a category; numbers become classes, in numeric order."""
        if self.type in ("category", "text"):
            return self
        if self.values.size != len(self.values):
            raise Refusal(f"`{self.name}` holds {show_shape(self.shape)} arrays, not one class for each row.")
        numbers = self.values.reshape(-1)
        distinct = np.unique(numbers[self.present()])
        codes = np.where(self.present(), np.searchsorted(distinct, numbers), GAP)
        return Column(self.name, "category", codes, tuple(map(number_label, distinct.tolist())))

    def positions(self, classes: tuple[str, ...], rows: Rows) -> Rows:
        """Each row's index in `classes`, or len(classes) for a gap or any other value."""
        column = self.categorical()
        index = {label: position for position, label in enumerate(classes)}
        # The extra entry at the end is the one that GAP, being -1, picks.
        lookup = [*(index.get(label, len(classes)) for label in column.labels), len(classes)]
        return np.asarray(np.array(lookup, np.int64)[column.values[rows]])

    def describe(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "type": self.type,
            "classes": list(self.labels) if self.type == "category" else None,
            "shape": list(self.shape) or None,
            "gaps": int((~self.present()).sum()),
        }


@dataclass(frozen=True)
class Dataset:
    columns: list[Column]
    splits: dict[str, int] = field(default_factory=dict)
    """The row count of each split that the files had, in the order they are stored."""
    warnings: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.columns[0].values)

    def __getitem__(self, name: str) -> Column:
        if name not in self._by_name:
            raise Refusal(f"The dataset has no column `{name}`. {suggest(name, self._by_name)}")
        return self._by_name[name]

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}

    @property
    def names(self) -> list[str]:
        return list(self._by_name)

    def rows(self, split: str | None = None) -> Rows:
        """The row numbers of a split, or all of them."""
        if split is None:
            return np.arange(len(self))
        if split not in self.splits:
            raise Refusal(f"The dataset has no `{split}` split. {suggest(split, self.splits)}")
        start = sum(list(self.splits.values())[: list(self.splits).index(split)])
        return np.arange(start, start + self.splits[split])

    def save(self, folder: Path) -> None:
        """Write a new folder, and wait until it is on the disk."""
        folder.mkdir()
        for index, column in enumerate(self.columns):
            np.save(folder / f"{index}.npy", np.ascontiguousarray(column.values), allow_pickle=False)
        columns = [{"name": each.name, "type": each.type, "labels": each.labels} for each in self.columns]
        manifest = {"format": FORMAT, "columns": columns, "splits": self.splits}
        (folder / "manifest.json").write_text(json.dumps(manifest), encoding="ascii")
        for path in folder.iterdir():
            with path.open("rb+") as file:
                os.fsync(file.fileno())

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            manifest = json.loads((folder / "manifest.json").read_bytes())
            columns = [
                Column(each["name"], each["type"], np.load(folder / f"{index}.npy", "r"), (*each["labels"],))
                for index, each in enumerate(manifest["columns"])
            ]
        except (OSError, ValueError) as error:
            raise Refusal(f"The dataset's files cannot be read ({error}). Upload it again.") from error
        return cls(columns, manifest["splits"])


def number_label(number: float) -> str:
    """A number as a class name: 3.0 is "3"."""
    return str(int(number)) if float(number).is_integer() else repr(number)
