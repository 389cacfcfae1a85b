"""Writes scores with their intervals, as text and as HTML."""

from collections.abc import Mapping
from html import escape

from layersmith.connection import Json


def number(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"


def score_line(name: str, value: float, interval: list[float] | None, baseline: Json | None) -> str:
    line = f"{name} {number(value)}"
    if interval:
        line += f" (95%: {_range(interval)})"
    if baseline and name in baseline["metrics"]:
        line += f", against {_naive(baseline['metrics'][name], value)} for {baseline['name']}"
    return line


def link_html(title: str, url: str) -> str:
    return f'<a href="{escape(url)}" target="_blank" rel="noopener">{escape(title)}</a>'


def block_html(content: str) -> str:
    """Returns HTML in which Jupyter does not take a dollar sign for a formula."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{content}</div>'


def scores_html(
    title: str,
    url: str,
    metrics: Mapping[str, float],
    intervals: Mapping[str, list[float]],
    baseline: Json | None,
) -> str:
    rows = [["", "Score", "95% interval", *([f"For {baseline['name']}"] if baseline else [])]]
    for name, value in metrics.items():
        rows.append([name, number(value), _range(intervals[name]) if name in intervals else ""])
        if baseline:
            rows[-1].append(_naive(baseline["metrics"][name], value) if name in baseline["metrics"] else "")
    head, *body = (
        "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row) + "</tr>"
        for row, tag in zip(rows, ["th"] + ["td"] * len(metrics), strict=True)
    )
    return block_html(
        f"{link_html(title, url)}<table><thead>{head}</thead><tbody>{''.join(body)}</tbody></table>"
    )


def _naive(baseline: float, score: float) -> str:
    """Returns a baseline's score without the rounding error that shows where it is 0, as the mean's R² is."""
    return number(0 if abs(baseline) < 1e-12 * min(abs(score), 1) else baseline)


def _range(interval: list[float]) -> str:
    return " to ".join(map(number, interval))
