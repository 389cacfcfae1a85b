"""Predicts with trained weights, scores them, names them and downloads them."""

import io
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, overload

from layersmith.classes import Codes, padded_codes, restore_labels, with_codes
from layersmith.connection import Json, file_name, save
from layersmith.datasets import import_options, stored_dataset, upload
from layersmith.errors import LayersmithError, warn
from layersmith.inputs import Request, as_input, is_one_row, media_columns, requests_for
from layersmith.progress import showing
from layersmith.resources import UNFINISHED, Resource, deleted_if_refused, polls
from layersmith.scores import scores_html
from layersmith.targets import with_answers
from layersmith.uploads import upload_of
from layersmith.values import as_pandas, is_frame

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

PathLike = str | os.PathLike[str]

_FORMATS = {".onnx": "onnx-raw", ".safetensors": "safetensors", ".npz": "npz"}


class Evaluation(Resource):
    _ROUTE = _PAGE_ROUTE = "/evaluations"
    _SHOWN = ("split", "rows", "metrics")

    status: str
    split: str | None
    rows: int
    metrics: dict[str, float]
    intervals: dict[str, list[float]]
    baseline: Json | None
    warnings: list[str]

    def _repr_html_(self) -> str:
        title = f"Evaluation {self.id}, on {self.rows:,} rows of {self.json['dataset_name']}"
        return scores_html(title, self.url, self.metrics or {}, self.intervals, self.baseline)


