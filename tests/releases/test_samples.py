"""What each release stored or exported still opens, and means the same. `scripts/keep-formats` adds one."""

import hashlib
import json
import zipfile

import pytest

from app import __version__
from app.store.backup import restore
from tests.app.exporting.raw_files import RawFile
from tests.releases.making import RESUMED_TO, SAMPLES, unpromised
from tests.support.client import Client
from tests.support.server import Server


@pytest.fixture(params=sorted(SAMPLES.glob("*.zip")), ids=lambda path: path.stem)
def sample(request, tmp_path):
    with zipfile.ZipFile(request.param) as archive:
        archive.extractall(tmp_path / request.param.stem)
    return tmp_path / request.param.stem


def assert_covers(now, then, place="", may_go=()):
    """Replies may gain fields or lose undocumented ones, and another processor gives other last digits."""
    if isinstance(then, dict):
        for key, value in then.items():
            if key in now or key not in may_go:
                assert_covers(now[key], value, f"{place}/{key}", may_go)
    elif isinstance(then, list):
        for index, pair in enumerate(zip(now, then, strict=True)):
            assert_covers(*pair, f"{place}/{index}", may_go)
    else:
        assert now == (pytest.approx(then, rel=1e-3, abs=1e-5) if isinstance(then, float) else then), place


def test_this_version_has_its_sample():
    assert (SAMPLES / f"{__version__}.zip").is_file(), "Run scripts/keep-formats"


def test_a_data_folder_a_document_and_a_checkpoint_file_work_as_they_did(sample):
    expected = json.loads((sample / "expected.json").read_bytes())
    with Server(sample / "data") as server, Client(server.url) as api:
        replies = {route: api.get(route) for route in expected["replies"]}
        assert_covers(replies, expected["replies"], may_go=unpromised(sample.name))
        document, file = (
            api.create("/models/import", files={"file": (name, (sample / name).read_bytes())})
            for name in ("model.json", "checkpoint.safetensors")
        )
        weights = api.weights("pets")
        data = expected["replies"]["/jobs/1"]["data"]
        report = api.post("/validate", {"graph": document["model"]["graph"], "data": data})
        shapes = {each["name"]: each["shape"] for layer in report["layers"] for each in layer["parameters"]}
        assert shapes == {name: list(values.shape) for name, values in weights.items()}
        for ref in ("pets", file["checkpoint"]["id"]):
            assert_covers(api.predict(ref, rows=expected["rows"])["predictions"], expected["predictions"])
        raw = RawFile(api.download("pets", format="onnx-raw"))
        for row in expected["rows"]:  # A run takes one image.
            raw.check([row], api.predict("pets", rows=[row])["predictions"])
        for each in expected.get("answers", ()):
            assert_covers(api.post(each["route"], each["body"]), each["reply"], each["route"])
        for ref, digest in expected.get("int8", {}).items():
            assert hashlib.sha256(api.download(ref, format="onnx-int8")).hexdigest() == digest
        job = api.finish(api.post("/jobs/1/resume", {"epochs": RESUMED_TO}))
        assert_covers(api.metrics(job), expected["resumed"])
        if "/sweeps/1" in expected["replies"]:
            before = api.trials({"id": 1})
            sweep = api.swept(api.post("/sweeps/1/extend", {"trials": 3}))
            assert (sweep["counts"]["succeeded"], api.trials(sweep)[: len(before)]) == (3, before)


def test_a_backup_restores(sample):
    contents = restore(sample / "backup.zip", sample / "restored")
    assert all(contents.counts.values())
    for original in (sample / "data").glob("*/**/*"):
        copy = sample / "restored" / original.relative_to(sample / "data")
        assert original.is_dir() or copy.read_bytes() == original.read_bytes()
