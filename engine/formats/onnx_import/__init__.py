"""Converts ONNX files to model documents and named weights. Importing this loads `onnx`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from engine.document import Binding, setup
from engine.formats.onnx_export import write_onnx
from engine.formats.onnx_import.file import has_same_graph, metadata_of, parse, source_of
from engine.formats.onnx_import.sizes import import_at_any_size
from engine.formats.onnx_import.writing import Imported
from engine.kernels.dtypes import Array

__all__ = ["Imported", "OnnxFile"]


class OnnxFile:
    """Opens an ONNX file, and no others but its `companions`, which hold its weights by name."""

    def __init__(self, path: Path, companions: Mapping[str, Path] | None = None) -> None:
        self._model = parse(path.read_bytes(), companions)
        self._source = source_of(self._model)
        self.metadata = metadata_of(self._model)

    def convert(self) -> Imported:
        """Returns the whole model as a document with weights, or raises an `EngineError`."""
        return import_at_any_size(self._source)

    def weights_of(self, graph: Any, args: Mapping[str, Any], binding: Binding) -> dict[str, Array] | None:
        """Returns a document's weights, if the file has just the nodes that its export would have."""
        network, tensors = setup(graph, args, binding).network, self._source.tensors
        if network is None:
            return None
        weights = {}
        for name, state in network.named_states().items():
            # No node reads a batch norm's count of batches, so an export lacks it.
            values = tensors.get(f"/{name}", tensors.get(name, np.zeros((), state.dtype)))
            if values.shape != state.shape:
                return None
            weights[name] = values
        export = parse(b"".join(write_onnx(graph, [], args, binding)))
        return weights if has_same_graph(self._model, export) else None