class Checkpoint(Resource):
    """Trained weights, with the preprocessing that they were trained with. `Workbench.fit` returns one."""

    _ROUTE = _PAGE_ROUTE = "/checkpoints"
    _SHOWN = ("name", "model_id", "job_id")

    model_id: int
    job_id: int | None
    epoch: int | None
    metrics: dict[str, float]
    intervals: dict[str, list[float]]
    threshold: float | None

    @property
    def name(self) -> str | None:
        """Returns its name. Assigning one takes it from any checkpoint that has it, and None clears it."""
        name: str | None = self.json["name"]
        return name

    @name.setter
    def name(self, name: str | None) -> None:
        try:
            self.rename(name)
        except LayersmithError as refusal:
            if refusal.status != 409:
                raise
            self.rename(name, move=True)
            with showing(self._connection) as view:
                view.tell(f"`{name}` was another checkpoint's name. Its history can move it back: {self.url}")

    def rename(self, name: str | None, *, move: bool = False) -> None:
        """Names it. A name that another checkpoint has is refused, unless `move` is set."""
        self.json = self._connection.request("PATCH", self._path, {"name": name, "move": move})

    @cached_property
    def signature(self) -> Json:
        """Returns the columns that a row needs, and what is predicted."""
        return dict(self._connection.get(f"{self._path}/signature"))

    @cached_property
    def _codes(self) -> Codes:
        return padded_codes(self.signature)

    def refresh(self) -> Self:
        vars(self).pop("signature", None)  # It has the threshold, which can be changed.
        return super().refresh()

    @overload
    def predict(self, data: Sequence[Mapping[str, Any]] | PathLike, **options: Any) -> list[Json]: ...
    @overload
    def predict(self, data: Any, **options: Any) -> Any: ...
    def predict(self, data: Any, **options: Any) -> Any:
        """Returns a DataFrame for a DataFrame, a prediction for one row, and else a list of predictions.

        `options` are the route's, such as `threshold`.
        """
        if is_frame(data := as_input(data, self.signature)):
            from layersmith.frame_predictions import predict_frame

            return predict_frame(self, data, options)
        predictions = self._predictions(data, options)
        restore_labels(predictions, self.signature)
        return predictions[0] if is_one_row(data) else predictions

    def _predictions(self, data: Any, options: Json) -> list[Json]:
        """Returns the predictions as the server writes them, in which every class is a string."""
        predictions = []
        for files, fields in self._requests(data):
            reply = self._connection.request("POST", f"{self._path}/predict", fields | options, files=files)
            warn(reply["warnings"])
            for name, prediction in zip(reply.get("files") or (), reply["predictions"], strict=False):
                prediction["file"] = name
            predictions += reply["predictions"]
        return predictions

    def _requests(self, data: Any) -> Iterator[Request]:
        data = self._as_trained([data] if is_one_row(data) else data)
        return requests_for(data, self.signature, self._connection)

    def _as_trained(self, data: Any) -> Any:
        """Returns data whose numbers are the model's codes, and whose strings the files that it reads."""
        if is_frame(data) and (media := media_columns(self.signature)):
            from layersmith.frames import with_paths

            data = with_paths(data, media)
        return with_codes(data, self._codes)

    def predict_file(self, data: Any, out: PathLike, **options: Any) -> Path:
        """Saves a table with its predictions added, in its own format, or a CSV for images or sounds."""
        route, fields = f"{self._path}/predict", options | {"download": True}
        out = Path(out).expanduser()
        with upload_of(data) as (files, _):
            if out.exists() and any(map(out.samefile, files)):
                raise ValueError(f"The predictions would overwrite `{out}`, which they are made from.")
            with self._connection.stream("POST", route, fields, files=files) as reply:
                return save(reply, out)

    def embed(self, data: Any, *, layer: str | None = None, **options: Any) -> "NDArray[np.float32]":
        """Returns a vector for each row: what the head reads, or the output of `layer`."""
        import numpy as np

        data, parts = as_input(data, self.signature), []
        for files, fields in self._requests(data):
            fields |= options | {"layer": layer, "format": "npy"}
            with self._connection.stream("POST", f"{self._path}/embed", fields, files=files) as reply:
                parts.append(np.load(io.BytesIO(reply.read())))
        vectors: NDArray[np.float32] = np.concatenate(parts) if parts else np.empty((0, 0), np.float32)
        return vectors[0] if is_one_row(data) else vectors

    def generate(self, prompt: str = "", **options: Any) -> str:
        """Returns the text that follows. `options` are `length`, `temperature`, `top_k` and `seed`."""
        reply = self._connection.post(f"{self._path}/generate", {"prompt": prompt, **options})
        warn(reply["warnings"])
        return str(reply["text"])

    def evaluate(self, data: Any = None, target: Any = None, **options: Any) -> Evaluation:
        """Scores it on rows that it never learnt from: those of `data`, or else of its own dataset.

        `target` holds the true values, if `data` does not. `options` are `split`, `threshold`, `batch_size`
        and those of an import.
        """
        with self._scoring(data, target, options) as body:
            reply = self._connection.post("/evaluations", body | {"checkpoint_id": self.id})
        evaluation = Evaluation(self._connection, reply)
        with showing(self._connection) as view:
            for _ in evaluation._while(*UNFINISHED):
                view.update("Evaluating", evaluation.json["progress"])
        if evaluation.status != "succeeded":
            raise LayersmithError(evaluation.json["error"])
        warn(evaluation.warnings)
        return evaluation

    def quantize(self, data: Any = None, target: Any = None, **options: Any) -> Json:
        """Makes the int8 variant, and returns its size, speed and scores beside the original's.

        It is scored as by `evaluate`. Then `download(path, "onnx-int8")` saves it.
        """
        route = f"{self._path}/int8"
        with self._scoring(data, target, options) as body:
            variant = self._connection.post(route, body)
        with showing(self._connection) as view:
            for _ in polls():
                if variant["status"] not in UNFINISHED:
                    break
                view.update("Making the int8 variant", variant["progress"])
                variant = self._connection.get(route)
        if variant["status"] != "succeeded":
            raise LayersmithError(variant["error"] or "The int8 variant was cancelled.")
        warn(variant["comparison"]["warnings"])
        return dict(variant["comparison"])

    def download(self, path: PathLike = ".", format: str | None = None) -> Path:
        """Saves it as a file, or into a folder. The format follows from the ending, unless it is given.

        `.onnx` is `onnx-raw`, which takes raw input. `format="onnx"` gives the network alone.
        """
        path = Path(path).expanduser()
        suffix = "" if path.is_dir() else path.suffix.lower()
        if not (format := format or _FORMATS.get(suffix or ".safetensors")):
            raise ValueError(
                f"`{path.name}` does not tell the format. End it in {', '.join(_FORMATS)}, "
                'or give one, such as `format="pytorch"` or `format="web-demo"`.'
            )
        with self._connection.stream("GET", f"{self._path}/download", query={"format": format}) as reply:
            if file_name(reply).endswith(".zip") and suffix in _FORMATS:
                raise LayersmithError(
                    f"As `{format}`, this model is a zip of several files. "
                    f'Save it with `download("{path.stem}.zip", format="{format}")`.'
                )
            return save(reply, path)

    @contextmanager
    def _scoring(self, data: Any, target: Any, options: Json) -> Iterator[Json]:
        """Yields the fields of a request to score it. A refusal deletes what was stored for it."""
        if data is None:
            if self.signature["dataset_id"] is None:
                raise LayersmithError(
                    "This checkpoint was not trained here, so give the data to score it on."
                )
            yield {"dataset_id": self.signature["dataset_id"], **options}
            return
        reading = import_options(options, data)
        data = as_pandas(data) if target is None else with_answers(data, target, self.signature)
        with deleted_if_refused() as made:
            if not (dataset := stored_dataset(self._connection, data)):
                # A DataFrame's strings are read as in training, whatever its import says of them.
                tells = not is_frame(data)
                made.append(dataset := upload(self._connection, self._as_trained(data), reading, tells=tells))
            yield {"dataset_id": dataset.id, **options}

    def _repr_html_(self) -> str:
        title = f"Checkpoint {self.name or self.id}"
        held_out = {name: value for name, value in self.metrics.items() if name.startswith("val_")}
        return scores_html(title, self.url, held_out or self.metrics, self.intervals, None)
