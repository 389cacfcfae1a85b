"""The cut of a network at its frozen prefix, against training the whole network."""

from dataclasses import astuple, replace

import numpy as np
import pytest

from engine.backends import open_backend
from engine.document import setup
from engine.errors import EngineError
from engine.train import Examples, Trainer, make_loss, make_optimizer
from engine.train.frozen_prefix import FeatureExtractor, Suffix, find_cut
from engine.train.frozen_prefix.digests import digest
from tests.engine.support.fake_gpu import fake_backend
from tests.engine.support.networks import wired
from tests.support.data import assert_within, chain, layer
from tests.support.frozen import backbone, frozen, head

ROWS = 11


def linear(name, width):
    return layer(name, "Linear", out_features=width)


def wide(name):
    """Returns frozen layers that do much work for few features."""
    return frozen(linear(f"{name}1", 400), layer(f"{name}2", "Tanh"), linear(f"{name}3", 8))


VECTOR = layer("x", "Input", shape=[300])
PARTLY_FROZEN = {"layers": [layer("in", "Input"), *wide("part"), linear("trained", 8)]}
FROZEN = {"layers": [layer("in", "Input"), *wide("part")]}
BESIDE_A_TABLE = chain(
    *backbone(),
    layer("table", "Input", shape=[4]),
    linear("fc", 5),
    wired("both", "Concat", ["flat", "fc"]),
    *head(),
)

# Each document, with the features of each of its prefixes and the inputs that are still read.
CASES = {
    "a head": (chain(*backbone(), *head()), [{"flat"}], []),
    "an image beside a table": (BESIDE_A_TABLE, [{"flat"}], ["table"]),
    "an image joined with a table as it is": (
        chain(
            *backbone(),
            layer("table", "Input", shape=[4]),
            wired("both", "Concat", ["flat", "table"]),
            *head(),
        ),
        [{"flat"}],
        ["table"],
    ),
    "two inputs of one prefix": (
        chain(*backbone(), VECTOR, wired("both", "Concat", ["flat", "x"]), *wide("a"), *head()),
        [{"a3"}],
        [],
    ),
    "two frozen branches": (
        chain(*backbone(), VECTOR, *wide("a"), wired("both", "Concat", ["flat", "a3"]), *head()),
        [{"flat"}, {"a3"}],
        [],
    ),
    "a skip over a trained layer": (
        chain(
            VECTOR,
            *wide("a"),
            *frozen(linear("b", 6)),
            linear("fc", 4),
            wired("both", "Concat", ["a3", "fc"]),
            *head(),
        ),
        [{"a3", "b"}],
        [],
    ),
    "a skip from the input": (
        chain(VECTOR, *wide("a"), linear("fc", 4), wired("both", "Concat", ["x", "fc"]), *head()),
        [{"a3"}],
        ["x"],
    ),
    "a skip too wide to store": (
        chain(
            layer("x", "Input", shape=[2]),
            *frozen(linear("first", 1000), linear("deep", 120), linear("a3", 8)),
            wired("fc", "Linear", ["first"], out_features=2),
            wired("both", "Concat", ["fc", "a3"]),
            *head(),
        ),
        [{"a3"}],
        ["x"],
    ),
    "within a block": (
        chain(VECTOR, layer("unit", "Unit"), *head()) | {"blocks": {"Unit": PARTLY_FROZEN}},
        [{"unit.part3"}],
        [],
    ),
    "shared with a later layer": (
        chain(VECTOR, layer("a", "Unit"), linear("fc", 300), layer("b", "Unit") | {"share": "a"}, *head())
        | {"blocks": {"Unit": FROZEN}},
        [{"a.part3"}],
        [],
    ),
    "before a frozen dropout": (
        chain(VECTOR, *wide("a"), *frozen(layer("noise", "Dropout"), linear("b", 8)), *head()),
        [{"a3"}],
        [],
    ),
    "before batch statistics": (
        chain(VECTOR, *wide("a"), *frozen(layer("norm", "BatchNorm1d", track_running_stats=False)), *head()),
        [{"a3"}],
        [],
    ),
    "before running statistics": (
        chain(VECTOR, *wide("a"), layer("norm", "BatchNorm1d", affine=False), *head()),
        [{"a3"}],
        [],
    ),
    "padded tokens through a recurrence": (
        chain(
            layer("tokens", "Input", shape=[6], dtype="int64"),
            *frozen(
                layer("embed", "Embedding", num_embeddings=9, embedding_dim=128, padding_idx=0),
                layer("gru", "GRU", hidden_size=48),
            ),
            layer("trained", "GRU", hidden_size=4),
            wired("last", "Flatten", ["trained:1"]),
            *head(),
        ),
        [{"gru"}],
        ["tokens"],
    ),
}


