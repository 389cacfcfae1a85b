"""Connects a job's replicas, and sends the followers what only rank 0, the leader, knows."""

import struct
import time
from collections.abc import Callable, Generator, Iterator

import safetensors.numpy

from app.jobs.messages import Assignment, Commands, Listening, Notice, ReplicaIdentity
from app.jobs.training_setup import TrainingSetup
from engine.backends.mesh import Mesh, listen
from engine.layers.layer import Layer
from engine.train import Trainer

_SECONDS_BETWEEN_POLLS = 0.01
_STEPS_BETWEEN_COMMANDS = 16
_MONITORED = struct.Struct("<d?")


def connect(
    replica: ReplicaIdentity, host: str, commands: Callable[[], Commands]
) -> Generator[Listening, None, Mesh]:
    listener = listen(host)
    yield Listening((host, listener.getsockname()[1]))
    while not (addresses := commands().replicas):
        time.sleep(_SECONDS_BETWEEN_POLLS)
    return Mesh(replica.rank, addresses, listener, replica.secret)


def share_weights(mesh: Mesh, network: Layer) -> None:
    """Gives the followers the leader's weights, as the server sends them only once."""
    if mesh.rank:
        network.set_states(safetensors.numpy.load(mesh.broadcast()))
    else:
        mesh.broadcast(safetensors.numpy.save(network.get_states()))


def broadcast_state(mesh: Mesh, trainer: Trainer) -> None:
    """Sends the state of the leader's trainer to the others."""
    mesh.broadcast(safetensors.numpy.save(trainer.state()))


def broadcast_monitored(mesh: Mesh, monitored: float, higher_is_better: bool) -> None:
    """Sends an epoch's monitored value to the others, so that a plateau schedule acts alike in all."""
    mesh.broadcast(_MONITORED.pack(monitored, higher_is_better))


def follow(
    setup: TrainingSetup, assignment: Assignment, commands: Callable[[], Commands], mesh: Mesh
) -> Iterator[Notice]:
    """Trains as a follower. Each step waits for the leader's gradients, so it needs no other signal."""
    for event in setup.cache_features(lambda: commands().threads):
        if isinstance(event, Notice):
            yield Notice(f"Replica {mesh.rank + 1}: {event.message}")
    threads = commands().threads
    trainer, notes_sent = setup.new_trainer(threads), 0
    trainer.restore(safetensors.numpy.load(mesh.broadcast()))
    while trainer.epoch < assignment.settings.epochs:
        if (wanted := commands().threads) != threads and not trainer.runs_ahead:
            trainer, threads = setup.with_threads(trainer, wanted), wanted
        if trainer.advance(_STEPS_BETWEEN_COMMANDS).epoch_finished:
            trainer.observe(*_MONITORED.unpack(mesh.broadcast()))
        yield from (Notice(f"Replica {mesh.rank + 1}: {note}") for note in trainer.notes[notes_sent:])
        notes_sent = len(trainer.notes)
