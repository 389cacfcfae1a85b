"""Defines tensors, graphs, gradients, and the primitive ops that operators and their gradients use."""

import engine.core.tensor  # noqa: F401 (It and the primitive ops import each other, and it must start.)