def network_of(graph, seed=0):
    result = setup(graph)
    assert result.network, result.report.problems
    result.network.initialize(seed)
    return result.network


def examples_for(network):
    random, inputs = np.random.default_rng(0), {}
    for name, shape in network.input_shapes.items():
        if network.inputs[name].dtype == "int64":
            is_real = np.arange(shape[0]) <= random.integers(0, shape[0], (ROWS, 1))
            inputs[name] = np.where(is_real, random.integers(1, 9, (ROWS, *shape)), 0)
        else:
            inputs[name] = random.standard_normal((ROWS, *shape), np.float32)
    return Examples(inputs, {"head": random.integers(0, 3, ROWS)})


def after_the_cut(network, examples, backend):
    cut = find_cut(network)
    suffix = Suffix(cut)
    inputs = {name: each for name, each in examples.inputs.items() if name in suffix.inputs}
    for prefix in cut.prefixes:
        extractor = FeatureExtractor(network, prefix, backend)
        extractor.batch_size = 4
        features = extractor({name: examples.inputs[name] for name in prefix.inputs}, np.arange(ROWS))
        inputs |= {
            suffix.feature_inputs[link]: each for link, each in zip(prefix.features, features, strict=True)
        }
    return suffix, replace(examples, inputs=inputs)


def trained(network, examples, device):
    loss, optimizer = make_loss({"type": "CrossEntropyLoss"}), make_optimizer({"type": "SGD", "lr": 0.1})
    trainer = Trainer(network, examples, loss=loss, optimizer=optimizer, batch_size=ROWS, device=device)
    for _ in range(3):
        trainer.advance(1)
    return trainer


def compare(graph, backend):
    whole, other = network_of(graph), network_of(graph)
    start, examples = whole.get_states(), examples_for(whole)
    suffix, features = after_the_cut(other, examples, backend())
    theirs, ours = trained(whole, examples, "numpy"), trained(suffix, features, backend())
    assert list(ours.weights()) == list(start)
    assert not np.allclose(ours.weights()["head.weight"], start["head.weight"], atol=1e-3)
    for name, values in theirs.weights().items():
        assert_within(ours.weights()[name], values, 1e-5)
    assert_within(ours.predictor.run(features)["head"], theirs.predictor.run(examples)["head"], 1e-5)
    return theirs, ours


@pytest.mark.parametrize(("graph", "features", "still_read"), CASES.values(), ids=CASES)
def test_the_suffix_trains_and_predicts_as_the_whole_network_does(graph, features, still_read):
    cut = find_cut(network_of(graph))
    assert [set(map(str, prefix.features)) for prefix in cut.prefixes] == features
    assert [name for name in Suffix(cut).inputs if name in cut.network.inputs] == still_read
    compare(graph, lambda: open_backend("numpy"))


def test_on_the_cpu_health_and_timing_keep_their_paths_and_tell_of_what_runs():
    theirs, ours = compare(BESIDE_A_TABLE, lambda: open_backend("cpu", 1))
    assert (
        {"fc", "head"}
        <= set(ours.timing().layers)
        <= {"fc", "both", "drop", "head", "(batch)", "(loss)", "(other)"}
    )
    expected, found = ({each.path: each for each in trainer.health()} for trainer in (theirs, ours))
    assert list(found) == list(expected)
    assert [path for path, each in found.items() if each.mean is None] == list(found)[:7]
    for path in ("flat", "fc", "head"):
        figures = (np.array(astuple(each[path])[1:], float) for each in (found, expected))
        np.testing.assert_allclose(*figures, rtol=1e-4)


@pytest.mark.full
def test_on_a_gpu():
    compare(BESIDE_A_TABLE, fake_backend)


