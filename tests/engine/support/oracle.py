"""Compares an op's or a layer's values and gradients with PyTorch's, so that a new case is one line."""

import numpy as np
import torch

from engine import Graph, gradients, ops
from engine.core.session import Session
from engine.core.variable import Variable
from engine.fields import config_of
from engine.formats.pytorch import pytorch_source
from engine.layers.layer import as_outputs
from tests.engine.formats.exports import module_of, one_layer
from tests.engine.support.twin import has_twin, outputs_of, twin_of, with_states_of
from tests.support.data import assert_within

TOLERANCE = 1e-4


def draw(random, given):
    """An array stands for itself, and a shape for normal noise."""
    return given if isinstance(given, np.ndarray) else random.standard_normal(given).astype(np.float32)


def _ours(outputs, sources, weights):
    """The outputs, then the gradients of a weighted sum of them."""
    terms = [ops.sum(y * w) for y, w in zip(outputs, weights, strict=True) if y.dtype.kind == "f"]
    grads = gradients(sum(terms[1:], terms[0]), sources) if terms else [None] * len(sources)
    return [
        *outputs,
        *(source * 0 if grad is None else grad for source, grad in zip(sources, grads, strict=True)),
    ]


def _theirs(outputs, sources, weights):
    terms = [
        (y * torch.from_numpy(w)).sum() for y, w in zip(outputs, weights, strict=True) if y.requires_grad
    ]
    grads = torch.autograd.grad(sum(terms), sources, allow_unused=True) if terms else [None] * len(sources)
    grads = [
        torch.zeros_like(source) if grad is None else grad
        for source, grad in zip(sources, grads, strict=True)
    ]
    return [tensor.detach().numpy().copy() for tensor in (*outputs, *grads)]


def compare(backend, arrays, passes, tensors=None):
    """`passes` yields our function and PyTorch's. All are traced into one plan, which is run once."""
    tensors, random = tensors or {}, np.random.default_rng(1)
    params = {ours: theirs for ours, theirs in tensors.items() if ours.trainable}
    inputs = [torch.tensor(array, requires_grad=array.dtype.kind == "f") for array in arrays]
    outputs, expected = [], []
    with Graph().as_default():
        feeds = [ops.placeholder(array.shape, array.dtype) for array in arrays]
        our_sources = [*(feed for feed in feeds if feed.dtype.kind == "f"), *params]
        their_sources = [*(x for x in inputs if x.requires_grad), *params.values()]
        for ours, theirs in passes:
            results, their_results = as_outputs(ours(*feeds)), outputs_of(theirs(*inputs))
            weights = [draw(random, result.shape) for result in results]
            outputs += _ours(results, our_sources, weights)
            expected += _theirs(their_results, their_sources, weights)
    session = Session(backend)
    values = session.compile(outputs, feeds).run(dict(zip(feeds, arrays, strict=True)))
    for value, wanted in zip(values, expected, strict=True):
        assert value.dtype == wanted.dtype
        assert_within(value, wanted, TOLERANCE)
    for ours, theirs in tensors.items():
        assert_within(session.read(ours), theirs.detach().numpy(), TOLERANCE)


def assert_op_agrees(backend, inputs, ours, theirs=None):
    random = np.random.default_rng(0)
    compare(backend, [draw(random, given) for given in inputs], [(ours, theirs or ours)])


def _exported(layer, arrays):
    """Returns the layer's own export, which stands in for a twin: autograd still gives it its gradients."""
    config = {key: True if isinstance(value, Variable) else value for key, value in config_of(layer).items()}
    graph, _ = one_layer(config.pop("type"), arrays, config)
    model = module_of(pytorch_source(graph).text)
    return getattr(model, "it", model)


def assert_layer_agrees(backend, layer, inputs):
    """In evaluation mode and then in training mode, from state that is not the initial one."""
    random = np.random.default_rng(0)
    arrays = [draw(random, given) for given in inputs]
    layer.setup([array.shape[1:] for array in arrays], [array.dtype for array in arrays]).initialize(0)
    for variable in layer.named_states().values():
        variable.set_value(
            variable.numpy() + random.random(variable.shape) * (0.1 if variable.ndim > 1 else 1.5)
        )
    tensors = {}
    twin = (
        twin_of(layer, tensors)
        if has_twin(layer)
        else with_states_of(layer, _exported(layer, arrays), tensors)
    )
    assert set(tensors) == set(layer.named_states().values())
    passes = ((layer.train(training), twin.train(training)) for training in (False, True))
    compare(backend, arrays, passes, tensors)
    return twin
