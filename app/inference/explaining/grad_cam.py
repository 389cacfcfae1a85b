"""Computes Grad-CAM for each image or spectrogram that a model reads."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.data.dataset import Column
from app.data.images import image_at
from app.errors import Refusal, listing
from app.inference.explaining.subject import Subject
from app.learning.features import Feature
from app.learning.features.images import WHITE, as_png
from app.learning.scaling import Floats
from engine.train.gradcam import default_layer, feature_maps, grad_cam
from engine.train.patch_maps import patch_maps


def is_image(feature: Feature) -> bool:
    return feature.is_grid and len(feature.shape) == 3 and feature.shape[0] in (1, 3)


def explain_images(subject: Subject, layer: str | None) -> tuple[list[dict[str, Any]], list[str]]:
    """Returns a heat map for each image that can have one, and the reason for each that cannot."""
    found, reasons = [], []
    offered: list[str] = []
    for name, encoder in subject.preprocessing.inputs.items():
        for feature in filter(is_image, encoder.features):
            maps = feature_maps(subject.model.predictor.network, name, feature.shape, subject.output)
            if why_not := subject.target.why_no_heat_map:
                reasons.append(why_not.format(column=feature.column))
            elif not maps:
                reasons.append(
                    f"Grad-CAM needs a layer that keeps the rows and columns of `{feature.column}`, as a "
                    f"Conv2d does, and there is none between `{name}` and `{subject.output}`."
                )
            else:
                patches = patch_maps(subject.model.predictor.network, maps, subject.output)
                offered += (layers := [*maps, *patches.grids])
                chosen = layer if layer and layer in layers else patches.default or default_layer(maps)
                direction = subject.target.direction(subject.focus.place)
                heat = grad_cam(
                    subject.model.predictor,
                    subject.inputs,
                    subject.output,
                    direction,
                    chosen,
                    patches.grids.get(chosen),
                )
                if feature.are_long(subject.sample.dataset[feature.column], subject.sample.rows)[0]:
                    reasons.append(f"`{feature.column}` is long, so only its loudest window is explained.")
                found.append(
                    {
                        "column": feature.column,
                        "picture": _as_seen(feature, subject.inputs[name].reshape(1, -1)),
                        "layer": chosen,
                        "layers": layers,
                        "heat": _upright(feature, heat[0]).round(6).tolist(),
                    }
                )
    if layer is not None and layer not in offered:
        advice = f"Choose one of {listing(offered[::-1])}." if offered else "Leave `layer` out."
        raise Refusal(f"Grad-CAM cannot draw `{layer}`, which gives no maps of an image. {advice}")
    return found, reasons


def _as_seen(feature: Feature, values: Floats) -> str:
    if feature.is_image:
        return str(feature.restore(values)[0]["base64"])
    # An array's numbers have no known white.
    levels = np.interp(values, (values.min(), values.max()), (0, WHITE)).round().astype(np.uint8)
    return as_png(image_at(Column("", "image", _upright(feature, levels.reshape(1, *feature.shape))), 0))


def _upright(feature: Feature, values: NDArray[Any]) -> NDArray[Any]:
    """Returns values as they are drawn. A spectrogram has its first band at the bottom."""
    return values[..., ::-1, :] if feature.is_audio else values
