"""The source files that a download predicts with. They are the server's own, byte for byte."""

from functools import cache
from pathlib import Path

import app
import engine

PACKAGE = "layersmith_runtime"

_SHIPPED = Path(__file__).with_name("shipped")
# These need only NumPy and Pillow. The packages around them come without their `__init__.py`.
_FOR_TENSORS = ("app/errors.py", "app/exporting/script/network.py", "app/exporting/script/tensors.py")
_FOR_ROWS = (
    *(f"app/{name}.py" for name in ("disk", "errors", "limits")),
    *(
        f"app/data/{name}.py"
        for name in "classes dataset date_column dates pictures scanning spelling zones".split()
    ),
    *(f"app/exporting/script/{name}.py" for name in ("network", "reading", "rows")),
    *(
        f"app/learning/{name}.py"
        for name in "cells feed nested novelty preprocessing raw runtime samples scaling timeline".split()
    ),
    "app/learning/features/*.py",
    "app/learning/tasks/*.py",
    *(f"engine/{name}.py" for name in "backends/cores errors kernels/dtypes limits train/examples".split()),
)


@cache
def runtime_files(*, takes_rows: bool) -> dict[str, bytes]:
    """Returns `predict.py` and its package, by their paths in the download."""
    roots = {module.__name__: Path(module.__path__[0]) for module in (app, engine)}
    files = {
        "predict.py": _SHIPPED / ("predict.py" if takes_rows else "predict_tensors.py"),
        f"{PACKAGE}/__init__.py": _SHIPPED / f"{PACKAGE}.py",
    }
    for top, _, pattern in (each.partition("/") for each in (_FOR_ROWS if takes_rows else _FOR_TENSORS)):
        for path in sorted(roots[top].glob(pattern)):
            files[f"{PACKAGE}/{top}/{path.relative_to(roots[top]).as_posix()}"] = path
    return {name: path.read_bytes() for name, path in files.items()}
