"""Decides which waiting jobs start, and on which device."""

import itertools
import math
from collections import Counter
from collections.abc import Mapping, Sequence

from app.store.attempts import DeviceRequest


def place(
    waiting: Mapping[int, DeviceRequest], busy: Sequence[str], workers: int, gpus: Sequence[str]
) -> dict[int, str]:
    """Returns the device of each job that starts now. Each usable GPU takes its share of the workers.

    A job that waits for one GPU lets later jobs pass. Replicas get a GPU each, as in `cuda:0,cuda:1`, and
    keep later jobs off the GPUs, or they might never start.
    """
    load = Counter(device for devices in busy for device in devices.split(","))
    placed, are_gpus_kept = {}, False
    for job_id, request in waiting.items():
        if load.total() >= workers:
            break
        devices = [request.device]
        if gpus and request.device in ("auto", "cuda"):
            # A GPU that is missing is named all the same, so that the worker says why it cannot start.
            missing = (name for number in itertools.count() if (name := f"cuda:{number}") not in gpus)
            by_load = itertools.chain(sorted(gpus, key=load.__getitem__), missing)
            devices = list(itertools.islice(by_load, request.replicas))
        loads = [load[device] for device in devices if device in gpus]
        if loads and (are_gpus_kept or max(loads) >= math.ceil(workers / len(gpus))):
            are_gpus_kept |= request.replicas > 1
        else:
            placed[job_id] = ",".join(devices)
            load.update(devices)
    return placed


def share_cores(devices: Mapping[int, str], cores: int) -> dict[int, int | None]:
    """Returns each job's threads, with None for all. A job on a GPU gets one, and the rest are shared."""
    if len(devices) == 1:
        return dict.fromkeys(devices)
    on_cpu = sorted(job_id for job_id, device in devices.items() if not device.startswith("cuda"))
    each, rest = divmod(cores - (len(devices) - len(on_cpu)), len(on_cpu) or 1)
    shares = {job_id: max(1, each + (place < rest)) for place, job_id in enumerate(on_cpu)}
    return {job_id: shares.get(job_id, 1) for job_id in devices}
