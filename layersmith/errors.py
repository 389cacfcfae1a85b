"""Declares what the client raises, and what it warns with."""

import inspect
import warnings
from collections.abc import Iterable, Sequence
from typing import Any


class LayersmithError(Exception):
    """Something was refused or failed. Where the server said why, the message is its own sentence.

    `status` is the HTTP status, if there was one, and `problems` lists each fault that the server found.
    """

    def __init__(
        self, message: str, status: int | None = None, problems: Sequence[dict[str, Any]] = ()
    ) -> None:
        super().__init__(message)
        self.status, self.problems = status, list(problems)


class LayersmithWarning(UserWarning):
    """The server answered, but has a doubt, such as a category that training never saw."""


def warn(messages: Iterable[str]) -> None:
    """Issues warnings, each at the line of the user's program that led to it."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in (__package__, "contextlib"):
        frame, level = frame.f_back, level + 1
    for message in messages:
        warnings.warn(message, LayersmithWarning, stacklevel=level)
