"""Each limit is passed on a server whose memory is capped, and by a client that does not wait for long."""

import gzip
import io
import json
import re
import resource
import socket
import struct
import subprocess
import sys
import zipfile
import zlib
from base64 import b64encode
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
import safetensors.numpy
from PIL import Image

from app.limits import LIMITS
from tests.app.data.tables.saving import as_ods
from tests.support.client import Client, job_body, until
from tests.support.data import blobs, chain, layer, linear_model, npz
from tests.support.jobs import ENDLESS
from tests.support.processes import children_of
from tests.support.server import ROOT, Server
from tests.support.sounds import file_of

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The cap and the peak of memory are Linux's")

MEMORY_CAP = 2 << 30  # of each process, with its threads' stacks
MAX_GROWTH = 300 << 20
SECONDS = 60
JSON = {"Content-Type": "application/json"}
X = layer("x", "Input", shape=[4])


def variables(limits):
    return {f"LAYERSMITH_MAX_{name}": value for name, value in limits.items()}


def cap(server, api):
    api.get("/health")
    api.http.timeout = SECONDS
    for pid in (server.process.pid, *children_of(server.process.pid)):
        resource.prlimit(pid, resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))


def peak_memory(server):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) << 10


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """The limits are the defaults, but for these."""
    settings = variables({"QUEUE": "1", "TRAINING_MEMORY": "40MB", "UNPACKED": "1GB"})
    with Server(tmp_path_factory.mktemp("limits") / "data", env=settings, fresh=True) as running:
        yield running


@pytest.fixture(scope="module")
def api(server):
    with Client(server.url) as client:
        cap(server, client)
        yield client


