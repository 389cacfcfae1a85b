"""The real cuDNN frontend describes and validates each graph. PyTorch works it out from that."""

import numpy as np
import torch

from engine.backends.cuda.toolkit import Toolkit
from tests.engine.support.fake_cublaslt import as_floats
from tests.engine.support.signatures import like, signature_of

cudnn = Toolkit().cudnn
HANDLE = 11
NEED_A_GPU = {
    "build_operation_graph",
    "create_execution_plans",
    "deselect_workspace_greater_than",
    "build_plans",
}


class Frontend:
    """`refuses(method)` says whether it has no engine for a pass."""

    def __init__(self, gpu, refuses=lambda method: False):
        self.gpu, self.refuses, self.stream, self.executed = gpu, refuses, None, []

    def __getattr__(self, name):
        return getattr(cudnn, name)

    @like(cudnn.create_handle)
    def create_handle(self):
        return HANDLE

    @like(cudnn.destroy_handle)
    def destroy_handle(self, handle):
        assert handle == HANDLE

    @like(cudnn.set_stream)
    def set_stream(self, handle, stream):
        self.stream = {HANDLE: stream}[handle]

    def pygraph(self, handle, **settings):
        assert handle == HANDLE
        return Graph(self, cudnn.pygraph(**settings))


class Graph:
    def __init__(self, frontend, real):
        self._frontend, self._real, self._called, self._unwanted = frontend, real, [], []

    def __getattr__(self, name):
        self._frontend.gpu.forbid_capture(name)
        self._called.append(name)
        real = getattr(self._real, name)
        if name in NEED_A_GPU:
            return lambda *args: signature_of(getattr(cudnn.pygraph, name)).bind(self, *args)
        if not name.startswith("conv_"):
            return real

        def convolution(**given):
            self._method, self._given, self._found = name, given, real(**given)
            return self._found

        return convolution

    @like(cudnn.pygraph.deselect_numeric_notes)
    def deselect_numeric_notes(self, notes):
        assert "create_execution_plans" in self._called
        self._unwanted += notes

    @like(cudnn.pygraph.check_support)
    def check_support(self):
        if self._frontend.refuses(self._method):
            raise cudnn.cudnnGraphNotSupportedError("No execution plans support the graph.")

    @like(cudnn.pygraph.get_workspace_size)
    def get_workspace_size(self):
        return 1024

    @like(cudnn.pygraph.execute)
    def execute(self, addresses, workspace, handle):
        gpu, notes = self._frontend.gpu, cudnn.numerical_note
        assert {"validate", *NEED_A_GPU} <= set(self._called) and notes.NONDETERMINISTIC in self._unwanted
        assert handle == HANDLE and workspace in gpu.allocations
        assert all(type(address) is int and address % 16 == 0 for address in addresses.values())
        assert len({tensor.get_uid() for tensor in addresses}) == 3

        def array(tensor):
            dtype = {cudnn.data_type.FLOAT: np.float32, cudnn.data_type.BFLOAT16: np.uint16}[
                tensor.get_data_type()
            ]
            assert tensor.get_stride()[1] == 1
            return gpu.array(addresses[tensor], dtype, tensor.get_dim(), tensor.get_stride())

        roles = {"image": "image", "weight": "weight", "filter": "weight", "loss": "output"}
        given = {roles[key]: array(tensor) for key, tensor in self._given.items() if key in roles}
        result, tf32 = array(self._found), notes.TENSOR_CORE not in self._unwanted
        geometry = {key: self._given[key] for key in ("padding", "stride", "dilation")}
        self._frontend.executed.append(self._method)

        def run():
            found = _convolve(
                {role: torch.from_numpy(as_floats(a, tf32)) for role, a in given.items()},
                result.shape,
                geometry,
            )
            assert found.shape == result.shape
            result[...] = (
                found.numpy()
                if result.dtype == np.float32
                else found.bfloat16().view(torch.int16).numpy().view(np.uint16)
            )

        gpu.enqueue(self._frontend.stream, run)


def _convolve(given, shape, geometry):
    image, weight, output = (given.get(role, shape) for role in ("image", "weight", "output"))
    channels = [getattr(each, "shape", each)[1] for each in (image, weight)]
    name, settings = f"conv{len(shape) - 2}d", {**geometry, "groups": channels[0] // channels[1]}
    if "output" not in given:
        return getattr(torch.nn.functional, name)(image, weight, **settings)
    return getattr(torch.nn.grad, f"{name}_{'weight' if 'image' in given else 'input'}")(
        image, weight, output, **settings
    )
