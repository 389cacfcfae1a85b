"""A language model, from a file of prose to the text that it writes, on a real server."""

import json
from itertools import accumulate

import pytest

from engine.document.catalogue import template_graph
from tests.app.api.test_transformer_files import unzipped
from tests.app.exporting.outsider import outsider
from tests.support.client import job_body
from tests.support.prose import story

SMALL = {"width": 32, "depth": 1, "heads": 2}
SHORT = {"preprocess": {"tokens": {"length": 16}}}
FAST = {"args": SMALL, "batch_size": 16, "optimizer": {"type": "Adam", "lr": 0.01}}
GREEDY = {"length": 40, "temperature": 0}


@pytest.fixture(scope="module")
def book(api):
    return api.dataset(("book.txt", story(20_000).encode()))


@pytest.fixture(scope="module")
def gpt(api):
    return api.model(template_graph("gpt"))


@pytest.fixture(scope="module")
def job(api, gpt, book):
    return api.train(gpt, book, "text", SHORT, epochs=4, monitor="val_loss_per_character", **FAST)


def generate(api, ref, **body):
    return api.post(f"/checkpoints/{ref}/generate", body)


def events(response):
    lines = (line.partition(": ")[2] for line in response.iter_lines() if line)
    return ((name, json.loads(data)) for name, data in zip(lines, lines, strict=True))


def test_it_learns_and_shows_a_sample_at_each_epoch(api, book, job):
    assert book["columns"][0]["prose"] and job["data"]["task"] == "language"
    scores = [epoch["val_loss_per_character"] for epoch in api.metrics(job)]
    assert job["best_metrics"]["val_loss_per_character"] == min(scores) < 0.8
    assert job["baseline"]["metrics"]["val_loss_per_character"] > 2.5
    samples = api.get(f"/jobs/{job['id']}/samples")["items"]
    assert [(each["epoch"], len(each["text"])) for each in samples] == [(n, 200) for n in (4, 3, 2, 1)]
    assert api.get(f"/jobs/{job['id']}/samples", epoch=3)["items"] == samples[1:2]
    assert {line["level"] for line in api.get(f"/jobs/{job['id']}/log")["items"]} == {"info"}


def test_it_writes_as_it_predicts(api, job):
    ref = job["best_checkpoint_id"]
    assert generate(api, ref, prompt="The old k", **GREEDY)["text"].startswith("ing ")
    (prediction,) = api.predict(ref, rows=[{"text": "The old k"}])["predictions"]
    assert prediction["token"] == "i" and 0.5 < prediction["probabilities"]["i"] <= 1
    first = generate(api, ref, prompt=story(99), length=300, temperature=1.5)
    assert len(first["text"]) == first["tokens"] == 300 and "only the last 16" in first["warnings"][0]
    again, other = (
        generate(api, ref, prompt=story(99), length=300, temperature=1.5, seed=first["seed"] ^ n)
        for n in (0, 1)
    )
    assert first == again and first["text"] != other["text"]
    assert generate(api, ref, top_k=1, length=40)["text"] == generate(api, ref, **GREEDY)["text"]


def test_a_stream_has_the_same_text(api, job):
    path, body = f"/checkpoints/{job['best_checkpoint_id']}/generate", {"length": 2000, "seed": 1}
    with api.http.stream("POST", path, json=body | {"stream": True}) as response:
        *parts, (name, reply) = events(response)
    assert name == "done" and reply == api.post(path, body) and "é" in reply["text"]
    assert "".join(data["text"] for _, data in parts) == reply["text"]


def test_bad_requests_are_refused(api, job, pet_job, book):
    path = f"/checkpoints/{job['best_checkpoint_id']}"
    assert "10,000 tokens" in api.refusal("POST", f"{path}/generate", {"length": 10_001})
    assert "100,000 characters" in api.refusal("POST", f"{path}/generate", {"prompt": "a" * 100_001})
    assert "temperature" in api.refusal("POST", f"{path}/generate", {"temperature": -1})
    assert "each token" in api.refusal("POST", f"{path}/embed", {"rows": [{"text": "A dog"}]})
    assert "no columns" in api.refusal("POST", f"{path}/importance", {"dataset_id": book["id"]})
    assert "no one answer" in api.post(f"{path}/explain", {"rows": [{"text": "A dog"}]})["warnings"][0]
    for stream in (False, True):
        other = f"/checkpoints/{pet_job['best_checkpoint_id']}/generate"
        assert "Only a language model" in api.refusal("POST", other, {"stream": stream})


def test_tokenizers_are_not_ranked_by_a_score_for_each_token(api, gpt, book):
    space = {"data.preprocess.tokens.tokenizer": ["characters", "subwords"]}
    asked = {"job": job_body(gpt, book, "text", SHORT, **FAST), "space": space, "trials": 2}
    assert "changes what `val_loss` means" in api.refusal("POST", "/sweeps", asked)


