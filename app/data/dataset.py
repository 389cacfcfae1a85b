"""A dataset is typed columns of equal length, kept in a memory-mapped file that never changes."""

import json
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import IO, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from app.common.disk import sync
from app.data.scanning import release_pages, row_chunks
from app.data.spelling import ClassIndex, DecimalMark, sorted_labels
from app.data.zones import Seconds, offset_label
from app.errors import Refusal
from engine.errors import show_shape, suggest

Rows = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
ColumnType = Literal["number", "category", "text", "date", "image", "mask", "boxes", "audio", "array"]
DateOrder = Literal["ymd", "dmy", "mdy"]
ValueType = Literal["string", "boolean", "integer", "float", "time"]

SCALAR_TYPES = ("number", "category", "text", "date")
IMAGE_TYPES = ("image", "mask")
FILE_TYPES = (*IMAGE_TYPES, "audio")
FORMAT = 1
SPLITS = ("train", "validation", "test")
MAX_CLASSES = 1000
"""Values are taken for at most so many classes unasked. The limit on asking for more is a setting."""
MISSING = -1
MAX_NUMBER = float(np.finfo(np.float32).max)
SECONDS_PER_DAY = 86_400
FIRST_SHORT_YEAR = 1969
"""Where nothing tells better, two-digit years are as in POSIX: 69 is 1969, and 68 is 2068."""

_ALIGNMENT = 64
_DESCRIBED = (
    "name",
    "type",
    "labels",
    "usual_shape",
    "sources",
    "date_order",
    "colours",
    "ids",
    "is_8_bit",
    "is_prose",
)
NO_TABLE = -1


@dataclass(frozen=True)
class Spelling:
    """Records how a column's cells were read, so that later ones are read alike. Its fields are stored."""

    decimal: DecimalMark | None = None
    is_decimal_assumed: bool = False
    """Is true if every mark could part thousands too, and nothing in the file told which it does."""
    unit: str | None = None
    """The unit is empty for plain numbers, and None where it is not known."""
    gaps: tuple[str, ...] = ()
    """These cells mean no value in this column alone. For masks, they are the void levels."""
    renames: tuple[tuple[str, str], ...] = ()
    """Pairs each class as it is written with the class that it stands for."""
    first_short_year: int = FIRST_SHORT_YEAR
    """Two-digit years fall in the hundred years that start with this one."""
    zone: str | None = None
    """Names the offset that all times had, such as `+02:00`, or a place whose clocks gave theirs."""
    value_type: ValueType | None = None
    """Says what the cells were in a DataFrame, so that predicted classes can be of that type again."""


