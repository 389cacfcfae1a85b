"""Converts convolutions and transposed convolutions."""

from typing import Any

import numpy as np

from engine.formats.onnx_import.call import Call, operator
from engine.formats.onnx_import.errors import require
from engine.formats.onnx_import.operators.arithmetic import combine
from engine.formats.onnx_import.operators.windows import bordered, brief, padding_of, windows_of
from engine.formats.onnx_import.steps import Link, layer
from engine.formats.onnx_import.values import Known, Rows
from engine.formats.onnx_import.views import pick
from engine.ops.windows import Window


def _filters(call: Call, kind: str, x: Link, windows: list[Window], bias: bool, **config: Any) -> Link:
    weights = {"weight": call.weight(1)} | ({"bias": call.weight(2)} if bias else {})
    kernel, stride, dilation = (brief([window[field] for window in windows]) for field in range(3))
    channels = len(weights["weight"]) if kind == "Conv" else weights["weight"].shape[1] * call["group"]
    return layer(
        f"{kind}{len(windows)}d", x, weights=weights, source=call.known(1).source, out_channels=channels,
        kernel_size=kernel, stride=stride, **config, dilation=dilation, groups=call["group"], bias=bias,
    )  # fmt: skip


@operator("Conv")
def _convolution(call: Call) -> Rows:
    x = call.rows().alone_at(0)
    link, windows = x.link, windows_of(call, x.shape[2:], call.weight(1).shape[2:])
    if link.step.kind == f"ZeroPad{len(windows)}d":
        amounts = np.broadcast_to(link.step.config["padding"], 2 * len(windows)).reshape(-1, 2)[::-1].tolist()
        windows = [
            window._replace(before=window.before + before, after=window.after + after)
            for window, (before, after) in zip(windows, amounts, strict=True)
        ]
        link = link.step.inputs[0]
    padding = padding_of(call, windows, link.shape[1:])
    if padding is None:
        link = bordered("Zero", link, [(window.before, window.after) for window in windows])
    return x.holding(_filters(call, "Conv", link, windows, call.has(2), padding=padding or 0))


@operator("ConvTranspose")
def _transposed(call: Call) -> Rows:
    x = call.rows().alone_at(0)
    windows = windows_of(call, x.shape[2:], call.weight(1).shape[2:])
    extras = call["output_padding"] or [0] * len(windows)
    fulls = [(n - 1) * w.stride + w.span for w, n in zip(windows, x.shape[2:], strict=True)]
    sizes = (call["output_shape"] or [])[-len(windows) :]
    if call["auto_pad"].startswith("SAME") and not sizes:
        sizes = [n * w.stride for w, n in zip(windows, x.shape[2:], strict=True)]
    spans = []  # of the full result, which they may overhang at the end
    for which, (window, full, extra) in enumerate(zip(windows, fulls, extras, strict=True)):
        if sizes:
            cut = max(0, full + extra - sizes[which])
            start = cut // 2 if call["auto_pad"] == "SAME_UPPER" else cut - cut // 2
            spans.append(range(start, start + sizes[which]))
        else:
            spans.append(range(window.before, full + extra - window.after))
    ends = [span.stop + span.start - full for span, full in zip(spans, fulls, strict=True)]
    if all(0 <= end < max(w.stride, w.dilation) for end, w in zip(ends, windows, strict=True)):
        config = {"padding": brief([span.start for span in spans]), "output_padding": brief(ends)}
        return x.holding(_filters(call, "ConvTranspose", x.link, windows, call.has(2), **config))
    overhangs = [(0, max(0, span.stop - full)) for span, full in zip(spans, fulls, strict=True)]
    adds_later = call.has(2) and any(after for _, after in overhangs)  # the overhang gets the bias too
    link = bordered(
        "Zero", _filters(call, "ConvTranspose", x.link, windows, call.has(2) and not adds_later), overhangs
    )
    for axis, span in enumerate(spans, 1):
        link = pick(link, axis, span)
    if not adds_later:
        return x.holding(link)
    require(call.weight(2).shape == link.shape[:1])
    bias = Known(call.weight(2).reshape(-1, *(1 for _ in windows)), call.known(2).source)
    return combine("Add", x.holding(link), bias)
