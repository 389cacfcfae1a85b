"""Explanations, against whole predictions of changed raw rows, and against PyTorch."""

import base64
import io
import json

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.metrics import accuracy_score, log_loss, root_mean_squared_error

from app.errors import Refusal
from app.inference.explaining import columns, importance, words
from app.inference.explaining.importance import ImportanceRequest, measure_importance
from app.inference.explaining.sample import ExplainRequest, explain_sample
from app.inference.predicting import Model
from app.jobs.resolve import resolve
from app.jobs.spec import JobSettings
from app.learning.labelled_data import LabelledData
from engine.backends import open_backend
from engine.train import Predictor
from tests.engine.support.twin import twin_of
from tests.support.data import assert_within, chain, layer, linear_model, noisy_model
from tests.support.learning import Trained, everything, image_column, image_file, shapes, table, texts

HEAD = layer("head", "Linear", out_features="$outputs")
CONV = layer("conv", "Conv2d", out_channels=4, kernel_size=3, padding=1)
FLAT = layer("flat", "Flatten")
REVIEWS = [
    "good fun, walking",
    "bad and dull talking",
    "good walked fun",
    "dull, bad talked",
    "looking good",
] * 6


def untrained(graph, dataset, **data):
    resolved = resolve(JobSettings(data={"dataset_id": 1, **data}, device="cpu"), graph, dataset)
    resolved.network.initialize(0)
    return Trained({}, Model(resolved.recipe, Predictor(resolved.network, open_backend("numpy"))), {}, {})


def explained(run, dataset=None, **asked):
    found = explain_sample(run.model, ExplainRequest(dataset_id=1, **asked), dataset)
    return json.loads(json.dumps(found, allow_nan=False, default=np.ndarray.tolist))


def by_column(found, key="attribution"):
    return {each["column"]: each[key] for each in found["columns"]}


def log_odds(prediction, label):
    return np.log(prediction["probabilities"][label] / (1 - prediction["probabilities"][label]))


def as_table(rows):
    return table(**{name: [row[name] for row in rows] for name in rows[0]})


@pytest.fixture(scope="module")
def animals():
    random = np.random.default_rng(0)
    return [
        {
            "colour": ("red", "grey", "black", "white")[n % 4],
            "size": None if n % 7 == 0 else random.normal(n % 3),
            "age": random.normal(),
            "kind": "abc"[n % 3],
            "price": random.normal(50, 9),
        }
        for n in range(30)
    ]


def commands(rows, repeats, seed):
    random = np.random.RandomState(seed)
    return [random.permutation(rows) for _ in range(repeats)]


def test_importance_is_that_of_shuffled_raw_columns_for_each_head(animals, tmp_path):
    heads = [HEAD | {"name": name, "inputs": ["drop"]} for name in ("which", "cost")]
    graph = chain(*noisy_model()["layers"][:-1], *heads) | {"outputs": ["which", "cost"]}
    run = untrained(
        graph, as_table(animals), targets={"which": {"target": "kind"}, "cost": {"target": "price"}}
    )
    found = measure_importance(
        run.model, everything(as_table(animals)), ImportanceRequest(dataset_id=1, repeats=3, seed=5), tmp_path
    )

    def scores(rows):
        kinds, predicted = [row["kind"] for row in rows], run.predict(rows)
        return np.array(
            [
                -accuracy_score(kinds, [each["which"]["label"] for each in predicted]),
                log_loss(kinds, [list(each["which"]["probabilities"].values()) for each in predicted]),
                root_mean_squared_error(
                    [row["price"] for row in rows], [each["cost"]["value"] for each in predicted]
                ),
            ]
        )

    ours = by_column(found, "importance")
    assert ours.keys() == {"colour", "size", "age"}
    assert np.diff([each["loss"]["mean"] for each in ours.values()]).max() < 0
    for name, harm in ours.items():
        tables = (
            [row | {name: animals[other][name]} for row, other in zip(animals, order, strict=True)]
            for order in commands(30, 3, 5)
        )
        changes = [scores(rows) - scores(animals) for rows in tables]
        for key, theirs in {"mean": np.mean(changes, 0), "std": np.std(changes, 0)}.items():
            metrics = ("which.accuracy", "which.loss", "cost.rmse")
            assert [harm[metric][key] for metric in metrics] == pytest.approx(theirs, abs=1e-5)


