"""Log-mel features, the windows of a clip, and what training takes of a long one."""

import tracemalloc

import numpy as np
import pytest
from transformers.audio_utils import mel_filter_bank, spectrogram, window_function

from app.data.dataset import Column, Dataset
from app.errors import Refusal
from app.learning.features import AudioFeature
from app.learning.features.base import CellSpec
from app.learning.long_clips import LongClips
from app.learning.nested import nested_column
from app.learning.samples import Samples
from app.learning.training_windows import example_count, with_training_windows
from engine.train import Examples
from tests.support.learning import fitted
from tests.support.sounds import call, cell_of, file_of, recording

FEATURE = AudioFeature("audio", 8000, 40, 80, 48)
WHOLE = {"validation": 0}


def clips(*files):
    return nested_column(CellSpec("audio", "audio"), [(cell_of(each), "it") for each in files], None)


def labelled(*files, **others):
    labels = Column.of_labels("y", ["ab"[n % 2] for n in range(len(files))])
    return Dataset([clips(*files), labels, *(Column(name, "number", x) for name, x in others.items())])


def encoded(content):
    return FEATURE.encode(clips(content), np.arange(1)).reshape(40, 48)


def test_the_levels_agree_with_transformers():
    signal = recording(12, {3: call("rise", 16_000)}, 16_000, noise=0.01) + 0.05
    feature = AudioFeature("audio", 16_000, 64, 160, 1201)
    ours = feature.encode(clips(file_of(signal, 16_000, subtype="FLOAT")), np.arange(1))
    decibels = spectrogram(
        signal,
        window_function(400, "hann"),
        frame_length=400,
        hop_length=160,
        fft_length=512,
        power=2.0,
        pad_mode="constant",
        mel_filters=mel_filter_bank(257, 64, 20, 7200, 16_000),
        log_mel="dB",
        db_range=60,
        remove_dc_offset=True,
    )
    np.testing.assert_allclose(ours.reshape(64, -1), 1 + (decibels - decibels.max()) / 60, atol=1e-4)


def test_the_same_sound_in_another_form_has_the_same_levels():
    usual = encoded(file_of(recording(0.4, {0.05: call("rise")})))
    wide = recording(0.4, {0.05: call("rise", 44_100)}, 44_100)
    for content in (
        file_of(wide / 50, 44_100, "FLAC", "PCM_24"),
        file_of(np.stack([wide, 0 * wide], axis=1), 44_100, "MP3"),
    ):
        assert np.abs(encoded(content) - usual).mean() < 0.005
    assert np.abs(encoded(file_of(recording(0.4, {0.05: call("fall")}))) - usual).mean() > 0.05


def layout_of(signal):
    with FEATURE.spectrogram(clips(file_of(signal)), 0) as found:
        return found.layout


def test_only_the_windows_with_sound_count_and_they_cover_the_recording():
    alone = layout_of(recording(5, {3.1: call("rise")}, noise=0.01))
    assert alone.weights[alone.loudest] == 1
    assert alone.starts[alone.loudest] + 24 == pytest.approx(322.5, abs=2)
    assert (alone.starts[0], alone.starts[-1] + 48) == (0, 501)
    assert np.diff(alone.starts).max() == 24
    twice = layout_of(recording(5, {1: call("rise") / 4, 3.1: call("rise")}, noise=0.001))
    assert 0.1 < twice.weights[twice.starts < 200].sum() < 0.4
    assert np.count_nonzero(twice.weights) == 2
    steady = layout_of(recording(5, {}, noise=0.1))
    assert steady.weights.max() < 2 * steady.weights[1:-2].min()
    assert layout_of(np.zeros(40_000)).weights.max() == 1


def test_the_window_follows_the_clips_the_job_the_input_and_the_checkpoint():
    def heard(dataset, **options):
        (feature,) = fitted(dataset, **WHOLE, **options).preprocessing.features()
        return feature.rate, feature.bands, feature.frames, feature.frames * feature.hop / feature.rate

    short = labelled(*(file_of(call("rise", rate, n), rate) for n, rate in enumerate([8000, 44_100] * 2)))
    long = labelled(*(file_of(recording(9, {}, 48_000, 0.1, n), 48_000) for n in range(2)))
    assert heard(short) == (8000, 40, 32, 0.32)
    assert heard(long) == (32_000, 64, 256, 5.12)
    assert heard(long, earlier=fitted(short, **WHOLE).preprocessing) == heard(short)
    assert heard(short, shape=(1, 24, 50))[1:3] == (24, 50)
    asked = {"in": {"sample_rate": 16_000, "bands": 32, "seconds": 1.5}}
    assert heard(short, preprocess=asked) == (16_000, 32, 150, 1.5)
    with pytest.raises(Refusal, match="only classification, multilabel and regression"):
        fitted(short, None, task="reconstruction", exclude=["y"])


def test_training_takes_several_windows_of_a_long_clip_and_none_of_its_silence(tmp_path):
    long = recording(30, {4: call("fall"), 20: call("fall")}, noise=1e-4)
    dataset = labelled(*(file_of(call("rise", seed=n)) for n in range(3)), file_of(long))
    preprocessing = fitted(dataset, **WHOLE, preprocess={"in": {"seconds": 0.48}}).preprocessing
    samples = Samples(dataset, dataset.rows())
    (examples,) = with_training_windows(preprocessing, samples, [preprocessing.examples(samples)], tmp_path)
    assert next(iter(examples.targets.values())).tolist() == [0, 1, 0, 1, 1, 1, 1]
    assert example_count(preprocessing, samples, samples) == 7
    # Hiss alone would be turned up to fill its window.
    assert examples.inputs["in"].mean(axis=(1, 2, 3)).max() < 0.3


def test_a_longer_recording_takes_little_more_memory(monkeypatch):
    monkeypatch.setattr("app.learning.features.audio._MAX_BYTES_IN_MEMORY", 1 << 16)
    preprocessing = fitted(labelled(file_of(call("rise")), file_of(call("fall"))), **WHOLE).preprocessing
    (output,) = preprocessing.targets

    def peak(seconds):
        samples = Samples(Dataset([clips(file_of(np.full(8000 * seconds, 0.1), form="FLAC"))]), np.arange(1))
        tracemalloc.start()
        try:
            LongClips(preprocessing, samples).pooled(
                Examples(preprocessing.encode(samples)), lambda some: {output: some.inputs["in"][:, 0, 0, :2]}
            )
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    # The samples of 200 s take 6.4 MB, and their spectrogram takes 3.2 MB.
    shorter = peak(40)
    assert peak(240) - shorter < 1_000_000
