"""Forecasts beside their peers: `python -m benchmarks.forecasts [m4-hourly.zip m4-hourly-future.csv]`.

Made-up shop sales are set beside boosted trees that get the same known columns and lags. With its two files,
M4's hourly series are set beside the seasonal naive forecast. Every job is the suggested one, unchanged.
"""

import csv
import io
import sys
import time
import zipfile
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingRegressor

from benchmarks.frozen import cpu_seconds
from benchmarks.serving import served

Array = NDArray[Any]
Rows = list[dict[str, Any]]

M4_SEASON, MAX_M4_SMAPE, M4_COVERAGE = 24, 11.0, (0.72, 0.88)
SHOPS, DAYS, SHOP_HORIZON, SHOP_ORIGINS, SHOP_SEEDS = 30, 730, 14, 4, 3
KNOWN = ["open", "promo", "holiday"]
_WEEK, _WEEKS_READ, _WINDOW_WEEKS = 7, 8, 14


class Forecast(NamedTuple):
    """Holds arrays by series and step ahead. A peer has no band."""

    value: Array
    low: Array | None = None
    high: Array | None = None
    seconds: float = 0.0
    cpu_seconds: float = 0.0

    def smape(self, truth: Array) -> float:
        sizes = np.abs(truth) + np.abs(self.value)
        return float(200 * np.mean(np.abs(truth - self.value) / np.where(sizes > 0, sizes, 1)))

    def mae(self, truth: Array) -> float:
        return float(np.abs(truth - self.value).mean())

    def rmse(self, truth: Array) -> float:
        return float(np.sqrt(np.mean((truth - self.value) ** 2)))

    def coverage(self, truth: Array) -> float:
        return np.nan if self.low is None else float(np.mean((self.low <= truth) & (truth <= self.high)))


class Shops(NamedTuple):
    """Holds arrays by shop and day."""

    sales: Array
    known: dict[str, Array]
    kinds: Array

    def rows(self, start: int, seen: int, stop: int) -> Rows:
        """Returns the rows of some days, with no sales from the day `seen` on."""
        dates = (np.datetime64("2022-01-03") + np.arange(stop)).astype(str).tolist()
        return [
            {"date": dates[day], "shop": f"shop {shop}", "kind": "abc"[self.kinds[shop]]}
            | {name: int(values[shop, day]) for name, values in self.known.items()}
            | {"sales": float(self.sales[shop, day]) if day < seen else None}
            for shop in range(len(self.sales))
            for day in range(start, stop)
        ]


