"""These routes show an evaluation's results. Until it has succeeded, each of them answers 409."""

from typing import Annotated, Any, Literal

import numpy as np
from fastapi import Depends, Query, Response
from pydantic import Field

from app.api.common import Bench, Page, Paging, PathId, Reply, TextFields, router_for
from app.api.profiles import Histogram
from app.common.schema import Threshold
from app.data.images import file_of
from app.evaluations.curves import class_scores, confusion_cells, curves
from app.evaluations.reliability import reliability
from app.evaluations.results import Results
from app.learning.tasks.views.base import MAX_ARRAY_VALUES, SampleFilter

router = router_for("evaluations")

_OF_ONE = "/evaluations/{evaluation_id}"


def _open(bench: Bench, evaluation_id: PathId) -> Results:
    return bench.evaluator.results(evaluation_id)


Opened = Annotated[Results, Depends(_open)]


class OfHead(TextFields):
    output: str | None = Field(None, description="Which head; by default the first.")


class AtThreshold(OfHead):
    threshold: Threshold = None


class ClassQuery(AtThreshold, Paging):
    limit: int = Field(1000, ge=0, le=100_000)


class CurveQuery(OfHead):
    label: str | None = Field(None, description="By default the positive class, or else the first.")
    points: int = Field(500, ge=2, le=100_000)


class ReliabilityQuery(OfHead):
    label: str | None = Field(
        None, description="By default the positive class, each row's likeliest of more, or all the labels."
    )
    bins: int = Field(10, ge=1, le=100)


class AnswerQuery(AtThreshold, Paging):
    actual: str | None = Field(None, description="Only rows that have this class or label.")
    predicted: str | None = Field(None, description="Only rows that were given it.")
    not_actual: str | None = None
    not_predicted: str | None = None
    wrong: bool | None = Field(None, description="Only the mistakes, or only the rest.")
    order: Literal["worst", "best", "dataset"] = "worst"


class OfColumn(OfHead):
    column: str | None = Field(None, description="By default the first that is predicted.")
    ahead: int = Field(1, ge=1, description="Which step of a forecast.")


class ResidualQuery(OfColumn):
    points: int = Field(2000, ge=1, le=100_000)


class ForecastQuery(OfColumn, Paging):
    series: int = Field(0, ge=0, description="A place in the reply's `series`.")


class SeriesQuery(OfHead, Paging):
    column: str | None = Field(None, description="By default the first that is predicted.")


class DrawingQuery(OfHead):
    kind: Literal["predicted", "actual", "difference"] = "predicted"
    size: int = Field(256, ge=1, le=2048, description="The most pixels a side. Nothing is enlarged.")


class ClassScores(Reply):
    """Counts are of rows or, for masks, of pixels, or of boxes. A ratio with nothing to divide by is 0."""

    label: str
    actual: int
    predicted: int
    correct: int
    precision: float
    recall: float
    f1: float
    iou: float
    ap50: float | None = Field(None, description="For boxes: the AP at an IoU of 0.5. Null with no true box.")
    ap: float | None = Field(None, description="The mean AP at IoUs from 0.5 to 0.95.")
    missed: int | None = Field(None, description="True boxes that no predicted one finds.")
    false: int | None = Field(None, description="Predicted boxes that find no true one.")


class Confusion(Reply):
    classes: list[str]
    cells: list[tuple[int, int, int]] = Field(
        description="The places in `classes` of the actual and the predicted class, then the count. "
        "The fullest come first, and empty ones are left out."
    )


class CurvePoint(Reply):
    threshold: float
    true_positives: int
    false_positives: int
    precision: float
    recall: float
    false_positive_rate: float


class Curves(Reply):
    label: str
    positives: int
    negatives: int
    auc: float | None = Field(description="Null unless there are both positives and negatives.")
    average_precision: float | None
    points: list[CurvePoint] = Field(description="At each probability that occurs, highest first; thinned.")
    steps: list[CurvePoint] = Field(description="At the thresholds 0, 0.01 and so on to 1.")


class ReliabilityBin(Reply):
    low: float
    high: float
    count: int
    probability: float = Field(description="The mean of the probabilities that are in it.")
    share: float = Field(description="How many of those came true.")


