"""Makes a process behave as if PyTorch were not installed.

PyTorch loads NVIDIA's libraries itself, and so could hide one that the engine fails to load. Not importing it
is not enough, since cuDNN's frontend imports it wherever it can.
"""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from types import ModuleType


class _FinderWithoutPytorch(PathFinder):
    @classmethod
    def find_spec(
        cls, fullname: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return None if fullname == "torch" else super().find_spec(fullname, path, target)


def hide_pytorch() -> None:
    # A None in `sys.modules` would be shorter, but SciPy takes any entry there for the package.
    sys.meta_path[:] = [_FinderWithoutPytorch if each is PathFinder else each for each in sys.meta_path]
    if find_spec("torch"):
        raise RuntimeError("PyTorch cannot be hidden: it is imported already, or has a finder of its own.")
