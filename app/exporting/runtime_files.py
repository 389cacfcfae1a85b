"""The source files that a download predicts with. They are the server's own, byte for byte."""

from functools import cache
from pathlib import Path

import app

PACKAGE = "layersmith_runtime"

_SHIPPED = Path(__file__).with_name("shipped")
# These need only NumPy and Pillow. The packages around them come without their `__init__.py`.
_FOR_TENSORS = {"app": "errors", "app/exporting/script": "network tensors"}
_FOR_ROWS = {
    "app": "disk errors limits",
    "app/data": "classes dataset date_column dates outliers pictures scanning spelling zones",
    "app/exporting/script": "network reading rows",
    "app/learning": """calendar_choice calendars cells feed horizon limits nested novelty ordering
        preprocessing raw runtime samples scaling target_range time_of_day timeline features/* tasks/*""",
    "engine": "backends/cores errors kernels/dtypes limits train/examples",
}


@cache
def runtime_files(*, takes_rows: bool) -> dict[str, bytes]:
    """Returns `predict.py` and its package, by their paths in the download."""
    root = Path(app.__file__).parents[1]
    files = {
        "predict.py": _SHIPPED / ("predict.py" if takes_rows else "predict_tensors.py"),
        f"{PACKAGE}/__init__.py": _SHIPPED / f"{PACKAGE}.py",
    }
    for folder, names in (_FOR_ROWS if takes_rows else _FOR_TENSORS).items():
        for path in sorted(path for name in names.split() for path in root.glob(f"{folder}/{name}.py")):
            files[f"{PACKAGE}/{path.relative_to(root).as_posix()}"] = path
    return {name: path.read_bytes() for name, path in files.items()}