class Reliability(Reply):
    label: str | None = Field(description="Null for each row's likeliest class, or for all the labels.")
    expected_calibration_error: float = Field(description="The bins' mean gap between the two, by `count`.")
    bins: list[ReliabilityBin] = Field(description="Of equal width. Empty ones are left out.")


class Origin(Reply):
    file: str | None = Field(description="Its table. Null for arrays, image folders and datasets of 0.1.0.")
    unit: str = Field(description="What the file calls a row: line, row or record.")
    number: int = Field(
        description="As an editor or a spreadsheet numbers it. With no `file`, from 1 in its split."
    )
    split: str | None = Field(description="If the dataset has several.")
    image: str | None = Field(description="The file name of its image or sound.")


class DatasetRow(Reply):
    row: int = Field(description="In the dataset, from 0. For a forecast, the last row of its history.")
    origin: Origin = Field(description="Where it is in the files that were uploaded.")
    cells: dict[str, Any] = Field(
        description=f"An image is its `row`, and an array is cut to {MAX_ARRAY_VALUES} values."
    )


class EvaluatedBox(Reply):
    label: str
    box: list[float] = Field(description="x0, y0, x1, y1, in the image's own pixels.")
    score: float | None = Field(None, description="Of a predicted box.")
    outcome: Literal["found", "missed", "false", "ignored"] = Field(
        description="At an IoU of 0.5. Crowds, difficult objects and the boxes within them are ignored."
    )


class ScoredToken(Reply):
    text: str = Field(description="Empty for the end of a document.")
    loss: float = Field(description="In nats.")


class EvaluatedRow(DatasetRow):
    error: float = Field(description="What `order` goes by.")
    actual: str | list[str] | list[float | None] | None = Field(
        None, description="A class, some labels, or a number for each column, step by step."
    )
    predicted: str | list[str] | list[float] | None = None
    low: list[float] | None = Field(None, description="With `high`, the 80% interval of each number.")
    high: list[float] | None = None
    wrong: bool | None = None
    probabilities: dict[str, float] | None = Field(None, description="The likeliest, and the actual.")
    history: list[float | None] | None = Field(None, description="A forecast's window, laid out as `actual`.")
    times: list[str] | list[float] | None = Field(None, description="Of the window, then of the horizon.")
    reconstruction: dict[str, Any] | None = Field(None, description="By column, unless it is an image.")
    actual_boxes: list[EvaluatedBox] | None = None
    predicted_boxes: list[EvaluatedBox] | None = Field(
        None, description="From the threshold on, the best first."
    )
    image_size: list[int] | None = Field(None, description="The width and height that boxes refer to.")
    tokens: list[ScoredToken] | None = Field(None, description="Of a passage, which begins in this row.")


class ResidualPoint(Reply):
    row: int
    actual: float
    predicted: float


class IntervalCoverage(Reply):
    """Counts the rows whose actual value is within their 80% interval, below it and above it."""

    held: int
    below: int
    above: int
    mean_width: float


class Residuals(Reply):
    """A residual is the actual value less the predicted. All but `points` is of every row."""

    column: str
    metrics: dict[str, float]
    mean: float
    histogram: Histogram
    interval: IntervalCoverage | None = Field(None, description="If a regression's checkpoint has one.")
    points: list[ResidualPoint] = Field(description="Of more rows than fit: the worst, and a random sample.")


class Moment(Reply):
    time: str | float = Field(description="A date, a number or, with no time column, the row.")
    actual: float | None
    predicted: float | None = Field(description="What was forecast for it, `ahead` steps earlier.")
    low: float | None = Field(None, description="With `high`, that forecast's 80% band.")
    high: float | None = None
    row: int | None = Field(description="The row that it was forecast from.")


class Forecasts(Page[Moment]):
    series: list[dict[str, str]] = Field(description="The first 1,000 that were evaluated.")


class SeriesScores(Reply):
    series: dict[str, str]
    origins: int = Field(description="The rows that it was forecast from.")
    metrics: dict[str, float]
    baseline: dict[str, float]
    coverage: float | None = Field(description="The share of its actual values that lie in the band.")


