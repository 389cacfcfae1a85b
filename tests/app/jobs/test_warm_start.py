"""`init_from` goes by the names of classes, categories and columns, and by the content of rows."""

import json
from dataclasses import dataclass

import numpy as np
import pytest

from app.data.classes import with_classes
from app.errors import Refusal
from app.jobs.messages import Assignment
from app.jobs.resolve import ResolvedJob, resolve
from app.jobs.spec import JobSettings
from app.jobs.training_setup import TrainingSetup
from app.jobs.warm_start import Parent
from app.learning.recipe import Recipe
from engine.layers.network import Network
from engine.train import Examples, Predictor
from tests.engine.support.networks import wired
from tests.support.data import chain, layer, linear_model, noisy_model, npz
from tests.support.learning import TEMPLATES, as_stored, table, texts

ROWS = 24
NUMBERS = np.random.default_rng(0).normal(size=ROWS)
INPUT, TOKENS = layer("x", "Input"), layer("x", "Input", dtype="int64")
HEAD = layer("head", "Linear", out_features="$outputs")
HIDDEN = layer("fc", "Linear", out_features=5)


def cycled(*values):
    return [values[row % len(values)] for row in range(ROWS)]


@dataclass
class Started:
    resolved: ResolvedJob
    recipe: Recipe
    network: Network

    def scores(self, dataset):
        preprocessing = self.recipe.preprocessing
        examples = Examples(preprocessing.encode(preprocessing.to_predict(dataset)))
        (scores,) = Predictor(self.network, device="cpu").run(examples, 64).values()
        return scores


@pytest.fixture
def start(tmp_path_factory):
    """Gives a job's network as its worker has it before the first step. With no parent, it is random."""

    def run(graph, dataset, parent=None, *, strict=True, bare=False, loss=None, **data):
        asked = JobSettings(
            data={"dataset_id": 1, "target": "y", "validation": 0, **data}, device="cpu", loss=loss
        )
        weights = parent.network.get_states() if parent else {}
        earlier = parent.recipe.preprocessing if parent and not bare else None
        shapes = {name: each.shape for name, each in weights.items()}
        source = Parent(7, shapes, strict=strict, spellings=parent.recipe.spellings) if parent else None
        resolved = resolve(asked, graph, dataset, earlier, parent=source)
        recipe, folder = as_stored(resolved.recipe), tmp_path_factory.mktemp("job")
        dataset.save(folder)
        network = TrainingSetup(
            Assignment(resolved.settings, graph, recipe, folder, folder, weights, {}), None
        ).network
        if not parent:
            random = np.random.default_rng(1)
            network.set_states(
                {
                    name: random.uniform(0.1, 1, each.shape).astype(each.dtype)
                    for name, each in network.get_states().items()
                }
            )
        return Started(resolved, recipe, network)

    return run


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("graph", "classes"),
    [
        (noisy_model(), ("ant", "Cat", "dog")),
        (noisy_model(), ("ant", "Cat", "dog", "eel")),
        (
            chain(INPUT, HIDDEN, layer("head", "Linear", out_features=3), layer("n", "BatchNorm1d")),
            ("ant", "Cat", "dog"),
        ),
    ],
)
def test_classes_go_by_name_and_new_ones_start_afresh(start, graph, classes):
    old = table(n=NUMBERS, y=cycled("cat", "dog", "fox"))
    parent = start(graph, old)
    child = start(graph, table(n=NUMBERS, y=cycled(*classes)), parent)
    names = child.recipe.preprocessing.targets[next(iter(child.recipe.output_shapes))].classes
    assert_close(child.scores(old)[:, [names.index("Cat"), names.index("dog")]], parent.scores(old)[:, :2])
    ant = child.network.get_states()["head.weight"][names.index("ant")]
    assert not (ant == parent.network.get_states()["head.weight"]).any()
    assert "new classes, which start afresh: `ant`" in child.resolved.warnings[-1]


def test_a_head_with_none_of_its_classes_starts_afresh(start):
    parent = start(noisy_model(), table(n=NUMBERS, y=cycled("a", "b")))
    child = start(noisy_model(), table(n=NUMBERS, y=cycled("c", "d")), parent)
    assert child.resolved.start.report.missing == ["head.weight", "head.bias"]
    assert not (child.network.get_states()["head.weight"] == parent.network.get_states()["head.weight"]).any()


