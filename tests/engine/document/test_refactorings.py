"""No refactoring in the editor changes what a network computes, and its weights follow their layers.

The page's own code makes the documents, in Node, and the engine runs them.
"""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

import engine
from engine.document import setup
from engine.document.origins import renamed, tensor_origins, tensor_renames
from engine.layers.layer import as_outputs
from tests.support.data import layer

ROOT = Path(__file__).parents[3]
STEPS = 20


def linear(name, size, **keys):
    return layer(name, "Linear", out_features=size) | keys


UNIT = {
    "args": {"size": 3, "act": "Tanh", "n": "$depth"},
    "layers": [
        layer("x", "Input"),
        linear("fc", "$size * 2"),
        layer("act", "$act"),
        layer("norm", "BatchNorm1d"),
        linear("back", "$width", repeat="$n"),
        layer("sum", "Add") | {"inputs": ["back", "x"]},
    ],
}
STAGE = {
    "args": {"depth": 1, "size": 2},
    "layers": [
        layer("x", "Input"),
        layer("unit", "Unit", size="$size + 1") | {"repeat": "$depth"},
        linear("fc", "$width", frozen=True),
    ],
}
PAIR = {
    "layers": [
        layer("a", "Input"),
        layer("b", "Input"),
        linear("fc", 4, inputs=["a"]),
        linear("fc2", 4, inputs=["b"], share="fc"),
        layer("less", "Subtract") | {"inputs": ["fc", "fc2"]},
    ],
    "outputs": ["less", "b"],
}
GRAPHS = {
    "args that hide each other": {
        "args": {"width": 4, "depth": 2},
        "blocks": {"Unit": UNIT, "Stage": STAGE},
        "layers": [
            layer("x", "Input", shape=[4]),
            layer("stage", "Stage", depth=3, size="$width + 1")
            | {"param_names": {"unit.1.fc.weight": "Named", "fc.bias": "Bias"}},
            linear("head", 2),
        ],
    },
    "uses that differ": {
        "args": {"width": 5, "depth": 1, "kind": "Unit"},
        "blocks": {"Unit": UNIT},
        "layers": [
            layer("x", "Input", shape=[5]),
            layer("a", "Unit", size=7, act="Sigmoid") | {"repeat": 2},
            layer("b", "$kind", size="$width + 2", act="Sigmoid", n=2),
            linear("fc", 5),
            linear("head", 5),
        ],
    },
    "branches and shared weights": {
        "args": {"width": 4, "depth": 1},
        "blocks": {"Pair": PAIR, "Unit": UNIT},
        "layers": [
            layer("x", "Input", shape=[4]),
            layer("y", "Input", shape=[4]),
            linear("fc", 4, inputs=["x"]),
            layer("pair", "Pair") | {"inputs": ["fc", "y"], "repeat": 2},
            layer("unit", "Unit", size=5),
            layer("again", "Unit", size=5) | {"share": "unit"},
            layer("both", "Multiply") | {"inputs": ["again", "pair:1"]},
        ],
        "outputs": ["both", "fc"],
    },
}


@pytest.fixture(scope="module")
def editor(tmp_path_factory):
    """Returns a function that calls one of the driver's for each list of arguments."""
    bundle = tmp_path_factory.mktemp("editor") / "driver.cjs"
    command = ["node_modules/.bin/rolldown", "src/document/refactorings.fuzz.ts", "-f", "cjs", "-o", bundle]
    subprocess.run(command, cwd=ROOT / "static", check=True)
    script = """const calls = JSON.parse(fs.readFileSync(0));
        const call = require(process.argv[1])[process.argv[2]];
        console.log(JSON.stringify(calls.map((each) => call(...each))))"""

    def call(name, calls):
        given = json.dumps(calls).encode()
        return json.loads(subprocess.check_output(["node", "-e", script, bundle, name], input=given))

    return call


