"""No request gets a 5xx, hangs the server or crashes a process.

Schemathesis makes some from our OpenAPI document. Others are damaged copies of sound ones, and reach further.
"""

import json
import random
import struct
from base64 import b64encode
from dataclasses import dataclass, field
from functools import cache
from itertools import product

import httpx
import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from app.data.samples import SAMPLES
from app.pretrained.backbones import BACKBONES
from tests.app.exporting.test_downloads import CASES, IMAGES, NEW, SALES
from tests.support.client import Client, job_body
from tests.support.hub import Hub, hub_env
from tests.support.mutations import mutated_bytes, mutated_json, places
from tests.support.server import Server
from tests.support.sounds import call, cell_of, file_of

SECONDS = 120
CHECKS = [not_a_server_error, checks.status_code_conformance, checks.response_schema_conformance]
STEERING = {
    "optimizer": {"type": "AdamW", "lr": 0.01, "betas": [0.9, 0.99], "weight_decay": 0.1},
    "schedule": {"type": "StepLR", "step_size": 2, "gamma": 0.5},
    "clipping": {"max_norm": 1.0},
    "early_stopping": {"patience": 2},
    "monitor": "val_loss",
    "seed": 1,
    "freeze": [],
}
SPACE = {"optimizer.lr": {"low": 1e-4, "high": 0.1, "log": True}, "optimizer.type": ["Adam", "AdamW"]}
IMAGE_ROWS = [{"image": {"base64": b64encode(IMAGES[0][1]).decode()}}]
ROWS = {
    "forecasting": SALES[:3],
    "forecasting with known columns": [row | {"promo": 0} for row in SALES[:3]],
    "reconstruction": IMAGE_ROWS,
    "segmentation": IMAGE_ROWS,
    "detection": IMAGE_ROWS,
    "sound": [{"audio": cell_of(file_of(call("rise")))}],
    "language": [{"text": "The old k"}],
    "arrays": [{"x": [[1, 2, 3], [4, 5, 6]], "ids": [1, 2, 3]}],
}


@dataclass
class Stock:
    """One task, taken all the way from a model to an evaluation."""

    task: str
    model: dict
    dataset: dict
    job: dict
    evaluation: dict
    sweep: dict

    @property
    def ids(self):
        ref = self.job["last_checkpoint_id"]
        named = {"model": self.model, "dataset": self.dataset, "job": self.job, "evaluation": self.evaluation}
        named["sweep"] = self.sweep
        return {f"{kind}_id": each["id"] for kind, each in named.items()} | {"checkpoint_id": ref, "ref": ref}


@dataclass
class Target:
    server: Server
    api: Client
    faults: dict = field(default_factory=dict)
    _read: int = 0

    def __post_init__(self):
        self.stock = cache(self._stock)

    def _stock(self, task):
        graph, file, data, _ = CASES[task]
        model, dataset = self.api.model(graph), self.api.dataset(file)
        job = self.api.train(model, dataset, None, data, epochs=1, batch_size=999)
        evaluation = self.api.evaluated(self.api.queue_evaluation(job["last_checkpoint_id"], dataset))
        sweep = self.api.sweep(job_body(model, dataset, None, data, epochs=1, batch_size=999), SPACE, 1)
        return Stock(task, model, dataset, job, evaluation, self.api.swept(sweep))

    def judge(self, request, failure=None):
        """The log has what fails out of a reply's sight: in a stream, a worker or an import."""
        log = self.server.log
        fresh, self._read = log[self._read :], len(log)
        if failure or "Traceback" in fresh:
            self.faults.setdefault(f"{failure or ''}"[:600] + fresh[-900:], str(request)[:2000])

    def send(self, method, path, **content):
        try:
            response = self.api.http.request(method, path, **content)
        except httpx.TransportError as error:
            self.judge((method, path, content), repr(error))
            return None
        self.judge((method, path, content), response.is_server_error and response.text)
        return response

    def stop_jobs(self):
        for path, status in product(("/sweeps", "/jobs"), ("queued", "running")):
            for each in self.api.get(path, status=status)["items"]:
                self.api.http.post(f"{path}/{each['id']}/cancel")

    def assert_sound(self):
        self.api.get("/health")
        self.judge("in the background")
        faults, self.faults = self.faults, {}
        assert not faults, "\n\n".join(f"{request}\n{fault}" for fault, request in faults.items())


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    """Samples and backbones are fetched from a stand-in on loopback."""
    folder = tmp_path_factory.mktemp("requests")
    with Hub() as hub:
        env = hub.env | hub_env(hub.server_port, folder / "hub") | {"LAYERSMITH_MAX_TRAINING_MEMORY": "500MB"}
        with Server(folder / "data", env=env) as server, Client(server.url) as api:
            api.http.timeout = SECONDS
            yield Target(server, api)


