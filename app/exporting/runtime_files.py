"""Gathers the source files that a download predicts with. They are the server's own, byte for byte."""

import ast
from functools import cache
from pathlib import Path

from app.learning.tasks import TASKS

PACKAGE = "layersmith_runtime"

_SHIPPED = Path(__file__).with_name("shipped")
_ROOT = Path(__file__).parents[2]


@cache
def runtime_files(*, takes_rows: bool) -> dict[str, bytes]:
    """Returns `predict.py` and its package, by their paths in the download."""
    files = {
        "predict.py": _SHIPPED / ("predict.py" if takes_rows else "predict_tensors.py"),
        f"{PACKAGE}/__init__.py": _SHIPPED / f"{PACKAGE}.py",
    }
    # No module names the tasks in an import: their package finds them.
    roots = ["app.exporting.script.rows", *(task.__module__ for task in TASKS.values())]
    modules = _imported_by(roots if takes_rows else ["app.exporting.script.tensors"])
    files |= {f"{PACKAGE}/{path.relative_to(_ROOT).as_posix()}": path for path in sorted(modules)}
    return {name: path.read_bytes() for name, path in files.items()}


def _imported_by(modules: list[str]) -> set[Path]:
    """Returns the files of these modules, and of all our modules that they need.

    The packages around them come without their `__init__.py`, which may import what only the server has.
    """
    found, waiting = set[Path](), list(modules)
    while waiting:
        stem = _ROOT.joinpath(*waiting.pop().split("."))
        if (path := stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")) not in found:
            found.add(path)
            names = (
                each.module for each in ast.parse(path.read_bytes()).body if isinstance(each, ast.ImportFrom)
            )
            waiting += [name for name in names if name and name.partition(".")[0] in ("app", "engine")]
    return found
