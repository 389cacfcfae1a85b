"""Turns LLVM text into object code. As a script, it does so for the process that started it.

It imports nothing of the engine, so that such a process starts in a few hundredths of a second.
"""

import functools
import sys
from typing import IO, Any

import llvmlite.binding as llvm

llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()

# The sources are vectorised and unrolled already, so little but code generation is run.
PASSES = ("sroa", "simplify_cfg")
OPTIMISATION = 2
LENGTH_BYTES = 8


def settings() -> str:
    """Returns all that decides the object code, besides the source and the processor."""
    return repr((llvm.llvm_version_info, PASSES, OPTIMISATION))


def object_code(source: str, triple: str, name: str, features: str) -> bytes:
    machine = _compiling_machine(triple, name, features)
    with llvm.create_context() as context, llvm.parse_assembly(source, context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        passes = llvm.create_new_module_pass_manager()
        for each in PASSES:
            getattr(passes, f"add_{each}_pass")()
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(1)))
        code: bytes = machine.emit_object(module)
    return code


def new_machine(triple: str, name: str, features: str) -> Any:
    return llvm.Target.from_triple(triple).create_target_machine(name, features, OPTIMISATION, jit=True)


# An engine takes its machine with it, so only the one that compiles can be kept.
_compiling_machine = functools.cache(new_machine)


def send(pipe: IO[bytes], message: bytes) -> None:
    pipe.write(len(message).to_bytes(LENGTH_BYTES) + message)
    pipe.flush()


def receive(pipe: IO[bytes]) -> bytes:
    """Returns the next message. Raises EOFError if the other end has gone."""
    length = int.from_bytes(header := pipe.read(LENGTH_BYTES))
    if len(header) < LENGTH_BYTES or len(message := pipe.read(length)) < length:
        raise EOFError
    return message


def _serve() -> None:
    """Compiles what arrives until the pipe closes, which it does however the parent ends."""
    sys.stdout.buffer.write(settings().encode())
    sys.stdout.buffer.flush()
    while True:
        send(sys.stdout.buffer, object_code(receive(sys.stdin.buffer).decode(), *sys.argv[1:]))


if __name__ == "__main__":
    _serve()
