"""Training on data that streams to the device, against the same data kept there."""

from collections import Counter
from collections.abc import Callable, Mapping
from unittest.mock import patch

import numpy as np

from benchmarks.gpu.cases import Case, padded_examples
from benchmarks.gpu.runner import Result
from engine.backends.base import Backend, Memory, Pipe
from engine.backends.numpy import NumpyBackend
from engine.checks import Disagreement
from engine.checks.comparison import require_identical, require_no_fallback
from engine.errors import EngineError
from engine.kernels.dtypes import Array
from engine.train import Examples, Trainer, make_optimizer
from engine.train.examples import Values
from engine.train.step import Objective
from engine.train.streaming import PART_BYTES, row_bytes

EPOCHS = 2
MAX_ROOM = 2**33  # bytes; no model here needs that, so a refusal has another cause
MAX_STEPS_PER_PART = 64  # A part of the usual size holds a thousand batches of tokens, which take minutes.
MIN_PARTS = 4  # of an epoch, so that each half of the table is filled again while steps read the other


def check_streaming(case: Case, new_backend: Callable[[], Backend]) -> Result:
    """Trains with little free memory and with all of it. Losses, weights and moments must be identical."""
    streamed, examples, objective = _streamed_run(case, new_backend)
    ours = streamed.train()
    if streamed.parts < EPOCHS * MIN_PARTS:
        raise Disagreement(f"The data did not stream: {streamed.parts} parts were sent in {EPOCHS} epochs.")
    resident = _Run(case, examples, objective, new_backend())
    expected = resident.train()
    if resident.parts:
        raise Disagreement("The data streamed even with all the free memory, so there is nothing to compare.")
    require_identical(ours, expected)
    return {"steps": len(ours["the loss"]), "parts": streamed.parts, "identical": len(expected)}


class _Run:
    """A trainer, with a count of the parts of the data that go through each of its backend's pipes."""

    def __init__(self, case: Case, examples: Examples, objective: Objective, backend: Backend) -> None:
        self._backend, self._open_pipe, self._sent = backend, backend.pipe, Counter[int]()
        network, adam = case.network(), make_optimizer({"type": "Adam"})
        self.trainer = Trainer(
            network, examples, loss=objective, optimizer=adam, batch_size=case.batch_size, device=backend
        )

    @property
    def parts(self) -> int:
        return min(self._sent.values(), default=0)

    def train(self) -> dict[str, Array]:
        """Returns all that training changed."""
        trainer = self.trainer
        # As in a job, the host runs ahead of the device, so a copy that does not wait overtakes a step.
        with patch.object(self._backend, "pipe", self._counting_pipe):
            waits = [trainer.start(trainer.steps_per_epoch) for _ in range(EPOCHS)]
        losses = np.concatenate([wait().losses for wait in waits])
        require_no_fallback(self._backend)
        return {"the loss": losses} | trainer.weights() | trainer.state()

    def _counting_pipe(self, memory: Memory) -> Pipe:
        pipe = self._open_pipe(memory)

        def send(half: int, fill: Callable[[Array], None]) -> None:
            self._sent[id(pipe)] += 1
            pipe(half, fill)

        return send


def _streamed_run(case: Case, new_backend: Callable[[], Backend]) -> tuple[_Run, Examples, Objective]:
    """Doubles the free memory that a backend claims until a trainer accepts it. Returns the data too."""
    backend, network = new_backend(), case.network()
    batch, objective = padded_examples(network, case.batch_size)
    plan = _Run(case, batch, objective, NumpyBackend(backend.target)).trainer.plan(case.batch_size)
    room, free = plan.arena_bytes + sum(buffer.nbytes for buffer in plan.externals), backend.free_bytes()
    batch_bytes = row_bytes(batch) * case.batch_size
    part_bytes = min(PART_BYTES, MAX_STEPS_PER_PART * batch_bytes)
    while True:
        room *= 2
        batches = MIN_PARTS * max(1, min(part_bytes, room // 2) // batch_bytes)
        examples, _ = padded_examples(network, batches * case.batch_size + case.batch_size // 2)
        try:
            with (
                patch.object(backend, "free_bytes", return_value=min(room, free)),
                patch("engine.train.streaming.PART_BYTES", part_bytes),
            ):
                return _Run(case, _larger_than(room, examples), objective, backend), examples, objective
        except EngineError:
            if room >= min(free, MAX_ROOM):
                raise


def _larger_than(room: int, examples: Examples) -> Examples:
    """Returns the same rows in tables that do not fit. The other rows are never written, so cost nothing."""
    rows = examples.row_numbers()
    length = max(len(rows), room // row_bytes(examples) + 1)

    def extended(sources: Mapping[str, Values]) -> dict[str, Array]:
        tables = {name: np.zeros((length, *each.shape[1:]), each.dtype) for name, each in sources.items()}
        for name, table in tables.items():
            table[rows] = sources[name][rows]
        return tables

    return Examples(extended(examples.inputs), extended(examples.targets), rows)
