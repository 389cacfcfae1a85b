"""Runs matrix products through cuBLASLt."""

import ctypes
import math
import weakref
from collections.abc import Mapping
from ctypes import byref, c_float, c_int, c_int32, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from functools import cached_property
from typing import Any

from engine.backends.cuda.toolkit import LibraryError
from engine.backends.cuda.workspace import WORKSPACE_BYTES, LibraryCall, Workspace
from engine.kernels.buffer import Buffer, View
from engine.kernels.dtypes import BFLOAT16, Precision
from engine.kernels.index import Time
from engine.kernels.library_calls import Matrix, Product
from engine.kernels.plan import ALIGNMENT

# Under their names in the headers.
CUDA_R_32F, CUDA_R_16BF = 0, 14
CUBLAS_COMPUTE_32F, CUBLAS_COMPUTE_32F_FAST_TF32 = 68, 77
CUBLAS_OP_N, CUBLAS_OP_T = 0, 1
CUBLASLT_MATMUL_DESC_TRANSA, CUBLASLT_MATMUL_DESC_TRANSB = 3, 4
CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_MATMUL_DESC_BIAS_POINTER = 7, 8
CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET = 5, 6
CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK = 1, 3
CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES = 5, 6
CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES = 7, 8
CUBLASLT_EPILOGUE_DEFAULT, CUBLASLT_EPILOGUE_RELU, CUBLASLT_EPILOGUE_BIAS = 1, 2, 4
CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE = 2

_SET_ATTRIBUTE = (c_void_p, c_int, c_void_p, c_size_t)
# Undeclared, ctypes would cut a pointer to 32 bits.
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "cublasLtCreate": (c_void_p,),
    "cublasLtDestroy": (c_void_p,),
    "cublasLtMatrixLayoutCreate": (c_void_p, c_int, c_uint64, c_uint64, c_int64),
    "cublasLtMatrixLayoutSetAttribute": _SET_ATTRIBUTE,
    "cublasLtMatrixLayoutDestroy": (c_void_p,),
    "cublasLtMatmulDescCreate": (c_void_p, c_int, c_int),
    "cublasLtMatmulDescSetAttribute": _SET_ATTRIBUTE,
    "cublasLtMatmulDescDestroy": (c_void_p,),
    "cublasLtMatmulPreferenceCreate": (c_void_p,),
    "cublasLtMatmulPreferenceSetAttribute": _SET_ATTRIBUTE,
    "cublasLtMatmulPreferenceDestroy": (c_void_p,),
    "cublasLtMatmulAlgoGetHeuristic": (*[c_void_p] * 7, c_int, c_void_p, c_void_p),
    "cublasLtMatmul": (*[c_void_p] * 14, c_size_t, c_void_p),
}


class HeuristicResult(ctypes.Structure):
    _fields_ = (
        ("algo", c_uint64 * 8),
        ("workspaceSize", c_size_t),
        ("state", c_int),
        ("wavesCount", c_float),
        ("reserved", c_int * 4),
    )


class _Object:
    """Owns one of cuBLASLt's objects, which is destroyed with it."""

    def __init__(self, library: "CublasLt", kind: str, *arguments: int) -> None:
        self._library, self._kind = library, kind
        self._as_parameter_ = c_void_p()
        library.call(f"cublasLt{kind}Create", byref(self._as_parameter_), *arguments)
        # At exit the driver may be gone already.
        weakref.finalize(
            self, library.functions[f"cublasLt{kind}Destroy"], self._as_parameter_
        ).atexit = False

    def set(self, attribute: int, value: Any) -> None:
        self._library.call(
            f"cublasLt{self._kind}SetAttribute", self, attribute, byref(value), ctypes.sizeof(value)
        )


