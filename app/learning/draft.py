"""Builds a suggested job step by step, and chooses among the templates that suit most tasks."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from app.data.dataset import Column, Dataset, Rows
from app.errors import Refusal, listing
from app.learning.audio_proposal import propose_for_audio
from app.learning.effort import STEP_FACTORS, Effort
from app.learning.features.base import squeezed
from app.learning.image_size import fitted_size
from app.learning.table_proposal import propose_for_table
from app.learning.timeline import Timeline
from engine.document.catalogue import template_graph

Json = dict[str, Any]

IMAGE_SIDE = 64  # Trains in minutes on a laptop. Larger images pay only with pretrained weights.
SMALL_IMAGE_SIDE = 32


def is_small_and_grey(images: Column) -> bool:
    return max(images.shape[-2:]) <= SMALL_IMAGE_SIDE and (images.shape[0] == 1 or len(images.shape) == 2)


@dataclass
class JobDraft:
    dataset: Dataset
    data: Json
    """Holds the job's `data` settings."""
    effort: Effort = "good"
    job: Json = field(default_factory=dict)
    """Holds the job's settings other than `data`."""
    template: str = ""
    graph: Json = field(default_factory=dict)
    """Holds the template's document, which a proposal may change."""
    reasons: list[str] = field(default_factory=list)
    timeline: Timeline | None = None
    share: float = 1
    """Gives how much of the training data an epoch covers."""

    @property
    def rows(self) -> int:
        """Returns how many rows there are to train on."""
        return self.dataset.splits.get("train", len(self.dataset))

    def training_rows(self) -> Rows:
        return self.dataset.rows("train" if "train" in self.dataset.splits else None)

    def use_template(self, template: str, reason: str, graph: Json | None = None) -> None:
        self.template, self.graph = template, graph or template_graph(template)
        self.reasons.insert(0, reason)

    def use(
        self,
        template: str,
        reason: str,
        *,
        lr: float,
        steps: int,
        epochs: range,
        batch: int = 64,
        rows: int | None = None,
    ) -> None:
        """Chooses a template, to train for about so many steps within a range of epochs at `good` effort.

        `rows` counts an epoch's examples, where a row of the dataset may give several.
        """
        rows = rows or self.rows
        self.use_template(template, reason)
        batch = min(batch, 1 << max(3, round(math.log2(rows / 16))))
        usual = np.clip(math.ceil(steps * batch / rows), epochs.start, epochs.stop)
        self.job |= {
            "epochs": math.ceil(usual * STEP_FACTORS[self.effort]),
            "batch_size": batch,
            "optimizer": {"type": "AdamW", "lr": lr},
            "schedule": {"type": "OneCycleLR"},
        }

    def use_usual_template(self, columns: list[Column], *, can_mirror: bool = False) -> None:
        """Chooses a template by the inputs. Not all tasks `can_mirror`: a number may be a position."""
        if any(each.type == "audio" for each in columns):
            propose_for_audio(self, columns)
        elif images := self.images_among(columns):
            self._use_for_images(images, columns, can_mirror=can_mirror)
        elif columns and all(each.type == "text" for each in columns):
            reason = "An average of word vectors is quick, and hard to beat on short texts."
            self.use("text-average", reason, lr=1e-2, steps=3000, epochs=range(3, 40))
        elif arrays := [each for each in columns if len(each.shape) > 1]:
            self._use_for_arrays(arrays[0])
        else:
            propose_for_table(self, columns)

    def _use_for_arrays(self, column: Column) -> None:
        if len(column.shape) != 2:
            raise Refusal(
                f"No template takes the arrays of `{column.name}` as they are. If they are images, "
                "change the column's type to image."
            )
        reason = f"`{column.name}` is read as a sequence of steps, which an LSTM takes in turn."
        self.use("lstm-forecaster", reason, lr=3e-3, steps=3000, epochs=range(3, 30))
        self.data["inputs"] = {"series": [column.name]}

    def _use_for_images(self, images: list[Column], columns: list[Column], *, can_mirror: bool) -> None:
        first, inputs = images[0], {"image": images[:1]}
        if others := [each for each in columns if len(each.shape) < 2]:
            reason = "One branch looks at the image, and another at the rest of the row."
            self.use("picture-and-table", reason, lr=3e-3, steps=1000, epochs=range(3, 30), batch=32)
            inputs["features"] = others
        elif is_small_and_grey(first):
            reason = "A small CNN suits small grey images."
            self.use("small-cnn", reason, lr=3e-3, steps=3000, epochs=range(3, 20))
        else:
            reason = (
                "A CNN suits photographs. Mirrored and shifted copies keep it from learning them by heart."
            )
            self.use("photo-cnn", reason, lr=3e-3, steps=1000, epochs=range(5, 30), batch=32)
            if can_mirror:
                self.job["augmentation"] = {"flip": "horizontal", "shift": 0.125}
        self.assign_inputs(inputs, images, columns)
        self.resize("image", first, IMAGE_SIDE)

    @staticmethod
    def images_among(columns: list[Column], *, may_be_thin: bool = False) -> list[Column]:
        """Returns the images, and the arrays of channels × height × width. A thin one has a side of 1."""

        def is_image(column: Column) -> bool:
            if column.type != "array":
                return column.type == "image"
            is_channels_first = len(column.shape) == 3 and column.shape[0] <= min(column.shape[1:])
            return is_channels_first and (may_be_thin or len(squeezed(column.shape[1:])) == 2)

        return list(filter(is_image, columns))

    def assign_inputs(
        self, inputs: dict[str, list[Column]], images: list[Column], columns: list[Column]
    ) -> None:
        """Gives each Input its columns, and says which images and plain columns are left over."""
        self.data["inputs"] = {name: [each.name for each in own] for name, own in inputs.items()}
        used = {each.name for own in inputs.values() for each in own}
        offered = [*images, *(each for each in columns if len(each.shape) < 2)]
        if unused := [each.name for each in offered if each.name not in used]:
            self.reasons.append(f"The template has no Input for {listing(unused)}.")

    def resize(self, name: str, column: Column, longest: int, multiple: int | None = None) -> None:
        """Crops large images to a square or, with a `multiple` for their sides, keeps them whole."""
        own = list(column.shape[-2:])
        if multiple:
            size = fitted_size(column.shape[-2:], longest, multiple)
            settings: Json = {"resize": size}
        else:
            size = own if max(own) <= longest else [min(*own, longest)] * 2
            settings = {"resize": size[0], "crop": size[0]}
        if column.type == "image" and size != own:
            self.data["preprocess"] = {name: settings}
            self.reasons.append(f"Images are resized to {size[0]}×{size[1]}.")
