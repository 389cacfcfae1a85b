"""Declares the settings of a sweep, as it is submitted."""

import json
from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, field_validator, model_validator

from app.common.schema import Id, Strict
from app.jobs.spec import JobRequest
from app.limits import TRIALS
from engine.errors import show_value
from engine.fields import MAX_INTEGER

MAX_SETTINGS = 100
MAX_CHOICES = 1000

Sampler = Literal["tpe", "random", "grid"]
Bound = Annotated[float, Field(ge=-MAX_INTEGER, le=MAX_INTEGER)]


class Range(Strict):
    """A range includes both its ends, and gives whole numbers where the setting takes them."""

    low: Bound
    high: Bound
    log: bool = Field(False, description="Search each power of ten alike, as suits a learning rate.")

    @model_validator(mode="after")
    def _has_values(self) -> Self:
        if self.low > self.high:
            raise ValueError(f"`low` is {self.low:g}, which is above `high`, {self.high:g}.")
        if self.log and self.low <= 0:
            raise ValueError(f"`log` needs a `low` above 0, but it is {self.low:g}.")
        return self


# In brackets, so that an error's place leaves the tags out.
Domain = Annotated[
    Annotated[Range, Tag("[range]")] | Annotated[list[Any], Field(max_length=MAX_CHOICES), Tag("[list]")],
    Discriminator(
        lambda given: (
            "[list]" if isinstance(given, list) else "[range]" if isinstance(given, dict | Range) else None
        ),
        custom_error_type="domain",
        custom_error_message="Input should be a list of values, or a range with `low` and `high`",
    ),
]


def canonical(value: Any) -> str:
    """Returns text that is equal for equal JSON. Python's own comparison takes true for 1."""
    return json.dumps(value, sort_keys=True)


class TrialCount(Strict):
    trials: int = Field(ge=1, description="How many to train in all. Those that are skipped do not count.")

    @field_validator("trials")
    @classmethod
    def _within_limit(cls, trials: int) -> int:
        if trials > TRIALS.maximum:
            raise ValueError(TRIALS.passed(f"{trials:,} is"))
        return trials


class SweepSettings(TrialCount):
    job: JobRequest = Field(description="What all trials have in common. Its `monitor` picks the winner.")
    space: dict[str, Domain] = Field(
        description="A range or a list of values for each path into the job, such as `optimizer.lr`."
    )
    sampler: Sampler = Field("tpe", description="`tpe` learns from the trials so far.")
    stop_poor_trials: bool = Field(True, description="End a trial once it lags behind those before it.")
    seed: int = Field(0, ge=0, lt=1 << 32, description="Of the search. All trials train with the job's.")
    max_parameters: Id | None = Field(None, ge=1, description="Skip a model with more.")
    max_multiply_adds: Id | None = Field(None, ge=1, description="Skip a model with more for one sample.")
    parallel: Id | None = Field(
        None, ge=1, description="The most trials at once. By default as many as the server can run."
    )

    @field_validator("space")
    @classmethod
    def _has_choices(cls, space: dict[str, Range | list[Any]]) -> dict[str, Range | list[Any]]:
        if not 1 <= len(space) <= MAX_SETTINGS:
            raise ValueError(
                f"there must be from 1 to {MAX_SETTINGS} settings, but there are {len(space):,}."
            )
        for path, domain in space.items():
            if isinstance(domain, list):
                if not domain:
                    raise ValueError(f"`{path}` has an empty list. Give it a value to try.")
                seen = set()
                for value in domain:
                    if (text := canonical(value)) in seen:
                        raise ValueError(f"`{path}` lists {show_value(value)} twice.")
                    seen.add(text)
        return space
