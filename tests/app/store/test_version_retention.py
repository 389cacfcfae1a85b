"""Old versions go, and recent or needed ones never do."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import numpy as np

from app.store.version_retention import superseded

NOW = datetime(2026, 3, 1, 12, tzinfo=UTC)


def kept(times):
    versions = dict(enumerate(times, 1))
    dropped = set(superseded(versions, NOW))
    return [time for version, time in versions.items() if version not in dropped]


def every(step, start, count):
    return [start + step * number for number in range(count)]


def test_a_busy_two_hours_lose_nothing():
    times = every(timedelta(seconds=7), NOW - timedelta(minutes=119), 1000)
    assert kept(times) == times


def test_the_newest_hundred_stay_however_old():
    times = every(timedelta(seconds=1), NOW - timedelta(days=400), 300)
    assert kept(times) == [times[0], *times[-100:]]


def test_the_last_of_each_period_stays():
    ages = timedelta(days=40), timedelta(days=3), timedelta(hours=5)
    month, days, hours = (every(timedelta(minutes=1), NOW - age, 120) for age in ages)
    recent = every(timedelta(seconds=1), NOW - timedelta(minutes=5), 100)
    expected = [month[0], month[-1], days[59], days[119], *hours[9::10], *recent]
    assert kept(month + days + hours + recent) == expected


def test_a_save_thins_all_but_the_versions_in_use_or_set_aside(api, server):
    layers = [
        {"name": "x", "type": "Input", "config": {"shape": [2]}},
        {"name": "fc", "type": "Linear", "config": {"out_features": 1, "bias": False}},
    ]
    graph = {"layers": layers}
    model = api.model(graph)
    path = f"/models/{model['id']}"
    for version in range(1, 106):
        api.request("PUT", path, 200, json={"graph": graph, "version": version})
        if version == 2:
            api.checkpoint(model, {"fc.weight": np.ones((1, 2), np.float32)})
        if version == 4:
            api.request("POST", f"{path}/versions", 200, json={"graph": graph})
    assert api.get(f"{path}/versions")["total"] == 106

    with closing(sqlite3.connect(server.data_dir / "layersmith.db", timeout=30)) as database, database:
        ageing = "UPDATE model_versions SET created_at = '2020-01-01T10:00:00.000+00:00' WHERE model_id = ?"
        database.execute(ageing, [model["id"]])
    api.request("PUT", path, 200, json={"graph": graph, "version": 106})
    versions = [item["version"] for item in api.get(f"{path}/versions", limit=200)["items"]]
    assert versions == [*range(107, 7, -1), 5, 3, 1]
    assert "no longer kept" in api.refusal("GET", f"{path}/versions/2", status=404)
