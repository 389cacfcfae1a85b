"""Tiny models for the columns and recipes that the sample's main job lacks."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from engine.document.catalogue import template_graph
from layersmith.frames import write_frame
from tests.support.data import chain, layer, linear_model, npz
from tests.support.images import saved, zipped
from tests.support.prose import story
from tests.support.scenes import scene, scenes_zip
from tests.support.sounds import call, call_folders, cell_of, file_of, recording

DETECTOR = chain(
    layer("image", "Input"),
    layer("cells", "Conv2d", out_channels=4, kernel_size=8, stride=8),
    layer("relu", "ReLU"),
    layer("head", "Conv2d", out_channels="$outputs", kernel_size=3, padding="same"),
)
POINTS = np.random.default_rng(0).normal(size=(40, 3)).round(2)
SALES = "day,sales\n" + "".join(f"2024-{1 + n // 31:02}-{1 + n % 31:02},{n % 7 * 3 + n}\n" for n in range(60))


def template(name, **args):
    graph = template_graph(name)
    return graph | {"args": graph["args"] | args}


def frame_file():
    """A DataFrame's columns keep their types, so `007` and `NA` are classes."""
    frame = pd.DataFrame({"x": POINTS[:, 0], "code": ["007", "7", "NA", None] * 10, "y": POINTS[:, 1] > 0})
    with TemporaryDirectory() as folder:
        write_frame(frame, path := Path(folder, "frame.parquet"))
        return path.name, path.read_bytes()


def cases():
    """Gives by name a graph, a file, the job's target, `data` and settings, and a request for predictions."""
    heard = file_of(recording(1, {0.1: call("rise"), 0.6: call("fall")}))
    return {
        "detector": (
            DETECTOR,
            scenes_zip(range(4)),
            ("boxes", {"preprocess": {"image": {"resize": [16, 16]}}}, {}),
            {"rows": [{"image": cell_of(saved(scene(9)[0].reduce(2)))}], "threshold": 0.005},
        ),
        "sound": (
            template("audio-cnn", width=2),
            zipped(call_folders(3)),
            ("label", {}, {}),
            {"rows": [{"audio": cell_of(heard)}]},
        ),
        "language": (
            template("gpt", width=4, depth=1, heads=2),
            ("book.txt", story(3000).encode()),
            ("text", {"preprocess": {"tokens": {"length": 8, "tokenizer": "subwords"}}}, {}),
            {"rows": [{"text": "The old"}]},
        ),
        "terms": (
            template("vae", width=4, code=2),
            npz(x=POINTS),
            (None, {"task": "reconstruction"}, {}),
            {"rows": [{"x": [0.5, -1, 2]}]},
        ),
        "folds": (
            template("table-periodic", width=4),
            npz(x=POINTS, y=POINTS.sum(1)),
            ("y", {}, {"folds": 2}),
            {"rows": [{"x": [0.5, -1, 2]}]},
        ),
        "frame": (
            linear_model(),
            frame_file(),
            ("y", {}, {}),
            {"rows": [{"x": 0.5, "code": code} for code in ("007", "7", "NA", None)]},
        ),
        "forecast": (
            template("forecaster", width=4),
            ("sales.csv", SALES.encode()),
            ("sales", {"task": "forecasting", "time": "day", "window": 7, "horizon": 2}, {}),
            {"rows": [{"day": f"2024-03-{n:02}", "sales": 60 + n % 7} for n in range(1, 15)]},
        ),
    }


def keep_recipes(api):
    """Trains each, and gives the requests that later versions must answer alike, with the replies."""
    answers = []
    for name, (graph, file, (target, data, settings), request) in cases().items():
        dataset = api.dataset(file)
        job = api.train(api.model(graph, name), dataset, target, data, epochs=1, device="cpu", **settings)
        api.patch(f"/checkpoints/{job['last_checkpoint_id']}", {"name": name})
        scored = {"dataset_id": dataset["id"], "split": "train"}
        for verb, body, key in (("predict", request, "predictions"), ("evaluate", scored, "metrics")):
            route = f"/checkpoints/{name}/{verb}"
            answers.append({"route": route, "body": body, "reply": {key: api.post(route, body)[key]}})
    return answers
