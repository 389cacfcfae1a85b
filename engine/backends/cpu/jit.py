"""Turns LLVM text into callable code."""

import functools
import hashlib
import threading
import weakref
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import llvmlite.binding as llvm

from engine.backends.cpu.cache import cached
from engine.backends.cpu.processor import Processor

llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()

# The sources are vectorised and unrolled already, so little but code generation is run.
PASSES = ("sroa", "simplify_cfg")
OPTIMISATION = 2


@dataclass
class Code:
    address: int
    engine: Any  # owns the memory that the code is in


_lock = threading.Lock()
_loaded: weakref.WeakValueDictionary[str, Code] = weakref.WeakValueDictionary()


def load_functions(sources: Iterable[str], processor: Processor) -> list[Code]:
    """Compiles sources that each define `@kernel`. Equal ones are loaded once, while their code is held."""
    names, found, building = [], {}, {}
    # LLVM works on one source while the next is being written.
    with _lock, ThreadPoolExecutor(1, "compiler") as compiler:
        for source in sources:
            names.append(name := name_of(source, processor))
            if code := _loaded.get(name):
                found[name] = code
            elif name not in building:
                build = functools.partial(object_code, source.replace("@kernel(", f"@{name}("), processor)
                building[name] = compiler.submit(cached, name, build)
        if building:
            engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(processor))
            for future in building.values():
                engine.add_object_file(llvm.ObjectFileRef.from_data(future.result()))
            engine.finalize_object()
            for name in building:
                found[name] = _loaded[name] = Code(engine.get_function_address(name), engine)
    return [found[name] for name in names]


def name_of(source: str, processor: Processor) -> str:
    """Returns a kernel's name, which is a hash of all that decides its object code."""
    recipe = repr((source, processor, llvm.llvm_version_info, PASSES, OPTIMISATION))
    return "kernel_" + hashlib.sha256(recipe.encode()).hexdigest()[:32]


def object_code(source: str, processor: Processor) -> bytes:
    machine = _compiling_machine(processor)
    with llvm.create_context() as context, llvm.parse_assembly(source, context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        passes = llvm.create_new_module_pass_manager()
        for name in PASSES:
            getattr(passes, f"add_{name}_pass")()
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(1)))
        code: bytes = machine.emit_object(module)
    return code


def _machine(processor: Processor) -> Any:
    target = llvm.Target.from_triple(processor.triple)
    return target.create_target_machine(processor.name, processor.features, OPTIMISATION, jit=True)


# An engine takes its machine with it, so only the one that compiles can be kept.
_compiling_machine = functools.cache(_machine)
