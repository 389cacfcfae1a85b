"""The rule that CI allows no skips, tried on a suite of its own in a copy of the layout."""

import os
import shutil
import subprocess
import sys

import pytest

from tests import no_skips

SKIPS = {
    "call": "def test_it(): pytest.skip('no browser')",
    "mark": "@pytest.mark.skipif(True, reason='no browser')\ndef test_it(): pass",
    "module": "pytest.importorskip('absent_oracle')",
    "gpu": "@pytest.mark.gpu\ndef test_it(): pytest.skip('no GPU')",
    "data": "def test_it(): pytest.skip('../shared/data is absent')",
    "namespace": f"def test_it(): pytest.skip('{no_skips.NO_NAMESPACE}')",
}


def failed_files(tmp_path, ci):
    tests = tmp_path / "checkout" / "tests"
    tests.mkdir(parents=True)
    (tests / "__init__.py").touch()  # Or the editable install's own `tests` package would win.
    shutil.copy(no_skips.__file__, tests)
    for name, source in SKIPS.items():
        (tests / f"test_{name}.py").write_text(f"import pytest\n{source}\n")
    command = [sys.executable, "-m", "pytest", "-p", "tests.no_skips", "--continue-on-collection-errors"]
    run = subprocess.run(
        command, cwd=tests.parent, env=os.environ | {"CI": ci}, capture_output=True, text=True
    )
    assert "skipped" in run.stdout, run.stdout + run.stderr
    failures = [line for line in run.stdout.splitlines() if line.startswith(("FAILED", "ERROR"))]
    return {name for name in SKIPS if any(f"test_{name}.py" in line for line in failures)}


@pytest.mark.parametrize(("ci", "expected"), [("", set()), ("true", {"call", "mark", "module"})])
def test_a_skip_fails_only_in_ci(tmp_path, ci, expected):
    assert failed_files(tmp_path, ci) == expected


def test_data_is_no_excuse_where_the_folder_exists(tmp_path):
    (tmp_path / "shared" / "data").mkdir(parents=True)
    assert failed_files(tmp_path, "true") == {"call", "mark", "module", "data"}
