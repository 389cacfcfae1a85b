"""Finds by trial how many threads run a short plan fastest. No result depends on their number.

No estimate could: a cache line takes several times as long between some pairs of cores as between others, and
a virtual machine's cores move.
"""

import math
import time
from collections import deque
from collections.abc import Callable

TRIAL_SECONDS = 0.002  # for each number of threads; a plan that takes longer to run once is never tried
TRIALS_KEPT = 3  # The best of them counts, so a moment's disturbance changes nothing.
MAX_SHARE_LOST = 0.004  # to trials of slower numbers
MIN_GAIN = 0.05
RunnerFor = Callable[[int], Callable[[int], None]]  # by threads, a function that runs the plan so many times


class ThreadTuner:
    """Tries half and twice the threads in use, now and then, on runs that were asked for anyway."""

    def __init__(self, most: int, clock: Callable[[], float] = time.perf_counter) -> None:
        self._clock = clock
        self._counts: list[int] = [
            math.ceil(most / (1 << halvings)) for halvings in range((most - 1).bit_length() + 1)
        ]
        self._trials = [deque[float](maxlen=TRIALS_KEPT) for _ in self._counts]
        self._place, self._seconds, self._due = 0, math.inf, -math.inf

    @property
    def threads(self) -> int:
        return self._counts[self._place]

    def run(self, runner_for: RunnerFor, times: int) -> None:
        near = range(len(self._counts))[max(0, self._place - 1) : self._place + 2]
        if len(near) > 1 and self._seconds < TRIAL_SECONDS and self._clock() >= self._due:
            each = math.ceil(TRIAL_SECONDS / self._seconds)
            if times > each * len(near):
                self._try(runner_for, near, each)
                times -= each * len(near)
        if times:
            self._seconds = self._timed(runner_for(self.threads), times)

    def _try(self, runner_for: RunnerFor, places: range, times: int) -> None:
        for place in places:
            self._trials[place].append(self._timed(runner_for(self._counts[place]), times))
        fastest = min(places, key=lambda place: min(self._trials[place]))
        if min(self._trials[fastest]) < (1 - MIN_GAIN) * min(self._trials[self._place]):
            self._place = fastest
        else:
            latest = [self._trials[place][-1] for place in places]
            # What this trial lost says when the next can be afforded. One that goes against the past is
            # repeated at once.
            lost = sum(seconds - self._trials[self._place][-1] for seconds in latest) * times
            self._due = self._clock() + min(lost, TRIAL_SECONDS * len(places)) / MAX_SHARE_LOST

    def _timed(self, runner: Callable[[int], None], times: int) -> float:
        start = self._clock()
        runner(times)
        return max(self._clock() - start, 1e-9) / times
