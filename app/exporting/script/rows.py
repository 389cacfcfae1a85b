"""Implements `predict.py` for a model that takes raw input."""

import argparse
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.data.dataset import MissingRules, Spelling
from app.errors import Refusal
from app.exporting.script.network import OnnxNetwork, TorchNetwork, print_result
from app.exporting.script.reading import from_json, lone_column, read_rows
from app.exporting.script.tables import ScriptOptions, add_table_options
from app.learning.preprocessing import Preprocessing
from app.learning.raw import InputReader
from app.learning.runtime import Arrays, run_in_blocks, warnings_for
from app.learning.writing import SEEDS, Sampling
from engine.train.examples import Examples
from engine.train.generation.sampling import sample_tokens

_SAMPLING = {"length": int, "temperature": float, "top_k": int, "seed": int}


class Predictor:
    def __init__(self, onnx: str | Path | None = None) -> None:
        self.network = TorchNetwork() if onnx is None else OnnxNetwork(onnx)
        stored = self.network.description
        self.preprocessing: Preprocessing = from_json(Preprocessing, stored["preprocessing"])
        self.reader = InputReader(
            self.preprocessing,
            rules=from_json(MissingRules, stored.get("gap_rules", {})),
            spellings=from_json(dict[str, Spelling], stored.get("spellings", {})),
        )

    def predict(
        self,
        rows: Sequence[Mapping[str, Any]],
        threshold: float | None = None,
        place: Callable[[int], str] = "rows[{}]".format,
    ) -> dict[str, Any]:
        """Predicts rows, or a history. A missing value is None, and an image is {"base64": its file}."""
        if not rows:
            raise Refusal("There is nothing to predict. Give a file or a text.")
        if threshold is not None and not 0 < threshold < 1:
            raise Refusal("`threshold` must lie between 0 and 1.")
        preprocessing = self.preprocessing.with_threshold(threshold)
        samples = preprocessing.to_predict(self.reader.rows(rows, place=place))
        blocks = run_in_blocks(preprocessing, samples, self._run)
        predictions = [each for some, outputs in blocks for each in preprocessing.decode(outputs, some)]
        return {"predictions": predictions, "warnings": warnings_for(preprocessing, samples)}

    def embed(
        self, rows: Sequence[Mapping[str, Any]], place: Callable[[int], str] = "rows[{}]".format
    ) -> dict[str, Any]:
        """Returns for each row the vector that the model's EmbeddingOutput marks."""
        layers = self.network.description["graph"]["layers"]
        layer = next((each["name"] for each in layers if each["type"] == "EmbeddingOutput"), "")
        if layer not in self.network.ports["outputs"]:
            raise Refusal(
                "Only a model with an EmbeddingOutput, trained without folds, exports its embedding."
            )
        if not rows:
            raise Refusal("There is nothing to embed. Give a file or a text.")
        samples = self.preprocessing.to_predict(self.reader.rows(rows, place=place))
        blocks = run_in_blocks(self.preprocessing, samples, self._run)
        vectors = [each.ravel().tolist() for _, outputs in blocks for each in outputs[layer]]
        return {"layer": layer, "embeddings": vectors, "warnings": warnings_for(self.preprocessing, samples)}

    def generate(self, prompt: str = "", **settings: Any) -> dict[str, Any]:
        """Continues a text with a language model. It takes `length`, `temperature`, `top_k` and `seed`."""
        writer, sampling = self.preprocessing.writer(), Sampling(**settings)
        if sampling.seed is None:
            sampling = replace(sampling, seed=secrets.randbelow(SEEDS))
        if sampling.length < 1:
            raise Refusal("`length` must be 1 or more.")
        (source,), (output,) = self.preprocessing.inputs, self.preprocessing.targets

        def next_logits(window: list[int]) -> NDArray[Any]:
            padded = [*window, *[writer.end] * (writer.context - len(window))]
            return np.asarray(self.network.run({source: [padded]})[output][0, len(window) - 1])

        parts = writer.write(partial(sample_tokens, next_logits, writer.context), prompt, sampling)
        return writer.reply(prompt, sampling, list(parts))

    def _run(self, examples: Examples, batch_size: int) -> Arrays:
        rows = examples.row_numbers()
        results = [
            self.network.run({name: values[batch] for name, values in examples.inputs.items()})
            for batch in np.split(rows, range(batch_size, len(rows), batch_size))
        ]
        return {name: np.concatenate([each[name] for each in results]) for name in results[0]}


def main(usage: str) -> None:
    parser = argparse.ArgumentParser(description=usage, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--text", action="append", default=[])
    parser.add_argument("--threshold", type=float, help="for two classes, multilabel or boxes")
    parser.add_argument("--embed", action="store_true", help="print embeddings in place of predictions")
    parser.add_argument("--decimal", choices=(".", ","), help="the files' decimal mark; else training's")
    parser.add_argument(
        "--onnx", type=Path, help="the checkpoint's ONNX download, to run in place of PyTorch"
    )
    parser.add_argument("--prompt", help="a text for a language model to continue; it may be empty")
    for name, kind in _SAMPLING.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=kind, help="with --prompt")
    add_table_options(parser)
    asked = parser.parse_args()
    print_result(lambda: _predict(asked))


def _predict(asked: argparse.Namespace) -> dict[str, Any]:
    predictor = Predictor(asked.onnx)
    if asked.prompt is not None:
        given = {name: value for name in _SAMPLING if (value := getattr(asked, name)) is not None}
        return predictor.generate(asked.prompt, **given)
    files = [read_rows(path, ScriptOptions.of(asked), predictor.preprocessing) for path in asked.files]
    # The rows are read together, and semicolons in any file put the decimal mark in doubt.
    separator = ";" if any(file.separator == ";" for file in files) else None
    predictor.reader = replace(predictor.reader, decimal=asked.decimal, separator=separator)
    rows = [row for file in files for row in file.rows]
    rows += [{lone_column(predictor.preprocessing, "text", "--text"): text} for text in asked.text]
    # Among several files, such as images, one that is a single row is best known by its name.
    pairs = zip(asked.files, files, strict=True)
    names = [
        path.name if len(files) > 1 and len(file.rows) == 1 else "" for path, file in pairs for _ in file.rows
    ]
    names += [""] * len(asked.text)

    def place(row: int) -> str:
        return names[row] or f"rows[{row}]"

    result = predictor.embed(rows, place) if asked.embed else predictor.predict(rows, asked.threshold, place)
    return result | {"warnings": [*(text for file in files for text in file.warnings), *result["warnings"]]}
