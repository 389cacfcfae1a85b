"""Layers that a document freezes: what they cost, and how they are stored."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest

from app.data.dataset import Column, Dataset
from app.jobs.messages import Assignment, Commands, Snapshot
from app.jobs.resolve import resolve
from app.jobs.spec import JobSettings
from app.jobs.worker import train
from app.pretrained.backbones import BACKBONES
from engine.document import setup
from engine.errors import EngineError
from engine.train import Examples, Trainer, check_trainable, make_loss, make_optimizer
from engine.train.freezing import frozen_names
from tests.support.data import chain, layer, noisy_model
from tests.support.hub import SMALL

LOSS = make_loss({"type": "CrossEntropyLoss"})


def freezing(graph, *names):
    return graph | {"layers": [each | {"frozen": each["name"] in names} for each in graph["layers"]]}


@pytest.mark.parametrize(
    ("frozen", "trained"),
    [(("layer4",), {"fc"}), ((), {"layer4", "pool", "fc"})],
    ids=["the head", "the last stage too"],
)
def test_the_plan_has_no_backward_pass_before_the_first_layer_that_trains(frozen, trained):
    graph = freezing(
        BACKBONES[SMALL].with_new_head(64), "conv1", "bn1", "layer1", "layer2", "layer3", *frozen
    )
    examples = Examples({"image": np.zeros((2, 3, 64, 64), np.float32)}, {"fc": np.arange(2)})
    optimizer = make_optimizer({"type": "Adam"})
    trainer = Trainer(setup(graph).network, examples, loss=LOSS, optimizer=optimizer, device="numpy")
    labels = [kernel.label.split("/") for kernel in trainer.plan(2).kernels]
    owners = {parts[0].partition(".")[0] for parts in labels if {"grad", "update"} & set(parts)} - {"(loss)"}
    assert trained - {"pool"} <= owners <= trained
    assert any(parts[0].startswith("layer1.") for parts in labels)


def test_a_frozen_layer_holds_all_that_is_in_it_or_shared_with_it_and_a_job_may_except_some():
    unit = {"layers": [layer("x", "Input"), layer("fc", "Linear", out_features=3, bias=False)]}
    graph = chain(
        layer("x", "Input", shape=[3]),
        layer("body", "Unit") | {"repeat": 2},
        layer("owner", "Unit"),
        layer("twin", "Unit") | {"share": "owner"},
        layer("head", "Unit"),
    ) | {"blocks": {"Unit": unit}}
    network = setup(freezing(graph, "body", "twin")).network
    assert frozen_names(network, []) == {"body.0.fc.weight", "body.1.fc.weight", "owner.fc.weight"}
    assert frozen_names(network, ["head", "!body"]) == {"owner.fc.weight", "head.fc.weight"}
    everywhere = setup(graph | {"blocks": {"Unit": freezing(unit, "fc")}}).network
    with pytest.raises(EngineError, match="Every layer with weights is frozen"):
        check_trainable(everywhere, LOSS, rows=4, batch_size=4)
    (problem,) = setup(chain(layer("x", "Input", shape=[3]) | {"frozen": "yes"})).report.problems
    assert "must be true or false" in problem.message


@pytest.mark.parametrize(("freeze", "trained"), [("!norm", {"norm", "head"}), ("!head", {"head"})])
def test_a_lone_exception_from_the_frozen_layers_leaves_the_head_to_train(freeze, trained):
    values = np.random.default_rng(0).standard_normal(30)
    dataset = Dataset([Column("a", "number", values), Column("y", "number", values * 2)])
    asked = JobSettings(data={"dataset_id": 1, "target": "y"}, freeze=[freeze])
    job = resolve(asked, freezing(noisy_model(), "fc", "norm"), dataset)
    learnt = job.network.named_states().keys() - frozen_names(job.network, job.settings.freeze)
    assert {name.partition(".")[0] for name in learnt} == trained


def test_a_worker_sends_frozen_tensors_once(tmp_path, monkeypatch):
    values = np.random.default_rng(0).standard_normal(30)
    dataset = Dataset([Column("a", "number", values), Column("y", "number", values * 2)])
    monkeypatch.setattr(Dataset, "load", lambda _: dataset)
    graph = freezing(noisy_model(), "fc", "norm")
    resolved = resolve(
        JobSettings(data={"dataset_id": 1, "target": "y"}, epochs=3, device="cpu"), graph, dataset
    )
    events = train(
        Assignment(resolved.settings, graph, resolved.recipe, tmp_path, tmp_path, {}, {}), Commands
    )
    first, *later = (list(each.weights) for each in events if isinstance(each, Snapshot))
    assert first == list(resolved.network.named_states())
    assert later == [["head.weight", "head.bias"]] * 2


def test_frozen_tensors_are_stored_once_for_every_checkpoint_that_has_them(server, api, noisy, points):
    start = api.train(noisy, points, "y", epochs=1)["last_checkpoint_id"]
    model = api.model(freezing(noisy_model(), "fc", "norm"))
    optimizer = {"type": "AdamW", "weight_decay": 0.5}
    job = api.train(model, points, "y", epochs=3, optimizer=optimizer, init_from={"checkpoint": start})
    assert not any("never learnt" in warning for warning in job["warnings"])

    def chunks_of(checkpoint):
        query = """SELECT name, chunks.rowid FROM tensors JOIN tensor_chunks ON tensor_id = tensors.id
            JOIN chunks USING (hash) WHERE checkpoint_id = ? AND part = 'weights' ORDER BY tensors.id"""
        with closing(sqlite3.connect(server.data_dir / "layersmith.db")) as database:
            return dict(database.execute(query, [checkpoint]))

    before, after = chunks_of(start), chunks_of(job["last_checkpoint_id"])
    assert list(before) == list(after)
    assert [name for name in after if after[name] != before[name]] == ["head.weight", "head.bias"]
    frozen = api.weights(start)["fc.weight"]
    api.delete(f"/checkpoints/{start}")
    np.testing.assert_array_equal(api.weights(job["last_checkpoint_id"])["fc.weight"], frozen)

    unloaded = api.submit(model, points, "y", epochs=1)
    assert "never learnt: `fc.weight`, `fc.bias`, `norm.weight`, `norm.bias`" in unloaded["warnings"][-1]
    api.finish(unloaded)