def sound_requests(stock):
    graph, _, data, _ = CASES[stock.task]
    ids, rows = stock.ids, ROWS.get(stock.task, NEW[:1])
    job = job_body(stock.model, stock.dataset, None, data | {"validation": 0.2, "normalize": True})
    checkpoint, dataset = f"/checkpoints/{ids['ref']}", {"dataset_id": ids["dataset_id"]}
    start = {"init_from": {"checkpoint": ids["ref"], "strict": False}, "epochs": 1, "batch_size": 999}
    return [
        ("/validate", {"graph": graph, "data": job["data"], "args": {}, "batch_size": 8}),
        ("/source", {"graph": graph, "data": job["data"]}),
        ("/models", {"name": "a", "graph": graph}),
        ("/jobs", job | STEERING | start),
        (f"{checkpoint}/predict", {"rows": rows, "layers": ["head"]}),
        ("/sweeps", {"job": job | STEERING | start, "space": SPACE, "trials": 1, "sampler": "tpe"}),
        (f"{checkpoint}/evaluate", dataset | {"split": "validation", "batch_size": 256}),
        (f"{checkpoint}/explain", {"rows": rows}),
        (f"{checkpoint}/importance", dataset | {"repeats": 1, "seed": 0, "max_rows": 10}),
        ("/suggestions", dataset | {key: data[key] for key in data.keys() & {"target", "task", "horizon"}}),
    ]


def sizes(sample, broad, sampled="classification"):
    broadly = [pytest.param(task, broad, marks=pytest.mark.full) for task in CASES]
    return pytest.mark.parametrize(("task", "count"), [(sampled, sample), *broadly])


@sizes(5, 50)
def test_damaged_requests(target, task, count):
    """The sample leaves out the later routes, each of which starts a process."""
    chance, statuses = random.Random(f"{task}{count}"), set()
    for path, body in sound_requests(target.stock(task))[:count]:
        for _ in range(count):
            if response := target.send("POST", path, json=mutated_json(body, chance)):
                statuses.add(response.status_code)
        target.stop_jobs()
    target.assert_sound()
    assert {200, 201, 422} <= statuses


def with_mutated_description(download, chance):
    """What a safetensors download says of its model and its preprocessing."""
    (length,) = struct.unpack("<Q", download[:8])
    header = json.loads(download[8 : 8 + length])
    notes = header["__metadata__"]
    notes["layersmith"] = json.dumps(mutated_json(json.loads(notes["layersmith"]), chance))
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + download[8 + length :]


@sizes(4, 40)
def test_damaged_checkpoint_files(target, task, count):
    stock, chance, statuses = target.stock(task), random.Random(f"{task}{count}"), set()
    ours, npz = (target.api.download(stock.ids["ref"], format=kind) for kind in ("safetensors", "npz"))
    for _ in range(count):
        for content in (ours, npz):
            files = {"file": ("weights", mutated_bytes(content, chance))}
            target.send("POST", "/checkpoints", files=files, data={"model_id": stock.model["id"]})
        files = {"file": ("model.safetensors", with_mutated_description(ours, chance))}
        response = target.send("POST", "/models/import", files=files)
        statuses.add(response.status_code)
        if response.is_success:
            path = f"/checkpoints/{response.json()['checkpoint']['id']}"
            target.send("POST", f"{path}/predict", json={"rows": ROWS.get(task, NEW)})
            target.send("POST", f"{path}/evaluate", json={"dataset_id": stock.dataset["id"]})
            target.send("GET", f"{path}/download", params={"format": "pytorch"})
    target.assert_sound()
    assert 422 in statuses