def announced(api, path, content_type, size):
    """The answer to headers alone: the body is never sent."""
    address = urlsplit(str(api.http.base_url))
    with socket.create_connection((address.hostname, address.port), SECONDS) as connection:
        connection.sendall(
            f"POST /api{path} HTTP/1.1\r\nHost: {address.netloc}\r\nConnection: close\r\n"
            f"Content-Type: {content_type}\r\nContent-Length: {size}\r\n\r\n".encode()
        )
        with connection.makefile("rb") as reply:
            head, _, body = reply.read().partition(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 413"), body
    return json.loads(body)["detail"]


def streamed(api, path, content_type, start, megabytes):
    """With no length given."""
    chunks = iter([start, *[b" " * (1 << 20)] * megabytes])
    return api.refusal("POST", path, status=413, content=chunks, headers={"Content-Type": content_type})


def problem_of(api, graph):
    problem, *_ = api.post("/validate", {"graph": graph})["problems"]
    assert problem["code"] == "limit"
    return problem["message"]


def import_refusal(api, *file, **form):
    return api.refusal("POST", "/datasets", files=[("file", file)], data=form)


def nested(depth, inner=None):
    blocks = {f"B{n}": chain(layer("x", "Input"), layer("a", f"B{n + 1}")) for n in range(depth - 1)}
    blocks[f"B{depth - 1}"] = chain(layer("x", "Input"), inner or layer("a", "ReLU"))
    return chain(X, layer("a", "B0")) | {"blocks": {k: {"layers": v["layers"]} for k, v in blocks.items()}}


def zip_of(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def zip_that_declares(size, count):
    content = bytearray(zip_of({f"{n}.csv": "a" for n in range(count)}))
    for found in re.finditer(b"PK\1\2", bytes(content)):
        struct.pack_into("<I", content, found.start() + 24, size)
    return bytes(content)


def zip_that_lists(count):
    ending = struct.pack("<4sQ2H2I4Q", b"PK\6\6", 44, 45, 45, 0, 0, count, count, 0, 0)
    start, mark, end = zip_of({"a.csv": "a"}).rpartition(b"PK\5\6")
    return start + ending + struct.pack("<4sIQI", b"PK\6\7", 0, len(start), 1) + mark + end


def png(side, declared=None):
    file = io.BytesIO()
    Image.new("L", (side, side)).save(file, "PNG")
    header = b"IHDR" + struct.pack(">2I", *[declared or side] * 2) + file.getvalue()[24:29]
    return file.getvalue()[:12] + header + struct.pack(">I", zlib.crc32(header)) + file.getvalue()[33:]


def icon_around(image):
    """Its own header says 16×16."""
    return struct.pack("<3H4B2H2I", 0, 1, 1, 16, 16, 0, 0, 1, 32, len(image), 22) + image


def job_refusal(api, graph, dataset, target="y", data=None, **settings):
    return api.refusal("POST", "/jobs", job_body(api.model(graph), dataset, target, data, **settings))


def wide_model(*layers):
    return chain(layer("x", "Input"), *layers, layer("head", "Linear", out_features="$outputs"))


def step_refusal(api):
    """The weights fit, and so does the batch size that is offered."""
    graph = wide_model(layer("a", "Linear", out_features=20_000), layer("b", "Tanh"))
    model, dataset = api.model(graph), api.dataset(npz(**blobs(2000)))
    refusal = api.refusal("POST", "/jobs", job_body(model, dataset, "y", batch_size=1000))
    offered = int(re.search(r"`batch_size` of (\d+)", refusal)[1])
    api.abandon(api.submit(model, dataset, "y", batch_size=offered))
    return refusal


def queue_refusal(api):
    body = job_body(api.model(linear_model()), api.dataset(npz(**blobs(30))), "y", epochs=ENDLESS)
    running = api.wait(api.create("/jobs", body), lambda now: now["status"] == "running")
    waiting = api.create("/jobs", body)
    refusal = api.refusal("POST", "/jobs", body, status=429)
    api.post(f"/jobs/{waiting['id']}/pause")
    later = api.create("/jobs", body)
    assert api.refusal("POST", f"/jobs/{waiting['id']}/resume", status=429) == refusal
    for each in (later, running):
        api.post(f"/jobs/{each['id']}/cancel")
    return refusal


HUGE = wide_model(layer("a", "Linear", out_features=40_000) | {"repeat": 50})
MANY_VALUES = ("many.csv", "x,y\n" + "".join(f"{n % 7},c{n}\n" for n in range(25_001)))
MULTIPART = "multipart/form-data; boundary=b"
FILE_START = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.csv"\r\n\r\n'

SHRINKING = (
    layer("wide", "Conv2d", out_channels=32, kernel_size=3),
    layer("relu", "ReLU"),
    layer("last", "Conv2d", out_channels=1, kernel_size=3, stride=3000),
)


def enlarged_refusal(api, *later, **body):
    start = layer("x", "Input", shape=[1, 2, 2]), layer("head", "Linear", out_features=2)
    model = api.model(chain(*start, layer("up", "Upsample", scale_factor=3000), *later))
    ref = api.checkpoint(model, {"head.bias": np.zeros(2, np.float32)}, strict=False)["id"]
    body["tensors"] = {"x": np.ones((2, 1, 2, 2)).tolist()}
    return api.refusal("POST", f"/checkpoints/{ref}/predict", body)


def download_refusal(api):
    model = api.model(
        chain(layer("x", "Input"), layer("wide", "Linear", out_features=9000), linear_model()["layers"][1])
    )
    ref = api.train(model, api.dataset(("a.csv", "x,y\n1,a\n2,b\n3,a\n4,b\n")), "y", epochs=1)[
        "last_checkpoint_id"
    ]
    sent = {
        "files": {"file": ("new.csv", "x\n" + "1\n" * 12_000)},
        "data": {"download": True, "layers": "wide"},
    }
    return api.refusal("POST", f"/checkpoints/{ref}/predict", **sent)


def writing_refusal(api, **body):
    model, bias = api.model(chain(X, layer("head", "Linear", out_features=2))), np.zeros(2, np.float32)
    ref = api.checkpoint(model, {"head.bias": bias}, strict=False)["id"]
    return api.refusal("POST", f"/checkpoints/{ref}/generate", body)


PAST_A_LIMIT = {
    "request: announced": lambda api: announced(api, "/validate", "application/json", 200 << 20),
    "request: streamed": lambda api: streamed(api, "/models", "application/json", b"{", 129),
    "request: posing as an upload": lambda api: announced(api, "/validate", MULTIPART, 200 << 20),
    "upload: announced": lambda api: announced(api, "/datasets", MULTIPART, 60 << 30),
    "upload: to predict": lambda api: announced(api, "/checkpoints/1/predict", MULTIPART, 60 << 30),
    "json-depth: body": lambda api: api.refusal("POST", "/validate", content=b"[" * 10**7, headers=JSON),
    "json-depth: file": lambda api: api.refusal(
        "POST", "/models/import", files={"file": ("a.json", b'{"a":' * 10**5)}
    ),
    "json-depth: form field": lambda api: import_refusal(api, "a.csv", "a", types='{"a":' * 10**4),
    "layers: repeated": lambda api: problem_of(api, chain(X, layer("a", "ReLU") | {"repeat": 10**9})),
    "layers: listed": lambda api: problem_of(api, chain(*[X] * 10_001)),
    "nesting": lambda api: problem_of(api, nested(2000)),
    "expression": lambda api: problem_of(api, chain(X, layer("a", "Linear", out_features="1+" * 10**6))),
    "tensor": lambda api: problem_of(api, chain(X, layer("a", "Linear", out_features=10**9))),
    "training-memory: weights": lambda api: job_refusal(api, HUGE, api.dataset(npz(**blobs(30)))),
    "training-memory: weights that start afresh": lambda api: api.refusal(
        "POST",
        "/checkpoints",
        files={"file": ("w", safetensors.numpy.save({"head.bias": np.zeros(3, np.float32)}))},
        data={
            "model_id": api.model(chain(X, *HUGE["layers"][1:]) | {"args": {"outputs": 3}})["id"],
            "strict": False,
        },
    ),
    "training-memory: step": step_refusal,
    "queue": queue_refusal,
    "trials": lambda api: api.refusal("POST", "/sweeps/1/extend", {"trials": 10**9}),
    "unpacked": lambda api: import_refusal(api, "a.zip", zip_that_declares(10**9, 2)),
    "archive-files": lambda api: import_refusal(api, "a.zip", zip_that_lists(10**9)),
    "pixels": lambda api: import_refusal(api, "a.zip", zip_of({"a/1.png": png(1, declared=60_000)})),
    "audio-seconds": lambda api: import_refusal(
        api, "a.zip", zip_of({"a/1.flac": file_of(np.zeros(4000 * 3700, np.int16), 4000, "FLAC")})
    ),
    "prompt": lambda api: writing_refusal(api, prompt="a" * 10**7),
    "generated": lambda api: writing_refusal(api, length=10**9),
    "columns": lambda api: import_refusal(api, "a.csv", ("a," * 10**6 + "a\n") * 3),
    "empty-cells": lambda api: import_refusal(
        api, "a.ods", as_ods([["a"], *[[]] * 3000, [None] * 999 + [1]])
    ),
    "categories": lambda api: import_refusal(
        api, "a.csv", "y\n" + "\n".join(map(str, range(600_000))), types='{"y": "category"}'
    ),
    "reply-values: outputs": enlarged_refusal,
    "reply-values: activations": lambda api: enlarged_refusal(api, *SHRINKING, layers=["up"]),
    "prediction-memory": lambda api: enlarged_refusal(api, *SHRINKING),
    "download-cells": download_refusal,
    "classes: target": lambda api: job_refusal(api, linear_model(), api.dataset(MANY_VALUES)),
}


def assert_names(case, refusal):
    name = case.partition(":")[0]
    assert re.search(rf"past the limit of [\d,.]+ \w+\..* --max-{name} ", refusal), refusal


@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_what_is_past_a_limit_is_refused_by_name_in_little_memory(server, api, case):
    Path(f"/proc/{server.process.pid}/clear_refs").write_text("5")  # The peak starts again.
    before = peak_memory(server)
    assert_names(case, PAST_A_LIMIT[case](api))
    assert peak_memory(server) - before < MAX_GROWTH
    assert "Traceback" not in server.log


def test_the_many_small_parts_of_a_form_do_not_fill_the_memory(server, api):
    Path(f"/proc/{server.process.pid}/clear_refs").write_text("5")
    before, part = peak_memory(server), bytes(900 << 10)
    assert "one model at a time" in api.refusal("POST", "/models/import", files=[("file", ("a", part))] * 100)
    assert peak_memory(server) - before < 30 << 20
    fields = [("name", (None, b"a"))] * 201
    assert "Too many fields" in api.refusal("POST", "/datasets", files=fields, status=400)


def test_a_long_reply_passes_through_the_disk_and_leaves_nothing_there(server, api):
    start = layer("x", "Input", shape=[1, 1, 2]), layer("head", "Linear", out_features=2)
    model = api.model(chain(*start, layer("up", "Upsample", scale_factor=600)))
    weights = {"head.weight": np.eye(2, dtype=np.float32), "head.bias": np.zeros(2, np.float32)}
    x = np.array([[[[0.1, 0.7]]]], np.float32)
    outputs = api.predict(api.checkpoint(model, weights)["id"], tensors={"x": x.tolist()})["outputs"]
    np.testing.assert_array_equal(outputs["up"], x.repeat(600, 2).repeat(600, 3))
    until(
        lambda: not any(each.is_file() for each in (server.data_dir / ".layersmith-scratch").iterdir()),
        "it to go",
    )


def test_every_limit_that_refuses_has_a_case():
    """The two caches evict instead, as their own tests show, and requests wait for a scorer."""
    cases = {case.partition(":")[0] for case in PAST_A_LIMIT}
    assert cases == {limit.name for limit in LIMITS} - {"feature-cache", "node-cache", "scorers"}


@pytest.mark.full
def test_thousands_of_classes_train_and_give_a_confusion_matrix(server, api):
    table = "x,y\n" + "".join(f"{n % 7},c{n}\n" for n in range(20_000))
    dataset = api.dataset(("many.csv", table), types='{"y": "category"}')
    assert len(dataset["columns"][1]["classes"]) == 20_000
    job = api.train(api.model(linear_model()), dataset, "y", {"validation": 0}, epochs=1)
    few = api.dataset(("few.csv", "x,y\n1,c5\n1,c5\n2,c19999\n"))
    evaluation = api.evaluated(api.queue_evaluation(job["last_checkpoint_id"], few))
    assert [cell[2] for cell in api.get(f"/evaluations/{evaluation['id']}/confusion")["cells"]] == [2, 1]


LOWERED = {
    "REQUEST": "100KB",
    "UPLOAD": "1MB",
    "JSON_DEPTH": "6",
    "LAYERS": "4",
    "NESTING": "1",
    "EXPRESSION": "3",
    "TENSOR": "30,000",
    "TRAINING_MEMORY": "1MB",
    "UNPACKED": "1MB",
    "PIXELS": "100",
    "COLUMNS": "2",
    "CLASSES": "3",
}
DEEP = nested(3, layer("a", "Linear", out_features="100 + 100"))
DEEP["layers"] = wide_model(layer("flat", "Flatten"), layer("deep", "B0"))["layers"]


@pytest.fixture(scope="module")
def lowered(tmp_path_factory):
    """A server that holds work from before its limits were lowered: a client, a job and its dataset."""
    folder = tmp_path_factory.mktemp("lowered") / "data"
    with Server(folder) as server, Client(server.url) as api:
        dataset = api.dataset(("p.zip", zip_of({f"{n % 4}/{n}.png": png(16) for n in range(24)})))
        job = api.train(api.model(DEEP), dataset, "label", epochs=1)
    with Server(folder, env=variables(LOWERED)) as server, Client(server.url) as api:
        cap(server, api)
        yield api, job, dataset


@pytest.mark.full
def test_stored_work_outlives_the_lowering_of_limits(lowered):
    api, job, dataset = lowered
    assert api.get(f"/models/{job['model_id']}")["graph"] == DEEP
    assert len(api.get(f"/datasets/{dataset['id']}/rows")["items"]) == 24
    api.post(f"/jobs/{job['id']}/resume", {"epochs": 2})
    ref = api.finish(job)["last_checkpoint_id"]
    (answer,) = api.predict(ref, rows=[{"image": {"base64": b64encode(png(8)).decode()}}])["predictions"]
    assert len(answer["probabilities"]) == 4
    assert api.evaluate(ref, dataset, split="train")["rows"] == 24
    api.evaluated(api.queue_evaluation(ref, dataset, split="train"))
    for kind in ("safetensors", "npz", "onnx", "pytorch"):
        assert api.download(ref, format=kind)


def last_checkpoint(api, job):
    return api.get(f"/jobs/{job['id']}")["last_checkpoint_id"]


def image_refusal(api, job, content):
    rows = [{"image": {"base64": b64encode(content).decode()}}]
    return api.refusal("POST", f"/checkpoints/{last_checkpoint(api, job)}/predict", {"rows": rows})


PAST_A_LOWERED_ONE = {
    "request: file": lambda api, _: api.refusal(
        "POST", "/models/import", files={"file": ("a.json", b" " * 200_000)}
    ),
    "upload: streamed": lambda api, _: streamed(api, "/datasets", MULTIPART, FILE_START, 2),
    "layers: a new job": lambda api, job: api.refusal(
        "POST", "/jobs", job_body({"id": job["model_id"]}, api.dataset(npz(**blobs(30))), "y")
    ),
    "unpacked: gzip": lambda api, _: import_refusal(api, "a.csv.gz", gzip.compress(b"1\n" * (1 << 20))),
    "pixels: to predict": lambda api, job: image_refusal(api, job, png(11)),
    "pixels: within an icon": lambda api, job: image_refusal(api, job, icon_around(png(1, 60_000))),
    "columns: arrays": lambda api, _: import_refusal(api, *npz(a=[1], b=[1], c=[1])),
}


@pytest.mark.full
@pytest.mark.parametrize("case", PAST_A_LOWERED_ONE)
def test_a_setting_reaches_every_process(lowered, case):
    assert_names(case, PAST_A_LOWERED_ONE[case](*lowered[:2]))


def test_an_option_limits_training_in_a_terminal(tmp_path):
    (table := tmp_path / "a.csv").write_text("a,b,y\n1,2,3\n")
    command = [sys.executable, "-m", "app", "train", "auto", table, "--target", "y", "--max-columns", "2"]
    ended = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=SECONDS, check=False)
    assert ended.returncode == 1
    assert_names("columns", ended.stderr)
