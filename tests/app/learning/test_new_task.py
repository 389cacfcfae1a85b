"""A new task is one module and one view, because no other code knows one task from another."""

import ast
import io
import json
import re
import shutil
import zipfile
from pathlib import Path
from typing import get_args

import numpy as np
import pytest

from app.learning.features import Feature
from app.learning.tasks import TASKS
from tests.app.exporting.outsider import outsider
from tests.support import server
from tests.support.client import Client

ROOT = server.ROOT
PAGE = ROOT / "static/src"
CLASSES = {task.__name__ for task in TASKS.values()}
FEATURES = {feature.__name__ for feature in get_args(Feature)}
# These hold the optional rules of `onnx-raw`, which refuses whatever has none. So does the web demo.
EXPORT_RULES = (
    *(
        path.relative_to(ROOT).as_posix()
        for path in (ROOT / "app/exporting/raw").glob("*.py")
        if re.search(r"^@(encodes|decodes)", path.read_text("utf-8"), re.MULTILINE)
    ),
    "app/exporting/web_demo.py",
)
# A pretrained model comes with the recipe of its own training.
MAY_NAME_TASKS = ("app/learning/tasks/", "app/pretrained/processors.py", *EXPORT_RULES)
# Besides the features, the modules that choose and fit them.
MAY_NAME_FEATURES = (
    "app/learning/features/",
    "app/learning/feature_fitting.py",
    "app/learning/image_size.py",
    "app/learning/target_encoding.py",
    "app/learning/tasks/language.py",  # It predicts the tokens of its own feature, as `passages` cuts them.
    "app/learning/passages.py",
    "app/pretrained/processors.py",
    *EXPORT_RULES,
)
# One is a word by which a column of masks is known, and the other a field of a reply.
NO_TASK = {("app/data/readers/image_tables.py", "segmentation"), ("app/api/results.py", "reconstruction")}
NO_TASK |= {("app/data/readers/boxes/coco.py", "segmentation")}  # a key of COCO's
NO_TASK |= {("engine/formats/onnx_import/operators/__init__.py", "language")}  # a group of operators


def mentions(source, words):
    """Yields the names, imports and whole strings in Python source that are among the words."""
    for node in ast.walk(ast.parse(source)):
        for key in ("id", "attr", "name", "value"):
            if isinstance(word := getattr(node, key, None), str) and word in words:
                yield word


def leaks(words, allowed):
    paths = (
        path.relative_to(ROOT).as_posix() for top in ("app", "engine") for path in (ROOT / top).rglob("*.py")
    )
    sources = {path: (ROOT / path).read_text("utf-8") for path in paths if not path.startswith(allowed)}
    likely = {path: text for path, text in sources.items() if any(word in text for word in words)}
    return {(path, word) for path, text in likely.items() for word in mentions(text, words)}


@pytest.mark.parametrize(
    "source",
    [
        "from app.learning.tasks.regression import Regression as R",
        "isinstance(target, regression.Regression)",
        "target.task in ('a', 'regression')",
        "match name:\n case 'regression': pass",
    ],
)
def test_a_leak_is_seen_in_any_form(source):
    assert set(mentions(source, {*CLASSES, *TASKS}))
    assert not set(mentions(source.replace("egression", "eport"), {*CLASSES, *TASKS}))


def test_no_code_outside_the_tasks_names_one():
    assert leaks({*CLASSES, *TASKS}, MAY_NAME_TASKS) - NO_TASK == set()


def test_no_code_that_uses_a_feature_names_its_class():
    assert leaks(FEATURES, MAY_NAME_FEATURES) == set()


def test_each_task_has_one_view_and_the_rest_of_the_page_names_none():
    views = set((PAGE / "tasks/views").iterdir())
    assert {path.stem for path in views} == TASKS.keys()
    names = "|".join(TASKS)
    named = re.compile(rf"""["'`]({names})["'`]|^\s*({names}):|tasks/views""", re.MULTILINE)
    others = (path for path in PAGE.rglob("*.ts*") if path not in views and len(path.suffixes) == 1)
    assert [path.name for path in others if named.search(path.read_text("utf-8"))] == []


@pytest.fixture
def api_with_direction(tmp_path, monkeypatch):
    """A server on a copy of the source that has one more module."""
    tree = tmp_path / "tree"
    for top in ("app", "engine", "migrations"):
        shutil.copytree(ROOT / top, tree / top, ignore=shutil.ignore_patterns("page"))
    shutil.copy(Path(__file__).with_name("support") / "direction.py", tree / "app/learning/tasks")
    monkeypatch.setattr(server, "ROOT", tree)
    with server.Server(tmp_path / "data", fresh=True) as running, Client(running.url) as api:
        yield api


def test_a_task_in_one_module_goes_from_a_suggestion_to_an_export(api_with_direction, tmp_path):
    api, (east, north) = api_with_direction, np.random.default_rng(0).normal(size=(2, 600))
    lines = map("{:.3f},{:.3f},{:.1f}".format, east, north, np.degrees(np.arctan2(east, north)) % 360)
    dataset = api.dataset(("wind.csv", "\n".join(["east,north,wind_bearing", *lines]).encode()))

    made = api.post("/suggestions", {"dataset_id": dataset["id"], "target": "wind_bearing"})
    assert (made["task"], made["job"]["monitor"]) == ("direction", "val_angle_mae")
    job = api.finish(api.create("/jobs", made["job"] | {"model_id": api.model(made["graph"])["id"]}))
    best = job["best_checkpoint_id"]
    assert job["best_metrics"]["val_angle_mae"] < 10

    evaluation = api.evaluated(api.queue_evaluation(best, dataset))
    assert evaluation["metrics"]["angle_mae"] < 10 < 60 < evaluation["baseline"]["metrics"]["angle_mae"]
    errors = [row["error"] for row in api.get(f"/evaluations/{evaluation['id']}/rows", limit=100)["items"]]
    assert errors[0] == max(errors) > evaluation["metrics"]["angle_mae"]

    rows = [{"east": 1, "north": 0}, {"east": -1, "north": -1}]
    degrees = [each["degrees"] for each in api.predict(best, rows=rows)["predictions"]]
    assert degrees == pytest.approx([90, 225], abs=15)
    explained = api.post(f"/checkpoints/{best}/explain", {"rows": rows[:1]})
    assert {each["column"] for each in explained["columns"]} == {"east", "north"}

    # The script reads the recipe's JSON, and runs where the workbench cannot be imported.
    folder = tmp_path / "export"
    with zipfile.ZipFile(io.BytesIO(api.download(best, format="pytorch"))) as archive:
        archive.extractall(folder)
    (folder / "model.onnx").write_bytes(api.download(best, format="onnx"))
    (folder / "rows.json").write_text(json.dumps(rows))
    with outsider("torch", "safetensors") as run:
        printed = run(folder, "--onnx", "model.onnx", "rows.json")
    assert [each["degrees"] for each in printed["predictions"]] == pytest.approx(degrees, abs=1e-3)

    for download in ("onnx-raw", "web-demo"):
        refusal = api.refusal("GET", f"/checkpoints/{best}/download?format={download}")
        assert "a model whose task is `direction`" in refusal
