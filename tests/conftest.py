import gc
import os
import sys
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis.internal.conjecture import providers

from tests.support.client import Client
from tests.support.server import Server


def pytest_addoption(parser):
    parser.addoption(
        "--fresh", action="store_true", help="start all servers and their children anew, not as forks"
    )
    parser.addoption("--first-cases", action="store_true", help="run only the first case of each test")


def pytest_configure(config):
    Server.may_fork = sys.platform == "linux" and not config.getoption("fresh")
    os.environ.pop("LAYERSMITH_TOKEN", None)  # A developer's own would lock the tests out.
    # The test processes inherit this. With a pool each, NumPy and PyTorch spin against the others' work.
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Otherwise onnxruntime reports each model to its makers.
    # A kernel is named by a hash of its source, so those of earlier runs are never stale.
    os.environ.setdefault("LAYERSMITH_CACHE_DIR", str(config.rootpath / ".pytest_cache" / "layersmith"))


@pytest.hookimpl(trylast=True)  # After `-m` and `-k` have chosen.
def pytest_collection_modifyitems(config, items):
    if config.getoption("first_cases"):
        first, others = {}, []
        for item in items:
            if first.setdefault(item.nodeid.partition("[")[0], item) is not item:
                others.append(item)
        config.hook.pytest_deselected(items=others)
        items[:] = first.values()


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


@pytest.fixture(scope="session", autouse=True)
def plans_made_anew():
    """Tests patch the planner, which no plan's key can show. Servers keep their plans on disk as usual."""
    with patch("engine.backends.stored.source_digest", lambda: None):
        yield


@pytest.fixture(scope="session", autouse=True)
def repeatable_examples():
    """Hypothesis draws on the constants of whatever modules are loaded, which depends on the tests' order."""
    with patch.object(providers, "_get_local_constants", lambda: providers._local_constants):
        yield


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One real server, shared by the tests that do not restart it."""
    with Server(tmp_path_factory.mktemp("server") / "data") as running:
        yield running


@pytest.fixture(scope="session")
def api(server):
    with Client(server.url) as client:
        yield client
