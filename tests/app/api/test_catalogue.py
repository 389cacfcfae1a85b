import tomllib

import pytest

from tests.support.data import chain, example_model, layer, linear_model
from tests.support.server import ROOT


def validate(api, graph, **data):
    return api.post("/validate", {"graph": graph, **({"data": data} if data else {})})


def test_health(api):
    health = api.get("/health")
    assert (
        health["version"] == tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    )
    assert health["devices"][0]["name"] == "cpu"


def test_layers_come_with_schemas(api):
    kinds = {kind["type"]: kind for kind in api.get("/layers")["items"]}
    assert "out_channels" in kinds["Conv2d"]["config"]["required"]
    assert api.get("/layers", limit=2, offset=1) == {"items": list(kinds.values())[1:3], "total": len(kinds)}


def test_a_report_has_every_shape(api):
    report = validate(api, example_model("cnn"))
    assert report["valid"]
    assert report["parameter_count"] == 421_642
    assert report["layers"][1]["output_shapes"] == [[32, 28, 28]]


@pytest.mark.parametrize("graph", [None, 3, [], {}, {"layers": [1]}, {"layers": [{"name": 1, "type": []}]}])
def test_anything_gets_a_report(api, pets, graph):
    for report in (validate(api, graph), validate(api, graph, dataset_id=pets["id"], target="kind")):
        assert not report["valid"]
        assert report["problems"]


def test_a_cycle_is_a_problem_that_names_its_layers(api):
    a, b = layer("first", "ReLU") | {"inputs": ["second"]}, layer("second", "ReLU")
    messages = [
        each["message"] for each in validate(api, chain(layer("x", "Input", shape=[2]), a, b))["problems"]
    ]
    assert any("first" in message and "second" in message for message in messages)


def test_data_gives_the_shapes_that_the_document_leaves_open(api, pets):
    assert not validate(api, linear_model())["valid"]
    report = validate(api, linear_model(), dataset_id=pets["id"], target="kind", exclude=["age"])
    assert report["valid"]
    assert [each["output_shapes"] for each in report["layers"]] == [[[3 + 1 + 1]], [[2]]]


def test_data_that_does_not_suit_is_a_problem_in_the_report(api, pets):
    report = validate(api, linear_model(), dataset_id=pets["id"], target="kinds")
    assert not report["valid"]
    assert "Did you mean `kind`?" in report["problems"][0]["message"]


def test_every_offline_sample_trains_well_with_its_template(api):
    templates = {template["name"]: template["graph"] for template in api.get("/templates")["items"]}
    samples = [sample for sample in api.get("/samples")["items"] if sample["download_bytes"] is None]
    assert [sample["name"] for sample in samples] == ["digits", "wine", "diabetes"]
    for sample in samples:
        dataset = api.create(f"/datasets/samples/{sample['name']}")
        job = api.train(api.model(templates[sample["template"]]), dataset, sample["target"])
        score, minimum = ("val_r2", 0.25) if sample["name"] == "diabetes" else ("val_accuracy", 0.9)
        assert api.metrics(job)[-1][score] >= minimum
