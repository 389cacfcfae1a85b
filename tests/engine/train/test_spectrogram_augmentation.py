import numpy as np

from engine import Graph, ops
from engine.backends import open_backend
from engine.core.session import Session
from engine.train import make_augmentation
from engine.train.augmentation import Augmenter

LEVELS = np.random.default_rng(0).uniform(0.01, 1, (24, 1, 10, 20)).astype(np.float32)


def augmented(backend, **config):
    augmenter = Augmenter(make_augmentation(config), {}, sounds={"audio": LEVELS.shape[2:]})
    with Graph(3).as_default():
        inputs, _ = augmenter({"audio": ops.constant(LEVELS)}, {})
    return Session(backend).compile([inputs["audio"]]).run()[0]


def test_a_shift_rolls_each_row_in_time_by_its_own_amount(backend):
    moves = [
        [move for move in range(-10, 10) if np.array_equal(ours, np.roll(given, move, -1))]
        for ours, given in zip(augmented(backend, shift=0.1), LEVELS, strict=True)
    ]
    assert set(map(tuple, moves)) == {(-2,), (-1,), (0,), (1,), (2,)}


def test_masks_silence_one_run_of_frames_and_one_of_bands(backend):
    widths = []
    for (ours,), (given,) in zip(augmented(backend, time_mask=0.25, band_mask=0.3), LEVELS, strict=True):
        frames, bands = (np.flatnonzero(~ours.any(axis)) for axis in (0, 1))
        expected = given.copy()
        expected[bands], expected[:, frames] = 0, 0
        np.testing.assert_array_equal(ours, expected)
        assert {*np.diff(frames), *np.diff(bands)} <= {1}
        widths.append((len(frames), len(bands)))
    assert np.max(widths, axis=0).tolist() == [5, 3]


def test_noise_covers_only_what_is_quiet_and_is_the_same_on_every_backend(backend):
    noisy = augmented(backend, noise=0.5)
    assert (noisy >= LEVELS).all()
    assert 0.05 < (noisy > LEVELS).mean() < 0.4
    np.testing.assert_array_equal(noisy[LEVELS > 0.75], LEVELS[LEVELS > 0.75])
    np.testing.assert_allclose(noisy, augmented(open_backend("numpy"), noise=0.5), atol=1e-6)