def real_values(stock, path):
    """What exists, by the name of a parameter or a field, so that a request gets past 404."""
    columns = stock.dataset["columns"]
    names = [column["name"] for column in columns]
    classes = [label for column in columns for label in column["classes"] or ()] or ["0"]
    kinds = {"samples": [each.name for each in SAMPLES], "backbones": [*BACKBONES], "layers": ["head"]}
    return (
        {name: [value] for name, value in stock.ids.items()}
        | dict.fromkeys(("column", "target", "time"), names)
        | dict.fromkeys(("label", "actual", "predicted", "not_actual", "not_predicted", "value"), classes)
        | {"version": [1], "model_version": [1], "row": [0, 1], "output": ["head"]}
        | {"graph": [stock.model["graph"]]}
        | {"name": next((each for kind, each in kinds.items() if kind in path), ["head.weight"])}
    )


def make_real(case, real, chance):
    for part, share in ((case.path_parameters, 0.9), (case.query, 0.7), (case.body, 0.7)):
        for holder in [each for _, each in places(part) if isinstance(each, dict)]:
            for key in sorted(holder.keys() & real.keys()):
                if chance.random() < share:
                    holder[key] = chance.choice(real[key])


def schema_of(target):
    """Schemathesis cannot check a reply against `prefixItems`, so of a tuple it checks only the length."""
    document = target.api.http.get(f"{target.server.url}/openapi.json").json()
    for holder in [each for _, each in places(document) if isinstance(each, dict)]:
        holder.pop("prefixItems", None)
    return schemathesis.openapi.from_dict(document)


def turn(operation):
    """Deleting comes last, and takes what needs a thing before the thing."""
    order = ["layers", "evaluations", "checkpoints", "jobs", "sweeps", "models", "datasets"]
    if operation.method != "delete":
        return -1
    return next((place for place, kind in enumerate(order) if kind in operation.path), len(order))


@pytest.mark.parametrize(
    ("tasks", "count", "step"),
    [(["classification"], 3, 7), pytest.param([*CASES], 25, 1, marks=pytest.mark.full)],
)
def test_schemathesis(target, tasks, count, step):
    """`count` sound requests and as many wrong ones, for every `step`th route."""
    stocks, chance, reached = [target.stock(task) for task in tasks], random.Random(count), set()
    target.stock.cache_clear()  # They are edited, and in the end deleted.
    schema = schema_of(target)
    operations = sorted((each.ok() for each in schema.get_all_operations()), key=turn)[::step]

    def send(case):
        make_real(case, real_values(chance.choice(stocks), case.path), chance)
        response = case.call(target.server.url, timeout=SECONDS)
        try:
            case.validate_response(response, checks=CHECKS)
        except schemathesis.errors.FailureGroup as failures:
            target.judge((case.method, case.formatted_path, case.query, case.body), failures.exceptions)
        else:
            target.judge((case.method, case.formatted_path, case.query, case.body))
        if response.status_code < 300:
            reached.add(case.operation.label)

    chosen = settings(
        max_examples=count,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=[*HealthCheck],
    )
    for operation in operations:
        # Any text is a sound name, so there is no wrong request to make for a route that takes only that.
        can_be_wrong = operation.query or operation.body or "_id}" in operation.path
        for mode in (GenerationMode.POSITIVE, GenerationMode.NEGATIVE)[: 2 if can_be_wrong else 1]:
            seed(count)(chosen(given(case=operation.as_strategy(mode))(send)))()
        if operation.method == "post":
            target.stop_jobs()
    target.assert_sound()
    assert len(reached) > len(operations) / 2
