"""Draws progress in Jupyter, as plain HTML and SVG that stay in the saved notebook."""

import math
import time
from html import escape
from typing import Any

from layersmith.connection import Json
from layersmith.progress import Epochs, View
from layersmith.scores import block_html, link_html, number

_REDRAW_SECONDS = 0.5
_MAX_POINTS = 300
_WIDTH, _HEIGHT, _LEFT, _TOP, _BOTTOM = 360, 170, 52, 24, 20
_TRAINING_COLOUR, _VALIDATION_COLOUR = "#868e96", "#4c6ef5"


class NotebookView(View):
    def __init__(self) -> None:
        self._lines: list[tuple[str, str]] = []
        self._status = self._charts = self._metric = ""
        self._epochs: Epochs | None = None
        self._handle: Any = None
        self._drawn = time.monotonic()  # What ends sooner than one redraw leaves no empty output behind.

    def tell(self, *lines: str) -> None:
        self._lines += [(line, escape(line)) for line in lines]

    def follow(self, title: str, url: str, epochs: Epochs | None = None, metric: str = "") -> None:
        self._lines.append((f"{title}: {url}", link_html(title, url)))
        self._epochs, self._metric = epochs, metric
        self._draw()

    def update(self, status: str, share: float | None = None) -> None:
        value = "" if share is None else f' value="{share:.3f}"'
        self._status = f"<progress{value}></progress> {escape(status)}"
        if time.monotonic() - self._drawn > _REDRAW_SECONDS:
            self.plot()
            self._draw()

    def plot(self) -> None:
        if self._epochs:
            self._charts = curves_svg(self._epochs(), self._metric)

    def close(self) -> None:
        self._status = ""
        if self._lines or self._handle:
            self._draw()

    def _draw(self) -> None:
        from IPython.display import display

        blocks = [*(html for _, html in self._lines), self._status, self._charts]
        bundle = {
            "text/plain": "\n".join(text for text, _ in self._lines),
            "text/html": block_html("".join(f"<div>{each}</div>" for each in blocks if each)),
        }
        if self._handle:
            self._handle.update(bundle, raw=True)
        else:
            self._handle = display(bundle, raw=True, display_id=True)
        self._drawn = time.monotonic()


def curves_svg(epochs: list[Json], metric: str) -> str:
    """Returns a chart of the loss and, beside it, one of the metric."""
    names = dict.fromkeys(["loss", metric.removeprefix("val_")])
    return "".join(_chart(epochs, name) for name in names)


def _chart(epochs: list[Json], name: str) -> str:
    shown = [*epochs[: -1 : math.ceil(len(epochs) / _MAX_POINTS) or 1], *epochs[-1:]]
    colours = {name: _TRAINING_COLOUR, f"val_{name}": _VALIDATION_COLOUR}
    lines = {
        key: [(each["epoch"], each[key]) for each in shown if each.get(key) is not None] for key in colours
    }
    if not (values := [value for points in lines.values() for _, value in points]):
        return ""
    low, high, last, floor = min(values), max(values), epochs[-1]["epoch"], _HEIGHT - _BOTTOM

    def place(epoch: int, value: float) -> str:
        x = _LEFT + (_WIDTH - _LEFT - 12) * (epoch - 1) / max(last - 1, 1)
        return f"{x:.1f},{floor - (floor - _TOP) * (value - low) / (high - low or 1):.1f}"

    parts = [
        f'<path d="M{_LEFT} {_TOP}V{floor}H{_WIDTH - 12}" fill="none" stroke="currentColor" opacity="0.3"/>',
        f'<text x="{_LEFT - 4}" y="{_TOP + 8}" text-anchor="end">{number(high)}</text>',
        f'<text x="{_LEFT - 4}" y="{floor}" text-anchor="end">{number(low)}</text>',
        f'<text x="{_WIDTH - 12}" y="{_HEIGHT - 5}" text-anchor="end">epoch {last:,}</text>',
    ]
    legend = ""
    for key, points in lines.items():
        if points:
            # The last point twice, so that a single epoch shows as a dot.
            path = " ".join(place(*point) for point in [*points, points[-1]])
            style = f'fill="none" stroke="{colours[key]}" stroke-width="2" stroke-linecap="round"'
            parts.append(f'<polyline points="{path}" {style}/>')
            legend += f'<tspan fill="{colours[key]}" dx="8">{escape(key)} {number(points[-1][1])}</tspan>'
    parts.append(f'<text x="{_LEFT - 8}" y="13">{legend}</text>')
    frame = f'width="{_WIDTH}" height="{_HEIGHT}" font-size="11" fill="currentColor" role="img"'
    return f'<svg {frame} aria-label="{escape(name)} by epoch">{"".join(parts)}</svg>'