def built(graph):
    result = setup(graph)
    assert result.network, [problem.message for problem in result.report.problems]
    return result.network.eval()


def with_random_weights(graph):
    network, random = built(graph), np.random.default_rng(0)
    network.initialize(0)
    states = network.get_states()
    floats = {name: values for name, values in states.items() if values.dtype == np.float32}
    for name, values in floats.items():
        states[name] = (values + random.uniform(0, 0.1, values.shape)).astype(np.float32)
    network.set_states(states)
    return network


def computed(network):
    random = np.random.default_rng(1)
    inputs = [
        engine.tensor(random.uniform(0, 3, (2, *network.input_shapes[name])).astype(port.dtype))
        for name, port in network.inputs.items()
    ]
    return [output.numpy() for output in as_outputs(network(*inputs))]


def started_from(earlier, graph, is_same_model):
    """Returns the graph's network with all the weights of an earlier one, found as a job finds them."""
    network = built(graph)
    renames = tensor_renames(tensor_origins(network), tensor_origins(earlier), is_same_model=is_same_model)
    network.set_states(renamed(earlier.get_states(), renames))
    return network


def check_chains(editor, graph, seeds):
    original, kinds = with_random_weights(graph), set()
    expected = computed(original)
    for seed, steps in zip(
        seeds, editor("refactored", [[graph, seed, STEPS] for seed in seeds]), strict=True
    ):
        network = original
        kinds |= {step["kind"] for step in steps}
        # The first starts from the original weights, as from a backbone, and the next from its own model's.
        for count in (STEPS // 2, STEPS):
            try:
                network = started_from(network, steps[count - 1]["graph"], network is not original)
                for ours, theirs in zip(computed(network), expected, strict=True):
                    np.testing.assert_array_equal(ours, theirs)
            except Exception as error:
                error.add_note(f"Seed {seed}: {[(step['path'], step['edits']) for step in steps[:count]]}")
                raise
    return kinds


@pytest.mark.parametrize("name", GRAPHS)
@pytest.mark.parametrize("seeds", [range(2, 5), pytest.param(range(80), marks=pytest.mark.full)], ids=str)
def test_refactorings_keep_the_outputs_and_the_weights(editor, name, seeds):
    assert len(check_chains(editor, GRAPHS[name], seeds)) == 8


@pytest.mark.full
@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("engine/document/templates/*.json")), ids=lambda path: path.stem
)
def test_refactorings_of_the_templates(editor, path):
    check_chains(editor, json.loads(path.read_text()), range(2))


def test_pasted_layers_compute_the_same_among_other_args_and_blocks(editor):
    pairs = [(graph, other) for graph in GRAPHS.values() for other in GRAPHS.values()]
    other_unit = {"Unit": {"layers": [layer("x", "Input"), linear("fc", "$width")]}}
    pairs += [
        (graph, {"args": {"width": 9, "kind": "ReLU"}, "blocks": other_unit}) for graph in GRAPHS.values()
    ]
    for (graph, _), result in zip(pairs, editor("pasted", [[a, "", b] for a, b in pairs]), strict=True):
        original, copy = with_random_weights(graph), built(result)
        # A copy gives up `param_names`, so the tensors go by their paths.
        copy.set_states({path: state.numpy() for path, state in original.states_by_path().items()})
        for ours, theirs in zip(computed(copy), computed(original), strict=True):
            np.testing.assert_array_equal(ours, theirs)


def test_layers_copied_out_of_a_block_keep_the_values_in_use(editor):
    graph = GRAPHS["args that hide each other"]
    (result,) = editor("pasted", [[graph, "stage.unit.0", {"args": {"width": 9, "size": 1, "depth": 5}}]])
    result["layers"][0]["config"] = {"shape": [4]}
    inner = built(graph).children["stage"].children["unit"][0]
    shapes = [
        {path: state.shape for path, state in each.states_by_path().items()}
        for each in (built(result), inner)
    ]
    assert shapes[0] == shapes[1]
