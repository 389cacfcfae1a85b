"""A broad sweep keeps a sample in the default run, and leaves the rest to `--full`."""

import pytest


def sampled(*values, quick, id=None):
    return pytest.param(*values, marks=() if quick else pytest.mark.full, id=id)
