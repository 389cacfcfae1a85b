"""Holds Layersmith's own modules for reading, encoding and decoding, exactly as its server has them.

They import each other as `app` and `engine`. Here those names lead into this package, so that a program with
an `app.py` or an `engine.py` of its own can use it too.
"""

import builtins
import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any


def _import(name: str, *arguments: Any) -> ModuleType:
    is_ours = name.partition(".")[0] in ("app", "engine")
    return builtins.__import__(f"{__name__}.{name}" if is_ours else name, *arguments)


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = {**vars(builtins), "__import__": _import}
        super().exec_module(module)


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(f"{__name__}.") else None
        if spec and spec.origin:
            spec.loader = _Loader(name, spec.origin)
        return spec


sys.meta_path.insert(0, _Finder())
