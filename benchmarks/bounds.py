"""Small requests that ask for much work: `python -m benchmarks.bounds [CASE]...`. Linux alone."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Annotated, Any

import httpx
import numpy as np
import psutil
import typer

from benchmarks.large_table import measured
from benchmarks.serving import served
from tests.support.client import Client
from tests.support.data import chain, example_model, layer, linear_model

Json = dict[str, Any]

_RANDOM = np.random.default_rng(0)


class Bench:
    def __init__(self, pid: int, api: Client) -> None:
        self.pid, self.api = pid, api

    def processor_seconds(self) -> float:
        server = psutil.Process(self.pid)
        return sum(sum(each.cpu_times()[:4]) for each in (server, *server.children()))

    def post(self, what: str, route: str, **options: Any) -> None:
        """Prints a request's time, and the most memory that the server and its children held together."""

        def work() -> Json:
            with self.api.http.stream("POST", route, **options) as reply:
                return {"status": reply.status_code, "size": sum(map(len, reply.iter_bytes()))}

        before, stage = self.processor_seconds(), measured(self.pid, work)
        print(
            f"{what:<48}{stage.reply['status']}{stage.reply['size'] / 1e6:7.1f} MB sent{stage.seconds:7.2f} s"
            f"{self.processor_seconds() - before:7.2f} CPU s{stage.peak_bytes / 1e6:6.0f} MB at most",
            flush=True,
        )

    def trained(self, graph: Json, columns: Json) -> str:
        job = self.api.train(self.api.model(graph), self.api.dataset(as_csv(columns)), "y", epochs=1)
        return f"/checkpoints/{job['last_checkpoint_id']}"

    def untrained(self, *layers: Json) -> str:
        weights = {"unused": np.zeros(1, np.float32)} | {"head.bias": np.zeros(2, np.float32)}
        return (
            f"/checkpoints/{self.api.checkpoint(self.api.model(chain(*layers)), weights, strict=False)['id']}"
        )

    def slowest_beside(self, what: str, slow: Callable[[], object], quick: Callable[[], object]) -> None:
        quick()
        with ThreadPoolExecutor(1) as pool:
            working, waits = pool.submit(slow), []
            while not working.done():
                start = time.perf_counter()
                quick()
                waits.append(time.perf_counter() - start)
                time.sleep(0.05)
        working.result()
        print(f"  beside it, the slowest of {len(waits)} {what} took {max(waits):.2f} s", flush=True)


def as_csv(columns: Json) -> tuple[str, bytes]:
    rows = [columns, *zip(*columns.values(), strict=True)]
    return "table.csv", "\n".join(",".join(map(str, row)) for row in rows).encode()


def numbers(rows: int, columns: int) -> Json:
    return {f"x{n}": _RANDOM.normal(size=rows).round(3).tolist() for n in range(columns)}


def labels(rows: int, classes: int) -> Json:
    return {"y": [f"class {row % classes}" for row in range(rows)]}


def as_json(bench: Bench) -> None:
    route = bench.trained(linear_model(), numbers(8000, 2) | labels(8000, 2000)) + "/predict"
    for rows in (20_000, 4000):
        bench.post(f"{rows:,} rows of 2,000 classes", route, json={"rows": [{"x0": 1, "x1": 2}] * rows})


def download(bench: Bench) -> None:
    route = bench.trained(linear_model(), numbers(20_000, 2) | labels(20_000, 5000)) + "/predict"
    sent = {"files": {"file": as_csv(numbers(50_000, 2))}, "data": {"download": True}}
    bench.post("Download 50,000 rows of 5,000 classes", route, **sent)


def upsample(bench: Bench) -> None:
    start = layer("x", "Input", shape=[1, 2, 2]), layer("up", "Upsample", scale_factor=3000)
    wide = layer("conv", "Conv2d", out_channels=32, kernel_size=3), layer("relu", "ReLU")
    end = layer("last", "Conv2d", out_channels=1, kernel_size=3, stride=3000), layer("flat", "Flatten")
    head, sent = layer("head", "Linear", out_features=2), {"tensors": {"x": np.ones((2, 1, 2, 2)).tolist()}}
    route = bench.untrained(start[0], head, start[1])
    bench.post("Upsample ×3000 as the output", f"{route}/predict", json=sent)
    route = bench.untrained(*start, *wide, *end, head)
    bench.post("Upsample ×3000 before convolutions", f"{route}/predict", json=sent)


def explain(bench: Bench) -> None:
    small = bench.trained(linear_model(), numbers(40, 3) | labels(40, 2))
    for count in (2000, 19_999):
        columns = numbers(40, count)
        route = bench.trained(example_model("table"), columns | labels(40, 2)) + "/explain"
        sent = {"rows": [{name: values[0] for name, values in columns.items()}]}
        bench.post(f"Explain a row of {count:,} columns", route, json=sent)
    bench.slowest_beside(
        "other explanations",
        lambda: bench.post("The same again", route, json=sent),
        lambda: bench.api.post(f"{small}/explain", {"dataset_id": 1, "row": 0}),
    )
    with suppress(httpx.TimeoutException):
        bench.api.http.post(route, json=sent, timeout=0.5)
    before = bench.processor_seconds()
    time.sleep(5)
    print(f"  after its client left, it took {bench.processor_seconds() - before:.2f} CPU s more")


def cold(bench: Bench) -> None:
    start, head = layer("x", "Input", shape=[2]), layer("head", "Linear", out_features=2)
    warm = bench.untrained(start, head)
    deep = bench.untrained(start, *(layer(f"fc{n}", "Linear", out_features=3 + n) for n in range(300)), head)
    sent = {"tensors": {"x": [[1, 2]]}}
    bench.slowest_beside(
        "other predictions",
        lambda: bench.post("A cold checkpoint of 300 layers", f"{deep}/predict", json=sent),
        lambda: bench.api.post(f"{warm}/predict", sent),
    )


def texts(bench: Bench) -> None:
    words = np.array(["".join(each) for each in _RANDOM.choice(list("abcdefghijklmnop"), (30_000, 6))])
    written = [" ".join(words[_RANDOM.zipf(1.2, 5000) % len(words)]) for _ in range(2000)]
    request = {
        "dataset_id": bench.api.dataset(as_csv({"text": written} | labels(2000, 2)))["id"],
        "target": "y",
    }
    bench.post("Suggest for 2,000 texts of 5,000 words", "/suggestions", json=request)
    made = bench.api.post("/suggestions", request)
    bench.post("Validate", "/validate", json={"graph": made["graph"], "data": made["job"]["data"]})
    bench.post("Submit", "/jobs", json=made["job"] | {"model_id": bench.api.model(made["graph"])["id"]})


CASES = {case.__name__: case for case in (as_json, download, upsample, explain, cold, texts)}


def main(cases: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    for name in cases or CASES:
        with served() as (server, api):
            assert server.process is not None
            CASES[name](Bench(server.process.pid, api))


if __name__ == "__main__":
    typer.run(main)
