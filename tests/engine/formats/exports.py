"""Runs a document in the engine, in onnxruntime and as its generated module."""

from collections import defaultdict

import numpy as np
import onnx
import onnxruntime
import torch

from engine.checks.training import build
from engine.document import setup
from engine.formats import StreamedTensor
from engine.formats.onnx_export import write_onnx
from engine.formats.pytorch import pytorch_source
from engine.train import Examples, Predictor
from tests.support.data import chain

TOLERANCE = 1e-4


def node(name, kind, /, *inputs, **config):
    """The keys of a layer itself, such as `share`, are given beside its settings."""
    own = {key: config.pop(key) for key in ("share", "repeat", "param_names", "frozen") if key in config}
    return {"name": name, "type": kind, "config": config, **own, **({"inputs": [*inputs]} if inputs else {})}


def one_layer(kind, inputs, config, dtype=None):
    """Returns a graph, and a batch with its double."""
    random = np.random.default_rng(0)
    arrays = {
        f"in{number}": random.standard_normal(given, np.float32) if isinstance(given, tuple) else given
        for number, given in enumerate(inputs or [(3, 1)])
    }
    layers = [node(name, "Input", shape=[*x.shape[1:]], dtype=x.dtype.name) for name, x in arrays.items()]
    layers += [node(f"{name}-cast", "Cast", name, dtype=dtype or x.dtype.name) for name, x in arrays.items()]
    settings = {key: [*value] if isinstance(value, tuple) else value for key, value in config.items()}
    sources = [f"{name}-cast" for name in arrays if inputs]
    graph = chain(*layers, *([] if kind == "Input" else [node("it", kind, *sources, **settings)]))
    count = len(setup(graph).report.layers[-1].output_shapes or [])
    graph["outputs"] = [f"{graph['layers'][-1]['name']}:{number}" for number in range(count)]
    return graph, [arrays, {name: np.concatenate([x, x[::-1]]) for name, x in arrays.items()}]


def shaken(graph, binding=None):
    """The network, with no tensor left at a neutral start that would hide a mistake."""
    network, random = build(graph, binding), np.random.default_rng(1)
    states = network.get_states()
    for name, values in states.items():
        if values.dtype.kind == "f" and np.ptp(values) == 0:
            states[name] = values + random.uniform(-0.2, 0.2, values.shape)
    network.set_states(states)
    return network


def made_up(network, rows):
    """Tokens have padding anywhere, the start included, and the last of several rows is all padding."""
    random, inputs = np.random.default_rng(rows), {}
    for name, shape in network.input_shapes.items():
        if network.inputs[name].dtype == "float32":
            inputs[name] = random.standard_normal((rows, *shape), np.float32)
        else:
            tokens = random.integers(network.token_counts.get(name, 5), size=(rows, *shape))
            inputs[name] = tokens * (random.random(tokens.shape) < 0.6)
            if rows > 2:
                inputs[name][-1], inputs[name][0].flat[:1] = 0, 0
    return inputs


def module_of(source):
    scope = {}
    exec(source, scope)
    return scope["Model"]()


def loaded_module(graph, network, binding=None):
    source, states = pytorch_source(graph, binding=binding), network.get_states()
    module = module_of(source.text)
    module.load_state_dict({key: torch.tensor(states[name]) for key, name in source.checkpoint_names.items()})
    return module.eval()


def onnx_file(graph, network, binding=None):
    states = network.get_states().items()
    tensors = [StreamedTensor(name, each.shape, each.dtype.name, [each.tobytes()]) for name, each in states]
    return b"".join(write_onnx(graph, tensors, binding=binding))


def session_of(content):
    onnx.checker.check_model(content, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])


def called(module, inputs):
    result = module(*map(torch.from_numpy, inputs.values()))
    return list(result) if isinstance(result, tuple) else [result]


def assert_exports_agree(graph, binding=None, batches=None):
    """At two batch sizes. Gives each runtime's largest difference, which is relative for a value over 1."""
    network = shaken(graph, binding)
    session, module = session_of(onnx_file(graph, network, binding)), loaded_module(graph, network, binding)
    assert [each.name for each in session.get_inputs()] == [*network.inputs]
    predictor, worst = Predictor(network, "numpy"), defaultdict(float)
    for inputs in batches or [made_up(network, 1), made_up(network, 4)]:
        ours = predictor.run(Examples(inputs), layers=network.embedding_outputs)
        with torch.no_grad():  # PyTorch takes other paths through attention without gradients.
            quick = [each.numpy() for each in called(module, inputs)]
        for who, theirs in (
            ("onnxruntime", session.run([*ours], inputs)),
            ("PyTorch", [each.detach().numpy() for each in called(module, inputs)]),
            ("PyTorch without gradients", quick),
        ):
            for (name, expected), found in zip(ours.items(), theirs, strict=True):
                assert (found.shape, found.dtype) == (expected.shape, expected.dtype), (who, name)
                difference = np.max(np.abs(found - expected) / np.maximum(1, np.abs(expected)))
                assert difference <= TOLERANCE, (who, name, difference)
                worst[who] = max(worst[who], float(difference))
    return dict(worst)
