"""The manual's Python and the example notebook, run as they stand, and what they show meanwhile."""

import os
import re
import subprocess
import sys
from xml.etree import ElementTree

import nbformat
import pytest

from layersmith.notebook import curves_svg
from layersmith.progress import TerminalView
from tests.support.customers import ADDRESS, python_of, save_customers
from tests.support.server import ROOT, Server


def test_the_manual_runs_and_tells_the_score(tmp_path):
    save_customers(tmp_path)
    with Server(tmp_path / "data") as server:
        command = [sys.executable, "-c", python_of("docs/python.md").replace(ADDRESS, server.url)]
        variables = os.environ | {"PYTHONPATH": str(ROOT)}
        done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert f"{server.url}/#/runs/1\n" in done.stderr
    assert re.search(
        r"held-out rows:\nval_accuracy [\d.]+ \(95%: .*\), against [\d.]+ for the majority", done.stderr
    )
    assert (tmp_path / "churn.onnx").exists()


def test_the_notebook_draws_its_run_and_ends_with_a_file_that_predicts(tmp_path, server):
    variables = {"LAYERSMITH_DATA_DIR": str(server.data_dir), "PYTHONPATH": str(ROOT)}
    variables |= dict.fromkeys(("IPYTHONDIR", "JUPYTER_DATA_DIR"), str(tmp_path / "jupyter"))
    # Over TCP, another test could take a port between its choice and the kernel's start.
    program = (
        "import sys, nbclient, nbformat, traitlets.config; "
        "config = traitlets.config.Config({'KernelManager': {'transport': 'ipc'}}); "
        "done = nbclient.execute(nbformat.read(sys.argv[1], 4), startup_timeout=600, config=config); "
        "nbformat.write(done, 'done.ipynb')"
    )
    command = [sys.executable, "-c", program, ROOT / "examples" / "notebook.ipynb"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | variables, check=True)

    outputs = [
        each for cell in nbformat.read(tmp_path / "done.ipynb", 4).cells for each in cell.get("outputs", ())
    ]
    (run,) = (html for each in outputs if "<svg" in (html := each.get("data", {}).get("text/html", "")))
    assert f'href="{server.url}/#/runs/' in run
    assert (run.count("<polyline"), "<progress" in run) == (4, False)
    assert int(re.fullmatch(r"(\d+) of 40 are right\.\n", outputs[-1]["text"])[1]) >= 36


@pytest.mark.parametrize("count", [1, 2, 5000])
def test_curves_end_at_the_last_epoch_and_keep_names_as_text(count):
    epochs = [{"epoch": epoch, "loss": 1 / epoch, "val_<b>": epoch} for epoch in range(1, count + 1)]
    loss, metric = ElementTree.fromstring(f"<div>{curves_svg(epochs, 'val_<b>')}</div>")
    points = [
        [float(each) for each in point.split(",")] for point in loss.find("polyline").get("points").split()
    ]
    assert points == sorted(points) and len(points) < 400  # A falling loss goes down the screen.
    assert metric.find(".//tspan").text == f"val_<b> {count}"


def test_a_terminal_shows_a_bar_and_no_control_characters(capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    view = TerminalView()
    view.update("Epoch 2 of [red]4", 0.5)
    view.tell("a\x1b]0;title\x07")
    view.close()
    shown = capsys.readouterr().err
    assert "Epoch 2 of [red]4" in shown and "━" in shown and "\x07" not in shown