@pytest.mark.full
def test_a_gpu_that_computes_wrong_features_is_caught(monkeypatch):
    network, backend = network_of(chain(*backbone(), *head())), fake_backend()
    pull = backend.pull
    monkeypatch.setattr(backend, "pull", lambda memory, host: (pull(memory, host), host.fill(1)))
    with pytest.raises(EngineError, match="does not agree with the reference"):
        after_the_cut(network, examples_for(network), backend)


@pytest.mark.parametrize("device", ["numpy", "cpu"])
def test_a_rows_features_do_not_depend_on_the_rest_of_its_batch(device):
    network = network_of(chain(*backbone(), *head()))
    extractor = FeatureExtractor(network, find_cut(network).prefixes[0], open_backend(device, 1))
    extractor.batch_size, images = 4, examples_for(network).inputs["image"]
    rows = np.arange(len(images))
    (together,), (apart,) = (extractor({"image": images[each]}, each) for each in (rows, rows[1::3]))
    assert together[1::3].tobytes() == apart.tobytes()


def test_no_cut_is_made_where_it_would_be_wrong_or_would_not_pay():
    assert find_cut(network_of(chain(*backbone(), *head())), varying=["image"]) is None
    assert find_cut(network_of(BESIDE_A_TABLE), varying=["table"])
    assert find_cut(network_of(chain(*backbone(), *head())), freeze=["conv", "!inner"]) is None
    assert find_cut(network_of(chain(VECTOR, layer("noise", "Dropout"), *wide("a"), *head()))) is None
    assert find_cut(network_of(chain(VECTOR, *frozen(linear("small", 8)), *head()))) is None
    assert (
        find_cut(network_of(chain(layer("x", "Input", shape=[100]), *frozen(linear("a", 2000)), *head())))
        is None
    )


def test_a_prefix_is_known_by_its_ops_and_weights_alone():
    def digest_of(*layers, change=None):
        network = network_of(chain(*layers))
        if change:
            state = network.named_states()[change]
            state.set_value(state.numpy() + 1e-3)
        (prefix,) = find_cut(network).prefixes
        return prefix.digest

    usual = digest_of(*backbone(), *head())
    assert digest_of(*backbone(), linear("other", 7), change="other.bias") == usual
    averaging = [each | {"type": "AvgPool2d"} if each["name"] == "pool" else each for each in backbone()]
    changed = [digest_of(*backbone(), *head(), change=name) for name in ("conv.weight", "norm.running_var")]
    assert len({usual, digest_of(*averaging, *head()), *changed}) == 4
    assert digest(np.zeros(5000)) != digest(np.eye(1, 5000, 2500)[0])


@pytest.mark.parametrize("is_pooled", [True, False])
def test_texts_lose_their_padding_only_where_their_features_are_the_same_without(is_pooled):
    words = layer("words", "Embedding", num_embeddings=20, embedding_dim=300, padding_idx=0)
    body, mean = frozen(words) + wide("a"), layer("mean", "Mean")
    rest = [mean, *head()] if is_pooled else [linear("trained", 4), mean, *head()]
    network = network_of(chain(layer("text", "Input", shape=[20], dtype="int64"), *body, *rest))
    (prefix,) = find_cut(network).prefixes
    lengths = np.array([3, 20, 9, 8, 1, 17, 16])
    tokens = np.random.default_rng(0).integers(1, 20, (7, 20)) * (np.arange(20) < lengths[:, None])
    extractor, rows = FeatureExtractor(network, prefix, open_backend("numpy", 1)), np.arange(7)
    (features,) = extractor({"text": tokens}, rows)

    weights = network.get_states()
    hidden = np.tanh(weights["words.weight"][tokens] @ weights["a1.weight"].T + weights["a1.bias"])
    expected = hidden @ weights["a3.weight"].T + weights["a3.bias"]
    if is_pooled:
        expected = np.stack([row[:length].mean(0) for row, length in zip(expected, lengths, strict=True)])
    np.testing.assert_allclose(features, expected, atol=1e-5)
    assert list(extractor._plans) == ([8, 16, 20] if is_pooled else [0])
    assert extractor({"text": tokens[2::2]}, rows[2::2])[0].tobytes() == features[2::2].tobytes()
