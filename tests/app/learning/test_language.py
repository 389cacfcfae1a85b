"""Texts become passages that lose no character, and that never let training see what is held out."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from app.data.dataset import Column, Dataset
from app.data.readers import read_files
from app.data.readers.options import ImportOptions
from app.data.uploads import Upload
from app.errors import Refusal
from app.inference.generating import TEXT_FILE, WANTED_FILE, generate
from app.inference.predicting import Model
from app.jobs.messages import Assignment, Commands, Snapshot
from app.jobs.resolve import resolve
from app.jobs.spec import JobSettings
from app.jobs.training_loop import lead
from app.jobs.training_setup import TrainingSetup
from app.learning.features.lossless_tokenizer import LosslessTokenizer
from app.learning.fitting import fit
from app.learning.labelled_data import LabelledData
from app.learning.spec import JobData
from app.learning.writing import Sampling
from app.suggestions.suggesting import SuggestionRequest, suggestion_for
from engine.backends.numpy import NumpyBackend
from engine.document.catalogue import template_graph
from engine.document.signature import ModelSignature
from engine.errors import EngineError
from engine.train import trainer
from engine.train.examples import IGNORE_INDEX
from tests.engine.support.fake_gpu import fake_backend
from tests.support.prose import story

GPT = template_graph("gpt")
# Every word is new, so a passage tells where it is from.
NUMBERED = "".join(
    f"Wörd{n:x} is here{'.' if n % 5 else '。'}{' ' if n % 7 else chr(10) * 2}" for n in range(6000)
)
TOKENIZERS = {units: LosslessTokenizer.fit(units, [story(5000)]) for units in ("characters", "subwords")}


def prose(folder, *texts):
    uploads = [Upload(f"{n}.txt", folder / f"{n}.txt") for n in range(len(texts))]
    for upload, text in zip(uploads, texts, strict=True):
        upload.path.write_bytes(text.encode())
    return read_files(uploads, ImportOptions(prose=True), folder)


def table(texts):
    return Dataset([Column.packed("text", "text", [each.encode() for each in texts])])


def fitted(dataset, lineage=(), seed=0, validation=0.1, **preprocess):
    spec = JobData(
        dataset_id=1, target="text", task="language", validation=validation, preprocess={"tokens": preprocess}
    )
    return fit(dataset, spec, ModelSignature.of(GPT, {}), seed, None, lineage)


def spelt(found, tokens, end=b"|"):
    context = found.preprocessing.targets["head"].context
    return b"".join(context.spellings[each] or end for each in np.ravel(tokens) if each != IGNORE_INDEX)


def targets(found, samples, epoch=0):
    windows = samples.passages.targets(samples.picks, found.preprocessing.inputs["tokens"].shape[0])
    return windows.in_epoch(np.arange(len(samples)), epoch)


@pytest.mark.parametrize("units", TOKENIZERS)
@settings(derandomize=True, database=None, deadline=None)
@given(st.text())
def test_tokens_give_any_text_back(units, text):
    tokenizer, text = TOKENIZERS[units], f"  The cat\r\n\tZoë{text} CAFÉ \n\n"
    assert b"".join(tokenizer.spellings[each] for each in tokenizer.whole([text])[0]).decode() == text


def test_subwords_are_fewer_than_characters():
    (characters,), (subwords,) = (each.whole([story(900, 1)]) for each in TOKENIZERS.values())
    assert len(characters) == len(story(900, 1)) > 3 * len(subwords)


@pytest.mark.parametrize("units", TOKENIZERS)
def test_whole_stretches_are_held_out_and_each_character_is_scored_once(tmp_path, units):
    found = fitted(dataset := prose(tmp_path, NUMBERED), tokenizer=units, length=24)
    held = found.holdout.split(LabelledData(dataset, found.preprocessing.targets.values(), None))[1].rows
    assert len(held) == pytest.approx(len(dataset) / 10, abs=2) and (np.diff(held) > 1).sum() < len(held) / 2
    text, target = "".join(dataset["text"].texts(held)), found.preprocessing.targets["head"]
    encoded = target.encode(found.validation)
    assert spelt(found, encoded).decode() == text
    for row, offset, tokens in zip(
        found.validation.rows, found.validation.passages.offsets, encoded, strict=True
    ):
        own = dataset["text"].content(row)[offset:]
        assert own and (own.startswith(spelt(found, tokens)) or spelt(found, tokens).startswith(own))

    logits = np.random.default_rng(0).normal(size=(len(encoded), *target.shape)).astype(np.float32)
    total = torch.nn.functional.cross_entropy(
        torch.tensor(logits).transpose(1, 2), torch.tensor(encoded), reduction="sum"
    )
    scores = target.score(target.summarize(logits, encoded, found.validation))
    assert scores["loss_per_character"] == pytest.approx(float(total) / len(text), rel=1e-5)

    kept = "".join(
        "\0" if row in held else dataset["text"].texts([row])[0] for row in dataset.rows()
    ).encode()
    epochs = [[spelt(found, each) for each in targets(found, found.training, epoch)] for epoch in range(3)]
    assert all(passage in kept for epoch in epochs for passage in epoch[::7])
    assert len({*epochs[0]} & {*epochs[1]}) < len(epochs[0]) / 10


def test_inputs_are_the_tokens_before_their_targets(tmp_path):
    found = fitted(prose(tmp_path, story(9000)), length=16)
    examples = found.preprocessing.examples(found.training)
    inputs, wanted = (each.in_epoch(np.arange(len(found.training)), 3) for each in examples.columns)
    assert (inputs[:, 1:] == wanted[:, :-1]).all() and len(inputs) == pytest.approx(0.9 * 9000 / 16, rel=0.1)


def test_each_row_of_a_table_is_a_document():
    poems = [f"Poem {n}. " + "la " * (n % 9) for n in range(40)]
    found = fitted(table([*poems, ""]), length=16)
    rows = np.unique(found.validation.rows)
    assert spelt(found, targets(found, found.validation)).decode() == "".join(f"{poems[n]}|" for n in rows)
    for epoch in range(3):
        passages = [spelt(found, each).decode() for each in targets(found, found.training, epoch)]
        assert all(each in f"{poems[row]}|" for each, row in zip(passages, found.training.rows, strict=True))
        lasts = dict(zip(found.training.rows, passages, strict=True)).values()
        assert sum(x.startswith("Poem") for x in passages) == sum(x.endswith("|") for x in lasts) == 36
    assert fitted(table(["emma", "olivia", "ava"] * 2 + list("bcdefg"))).preprocessing.inputs[
        "tokens"
    ].shape == (8,)


def test_each_of_several_files_ends(tmp_path):
    found = fitted(prose(tmp_path, story(900), story(900, 1)), validation=0)
    assert sum(spelt(found, each).endswith(b"|") for each in targets(found, found.training)) == 2


def test_a_later_job_holds_out_nothing_that_was_learnt(tmp_path):
    first = fitted(prose(tmp_path, NUMBERED))
    later = fitted(prose(tmp_path, NUMBERED, story(40_000)), first.lineage, seed=1)
    assert {*first.validation.rows} < {*later.validation.rows}
    assert not {*first.training.rows} & {*later.validation.rows}


def test_a_character_is_written_only_once_it_is_whole(tmp_path):
    writer = fitted(prose(tmp_path, story(5000).replace("\n", "\r\n"))).preprocessing.writer()
    tokens = writer.tokens_of("a😀\nb")
    parts = writer.write(lambda *_, **__: iter([*tokens, writer.end, *tokens]), "", Sampling())
    assert list(parts) == ["a", "", "", "", "😀", "\r", "\n", "b"]
    assert {writer.end, tokens[1]} <= {*writer.banned} and tokens[0] not in writer.banned


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"folds": 3}, "no `folds`"),
        ({"data": {"preprocess": {"tokens": {"tokenizer": "words"}}}}, "`characters` or `subwords`"),
        ({"graph": template_graph("text-average")}, "64×"),
        ({"graph": template_graph("autoencoder")}, "`gpt` template"),
        ({"is_causal": False}, "Set its `is_causal`"),
    ],
)
def test_what_a_language_model_cannot_have_is_refused(tmp_path, settings, cause):
    settings, graph = dict(settings), template_graph("gpt")
    blocks = next(each for each in graph["layers"] if each["name"] == "blocks")
    blocks["config"]["is_causal"] = settings.pop("is_causal", True)
    graph, data = settings.pop("graph", graph), {"dataset_id": 1, **settings.pop("data", {})}
    with pytest.raises((Refusal, EngineError), match=cause):
        resolve(JobSettings(data=data, **settings), graph, prose(tmp_path, story(9000)))


def test_a_head_of_outputs_scores_every_token(tmp_path):
    graph = template_graph("gpt")
    graph["args"]["outputs"], graph["layers"][-1]["config"]["out_features"] = 2, "$outputs"
    job = resolve(JobSettings(data={"dataset_id": 1}), graph, prose(tmp_path, story(9000)))
    assert job.network.output_shapes == {"head": (64, job.recipe.vocabularies["tokens"])}


@pytest.mark.parametrize(
    ("size", "asked", "cause"),
    [(50, {}, "too little text"), (9000, {"task": "classification"}, "No column is left")],
)
def test_what_cannot_be_proposed_is_refused(tmp_path, size, asked, cause):
    with pytest.raises(Refusal, match=cause):
        suggestion_for(prose(tmp_path, story(size)), SuggestionRequest(dataset_id=1, target="text", **asked))


def test_prose_is_proposed_a_model_that_grows_with_it(tmp_path):
    small, large = (
        suggestion_for(prose(tmp_path, story(size)), SuggestionRequest(dataset_id=1))
        for size in (9000, 900_000)
    )
    assert (small.task, small.template, small.job["data"]["target"]) == ("language", "gpt", "text")
    assert small.job["monitor"] == "val_loss_per_character" and small.recommended.backbone == "distilgpt2"
    assert small.graph["args"]["width"] < large.graph["args"]["width"]
    assert small.job["epochs"] > large.job["epochs"]


@pytest.mark.full
@pytest.mark.parametrize("device", ["numpy", "cuda"])
def test_a_job_is_the_same_on_every_backend_and_after_resuming(tmp_path, monkeypatch, device):
    prose(tmp_path, story(2000)).save(tmp_path / "dataset")
    data = {"dataset_id": 1, "preprocess": {"tokens": {"length": 16}}}
    asked = JobSettings(data=data, args={"width": 8, "depth": 1, "heads": 2}, epochs=2, batch_size=128)
    job = resolve(asked, GPT, Dataset.load(tmp_path / "dataset"))

    def epochs(backend, weights, state):
        monkeypatch.setattr(trainer, "open_backend", lambda *_: backend)
        assignment = Assignment(job.settings, GPT, job.recipe, tmp_path / "dataset", tmp_path, weights, state)
        return [
            each for each in lead(TrainingSetup(assignment, None), Commands) if isinstance(each, Snapshot)
        ]

    first, expected = epochs(NumpyBackend(), {}, {})
    (found,) = epochs(fake_backend() if device == "cuda" else NumpyBackend(), first.weights, first.state)
    for name in ("loss", "val_loss_per_character"):
        assert found.metrics[name] == pytest.approx(expected.metrics[name], rel=1e-5)
    assert found.sample[:20] == expected.sample[:20]


def test_writing_stops_when_it_is_no_longer_wanted(tmp_path):
    job = resolve(JobSettings(data={"dataset_id": 1}), GPT, prose(tmp_path, story(2000)))

    def draw(prompt, length, **_):
        for count in range(length):
            if count == 3:
                (tmp_path / WANTED_FILE).unlink()
            yield prompt[0]

    (tmp_path / WANTED_FILE).touch()
    reply = generate(Model(job.recipe, None, SimpleNamespace(tokens=draw)), "é", Sampling(), tmp_path)
    assert reply["text"] == (tmp_path / TEXT_FILE).read_text("utf-8") == "éééé"


def test_a_list_of_names_is_proposed_a_language_model():
    names = table([f"Name{n}" for n in range(60)])
    for asked in ({}, {"target": "text"}):
        assert suggestion_for(names, SuggestionRequest(dataset_id=1, **asked)).task == "language"


@pytest.mark.parametrize("units", TOKENIZERS)
def test_a_last_space_is_warned_of_where_words_begin_with_one(tmp_path, units):
    writer = fitted(prose(tmp_path, story(5000)), tokenizer=units).preprocessing.writer()
    spaced, bare = (writer.reply(prompt, Sampling(), [])["warnings"] for prompt in ("The cat ", "The cat"))
    assert bool(spaced) == (units == "subwords") and not bare
