"""Explains one prediction, by whichever methods suit what the model reads."""

from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from app.common.schema import Id, Strict, Threshold
from app.data.dataset import Dataset
from app.errors import Refusal
from app.inference.explaining.columns import explain_columns
from app.inference.explaining.grad_cam import explain_images
from app.inference.explaining.subject import Subject, choose_label
from app.inference.explaining.words import explain_texts
from app.inference.held_out import open_dataset
from app.inference.predicting import Model
from app.learning.preprocessing import Preprocessing
from app.learning.runtime import warnings_for
from app.learning.samples import Samples
from engine.errors import suggest


class ExplainRequest(Strict):
    """A request to explain gives either `rows`, or `dataset_id` and `row`."""

    rows: list[dict[str, Any]] | None = Field(
        None, min_length=1, description="One raw row, or the history of one series."
    )
    dataset_id: Id | None = Field(
        None, description="Holds `row`, and the rows that columns are compared with. By default training's."
    )
    row: Id | None = Field(None, description="From 0. Of a forecast, the last row of the history.")
    output: str | None = Field(None, description="The head to explain; by default the first.")
    label: str | None = Field(None, description="The class or value to explain; by default the predicted.")
    layer: str | None = Field(None, description="The path of the layer for Grad-CAM.")
    layers: list[str] = Field(default_factory=list, description="Paths of layers whose activations to add.")
    threshold: Threshold = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.rows is None) == (self.row is None) or (self.rows is None and self.dataset_id is None):
            raise ValueError("Send either `rows`, or `dataset_id` and `row`.")
        return self


def explain(model: Model, asked: ExplainRequest, folder: Path | None) -> dict[str, Any]:
    return explain_sample(model, asked, open_dataset(model.recipe, folder) if folder else None)


def explain_sample(model: Model, asked: ExplainRequest, dataset: Dataset | None) -> dict[str, Any]:
    """Explains a sample. `dataset` holds the `row`, and the rows that its columns are compared with."""
    preprocessing = model.preprocessing(asked.threshold)
    sample, output = _sample(model, asked, dataset), _output(preprocessing, asked.output)
    predicted, target = model.predict(preprocessing, sample, asked.layers), preprocessing.targets[output]
    (prediction,) = predicted["predictions"]
    result = {
        "prediction": prediction,
        "output": output,
        "activations": {path: batch[0] for path, batch in predicted["activations"].items()},
    }
    if target.why_unexplained:
        nothing: dict[str, Any] = {"label": None, "labels": [], "pictures": [], "texts": [], "columns": []}
        return result | nothing | {"warnings": [target.why_unexplained]}
    label = choose_label(target, prediction[output] if preprocessing.has_heads else prediction, asked.label)
    subject = Subject(model, preprocessing, sample, output, label)
    parts = {
        "pictures": explain_images(subject, asked.layer),
        "texts": explain_texts(subject),
        "columns": explain_columns(subject, dataset),
    }
    return result | {
        "label": label,
        "labels": list(target.output_names),
        **{name: found for name, (found, _) in parts.items()},
        "warnings": warnings_for(preprocessing, sample)
        + [warning for _, warnings in parts.values() for warning in warnings],
    }


def _output(preprocessing: Preprocessing, asked: str | None) -> str:
    targets = preprocessing.targets
    if asked is not None and asked not in targets:
        raise Refusal(f"The model has no output `{asked}`. {suggest(asked, targets)}")
    return asked or min(targets, key=lambda name: bool(targets[name].why_unexplained))


def _sample(model: Model, asked: ExplainRequest, dataset: Dataset | None) -> Samples:
    timeline = model.preprocessing(None).timeline
    if dataset is None or asked.row is None:
        samples = model.samples(asked.rows or [])
        if len(samples) > 1:
            raise Refusal(
                f"Explain one {'series' if timeline else 'row'} at a time: `rows` has {len(samples):,}."
            )
        return samples
    if asked.row >= len(dataset):
        raise Refusal(f"The dataset has no row {asked.row:,}: its {len(dataset):,} rows count from 0.")
    if timeline is None:
        return Samples(dataset, np.array([asked.row]))
    windows = timeline.windows(dataset)
    if not len(ending_there := windows[windows.rows == asked.row]):
        raise Refusal(
            f"A forecast needs {timeline.scored_history}, and its series has fewer up to row "
            f"{asked.row:,}. Choose a later row."
        )
    return ending_there
