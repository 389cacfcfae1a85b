"""Each CUDA source must compile with NVRTC, and then that same source runs on the CPU."""

import atexit
import ctypes
import functools
import importlib.util
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

from engine.backends.cuda.module import COMPILER_OPTIONS

HEADER = Path(__file__).with_name("cuda_host.h")
# A fortified longjmp refuses to change stacks.
FLAGS = ("-O0", "-std=c++14", "-ffp-contract=off", "-U_FORTIFY_SOURCE", "-fno-exceptions", "-fPIC", "-pipe")
# Python has the C library loaded already, and linking with it takes longer than compiling most kernels.
LINK_FLAGS = ("-shared", "-nostdlib")
ENTRY = re.compile(r"__global__ .* (launch_\w+)\((.*)\) \{\n((?:  .*\n)*)")
FUNCTION = re.compile(r" (work_\w+)\(.*\) \{\n((?:  .*\n)*)")


def require_compilers():
    if not shutil.which("g++"):
        pytest.skip("g++ is not installed, so CUDA sources cannot be run on the CPU")
    if not importlib.util.find_spec("cupy"):
        pytest.skip("CuPy is not installed, so CUDA sources cannot be compiled with NVRTC")


def ptx_of(source, architecture, options=COMPILER_OPTIONS):
    """`compute_80` stops short of machine code."""
    from cupy_backends.cuda.libs import nvrtc

    program = nvrtc.createProgram(source, "kernels.cu", [], [])
    try:
        nvrtc.compileProgram(program, [f"--gpu-architecture={architecture}", "-ftz=true", *options])
        assert architecture.startswith("compute") or nvrtc.getCUBIN(program)
        return nvrtc.getPTX(program).decode()
    except nvrtc.NVRTCError:
        pytest.fail(nvrtc.getProgramLog(program))
    finally:
        nvrtc.destroyProgram(program)


def compile_with_nvrtc(source, architecture, options=COMPILER_OPTIONS):
    """Returns the bytes of each entry point's parameters."""
    entries = re.findall(r"\.entry (\w+)\((.*?)\)", ptx_of(source, architecture, options), re.DOTALL)
    return {
        name: [int(bits) // 8 for bits in re.findall(r"\.param \.\w(\d+)", listed)]
        for name, listed in entries
    }


@functools.cache
def precompiled_header(extra_flags):
    """Returns a copy of the header, beside which g++ finds it compiled."""
    folder = tempfile.mkdtemp(prefix="header")
    atexit.register(shutil.rmtree, folder)
    header = shutil.copy(HEADER, folder)
    subprocess.run(["g++", *FLAGS, *extra_flags, "-xc++-header", header], check=True)
    return header


@functools.cache
def build(source, options, extra_flags=()):
    """Gives each entry point by name."""
    widths = compile_with_nvrtc(source, "compute_80", options)
    thunks, cooperates = [], {}
    waiting = {name for name, body in FUNCTION.findall(source) if "__syncthreads" in body or "__shfl" in body}
    for name, parameters, body in ENTRY.findall(source):
        types = [each.split(" __restrict__")[0].removesuffix(" moment") for each in parameters.split(", ")]
        arguments = ", ".join(f"({type_})(intptr_t)pointers[{number}]" for number, type_ in enumerate(types))
        thunks.append(f'extern "C" void call_{name}(void** pointers) {{ {name}({arguments}); }}')
        cooperates[name] = not waiting.isdisjoint(re.findall(r"work_\w+", body))
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder) / "kernels.so")
        header = precompiled_header(extra_flags)
        command = ["g++", *FLAGS, *LINK_FLAGS, *extra_flags, "-include", header, "-xc++", "-", "-o", path]
        subprocess.run(command, input="\n".join([source, *thunks]), text=True, check=True)
        # PyDLL keeps the GIL: replicas on threads share this library, whose threadIdx and stacks are static.
        library = ctypes.PyDLL(path)
    return {name: HostKernel(library, name, widths[name], cooperates[name]) for name in widths}


class HostKernel:
    def __init__(self, library, name, widths, cooperates):
        self.library, self.widths, self.cooperates = library, widths, cooperates
        self.thunk = getattr(library, f"call_{name}")

    def bound(self, blocks, threads, arguments, backwards):
        assert all(isinstance(argument, np.integer) for argument in arguments)
        assert [argument.nbytes for argument in arguments] == self.widths
        assert sum(self.widths) <= 4096 and 0 < blocks < 2**31 and threads % 32 == 0 and threads <= 256
        pointers = (ctypes.c_void_p * len(arguments))(*map(int, arguments))

        def run():
            if self.library.launch(self.thunk, pointers, blocks, threads, self.cooperates, backwards):
                raise AssertionError("the threads of a block did not all reach the same barrier")

        return run
