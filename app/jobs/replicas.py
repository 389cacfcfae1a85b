"""A worker's side of training with others. Rank 0 leads: it alone validates, saves and reports."""

import struct
import time
from collections.abc import Callable, Generator, Iterator

import safetensors.numpy

from app.jobs.messages import Assignment, Listening, Noted, Orders, Post
from app.jobs.training_setup import TrainingSetup
from engine.backends.mesh import Mesh, listen
from engine.train import Trainer

_SECONDS_BETWEEN_LOOKS = 0.01
_STEPS_BETWEEN_ORDERS = 16
_VERDICT = struct.Struct("<d?")


def meet(post: Post, host: str, orders: Callable[[], Orders]) -> Generator[Listening, None, Mesh]:
    listener = listen(host)
    yield Listening((host, listener.getsockname()[1]))
    while not (addresses := orders().replicas):
        time.sleep(_SECONDS_BETWEEN_LOOKS)
    return Mesh(post.rank, addresses, listener, post.secret)


def hand_out(mesh: Mesh, trainer: Trainer) -> None:
    """The server sends a checkpoint once, and the leader passes it on."""
    for arrays in (trainer.weights(), trainer.state()):
        mesh.broadcast(safetensors.numpy.save(arrays))


def announce(mesh: Mesh, monitored: float, higher_is_better: bool) -> None:
    """After an epoch, since a plateau schedule must turn alike in every replica."""
    mesh.broadcast(_VERDICT.pack(monitored, higher_is_better))


def follow(assignment: Assignment, orders: Callable[[], Orders], mesh: Mesh) -> Iterator[Noted]:
    """It needs no word of when to step or stop: each step waits for the leader's gradients."""
    setup, threads = TrainingSetup(assignment, mesh), orders().threads
    trainer, notes_sent = setup.new_trainer(threads), 0
    setup.network.set_states(safetensors.numpy.load(mesh.broadcast()))
    trainer.restore(safetensors.numpy.load(mesh.broadcast()))
    while trainer.epoch < assignment.spec["epochs"]:
        if (wanted := orders().threads) != threads and not trainer.runs_ahead:
            trainer, threads = setup.moved(trainer, wanted), wanted
        if trainer.advance(_STEPS_BETWEEN_ORDERS).epoch_finished:
            trainer.observe(*_VERDICT.unpack(mesh.broadcast()))
        yield from (Noted(f"Replica {mesh.rank + 1}: {note}") for note in trainer.notes[notes_sent:])
        notes_sent = len(trainer.notes)
