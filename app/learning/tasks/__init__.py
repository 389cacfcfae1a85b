"""Registers the tasks, each of which says what a network gives, and how that is scored and decoded.

Each module of this package is imported here, and a task registers itself, so a new one needs no listing.
Exports hold these modules, which may therefore need only NumPy and Pillow. Checkpoints store a task's fields.
"""

import operator
from functools import reduce
from importlib import import_module
from pkgutil import iter_modules
from typing import TYPE_CHECKING, Literal

from app.learning.tasks.base import TASKS, Task

for _module in iter_modules(__path__):
    if not _module.ispkg:
        import_module(f"{__name__}.{_module.name}")

if TYPE_CHECKING:
    Target = Task
    TaskName = str
else:
    # What reads JSON needs the choices spelt out.
    Target = reduce(operator.or_, (TASKS[name] for name in sorted(TASKS)))
    TaskName = Literal[tuple(sorted(TASKS))]

__all__ = ["TASKS", "Target", "Task", "TaskName"]
