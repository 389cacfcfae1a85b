"""Runs convolutions and attention through cuDNN's frontend."""

import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from engine.backends.cuda.toolkit import LibraryError
from engine.backends.cuda.workspace import LibraryCall, Workspace
from engine.kernels.buffer import Buffer, channels_last, row_major
from engine.kernels.dtypes import FLOAT32, Precision, Shape
from engine.kernels.library_calls import AttentionCall, Call, ConvolutionCall

# For what is to be found: the method, and its keywords for the two tensors that are given.
CONVOLUTIONS = {
    "output": ("conv_fprop", ("image", "weight")),
    "image": ("conv_dgrad", ("filter", "loss")),
    "weight": ("conv_wgrad", ("image", "loss")),
}
ATTENTION_KEYWORDS = {
    "query": "q",
    "key": "k",
    "value": "v",
    "bias": "bias",
    "output": "o",
    "log_totals": "stats",
    "output_grad": "dO",
}


class _Built(NamedTuple):
    graph: Any
    tensors: dict[str, Any]  # by role
    workspace_bytes: int


class Cudnn:
    def __init__(self, frontend: Any, stream: int, workspace: Workspace) -> None:
        self._cudnn, self._workspace = frontend, workspace
        self._built: dict[tuple[Call, Precision], _Built] = {}
        with self._refusals():
            self._handle = frontend.create_handle()
            weakref.finalize(self, frontend.destroy_handle, self._handle).atexit = False
            frontend.set_stream(self._handle, stream)

    def prepare(self, call: Call, precision: Precision, addresses: Mapping[str, int]) -> LibraryCall:
        if (call, precision) not in self._built:
            with self._refusals():
                self._built[call, precision] = self._build(call, precision)
        graph, tensors, workspace_bytes = self._built[call, precision]
        workspace = self._workspace.take(workspace_bytes)
        pointers = {tensors[role]: address for role, address in addresses.items()}

        def execute(moment: int) -> None:
            with self._refusals():
                graph.execute(pointers, workspace.address, handle=self._handle)

        return LibraryCall(execute, workspace)

    def _build(self, call: Call, precision: Precision) -> _Built:
        cudnn, notes = self._cudnn, self._cudnn.numerical_note
        graph, tensors = self._describe(call, precision)
        graph.validate()
        graph.build_operation_graph()
        graph.create_execution_plans([cudnn.heur_mode.A, cudnn.heur_mode.FALLBACK])
        unwanted = [notes.NONDETERMINISTIC]
        if isinstance(call, ConvolutionCall):
            unwanted += [notes.REDUCED_PRECISION_REDUCTION, notes.DOWN_CONVERT_INPUTS]
        # On float32 tensors, tensor cores mean tf32.
        graph.deselect_numeric_notes(unwanted + [notes.TENSOR_CORE] * (precision == "fp32"))
        graph.deselect_workspace_greater_than(limit := self._workspace.limit())
        graph.check_support()
        graph.build_plans()
        if graph.get_workspace_size() > limit:
            raise LibraryError("it wants too large a workspace")
        return _Built(graph, tensors, graph.get_workspace_size())

    def _describe(self, call: Call, precision: Precision) -> tuple[Any, dict[str, Any]]:
        types = self._cudnn.data_type
        stored = types.BFLOAT16 if precision == "bf16" else types.FLOAT
        graph = self._cudnn.pygraph(
            io_data_type=stored,
            intermediate_data_type=types.FLOAT,
            compute_data_type=types.FLOAT,
            handle=self._handle,
        )

        def type_of(role: str) -> Any:
            return types.FLOAT if role == "log_totals" else stored

        tensors = {role: graph.tensor(*_layout(call, role), data_type=type_of(role)) for role in call.given}
        results = (
            _convolve(graph, call, tensors)
            if isinstance(call, ConvolutionCall)
            else _attend(graph, call, tensors)
        )
        for role, result in zip(call.found, results, strict=True):
            sizes, strides = _layout(call, role)
            result.set_output(True).set_dim(sizes).set_stride(strides).set_data_type(type_of(role))
            tensors[role] = result
        for number, tensor in enumerate(tensors.values(), 1):
            tensor.set_uid(number)
        return graph, tensors

    @contextmanager
    def _refusals(self) -> Iterator[None]:
        try:
            yield
        except (self._cudnn.cudnnGraphNotSupportedError, RuntimeError, ValueError) as error:
            raise LibraryError(str(error).strip().partition("\n")[0][:200]) from error


def _convolve(graph: Any, call: ConvolutionCall, given: Mapping[str, Any]) -> list[Any]:
    method, keywords = CONVOLUTIONS[call.finds]
    return [
        getattr(graph, method)(
            **dict(zip(keywords, given.values(), strict=True)),
            padding=_two_or_more(call.padding, 0),
            stride=_two_or_more(call.stride, 1),
            dilation=_two_or_more(call.dilation, 1),
        )
    ]


def _attend(graph: Any, call: AttentionCall, given: Mapping[str, Any]) -> list[Any]:
    settings = {ATTENTION_KEYWORDS[role]: tensor for role, tensor in given.items()}
    settings |= {"attn_scale": call.scale, "diagonal_band_right_bound": 0 if call.is_causal else None}
    if call.is_gradient:
        return list(graph.sdpa_backward(**settings, use_deterministic_algorithm=True))
    return list(graph.sdpa(**settings, generate_stats=True))


def _two_or_more(spatial: Shape, filler: int) -> list[int]:
    """Returns at least two spatial sizes, since cuDNN takes a sequence as an image one row high."""
    return [filler, *spatial] if len(spatial) == 1 else list(spatial)


def _layout(call: Call, role: str) -> tuple[list[int], list[int]]:
    """Returns a tensor's sizes and strides. Attention's has its heads before its positions."""
    shape = call.shape_of(role)
    if isinstance(call, ConvolutionCall):
        sizes = [*shape[:2], *_two_or_more(shape[2:], 1)]
        return sizes, list(Buffer(tuple(sizes), FLOAT32, channels_last(len(sizes))).strides)
    axes, strides = call.heads_first(role), Buffer(shape, FLOAT32, row_major(4)).strides
    return [shape[axis] for axis in axes], [strides[axis] for axis in axes]
