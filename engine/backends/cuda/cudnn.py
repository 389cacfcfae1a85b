"""Convolutions by cuDNN, through its frontend."""

import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from engine.backends.cuda.driver import Span
from engine.backends.cuda.toolkit import LibraryError
from engine.kernels.buffer import Buffer, channels_last
from engine.kernels.dtypes import FLOAT32, Precision, Shape
from engine.kernels.routines import ConvolutionCall, Role

# For what is to be found: the method, and its keywords for the two tensors that are given.
METHODS: dict[Role, tuple[str, tuple[str, str]]] = {
    "output": ("conv_fprop", ("image", "weight")),
    "image": ("conv_dgrad", ("filter", "loss")),
    "weight": ("conv_wgrad", ("image", "loss")),
}


class Cudnn:
    def __init__(self, frontend: Any, stream: int, workspace: Span) -> None:
        self._cudnn, self._workspace = frontend, workspace
        self._built: dict[tuple[ConvolutionCall, Precision], tuple[Any, dict[Role, Any]]] = {}
        with self._refusals():
            self._handle = frontend.create_handle()
            weakref.finalize(self, frontend.destroy_handle, self._handle).atexit = False
            frontend.set_stream(self._handle, stream)

    def prepare(
        self, call: ConvolutionCall, precision: Precision, addresses: Mapping[Role, int]
    ) -> Callable[[int], None]:
        if (call, precision) not in self._built:
            with self._refusals():
                self._built[call, precision] = self._build(call, precision)
        graph, tensors = self._built[call, precision]
        pointers = {tensors[role]: address for role, address in addresses.items()}

        def convolve(moment: int) -> None:
            with self._refusals():
                graph.execute(pointers, self._workspace.address, handle=self._handle)

        return convolve

    def _build(self, call: ConvolutionCall, precision: Precision) -> tuple[Any, dict[Role, Any]]:
        cudnn, types, notes = self._cudnn, self._cudnn.data_type, self._cudnn.numerical_note
        stored = types.BFLOAT16 if precision == "bf16" else types.FLOAT
        graph = cudnn.pygraph(
            io_data_type=stored,
            intermediate_data_type=types.FLOAT,
            compute_data_type=types.FLOAT,
            handle=self._handle,
        )
        tensors = {role: graph.tensor(*_layout(call.shape_of(role)), data_type=stored) for role in call.given}
        method, keywords = METHODS[call.finds]
        found = tensors[call.finds] = getattr(graph, method)(
            **dict(zip(keywords, tensors.values(), strict=True)),
            padding=_two_or_more(call.padding, 0),
            stride=_two_or_more(call.stride, 1),
            dilation=_two_or_more(call.dilation, 1),
        )
        sizes, strides = _layout(call.shape_of(call.finds))
        found.set_output(True).set_dim(sizes).set_stride(strides).set_data_type(stored)
        for number, tensor in enumerate(tensors.values(), 1):
            tensor.set_uid(number)
        graph.validate()
        graph.build_operation_graph()
        graph.create_execution_plans([cudnn.heur_mode.A, cudnn.heur_mode.FALLBACK])
        unwanted = [notes.NONDETERMINISTIC, notes.REDUCED_PRECISION_REDUCTION, notes.DOWN_CONVERT_INPUTS]
        # On float32 tensors, tensor cores mean tf32.
        graph.deselect_numeric_notes(unwanted + [notes.TENSOR_CORE] * (precision == "fp32"))
        graph.deselect_workspace_greater_than(self._workspace.nbytes)
        graph.check_support()
        graph.build_plans()
        if graph.get_workspace_size() > self._workspace.nbytes:
            raise LibraryError("it wants too large a workspace")
        return graph, tensors

    @contextmanager
    def _refusals(self) -> Iterator[None]:
        try:
            yield
        except (self._cudnn.cudnnGraphNotSupportedError, RuntimeError, ValueError) as error:
            raise LibraryError(str(error).strip().partition("\n")[0][:200]) from error


def _two_or_more(spatial: Shape, filler: int) -> list[int]:
    """cuDNN takes a sequence as a picture one row high."""
    return [filler, *spatial] if len(spatial) == 1 else list(spatial)


def _layout(shape: Shape) -> tuple[list[int], list[int]]:
    sizes = [*shape[:2], *_two_or_more(shape[2:], 1)]
    return sizes, list(Buffer(tuple(sizes), FLOAT32, channels_last(len(sizes))).strides)
