"""The manual's curl walk-through, run as it stands."""

import os
import re
import shutil
import subprocess

import pytest
import safetensors.numpy

from tests.support.client import Client
from tests.support.data import assert_identical
from tests.support.server import ROOT, Server


def walk_through(url):
    manual = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    block = re.search(r"^## From data to weights$.*?^```sh\n(.*?)^```$", manual, re.DOTALL | re.MULTILINE)
    assert block, "docs/api.md has no sh block under 'From data to weights'"
    first, rest = block[1].split("\n", 1)
    assert first == "API=http://127.0.0.1:8000/api"
    return f"API={url}/api\n{rest}"


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_the_walk_through_ends_with_trained_weights(tmp_path):
    programs = tmp_path / "bin"
    programs.mkdir()
    for name in ("sh", "curl"):
        (programs / name).symlink_to(shutil.which(name))
    only_sh_and_curl = os.environ | {"PATH": str(programs), "no_proxy": "127.0.0.1"}

    with Server(tmp_path / "data", fresh=True) as server, Client(server.url) as api:
        command = ["sh", "-eu", "-c", walk_through(server.url)]
        subprocess.run(command, cwd=tmp_path, env=only_sh_and_curl, check=True, timeout=300)

        checkpoint = api.get("/checkpoints/digits")
        assert checkpoint["metrics"]["val_accuracy"] > 0.9
        downloaded = safetensors.numpy.load_file(tmp_path / "digits.safetensors")
        assert_identical(downloaded, api.weights(checkpoint["id"]))
