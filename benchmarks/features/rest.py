"""Declares the requests to time. Each is timed the first time that it is made, as a person meets it."""

import json
from functools import partial

from benchmarks.features import made_data
from benchmarks.features.workshop import IMAGES, ROWS, TEXTS, WEIGHTS, Group, Json, Work, Workshop
from tests.support.client import until

FEATURES = Group("rest")


@FEATURES.add(IMAGES, "images")
def import_images(shop: Workshop, count: int) -> Work:
    return partial(shop.api.dataset, made_data.images(shop.folder / "more.zip", count))


@FEATURES.add(ROWS // 10)
def import_excel(shop: Workshop, rows: int) -> Work:
    return partial(shop.api.dataset, made_data.workbook(shop.folder / "table.xlsx", rows))


@FEATURES.add(ROWS)
def import_parquet(shop: Workshop, rows: int) -> Work:
    return partial(shop.api.dataset, made_data.table(shop.folder / "more.parquet", rows))


@FEATURES.add(ROWS)
def profile_table(shop: Workshop, _: int) -> Work:
    return partial(shop.api.get, f"/datasets/{shop.table['id']}/profile", target="bought")


def _suggesting(shop: Workshop, dataset: Json, target: str, **more: str) -> Work:
    return partial(shop.api.post, "/suggestions", {"dataset_id": dataset["id"], "target": target, **more})


@FEATURES.add(ROWS)
def suggest_table(shop: Workshop, _: int) -> Work:
    return _suggesting(shop, shop.table, "bought")


@FEATURES.add(ROWS)
def suggest_forecast(shop: Workshop, rows: int) -> Work:
    dataset = shop.api.dataset(made_data.sales(shop.folder / "sales.parquet", rows))
    return _suggesting(shop, dataset, "sales", task="forecasting")


@FEATURES.add(TEXTS, "texts")
def suggest_text(shop: Workshop, _: int) -> Work:
    return _suggesting(shop, shop.texts, "topic")


@FEATURES.add(IMAGES, "images")
def suggest_images(shop: Workshop, _: int) -> Work:
    return _suggesting(shop, shop.images, "label")


@FEATURES.add(ROWS)
def submit(shop: Workshop, _: int) -> Work:
    assert shop.table_job
    return lambda: shop.api.post(f"/jobs/{shop.api.create('/jobs', shop.table_request)['id']}/cancel")


def _fitting_baseline(shop: Workshop, job: Json) -> Work:
    def is_ready() -> bool:
        state = shop.api.get(f"/jobs/{job['id']}/strong-baseline")
        assert state["status"] != "unavailable", state
        return bool(state["status"] == "ready")

    return partial(until, is_ready, "a strong baseline")


@FEATURES.add(ROWS)
def baseline_table(shop: Workshop, _: int) -> Work:
    return _fitting_baseline(shop, shop.table_job)


@FEATURES.add(TEXTS, "texts")
def baseline_text(shop: Workshop, _: int) -> Work:
    return _fitting_baseline(shop, shop.text_job)


def _adding_rows(shop: Workshop, rows: int) -> Work:
    """Returns the work of adding a tenth more rows."""
    more = made_data.table(shop.folder / "added.parquet", rows // 10, first=rows)
    path, files = f"/datasets/{shop.table['id']}/append", {"file": (more.name, more.read_bytes())}
    return lambda: shop.api.imported(shop.api.create(path, files=files))


@FEATURES.add(ROWS)
def add_rows(shop: Workshop, rows: int) -> Work:
    return _adding_rows(shop, rows)


@FEATURES.add(ROWS)
def compare(shop: Workshop, rows: int) -> Work:
    grown = _adding_rows(shop, rows)()
    assert isinstance(grown, dict)
    job = shop.api.finish(shop.api.create(f"{shop.checkpoint}/retrain", {"dataset_id": grown["id"]}))
    against = {"against": shop.table_job["last_checkpoint_id"]}
    return partial(shop.api.post, f"/checkpoints/{job['last_checkpoint_id']}/compare", against)


def _sending_rows(route: str, shop: Workshop, rows: int) -> Work:
    path, body = f"{shop.checkpoint}/{route}", json.dumps({"rows": made_data.records(rows)})
    headers = {"Content-Type": "application/json"}
    return lambda: shop.api.http.post(path, content=body, headers=headers).raise_for_status()


FEATURES.add(ROWS // 10, name="predict-rows")(partial(_sending_rows, "predict"))
FEATURES.add(ROWS // 10, name="embed-rows")(partial(_sending_rows, "embed"))


@FEATURES.add(ROWS)
def explain(shop: Workshop, _: int) -> Work:
    return partial(shop.api.post, f"{shop.checkpoint}/explain", {"dataset_id": shop.table["id"], "row": 0})


@FEATURES.add(ROWS)
def importance(shop: Workshop, _: int) -> Work:
    return partial(shop.api.post, f"{shop.checkpoint}/importance", {"dataset_id": shop.table["id"]})


def _reading_evaluation(route: str, shop: Workshop, _: int) -> Work:
    return partial(shop.api.get, f"{shop.evaluation}/{route}")


for _name, _route in (("worst-rows", "rows"), ("map", "map"), ("neighbours", "rows/0/neighbours")):
    FEATURES.add(ROWS, name=_name)(partial(_reading_evaluation, _route))


@FEATURES.add(1, "trials")
def sweep(shop: Workshop, trials: int) -> Work:
    """Returns a sweep on a small table, so that the time is the sweep's own."""
    dataset = shop.api.dataset(made_data.table(shop.folder / "small.parquet", 1000))
    job = shop.table_request | {"data": {"dataset_id": dataset["id"], "target": "bought"}}
    space = {"optimizer.lr": {"low": 1e-4, "high": 0.1, "log": True}}
    return lambda: shop.api.swept(shop.api.sweep(job, space, trials))


def _downloading(kind: str, shop: Workshop, _: int) -> Work:
    return partial(shop.api.download, shop.heavy["id"], format=kind)


for _kind in ("safetensors", "npz", "onnx", "pytorch"):
    FEATURES.add(WEIGHTS, "weights", f"download-{_kind}")(partial(_downloading, _kind))


@FEATURES.add(1, "blocks")
def download_transformers(shop: Workshop, blocks: int) -> Work:
    # Only this feature needs PyTorch.
    from transformers.utils.logging import disable_progress_bar

    from tests.support.transformer_files import save_tiny

    disable_progress_bar()  # type: ignore[no-untyped-call]
    sizes = {"hidden_size": 384, "intermediate_size": 1536, "num_hidden_layers": blocks}
    save_tiny(folder := shop.folder / "bert", "bert", **sizes)
    files = [("file", (each.name, each.read_bytes())) for each in folder.iterdir()]
    checkpoint = shop.api.create("/models/import", files=files)["checkpoint"]
    return partial(shop.api.download, checkpoint["id"], format="transformers")


@FEATURES.add(WEIGHTS, "weights")
def import_onnx(shop: Workshop, _: int) -> Work:
    file = ("heavy.onnx", shop.api.download(shop.heavy["id"], format="onnx"))
    return partial(shop.api.create, "/models/import", files={"file": file})


@FEATURES.add(WEIGHTS, "weights")
def upload_checkpoint(shop: Workshop, _: int) -> Work:
    weights = {name: -values for name, values in shop.api.weights(shop.heavy["id"]).items()}
    return partial(shop.api.checkpoint, {"id": shop.heavy["model_id"]}, weights)