@dataclass(frozen=True)
class Column:
    """Holds one named column. What `values` has for each row depends on the type.

    number, date: a float64, NaN if missing. A date counts seconds from 1970, by its own wall clock.
    category: an index into `labels`, or MISSING.
    text, image, mask, audio: where the cell's UTF-8 or file starts and stops in `blob`. Empty if missing.
    image with no `blob`: uint8 pixels, (channels, height, width).
    boxes: where the cell starts and stops in `blob`, as `app.data.boxes` reads it. Empty if missing.
    array: the array, in its own type and shape.
    """

    name: str
    type: ColumnType
    values: NDArray[Any]
    labels: tuple[str, ...] = ()
    """Lists the classes of a category, a mask or boxes."""
    blob: NDArray[np.uint8] | None = None
    usual_shape: tuple[int, ...] = ()
    """Image files have (1 or 3, median height, median width) here. A mask has no channels."""
    sources: tuple[str, ...] = ()
    """Names each row's image or sound file."""
    date_order: DateOrder | None = None
    spelling: Spelling = Spelling()
    offsets: Seconds | None = None
    """Dates that name zones have each row's seconds east of UTC here, or NaN where it names none."""
    colours: tuple[str, ...] = ()
    """Masks whose classes are a palette's indices or bits have the colour of each class here."""
    ids: tuple[str, ...] = ()
    """Images that a table names have each row's name here, as the table writes it."""
    is_8_bit: bool = False
    """Is true for image files that are all known to have levels of one byte."""
    is_prose: bool = False
    """Is true for texts that are passages of files, so that each goes on where the one before it ends."""
    keys: NDArray[np.uint64] | None = None
    """Keeps each image's or array's fingerprint from the import, so that no job hashes them all."""
    audio_info: NDArray[np.int64] | None = None
    """Sound files have each row's samples, sample rate and channels here."""

    @classmethod
    def packed(cls, name: str, kind: ColumnType, cells: Iterable[bytes], **described: Any) -> Self:
        """Returns a column of texts or files that fit in memory."""
        cells = list(cells)
        stops = np.cumsum([0, *map(len, cells)])
        blob = np.frombuffer(b"".join(cells), np.uint8)
        return cls(name, kind, np.stack([stops[:-1], stops[1:]], axis=1), blob=blob, **described)

    @classmethod
    def of_labels(cls, name: str, cells: Sequence[str]) -> Self:
        """Returns a category with each row's class. An empty cell is a missing value."""
        codes = {label: code for code, label in enumerate(sorted_labels(set(cells) - {""}))}
        return cls(
            name, "category", np.array([codes.get(cell, MISSING) for cell in cells], np.int32), (*codes,)
        )

    @property
    def shape(self) -> tuple[int, ...]:
        """Returns the shape of one cell."""
        return self.values.shape[1:] if self.blob is None else self.usual_shape

    @property
    def contents(self) -> str:
        """Returns what a message calls the column's cells."""
        return self.type if self.type in ("audio", "boxes") else f"{self.type}s"

    def content(self, row: int) -> bytes:
        """Returns the bytes of a cell that is kept in `blob`."""
        assert self.blob is not None
        return self.blob.data[self.values.item(row, 0) : self.values.item(row, 1)].tobytes()

    def texts(self, rows: Iterable[int]) -> list[str]:
        """Returns the rows' cells as text, for a column of single values. A missing value is empty."""
        if self.type == "text":
            return [self.content(row).decode() for row in rows]
        if self.type not in ("number", "date", "category"):
            raise Refusal(f"`{self.name}` holds {self.contents}, not one value for each row.")
        picked = np.fromiter(rows, np.int64)
        values = self.values[picked].tolist()
        if self.offsets is not None:
            zoned = zip(values, self.offsets[picked].tolist(), strict=True)
            return ["" if value != value else date_label(value, offset) for value, offset in zoned]
        if self.type == "category":
            return ["" if code == MISSING else self.labels[code] for code in values]
        return ["" if value != value else self._spelt(value) for value in values]

    def present(self, rows: Rows | slice = slice(None)) -> NDArray[np.bool_]:
        """Returns for each row whether it has a value."""
        if self.blob is not None:
            return np.asarray(self.values[rows, 1] > self.values[rows, 0])
        if self.type in ("number", "date"):
            return np.asarray(~np.isnan(self.values[rows]))
        if self.type == "category":
            return np.asarray(self.values[rows] != MISSING)
        return np.ones(len(self.values), bool)[rows]

    @cached_property
    def missing_count(self) -> int:
        return len(self.values) - int(np.count_nonzero(self.present()))

    def take(self, rows: Rows) -> Self:
        """Returns a column of only these rows. The blob is shared, not copied."""
        sources, ids = (tuple(x[row] for row in rows) if x else () for x in (self.sources, self.ids))
        offsets = None if self.offsets is None else self.offsets[rows]
        keys = None if self.keys is None else self.keys[rows]
        info = None if self.audio_info is None else self.audio_info[rows]
        return replace(
            self,
            values=self.values[rows],
            sources=sources,
            ids=ids,
            offsets=offsets,
            keys=keys,
            audio_info=info,
        )

    @cached_property
    def instants(self) -> NDArray[Any]:
        """Returns the values, with dates in UTC. A date with no zone has that of the row before it."""
        if self.offsets is None or not (is_zoned := ~np.isnan(self.offsets)).any():
            return self.values
        latest = np.maximum.accumulate(np.where(is_zoned, np.arange(len(is_zoned)), is_zoned.argmax()))
        return np.asarray(self.values - self.offsets[latest])

    def categorical(self) -> "Column":
        """Returns this column as a category; numbers and dates become classes in their own order."""
        return self if self.type == "category" else self._as_category

    @cached_property
    def _as_category(self) -> "Column":
        if self.type == "text":
            texts = self.texts(range(len(self.values)))
            index = {label: code for code, label in enumerate(sorted(set(texts) - {""}))}
            return Column(
                self.name, "category", np.array([index.get(each, MISSING) for each in texts]), (*index,)
            )
        if self.blob is not None or self.values.size != len(self.values):
            held = f"{show_shape(self.shape)} {self.contents}" if self.shape else self.contents
            raise Refusal(f"`{self.name}` holds {held}, not one class for each row.")
        numbers = self.values.reshape(-1)
        distinct = np.unique(numbers[self.present()])
        codes = np.where(self.present(), np.searchsorted(distinct, numbers), MISSING).astype(np.int32)
        return Column(self.name, "category", codes, tuple(map(self._spelt, distinct.tolist())))

    def read_as(self, read: Callable[[str], float], rows: Rows) -> NDArray[np.float64]:
        """Returns what `read` makes of each row's cell. Each different cell is read once."""
        column = self.categorical()
        _, firsts, places = np.unique(column.values[rows], return_index=True, return_inverse=True)
        return np.fromiter(map(read, column.texts(rows[firsts])), np.float64, len(firsts))[places]

    def positions(self, classes: tuple[str, ...], rows: Rows) -> Rows:
        """Returns each row's index in `classes`, or len(classes) for a missing value or any other."""
        column = self.categorical()
        index = ClassIndex(classes)
        # The extra entry at the end is the one that MISSING, being -1, picks.
        lookup = [*(index.position(label) for label in column.labels), len(classes)]
        return np.asarray(np.array(lookup, np.int64)[column.values[rows]])

    def describe(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "type": self.type,
            "classes": list(self.labels) if self.type in ("category", "mask", "boxes") else None,
            "shape": list(self.shape) or None,
            "gaps": self.missing_count,
            "prose": self.is_prose,
        }

    def _spelt(self, value: float) -> str:
        return date_label(value) if self.type == "date" else number_label(value)


