"""That the benchmark compares like with like, and keeps its clock right. No speed is judged here."""

from dataclasses import replace
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
import torch
import typer

from benchmarks.cpu import jobs
from benchmarks.cpu.__main__ import SUITES, chosen
from benchmarks.cpu.cases import CASES
from benchmarks.peer import Peer, exported_module


@pytest.mark.parametrize("name", ["siamese", "temporal-cnn", "channels-3", "u-net"])
def test_both_sides_take_the_same_steps(name):
    case = replace(CASES[name], batch_size=2)
    network = case.network()
    inputs, targets = case.data(network, 2)
    peer = Peer(exported_module(case.graph, case.binding), list(inputs.values()), targets, 2)
    trainer = case.trainer(1, "numpy")
    ours = [trainer.advance(1).loss for _ in range(2)]
    assert [peer.train_epoch() for _ in ours] == pytest.approx(ours, rel=1e-3)


def test_pytorch_can_run_every_workload():
    for case in CASES.values():
        network = case.network()
        inputs, _ = case.data(network, 2)
        outputs = exported_module(case.graph, case.binding)(*map(torch.from_numpy, inputs.values()))
        assert outputs.shape == (2, *network.output_shape())


def test_a_job_s_clock_leaves_out_its_start_and_the_turns_of_others(monkeypatch):
    now = [1000.0]

    def sleep(seconds):
        now[0] += seconds

    def get(path, offset=None, limit=None):
        # Epochs of 10 steps end every 2 s, around a stop from about 1005 to 1105.
        ends = [end for end in (1005, 1107, 1109, 1111) if end <= now[0]][offset:]
        lines = [{"message": "Epoch 1", "time": datetime.fromtimestamp(end, UTC).isoformat()} for end in ends]
        return {"status": "running", "step": 1, "worker_pid": None, "steps_per_epoch": 10, "items": lines}

    clock = SimpleNamespace(sleep=sleep, time=lambda: now[0], perf_counter=lambda: now[0])
    monkeypatch.setattr(jobs, "time", clock)
    monkeypatch.setattr(jobs, "os", SimpleNamespace(kill=lambda *_: None))
    job = jobs.Job(SimpleNamespace(create=lambda *_: {"id": 1}, get=get), {})
    job.train_for(0)
    with job.stopped():
        sleep(100)
    assert (job.train_for(5), job.train_for(0)) == pytest.approx((0.2, 0.2))


def test_words_choose_suites_and_workloads():
    assert list(chosen([])) == list(SUITES)
    assert chosen(["avx2", "lenet"]) == {"avx2": ["lenet"]}
    assert chosen(["lenet", "cnn"]) == {"models": ["cnn"], "cliffs": ["lenet"]}
    with pytest.raises(typer.BadParameter, match="Did you mean `cliffs`"):
        chosen(["clifs"])
