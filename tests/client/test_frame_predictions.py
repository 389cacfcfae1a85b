"""A DataFrame is predicted by a real server, and compared with what the same rows get as JSON."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import layersmith

pytestmark = pytest.mark.filterwarnings("ignore::layersmith.LayersmithWarning")


def accounts(rows=120):
    random = np.random.default_rng(0)
    size = np.where(np.arange(rows) % 9, random.normal(size=rows), np.nan)
    return pd.DataFrame(
        {"size": size, "zip": random.choice(["007", "7", "NA"], rows), "plan": random.integers(1, 4, rows)}
    )


def heads(*names):
    layers = [
        {"name": name, "type": "Linear", "config": {"out_features": "$outputs"}, "inputs": ["in"]}
        for name in names
    ]
    return {"layers": [{"name": "in", "type": "Input"}, *layers], "outputs": list(names)}


def test_predictions_have_the_index_and_the_types_of_the_targets(bench):
    frame = accounts().astype({"plan": "category"})
    places = np.arange(len(frame)) % 2
    targets = {"flag": [True, False], "count": [3, 10], "share": [1.0, 2.0], "digits": ["1", "2"]}
    training = frame.assign(**{name: np.array(values)[places] for name, values in targets.items()})
    asked = {name: {"target": name, "task": "classification"} for name in targets}
    model = bench.fit(training, model=heads(*targets), targets=asked, epochs=1)

    rows = model.predict(frame.to_dict("records"))
    new = (
        frame.rename(columns=str.upper).assign(unused=1j).set_axis([f"r{n % 50}" for n in range(len(frame))])
    )
    found = model.predict(new)
    assert found.index.equals(new.index) and not {*found} & {*new}
    for name, values in targets.items():
        labels = found[f"{name}: predicted {name}"]
        assert labels.dtype == training[name].dtype
        assert labels.tolist() == [row[name]["label"] for row in rows]
        assert sorted(map(repr, rows[0][name]["probabilities"])) == sorted(map(repr, values))
        for value in values:
            label = str(value).lower().removesuffix(".0")
            shares = [row[name]["probabilities"][value] for row in rows]
            np.testing.assert_allclose(found[f"{name}: probability of {label}"], shares, atol=1e-6)
    assert model.predict(new[:0]).empty
    skipped = model.predict(new[:3], skip_lines="2")["count: predicted count"]
    assert skipped.fillna(-1).tolist() == [
        *found["count: predicted count"][:3].mask([False, True, False], -1)
    ]
    with pytest.raises(ValueError, match="needs `zip`, which the DataFrame lacks"):
        model.predict(frame.drop(columns="zip"))
    with pytest.raises(layersmith.LayersmithError, match=r"`size` in row 1 .* it is Infinity"):
        model.predict(frame.assign(size=np.inf))


def test_a_forecast_has_a_row_for_each_series_and_step(bench):
    days = pd.date_range("2024-01-01 06:00", periods=60, tz="Europe/Berlin", name="day")
    history = pd.DataFrame({"shop": np.repeat([4, 11], 60), "sales": np.arange(120.0) % 7}, days.append(days))
    model = bench.fit(
        history, "sales", model="forecaster", time="day", series="shop", horizon=2, window=7, epochs=1
    )
    found = model.predict(history)
    ahead = list(pd.date_range("2024-03-01 06:00", periods=2, tz="Europe/Berlin"))
    assert (found["shop"].tolist(), found["day"].tolist()) == ([4, 4, 11, 11], ahead * 2)
    assert found["day"].dt.tz == days.tz
    rows = model.predict(history.reset_index().to_dict("records"))
    for key, title in {"value": "predicted", "low": "low", "high": "high"}.items():
        np.testing.assert_allclose(found[f"{title} sales"], np.ravel([row[key] for row in rows]), atol=1e-6)


def test_strings_that_are_named_as_the_time_are_dates(bench):
    frame = accounts().assign(day=pd.date_range("2024-01-01", periods=120).strftime("%d.%m.%Y"))
    job = bench.submit(frame, "plan", model=heads("head"), time="day", epochs=1).wait()
    columns = bench.datasets[job.best.signature["dataset_id"]].columns
    assert [each["type"] for each in columns] == ["number", "category", "number", "date"]


def test_cells_may_be_images_or_their_paths(bench, tmp_path):
    images = [Image.new("L", (8, 8), 6 * level) for level in range(40)]
    flat = heads("head")
    flat["layers"][0]["config"] = {"shape": [64]}
    model = bench.fit(
        pd.DataFrame({"photo": images, "bright": np.arange(40) > 20}), "bright", model=flat, epochs=1
    )
    images[3].save(path := tmp_path / "dark.png")
    found = model.predict(pd.DataFrame({"photo": [images[30], str(path), path.read_bytes()]}))
    expected = [each["probabilities"][True] for each in model.predict([images[30], images[3], images[3]])]
    np.testing.assert_allclose(found["probability of true"], expected, atol=1e-6)
