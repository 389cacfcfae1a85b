"""A stand-in for a GPU: each source must compile with NVRTC, and then that same source runs on the CPU."""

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

from engine.backends.cuda.backend import COMPILER_OPTIONS

HEADER = Path(__file__).with_name("cuda_host.h")
# A fortified longjmp refuses to change stacks.
FLAGS = ["-O1", "-ffp-contract=off", "-U_FORTIFY_SOURCE", "-shared", "-fPIC"]
SIGNATURE = re.compile(r"(kernel_\w+)\((.*)\) \{\n((?:  .*\n)*)")


def require_compilers():
    if not shutil.which("g++"):
        pytest.skip("g++ is not installed, so CUDA sources cannot be run on the CPU")
    if not importlib.util.find_spec("cupy"):
        pytest.skip("CuPy is not installed, so CUDA sources cannot be compiled with NVRTC")


def compile_with_nvrtc(source, architecture="sm_80"):
    from cupy_backends.cuda.libs import nvrtc

    program = nvrtc.createProgram(source, "kernels.cu", [], [])
    try:
        nvrtc.compileProgram(program, [f"--gpu-architecture={architecture}", "-ftz=true", *COMPILER_OPTIONS])
        return nvrtc.getCUBIN(program)
    except nvrtc.NVRTCError:
        pytest.fail(nvrtc.getProgramLog(program))
    finally:
        nvrtc.destroyProgram(program)


@functools.cache
def _build(source):
    cubin = compile_with_nvrtc(source)
    thunks, kernels = [], {}
    for name, parameters, body in SIGNATURE.findall(source):
        assert name.encode() in cubin
        types = [
            parameter.split(" __restrict__")[0].removesuffix(" moment")
            for parameter in parameters.split(", ")
        ]
        arguments = ", ".join(f"({type_})(intptr_t)pointers[{number}]" for number, type_ in enumerate(types))
        thunks.append(f'extern "C" void call_{name}(void** pointers) {{ {name}({arguments}); }}')
        kernels[name] = [type_ == "int" for type_ in types], "__syncthreads" in body or "__shfl" in body
    with tempfile.TemporaryDirectory() as folder:
        library = str(Path(folder) / "kernels.so")
        command = ["g++", *FLAGS, "-include", HEADER, "-xc++", "-", "-o", library]
        subprocess.run(command, input="\n".join([source, *thunks]), text=True, check=True)
        return ctypes.CDLL(library), kernels


class HostDriver:
    """Its memory is apart from the host's arrays and starts as NaNs, so a missed copy or write shows."""

    def __init__(self, backwards=False):
        require_compilers()
        self.backwards = backwards

    def allocate(self, nbytes):
        return np.full(nbytes, 0xFF, np.uint8)

    def upload(self, host, memory):
        memory[:] = host

    def download(self, memory, host):
        host[:] = memory

    def compile(self, source, names):
        library, kernels = _build(source)
        return [(library, getattr(library, f"call_{name}"), *kernels[name]) for name in names]

    def launch(self, calls, times):
        for (library, thunk, are_ints, cooperates), blocks, threads, arguments in list(calls) * times:
            assert [isinstance(argument, np.int32) for argument in arguments] == are_ints
            assert 0 < blocks < 2**31 and threads % 32 == 0 and threads <= 256
            words = [int(given) if given.ndim == 0 else given.ctypes.data for given in arguments]
            pointers = (ctypes.c_void_p * len(words))(*words)
            if library.launch(thunk, pointers, blocks, threads, cooperates, self.backwards):
                raise RuntimeError("the threads of a block did not all reach the same barrier")
