"""The processor that code is generated for."""

import functools
from dataclasses import dataclass

import llvmlite.binding as llvm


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
        """The floats in one vector register."""
        return 16 if self._has("avx512f") else 8 if self._has("avx") else 4

    @property
    def registers(self) -> int:
        return 16 if self.is_x86 and not self._has("avx512f") else 32

    def _has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")


@functools.cache
def host() -> Processor:
    return Processor(
        llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    )
