"""Describes a faulty layer among its neighbours, as a repair sees it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from engine.document import edits
from engine.document.assembly import Part
from engine.document.binding import Binding
from engine.document.edits import NewLayer
from engine.document.flow import Flow
from engine.document.report import Fix
from engine.kernels.dtypes import Shape

APPLY_MASK: NewLayer = ("ApplyMask", {})
FLATTEN: NewLayer = ("Flatten", {})
TURN: NewLayer = ("Permute", {"axes": [1, 0]})


@dataclass
class RepairContext:
    flow: Flow
    binding: Binding
    part: Part
    word: str | None

    @property
    def shapes(self) -> list[Shape]:
        return [tensor.shape[1:] for tensor in self.flow.inputs.get(self.part, ())]

    def insert(self, *chain: NewLayer) -> Fix:
        label = f"Insert {listed(chain)} before `{self.part.entry.name}`"
        return Fix(label, edits.insert_before(self.part.entry, {0: chain}))

    def set(self, key: str, value: Any, part: Part | None = None) -> Fix:
        entry = (part or self.part).entry
        return Fix(f"Set `{key}` of `{entry.name}` to {value}", edits.configure(entry, {key: value}))


def listed(chain: Sequence[NewLayer]) -> str:
    return " and ".join(f"{'an' if kind[0] in 'AEIU' else 'a'} {kind}" for kind, _ in chain)
