"""Checks a backend against the NumPy reference. A failed check raises `Disagreement`."""

from engine.checks.comparison import Disagreement
from engine.checks.kernels import KERNEL_CASES, check_kernels
from engine.checks.training import check_repeats, check_training

__all__ = ["KERNEL_CASES", "Disagreement", "check_kernels", "check_repeats", "check_training"]
