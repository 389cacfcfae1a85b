import os
import subprocess
from unittest.mock import Mock

import pytest
from rich.text import Text
from typer.testing import CliRunner

from app.cli.main import cli
from app.server import _announce
from app.settings import Settings
from tests.support.client import Client
from tests.support.data import linear_model
from tests.support.server import ROOT, Server, serve_command

C_LOCALE = {"LC_ALL": "C", "LANG": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


def refusal(*options, **variables):
    ended = subprocess.run(
        serve_command(*options),
        cwd=ROOT,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert ended.returncode == 1
    assert "Traceback" not in ended.stderr
    return ended.stderr


@pytest.mark.parametrize("same_port", [True, pytest.param(False, marks=pytest.mark.full)])
def test_a_second_server_on_one_folder_is_refused_and_variables_are_read(server, same_port):
    port = server.url.rpartition(":")[2] if same_port else "0"
    message = refusal(LAYERSMITH_DATA_DIR=str(server.data_dir), LAYERSMITH_PORT=port)
    assert f"Another server is using {server.data_dir}" in message
    assert f"process {server.process.pid}, at {server.url}" in message


def test_a_taken_port_is_refused_before_anything_is_made(server, tmp_path):
    assert "another --port" in refusal(
        "--port", server.url.rpartition(":")[2], "--data-dir", tmp_path / "new"
    )
    assert list(tmp_path.iterdir()) == []


def test_a_download_predicts_the_same_on_a_fresh_server_in_any_script_and_locale(api, tmp_path):
    table = "größe cm,色,種 類\n" + "".join(
        f"{row},{'赤青'[row % 2]},{('café', '猫 x')[row % 2]}\n" for row in range(20)
    )
    rows = [{"größe cm": 3, "色": "青"}]
    with Server(tmp_path / "data", env=C_LOCALE) as server, Client(server.url) as first:
        dataset = first.dataset(("données 表.csv", table.encode()))
        job = first.train(first.model(linear_model(), "modèle"), dataset, "種 類", optimizer={"lr": 0.3})
        first.patch(f"/checkpoints/{job['last_checkpoint_id']}", {"name": "最良 é"})
        expected, download = first.predict("最良 é", rows=rows)["predictions"], first.download("最良 é")
    assert expected[0]["label"] == "猫 x"

    imported = api.create("/models/import", files={"file": ("w.safetensors", download)})
    assert (imported["model"]["name"], imported["model"]["graph"]) == ("modèle", linear_model())
    assert api.predict(imported["checkpoint"]["id"], rows=rows)["predictions"] == expected
    assert "needed by checkpoints" in api.refusal("DELETE", f"/models/{imported['model']['id']}", status=409)


@pytest.mark.parametrize("address", ["0.0.0.0", "127.0.0.1"])
def test_the_start_says_how_an_allowed_name_is_reached(address, tmp_path, capsys, caplog):
    caplog.set_level("INFO", "app")
    _announce(Mock(getsockname=lambda: (address, 8000)), Settings(tmp_path), ["gpu.example.test"], "secret")
    is_direct = address == "0.0.0.0"
    assert ("http://gpu.example.test:8000/#token=secret" in capsys.readouterr().out) == is_direct
    assert ("gpu.example.test needs a proxy" in caplog.text) != is_direct


def test_the_help_names_values_and_shows_none_for_a_flag():
    shown = CliRunner().invoke(cli, ["serve", "--help"], env={"COLUMNS": "80"}).output
    lines = Text.from_ansi(shown).plain.splitlines()  # Typer colours it in CI.
    after = {words[1]: words[2] for words in map(str.split, lines) if words[2:] and words[1].startswith("--")}
    assert (after["--allow-host"], after["--no-browser"]) == ("NAME", "Do")
