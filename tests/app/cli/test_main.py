"""The commands' options and variables, which scripts are written against."""

import json
import os
import subprocess
import sys

import pytest
import safetensors.numpy
import typer.main
from typer.testing import CliRunner

from app.cli.main import cli
from tests.support.data import chain, layer
from tests.support.server import ROOT

TOKEN = "a-token-of-a-decent-length"


@pytest.fixture
def serve(monkeypatch):
    """What the server would be started with."""
    calls = []
    monkeypatch.setattr(
        "app.server.run", lambda *given, **named: calls.append((*given, named, {**os.environ}))
    )
    monkeypatch.setattr("logging.basicConfig", lambda **_: None)

    def serve(*options, **variables):
        done = CliRunner().invoke(cli, ["serve", *map(str, options)], env=variables)
        assert done.exit_code == 0, done.output
        return calls.pop()

    return serve


def test_serve_listens_on_loopback_with_no_token_and_opens_the_page(serve):
    _, host, port, access, named, _ = serve()
    assert (host, port, access.token, named) == (
        "127.0.0.1",
        8000,
        None,
        {"open_browser": True, "while_used": False},
    )


def test_serve_takes_its_options_before_their_variables(serve, tmp_path):
    options = ("--host", "::1", "--port", 9, "--data-dir", tmp_path, "--workers", 3, "--token", TOKEN)
    settings, host, port, access, named, variables = serve(
        *options, "--no-browser", LAYERSMITH_PORT="7", LAYERSMITH_TOKEN="another"
    )
    assert (settings.data_dir, settings.workers, host, port) == (tmp_path.resolve(), 3, "::1", 9)
    assert (access.token, named) == (TOKEN, {"open_browser": False, "while_used": False})
    assert "LAYERSMITH_TOKEN" not in variables


def test_every_option_has_its_variable():
    for command in typer.main.get_command(cli).commands.values():
        for option in (each for each in command.params if each.opts[0].startswith("--") and not each.hidden):
            expected = f"LAYERSMITH_{option.opts[0][2:].upper().replace('-', '_')}"
            assert option.envvar == expected, command.name


def test_plan_takes_a_document_and_a_batch_size(tmp_path):
    graph = chain(layer("x", "Input", shape=[5]), layer("dense", "Linear", out_features=3))
    (tmp_path / "model.json").write_text(json.dumps(graph))
    by_option, by_variable, by_default = (
        CliRunner().invoke(cli, ["plan", str(tmp_path / "model.json"), *options], env=variables).output
        for options, variables in (
            (["--batch-size", "37"], {}),
            ([], {"LAYERSMITH_BATCH_SIZE": "37"}),
            ([], {}),
        )
    )
    assert "dense" in by_option
    assert by_option == by_variable != by_default


@pytest.mark.full
def test_train_takes_a_template_and_several_files(tmp_path):
    files = [tmp_path / "train.csv", tmp_path / "validation.csv"]
    for file, rows in zip(files, (23, 9), strict=True):
        file.write_text("a,y\n" + "".join(f"{row / 2},{'np'[row % 2]}\n" for row in range(rows)))
    arguments = [
        "train",
        "table-mlp",
        *files,
        "--target",
        "y",
        "--epochs",
        2,
        "--out",
        tmp_path / "m.safetensors",
    ]
    ended = subprocess.run(
        [sys.executable, "-m", "app", *map(str, arguments)],
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=180,
    )
    assert ended.returncode == 0, ended.stderr
    assert "Epoch 2:" in ended.stdout
    assert safetensors.numpy.load_file(tmp_path / "m.safetensors")["head.bias"].shape == (2,)


def test_a_command_starts_without_the_libraries_that_only_others_need():
    code = "import sys, app.cli.main; sys.exit(bool({'sqlalchemy', 'pydantic', 'duckdb'} & {*sys.modules}))"
    subprocess.run([sys.executable, "-c", code], check=True)
