"""Trains an assignment, and yields what happens as events. Keep its imports light, so it starts fast."""

import signal
import traceback
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace

from app.background.process import Channel, refusal_for
from app.jobs import replicas
from app.jobs.messages import Assignment, Commands, Ended, PeerLost, ReplicaEvent, Snapshot
from app.jobs.save_batching import with_batched_saves
from app.jobs.training_loop import follow, lead
from app.jobs.training_setup import TrainingSetup
from engine.backends import open_backend
from engine.backends.link import PeerLostError
from engine.train import Diverged


def serve(channel: Channel) -> None:
    """Runs one assignment, as the main function of a local worker process."""
    open_backend("cpu")  # A spare worker loads the compiler while it waits.
    assignment: Assignment = channel.receive()
    commands: Commands = channel.receive()

    signals: list[int] = []
    # A service manager or a shutdown sends this to the server and its workers alike.
    signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))

    def latest_commands() -> Commands:
        nonlocal commands
        commands = [commands, *channel.waiting()][-1]
        return replace(commands, stop=True) if signals else commands

    events = train(assignment, latest_commands)
    for event in with_batched_saves(events, assignment):
        if signals and event == Ended():  # It has saved, and now dies as it was asked to.
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTERM)
        channel.send(event.for_server() if isinstance(event, Snapshot) else event)


def train(assignment: Assignment, commands: Callable[[], Commands]) -> Iterator[ReplicaEvent]:
    """Trains until the last epoch, an early stop, a command to stop, or a failure."""
    error = None
    try:
        replica = assignment.replica
        mesh = (yield from replicas.connect(replica, assignment.host, commands)) if replica else None
        with closing(TrainingSetup(assignment, mesh)) as setup:
            yield from follow(setup, commands, mesh) if mesh and mesh.rank else lead(setup, commands)
    except PeerLostError as loss:
        yield PeerLost(str(loss))
        return
    except Diverged as divergence:
        unscaled = not assignment.settings.data.normalize
        error = f"{divergence} Turning `data.normalize` on may help too." if unscaled else str(divergence)
    except Exception as fault:
        if refusal := refusal_for(fault, "Try a smaller `batch_size` or a smaller model."):
            error = str(refusal)
        else:
            traceback.print_exc()
            error = f"Training failed unexpectedly with {fault!r}. The server's log has the details."
    yield Ended(error)
