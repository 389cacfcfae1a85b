"""Each file of `inside` starts Ray, so a pytest of its own runs it where loopback is the only network."""

import subprocess
import sys

import pytest

from tests.cluster.namespace import can_isolate, isolated
from tests.no_skips import NO_NAMESPACE
from tests.support.server import ROOT


@pytest.mark.parametrize(
    "name",
    [
        "two_nodes",
        "own_cluster",
        pytest.param("troubles", marks=pytest.mark.full),
        pytest.param("frozen_features", marks=pytest.mark.full),
    ],
)
def test_on_ray(name, tmp_path):
    if not can_isolate():
        pytest.skip(NO_NAMESPACE)
    options = ["-x", "--fresh", "-p", "no:cacheprovider", "--basetemp", tmp_path / "inside"]
    command = isolated(sys.executable, "-m", "pytest", *options, f"tests/cluster/inside/{name}.py")
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
