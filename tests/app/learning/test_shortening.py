"""Some of a forecast's training windows have their history cut short."""

from dataclasses import replace

import numpy as np
import pytest

from app.learning.forecasts.shortening import shortened
from tests.app.learning.test_forecast_gaps import DAYS, IS_KEPT, NOISE, forecaster
from tests.support.learning import as_stored, table


@pytest.fixture(scope="module")
def result():
    days, y = np.tile(DAYS[IS_KEPT], 4), np.outer([1, 2, 3, 4], 20 + NOISE[IS_KEPT]).ravel()
    return forecaster(table(day=days, id=np.repeat([*"abcd"], IS_KEPT.sum()), y=y), series="id")


def test_a_shortened_window_is_what_a_new_series_with_those_rows_gives(result):
    preprocessing, whole = as_stored(result.preprocessing), result.training
    timeline = preprocessing.timeline
    samples = shortened(timeline, whole, 0)
    cut = np.flatnonzero(samples.picks != whole.picks)
    assert 0.05 < len(cut) / len(whole) <= 0.1
    assert set(samples[cut].depths()) == set(range(1, timeline.short_rows + 1))
    np.testing.assert_array_equal(samples.around(range(7)), whole.around(range(7)))
    inputs = preprocessing.encode(samples)
    for place in cut[::20]:
        rows = samples[[place]].history_rows(timeline.window)
        new = preprocessing.to_predict(
            table(**{each.name: each.take(rows) for each in whole.dataset.columns})
        )
        for name, values in preprocessing.encode(new).items():
            np.testing.assert_allclose(inputs[name][np.array([place])], values[np.arange(1)], atol=1e-5)


def test_the_seed_chooses_the_windows_and_an_earlier_job_has_none(result):
    timeline, whole = result.preprocessing.timeline, result.training
    first, again, other = (shortened(timeline, whole, seed).depths().tolist() for seed in (0, 0, 1))
    assert first == again != other
    assert shortened(replace(timeline, shortened_share=0), whole, 0) is whole
