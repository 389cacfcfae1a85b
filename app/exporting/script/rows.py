"""Predicts from raw input with the model beside this file, and prints JSON.

    pip install torch safetensors numpy pillow
    python predict.py rows.csv             or .tsv, .json, .jsonl or .npz, with the columns of training
    python predict.py cat.jpg dog.png      for a model of one picture
    python predict.py --text "Some words"  for a model of one text; a .txt file has one on each line

With `--onnx model.onnx` it runs the ONNX download, and needs onnxruntime in place of torch and safetensors.

In Python, `Predictor().predict([{"column": value}])` does the same. `Predictor` is at the end of this file,
after the preprocessing that the model was trained with. All names and figures are in model.safetensors.
"""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from app.data.dataset import GapRules
from app.errors import Refusal
from app.exporting.script.network import OnnxNetwork, TorchNetwork, answer
from app.exporting.script.reading import lone_column, read_rows, revived
from app.jobs.metrics import batch_size_for
from app.learning.preprocessing import Preprocessing
from app.learning.raw import rows_from_json


class Predictor:
    def __init__(self, onnx: str | Path | None = None) -> None:
        self.network = TorchNetwork() if onnx is None else OnnxNetwork(onnx)
        self.preprocessing: Preprocessing = revived(Preprocessing, self.network.description["preprocessing"])

    def predict(self, rows: Sequence[Mapping[str, Any]], threshold: float | None = None) -> dict[str, Any]:
        """A gap is None, and a picture is {"base64": its file}. A forecast takes the rows of a history."""
        if not rows:
            raise Refusal("There is nothing to predict. Give a file or a text.")
        if threshold is not None and not 0 < threshold < 1:
            raise Refusal("`threshold` must lie between 0 and 1.")
        preprocessing = self.preprocessing.with_threshold(threshold)
        samples = preprocessing.to_predict(rows_from_json(rows, preprocessing.cells()))
        predictions, size = [], batch_size_for(preprocessing)
        for start in range(0, len(samples), size):
            batch = samples[start : start + size]
            inputs = {name: each[np.arange(len(batch))] for name, each in preprocessing.encode(batch).items()}
            predictions += preprocessing.decode(self.network.run(inputs), batch)
        warnings = preprocessing.warnings(samples)
        return {"predictions": predictions, "warnings": warnings}


def main() -> dict[str, Any]:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--text", action="append", default=[])
    parser.add_argument("--threshold", type=float, help="for two classes, or for multilabel")
    parser.add_argument(
        "--onnx", type=Path, help="the checkpoint's ONNX download, to run in place of PyTorch"
    )
    asked = parser.parse_args()
    predictor = Predictor(asked.onnx)
    cells, rules = predictor.preprocessing.cells(), predictor.network.description.get("gap_rules", {})
    rows = [row for path in asked.files for row in read_rows(path, cells, revived(GapRules, rules))]
    rows += [{lone_column(cells, "text", "--text"): text} for text in asked.text]
    return predictor.predict(rows, asked.threshold)


if __name__ == "__main__":
    answer(main)
