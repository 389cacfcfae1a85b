"""Describes the processor that code is generated for."""

import functools
import os
from dataclasses import dataclass

import llvmlite.binding as llvm

from engine.errors import EngineError, show_value

FEATURES_VARIABLE = "LAYERSMITH_CPU_FEATURES"


@dataclass(frozen=True)
class Processor:
    triple: str
    name: str
    features: str = ""

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def lanes(self) -> int:
        """Returns how many floats one vector register holds."""
        return 16 if self.has("avx512f") else 8 if self.has("avx") else 4

    @property
    def registers(self) -> int:
        return 16 if self.is_x86 and not self.has("avx512f") else 32

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")


@functools.cache
def host() -> Processor:
    """Returns this machine's processor, or an older kind that the environment holds it to."""
    found = Processor(
        llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    )
    if not (wanted := os.environ.get(FEATURES_VARIABLE)):
        return found
    allowed = older_kinds(found)
    if wanted not in allowed:
        choices = " or ".join(f"`{name}`" for name in allowed) or "nothing"
        raise EngineError(f"{FEATURES_VARIABLE} is {show_value(wanted)}, but here it can be {choices}.")
    return allowed[wanted]


def older_kinds(processor: Processor) -> dict[str, Processor]:
    """Returns the older kinds of processor whose code this one can run."""
    kinds = {"avx2": ("haswell", "+avx,+avx2,+fma"), "sse": ("x86-64", "")}
    return {name: Processor(processor.triple, *kind) for name, kind in kinds.items() if processor.has(name)}
