"""Random graphs with odd sizes, branches and sharing, and random damage to them."""

import copy
import json

import jsonpatch
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from engine import Graph, gradients, ops, tensor
from engine.backends.cpu.backend import CpuBackend
from engine.backends.numpy import NumpyBackend
from engine.core.session import Session
from engine.document import Binding, setup, templates
from engine.document.analysis import Analysis
from engine.document.memory import training_bytes
from engine.document.setup import _describe
from engine.layers.standard import LAYER_TYPES
from tests.support.data import assert_within
from tests.support.sweeping import sampled

SEEDED = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
SIZES = [1, 2, 3, 5, 7, 17, 20]
SMOOTH = ["GELU", "SiLU", "Tanh", "Sigmoid", "ELU", "ReLU", "Softmax", "Dropout", "LayerNorm"]


def propose(random, shape):
    """A type and a config that may suit an input of this shape."""
    pick, dimensions = random.choice, len(shape) - 1
    window = {"kernel_size": pick([1, 2, 3]), "stride": pick([1, 1, 2, 3]), "padding": pick([0, 1, "same"])}
    filters = {
        **window,
        "out_channels": pick(SIZES),
        "dilation": pick([1, 1, 2]),
        "bias": pick([True, False]),
    }
    options = [
        (pick(SMOOTH), {}),
        ("Linear", {"out_features": pick(SIZES)}),
        (pick(["Add", "Multiply", "Subtract", "Concat"]), {}),
        (pick(["Add", "Concat"]), {}),
        (f"BatchNorm{max(1, dimensions)}d", {"eps": 0.1}),
    ]
    if dimensions > 0:
        options += [
            (f"Conv{dimensions}d", filters),
            (
                f"Conv{dimensions}d",
                {
                    **filters,
                    "out_channels": shape[0],
                    "groups": pick([1, shape[0]]),
                    "stride": 1,
                    "padding": "same",
                },
            ),
            (f"ConvTranspose{dimensions}d", {**filters, "padding": pick([0, 1])}),
            (
                pick([f"MaxPool{dimensions}d", f"AvgPool{dimensions}d"]),
                {**window, "ceil_mode": pick([True, False])},
            ),
            pick(
                [
                    ("Flatten", {}),
                    ("GlobalAvgPool", {}),
                    ("Mean", {}),
                    ("Upsample", {"scale_factor": pick([2, 1.5])}),
                ]
            ),
            pick(
                [
                    ("Permute", {"axes": random.sample(range(len(shape)), len(shape))}),
                    ("Slice", {"axis": -1, "start": 1}),
                ]
            ),
        ]
    if dimensions == 1:
        options += [
            (
                pick(["RNN", "GRU", "LSTM"]),
                {"hidden_size": pick(SIZES), "bidirectional": pick([True, False])},
            ),
            ("MultiheadAttention", {"num_heads": 1, "is_causal": pick([True, False])}),
        ]
    kind, config = pick(options)
    return kind, config | ({"eps": 0.1} if kind == "LayerNorm" else {})


@st.composite
def graphs(draw):
    random = draw(st.randoms(use_true_random=True))
    shape = [random.choice(SIZES) for _ in range(random.choice([1, 2, 2, 3, 3, 3]))]
    layers, shapes = [{"name": "n0", "type": "Input", "config": {"shape": shape}}], {"n0": shape}
    for _ in range(random.randint(4, 16)):
        source = random.choice([layers[-1]["name"]] * 3 + list(shapes))
        kind, config = propose(random, shapes[source])
        new = {"name": f"n{len(layers)}", "type": kind, "config": config, "inputs": [source]}
        if kind in LAYER_TYPES and LAYER_TYPES[kind].min_inputs == 2:
            new["inputs"].append(
                random.choice([name for name in shapes if len(shapes[name]) == len(shapes[source])])
            )
        owners = [layer for layer in layers[1:] if "share" not in layer and len(layer["inputs"]) == 1]
        if owners and random.random() < 0.2:
            owner = random.choice(owners)
            new |= {
                "type": owner["type"],
                "config": owner["config"],
                "share": owner["name"],
                "inputs": [source],
            }
        report = setup({"layers": [*layers, new]}).report
        if report.valid and np.prod(report.layers[-1].output_shapes[0]) <= 20_000:
            layers.append(new)
            shapes[new["name"]] = report.layers[-1].output_shapes[0]
    read = {name for layer in layers[1:] for name in layer["inputs"]}
    return {"layers": layers, "outputs": [name for name in shapes if name not in read]}


