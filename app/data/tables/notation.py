"""Parses the options for separators and lines. A download's script does too, and has no pydantic."""

import re
import sys
from typing import Any

SPACES = " "
NO_SEPARATOR = "none"
WHOLE_LINES: dict[str, Any] = {"separator": NO_SEPARATOR, "quoting": "none", "bad_rows": "keep"}
"""These options read each line of a file as one cell, as it is written."""
SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": SPACES, "comma": ",", "semicolon": ";"}
LINE_RANGE = re.compile(r" *([0-9]{1,12})(?: *(-) *([0-9]{1,12})?)? *")


def line_ranges(text: str | None) -> list[range]:
    """Returns the lines that a text such as `2,40-45,90-` lists."""
    ends = LINE_RANGE.findall(text or "")
    return [
        range(int(first), int(last or (sys.maxsize if dash else first)) + 1) for first, dash, last in ends
    ]
