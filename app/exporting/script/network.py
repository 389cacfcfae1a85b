"""Runs the model that lies beside the script, or its ONNX file."""

import json
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from app.errors import Refusal
from engine.errors import EngineError

WEIGHTS = Path(__file__).parents[4] / "model.safetensors"  # beside the package that a download has this in


class Network(ABC):
    """Runs an exported model. Each kind imports its own runtime, so the other need not be installed."""

    description: dict[str, Any]
    ports: dict[str, Any]

    @abstractmethod
    def forward(self, batches: list[NDArray[Any]]) -> list[NDArray[Any]]: ...

    def run(self, inputs: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
        """Returns a batch for each output, given a batch for each Input."""
        batches = [np.array(inputs[name], dtype) for name, dtype in self.ports["inputs"].items()]
        for name, batch in zip(self.ports["inputs"], batches, strict=True):
            if [*batch.shape[1:]] != (shape := self.ports["shapes"][name]):
                raise Refusal(
                    f"`{name}` must be a list of samples, each of shape {shape}, not {batch.shape}."
                )
        outputs = self.forward(batches)
        if not all(np.isfinite(values).all() for values in (*batches, *outputs)):
            raise Refusal("The outputs overflow on this input. Is it on the scale of the training data?")
        return dict(zip(self.ports["outputs"], outputs, strict=True))


class TorchNetwork(Network):
    def __init__(self) -> None:
        from model import Model  # type: ignore[import-not-found]
        from safetensors import safe_open
        from safetensors.torch import load_file

        with safe_open(WEIGHTS, "pt") as file:
            self.description, self.ports = (
                json.loads(file.metadata()[key]) for key in ("layersmith", "ports")
            )
        self.module = Model().eval()
        self.module.load_state_dict(load_file(WEIGHTS), strict=True)

    def forward(self, batches: list[NDArray[Any]]) -> list[NDArray[Any]]:
        import torch

        try:
            with torch.no_grad():
                result = self.module(*map(torch.from_numpy, batches))
        except (IndexError, RuntimeError) as error:
            raise Refusal(f"The model cannot take this input: {error}") from error
        return [each.numpy() for each in (result if isinstance(result, tuple) else [result])]


class OnnxNetwork(Network):
    def __init__(self, path: str | Path) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Or it reports each model to its makers.
        import onnxruntime

        try:
            self.session = onnxruntime.InferenceSession(str(path))
        except Exception as error:  # Its errors have no base of their own.
            raise Refusal(f"{path} cannot be read: {error}") from error
        self.description = json.loads(
            self.session.get_modelmeta().custom_metadata_map.get("layersmith", "{}")
        )
        if not self.description.get("preprocessing"):
            raise Refusal(
                f"{path} has no preprocessing. Download this checkpoint's ONNX file from Layersmith."
            )
        inputs = self.session.get_inputs()
        self.ports = {
            "inputs": {each.name: "int64" if "int64" in each.type else "float32" for each in inputs},
            "shapes": {each.name: each.shape[1:] for each in inputs},
            "outputs": [each.name for each in self.session.get_outputs()],
        }

    def forward(self, batches: list[NDArray[Any]]) -> list[NDArray[Any]]:
        return list(self.session.run(None, dict(zip(self.ports["inputs"], batches, strict=True))))


def read_arrays(path: Path) -> dict[str, Any]:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
        return {name: arrays[name].tolist() for name in arrays}


@contextmanager
def refusing_unreadable(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, BadZipFile) as error:
        raise Refusal(f"{path} cannot be read: {error}") from error


def print_result(work: Callable[[], Any]) -> None:
    """Prints the result as JSON, or else why there is none."""
    try:
        print(json.dumps(work(), indent=1))
    except (Refusal, EngineError, OSError, ValueError) as error:
        sys.exit(str(error))