@router.get(f"{_OF_ONE}/classes", response_model=Page[ClassScores], response_model_exclude_unset=True)
def list_class_scores(results: Opened, query: Annotated[ClassQuery, Query()]) -> Any:
    head = results.head(query.output, query.threshold)
    scores = zip(class_scores(head.classes, head.counts()), head.class_details(), strict=True)
    return query.paginate([counted | details for counted, details in scores])


@router.get(f"{_OF_ONE}/confusion", response_model=Confusion)
def get_confusion(results: Opened, query: Annotated[AtThreshold, Query()]) -> Any:
    head = results.head(query.output, query.threshold)
    return {"classes": head.classes, "cells": confusion_cells(head.confusion())}


@router.get(f"{_OF_ONE}/curves", response_model=Curves)
def get_curves(results: Opened, query: Annotated[CurveQuery, Query()]) -> Any:
    """Returns the ROC and precision-recall curves of one class against the rest."""
    label, is_positive, odds = results.head(query.output).scores(query.label)
    return {"label": label, **curves(is_positive, odds, query.points)}


@router.get(f"{_OF_ONE}/reliability", response_model=Reliability)
def get_reliability(results: Opened, query: Annotated[ReliabilityQuery, Query()]) -> Any:
    """Returns how often predictions came true, by the probability that they were given."""
    label, parts = results.head(query.output).probabilities(query.label)
    return {"label": label, **reliability(parts, query.bins)}


@router.get(f"{_OF_ONE}/rows", response_model=Page[EvaluatedRow], response_model_exclude_unset=True)
def list_evaluated_rows(results: Opened, query: Annotated[AnswerQuery, Query()]) -> Any:
    """Lists rows. `actual` with `predicted` picks a confusion cell, and `wrong=true` the worst mistakes."""
    head = results.head(query.output, query.threshold)
    places = head.ranked(SampleFilter(**query.model_dump(include=set(vars(SampleFilter())))))
    if query.order != "worst":
        places = (
            places[::-1] if query.order == "best" else places[np.lexsort((places, head.samples[places].rows))]
        )
    return {"items": head.listed(places[query.offset : query.offset + query.limit]), "total": len(places)}


@router.get(f"{_OF_ONE}/rows/{{row}}", response_model=EvaluatedRow, response_model_exclude_unset=True)
def get_evaluated_row(results: Opened, row: PathId, query: Annotated[AtThreshold, Query()]) -> Any:
    head = results.head(query.output, query.threshold)
    return head.listed(np.array([head.place_of(row)]))[0]


@router.get(f"{_OF_ONE}/residuals", response_model=Residuals)
def get_residuals(results: Opened, query: Annotated[ResidualQuery, Query()]) -> Any:
    return results.head(query.output).residuals(query.column, query.ahead, query.points)


@router.get(f"{_OF_ONE}/forecasts", response_model=Forecasts)
def list_forecasts(results: Opened, query: Annotated[ForecastQuery, Query()]) -> Any:
    """Lists one series' forecasts, the earliest first, after some of its history."""
    head = results.head(query.output)
    return head.forecasts(query.column, query.series, query.ahead, query.offset, query.limit)


@router.get(f"{_OF_ONE}/series", response_model=Page[SeriesScores])
def list_series_scores(results: Opened, query: Annotated[SeriesQuery, Query()]) -> Any:
    """Lists a forecast's scores for each series, in the order that `forecasts` numbers them."""
    return results.head(query.output).series_scores(query.column, query.offset, query.limit)


@router.get(
    f"{_OF_ONE}/pictures/{{row}}", response_class=Response, responses={200: {"content": {"image/png": {}}}}
)
def draw_evaluated_row(results: Opened, row: PathId, query: Annotated[DrawingQuery, Query()]) -> Response:
    """Draws a mask over its image, or a reconstruction. `difference` shows where it is wrong."""
    head = results.head(query.output)
    file = file_of(head.image(head.place_of(row), query.kind, query.size))
    return Response(file, media_type="image/png", headers={"Cache-Control": "private, max-age=60"})
