"""Fitting and training in the test's own process, on datasets made in memory."""

import io
import json
import zipfile
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image, ImageDraw

from app.data.dataset import MISSING, Column, Dataset
from app.inference.predicting import Model
from app.inference.scoring import open_model
from app.jobs.messages import Assignment, Commands, Ended, Snapshot
from app.jobs.resolve import resolve
from app.jobs.spec import JobSettings, ResolvedSettings
from app.jobs.worker import train
from app.learning.fitting import fit
from app.learning.metrics import Baseline
from app.learning.recipe import Recipe
from app.learning.recipe_codec import dump_recipe, load_recipe
from app.learning.samples import Samples
from app.learning.spec import JobData
from engine.document import templates
from engine.document.signature import ModelSignature

TEMPLATES = {template["name"]: template["graph"] for template in templates()}


def column(name, values):
    """Strings are a category, and None or NaN is a missing value."""
    if isinstance(values, Column):
        return values
    if any(isinstance(value, str) for value in values):
        labels = sorted(set(values) - {None})
        codes = [MISSING if value is None else labels.index(value) for value in values]
        return Column(name, "category", np.array(codes), tuple(labels))
    values = np.asarray(values)
    if values.dtype.kind == "M":
        seconds = values.astype("datetime64[s]")
        return Column(name, "date", np.where(np.isnat(seconds), np.nan, seconds.astype(float)))
    return Column(name, "array", values) if values.ndim > 1 else Column(name, "number", values.astype(float))


def table(splits=None, **columns):
    return Dataset([column(name, values) for name, values in columns.items()], splits or {})


def texts(name, values):
    return Column.packed(name, "text", map(str.encode, values))


def image_file(image, kind="PNG", **options):
    file = io.BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(file, kind, **options)
    return file.getvalue()


def image_column(name, files, shape):
    return Column.packed(name, "image", files, usual_shape=shape)


def zipped(members, name="images.zip"):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for path, content in members.items():
            archive.writestr(path, content)
    return name, file.getvalue()


def shapes(count, side, seed=0):
    """Noisy images of a disc and a square in any colour, with masks of 0, 100 and 200."""
    random = np.random.default_rng(seed)
    for _ in range(count):
        image, mask = Image.new("RGB", (side, side)), Image.new("L", (side, side))
        for level, kind in ((100, "ellipse"), (200, "rectangle")):
            size = int(random.integers(side // 4, side // 2))
            left, top = random.integers(0, side - size, 2).tolist()
            colour = tuple(random.integers(90, 230, 3).tolist())
            for canvas, fill in ((image, colour), (mask, level)):
                getattr(ImageDraw.Draw(canvas), kind)((left, top, left + size, top + size), fill)
        yield np.asarray(image) + random.integers(0, 25, (side, side, 3), np.uint8), np.asarray(mask)


def fitted(dataset, target="y", shape=None, seed=0, earlier=None, integers=False, **data):
    ends = ModelSignature({"in": shape}, ("out",), frozenset(["in"] * integers))
    return fit(dataset, JobData(dataset_id=1, target=target, **data), ends, seed, earlier)


def everything(dataset):
    return Samples(dataset, dataset.rows())


def encoded(dataset, **options):
    return fitted(dataset, **options).preprocessing.encode(everything(dataset))["in"]


def as_stored(recipe):
    """After a trip through JSON, as in a checkpoint."""
    if not isinstance(recipe, Recipe):
        return as_stored(Recipe.bound({}, recipe)).preprocessing
    return load_recipe(json.loads(json.dumps(dump_recipe(recipe))))


def unpadded(preprocessing, **fields):
    """A forecast as it was stored before windows were padded and scaled: with none of the later fields."""
    stored = dump_recipe(Recipe.bound({}, preprocessing))
    known = stored["preprocessing"]
    later = {"seasons", "min_history", "known", "often_blank", "counts_own_steps", "readings", "timeline"}
    later |= {
        "statistics",
        "by_window",
        "has_quantiles",
        "stretch",
        "obeys_closures",
        "fills_gaps",
        "masks_blanks",
        "shortened_share",
    }
    for part in (known["timeline"], *known["inputs"].values(), *known["targets"].values()):
        for key in later & part.keys():
            del part[key]
    for target in known["targets"].values():
        target |= fields
    return load_recipe(json.loads(json.dumps(stored))).preprocessing


@dataclass
class Trained:
    settings: ResolvedSettings
    model: Model
    metrics: dict
    baseline: dict

    def predict(self, rows, threshold=None):
        preprocessing = self.model.preprocessing(threshold)
        samples = preprocessing.to_predict(self.model.reader.rows(rows))
        return self.model.predict(preprocessing, samples)["predictions"]


def trained(folder, graph, dataset, data, lr=0.01, **settings):
    """The last epoch's model and metrics."""
    asked = JobSettings(data={"dataset_id": 1, **data}, optimizer={"lr": lr}, device="cpu", **settings)
    resolved = resolve(asked, graph, dataset)
    recipe = as_stored(resolved.recipe)
    dataset.save(folder / "dataset")
    events = list(
        train(Assignment(resolved.settings, graph, recipe, folder / "dataset", folder, {}, {}), Commands)
    )
    assert events[-1] == Ended()
    *_, last = (event for event in events if isinstance(event, Snapshot))
    recipe = as_stored(replace(recipe, preprocessing=recipe.preprocessing.with_targets(last.calibrated)))
    return Trained(
        resolved.settings,
        open_model(graph, recipe, last.weights, None),
        last.metrics,
        next(event.metrics for event in events if isinstance(event, Baseline)),
    )
