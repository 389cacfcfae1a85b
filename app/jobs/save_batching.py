"""Saves several short epochs at once, since storing a snapshot can take longer than training an epoch."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from app.jobs.messages import Assignment, Ended, PeerLost, Progress, ReplicaEvent, Snapshot, StoppedEarly

# Sending, hashing and storing take about this long. The figures are rough, and change no result.
_SECONDS_PER_SAVE = 0.005
_SECONDS_PER_BYTE = 5e-9
MAX_SHARE_OF_TIME = 0.02  # While the server saves, it has a core that every thread of the job waits for.
MAX_SECONDS_HELD = 4.0


def with_batched_saves(
    events: Iterable[ReplicaEvent], assignment: Assignment, clock: Callable[[], float] = time.monotonic
) -> Iterator[ReplicaEvent]:
    """Yields the events, but holds back epochs that end soon after a save. They go with a later snapshot.

    Of those, only the latest and the best keep their tensors. Nothing is held back at the worker's end.
    """
    held: Snapshot | None = None
    due = clock()
    for event in events:
        if isinstance(event, Snapshot):
            held = _following(held, event, assignment) if held else event
            is_last = held.epoch >= assignment.settings.epochs
            is_judged = assignment.judged_every and held.epoch % assignment.judged_every == 0
            if held.metrics and not (is_last or is_judged) and held.is_small and clock() < due:
                steps_per_epoch, loss = held.step // held.epoch, held.metrics["loss"]
                yield Progress(held.epoch, held.step, steps_per_epoch, loss, held.samples_per_second)
                continue
            wait = (_SECONDS_PER_SAVE + _SECONDS_PER_BYTE * held.nbytes) / MAX_SHARE_OF_TIME
            event, held = held, None
            due = clock() + min(wait, MAX_SECONDS_HELD, assignment.save_seconds)
        elif held and isinstance(event, StoppedEarly | Ended | PeerLost):
            yield held
            held = None
        yield event
        del event  # A large snapshot is not kept while the next one is made.


def _following(held: Snapshot, latest: Snapshot, assignment: Assignment) -> Snapshot:
    """Returns the latest snapshot with the epochs that were held back, of which the best has its weights."""
    settings = assignment.settings
    earlier = [*held.earlier, replace(held, state={}, earlier=[])]
    # `held` has been compared with those before it, so one of them has weights only if it is the better.
    best = next(number for number, each in enumerate(earlier) if each.weights)
    is_beaten = settings.selection.beats(settings.monitor, latest.metrics, earlier[best].metrics)
    for number in {best, len(earlier) - 1} - (set() if is_beaten else {best}):
        earlier[number] = replace(earlier[number], weights={})
    return replace(latest, earlier=earlier, calibrated=latest.calibrated or held.calibrated)