@dataclass(frozen=True)
class MissingRules:
    """Records the import options that made cells missing. Its fields are stored in checkpoints."""

    gaps: tuple[str, ...] = ()
    bad_cells: Literal["gap"] | None = None


@dataclass(frozen=True)
class Origins:
    files: tuple[str, ...]
    units: tuple[str, ...]
    """Says what each file calls its rows: `line` or `row`."""
    places: NDArray[np.int32]
    """Each row has an index into `files` or NO_TABLE, and its line there as an editor numbers it."""

    def take(self, rows: Sequence[int] | NDArray[np.int64]) -> Self:
        """Returns only these rows. One that lies past the end is in no table."""
        padded = np.concatenate([self.places, [[NO_TABLE, 0]]], dtype=np.int32)
        return replace(self, places=padded[np.minimum(rows, len(self.places))])


@dataclass(frozen=True)
class Dataset:
    columns: list[Column]
    splits: dict[str, int] = field(default_factory=dict)
    """Holds the row count of each split that the files had, in the order they are stored."""
    warnings: list[str] = field(default_factory=list)
    reading: dict[str, Any] | None = None
    """Says how its first table was read, in the words of the import options."""
    gap_rules: MissingRules = MissingRules()
    origins: Origins | None = None
    """Says where the rows stand in the tables that they were read from. Release 0.1.0 stored none."""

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

    def span(self, split: str | None = None) -> range:
        """Returns the rows of a split, or all of them."""
        if split is None:
            return range(len(self))
        if split not in self.splits:
            raise Refusal(f"The dataset has no `{split}` split. {suggest(split, self.splits)}")
        start = sum(list(self.splits.values())[: list(self.splits).index(split)])
        return range(start, start + self.splits[split])

    def release_pages(self) -> None:
        """Stops what was read of the dataset's file from counting as this process's memory."""
        release_pages(self.columns[0].values)  # All columns are in one file.

    def rows(self, split: str | None = None) -> Rows:
        span = self.span(split)
        return np.arange(span.start, span.stop)

    def place_of(self, row: int) -> str:
        """Returns where a person finds a row, for a message."""
        if self.origins is None or self.origins.places[row, 0] == NO_TABLE:
            return f"row {row + 1:,}"
        file, line = self.origins.places[row].tolist()
        return f"{self.origins.units[file]} {line} of `{self.origins.files[file]}`"

    def save(self, folder: Path) -> None:
        """Writes the dataset into a folder, and waits until it is on the disk."""
        folder.mkdir(exist_ok=True)
        # One file, since each mapping holds a file open and a table may have thousands of columns.
        with (folder / "columns.bin").open("wb") as file:
            columns = [
                {key: getattr(each, key) for key in _DESCRIBED}
                | {"values": _write(file, each.values), "blob": _write(file, each.blob)}
                | {"spelling": asdict(each.spelling), "offsets": _write(file, each.offsets)}
                | {"keys": _write(file, each.keys), "audio_info": _write(file, each.audio_info)}
                for each in self.columns
            ]
            origins = self.origins and vars(self.origins) | {"places": _write(file, self.origins.places)}
        manifest = {
            "format": FORMAT,
            "columns": columns,
            "splits": self.splits,
            "gap_rules": asdict(self.gap_rules),
            "origins": origins,
        }
        (folder / "manifest.json").write_text(json.dumps(manifest), encoding="ascii")
        sync(*filter(Path.is_file, folder.rglob("*")))

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            manifest = json.loads((folder / "manifest.json").read_bytes())
            if (written := manifest["format"]) > FORMAT:
                raise Refusal(
                    f"This dataset was written by a newer Layersmith, in format {written}, and this one "
                    f"reads up to format {FORMAT}. Upgrade Layersmith, or import the dataset's files again."
                )
            mapped = np.memmap(folder / "columns.bin", np.uint8, "r")
            columns = [_load_column(mapped, each) for each in manifest["columns"]]
            if origins := manifest.get("origins"):
                places = np.ndarray(buffer=mapped, **origins["places"])
                origins = Origins(tuple(origins["files"]), tuple(origins["units"]), places)
        except (OSError, ValueError, KeyError, TypeError) as error:
            cause = error.strerror if isinstance(error, OSError) else error  # Its text would name a path.
            raise Refusal(f"The dataset's files cannot be read ({cause}). Upload it again.") from error
        rules = manifest.get("gap_rules", {})
        gap_rules = MissingRules(tuple(rules.get("gaps", ())), rules.get("bad_cells"))
        return cls(columns, manifest["splits"], gap_rules=gap_rules, origins=origins)


