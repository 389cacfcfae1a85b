"""The real cuBLASLt keeps the descriptors. A product is worked out by NumPy, from what they read back as."""

import ctypes
import functools
import re
from ctypes import byref, c_float, c_int32, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path

import numpy as np
import torch

from engine.backends.cuda.toolkit import Toolkit

SCALARS = {"int": ctypes.c_int, "size_t": c_size_t, "uint64_t": c_uint64, "int64_t": c_int64}


@functools.cache
def headers():
    folder = Path(Toolkit().cublaslt._name).parents[1] / "include"
    text = "".join((folder / name).read_text() for name in ("cublasLt.h", "cublas_api.h", "library_types.h"))
    return re.sub(r"/\*.*?\*/|//[^\n]*", "", text, flags=re.DOTALL)


@functools.cache
def constant(name):
    return int(re.search(rf"\b{name}\s*=\s*(\w+)", headers())[1], 0)


@functools.cache
def declared_types(name):
    def type_of(parameter):
        words = parameter.split()
        if "*" in parameter or "[" in parameter or words[0] == "cudaStream_t":
            return c_void_p
        is_pointer = re.search(rf"\*\s*{words[0]};", headers())
        return c_void_p if is_pointer else SCALARS.get(words[0], ctypes.c_int)

    return tuple(
        map(type_of, re.search(rf"CUBLASWINAPI\s+{name}\((.*?)\);", headers(), re.DOTALL)[1].split(","))
    )


def as_floats(array, tf32=False):
    if array.dtype == np.uint16:
        return torch.from_numpy(array.view(np.int16).copy()).view(torch.bfloat16).float().numpy()
    return ((array.view(np.uint32) + 0x1000) & 0xFFFFE000).view(np.float32) if tf32 else array.copy()


class CublasLt:
    """`refuses(epilogue)` says whether it finds no algorithm, and `error` is added to every result."""

    def __init__(self, gpu, refuses=lambda epilogue: False, error=0.0, errs_in_fp32=True):
        self._gpu, self._real, self._refuses, self._error = gpu, Toolkit().cublaslt, refuses, error
        self._errs_in_fp32, self.epilogues = errs_in_fp32, []
        stand_ins = {
            "cublasLtCreate": lambda handle: setattr(c_void_p.from_address(handle), "value", 7),
            "cublasLtDestroy": lambda handle: None,
            "cublasLtMatmulAlgoGetHeuristic": self._choose,
            "cublasLtMatmul": self._multiply,
        }
        for name, function in stand_ins.items():
            prototype = ctypes.CFUNCTYPE(ctypes.c_int, *declared_types(name))
            setattr(self, name, prototype(functools.partial(self._guarded, function)))

    def __getattr__(self, name):
        return getattr(self._real, name)

    def _guarded(self, function, *arguments):
        try:
            function(*arguments)
        except Exception as fault:  # ctypes would only print it
            self._gpu.faults.append(fault)
        return 0

    def _get(self, kind, handle, attribute, type_=c_int32):
        value, written = type_(), c_size_t()
        get = getattr(self._real, f"cublasLt{kind}GetAttribute")
        status = get(
            c_void_p(handle),
            constant(attribute),
            byref(value),
            c_size_t(ctypes.sizeof(value)),
            byref(written),
        )
        assert status == 0
        return value.value

    def _choose(self, handle, description, a, b, c, d, preference, wanted, results, count):
        self._gpu.forbid_capture("the heuristic")
        assert (handle, wanted) == (7, 1)
        names = [f"CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_{letter}_BYTES" for letter in "ABCD"]
        # The algorithm remembers the alignment that it was promised.
        (c_uint64 * 4).from_address(results)[:] = [
            self._get("MatmulPreference", preference, name) for name in names
        ]
        epilogue = self._get("MatmulDesc", description, "CUBLASLT_MATMUL_DESC_EPILOGUE")
        ctypes.c_int.from_address(count).value = not self._refuses(epilogue)

    def _matrix(self, address, layout):
        def get(attribute, type_=c_int32):
            return self._get("MatrixLayout", layout, f"CUBLASLT_MATRIX_LAYOUT_{attribute}", type_)

        dtype = {constant("CUDA_R_32F"): np.float32, constant("CUDA_R_16BF"): np.uint16}[get("TYPE")]
        shape = (get("BATCH_COUNT"), get("ROWS", c_uint64), get("COLS", c_uint64))
        assert get("ORDER") == constant("CUBLASLT_ORDER_COL") and get("LD", c_int64) >= shape[1]
        return self._gpu.array(
            address, dtype, shape, (get("STRIDED_BATCH_OFFSET", c_int64), 1, get("LD", c_int64))
        )

    def _multiply(
        self, handle, description, alpha, a, a_layout, b, b_layout, beta, c, c_layout, d, d_layout, *rest
    ):
        def get(attribute, type_=c_int32):
            return self._get("MatmulDesc", description, f"CUBLASLT_MATMUL_DESC_{attribute}", type_)

        algorithm, workspace, workspace_bytes, stream = rest
        alpha, beta = (c_float.from_address(each).value for each in (alpha, beta))
        assert (handle, alpha) == (7, 1) and beta in (0, 1)
        assert not beta or not np.shares_memory(self._matrix(c, c_layout), self._matrix(d, d_layout))
        assert workspace % 256 == 0
        self._gpu.array(workspace, np.uint8, [workspace_bytes], [1])
        assert not any(np.array([a, b, c, d], np.uint64) % np.array((c_uint64 * 4).from_address(algorithm)))
        result, addend = self._matrix(d, d_layout), self._matrix(c, c_layout)
        left, right = (
            self._matrix(*given).swapaxes(1, 2)
            if get(name) == constant("CUBLAS_OP_T")
            else self._matrix(*given)
            for name, *given in (("TRANSA", a, a_layout), ("TRANSB", b, b_layout))
        )
        assert (
            left.dtype == right.dtype
            and result.dtype == np.float32
            and get("SCALE_TYPE") == constant("CUDA_R_32F")
        )
        assert result.shape == addend.shape == (*left.shape[:2], right.shape[2]) and len(right) == len(left)
        assert not np.shares_memory(result, left) and not np.shares_memory(result, right)
        tf32 = {constant("CUBLAS_COMPUTE_32F"): False, constant("CUBLAS_COMPUTE_32F_FAST_TF32"): True}[
            get("COMPUTE_TYPE")
        ]
        epilogue, bias = get("EPILOGUE"), 0
        if epilogue & constant("CUBLASLT_EPILOGUE_BIAS"):
            bias = self._gpu.array(get("BIAS_POINTER", c_void_p), np.float32, (result.shape[1], 1), (1, 0))
        floor = 0 if epilogue & constant("CUBLASLT_EPILOGUE_RELU") else -np.inf
        self.epilogues.append(epilogue)
        error = self._error if tf32 or self._errs_in_fp32 else 0

        def run():
            with np.errstate(all="ignore"):
                product = as_floats(left, tf32) @ as_floats(right, tf32) + (addend if beta else 0)
                result[...] = np.maximum(product + bias, floor) + error

        self._gpu.enqueue(stream, run)
