"""Checks of a backend against the NumPy reference. A failed one raises `Disagreement`."""

from engine.checks.comparing import Disagreement
from engine.checks.kernels import KERNEL_CASES, check_kernels
from engine.checks.training import check_repeats, check_training

__all__ = ["KERNEL_CASES", "Disagreement", "check_kernels", "check_repeats", "check_training"]
