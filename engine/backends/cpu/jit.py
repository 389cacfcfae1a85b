"""Turns LLVM text into callable code."""

import hashlib
import threading
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import llvmlite.binding as llvm

from engine.backends.cpu.processor import Processor

llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()


@dataclass
class Code:
    address: int
    engine: Any  # owns the memory that the code is in


_lock = threading.Lock()
_loaded: weakref.WeakValueDictionary[tuple[Processor, str], Code] = weakref.WeakValueDictionary()


def load_functions(sources: Sequence[str], processor: Processor) -> list[Code]:
    """Each source defines `@kernel`. Equal ones are compiled once, while anything holds their code."""
    names = {source: "kernel_" + hashlib.sha256(source.encode()).hexdigest()[:24] for source in sources}
    with _lock:
        found = {name: code for name in names.values() if (code := _loaded.get((processor, name)))}
        missing = {name: source for source, name in names.items() if name not in found}
        if missing:
            engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(processor))
            named = [source.replace("@kernel(", f"@{name}(") for name, source in missing.items()]
            engine.add_object_file(llvm.ObjectFileRef.from_data(object_code(named, processor)))
            engine.finalize_object()
            for name in missing:
                found[name] = _loaded[processor, name] = Code(engine.get_function_address(name), engine)
    return [found[names[source]] for source in sources]


def object_code(sources: Sequence[str], processor: Processor) -> bytes:
    """The sources are vectorised and unrolled already, so little but code generation is run."""
    lines = [line for source in sources for line in source.splitlines()]
    declarations = dict.fromkeys(line for line in lines if line.startswith("declare"))
    machine = _machine(processor)
    with llvm.create_context() as context:
        text = "\n".join([*declarations, *(line for line in lines if line not in declarations)])
        with llvm.parse_assembly(text, context) as module:
            module.triple, module.data_layout = machine.triple, str(machine.target_data)
            module.verify()
            passes = llvm.create_new_module_pass_manager()
            passes.add_sroa_pass()
            passes.add_simplify_cfg_pass()
            passes.run(
                module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1))
            )
            code: bytes = machine.emit_object(module)
    return code


def _machine(processor: Processor) -> Any:
    target = llvm.Target.from_triple(processor.triple)
    return target.create_target_machine(cpu=processor.name, features=processor.features, opt=2, jit=True)