class CublasLt:
    def __init__(self, library: Any, stream: int, workspace: Workspace) -> None:
        self._stream, self._workspace = stream, workspace
        self.functions = {name: getattr(library, name) for name in SIGNATURES}
        for name, function in self.functions.items():
            function.argtypes = SIGNATURES[name]

    def call(self, name: str, *arguments: object) -> None:
        if status := self.functions[name](*arguments):
            raise LibraryError(f"{name} gave the status {status}")

    @cached_property
    def _handle(self) -> _Object:
        return _Object(self, "")

    def prepare(
        self, product: Product, precision: Precision, addresses: Mapping[Buffer, int], time: Time | None
    ) -> LibraryCall:
        def address(view: View, moment: int = 0) -> int:
            elements = view.address.offset + (moment * view.address.step(time) if time else 0)
            return addresses[view.buffer] + elements * view.buffer.dtype.itemsize

        bias, addend, _ = product.epilogue
        matrices = (product.left, product.right, addend or product.result, product.result)
        description = self._describe(product, precision, address(bias) if bias else None)
        layouts = [self._layout(matrix, product.batches) for matrix in matrices]
        alignments = [
            math.gcd(
                ALIGNMENT, address(m.view), address(m.view, 1), m.batch_step * m.view.buffer.dtype.itemsize
            )
            for m in matrices
        ]
        choice = self._choose(description, layouts, alignments)
        alpha, beta = c_float(1), c_float(1 if addend else 0)
        workspace = self._workspace.take(choice.workspaceSize)

        def multiply(moment: int) -> None:
            a, b, c, d = (
                (address(m.view, moment), layout) for m, layout in zip(matrices, layouts, strict=True)
            )
            operands = (byref(alpha), *a, *b, byref(beta), *c, *d)
            self.call(
                "cublasLtMatmul",
                self._handle,
                description,
                *operands,
                byref(choice.algo),
                workspace.address,
                workspace.nbytes,
                self._stream,
            )

        return LibraryCall(multiply, workspace)

    def _describe(self, product: Product, precision: Precision, bias: int | None) -> _Object:
        compute = CUBLAS_COMPUTE_32F_FAST_TF32 if precision == "tf32" else CUBLAS_COMPUTE_32F
        description = _Object(self, "MatmulDesc", compute, CUDA_R_32F)
        sides = {CUBLASLT_MATMUL_DESC_TRANSA: product.left, CUBLASLT_MATMUL_DESC_TRANSB: product.right}
        for attribute, matrix in sides.items():
            description.set(attribute, c_int32(CUBLAS_OP_T if matrix.transposed else CUBLAS_OP_N))
        epilogue = CUBLASLT_EPILOGUE_RELU * product.epilogue.relu | CUBLASLT_EPILOGUE_BIAS * (
            bias is not None
        )
        description.set(CUBLASLT_MATMUL_DESC_EPILOGUE, c_uint32(epilogue or CUBLASLT_EPILOGUE_DEFAULT))
        if bias is not None:
            description.set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, c_void_p(bias))
        return description

    def _layout(self, matrix: Matrix, batches: int) -> _Object:
        type_ = CUDA_R_16BF if matrix.view.buffer.dtype == BFLOAT16 else CUDA_R_32F
        layout = _Object(self, "MatrixLayout", type_, matrix.rows, matrix.columns, matrix.leading)
        layout.set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, c_int32(batches))
        layout.set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, c_int64(matrix.batch_step))
        return layout

    def _choose(self, description: _Object, layouts: list[_Object], alignments: list[int]) -> HeuristicResult:
        """Chooses an algorithm by the heuristic and never by timing, so a resumed run chooses the same."""
        preference = _Object(self, "MatmulPreference")
        preference.set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, c_uint64(WORKSPACE_BYTES))
        # Partial sums are then added in float32, and in a fixed order.
        preference.set(
            CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, c_uint32(CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE)
        )
        attributes = (
            CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES,
            CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
            CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
            CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES,
        )
        for attribute, alignment in zip(attributes, alignments, strict=True):
            preference.set(attribute, c_uint32(alignment))
        choice, count = HeuristicResult(), c_int()
        asked = (self._handle, description, *layouts, preference)
        self.call("cublasLtMatmulAlgoGetHeuristic", *asked, 1, byref(choice), byref(count))
        if count.value < 1 or choice.state:
            raise LibraryError("it has no algorithm for these sizes")
        return choice