@pytest.mark.parametrize("examples", [12, sampled(40, quick=False)])
def test_setups_shapes_are_the_runs_and_cpu_agrees_with_numpy(examples):
    drawn = given(graphs(), st.sampled_from([1, 2, 3, 13, 33]))
    settings(SEEDED, max_examples=examples)(drawn(assert_runs_agree))()


def assert_runs_agree(graph, rows):
    result, random = setup(graph), np.random.default_rng(0)
    network, runs = result.network, []
    x = random.standard_normal((rows, *network.input_shape()), np.float32)
    network.initialize(0)
    ran = network.activations(tensor(x))
    for layer in result.report.layers:
        assert [value.numpy().shape for value in ran[layer.path]] == [
            (rows, *shape) for shape in layer.output_shapes
        ]

    with Graph().as_default() as traced:
        (feed,) = network.placeholders(rows)
        outputs = network.activations(feed)[""]
        loss = sum(ops.mean(y * random.standard_normal(y.shape)) for y in outputs)
        fetches = [*outputs, *filter(None, gradients(loss, [feed, *network.params()]))]
    for backend in (CpuBackend(), NumpyBackend(), None):
        network.initialize(0)
        values = (
            Session(backend).compile(fetches, [feed]).run({feed: x})
            if backend
            else traced.run(fetches, {feed: x})
        )
        runs.append([*values, *network.get_states().values()])
    for ours, planned, serial in zip(*runs, strict=True):
        assert_within(ours, planned, 1e-4)
        assert_within(planned, serial, 1e-4)


def described(analysis):
    memory = training_bytes(analysis, 64)
    return [_describe(part, analysis, memory) for part in analysis.parts]


def assert_the_cache_changes_nothing(graph):
    quick, real = (Analysis(graph, {}, Binding(), is_real=is_real) for is_real in (False, True))
    assert quick.problems == real.problems
    assert described(quick) == described(real)


@settings(SEEDED, max_examples=25)
@given(graphs())
def test_a_report_from_remembered_layers_is_that_of_the_real_network(graph):
    assert_the_cache_changes_nothing(graph)


def test_remembered_layers_change_no_templates_report():
    for template in templates():
        assert_the_cache_changes_nothing(template["graph"])


def test_layers_that_are_alike_get_weights_of_their_own():
    alike = [{"name": name, "type": "Linear", "config": {"out_features": 4}} for name in "ab"]
    graph = {"layers": [{"name": "x", "type": "Input", "config": {"shape": [4]}}, *alike]}
    assert len({param for _ in range(2) for param in setup(graph).network.params()}) == 8


def places(value, path=()):
    yield path
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield from places(value[key], (*path, key))


JUNK = [
    None,
    True,
    0,
    -1,
    1,
    2,
    3,
    2**31 - 1,
    10**30,
    0.5,
    1e308,
    "",
    "x",
    "n1",
    "n1:3",
    "$",
    "$width",
    "$outputs - 9",
    "same",
    "é/~",
]
JUNK += [[], [0], [2**31 - 1] * 3, [1] * 9, [[1]], ["x", "x"], {}, {"weight": "w"}]
KEYS = [
    "inputs",
    "repeat",
    "share",
    "param_names",
    "outputs",
    "args",
    "blocks",
    "axis",
    "shape",
    "padding",
    "stride",
    "dtype",
]


@st.composite
def damaged_graphs(draw):
    graph = json.loads(
        json.dumps(draw(graphs() | st.sampled_from([template["graph"] for template in templates()])))
    )
    random = draw(st.randoms(use_true_random=True))
    for _ in range(random.randint(1, 3)):
        *path, key = random.choice(list(places(graph))[1:])
        holder = graph
        for step in path:
            holder = holder[step]
        junk, harm = copy.deepcopy(random.choice([*LAYER_TYPES] if key == "type" else JUNK)), random.random()
        if harm < 0.2:
            del holder[key]
        else:
            holder[random.choice(KEYS) if harm < 0.4 and isinstance(holder, dict) else key] = junk
    return graph


@settings(SEEDED, max_examples=150)
@given(damaged_graphs())
def test_a_corrupted_document_gives_problems_and_fixes_that_work(graph):
    result = setup(graph)
    problems = json.loads(json.dumps(result.report.to_json(), allow_nan=False))["problems"]
    assert (result.network is None) == any(problem["severity"] == "error" for problem in problems)
    kinds = [(problem["layer"], problem["code"]) for problem in problems]
    for problem in [problem for problem in problems if problem["fixes"]][:1]:
        after = setup(jsonpatch.apply_patch(graph, problem["fixes"][0]["patch"])).report.problems
        assert len(after) < len(problems)
        assert {(left.layer, left.code) for left in after} <= set(kinds)
