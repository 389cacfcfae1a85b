"""The ratios as an SVG bar chart."""

import math
from collections.abc import Mapping
from html import escape

_LEFT, _WIDTH, _RIGHT, _TOP, _ROW = 140, 520, 60, 52, 19
# Its own background keeps it legible on a dark page.
_STYLE = (
    "text{font:12px system-ui,sans-serif;fill:#343a40;dominant-baseline:middle}"
    ".title{font-weight:600}.grid{stroke:#dee2e6}.goal{stroke:#212529;stroke-width:2}"
)


def bar_chart(groups: Mapping[str, Mapping[str, tuple[float, float]]]) -> str:
    """By group and name, a ratio and its goal. Bars start at 1×, on a scale on which twice is one length."""
    figures = [figure for group in groups.values() for pair in group.values() for figure in pair]
    low, high = math.floor(math.log2(min([1, *figures]))), math.ceil(math.log2(max([2, *figures])))
    bottom = _TOP + _ROW * sum(len(group) + 1 for group in groups.values())

    def x(ratio: float) -> float:
        return round(_LEFT + _WIDTH * (math.log2(ratio) - low) / (high - low), 1)

    title = "Training speed over that of the fastest peer. A black mark is the goal."
    parts, y = [f'<text x="12" y="18" class="title">{title}</text>'], _TOP + _ROW // 2
    for tick in (2.0**power for power in range(low, high + 1)):
        parts.append(f'<path d="M{x(tick)} {_TOP}V{bottom}" class="grid"/>')
        parts.append(f'<text x="{x(tick)}" y="{_TOP - 10}" text-anchor="middle">{tick:g}×</text>')
    for heading, group in groups.items():
        parts.append(f'<text x="12" y="{y}" class="title">{escape(heading)}</text>')
        for name, (ratio, goal) in group.items():
            y += _ROW
            colour = "#4c6ef5" if ratio >= goal else "#f08c00"
            parts += [
                f'<text x="{_LEFT - 8}" y="{y}" text-anchor="end">{escape(name)}</text>',
                f'<path d="M{x(1)} {y}H{x(ratio)}" stroke="{colour}" stroke-width="11"/>',
                f'<path d="M{x(goal)} {y - 8}v16" class="goal"/>',
                f'<text x="{x(max(ratio, goal)) + 6:.1f}" y="{y}">{ratio:.2f}×</text>',
            ]
        y += _ROW
    size = f'width="{_LEFT + _WIDTH + _RIGHT}" height="{bottom + 12}"'
    head = [f'<svg xmlns="http://www.w3.org/2000/svg" {size} role="img">', f"<title>{title}</title>"]
    return "\n".join([*head, f"<style>{_STYLE}</style>", f'<rect {size} fill="#fff"/>', *parts, "</svg>\n"])
