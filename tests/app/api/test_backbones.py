"""Getting a backbone from a stand-in for the Hub or from a folder, and what is proposed with it."""

import numpy as np
import pytest
import safetensors.numpy

from app.data.dataset import Column, Dataset
from app.pretrained.backbones import BACKBONES, StoredBackbone
from app.suggestions import suggesting
from engine.document import setup
from tests.support.client import Client, until
from tests.support.hub import LARGE, SMALL, Hub, closed_port, fetched, hub_env, seeded_file, settled
from tests.support.images import zipped
from tests.support.server import Server


def half_way(api):
    until(lambda: api.get(f"/backbones/{SMALL}")["progress"] > 0.48, "half of the file")
    backbone = api.get(f"/backbones/{SMALL}")
    assert (backbone["status"], backbone["progress"] <= 0.5) == ("fetching", True)


def test_a_download_shows_its_progress_and_outlives_its_server(tmp_path):
    with (
        Hub() as hub,
        Server(tmp_path / "data", env=hub_env(hub.server_port, tmp_path / "hub")) as server,
        Client(server.url) as api,
    ):
        assert "the answer was 404" in fetched(api, LARGE, "failed")["error"]
        hub.open.clear()
        assert api.post(f"/backbones/{SMALL}/fetch")["status"] == "fetching"
        half_way(api)
        assert api.post(f"/backbones/{SMALL}/cancel")["status"] == "absent"
        api.post(f"/backbones/{SMALL}/fetch")
        server.kill()
        server.start()
        half_way(api)
        hub.open.set()
        backbone = settled(api)
        assert backbone == api.post(f"/backbones/{SMALL}/fetch")
        assert [each["status"] for each in api.get("/backbones")["items"]][:2] == ["ready", "absent"]
        assert [each["id"] for each in api.get("/models")["items"]] == [backbone["model_id"]]
        stored = api.weights(SMALL)
        for name, values in safetensors.numpy.load(seeded_file()).items():
            np.testing.assert_array_equal(stored[name], values, strict=True)
    large = {each.name for each in tmp_path.rglob("*") if each.is_file() and each.stat().st_size > 1e7}
    assert large == {"layersmith.db", "layersmith.db-reserve"}


def test_with_no_network_the_message_says_how_to_bring_the_file(tmp_path):
    brought = tmp_path / "brought" / f"{SMALL}.safetensors"
    with (
        closed_port() as port,
        Server(
            tmp_path / "data",
            env=hub_env(port, tmp_path / "hub") | {"LAYERSMITH_BACKBONES_DIR": str(brought.parent)},
        ) as server,
        Client(server.url) as api,
    ):
        request = {"dataset_id": api.dataset(zipped([f"{n % 3}/{n}.png" for n in range(12)]))["id"]}
        request |= {"target": "label", "backbone": SMALL}
        error = fetched(api, status="failed")["error"]
        assert "the connection failed" in error
        assert (
            f"/timm/{SMALL}/resolve/main/model.safetensors on another machine, copy it to {brought}" in error
        )
        assert "not on this server yet" in api.refusal("POST", "/suggestions", request, 409)

        brought.parent.mkdir()
        safetensors.numpy.save_file({"fc.bias": np.zeros(1000, np.float32)}, brought)
        assert f"{brought} cannot serve as `timm/{SMALL}`" in fetched(api, status="failed")["error"]
        assert api.get("/models")["total"] == 0
        brought.write_bytes(seeded_file())
        checkpoint = fetched(api)["checkpoint_id"]

        api.patch(f"/checkpoints/{SMALL}", {"name": "mine"})
        made = api.post("/suggestions", request)
        assert made["job"]["init_from"] == {"checkpoint": checkpoint, "strict": False}
        assert "gives classes or numbers" in api.refusal(
            "POST", "/suggestions", request | {"target": None, "task": "reconstruction"}
        )
        api.delete("/checkpoints/mine")
        assert api.get(f"/backbones/{SMALL}")["status"] == "absent"


@pytest.mark.parametrize("name", ["resnet18", "model.safetensors", "timm%2Fresnet18.a1_in1k"])
def test_a_request_can_only_pick_from_the_list(api, points, name):
    api.refusal("POST", f"/backbones/{name}/fetch", status=404)
    request = {"dataset_id": points["id"], "target": "y", "backbone": name}
    assert SMALL in api.refusal("POST", "/suggestions", request)


@pytest.mark.parametrize(("name", "parameters"), [(SMALL, 11_689_512), (LARGE, 25_557_032)])
def test_a_new_head_is_all_that_is_left_to_train(name, parameters):
    result = setup(BACKBONES[name].with_new_head(64))
    assert (result.report.problems, result.report.parameter_count) == ([], parameters)
    children = result.network.children
    assert [name for name, layer in children.items() if layer.named_states() and not layer.frozen] == ["fc"]


def test_grey_images_are_prepared_as_the_backbone_expects():
    pixels = np.random.default_rng(0).integers(0, 256, (20, 1, 8, 8), np.uint8)
    dataset = Dataset([Column("scan", "image", pixels), Column("y", "number", np.arange(20) % 3.0)])
    start = StoredBackbone(BACKBONES[SMALL], 1, BACKBONES[SMALL].recipe.preprocessing)
    made = suggesting.suggestion_for(dataset, suggesting.SuggestionRequest(dataset_id=1, target="y"), start)
    assert setup(made.graph).network.input_shapes == {"image": (3, 224, 224)}
    assert "at 224×224" in " ".join(made.reasons)
