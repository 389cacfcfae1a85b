"""Gives freed memory back to the system."""

import ctypes
import sys


def return_freed_memory() -> None:
    """Returns what glibc keeps of freed arrays, which in a process that stays up is tens of megabytes."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
