"""The real cuDNN frontend describes and validates each graph. PyTorch works it out from that."""

import numpy as np
import torch

from engine.backends.cuda.toolkit import Toolkit
from tests.engine.support.fake_cublaslt import as_floats
from tests.engine.support.signatures import like, signature_of

cudnn = Toolkit().cudnn
HANDLE = 11
ROLES = {"image": "image", "weight": "weight", "filter": "weight", "loss": "output"}
NEED_A_GPU = {
    "build_operation_graph",
    "create_execution_plans",
    "build_plans",
}


class Frontend:
    """`refuses(method)` says whether it has no engine for a pass. Its best engine wants `workspace` bytes."""

    def __init__(self, gpu, refuses=lambda method: False, workspace=1024):
        self.gpu, self.refuses, self.workspace = gpu, refuses, workspace
        self.stream, self.executed, self.workspaces = None, [], set()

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
        return Graph(self, cudnn.pygraph(**settings, sm_version=90))


class Graph:
    def __init__(self, frontend, real):
        self._frontend, self._real, self._called, self._unwanted = frontend, real, [], []

    def __getattr__(self, name):
        self._frontend.gpu.forbid_capture(name)
        self._called.append(name)
        real = getattr(self._real, name)
        if name in NEED_A_GPU:
            return lambda *args: signature_of(getattr(cudnn.pygraph, name)).bind(self, *args)
        if not name.startswith(("conv_", "sdpa")):
            return real

        def operation(**given):
            self._method, self._given, self._found = name, given, real(**given)
            return self._found

        return operation

    @like(cudnn.pygraph.deselect_workspace_greater_than)
    def deselect_workspace_greater_than(self, limit):
        assert "create_execution_plans" in self._called
        self._workspace = self._frontend.workspace if self._frontend.workspace <= limit else 0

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
        return self._workspace

    @like(cudnn.pygraph.execute)
    def execute(self, addresses, workspace, handle):
        gpu, notes = self._frontend.gpu, cudnn.numerical_note
        assert {"validate", *NEED_A_GPU} <= set(self._called) and notes.NONDETERMINISTIC in self._unwanted
        assert handle == HANDLE
        gpu.array(workspace, np.uint8, [self._workspace], [1])
        assert all(type(address) is int and address % 16 == 0 for address in addresses.values())
        assert len({tensor.get_uid() for tensor in addresses}) == len(addresses)

        def array(tensor):
            dtype = {cudnn.data_type.FLOAT: np.float32, cudnn.data_type.BFLOAT16: np.uint16}[
                tensor.get_data_type()
            ]
            assert tensor.get_stride()[3 if "sdpa" in self._method else 1] == 1
            return gpu.array(addresses[tensor], dtype, tensor.get_dim(), tensor.get_stride())

        given = {key: array(value) for key, value in self._given.items() if isinstance(value, cudnn.tensor)}
        settings = {key: value for key, value in self._given.items() if key not in given}
        results = list(map(array, self._found if "sdpa" in self._method else [self._found]))
        tf32 = notes.TENSOR_CORE not in self._unwanted and "conv" in self._method
        self._frontend.executed.append(self._method)
        self._frontend.workspaces.add(self._workspace)

        def run():
            tensors = {key: torch.from_numpy(as_floats(each, tf32)) for key, each in given.items()}
            if "sdpa" in self._method:
                values = _attend(**tensors, **settings)
            else:
                values = [
                    _convolve({ROLES[key]: x for key, x in tensors.items()}, results[0].shape, settings)
                ]
            for result, found in zip(results, values, strict=True):
                assert found.shape == result.shape
                narrowed = found.bfloat16().view(torch.int16).numpy().view(np.uint16)
                result[...] = found.numpy() if result.dtype == np.float32 else narrowed

        gpu.enqueue(self._frontend.stream, run)


def _attend(q, k, v, attn_scale, diagonal_band_right_bound, bias=0, o=None, stats=None, dO=None, **options):
    assert options == ({"generate_stats": True} if dO is None else {"use_deterministic_algorithm": True})
    mask = torch.zeros(q.shape[2], k.shape[2])
    if diagonal_band_right_bound is not None:
        mask = torch.full_like(mask, -torch.inf).triu(1 + diagonal_band_right_bound)
    log_totals = (q @ k.mT * attn_scale + mask + bias).logsumexp(-1, keepdim=True)
    sources = [each.requires_grad_() for each in (q, k, v)]
    with torch.enable_grad():
        output = torch.nn.functional.scaled_dot_product_attention(q, k, v, mask + bias, scale=attn_scale)
    if dO is None:
        return output.detach(), log_totals
    # The real one trusts what the forward call saved, so any other values must spoil the result.
    is_saved = torch.equal(stats, log_totals) and torch.equal(o, output.bfloat16().float())
    return torch.autograd.grad(output, sources, dO if is_saved else dO * torch.nan)


def _convolve(given, shape, geometry):
    image, weight, output = (given.get(role, shape) for role in ("image", "weight", "output"))
    channels = [getattr(each, "shape", each)[1] for each in (image, weight)]
    name, settings = f"conv{len(shape) - 2}d", {**geometry, "groups": channels[0] // channels[1]}
    if "output" not in given:
        return getattr(torch.nn.functional, name)(image, weight, **settings)
    return getattr(torch.nn.grad, f"{name}_{'weight' if 'image' in given else 'input'}")(
        image, weight, output, **settings
    )
