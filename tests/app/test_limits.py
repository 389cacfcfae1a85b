import json
import re
import threading
from contextlib import closing

import numpy as np
import pytest
import typer
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from app import limits
from app.background.tasks import Task
from app.cli.main import cli
from app.common import schema
from app.common.schema import parse_json
from app.data.images import check_pixels, open_image
from app.data.library import Library
from app.errors import Busy, Refusal
from app.learning.recipe import Recipe
from app.limits import JSON_DEPTH, LIMITS, QUEUE, UPLOAD
from app.store import Store
from engine import EngineError
from engine import limits as engine_limits
from engine.backends.numpy import NumpyBackend
from engine.checks.training import build, trainer_on
from engine.document import setup
from engine.formats.pytorch import pytorch_source
from engine.limits import EXPRESSION, LAYERS, NESTING, Limit
from tests.faults.test_limits import nested
from tests.support.data import chain, layer
from tests.support.images import png
from tests.support.server import ROOT

COMMANDS = typer.main.get_command(cli).commands


def test_every_limit_is_an_option_of_serving_and_training():
    declared = {
        each for home in (limits, engine_limits) for each in vars(home).values() if type(each) is Limit
    }
    assert declared == set(LIMITS)
    for command in ("serve", "train", "predict"):
        options = {(each.opts[0], each.envvar) for each in COMMANDS[command].params}
        assert {(limit.option, limit.variable) for limit in LIMITS} <= options


def test_the_docs_give_each_limit_with_its_default_and_ceiling():
    rows = dict(
        re.findall(r"^\| `(--max-[a-z-]+)` \|(.*)", (ROOT / "docs/server.md").read_text(), re.MULTILINE)
    )
    assert [*rows] == [limit.option for limit in LIMITS]
    for limit in LIMITS:
        default = "The machine's memory" if limit is limits.TRAINING_MEMORY else limit.show(limit.default)
        assert f"| {default}" in rows[limit.option]
        assert limit.ceiling == Limit.ceiling or f"{limit.ceiling:,}" in rows[limit.option]


def test_every_option_of_the_server_is_documented():
    manual = "".join(page.read_text() for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")))
    options = [each.opts[0] for each in COMMANDS["serve"].params if not each.hidden]
    assert [option for option in options if not re.search(rf"{option}(?![\w-])", manual)] == []


@pytest.mark.parametrize(
    ("limit", "text", "value"),
    [
        (UPLOAD, "2GB", 2 << 30),
        (UPLOAD, " 500 mb", 500 << 20),
        (UPLOAD, "77", 77),
        (LAYERS, "20,000", 20_000),
    ],
)
def test_a_value_is_read_as_people_write_it(limit, text, value):
    assert limit.parse(text) == value


@pytest.mark.parametrize(
    ("limit", "text"),
    [(UPLOAD, "2 parsecs"), (UPLOAD, "0"), (LAYERS, "2GB"), (LAYERS, "-1"), (NESTING, "49")],
)
def test_a_wrong_value_stops_the_command(limit, text, tmp_path):
    with pytest.raises(EngineError, match=limit.variable):
        limit.parse(text)
    command = ["train", "auto", __file__, "--out", str(tmp_path / "out")]
    assert CliRunner().invoke(cli, [*command, limit.option, text]).exit_code == 2
    assert CliRunner().invoke(cli, command, env={limit.variable: text}).exit_code == 2


def depth_of(value):
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else None
    return 0 if inner is None else 1 + max(map(depth_of, inner), default=0)


TEXTS = st.text('[]{}"\\a', max_size=6)


@settings(derandomize=True, database=None, deadline=None)
@given(st.recursive(TEXTS, lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner), max_leaves=12))
def test_the_depth_of_json_is_exact_whatever_its_strings_hold(value):
    text, depth = json.dumps([[value]]).encode(), depth_of(value) + 2
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(schema, "_CHUNK_BYTES", 5)
        patch.setenv(JSON_DEPTH.variable, str(depth))
        assert parse_json(text) == [[value]]
        patch.setenv(JSON_DEPTH.variable, str(depth - 1))
        with pytest.raises(Refusal, match="--max-json-depth"):
            parse_json(text)


def test_the_code_bears_each_limit_at_its_ceiling(monkeypatch):
    for limit in (JSON_DEPTH, NESTING, EXPRESSION):
        monkeypatch.setenv(limit.variable, str(limit.ceiling))
    assert parse_json(b"[" * JSON_DEPTH.ceiling + b"]" * JSON_DEPTH.ceiling)
    longest = "-" * (EXPRESSION.ceiling - 6) + "$n + 1"
    graph = nested(NESTING.ceiling, layer("a", "Linear", out_features=longest)) | {"args": {"n": 2}}
    assert np.isfinite(trainer_on(build(graph), NumpyBackend(), 2, 2).advance(1).loss)
    assert "Linear(4, 3)" in pytorch_source(graph).text


def test_a_limit_can_be_raised(monkeypatch):
    graph = chain(layer("x", "Input", shape=[1]), layer("a", "ReLU") | {"repeat": LAYERS.default})
    assert not setup(graph).report.valid
    monkeypatch.setenv(LAYERS.variable, "10,002")
    assert setup(graph).report.valid


def test_what_is_stored_is_exempt_from_lowered_limits(monkeypatch):
    graph = nested(3, layer("a", "Linear", out_features="2 + 2"))
    for limit in LIMITS:
        monkeypatch.setenv(limit.variable, "1")
    assert Recipe().stored_network(graph).output_shape() == (4,)
    with pytest.raises(Refusal, match="--max-layers"):
        Recipe().network(graph)
    with pytest.raises(Refusal, match="--max-pixels"):
        check_pixels(png(0), "An image")
    assert open_image(png(0), "An image").size == (12, 8)


def test_imports_have_a_queue_of_their_own(monkeypatch, tmp_path):
    monkeypatch.setenv(QUEUE.variable, "1")
    may_end = threading.Event()
    monkeypatch.setattr(Task, "call", lambda *_: may_end.wait() and {})
    with closing(Store(tmp_path / "db")) as store, closing(Library(store, tmp_path / "sets")) as library:

        def add():
            with library.staging() as scratch:
                pass
            return library.add("data", None, scratch, wait=0)

        try:
            *_, waiting = (add() for _ in range(3 + 1))
            with pytest.raises(Busy, match="Another import would take the queue past the limit of 1"):
                add()
            assert store.datasets.page(0, 0).total == len(list((tmp_path / "sets").iterdir())) == 4
            library.delete(waiting.id)
            add()
        finally:
            may_end.set()
