"""ONNX's ops as layers, one family a file. Where all its inputs are constants, an op is folded instead."""

from engine.formats.onnx_import.operators import (  # noqa: F401
    activation,
    arithmetic,
    attention,
    constants,
    control,
    convolution,
    formulas,
    gathering,
    language,
    logic,
    moving,
    normalization,
    pooling,
    products,
    recurrent,
    reduction,
    resizing,
    sampling,
    scattering,
    signals,
)
