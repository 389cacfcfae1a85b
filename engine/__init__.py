"""This is Layersmith's tensor engine. Every shape is known at setup, so a training step compiles once."""

from engine import layers, ops
from engine.core.dispatch import tensor
from engine.core.gradients import gradients
from engine.core.graph import Graph, get_default_graph
from engine.core.tensor import Tensor
from engine.errors import EngineError, ShapeError
from engine.formats.graphdef import GraphDefFormat
from engine.layers.layer import Layer
from engine.layers.parameter import Parameter

Graph.text_format = GraphDefFormat()

__all__ = [
    "EngineError",
    "Graph",
    "Layer",
    "Parameter",
    "ShapeError",
    "Tensor",
    "get_default_graph",
    "gradients",
    "layers",
    "ops",
    "tensor",
]
