"""Layersmith installed as a user would, outside the checkout and in a fresh environment."""

import ast
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import onnxruntime
import pytest
from filelock import FileLock
from sklearn.datasets import load_wine

from tests.support import server as server_module
from tests.support.client import Client
from tests.support.customers import python_of
from tests.support.server import ROOT, Server


def run(*command):
    subprocess.run([str(part) for part in command], check=True, timeout=900)


def path_without_node(folder):
    """A PATH of every program on the real one but Node's, which often share a folder with git and sh."""
    folder.mkdir()
    programs = {
        program.name: program
        for entry in reversed(os.get_exec_path())
        for program in Path(entry).absolute().glob("*")
    }
    for name in programs.keys() - {"node", "nodejs", "npm", "npx", "corepack"}:
        (folder / name).symlink_to(programs[name])
    return str(folder)


def from_wheel(tmp_path):
    """By way of an sdist, which leaves the checkout's own page and node_modules alone."""
    run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", ROOT)
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    return wheel


def from_git(tmp_path):
    """A new repository of the working tree, so that changes not yet committed are tested too."""
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    repository = tmp_path / "layersmith.git"
    run("git", "init", "--quiet", "--bare", repository)
    git = ("git", "-C", ROOT, "--git-dir", repository, "--work-tree", ROOT)
    settings = ("-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    run(*git, "add", "--all")
    run(*git, *settings, "commit", "--quiet", "--no-verify", "--message", "Snapshot")
    return f"git+{repository.as_uri()}"


@pytest.fixture(params=[pytest.param(from_wheel, marks=pytest.mark.full), from_git])
def installed(request, tmp_path, monkeypatch):
    """The wheel is built with the Node that scripts/test puts on the PATH. The git install has none."""
    source, environment = request.param(tmp_path), tmp_path / "environment"
    monkeypatch.setenv("PATH", path_without_node(tmp_path / "bin"))
    monkeypatch.delenv("PYTHONPATH", raising=False)
    run(sys.executable, "-m", "venv", "--without-pip", environment)
    pip = (sys.executable, "-m", "pip", "--python", environment)
    run(*pip, "install", "--no-compile", "--constraint", ROOT / "requirements" / "serve.txt", source)

    # A user's own files, named as our packages are, must not be imported in their place.
    home = tmp_path / "home"
    home.mkdir()
    for name in ("app.py", "engine.py"):
        (home / name).write_text("raise SystemExit('imported from the current folder')")
    yield environment / "bin", home
    shutil.rmtree(environment)


@pytest.fixture
def installed_server(installed, tmp_path, monkeypatch):
    programs, home = installed
    command = [programs / "layersmith", "serve", "--no-browser"]
    monkeypatch.setattr(server_module, "ROOT", home)
    monkeypatch.setattr(server_module, "serve_command", lambda *options: [*command, *map(str, options)])
    with Server(tmp_path / "data", fresh=True) as server:
        yield server


def assert_serves_the_page(url):
    with httpx.Client(base_url=url, trust_env=False) as http:
        page = http.get("/").raise_for_status().text
        assets = re.findall(r'(?:src|href)="\.(/[^"]+)"', page)
        assert any(asset.endswith(".js") for asset in assets), page
        for asset in assets:
            assert http.get(asset).raise_for_status().content
        assert http.get("/web-demo/runtime.js").raise_for_status().content


def named(name, listing):
    return next(item for item in listing["items"] if item["name"] == name)


def assert_runs_the_readme_s_python(programs, home):
    """It starts a server of its own, which stops after it."""
    (home / "example.py").write_text(python_of("README.md"))
    variables = os.environ | {"LAYERSMITH_DATA_DIR": str(home / "data")}
    printed = subprocess.check_output([programs / "python", "example.py"], cwd=home, env=variables, text=True)
    row = {f"x{index}": column for index, column in enumerate(load_wine().data[:1].T)}
    (label,) = onnxruntime.InferenceSession(home / "wine.onnx").run(["label"], row)[0]
    assert int(label) == int(ast.literal_eval(printed)[0]["label"]) == 0
    with FileLock(home / "data" / "server.lock", timeout=180):
        pass


def test_it_serves_the_page_trains_and_gives_named_weights(installed, installed_server):
    assert_runs_the_readme_s_python(*installed)
    assert_serves_the_page(installed_server.url)
    with Client(installed_server.url) as api:
        sample = named("digits", api.get("/samples"))
        dataset = api.create("/datasets/samples/digits")
        model = api.model(named(sample["template"], api.get("/templates"))["graph"])

        job = api.train(model, dataset, sample["target"], epochs=1)
        assert (job["backend"], job["epoch"]) == ("cpu", 1)

        api.patch(f"/checkpoints/{job['last_checkpoint_id']}", {"name": "first"})
        listed = {item["name"]: item["shape"] for item in api.get("/checkpoints/first/parameters")["items"]}
        assert listed
        assert {name: list(values.shape) for name, values in api.weights("first").items()} == listed
