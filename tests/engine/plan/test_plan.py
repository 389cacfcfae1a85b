import itertools

import numpy as np
import pytest

from benchmarks.workloads import document, random_data, trainer_for
from engine import Graph, Parameter, ops
from engine.backends.cpu.backend import CpuBackend
from engine.backends.cuda.backend import CudaBackend
from engine.backends.numpy import NumpyBackend
from engine.checks.training import build
from engine.core.session import Session
from engine.plan import describe


def step_plan(name, batch_size, target=CpuBackend.target):
    network = build(document(name))
    return trainer_for(network, random_data(network, batch_size), batch_size, NumpyBackend(target)).plan(
        batch_size
    )


@pytest.fixture(scope="module", params=[CpuBackend.target, CudaBackend.target], ids=["cpu", "cuda"])
def plan(request):
    return step_plan("resnet20", 13, request.param)


def test_buffers_that_live_at_once_never_overlap(plan):
    launches = [{b for number in launch for b in plan.kernels[number].buffers} for launch in plan.launches]
    uses = {buffer: [n for n, touched in enumerate(launches) if buffer in touched] for buffer in plan.offsets}

    def handed_over(*pair):
        """A kernel may write where it reads, as the last user of one buffer and the first of the other."""
        old, new = sorted(pair, key=uses.get)
        (number, *others), kernel = plan.launches[uses[new][0]], plan.kernels[plan.launches[uses[new][0]][0]]
        read, written = ({v.address for v in kernel.views if v.buffer is each} for each in (old, new))
        return (
            not others
            and uses[old][-1] == number
            and read == written
            and plan.offsets[old] == plan.offsets[new]
        )

    for (a, start_a), (b, start_b) in itertools.combinations(plan.offsets.items(), 2):
        if uses[a][0] <= uses[b][-1] and uses[b][0] <= uses[a][-1] and not handed_over(a, b):
            assert start_a + a.nbytes <= start_b or start_b + b.nbytes <= start_a
    assert max(start + buffer.nbytes for buffer, start in plan.offsets.items()) <= plan.arena_bytes
    assert plan.arena_bytes < 0.65 * sum(buffer.nbytes for buffer in plan.offsets)


def test_no_view_leaves_its_buffer(plan):
    for view in (view for kernel in plan.kernels for view in kernel.views):
        low, high = view.address.bounds
        if view.lookup_axis is not None:
            high += (view.buffer.shape[view.lookup_axis] - 1) * view.lookup_stride
        assert 0 <= low <= high < view.buffer.size


def test_bias_relu_and_update_run_inside_contractions():
    kernels = step_plan("mlp-small", 64).kernels
    contractions = [kernel for kernel in kernels if kernel.kind == "contraction"]
    assert len(contractions) == 8  # three forward, three for the weights, two for the inputs
    assert any(node.op == "select" for node in contractions[0].nodes)
    assert sum(all(buffer.external for buffer in kernel.writes) for kernel in contractions) == 3


def test_images_are_channels_last_inside():
    convolutions = [
        k for k in step_plan("cnn", 2).kernels if k.label == "conv2/Convolution" and k.kind == "contraction"
    ]
    assert [kernel.writes[0].order for kernel in convolutions] == [(0, 2, 3, 1)]


def test_a_plan_prints():
    text = describe(step_plan("mlp-small", 64))
    assert "contraction fc1/Contract [i0<64, i1<128]" in text
    assert "dot[i2<54]" in text


@pytest.mark.parametrize(
    "step",
    [
        lambda a, b: [ops.assign(a, a.transpose())],
        lambda a, b: [ops.assign(a, ops.matmul(a, a))],
        lambda a, b: [ops.assign(a, a - ops.mean(a, 0))],
        lambda a, b: (lambda old: [ops.assign(a, b), ops.assign(b, old)])(a * 1),
        lambda a, b: [ops.assign(a, a * 2), ops.assign(b, a + b), ops.assign(a, a + b)],
        lambda a, b: (lambda new: [ops.assign(a, new), ops.assign(b, new)])(a + b),
        lambda a, b: (lambda new: [ops.assign(b, ops.matmul(new, a)), ops.assign(a, new)])(a + 1),
    ],
    ids=["transpose", "square", "centre", "swap", "in turn", "one value twice", "old value read later"],
)
def test_updates_in_place_give_what_a_serial_run_does(backend, step):
    start = np.random.default_rng(0).standard_normal((2, 19, 19)).astype(np.float32) / 4
    serial, planned, session = [*map(Parameter, start)], [*map(Parameter, start)], Session(backend)
    with Graph().as_default() as graph:
        assignments = step(*serial)
        for _ in range(2):
            graph.run(assignments)
        session.compile([], effects=step(*planned)).run(times=2)
    for ours, reference in zip(planned, serial, strict=True):
        np.testing.assert_allclose(session.read(ours), reference.numpy(), atol=1e-5)
