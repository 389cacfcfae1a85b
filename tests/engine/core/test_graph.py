import asyncio
import threading

import numpy as np
import pytest

import engine
from engine import EngineError, Graph, ShapeError, ops
from engine.core.session import Session


@pytest.fixture
def graph():
    with Graph().as_default() as graph:
        yield graph


def test_nodes_keep_their_order_and_take_the_lowest_free_suffix(graph):
    for name in ("c", "c_2", "c", "c", "b"):
        ops.constant(1.0, name=name)
    assert list(graph.nodes) == ["c", "c_2", "c_1", "c_3", "b"]


def test_name_scopes_join_with_a_slash(graph):
    with graph.name_scope("outer"), graph.name_scope("inner"):
        x = ops.placeholder((2,), name="x")
    assert (x.name, ops.relu(x, name="x").name) == ("outer/inner/x", "x")


def test_finding_nodes_tensors_and_constants(graph):
    c = ops.constant([1.0, 2.0, 3.0], name="c")
    _, second = ops.split(c, [2, 1])
    assert graph.get_node("c") is c.node
    assert graph.get_node("d") is None
    assert graph.get_tensor_by_name("c:0") is graph.get_tensor_by_name("c") is c
    assert graph.get_tensor_by_name("Split:1") is second
    assert graph.constants == {"c": c}
    for name in ("d", "c:1", "c:x"):
        with pytest.raises(KeyError):
            graph.get_tensor_by_name(name)


def test_variables_join_their_collections(graph):
    a, b = graph.variable("a", (2,), collections=["mine"]), graph.variable("b", (), trainable=False)
    graph.add_to_collection("mine", "anything")
    assert graph.get_collection("variables") == [a, b]
    assert graph.get_collection("trainable_variables") == [a]
    assert graph.get_collection("mine") == [a, "anything"]
    assert graph.get_collection("unknown") == []


def test_a_variable_needs_a_shape_and_a_free_name(graph):
    with pytest.raises(EngineError, match="needs a shape"):
        graph.variable("a")
    graph.variable("a", (1,))
    with pytest.raises(EngineError, match="reuse=True"):
        graph.variable("a", (1,))


def test_nested_variable_scopes_give_the_whole_path_and_inherit(graph):
    with graph.variable_scope("a", initializer=7), graph.variable_scope("b"), graph.variable_scope("c"):
        made = graph.variable("v", (2,))
    assert (made.name, graph.run(made).tolist()) == ("a/b/c/v", [7, 7])
    with graph.variable_scope("a", reuse=True), graph.variable_scope("b"), graph.variable_scope("c"):
        assert graph.variable("v") is graph.variable("v", (2,)) is made
        with pytest.raises(EngineError, match="cannot be reused as 3"):
            graph.variable("v", (3,))
        with pytest.raises(EngineError, match="no variable `a/b/c/w`"):
            graph.variable("w", (2,))


def test_the_innermost_device_wins_and_running_honours_it(graph, monkeypatch):
    asked, open_backend = [], engine.backends.open_backend
    monkeypatch.setattr(
        "engine.core.evaluate.open_backend", lambda name: asked.append(name) or open_backend("numpy")
    )
    with graph.device("cuda:1"):
        with graph.device("cpu"):
            inner = ops.exp(ops.constant(0.0))
        outer = inner + 1
    assert (inner.node.device, outer.node.device) == ("cpu", "cuda:1")
    assert (graph.run(outer), asked) == (2, ["numpy", "cuda:1"])
    with pytest.raises(EngineError, match="marked for `cuda:1`"):
        Session(open_backend("cpu")).compile([outer])


def test_a_device_that_is_not_there_is_refused(graph):
    with graph.device("/device:GPU:99"):
        y = ops.exp(ops.constant(0.0))
    with pytest.raises(EngineError, match="`cuda:99` cannot be used"):
        graph.run(y)


def test_a_variable_is_read_where_its_consumer_stands(graph, backend):
    v = graph.variable("v", (), initializer=1)
    before, change, after = v * 1, ops.assign(v, 5.0), v * 1
    assert graph.run(after) == 1  # the assignment is not needed, so it does not run
    assert graph.run([after, change, before]) == [5, 5, 1]
    v.set_value(1)
    assert Session(backend).compile([after, change, before]).run() == [5, 5, 1]


def test_control_dependencies_are_real_edges(graph, backend):
    y = graph.variable("y", (), initializer=2)
    with graph.control_dependencies([ops.assign(y, y + 1)]):
        z = 1 * y
    assert [graph.run(z) for _ in range(3)] == [3, 4, 5]
    planned = Session(backend).compile([z])
    assert [planned.run()[0] for _ in range(3)] == [6, 7, 8]