def _write(file: IO[bytes], array: NDArray[Any] | None) -> dict[str, Any] | None:
    """Appends an array to the file, and returns where it lies there."""
    if array is None:
        return None
    file.write(bytes(_ALIGNMENT - file.tell() % _ALIGNMENT))
    place = {"shape": array.shape, "dtype": array.dtype.str, "offset": file.tell()}
    file.writelines(chunk.tobytes() for chunk in row_chunks(array))
    return place


def _load_column(mapped: NDArray[np.uint8], stored: dict[str, Any]) -> Column:
    described: dict[str, Any] = {
        key: tuple(value) if isinstance(value, list) else value
        for key, value in stored.items()
        if key in _DESCRIBED
    }
    places = {key: stored.get(key) for key in ("blob", "offsets", "keys", "audio_info")}
    arrays: dict[str, Any] = {
        key: place and np.ndarray(buffer=mapped, **place) for key, place in places.items()
    }
    spelling = Spelling(**{key: _with_tuples(value) for key, value in stored.get("spelling", {}).items()})
    return Column(
        values=np.ndarray(buffer=mapped, **stored["values"]), spelling=spelling, **arrays, **described
    )


def _with_tuples(value: Any) -> Any:
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value


def number_label(number: float) -> str:
    """Returns a number as a class name: 3.0 is "3"."""
    return str(int(number)) if float(number).is_integer() else repr(number)


def date_label(seconds: float, offset: float = math.nan) -> str:
    """Returns a wall-clock time in ISO 8601: with its zone, or else with no time at midnight."""
    moment = datetime.fromtimestamp(0, UTC) + timedelta(seconds=seconds)
    text = moment.replace(tzinfo=None).isoformat()
    return text.removesuffix("T00:00:00") if math.isnan(offset) else text + offset_label(offset)
