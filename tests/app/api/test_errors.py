import json
import os
import subprocess
import sys

import pytest

from tests.support.server import ROOT

JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize(
    ("method", "path", "status", "cause"),
    [
        ("GET", "/nothing", 404, "nothing at /api/nothing"),
        ("PUT", "/health", 405, "does not take PUT"),
        ("GET", "/models/999999", 404, "no model 999999"),
        ("GET", "/datasets/999999/rows", 404, "no dataset 999999"),
        ("GET", "/jobs/999999/events", 404, "no job 999999"),
        ("POST", "/jobs/999999/cancel", 404, "no job 999999"),
        ("GET", "/checkpoints/nobody/download", 404, "named `nobody`"),
        ("GET", f"/checkpoints/{10**30}", 404, "no checkpoint"),
        ("GET", f"/models/{10**30}", 422, "`model_id` should be less than"),
        ("GET", "/jobs/abc", 422, "`job_id` should be a valid integer"),
        ("GET", "/models?limit=-1", 422, "`limit` should be greater"),
        ("GET", "/checkpoints?jobid=1", 422, "Did you mean `job_id`?"),
        ("POST", "/models", 422, "The body is required"),
        ("POST", "/datasets", 422, "`file` is required"),
        ("POST", "/datasets/samples/wines", 404, "Did you mean `wine`?"),
    ],
)
def test_every_error_has_one_shape_and_names_its_cause(api, method, path, status, cause):
    assert cause in api.refusal(method, path, status=status)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b'{"name": "a", "graph": {"x": NaN}}', "not valid JSON"),
        (b'{"name": "a", "graph": {"x": -Infinity}}', "not valid JSON"),
        (b'{"name": "a", "graph": {"x": 1e999}}', "too large"),
        (b'{"name": "a", "graph": {"x": "\\ud800"}}', "not valid JSON"),
        (b'{"name": "a", "graph": {"x": ' + b"[" * 5000 + b"]" * 5000 + b"}}", "limit of 64 levels"),
        (b'{"name": "a", ', "not valid JSON"),
        (b"\xff\xfe", "not valid JSON"),
        (b"[]", "The body should be a JSON object"),
        (b'{"name": "a", "graph": 3}', "`graph` should be a JSON object"),
        (b'{"name": " ", "graph": {}}', "cannot be blank"),
        (b'{"name": "a", "grahp": {}}', "`grahp` is not a known key. Did you mean `graph`?"),
    ],
    ids=lambda value: repr(value[:40]),
)
def test_a_bad_body_is_refused_and_stores_nothing(api, body, cause):
    before = api.get("/models")["total"]
    assert cause in api.refusal("POST", "/models", content=body, headers=JSON)
    assert api.get("/models")["total"] == before


def test_json_sent_as_a_form_is_told_which_header_it_lacks(api):
    assert "application/json" in api.refusal("POST", "/models", status=415, data={"name": "a"})


def test_the_openapi_document_needs_no_data_folder_and_every_route_is_in_the_manual(tmp_path):
    command, env = [sys.executable, "-m", "app.api.openapi"], os.environ | {"PYTHONPATH": str(ROOT)}
    printed = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, check=True)
    assert list(tmp_path.iterdir()) == []
    manual = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    for path, methods in json.loads(printed.stdout)["paths"].items():
        for method in methods:
            assert f"`{method.upper()} {path.removeprefix('/api')}`" in manual
