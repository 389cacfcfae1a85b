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


def share_cores(devices: Mapping[int, str], cores: int) -> dict[int, int | None]:
    """Threads by job, with None for all. A job on a GPU keeps one core busy, and the rest are dealt out."""
    if len(devices) == 1:
        return dict.fromkeys(devices)
    on_cpu = sorted(job_id for job_id, device in devices.items() if not device.startswith("cuda"))
    each, rest = divmod(cores - (len(devices) - len(on_cpu)), len(on_cpu) or 1)
    shares = {job_id: max(1, each + (place < rest)) for place, job_id in enumerate(on_cpu)}
    return {job_id: shares.get(job_id, 1) for job_id in devices}