def test_control_dependencies_come_from_every_open_scope(graph):
    a, b = ops.constant(1.0), ops.constant(2.0)
    with graph.control_dependencies([a]), graph.control_dependencies([b]):
        inside = ops.constant(3.0)
    assert inside.node.control_inputs == (a.node, b.node)
    assert ops.constant(4.0).node.control_inputs == ()


def test_eager_mode_is_switched_on_and_off(graph):
    assert not graph.executing_eagerly()
    graph.enable_eager_execution()
    assert graph.executing_eagerly()
    total = graph.variable("v", (), initializer=1) + 2
    assert total.numpy() == 3
    with pytest.raises(EngineError, match="no placeholders"):
        ops.placeholder((1,))
    graph.disable_eager_execution()
    later = total * 2
    with pytest.raises(EngineError, match="no value yet"):
        later.numpy()
    assert graph.run(later) == 6


def test_the_seed_fixes_every_random_node_and_each_is_drawn_once_a_run():
    def draws(seed):
        with Graph(seed).as_default() as graph:
            a, b, start = ops.random_uniform((50,)), ops.random_uniform((50,)), graph.variable("v", (50,))
            return np.array([graph.run([a, a * 1, b, start]) for _ in range(2)])

    first, second = runs = draws(1)
    assert (runs == draws(1)).all()
    assert (runs != draws(2)).all()
    assert (first[0] == first[1]).all()
    assert (first[0] != first[2]).all()
    assert (first[0] != second[0]).all()


def test_reset_clears_nodes_collections_counters_and_seed():
    def fill(graph):
        with graph.as_default():
            names = [graph.variable("v", (1,)).name, *(ops.constant(1.0, name="c").name for _ in range(2))]
            return names, graph.run(ops.random_uniform((3,))).tolist()

    graph = Graph(seed=9)
    fill(graph)
    graph.reset()
    assert (graph.nodes, graph.constants, graph.get_collection("variables")) == ({}, {}, [])
    assert fill(graph) == fill(Graph())


def test_as_default_restores_the_graph_before_even_on_an_exception(graph):
    with pytest.raises(ZeroDivisionError), Graph().as_default() as inner, graph.name_scope("lost"):
        assert engine.get_default_graph() is inner
        raise ZeroDivisionError
    assert engine.get_default_graph() is graph
    assert ops.constant(1.0, name="c").name == "c"


def test_a_thread_has_its_own_default_graph_and_scopes(graph):
    seen = []

    def work():
        seen.append(engine.get_default_graph())
        with graph.as_default():
            seen.append(ops.constant(1.0, name="c").name)

    with graph.name_scope("main"):
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    assert seen[0] is not graph
    assert seen[1] == "c"


def test_so_has_a_task():
    async def work(name):
        with Graph().as_default() as graph, graph.name_scope(name):
            await asyncio.sleep(0)
            return ops.constant(1.0, name="c").node.graph is graph, *graph.nodes

    async def both():
        return await asyncio.gather(work("a"), work("b"))

    assert asyncio.run(both()) == [(True, "a/c"), (True, "b/c")]


def test_feeds_are_checked(graph):
    x, loose = ops.placeholder((2,), name="x"), ops.placeholder((None, 2))
    assert graph.run(loose * 2, {loose: [[1, 2]] * 3}).shape == (3, 2)
    with pytest.raises(EngineError, match="`x` is needed"):
        graph.run(x + 1)
    with pytest.raises(ShapeError, match="`x` needs 2, but got 3"):
        graph.run(x + 1, {"x": [1, 2, 3]})


@pytest.mark.parametrize(
    ("ours", "numpys"),
    [
        (lambda x: x, lambda x: x),
        (ops.exp, np.exp),
        (
            lambda x: ops.sum(ops.relu(ops.matmul(x, x) - 1), 0) / 3,
            lambda x: np.maximum(x @ x - 1, 0).sum(0) / 3,
        ),
    ],
    ids=["one node", "the last node", "several"],
)
def test_eager_serial_and_planned_runs_agree_with_numpy(backend, ours, numpys):
    x = np.random.default_rng(0).standard_normal((5, 5)).astype(np.float32)
    with Graph().as_default() as graph:
        y = ours(ops.constant(x))
    for result in (ours(engine.tensor(x)).numpy(), graph.run(y), *Session(backend).compile([y]).run()):
        np.testing.assert_allclose(result, numpys(x), rtol=1e-5, atol=1e-6)