def test_importance_draws_fewer_rows_for_more_work_and_refuses_too_much(animals, tmp_path, monkeypatch):
    dataset = as_table(animals * 10)
    run = untrained(linear_model(), dataset, target="kind")

    def measured(**asked):
        return measure_importance(
            run.model, everything(dataset), ImportanceRequest(dataset_id=1, **asked), tmp_path
        )

    monkeypatch.setattr(importance, "_USUAL_WORK", 10**7)
    monkeypatch.setattr(importance, "_MAX_WORK", 5 * 10**7)
    assert 300 > measured(repeats=1)["rows"] > measured(repeats=2)["rows"] == 64
    assert measured(max_rows=20) == measured(max_rows=20) != measured(max_rows=20, seed=1)
    with pytest.raises(Refusal, match="Lower `repeats`, or set `max_rows` to 117 or less"):
        measured(max_rows=300)


def test_a_forecast_swaps_whole_windows_and_their_scale_with_them(tmp_path):
    random = np.random.default_rng(0)
    rows = [{"sales": 3.0 * n + random.normal(), "rain": random.normal()} for n in range(30)]
    dataset = as_table(rows)
    run = untrained(chain(layer("x", "Input"), FLAT, HEAD), dataset, target="sales", window=3, horizon=2)
    preprocessing = run.model.preprocessing(None)
    assert preprocessing.targets["head"].by_window

    def forecast(start, donor, name):
        history = [rows[start + n] | {name: rows[donor + n][name]} for n in range(3)]
        return np.array(run.predict(history)[0]["value"])

    def rmse(order, name):
        truth = [[row["sales"] for row in rows[start + 3 : start + 5]] for start in range(26)]
        return np.sqrt(np.mean(np.subtract([forecast(*each, name) for each in enumerate(order)], truth) ** 2))

    pool = LabelledData(dataset, preprocessing.targets.values(), preprocessing.timeline).of(None)[2:]
    ours = by_column(
        measure_importance(run.model, pool, ImportanceRequest(dataset_id=1, repeats=1), tmp_path),
        "importance",
    )
    found = explained(run, dataset, row=6, label="sales +2")
    assert found == explained(run, dataset, rows=rows[:7], label="sales +2")
    for name in ("sales", "rain"):
        harm = rmse(*commands(26, 1, 0), name) - rmse(range(26), name)
        assert ours[name]["rmse"]["mean"] == pytest.approx(harm, abs=1e-4)
        fall = forecast(4, 4, name) - np.mean([forecast(4, donor, name) for donor in range(28)], 0)
        assert by_column(found)[name] == pytest.approx(fall[1], abs=1e-4)
    assert "is padded" in explained(run, dataset, rows=rows[:2])["warnings"][0]


@pytest.mark.parametrize(
    ("data", "label", "score"),
    [
        ({"target": "kind"}, "b", lambda each: log_odds(each, "b")),
        ({"target": "colour", "task": "multilabel"}, "red", lambda each: log_odds(each, "red")),
        ({"target": "price"}, None, lambda each: each["value"]),
        ({"task": "reconstruction"}, None, lambda each: each["error"]),
    ],
    ids=["classification", "multilabel", "regression", "reconstruction"],
)
def test_a_cell_is_compared_with_those_of_other_rows(animals, data, label, score):
    run, row = untrained(noisy_model(), as_table(animals), **data), animals[1]
    found = by_column(explained(run, as_table(animals), rows=[row], label=label))
    assert len(found) >= 4
    for name, ours in found.items():
        own, *others = map(score, run.predict([row, *(row | {name: other[name]} for other in animals)]))
        assert ours == pytest.approx(own - np.mean(others), abs=1e-4)
    assert "Name a dataset" in explained(run, rows=[row])["warnings"][0]


