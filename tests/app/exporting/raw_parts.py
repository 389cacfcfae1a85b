"""Runs single rules of `onnx-raw` in onnxruntime, and whole files on inputs that are not a table's."""

import base64

import numpy as np
from onnx import helper

from app.exporting.raw.graph import Port, RawGraph
from app.exporting.raw.model import OPSET
from app.exporting.raw.rules import FEATURE_RULES
from app.learning.recipe import Recipe
from tests.app.exporting.raw_files import RawFile


def encoder_of(feature):
    """Returns a function from a feature's raw input to the flat rows that its rule makes of it."""
    g = RawGraph(Recipe())
    rows = g.cast(FEATURE_RULES[feature.kind](g, feature), np.float32)
    (port,) = g.inputs.values()
    ends = Port(port.value, "", port.dtype, port.shape, {}), Port(rows, "", np.dtype("f4"), ["n", "m"], {})
    graph = helper.make_graph(g.nodes, "rule", *([each.value_info()] for each in ends), g.constants)
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", OPSET)])
    helper.set_model_props(model, {"layersmith.signature": "{}"})
    session = RawFile(model.SerializeToString()).session
    return lambda cells: session.run(None, {port.value: cells})[0]


def outputs_of(file, **feeds):
    names = [each.name for each in file.session.get_outputs()]
    return dict(zip(names, file.session.run(names, feeds), strict=True))


def as_cell(content):
    return {"base64": base64.b64encode(content).decode()}


def raw_file_of(api, graph, dataset, target, data=None, **settings):
    """Trains for a moment, and returns the checkpoint with its file."""
    job = api.train(api.model(graph), dataset, target, data, **{"epochs": 1, **settings})
    ref = job["last_checkpoint_id"]
    assert api.get(f"/checkpoints/{ref}/signature")["onnx_raw"] == {"suffix": "onnx", "refusal": None}
    return ref, RawFile(api.download(ref, format="onnx-raw"))
