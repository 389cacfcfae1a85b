"""Runs and times models in onnxruntime."""

import sys
import time
from collections.abc import Iterator, Sequence

import numpy as np
import onnxruntime
from onnx import ModelProto

from app.learning.runtime import Arrays, checked
from app.quantizing.grafting import NetworkPorts
from app.quantizing.quantizer import Feed
from engine.train.ensemble_predictor import MEMBER
from engine.train.examples import Examples

_MIN_ROUNDS, _MAX_ROUNDS = 3, 100
_ENOUGH_SECONDS = 1.0
# Windows counts processor time in steps that are longer than most runs.
_clock = time.perf_counter if sys.platform == "win32" else time.thread_time


def open_session(model: ModelProto, threads: int | None) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or 0
    # Two sessions take turns, and the threads of one would spin while the other works.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def _batches(examples: Examples, size: int) -> Iterator[Examples]:
    rows, inputs = examples.row_numbers(), Examples(examples.inputs)
    return (inputs.take(rows[start : start + size]) for start in range(0, len(rows), size))


class NetworkSession:
    """Runs the network of an `onnx-raw` model on encoded samples, each by its `MEMBER` if it names one."""

    def __init__(self, model: ModelProto, ports: NetworkPorts, batch_size: int, threads: int | None) -> None:
        self._session = open_session(ports.network_of(model), threads)
        self._ports, self._batch_size = ports, batch_size

    def __call__(self, examples: Examples) -> Arrays:
        runs = [self._run(batch) for batch in _batches(examples, self._batch_size)]
        return checked(examples, {name: np.concatenate([each[name] for each in runs]) for name in runs[0]})

    def _run(self, batch: Examples) -> Arrays:
        names = [each.name for each in self._session.get_outputs()]
        found = dict(zip(names, self._session.run(names, self._ports.feed(batch.inputs)), strict=True))
        if (members := batch.inputs.get(MEMBER)) is None:
            return {name: found[value] for name, value in self._ports.outputs.items()}
        return {
            name: np.stack([found[value] for value in values])[np.asarray(members), np.arange(len(members))]
            for name, values in self._ports.members.items()
        }


def seconds_for(models: Sequence[ModelProto], feeds: Sequence[Feed]) -> list[float]:
    """Returns the least processor time that each model takes for all the feeds, on one thread.

    The models take turns, so whatever else the machine does slows them alike.
    """
    sessions, rounds = [open_session(each, 1) for each in models], list[list[float]]()
    while len(rounds) < _MIN_ROUNDS or (len(rounds) < _MAX_ROUNDS and np.sum(rounds) < _ENOUGH_SECONDS):
        rounds.append([_timed(each, feeds) for each in sessions])
    return [float(each) for each in np.min(rounds, axis=0)]


def _timed(session: onnxruntime.InferenceSession, feeds: Sequence[Feed]) -> float:
    start = _clock()
    for feed in feeds:
        session.run(None, feed)
    return _clock() - start