def test_an_evaluation_agrees_with_the_job_and_finds_what_is_odd(api, job, book):
    ref = job["best_checkpoint_id"]
    own = api.evaluate(ref, book)
    low, high = own["intervals"]["loss_per_character"]
    assert low < own["metrics"]["loss_per_character"] < high
    assert own["metrics"]["loss_per_character"] == pytest.approx(
        job["best_metrics"]["val_loss_per_character"]
    )

    text = story(2000, 1) + "Qq Ж😀 xzzx jjq. " + story(2000, 2)
    evaluation = api.evaluated(api.queue_evaluation(ref, api.dataset(("new.txt", text.encode()))))
    path = f"/evaluations/{evaluation['id']}"
    passages = api.get(f"{path}/rows", order="dataset", limit=1000)["items"]
    assert "".join(each["actual"] for each in passages) == text
    starts = accumulate((len(each["actual"]) for each in passages[:-1]), initial=0)
    lines = [1 + text.count("\n", 0, start) for start in starts]
    assert [each["origin"]["number"] for each in passages] == lines
    total = sum(token["loss"] for each in passages for token in each["tokens"])
    assert total / len(text) == pytest.approx(evaluation["metrics"]["loss_per_character"], rel=0.02)
    assert set("Ж😀xq") & set(api.get(f"{path}/rows", limit=1)["items"][0]["actual"])
    assert "passage,loss per character" in api.http.get(f"{path}/download").text.splitlines()[0]


@pytest.mark.parametrize("form", ["onnx", pytest.param("pytorch", marks=pytest.mark.full)])
def test_an_export_writes_the_same_text(api, job, tmp_path, form):
    ref = job["best_checkpoint_id"]
    unzipped(api, ref, tmp_path, "pytorch")
    (tmp_path / "model.onnx").write_bytes(api.download(ref, format="onnx"))
    flags = ["--onnx", "model.onnx"] if form == "onnx" else []
    with outsider("tokenizers") as run:
        found = run(tmp_path, *flags, "--prompt", "Zoë p", "--length", "40", "--temperature", "0")
    assert found["text"] == generate(api, ref, prompt="Zoë p", **GREEDY)["text"]


@pytest.mark.full
def test_more_text_is_added_learnt_and_compared(api, gpt, job, book):
    more = {"file": ("more.txt", story(9000, 3).encode())}
    grown = api.imported(api.create(f"/datasets/{book['id']}/append", files=more))
    assert grown["columns"][0]["prose"] and grown["rows"] > book["rows"]
    ref = job["best_checkpoint_id"]
    again = api.finish(
        api.create(f"/checkpoints/{ref}/retrain", {"dataset_id": grown["id"], "from_weights": True})
    )
    assert api.metrics(again)[0]["val_loss_per_character"] < api.metrics(job)[0]["val_loss_per_character"]
    data = {"preprocess": {"tokens": {"length": 16, "tokenizer": "subwords"}}}
    other = api.train(gpt, book, "text", data, epochs=1, **FAST)
    found = api.post(
        f"/checkpoints/{ref}/compare", {"against": other["best_checkpoint_id"], "dataset_id": book["id"]}
    )
    assert list(found["metrics"]) == ["loss_per_character"]
    theirs = found["metrics"]["loss_per_character"]["against"]
    assert theirs == pytest.approx(other["best_metrics"]["val_loss_per_character"])


@pytest.mark.full
def test_a_column_of_names_gives_names(api, gpt):
    names = [a + b + c for a in ("Al", "Bo", "Cé", "Du") for b in "lmnrst" for c in ("a", "ia", "o", "ine")]
    dataset = api.dataset(("names.csv", "\n".join(["name,n", *(f"{x},{len(x)}" for x in names)]).encode()))
    job = api.train(gpt, dataset, "name", {"task": "language"}, epochs=30, **FAST)
    found = generate(api, job["last_checkpoint_id"], prompt="Bo", **GREEDY)
    assert f"Bo{found['text']}" in names and found["tokens"] < 5
    assert api.get(f"/jobs/{job['id']}/samples")["items"][0]["text"].count("\n") > 9


@pytest.mark.full
def test_a_search_takes_the_lowest_loss_per_character_for_the_best(api, gpt, book):
    body = job_body(gpt, book, "text", SHORT, epochs=1, monitor="val_loss_per_character", **FAST)
    sweep = api.swept(api.sweep(body, {"optimizer.lr": [1e-6, 0.01]}, 2, sampler="grid"))
    assert api.get(f"/jobs/{sweep['best_job_id']}")["optimizer"]["lr"] == 0.01
