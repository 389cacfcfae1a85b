import random
import re

import numpy as np
import pytest

from engine import EngineError, Graph, gradients, layers, ops
from tests.support.data import shared_file
from tests.support.mutations import EXTREMES


def nodes_of(text):
    return re.findall(r"^node \{.*?^\}\n", text, re.DOTALL | re.MULTILINE)


def small_graph():
    with Graph(seed=3).as_default() as graph:
        counter = graph.variable("counter", (), trainable=False, initializer=2)
        with graph.name_scope("inner"), graph.device("cpu"):
            x = ops.placeholder((3,), name="x")
            _, last = ops.split(x * graph.variable("w", (3,)) + [0.1, 1e-30, 3], [2, 1])
        with graph.control_dependencies([ops.assign(counter, counter + 1)]):
            ops.add(last * counter, ops.random_uniform((1,)), name="y")
    return graph


def test_write_read_write_gives_the_same_text_and_values():
    graph = small_graph()
    text = graph.as_graph_def()
    parsed = Graph.parse_from_string(text)
    assert parsed.as_graph_def() == text
    assert all(
        part in text for part in ('input: "inner/Split:1"', 'input: "^Assign"', 'device: "cpu"', 'op: "Mul"')
    )
    assert parsed.get_node("inner/x").device == "cpu"
    assert [variable.name for variable in parsed.get_collection("trainable_variables")] == ["w"]
    for _ in range(3):
        assert parsed.run("y", {"inner/x": [1, 2, 3]}) == graph.run("y", {"inner/x": [1, 2, 3]})
    assert parsed.run("counter") == graph.run("counter") == 5
    assert parsed.as_graph_def() == graph.as_graph_def()


def test_nodes_may_come_in_any_order():
    nodes = nodes_of(small_graph().as_graph_def())
    random.Random(0).shuffle(nodes)
    feeds = {"inner/x": [1, 2, 3]}
    assert Graph.parse_from_string("".join(nodes)).run("y", feeds) == small_graph().run("y", feeds)


def test_layers_and_their_gradients_survive_the_trip():
    with Graph().as_default() as graph:
        x, conv, lstm = ops.placeholder((2, 3, 8), name="x"), layers.Conv1d(4, 3, stride=2), layers.LSTM(5)
        y = lstm(layers.MaxPool1d(2, 1)(layers.BatchNorm1d()(conv(x))).astype("float64").astype("float32"))[1]
        names = [y.name, *(grad.name for grad in gradients(ops.mean(y), [conv.weight, x]))]
    text, feeds = graph.as_graph_def(), {"x": np.random.default_rng(0).standard_normal((2, 3, 8))}
    parsed = Graph.parse_from_string(text)
    assert parsed.as_graph_def() == text
    for ours, original in zip(parsed.run(names, feeds), graph.run(names, feeds), strict=True):
        assert (ours == original).all()


def test_tensorflows_own_file_reads_and_its_forward_part_runs():
    source = shared_file("linear_regression.pbtxt").read_text()
    graph = Graph.parse_from_string(source)
    assert len(graph.nodes) == 127
    text = graph.as_graph_def()
    assert sorted(nodes_of(text)) == sorted(nodes_of(Graph.parse_from_string(text).as_graph_def()))
    assert Graph.parse_from_string(text).as_graph_def() == text

    weight, bias, divisor = graph.run(["weight/initial_value", "bias/initial_value", "truediv/y"])
    assert f"float_val: {float(weight)}" in source
    for x in (np.array([1, -2, 3.5]), np.array(2.0)):
        line, loss = graph.run(["Add", "truediv"], {"Placeholder": x, "Placeholder_1": x * 4})
        np.testing.assert_allclose(line, x * weight + bias, rtol=1e-6)
        np.testing.assert_allclose(loss, ((x * weight + bias - x * 4) ** 2).sum() / divisor, rtol=1e-5)
    assert graph.run("init") is None
    with pytest.raises(EngineError, match="has no op 'SaveV2'"):
        graph.run("save/SaveV2")


def test_nothing_in_a_file_is_evaluated(tmp_path):
    code = f"__import__('pathlib').Path('{tmp_path}/ran').touch()"
    graph = Graph.parse_from_string(
        f'node {{ name: "a" op: "{code}" attr {{ key: "k" value {{ s: "{code}" }} }} }}'
    )
    with pytest.raises(EngineError, match="has no op"):
        graph.run("a")
    with pytest.raises(EngineError, match="cannot be read"):
        Graph.parse_from_string(
            f'node {{ name: "a" op: "Layersmith>Range" attr {{ key: "size" value {{ s: "{code}" }} }} }}'
        )
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("node { name: ", "not GraphDef text"),
        ('node { name: "a" op: "Relu" input: "b" }', "`b:0`, which is not in the graph"),
        ('node { name: "a" op: "Relu" input: "a" }', "form a loop"),
        ('node { name: "a" op: "NoOp" } node { name: "a" op: "NoOp" }', "a name of its own"),
        ('node { name: "a" op: "Const" }', "`a` cannot be read"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(text, message):
    with pytest.raises(EngineError, match=message):
        Graph.parse_from_string(text)


def recurrent_graph():
    with Graph().as_default() as graph:
        conv, x = layers.Conv1d(2, 2), ops.placeholder((2, 2, 4), name="x")
        gradients(ops.mean(layers.RNN(2)(layers.MaxPool1d(2, 1)(conv(x)))[1]), [conv.weight])
    return graph


def mutated_text(text, chance):
    """Mostly a number, a word or a line for another, which leaves it GraphDef text."""
    for _ in range(chance.randint(1, 2)):
        pattern = chance.choice([r"\d+", r"\d+", r'"[^"\n]*"', r"[A-Za-z_]+", r".*\n", r"."])
        found = list(re.finditer(pattern, text))
        (start, end), other = chance.choice(found).span(), chance.choice(found)[0]
        text = text[:start] + str(chance.choice([other, other, "", chance.choice(EXTREMES)])) + text[end:]
    return text


@pytest.mark.filterwarnings("ignore:invalid .*escape sequence")  # Protobuf warns, and reads on.
@pytest.mark.parametrize("scale", [1, pytest.param(25, marks=pytest.mark.full)])
@pytest.mark.parametrize(("made", "count"), [(small_graph, 120), (recurrent_graph, 60)])
def test_mutated_text_is_read_or_refused(made, count, scale):
    text, chance, refused = made().as_graph_def(), random.Random(scale), 0
    for _ in range(count * scale):
        try:
            Graph.parse_from_string(mutated_text(text, chance))
        except EngineError:
            refused += 1
    assert 0 < refused < count * scale
