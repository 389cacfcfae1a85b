"""How soon a job on many JPEG photographs takes its first step: `python -m benchmarks.photographs`.

The clock runs from the job's POST. An earlier job on a few photographs has filled the kernel cache.
"""

import argparse
import io
import tempfile
import time
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from benchmarks.serving import served
from engine.document import templates
from tests.support.client import Client

SIDE, CLASSES, BATCH_SIZE = 224, 10, 32
MAX_SECONDS, MAX_SCRATCH_BYTES = 10, 2 * 10**9
_SCENES = 50
_WARMING_PHOTOGRAPHS = 2000  # enough to be decoded as they are read, and so to need the same kernels


def scene(seed: int) -> bytes:
    """Returns a JPEG of 640×480 with coarse shapes and fine grain, about the size of a photograph's."""
    random = np.random.default_rng(seed)
    coarse = Image.fromarray(random.integers(20, 236, (12, 16, 3), np.uint8)).resize((640, 480))
    pixels = np.asarray(coarse) + random.normal(0, 5, (480, 640, 1))
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file := io.BytesIO(), "JPEG", quality=75)
    return file.getvalue()


def upload(api: Client, count: int) -> dict[str, Any]:
    """Imports so many photographs. A number after its end makes each file differ from all others."""
    scenes = [scene(seed) for seed in range(_SCENES)]
    with tempfile.TemporaryFile() as file:
        with zipfile.ZipFile(file, "w") as archive:
            for number in range(count):
                archive.writestr(
                    f"{number % CLASSES}/{number}.jpg", scenes[number % _SCENES] + b"%d" % number
                )
        file.seek(0)
        return dict(api.dataset(("photographs.zip", file)))


def scratch_bytes(pid: int) -> int:
    """Returns the room that the nameless files of a process take. It needs Linux."""
    sizes = {}
    for link in Path(f"/proc/{pid}/fd").glob("*"):
        with suppress(OSError):
            if not (found := link.stat()).st_nlink:
                sizes[found.st_ino] = found.st_blocks * 512
    return sum(sizes.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=50_000, help="How many photographs.")
    parser.add_argument("--template", default="photo-cnn")
    parser.add_argument("--steps", type=int, default=40, help="Over how many steps the speed is taken.")
    asked = parser.parse_args()
    graph = next(each["graph"] for each in templates() if each["name"] == asked.template)
    with served() as (_, api):
        model, data = api.model(graph), {"preprocess": {graph["layers"][0]["name"]: {"resize": SIDE}}}
        for count in (_WARMING_PHOTOGRAPHS, asked.count):
            dataset = upload(api, count)
            start = time.perf_counter()
            job = api.submit(model, dataset, "label", data, epochs=1000, batch_size=BATCH_SIZE)
            submitted = time.perf_counter() - start
            api.wait(job, lambda now: now["step"] > 0, 900)
            first_step = time.perf_counter() - start
            if count == asked.count:
                now = api.wait(job, lambda now: now["step"] >= asked.steps, 900)
                speed = now["samples_per_second"]
                scratch = scratch_bytes(now["worker_pid"])
            api.post(f"/jobs/{job['id']}/cancel")
    print("| Photographs | POST, s | First step, s | Scratch, GB | Rows a second |\n|---|---|---|---|---|")
    print(f"| {count:,} | {submitted:.1f} | {first_step:.1f} | {scratch / 1e9:.2f} | {speed:.0f} |")
    if first_step > MAX_SECONDS or scratch > MAX_SCRATCH_BYTES:
        raise SystemExit(f"The limits are {MAX_SECONDS} s and {MAX_SCRATCH_BYTES / 1e9:.0f} GB.")


if __name__ == "__main__":
    main()
