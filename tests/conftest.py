import gc
import os
import sys
import tempfile

import numpy as np
import pytest

from tests.support.client import Client
from tests.support.server import Server


def pytest_addoption(parser):
    parser.addoption(
        "--fresh", action="store_true", help="start all servers and their children anew, not as forks"
    )


def pytest_configure(config):
    """A run starts with no compiled kernels, and all its processes share those that it compiles."""
    Server.may_fork = sys.platform == "linux" and not config.getoption("fresh")
    os.environ.pop("LAYERSMITH_TOKEN", None)  # A developer's own would lock the tests out.
    # The test processes inherit this. With a pool each, NumPy and PyTorch spin against the others' work.
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")
    if "LAYERSMITH_CACHE_DIR" not in os.environ:
        folder = tempfile.TemporaryDirectory(prefix="kernels")
        config.add_cleanup(folder.cleanup)
        os.environ["LAYERSMITH_CACHE_DIR"] = folder.name


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Searching PyTorch and all else that is imported for cycles would take a tenth of the run."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(50_000)
        gc.enable()


@pytest.fixture(autouse=True)
def repeatable_draws(monkeypatch):
    """Layers given no seed, ours and PyTorch's, differ from each other but not from run to run."""
    unseeded, default_rng = np.random.SeedSequence(0), np.random.default_rng
    monkeypatch.setattr(
        np.random,
        "default_rng",
        lambda seed=None: default_rng(unseeded.spawn(1)[0] if seed is None else seed),
    )
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(0)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One real server, shared by the tests that do not restart it."""
    with Server(tmp_path_factory.mktemp("server") / "data") as running:
        yield running


@pytest.fixture(scope="session")
def api(server):
    with Client(server.url) as client:
        yield client
