"""Turns LLVM text into callable code, from memory or the disk where it was compiled before."""

import hashlib
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass
from typing import Any

import llvmlite.binding as llvm

from engine.backends.cache import KERNELS
from engine.backends.cpu import compiler
from engine.backends.cpu.compiler_pool import compile_all
from engine.backends.cpu.processor import Processor


@dataclass
class Code:
    name: str
    address: int
    engine: Any  # owns the memory that the code is in


_lock = threading.Lock()
_loaded: weakref.WeakValueDictionary[str, Code] = weakref.WeakValueDictionary()


def load_functions(sources: Iterable[str], processor: Processor, cores: int = 1) -> list[Code]:
    """Compiles sources that each define `@kernel`. Equal ones are loaded once, while their code is held."""
    names: list[str] = []
    found: dict[str, Code | bytes | None] = {}

    def missing() -> Iterator[tuple[str, str]]:
        for source in sources:
            names.append(name := name_of(source, processor))
            if name not in found and not found.setdefault(name, _look_up(name)):
                yield name, source.replace("@kernel(", f"@{name}(")

    with _lock:
        for name, contents in compile_all(missing(), processor, cores).items():
            KERNELS.write(name, contents)
            found[name] = contents
        return _link(names, found, processor)


def load_named(names: Sequence[str], processor: Processor) -> list[Code] | None:
    """Returns functions that were compiled before, or None if the cache has lost any of them."""
    with _lock:
        found = {name: _look_up(name) for name in dict.fromkeys(names)}
        return _link(names, found, processor) if all(found.values()) else None


def name_of(source: str, processor: Processor) -> str:
    """Returns a kernel's name, which is a hash of all that decides its object code."""
    recipe = f"{processor!r} {compiler.settings()} {source}"
    return "kernel_" + hashlib.sha256(recipe.encode()).hexdigest()[:32]


def _look_up(name: str) -> Code | bytes | None:
    return _loaded.get(name) or KERNELS.read(name)


def _link(names: Sequence[str], found: dict[str, Code | bytes | None], processor: Processor) -> list[Code]:
    """Loads those functions that are still object code."""
    if objects := {name: each for name, each in found.items() if isinstance(each, bytes)}:
        machine = compiler.new_machine(*astuple(processor))
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        for contents in objects.values():
            engine.add_object_file(llvm.ObjectFileRef.from_data(contents))
        engine.finalize_object()
        for name in objects:
            found[name] = _loaded[name] = Code(name, engine.get_function_address(name), engine)
    return [_loaded[name] for name in names]
