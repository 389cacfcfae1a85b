"""Says in plain words where a variant is no gain."""

from typing import Any

_NOTICEABLE = 0.05
_LOW_AGREEMENT = 0.95


def drawbacks(comparison: dict[str, Any]) -> list[str]:
    """Returns a sentence for each way in which the variant falls short of what it is made for."""
    found, variant, original = [], comparison["int8"], comparison["original"]
    for name in comparison["decided_by"]:
        if (metric := comparison["metrics"][name])["verdict"] == "worse":
            scores = f"`{name}` is {metric['value']:.5g}, against the original's {metric['against']:.5g}"
            found.append(f"The int8 variant scores worse. Its {scores}.")
    if (agreement := comparison["agreement"]) is not None and agreement < _LOW_AGREEMENT:
        found.append(f"The int8 variant changes {1 - agreement:.1%} of the answers.")
    speed = variant["rows_per_second"] / original["rows_per_second"]
    if speed < 1 - _NOTICEABLE:
        found.append(f"The int8 variant is slower here. It takes {1 / speed:.2f} times as long.")
    elif speed < 1 + _NOTICEABLE:
        found.append("The int8 variant is no faster here.")
    if variant["size"] > (1 - _NOTICEABLE) * original["size"]:
        found.append("The int8 variant is no smaller, as little of this file is large weights.")
    return found