def test_labels_and_the_classes_of_masks_go_by_name(start):
    old = table(n=NUMBERS, y=cycled("b;c", "c", "b"))
    parent = start(noisy_model(), old, task="multilabel")
    child = start(noisy_model(), table(n=NUMBERS, y=cycled("a;c", "b")), parent, task="multilabel")
    assert_close(child.scores(old)[:, 1:], parent.scores(old))

    graph = chain(INPUT, layer("head", "ConvTranspose2d", out_channels="$outputs", kernel_size=1))
    random = np.random.default_rng(0)
    images = random.normal(size=(ROWS, 2, 4, 4))
    old, new = (table(x=images, y=random.choice(levels, (ROWS, 4, 4))) for levels in ([0, 5, 9], [0, 2, 5]))
    parent = start(graph, old)
    assert_close(start(graph, new, parent).scores(old)[:, [0, 2]], parent.scores(old)[:, :2])


def test_one_logit_follows_the_positive_class(start):
    dataset, loss = table(n=NUMBERS, y=cycled("fraud", "ok")), {"type": "BCEWithLogitsLoss"}
    parent = start(noisy_model(), dataset, loss=loss, positive="ok")
    for positive, sign in (("ok", 1), ("fraud", -1)):
        child = start(noisy_model(), dataset, parent, loss=loss, positive=positive)
        assert_close(child.scores(dataset), sign * parent.scores(dataset))


def contracts(*names):
    return table(c=cycled(*names, None), d=cycled("u", "v", None, "v", "u"), n=NUMBERS, y=NUMBERS**2)


def embedded(rows):
    return chain(
        TOKENS, layer("e", "Embedding", num_embeddings=rows, embedding_dim=3), layer("f", "Flatten"), HEAD
    )


FORECAST = {"window": 3, "horizon": 1}


@pytest.mark.parametrize(
    ("graph", "data"),
    [
        (linear_model(), {}),
        (chain(INPUT, layer("norm", "BatchNorm1d"), HIDDEN, HEAD), {}),
        (chain(INPUT, HIDDEN, wired("both", "Concat", ["fc", "x"]), HEAD), {}),
        (TEMPLATES["lstm-forecaster"], FORECAST),
        (TEMPLATES["temporal-cnn"], FORECAST),
        (chain(INPUT, layer("f", "Flatten"), HEAD), FORECAST),
        (embedded("$vocabulary"), {"exclude": ["n"]}),
        (embedded(20), {"exclude": ["n"]}),
    ],
    ids=["linear", "norm", "concat", "lstm", "conv", "window", "tokens", "fixed table"],
)
def test_a_new_category_gets_its_own_slot_and_missing_values_keep_theirs(start, graph, data):
    old = contracts("month", "year")
    parent = start(graph, old, **data)
    child = start(graph, contracts("day", "month", "year"), parent, **data)
    assert_close(child.scores(old), parent.scores(old))
    assert child.resolved.start.report.exact
    blank, new = contracts(None, None, "year"), contracts("day", "day", "year")
    (feed,) = child.recipe.preprocessing.inputs.values()
    assert (feed.encode_rows(blank, blank.rows()) != feed.encode_rows(new, new.rows())).any()


def test_columns_in_another_order_keep_their_weights(start):
    dataset = contracts("month", "year")
    parent = start(linear_model([7]), dataset)
    child = start(linear_model([7]), dataset, parent, inputs={"x": ["n", "d", "c"]})
    assert_close(child.scores(dataset), parent.scores(dataset))


def test_without_strict_a_new_column_leaves_the_others_their_weights(start):
    dataset = contracts("month", "year")
    parent = start(linear_model(), dataset, exclude=["c"])
    with pytest.raises(Refusal, match="does not fit the model exactly"):
        start(noisy_model(), dataset, start(noisy_model(), dataset, exclude=["c"]))
    child = start(linear_model(), dataset, parent, strict=False)
    assert_close(child.network.get_states()["head.weight"][:, 3:], parent.network.get_states()["head.weight"])
    assert "The weights for `c` start afresh" in child.resolved.warnings[-1]


def test_a_model_with_no_room_for_a_new_category_is_refused(start):
    old, new = contracts("month", "year"), contracts("day", "month", "year")
    with pytest.raises(Refusal, match=r"`day`.*fixed `shape`"):
        start(linear_model([7]), new, start(linear_model([7]), old))
    graph = chain(INPUT, layer("p", "Permute", axes=[1, 0]), layer("f", "Flatten"), HEAD)
    with pytest.raises(Refusal, match="could be moved"):
        start(graph, new, start(graph, old, **FORECAST), **FORECAST)