@pytest.mark.parametrize(
    "data",
    [
        {"target": "kind"},
        {"target": "kind", "task": "multilabel"},
        {"target": "x0"},
        {"target": "x0", "window": 3, "horizon": 2},
        {"task": "reconstruction"},
    ],
    ids=["classification", "multilabel", "regression", "forecasting", "reconstruction"],
)
def test_of_many_columns_the_chief_are_swapped_and_the_rest_come_close_to_that(data, monkeypatch):
    random = np.random.default_rng(0)
    numbers = {f"x{n}": random.normal(size=10) for n in range(150)}
    dataset = table(**numbers, kind=list("abcabcabca"))
    graph = chain(
        layer("x", "Input"), FLAT, layer("fc", "Linear", out_features=8), layer("bend", "Tanh"), HEAD
    )
    run = untrained(graph, dataset, **data, validation=0)
    monkeypatch.setattr(columns, "_MAX_WORK", 0)
    swapped = by_column(explained(run, dataset, row=5))
    monkeypatch.setattr(columns, "MIN_SWAPPED", 20)
    found = explained(run, dataset, row=5)
    assert "the 20 that matter most were swapped" in found["warnings"][-1]
    ours = by_column(found)
    assert ours.keys() == swapped.keys()
    for name in list(swapped)[:5]:
        assert ours[name] == pytest.approx(swapped[name], abs=1e-6)
    rest = list(swapped)[20:]
    assert_within([ours[name] for name in rest], [swapped[name] for name in rest], 0.15)


def test_tokens_have_no_gradient_so_those_that_are_not_swapped_are_named(monkeypatch):
    dataset = table(**{name: list("abab") for name in "pqr"}, y=[1.5, 2.5, 3, 4])
    embed = layer("embed", "Embedding", num_embeddings="$vocabulary", embedding_dim=4)
    run = untrained(chain(layer("x", "Input", dtype="int64"), embed, FLAT, HEAD), dataset, target="y")
    monkeypatch.setattr(columns, "_MAX_WORK", 0)
    monkeypatch.setattr(columns, "MIN_SWAPPED", 2)
    found = explained(run, dataset, row=0)
    assert by_column(found).keys() == {"p", "q"}
    assert "`r` are left out" in found["warnings"][-1]


def reviews():
    return table(text=texts("text", REVIEWS), mood=["up" if "good" in text else "down" for text in REVIEWS])


def test_a_word_is_left_out_with_all_its_tokens_as_in_pytorch(monkeypatch):
    graph = chain(
        layer("x", "Input", dtype="int64", shape=[5]),
        layer("embed", "Embedding", num_embeddings="$vocabulary", embedding_dim=4),
        FLAT,
        layer("head", "Linear", out_features=1),
    )
    run, text = (
        untrained(graph, reviews(), target="mood", positive="up"),
        "GOOD,  funing\ndulling fun bad dull",
    )
    tokenizer = next(run.model.preprocessing(None).features()).tokenizer
    word_tokens = [tokenizer.encode(word) for word in ("good", ",", "funing", "dulling")]
    assert list(map(len, word_tokens)) == [1, 1, 2, 2]
    twin = twin_of(run.model.predictor.network)

    def logit(left_out):
        tokens = [token for n, word in enumerate(word_tokens) if n != left_out for token in word]
        return twin(torch.tensor([(tokens + [0] * 5)[:5]])).item()

    for label, sign in (("up", 1), ("down", -1)):
        (found,) = explained(run, rows=[{"text": text}], label=label)["texts"]
        assert "".join(word["text"] + word["after"] for word in found["words"]) == text
        theirs = [sign * (logit(None) - logit(n)) for n in range(4)] + [None] * 3
        assert [word["attribution"] for word in found["words"]] == pytest.approx(theirs, abs=1e-5)
    assert explained(run, rows=[{"text": None}])["texts"] == [{"column": "text", "words": []}]
    monkeypatch.setattr(words, "MAX_WORDS", 2)
    assert "first 2 words" in explained(run, rows=[{"text": text}])["warnings"][-1]


