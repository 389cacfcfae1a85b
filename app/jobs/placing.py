"""Which waiting jobs start, and on which device."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence


def place(waiting: Mapping[int, str], busy: Sequence[str], workers: int, gpus: int) -> dict[int, str]:
    """Each GPU takes its share of the workers. A job that waits for one GPU lets later jobs pass."""
    names, load = [f"cuda:{number}" for number in range(gpus)], Counter(busy)
    placed = {}
    for job_id, asked in waiting.items():
        if load.total() >= workers:
            break
        device = min(names, key=load.__getitem__) if names and asked in ("auto", "cuda") else asked
        if device not in names or load[device] < math.ceil(workers / gpus):
            placed[job_id] = device
            load[device] += 1
    return placed
