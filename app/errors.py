"""A refusal means that what was asked cannot be done, and says why in a sentence."""

from collections.abc import Iterable, Sequence
from typing import Any


class Refusal(Exception):
    """The request is understood, but wrong. `problems` are in the form of a report's."""

    def __init__(self, detail: str, problems: Sequence[dict[str, Any]] = ()) -> None:
        super().__init__(detail)
        self.problems = list(problems)


class NotFound(Refusal):
    """What the request names does not exist."""


class Conflict(Refusal):
    """The request is at odds with what is stored."""


class Busy(Refusal):
    """The same request may succeed later."""


class DiskFull(Refusal):
    """Nothing was stored, and the same request will do once there is room."""


def problem(code: str, message: str) -> dict[str, Any]:
    """Returns an error that belongs to no layer, in the form of a report's problems."""
    return {"severity": "error", "layer": None, "code": code, "message": message, "fixes": []}


def listing(names: Iterable[object], maximum: int = 12) -> str:
    """Returns names for a sentence: "`a`, `b` and 3 more"."""
    quoted = [f"`{name}`" for name in names]
    rest = f" and {len(quoted) - maximum:,} more" if len(quoted) > maximum else ""
    return ", ".join(quoted[:maximum]) + rest