def test_a_flagged_word_is_worth_its_weight_however_often_it_comes():
    run = untrained(linear_model(), reviews(), target="mood")
    known = next(run.model.preprocessing(None).features()).words
    down, up = run.model.predictor.network.get_states()["head.weight"][:, known.index("good")]
    (found,) = explained(run, rows=[{"text": "Good zebra good"}], label="up")["texts"]
    assert [word["attribution"] for word in found["words"]] == pytest.approx(
        [up - down, None, up - down], abs=1e-5
    )


@pytest.fixture(scope="module")
def photos():
    files = [image_file(image) for image, _ in shapes(12, 12)]
    return table(photo=image_column("photo", files, (3, 12, 12)), age=np.arange(12.0), kind=list("abc") * 4)


def test_an_image_beside_a_table_gets_grad_cam_of_what_the_model_saw(photos):
    graph = chain(
        layer("facts", "Input"),
        layer("image", "Input", shape=[3, 8, 8]),
        CONV,
        FLAT,
        layer("both", "Concat") | {"inputs": ["flat", "facts"]},
        HEAD,
    )
    run = untrained(graph, photos, target="kind", inputs={"image": ["photo"], "facts": ["age"]})
    found = explained(run, photos, row=3, layers=["image", "conv"])
    raw = {"photo": {"base64": base64.b64encode(photos["photo"].content(3)).decode()}, "age": 3}
    assert found == explained(run, photos, rows=[raw], layers=["image", "conv"])
    assert found["label"] == found["prediction"]["label"]
    assert by_column(found).keys() == {"photo", "age"}
    seen = Image.open(io.BytesIO(base64.b64decode(found["pictures"][0]["picture"])))
    assert (
        np.corrcoef(np.asarray(seen)[..., 0].ravel(), np.ravel(found["activations"]["image"][0]))[0, 1]
        > 0.999
    )
    # With one dense layer after it, a map's gradient is that layer's weights.
    weights = run.model.predictor.network.get_states()["head.weight"][:, :-1].reshape(3, 4, 64).mean(2)
    for label, by_map in zip("abc", weights, strict=True):
        heat = np.tensordot(by_map, found["activations"]["conv"], 1).clip(0)
        (ours,) = explained(run, photos, row=3, label=label)["pictures"]
        np.testing.assert_allclose(ours["heat"], heat / heat.max(), 0, 1e-4)
    with pytest.raises(Refusal, match=r"cannot draw `flat`.* Choose one of `conv`"):
        explained(run, photos, row=3, layer="flat")


def test_a_model_that_grad_cam_cannot_explain_is_told_why(photos):
    masks = np.stack([mask for _, mask in shapes(12, 12)])
    same = layer("head", "Conv2d", out_channels=3, kernel_size=1)
    for layers, others, data, reason in (
        ([FLAT, HEAD], {"kind": photos["kind"]}, {"target": "kind"}, "keeps the rows and columns of `photo`"),
        ([CONV, same], {}, {"task": "reconstruction"}, "a reconstruction has neither"),
        ([CONV, same], {"mask": masks}, {"target": "mask"}, "A mask already shows where"),
    ):
        dataset = table(photo=photos["photo"], **others)
        found = explained(untrained(chain(layer("x", "Input"), *layers), dataset, **data), dataset, row=0)
        assert not found["pictures"]
        assert reason in found["warnings"][0]
