"""A template and a job that fit a dataset and a target."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pydantic import Field

from app.common.memo import Memo
from app.common.schema import Id
from app.data.codes import label_counts
from app.data.dataset import SECONDS_PER_DAY, Column, Dataset
from app.data.findings import findings
from app.data.findings.leaks import BY_WEIGHTS
from app.data.scanning import count_values
from app.data.targets import classes_differ, in_quartiles
from app.errors import Refusal, listing
from app.jobs.resolve import FitCache, resolve
from app.jobs.spec import JobSettings
from app.learning.features.base import squeezed
from app.learning.image_size import fitted_size
from app.learning.samples import Samples
from app.learning.spec import ColumnNames, JobData, Steps, TaskName, TaskSpec, listed
from app.learning.task_inference import columns_of, implied_task, task_of
from app.learning.tasks import Target
from app.learning.timeline import Timeline
from app.learning.timeline_inference import series_columns, series_length, timeline_of
from app.pretrained.backbones import HEAD_RATE, SIDE, BackboneName, Start
from app.suggestions.validation import (
    MIN_VALIDATION,
    has_rare_classes,
    monitor_for,
    time_to_split_by,
    validation_share,
)
from engine.document import templates
from engine.document.signature import ModelSignature

Json = dict[str, Any]

PICTURE_SIDE = 64  # Trains in minutes on a laptop. Larger pictures pay only with pretrained weights.
MASKED_PICTURE_SIDE = 128
SMALL_PICTURE_SIDE = 32
MAX_PREPARED_BYTES = 8 << 30  # A job keeps all its pictures on disk, as float32.
_HORIZONS = {3600: 24, SECONDS_PER_DAY: 7, 7 * SECONDS_PER_DAY: 4}


class SuggestionRequest(TaskSpec):
    dataset_id: Id
    exclude: list[str] = Field([], description="Columns to leave out.")
    time: str | None = None
    series: ColumnNames | None = None
    horizon: Steps | None = None
    backbone: BackboneName | None = Field(None, description="For pictures: a fetched one to start from.")


@dataclass
class Suggestion:
    task: TaskName
    other_task: TaskName | None = None
    template: str = ""
    graph: Json = field(default_factory=dict)
    job: Json = field(default_factory=dict)
    reasons: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def suggestion_for(
    dataset: Dataset, request: SuggestionRequest, start: Start | None = None, memo: Memo | None = None
) -> Suggestion:
    """It has passed every check that a job does."""
    advisor = _Advisor(dataset, request)
    made = advisor.advise_from(start) if start else advisor.advise()
    made.graph = made.graph or next(each["graph"] for each in templates() if each["name"] == made.template)
    earlier = start.backbone.recipe.preprocessing if start else None
    done = FitCache(memo=memo or Memo())
    resolved = resolve(JobSettings(**made.job), made.graph, dataset, earlier, done)
    if start:
        made.job["init_from"] = start.job["init_from"]
    assert resolved.recipe.preprocessing is not None and done.fitted is not None
    (target,) = resolved.recipe.preprocessing.targets.values()
    advisor.judge(target, done.fitted.validation)
    made.warnings = resolved.warnings
    return made


class _Advisor:
    def __init__(self, dataset: Dataset, request: SuggestionRequest) -> None:
        self._dataset, self._spec = dataset, JobData(**request.model_dump(exclude={"backbone"}))
        self._task: TaskName = task_of(dataset, request, self._spec)
        self._data: Json = request.model_dump(exclude={"backbone"}, exclude_defaults=True) | {
            "task": self._task
        }
        self._made = Suggestion(self._task, job={"data": self._data})
        self._rows = dataset.splits.get("train", len(dataset))
        self._explain_task()
        self._hold_out()
        if self._task == "forecasting":
            self._find_series()

    def judge(self, target: Target, validation: Samples) -> None:
        """Settles what depends on the classes, once the target is fitted."""
        made = self._made
        self._data |= target.settings()
        if "positive" in self._data:
            made.reasons.append(f"The positive class is `{self._data['positive']}`.")
        if self._spec.threshold is None and has_rare_classes(target):
            self._data["threshold"] = "balanced"
            made.reasons.append(
                "Rare classes are chosen from a lower probability. The probabilities keep to the real rates."
            )
        made.job["monitor"] = monitor_for(target, validation)

    def _explain_task(self) -> None:
        if self._task not in ("classification", "regression", "multilabel"):
            return
        implied = implied_task(self._dataset, columns_of(self._dataset, self._spec.target))
        if self._task != implied.task:
            self._made.other_task = implied.task
            return
        self._made.other_task = implied.other_task
        if implied.reason and implied.other_task:
            taken = "classes" if self._task == "classification" else "a quantity"
            name = listing(listed(self._spec.target))
            self._made.reasons.append(f"{name} {implied.reason}, so it is taken for {taken}.")

    def _hold_out(self) -> None:
        if self._task == "forecasting" or "validation" in self._dataset.splits:
            return
        if (share := validation_share(self._rows)) != MIN_VALIDATION:
            self._data["validation"] = share
            self._made.reasons.append(f"There are few rows, so {share:.0%} of them are held out.")
        if self._spec.time is None and (time := time_to_split_by(self._dataset, JobData(**self._data))):
            self._data["time"] = time
            name = listing(listed(self._spec.target))
            self._made.reasons.append(
                f"{name} follows `{time}`, so the latest period is held out, as the future will be."
            )

    def _timeline(self) -> Timeline:
        timeline = timeline_of(self._dataset, self._spec, ModelSignature({}, ()), {self._task})
        assert timeline is not None
        return timeline

    def _find_series(self) -> None:
        """Settles the time and the series first, so that neither is left out as an id."""
        timeline = self._timeline()
        if not self._spec.series and (names := series_columns(self._dataset, timeline)):
            self._data["series"] = self._spec.series = names
            self._made.reasons.append(f"Rows share their times, so each {listing(names)} is a series.")
            timeline = self._timeline()
        if (time := timeline.time) and time.type != "date":
            self._data["time"] = self._spec.time = time.column

    def advise(self) -> Suggestion:
        columns = self._useful_columns()
        pictures = [each for each in columns if _is_picture(each, with_masks=self._task == "segmentation")]
        texts = [each for each in columns if each.type == "text"]
        if self._task == "forecasting":
            self._forecast(columns)
        elif pictures:
            self._pictures(pictures, [each for each in columns if len(each.shape) < 2])
        elif texts and len(texts) == len(columns) and self._task != "reconstruction":
            self._text()
        else:
            self._table(columns)
        return self._made

    def advise_from(self, start: Start) -> Suggestion:
        backbone, columns = start.backbone, self._useful_columns()
        picture = next((each for each in columns if each.type == "image"), None)
        if picture is None or self._task not in ("classification", "multilabel", "regression"):
            raise Refusal(
                f"{backbone.title} takes a column of pictures, and gives classes or numbers for each whole "
                "picture. Leave `backbone` out for other data and tasks."
            )
        reason = f"{backbone.title} has learnt from ImageNet and is frozen, so only its new head trains."
        self._use(backbone.name, reason, lr=HEAD_RATE, steps=160, epochs=range(2, 20), batch=32)
        self._data["inputs"] = {"image": [picture.name]}
        fitting = math.isqrt(MAX_PREPARED_BYTES // (3 * 4 * self._rows))
        side = int(np.clip(fitting // 32 * 32, PICTURE_SIDE, SIDE))
        self._made.graph = backbone.with_new_head(side)
        self._made.reasons += [
            f"Pictures are prepared as in its own training, at {side}×{side}"
            + ("." if side == SIDE else f": so many would take too much disk at {SIDE}×{SIDE}."),
            "To tune it further, unfreeze its last layers and lower the learning rate to about 0.0003.",
        ]
        if unused := [each.name for each in columns if each is not picture]:
            self._made.reasons.append(f"It has no Input for {listing(unused)}.")
        return self._made

    def _useful_columns(self) -> list[Column]:
        targets = listed(self._spec.target)
        barred = {self._dataset[name].name for name in (*targets, *self._spec.exclude)}
        given = Dataset([each for each in self._dataset.columns if each.name not in barred - {*targets}])
        # A forecast sees only the past, where nothing leaks.
        codes = ("id", "constant") if self._task == "forecasting" else ("id", "constant", "leak")
        for finding in findings(given, targets):
            useless = {*finding.columns} - {self._spec.time, *listed(self._spec.series)}
            rest = [each for each in given.columns if each.name not in barred | useless]
            if finding.code == "leak" and self._is_the_only_rule(useless, rest, finding.message):
                continue
            if finding.code in codes and useless and rest:
                barred |= useless
                cause, verb = finding.message.partition(". ")[0], "is" if len(useless) == 1 else "are"
                self._made.reasons.append(f"{cause}, so {listing(sorted(useless))} {verb} left out.")
        barred |= {each.name for each in self._dataset.columns if each.type == "mask"}
        self._data["exclude"] = [name for name in self._dataset.names if name in barred - {*targets}]
        return [each for each in self._dataset.columns if each.name not in barred]

    def _is_the_only_rule(self, names: set[str], rest: list[Column], cause: str) -> bool:
        """Whether the target is a formula or ranges of one number, with nothing else left to learn from."""
        is_table = all(each.type in ("number", "category", "date") for each in rest)
        if self._task == "regression" and len(names) > 1 and BY_WEIGHTS in cause and is_table:
            targets = columns_of(self._dataset, self._spec.target)
            quartiles = (in_quartiles(each) for each in targets if each.type == "number")
            return not any(classes_differ(each, Dataset([each, *rest])) for each in quartiles)
        if self._task != "classification" or len(names) != 1:
            return False
        (column,), (target,) = (
            columns_of(self._dataset, [*names]),
            columns_of(self._dataset, self._spec.target),
        )
        if (
            column.type != "number"
            or column.gaps
            or count_values(column.values, 3 * len(label_counts(target)))
        ):
            return False
        return is_table and not classes_differ(target, Dataset([target, *rest]))

    def _use(
        self, template: str, reason: str, *, lr: float, steps: int, epochs: range, batch: int = 64
    ) -> None:
        """Trains for about so many steps, within a range of epochs."""
        batch = min(batch, 1 << max(3, round(math.log2(self._rows / 16))))
        self._made.template = template
        self._made.reasons.insert(0, reason)
        self._made.job |= {
            "epochs": int(np.clip(math.ceil(steps * batch / self._rows), epochs.start, epochs.stop)),
            "batch_size": batch,
            "optimizer": {"type": "AdamW", "lr": lr},
            "schedule": {"type": "OneCycleLR"},
        }

    def _table(self, columns: list[Column]) -> None:
        if grids := [each for each in columns if len(each.shape) > 1]:
            self._arrays(grids[0])
        elif self._task == "reconstruction":
            self._use(
                "autoencoder",
                "An autoencoder learns what is usual in the rows.",
                lr=3e-3,
                steps=4000,
                epochs=range(3, 100),
            )
        else:
            batch = 64 if self._rows < 200_000 else 512
            self._use(
                "table-mlp",
                "A plain network suits rows of a table.",
                lr=3e-3,
                steps=8000,
                epochs=range(3, 40),
                batch=batch,
            )

    def _arrays(self, column: Column) -> None:
        if self._task == "reconstruction":
            self._use(
                "autoencoder",
                "An autoencoder learns what is usual in the arrays.",
                lr=3e-3,
                steps=4000,
                epochs=range(3, 100),
            )
            self._data["inputs"] = {"features": [column.name]}
        elif len(column.shape) == 2:
            reason = f"`{column.name}` is read as a sequence of steps, which an LSTM takes in turn."
            self._use("lstm-forecaster", reason, lr=3e-3, steps=3000, epochs=range(3, 30))
            self._data["inputs"] = {"series": [column.name]}
        else:
            raise Refusal(
                f"No template takes the arrays of `{column.name}` as they are. If they are pictures, "
                "change the column's type to image."
            )

    def _text(self) -> None:
        reason = "An average of word vectors is quick, and hard to beat on short texts."
        self._use("text-average", reason, lr=1e-2, steps=3000, epochs=range(3, 40))

    def _forecast(self, columns: list[Column]) -> None:
        timeline = self._timeline()
        if self._spec.horizon is None and timeline.is_dated:
            usual = _HORIZONS.get(round(timeline.fitted(timeline.steps(self._dataset))[0].step), 1)
            self._data["horizon"] = max(1, min(usual, series_length(self._dataset, timeline) // 6))
        self._data["exclude"] += [each.name for each in columns if each.type in ("text", "image")]
        reason = "An LSTM reads the latest rows, and is checked on the latest period."
        self._use("lstm-forecaster", reason, lr=3e-3, steps=3000, epochs=range(3, 20))
        self._made.job["clipping"] = {"max_norm": 1.0}
        ahead = self._data.get("horizon") or timeline.horizon
        times = listing(cell.column for cell in timeline.time_cells)
        order = f"by {times}" if timeline.time else "as in the file"
        rows = "the next row" if ahead == 1 else f"the next {ahead:,} rows"
        self._made.reasons.append(f"It forecasts {rows}, with the rows ordered {order}.")

    def _pictures(self, pictures: list[Column], others: list[Column]) -> None:
        first = pictures[0]
        inputs, side = {"image": [first.name]}, PICTURE_SIDE
        is_small = max(first.shape[-2:]) <= SMALL_PICTURE_SIDE and (
            first.shape[0] == 1 or len(first.shape) == 2
        )
        if self._task == "segmentation":
            self._use(
                "u-net",
                "A U-Net gives a class for every pixel.",
                lr=3e-3,
                steps=800,
                epochs=range(3, 60),
                batch=8,
            )
            side, self._made.job["augmentation"] = MASKED_PICTURE_SIDE, {"flip": "horizontal", "shift": 0.1}
        elif self._task == "reconstruction":
            self._use(
                "autoencoder",
                "An autoencoder learns what is usual in the pictures.",
                lr=1e-3,
                steps=4000,
                epochs=range(3, 100),
            )
            inputs, side = {"features": [first.name]}, SMALL_PICTURE_SIDE
        elif others:
            reason = "One branch looks at the picture, and another at the rest of the row."
            self._use("picture-and-table", reason, lr=3e-3, steps=1000, epochs=range(3, 30), batch=32)
            inputs["features"] = [each.name for each in others]
        elif is_small:
            self._use(
                "small-cnn",
                "A small CNN suits small grey pictures.",
                lr=3e-3,
                steps=3000,
                epochs=range(3, 20),
            )
        else:
            reason = (
                "A CNN suits photographs. Mirrored and shifted copies keep it from learning them by heart."
            )
            self._use("photo-cnn", reason, lr=3e-3, steps=1000, epochs=range(5, 30), batch=32)
            if self._task != "regression":  # A number may well say where something is.
                self._made.job["augmentation"] = {"flip": "horizontal", "shift": 0.125}
        self._data["inputs"] = inputs
        if unused := [
            each.name
            for each in (*pictures, *others)
            if all(each.name not in names for names in inputs.values())
        ]:
            self._made.reasons.append(f"The template has no Input for {listing(unused)}.")
        self._resize(next(iter(inputs)), first, side)

    def _resize(self, name: str, column: Column, longest: int) -> None:
        own = list(column.shape[-2:])
        if self._task == "segmentation":
            size = fitted_size(column.shape[-2:], longest, multiple=4)  # The U-Net halves them twice.
            settings: Json = {"resize": size}
        else:
            size = own if max(own) <= longest else [min(*own, longest)] * 2
            settings = {"resize": size[0], "crop": size[0]}
        if column.type == "image" and size != own:
            self._data["preprocess"] = {name: settings}
            self._made.reasons.append(f"Pictures are resized to {size[0]}×{size[1]}.")


def _is_picture(column: Column, *, with_masks: bool) -> bool:
    if column.type != "array":
        return column.type == "image"
    is_channels_first = len(column.shape) == 3 and column.shape[0] <= min(column.shape[1:])
    return is_channels_first and (with_masks or len(squeezed(column.shape[1:])) == 2)
