"""How well and how soon the suggestion learns from sound: `python -m benchmarks.sound spoken-digits.zip`.

The zip has `train` and `test` folders, with a folder for each class. Without one, the data is made up:
stereo clips of five seconds at 44.1 kHz, each with a short call somewhere in its hiss.
The clock runs from the upload to the test score.
"""

import argparse
import io
import os
import time
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from scipy.signal import resample_poly

from benchmarks.serving import served
from tests.support.client import Client
from tests.support.learning import zipped
from tests.support.sounds import CALLS, call, file_of, recording

MIN_ACCURACY, MAX_SECONDS = 0.98, 120
_RATE = 44_100


def calls_in_hiss() -> bytes:
    random, files = np.random.default_rng(0), {}
    for number in range(270):
        kind = list(CALLS)[number % len(CALLS)]
        event = {random.uniform(0, 4.7): call(kind, _RATE, number) * random.uniform(0.1, 1)}
        channels = [recording(5, event, _RATE, 0.02, 2 * number + side) for side in range(2)]
        files[f"{'train' if number < 180 else 'test'}/{kind}/{number}.wav"] = file_of(
            np.stack(channels, 1), _RATE
        )
    return bytes(zipped(files)[1])


def as_mp3(signal: Any, rate: int) -> bytes:
    """Returns the clip at a tenth of its loudness, as a stereo MP3 of 44.1 kHz."""
    quiet = resample_poly(signal, _RATE, rate) / 10
    return bytes(file_of(np.stack([quiet, quiet], axis=1), _RATE, "MP3"))


def as_recorded(signal: Any, rate: int) -> bytes:
    """Returns the clip at 48 kHz with over a second before and after, all in hiss that is 25 dB below it."""
    event = resample_poly(signal, 48_000, rate)
    whole = recording(len(signal) / rate + 2.5, {1.3: event}, 48_000, event.std() / 18)
    return bytes(file_of(whole, 48_000))


def accuracy_as(change: Callable[[Any, int], bytes], api: Client, checkpoint: int, content: bytes) -> float:
    """Returns the accuracy of predictions for the test clips in another form."""
    changed = {}
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for name in (name for name in archive.namelist() if name.startswith("test/") and name[-1] != "/"):
            signal, rate = soundfile.read(io.BytesIO(archive.read(name)), always_2d=True)
            changed[name] = change(signal.mean(axis=1), rate)
    files = {"file": zipped(changed)}
    reply = api.request("POST", f"/checkpoints/{checkpoint}/predict", 200, files=files)
    pairs = zip(reply["files"], reply["predictions"], strict=True)
    return float(np.mean([name.split("/")[-2] == each["label"] for name, each in pairs]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("zip", type=Path, nargs="?")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    asked = parser.parse_args()
    content, passed = asked.zip.read_bytes() if asked.zip else calls_in_hiss(), True
    print("| Seed | Seconds | Test accuracy | As quiet MP3 | In hiss |\n|---|---|---|---|---|")
    with served() as (_, api):
        for seed in asked.seeds:
            start = time.perf_counter()
            dataset = api.dataset(("sounds.zip", content))
            suggested = api.post("/suggestions", {"dataset_id": dataset["id"], "target": "label"})
            body = {"model_id": api.model(suggested["graph"])["id"], **suggested["job"], "seed": seed}
            best = api.finish(api.create("/jobs", body), seconds=1800)["best_checkpoint_id"]
            accuracy = api.evaluate(best, dataset)["metrics"]["accuracy"]
            seconds = time.perf_counter() - start
            mp3, recorded = (accuracy_as(each, api, best, content) for each in (as_mp3, as_recorded))
            print(f"| {seed} | {seconds:.0f} | {accuracy:.3f} | {mp3:.3f} | {recorded:.3f} |", flush=True)
            passed &= accuracy >= MIN_ACCURACY and seconds <= MAX_SECONDS
    print(f"The server and its workers took {sum(os.times()[2:4]):.0f} CPU seconds in all.")
    if not passed:
        raise SystemExit(f"The limits are an accuracy of {MIN_ACCURACY} and {MAX_SECONDS} s.")


if __name__ == "__main__":
    main()
