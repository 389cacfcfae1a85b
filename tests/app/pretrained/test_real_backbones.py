"""The published weights, from the Hugging Face Hub, on real images."""

import time

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load

from app.pretrained.resnets import resnet50
from benchmarks.workloads import trainer_for
from engine.checks.training import build
from engine.document import Binding
from tests.engine.support.fake_gpu import fake_backend
from tests.support.client import Client
from tests.support.data import shared_file
from tests.support.hub import LARGE, SMALL, fetched
from tests.support.server import Server

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backbones")
    env = {"HF_HUB_OFFLINE": "0"}
    with Server(folder / "data", env=env) as server, Client(server.url) as client:
        yield client


@pytest.mark.parametrize("name", [SMALL, LARGE])
def test_a_backbone_knows_a_cat_and_a_coffee(api, name):
    files = [("file", (each, shared_file(each).read_bytes())) for each in ("chelsea.png", "coffee.png")]
    fetched(api, name)
    predictions = api.request("POST", f"/checkpoints/{name}/predict", 200, files=files)["predictions"]
    print(name, [(each["label"], each["probabilities"][each["label"]]) for each in predictions])
    assert [each["label"] for each in predictions] == ["285", "967"]


def test_a_new_head_on_the_frozen_backbone_tells_flowers_apart(api):
    flowers = api.dataset(shared_file("flowers-64px-1250.zip"))
    fetched(api)
    made = api.post("/suggestions", {"dataset_id": flowers["id"], "target": "label", "backbone": SMALL})
    start = time.monotonic()
    job = api.create("/jobs", {"model_id": api.model(made["graph"])["id"], **made["job"]})
    job = api.finish(job, seconds=3600)
    print(f"{time.monotonic() - start:.0f} s", api.get(f"/jobs/{job['id']}/metrics")["epochs"])
    assert job["init_report"]["misshapen"] == ["fc.weight", "fc.bias"]
    assert (job["warnings"], api.get(f"/jobs/{job['id']}/health")["findings"]) == (made["warnings"], [])
    assert api.metrics(job)[-1]["val_accuracy"] >= 0.78


@pytest.mark.parametrize("is_pretrained", [False, True])
def test_resnet50_on_photographs_keeps_tf32_on_a_correct_gpu(api, is_pretrained):
    network = build(resnet50(), Binding({"image": (3, 224, 224)}, {"fc": 1000}))
    if is_pretrained:
        fetched(api, LARGE)
        network.set_states(load(api.http.get(f"/checkpoints/{LARGE}/download").content))
    photographs = [Image.open(shared_file(name)).convert("RGB") for name in ("chelsea.png", "coffee.png")]
    crops = [np.asarray(each)[:224, left : left + 224] for each in photographs for left in (0, 200)]
    images = ((np.stack(crops).transpose(0, 3, 1, 2) / 255 - 0.45) / 0.225).astype(np.float32)
    trainer = trainer_for(network, (images, np.arange(4)), 4, backend := fake_backend("tf32"))
    assert (trainer.notes, backend.target.libraries.precision) == ([], "tf32")
