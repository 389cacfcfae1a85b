"""Connects a job's replicas, and sends the followers what only rank 0, the leader, knows."""

import struct
import time
from collections.abc import Callable, Generator

import safetensors.numpy

from app.jobs.messages import Commands, Listening, ReplicaIdentity
from engine.backends.mesh import Mesh, listen
from engine.layers.layer import Layer
from engine.train.ensemble_trainer import AnyTrainer

_SECONDS_BETWEEN_POLLS = 0.01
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


def share_state(mesh: Mesh, trainer: AnyTrainer) -> None:
    """Gives the followers the state of the leader's trainer."""
    if mesh.rank:
        trainer.restore(safetensors.numpy.load(mesh.broadcast()))
    else:
        mesh.broadcast(safetensors.numpy.save(trainer.state()))


def send_monitored(mesh: Mesh, monitored: float, higher_is_better: bool) -> None:
    """Sends an epoch's monitored value to the others, so that a plateau schedule acts alike in all."""
    mesh.broadcast(_MONITORED.pack(monitored, higher_is_better))


def receive_monitored(mesh: Mesh) -> tuple[float, bool]:
    return _MONITORED.unpack(mesh.broadcast())
