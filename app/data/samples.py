"""Small real datasets that ship inside scikit-learn, and so work offline."""

from dataclasses import dataclass

import numpy as np

from app.data.dataset import Column, Dataset
from app.errors import NotFound
from engine.errors import suggest


@dataclass(frozen=True)
class Sample:
    name: str
    title: str
    description: str
    target: str
    template: str


SAMPLES = (
    Sample(
        name="digits",
        title="Handwritten digits",
        description="1,797 pictures of the digits 0 to 9, each 8×8 with grey levels from 0 to 16.",
        target="label",
        template="small-cnn",
    ),
    Sample(
        name="wine",
        title="Wine",
        description="13 chemical measurements of 178 Italian wines from three cultivars.",
        target="cultivar",
        template="table-mlp",
    ),
)


def find_sample(name: str) -> Sample:
    by_name = {sample.name: sample for sample in SAMPLES}
    if name not in by_name:
        raise NotFound(f"There is no sample `{name}`. {suggest(name, by_name)}")
    return by_name[name]


def read_sample(sample: Sample) -> Dataset:
    from sklearn import datasets  # Takes a second and 100 MB, so only the importing process loads it.

    source = getattr(datasets, f"load_{sample.name}")()
    if "images" in source:
        features = [Column("image", "image", source.images.astype(np.uint8)[:, np.newaxis])]
    else:
        named = zip(source.feature_names, source.data.T, strict=True)
        features = [Column(name, "number", values) for name, values in named]
    classes = tuple(str(name) for name in source.target_names)
    return Dataset([*features, Column(sample.target, "category", source.target.astype(np.int32), classes)])
