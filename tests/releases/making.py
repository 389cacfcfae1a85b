"""Makes this version's sample: what it stores and exports for a small job and sweep, and what it answers."""

import base64
import hashlib
import json
import tempfile
import zipfile
from pathlib import Path

import typer

from app import __version__
from app.store.backup import back_up
from app.store.folder import DATABASE, DATASETS, EVALUATIONS
from tests.releases.recipes import keep_recipes
from tests.releases.surface import kept_text, undocumented
from tests.support.client import Client
from tests.support.data import layer
from tests.support.images import png, zipped
from tests.support.server import Server

SAMPLES = Path(__file__).parent

# One job with most kinds of column, two tasks, a block, and all the state that a resumed job needs.
MODEL = {
    "format": 1,
    "args": {"width": 4},
    "layers": [
        layer("note", "Input", dtype="int64"),
        layer("embed", "Embedding", num_embeddings="$vocabulary", embedding_dim="$width", padding_idx=0),
        layer("mean", "Mean", axis=0),
        layer("photo", "Input"),
        layer("conv", "Conv2d", out_channels=2, kernel_size=3, padding="same"),
        layer("pool", "GlobalAvgPool"),
        layer("table", "Input"),
        layer("all", "Concat", axis=0) | {"inputs": ["mean", "pool", "table"]},
        layer("body", "Dense", units="$width * 2") | {"repeat": 1, "position": [10, 20]},
        layer("kind", "Linear", out_features="$outputs"),
        layer("price", "Linear", out_features="$outputs") | {"inputs": ["body"]},
    ],
    "outputs": ["kind", "price"],
    "blocks": {
        "Dense": {
            "args": {"units": 1},
            "layers": [
                layer("x", "Input"),
                layer("fc", "Linear", out_features="$units", bias=False),
                layer("norm", "BatchNorm1d"),
                layer("drop", "Dropout", p=0.1),
            ],
        }
    },
}
DATA = {
    "inputs": {"note": ["note"], "photo": ["photo"], "table": ["weight", "colour", "born"]},
    "targets": {"kind": {"target": "kind"}, "price": {"target": "price"}},
    "validation": 0.2,
}
SETTINGS = {
    "epochs": 2,
    "batch_size": 16,
    "optimizer": {"type": "Adam", "lr": 0.02},
    "schedule": {"type": "StepLR", "step_size": 1, "gamma": 0.5},
    "device": "cpu",
}
RESUMED_TO = 3
# A width of 0 is skipped.
SPACE = {"args.width": [4, 0], "epochs": {"low": 1, "high": 2}, "optimizer.lr": [0.02, 0.01]}


def pet(n):
    return {
        "kind": ("cat", "dög")[n % 2],
        "price": 10.5 + n % 7 * 3,
        "weight": 4.25 + n % 2 * 9 + n % 5,
        "colour": ("red", "grey", "black")[n % 3],
        "born": f"2020-{1 + n % 12:02}-{1 + n % 28:02}",
        "note": f"{('purrs', 'barks')[n % 2]} at the {('door', 'moon', 'post')[n % 3]} on day {n}",
        "photo": f"{n}.png",
    }


def pets():
    table = "".join(",".join(map(str, row)) + "\n" for row in [pet(0), *(pet(n).values() for n in range(40))])
    return zipped({"pets.csv": table, **{f"{n}.png": png(n, 4, 4) for n in range(40)}}, "pets.zip")


def work(api):
    """Gives what later versions must answer alike."""
    dataset, model = api.dataset(pets(), types='{"note": "text"}'), api.model(MODEL, "Pets")
    body = {"model_id": model["id"], "data": {"dataset_id": dataset["id"], **DATA}, **SETTINGS}
    job = api.finish(api.create("/jobs", body))
    checkpoint = api.patch(f"/checkpoints/{job['last_checkpoint_id']}", {"name": "pets"})
    api.evaluated(api.queue_evaluation(checkpoint["id"], dataset))
    api.swept(api.sweep(body, SPACE, 2, sampler="grid", seed=3, max_parameters=10_000))
    api.create("/sweeps/1/model")
    routes = ["/models/1", "/datasets/1", "/datasets/1/rows", "/datasets/1/profile", "/jobs/1"]
    routes += ["/jobs/1/metrics", "/checkpoints/pets", "/evaluations/1", "/evaluations/1/confusion"]
    routes += ["/sweeps/1", "/sweeps/1/trials", "/jobs/2", "/models/2"]
    replies = {route: api.get(route) for route in routes}
    for route in ("/models/1", "/models/2"):
        del replies[route]["report"]  # It is made afresh, and may be better worded.
    rows = [pet(n) | {"photo": {"base64": base64.b64encode(png(n, 4, 4)).decode()}} for n in (50, 51)]
    return {"replies": replies, "rows": rows, "predictions": api.predict("pets", rows=rows)["predictions"]}


def unpromised(version):
    """Returns the names that a release had, but did not show in its user docs."""
    return set((SAMPLES / f"{version}.undocumented").read_text("utf-8").split())


def main(replace: bool = typer.Option(False, help="Only for a version that has not been released.")):
    path = SAMPLES / f"{__version__}.zip"
    if path.exists() and not replace:
        raise SystemExit(f"{path} exists. A released version's sample never changes, so raise the version.")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with Server(folder / "data") as server, Client(server.url) as api:
            expected = work(api) | {"answers": keep_recipes(api)}
            expected["replies"]["/checkpoints/folds/int8"] = api.quantized("folds")
            expected["int8"] = {
                "folds": hashlib.sha256(api.download("folds", format="onnx-int8")).hexdigest()
            }
            members = {"model.json": json.dumps(api.get("/models/1")["graph"])}
            members["checkpoint.safetensors"] = api.download("pets")
            server.stop()
            back_up(server.data_dir, folder / "backup.zip")
            stored = [
                each for part in (DATASETS, EVALUATIONS) for each in (server.data_dir / part).rglob("*")
            ]
            for file in filter(Path.is_file, [folder / "backup.zip", server.data_dir / DATABASE, *stored]):
                members[file.relative_to(folder).as_posix()] = file.read_bytes()
            server.start()
            expected["resumed"] = api.metrics(api.finish(api.post("/jobs/1/resume", {"epochs": RESUMED_TO})))
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=9) as archive:
        for member, content in sorted((members | {"expected.json": json.dumps(expected)}).items()):
            archive.writestr(member, content)
    path.with_suffix(".json").write_text(kept := kept_text(), "utf-8")
    names = undocumented(json.loads(kept), SAMPLES.parents[1])
    path.with_suffix(".undocumented").write_text("\n".join([*sorted(names), ""]), "utf-8")
    print(f"Wrote {path} ({path.stat().st_size / 1e3:.0f} kB).")


if __name__ == "__main__":
    typer.run(main)
