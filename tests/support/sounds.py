"""Made-up sounds, and files of them."""

import base64
import io

import numpy as np
import soundfile

CALLS = {"rise": (500, 1500), "fall": (1500, 500), "flat": (900, 900)}


def call(kind, rate=8000, seed=0, seconds=0.25):
    """A glide with one overtone. The seed varies its pitch, and it is the same sound at any rate."""
    start, end = np.array(CALLS[kind]) * np.random.default_rng(seed).uniform(0.9, 1.1)
    time = np.arange(round(seconds * rate)) / rate
    phase = 2 * np.pi * (start * time + (end - start) * time**2 / (2 * seconds))
    return 0.4 * np.sin(np.pi * time / seconds) * (np.sin(phase) + 0.3 * np.sin(2 * phase))


def recording(seconds, events, rate=8000, noise=0.0, seed=0):
    """Hiss or silence, with each signal of `events` at its second."""
    signal = np.random.default_rng(seed).normal(0, noise, round(seconds * rate))
    for at, event in events.items():
        signal[round(at * rate) :][: len(event)] += event
    return signal


def file_of(signal, rate=8000, form="WAV", subtype=None):
    soundfile.write(file := io.BytesIO(), signal, rate, subtype, format=form)
    return file.getvalue()


def cell_of(content):
    return {"base64": base64.b64encode(content).decode()}


def call_folders(count, folder="", first_seed=0):
    return {
        f"{folder}{kind}/{seed}.wav": file_of(call(kind, seed=seed))
        for kind in CALLS
        for seed in range(first_seed, first_seed + count)
    }
