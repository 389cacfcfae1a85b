"""Reads from a step's schedule how well it would use many cores, on a machine that need not have them."""

from collections.abc import Iterable
from typing import NamedTuple

from benchmarks.cpu.cases import Case
from engine.backends.cpu.processor import host
from engine.backends.cpu.schedule import Schedule
from engine.backends.cpu.tiling import choose_tiling


class Balance(NamedTuple):
    threads: int
    """That get work."""
    barriers: int
    """In a step, for the thread that meets the most. So are `team_barriers`, where only its team meets."""
    team_barriers: int
    busiest: float
    """Of the step's work, as is `critical_path`: the longest chain of shares that wait for each other."""
    critical_path: float


def balances(case: Case, thread_counts: Iterable[int]) -> list[Balance]:
    """Work is what the tilings estimate, in instructions. Waiting and the caches are not in it."""
    plan = case.trainer(1).plan(case.batch_size)
    tilings = [choose_tiling(kernel, host()) for kernel in plan.kernels]
    addresses, end = dict(plan.offsets), plan.arena_bytes
    for buffer in plan.externals:
        addresses[buffer], end = end, end + buffer.nbytes
    schedule = Schedule(plan, tilings, addresses)
    per_item = [tiling.cost / tiling.items for tiling in tilings]

    def balance(threads: int) -> Balance:
        stages = schedule.stages(threads)
        width = len(stages[0])
        worked, ends, meetings = [0.0] * width, [0.0] * width, [[0, 0] for _ in range(width)]
        for stage in stages:
            before = ends.copy()
            for thread, (calls, team) in enumerate(stage):
                if calls:
                    work = sum((call.end - call.begin) * per_item[call.kernel] for call in calls)
                    worked[thread] += work
                    ends[thread] = max(before[team.start : team.stop]) + work
                    meetings[thread][len(team) < width] += width > 1
        barriers, in_teams = max(meetings, key=sum)
        return Balance(width, barriers, in_teams, max(worked) / sum(worked), max(ends) / sum(worked))

    return list(map(balance, thread_counts))
