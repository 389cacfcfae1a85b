"""Declares the `data` of a job, as it is submitted."""

from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import Field, model_validator

from app.common.schema import Id, Strict
from app.data.audio import MAX_RATE
from app.learning.features.audio import MAX_BANDS, MIN_MODEL_RATE
from app.learning.features.images import MAX_SIDE, Interpolation
from app.learning.features.text import MAX_TEXT_LENGTH
from app.learning.features.tokenizer import TokenizerKind
from app.learning.tasks import TaskName

MAX_WINDOW = 100_000
USUAL_VALIDATION = 0.1

_Value = TypeVar("_Value")

SEARCHABLE = "searchable"
Searchable = Annotated[_Value, SEARCHABLE]
"""Marks a setting that a sweep may vary between its trials."""

ColumnNames = str | Annotated[list[str], Field(min_length=1)]
Side = Annotated[int, Field(ge=1, le=MAX_SIDE)]
Sides = Side | Annotated[list[Side], Field(min_length=2, max_length=2)]
Deviation = Annotated[float, Field(gt=0)]
StepCount = Annotated[int, Field(ge=1, le=MAX_WINDOW)]


def listed(names: str | list[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else names or []


class Preprocess(Strict):
    """Sets one Input's preprocessing. What is left out comes from the starting checkpoint, or is fitted."""

    mean: float | Annotated[list[float], Field(min_length=1)] | None = Field(
        None, description="One, or one for each channel or number column. An image's levels run from 0 to 1."
    )
    std: Deviation | Annotated[list[Deviation], Field(min_length=1)] | None = None
    resize: Sides | None = Field(None, description="The short side, or height and width.")
    crop: Sides | None = Field(None, description="A square, or height and width, from the centre.")
    interpolation: Interpolation | None = None
    tokenizer: TokenizerKind | None = None
    length: int | None = Field(None, ge=1, le=MAX_TEXT_LENGTH, description="In tokens; a longer text is cut.")
    sample_rate: int | None = Field(None, ge=MIN_MODEL_RATE, le=MAX_RATE, description="Of sound, in Hz.")
    bands: int | None = Field(None, ge=8, le=MAX_BANDS, description="The mel bands of a spectrogram.")
    seconds: float | None = Field(
        None, ge=0.1, le=60, description="The window of sound that is heard at once."
    )


class TaskSpec(Strict):
    target: ColumnNames | None = Field(None, description="The column to predict, or several.")
    task: TaskName | None = Field(None, description="Follows from the target.")
    positive: str | bool | float | None = Field(
        None, description="Of two classes; by default the affirmative one, or else the rarer."
    )
    threshold: Annotated[float, Field(gt=0, lt=1)] | Literal["balanced"] | None = Field(
        None, description="The probability from which it answers yes, or `balanced` to favour rare classes."
    )


class Head(TaskSpec):
    loss: dict[str, Any] | str | None = Field(None, description="Follows from the task.")
    weight: float = Field(1.0, ge=0, description="How much its loss counts.")


class JobData(TaskSpec):
    """Says which data a job uses, and how."""

    dataset_id: Id
    targets: Annotated[dict[str, Head], Field(min_length=1)] | None = Field(
        None, description="For several heads, by output name, in place of `target`."
    )
    inputs: dict[str, ColumnNames] | None = Field(
        None, description="Columns by Input layer. By default all the others feed the only Input."
    )
    exclude: Searchable[list[str]] = Field(
        [], description="Columns to leave out where `inputs` is not given."
    )
    validation: float = Field(
        USUAL_VALIDATION, ge=0, lt=1, description="The share of the training rows to hold out."
    )
    group: str | None = Field(None, description="Rows with one value of this column stay in one split.")
    time: str | None = Field(None, description="The column that orders the rows. The latest are held out.")
    series: ColumnNames | None = Field(None, description="For a forecast: columns that no window crosses.")
    window: Searchable[StepCount | None] = Field(
        None, description="For a forecast: the rows of history that it sees."
    )
    horizon: StepCount | None = Field(None, description="For a forecast: the rows ahead that it gives.")
    season: StepCount | None = Field(
        None,
        description="For a forecast: the rows after which a series repeats, or 1 for none. Found by default.",
    )
    known: str | list[str] | None = Field(
        None, description="For a forecast: columns that are known ahead, which the rows to forecast give."
    )
    characters: int | None = Field(
        None, ge=1000, le=1 << 50, description="For a language model: train on only about so many characters."
    )
    normalize: Searchable[bool] = Field(
        True, description="Scale numbers and targets to mean 0 and deviation 1."
    )
    preprocess: dict[str, Preprocess] = Field({}, description="By Input layer.")

    @model_validator(mode="after")
    def _check_exclusive_keys(self) -> Self:
        if self.targets and (self.target or self.task or self.positive is not None or self.threshold):
            raise ValueError(
                "`targets` gives each head its `target`, `task`, `positive` and `threshold`. Leave these out."
            )
        if self.group is not None and self.time is not None:
            raise ValueError("rows are held out by `group` or by `time`, not by both.")
        return self
