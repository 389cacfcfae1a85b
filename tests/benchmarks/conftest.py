import pytest


@pytest.fixture(autouse=True)
def denormals_stay(monkeypatch):
    """The peer flushes them for good, and Hypothesis then refuses to draw floats in any later test."""
    monkeypatch.setattr("torch.set_flush_denormal", lambda mode: None)
