"""Gives each kernel of a plan its tiling and its code, once for each plan and processor."""

import threading
from collections.abc import Hashable, Sequence
from itertools import starmap
from weakref import WeakKeyDictionary

from engine.backends.cpu import compiler
from engine.backends.cpu.codegen import kernel_source
from engine.backends.cpu.jit import Code, load_functions, load_named
from engine.backends.cpu.processor import Processor
from engine.backends.cpu.tiling import Tiling, choose_tiling
from engine.backends.stored import key_for, read_value, write_value
from engine.kernels.kernel import Kernel
from engine.kernels.plan import Plan

PlanCode = tuple[list[Tiling], list[Code]]
# The members of an ensemble all load one plan.
_by_plan: WeakKeyDictionary[Plan, dict[Processor, PlanCode]] = WeakKeyDictionary()
_compiling = threading.Lock()


def code_for(plan: Plan, processor: Processor, cores: int) -> PlanCode:
    with _compiling:
        if processor not in (compiled := _by_plan.setdefault(plan, {})):
            compiled[processor] = _read_or_compile(plan, processor, cores)
    return compiled[processor]


def _read_or_compile(plan: Plan, processor: Processor, cores: int) -> PlanCode:
    """For a plan that is kept on disk, keeps the tilings and the kernels' names, so no source is written."""
    key = plan.key and key_for(plan.key, repr(processor), compiler.settings())
    if key and (stored := read_value(key)) and (code := load_named(stored[1], processor)):
        return stored[0], code
    tilings, code = _compile(plan.kernels, processor, cores)
    if key:
        write_value(key, (tilings, [each.name for each in code]))
    return tilings, code


def _compile(kernels: Sequence[Kernel], processor: Processor, cores: int) -> PlanCode:
    """Returns each kernel's tiling and code. Equal kernels, as of a deep network's layers, share them."""
    first: dict[Hashable, Kernel] = {}
    alike = [first.setdefault(kernel.signature, kernel) for kernel in kernels]
    tilings = {kernel: choose_tiling(kernel, processor) for kernel in first.values()}
    sources = starmap(kernel_source, tilings.items())
    code = dict(zip(tilings, load_functions(sources, processor, cores), strict=True))
    return [tilings[kernel] for kernel in alike], [code[kernel] for kernel in alike]
