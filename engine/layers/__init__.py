"""Offers the catalogue. Settings, defaults and parameter names are `torch.nn`'s, less the input sizes."""

# ruff: noqa: F401, F403 (Importing a family registers its layers, so each is named only where it is declared.)
from typing import TYPE_CHECKING

from engine.layers import (
    activation,
    arithmetic,
    attention,
    convolution,
    dense,
    dropout,
    embedding,
    input,
    loss,
    merge,
    normalization,
    padding,
    pooling,
    positions,
    recurrent,
    resizing,
    shape,
    tabular,
    transformer,
)
from engine.layers.standard import LAYER_TYPES

if TYPE_CHECKING:
    from engine.layers.activation import *
    from engine.layers.arithmetic import *
    from engine.layers.attention import *
    from engine.layers.convolution import *
    from engine.layers.dense import *
    from engine.layers.dropout import *
    from engine.layers.embedding import *
    from engine.layers.input import *
    from engine.layers.loss import *
    from engine.layers.merge import *
    from engine.layers.normalization import *
    from engine.layers.padding import *
    from engine.layers.pooling import *
    from engine.layers.positions import *
    from engine.layers.recurrent import *
    from engine.layers.resizing import *
    from engine.layers.shape import *
    from engine.layers.tabular import *
    from engine.layers.transformer import *

globals().update(LAYER_TYPES)
__all__ = sorted(LAYER_TYPES)