def made_up_shops(seed: int) -> Shops:
    """Returns shops of very different sizes, with two seasons, drift, promotions and holidays."""
    random, days = np.random.default_rng(seed), np.arange(DAYS + SHOP_ORIGINS * SHOP_HORIZON)
    shape, kinds = (SHOPS, len(days)), random.integers(3, size=SHOPS)
    weekly = np.exp(random.normal(0, 0.15, (3, _WEEK))[kinds] + random.normal(0, 0.05, (SHOPS, _WEEK)))
    yearly = 1 + 0.15 * np.sin(2 * np.pi * days / 365.25 + kinds[:, np.newaxis])
    level = np.exp(random.normal(8, 0.7, (SHOPS, 1)) + np.cumsum(random.normal(0, 0.006, shape), axis=1))
    promo = (random.random((SHOPS, len(days) // 3 + 1)) < 0.25)[:, days // 3]
    holiday = np.broadcast_to(random.random(len(days)) < 0.03, shape)
    rests = ((days % _WEEK == _WEEK - 1) | holiday) & (kinds[:, np.newaxis] > 0)
    is_open = ~rests & (random.random(shape) > 0.02)
    uplift = (1 + promo * (0.2 + 0.15 * kinds[:, np.newaxis])) * (1 + 0.25 * holiday)
    sales = (
        level * weekly[:, days % _WEEK] * yearly * uplift * np.exp(random.normal(0, 0.08, shape)) * is_open
    )
    return Shops(sales.round(), dict(zip(KNOWN, (is_open, promo, holiday), strict=True)), kinds)


def boosted_trees(shops: Shops, origins: list[int], seed: int) -> Forecast:
    """Fits one model for all steps ahead, on sales as a share of each shop's mean over recent open days."""
    start, cpu_start, ahead = time.perf_counter(), time.process_time(), np.arange(SHOP_HORIZON)
    open_sales = np.where(shops.known["open"], shops.sales, np.nan)

    def table(origin: int) -> tuple[Array, Array]:
        days = origin + ahead
        level, *means = (
            np.nanmean(open_sales[:, max(0, origin - weeks * _WEEK) : origin], axis=1, keepdims=True)
            for weeks in (4, 1, 8, _WINDOW_WEEKS)
        )
        lags = [origin - _WEEK * back + ahead % _WEEK for back in range(1, _WEEKS_READ + 1)]
        columns = [
            np.arange(SHOPS)[:, np.newaxis],
            shops.kinds[:, np.newaxis],
            days % _WEEK,
            days % 365,
            ahead,
        ]
        columns += [each[:, at] for each in shops.known.values() for at in (days, days - 1, *lags[:4])]
        columns += [open_sales[:, at] / level for at in (np.array([origin - 1]), *lags)] + [
            each / level for each in means
        ]
        columns.append(
            np.ma.masked_invalid([open_sales[:, at] / level for at in lags]).mean(0).filled(np.nan)
        )
        return np.stack(np.broadcast_arrays(*columns), axis=2).reshape(-1, len(columns)), level

    training = range(_WEEKS_READ * _WEEK, DAYS - SHOP_HORIZON + 1, 2)
    tables = [table(origin) for origin in training]
    shares = [shops.sales[:, at + ahead] / level for at, (_, level) in zip(training, tables, strict=True)]
    trees = HistGradientBoostingRegressor(max_iter=300, categorical_features=[0, 1, 2], random_state=seed)
    trees.fit(np.vstack([each for each, _ in tables]), np.ravel(shares))
    value = np.vstack(
        [
            trees.predict(rows).reshape(SHOPS, -1).clip(min=0)
            * level
            * shops.known["open"][:, origin + ahead]
            for origin, (rows, level) in zip(origins, map(table, origins), strict=True)
        ]
    )
    return Forecast(value, seconds=time.perf_counter() - start, cpu_seconds=time.process_time() - cpu_start)


def suggested_forecast(file: Any, asked: dict[str, Any], histories: list[Rows]) -> Forecast:
    """Trains the suggested job, and forecasts each history with its best checkpoint."""
    with served() as (server, api):
        assert server.process
        dataset = api.dataset(file)
        start, cpu_start = time.perf_counter(), cpu_seconds(server.process.pid)
        made = api.post("/suggestions", {"dataset_id": dataset["id"], "task": "forecasting", **asked})
        job = api.create("/jobs", {**made["job"], "model_id": api.model(made["graph"])["id"]})
        while api.get(f"/jobs/{job['id']}")["status"] in ("queued", "running"):
            time.sleep(0.5)
        seconds, cpu = time.perf_counter() - start, cpu_seconds(server.process.pid) - cpu_start
        best = api.finish(job)["best_checkpoint_id"]
        found = [each for rows in histories for each in api.predict(best, rows=rows)["predictions"]]
    value, low, high = (np.array([each[key] for each in found]) for key in ("value", "low", "high"))
    return Forecast(value, low, high, seconds, cpu)


def as_csv(rows: Rows) -> tuple[str, bytes]:
    writer = csv.DictWriter(text := io.StringIO(), list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return "table.csv", text.getvalue().encode()


def report(title: str, truth: Array, forecasts: dict[str, Forecast]) -> None:
    for name, each in forecasts.items():
        errors = f"{each.smape(truth):.2f} | {each.mae(truth):.1f} | {each.rmse(truth):.1f}"
        band = "" if each.low is None else f"{each.coverage(truth):.0%}"
        print(
            f"| {title} | {name} | {errors} | {band} | {each.seconds:.0f} | {each.cpu_seconds:.0f} |",
            flush=True,
        )


def compare_on_shops(seed: int) -> float:
    """Returns our MAE as a multiple of the trees'."""
    shops, origins = made_up_shops(seed), [DAYS + n * SHOP_HORIZON for n in range(SHOP_ORIGINS)]
    truth = np.vstack([shops.sales[:, origin : origin + SHOP_HORIZON] for origin in origins])
    histories = [shops.rows(origin - 200, origin, origin + SHOP_HORIZON) for origin in origins]
    asked = {"target": "sales", "horizon": SHOP_HORIZON, "known": KNOWN}
    ours = suggested_forecast(as_csv(shops.rows(0, DAYS, DAYS)), asked, histories)
    trees = boosted_trees(shops, origins, seed)
    naive = np.vstack([shops.sales[:, at - _WEEK + np.arange(SHOP_HORIZON) % _WEEK] for at in origins])
    report(
        f"Shop sales, seed {seed}",
        truth,
        {"Suggested": ours, "Boosted trees": trees, "Seasonal naive": Forecast(naive)},
    )
    return ours.mae(truth) / trees.mae(truth)


def read_m4(text: str) -> tuple[Rows, list[Array]]:
    rows, series = list(csv.DictReader(io.StringIO(text))), defaultdict(list)
    for row in rows:
        series[row["series"]].append(float(row["value"]))
    return rows, [np.array(values) for values in series.values()]


def compare_on_m4(history: Path, future: Path) -> bool:
    with zipfile.ZipFile(history) as archive:
        rows, series = read_m4(archive.read(archive.namelist()[0]).decode())
    truth = np.array(read_m4(future.read_text())[1])
    horizon, by_series = truth.shape[1], defaultdict[str, Rows](list)
    for row in rows:
        by_series[row["series"]].append(row)
    ours = suggested_forecast(history, {"target": "value", "horizon": horizon}, list(by_series.values()))
    naive = np.array([each[-M4_SEASON + np.arange(horizon) % M4_SEASON] for each in series])
    report("M4 hourly", truth, {"Suggested": ours, "Seasonal naive": Forecast(naive)})
    return ours.smape(truth) <= MAX_M4_SMAPE and M4_COVERAGE[0] <= ours.coverage(truth) <= M4_COVERAGE[1]


def main(files: list[Path]) -> None:
    print("| Data | Forecast | sMAPE | MAE | RMSE | In the band | Seconds | CPU seconds |")
    print("|---|---|---|---|---|---|---|---|")
    ratio = float(np.mean([compare_on_shops(seed) for seed in range(SHOP_SEEDS)]))
    held = [ratio <= 1, *([compare_on_m4(*files)] if files else [])]
    print(f"\nOn shop sales, the mean MAE is {ratio:.3f} times that of the boosted trees.")
    sys.exit(None if all(held) else "A forecast fell short of its goal.")


if __name__ == "__main__":
    main([Path(each) for each in sys.argv[1:]])