def test_loaded_embeddings_take_only_the_ids_that_they_know(start):
    words = table(t=texts("t", cycled("good film", "bad film")), y=cycled("p", "q"))
    classes = table(t=cycled("a", "b"), y=cycled("p", "q"))
    ids = table(t=np.arange(2 * ROWS).reshape(ROWS, 2), y=cycled("p", "q"))
    graph = chain(
        TOKENS, layer("e", "Embedding", num_embeddings=60, embedding_dim=3), layer("m", "Mean"), HEAD
    )
    parent = start(graph, words)
    for dataset, cause in ((words, "no tokenizer"), (classes, "no list of categories")):
        with pytest.raises(Refusal, match=f"`e.weight` with {cause}.*token ids"):
            start(graph, dataset, parent, bare=True, strict=False)
    with pytest.raises(Refusal, match="another tokenizer"):
        start(graph, words, parent, preprocess={"x": {"tokenizer": "characters"}})
    with pytest.raises(Refusal, match="no tokenizer"):
        start(embedded("$vocabulary"), words, parent, bare=True, strict=False)
    assert start(graph, ids, parent, bare=True).resolved.start.report.exact
    assert_close(start(graph, words, parent).scores(words), parent.scores(words))


def test_a_download_keeps_its_rows_apart_after_its_job_and_dataset_are_gone(api):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(400, 6)).astype(np.float32), np.arange(400) % 2
    model, first = api.model(linear_model()), api.dataset(npz(x=x[:300], y=y[:300]))
    job = api.train(model, first, "y", epochs=1)
    assert [api.evaluate(job["last_checkpoint_id"], first)[key] for key in ("split", "rows")] == [
        "validation",
        30,
    ]
    file = api.download(job["last_checkpoint_id"])
    (seen,) = json.loads(
        json.loads(file[8 : 8 + int.from_bytes(file[:8], "little")])["__metadata__"]["layersmith"]
    )["lineage"]
    assert (seen["learnt"]["bits"], seen["dataset_id"]) == (19, None)
    api.delete(f"/models/{model['id']}?cascade=true")
    api.delete(f"/datasets/{first['id']}")

    imported = api.create("/models/import", files={"file": ("model.safetensors", file)})
    grown, start = api.dataset(npz(x=x[::-1], y=y[::-1])), {"checkpoint": imported["checkpoint"]["id"]}
    assert api.evaluated(api.queue_evaluation(start["checkpoint"], grown))["rows"] == 130
    child = api.train(imported["model"], grown, "y", {"validation": 0.5}, epochs=1, seed=5, init_from=start)
    assert api.evaluate(child["last_checkpoint_id"], grown)["rows"] == 30 + 50


def test_columns_in_another_case_and_order_keep_their_weights_and_scaling(start):
    columns = {"price": 100 + 10 * NUMBERS, "kind": cycled("p", "q"), "age": NUMBERS[::-1], "y": NUMBERS}
    graph, first = chain(INPUT, HIDDEN, HEAD), table(**columns)
    second = table(**{name.upper(): columns[name][:12] for name in reversed(columns)})
    parent = start(graph, first)
    child = start(graph, second, parent, target="Y")
    assert_close(child.scores(second), parent.scores(first)[:12])
    before, after = (each.recipe.preprocessing.targets["head"].scaling for each in (parent, child))
    assert before == after


GERMAN = {"y": {"cat": "Katze"}, "kind": {"month": "zMonat"}}
FRENCH = {"y": {"cat": "chat"}, "kind": {"month": "mois"}}


@pytest.mark.parametrize(("before", "after"), [({}, GERMAN), (GERMAN, {}), (FRENCH, GERMAN)])
def test_classes_that_either_dataset_renamed_keep_their_weights(start, before, after):
    raw = table(kind=cycled("month", "year"), x=NUMBERS, y=cycled("ant", "cat", "dog"))
    graph, first, second = chain(INPUT, HIDDEN, HEAD), with_classes(raw, before), with_classes(raw, after)
    parent = start(graph, first)
    child = start(graph, second, parent)
    assert_close(
        child.scores(second)[:, second["y"].values[:3]], parent.scores(first)[:, first["y"].values[:3]]
    )
    assert not any("afresh" in warning for warning in child.resolved.warnings)


def test_a_class_goes_by_its_name_where_two_files_code_it_differently(start):
    graph, raw = chain(INPUT, HIDDEN, HEAD), table(x=NUMBERS, y=cycled("a", "b", "c"))
    first = with_classes(raw, {"y": {"a": "cat", "b": "dog"}})
    second = with_classes(raw, {"y": {"a": "dog", "b": "cat"}})
    parent = start(graph, first)
    assert_close(start(graph, second, parent).scores(second), parent.scores(first))
