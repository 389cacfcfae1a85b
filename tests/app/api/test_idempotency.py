"""`Idempotency-Key`. That it survives a restart is in tests/faults/test_kills.py."""

from concurrent.futures import ThreadPoolExecutor

from tests.support.client import job_body
from tests.support.data import linear_model


def test_retries_make_one_job_and_another_body_is_refused(api, points):
    model, headers = api.model(linear_model()), {"Idempotency-Key": "one job'; --"}
    body = job_body(model, points, "y", epochs=1)
    # A request that is refused does not use its key up.
    api.refusal("POST", "/jobs", job_body(model, points, "nothing"), headers=headers)
    with ThreadPoolExecutor(8) as pool:
        (job_id,) = set(pool.map(lambda _: api.create("/jobs", body, headers=headers)["id"], range(8)))
    job = api.finish({"id": job_id})

    api.request("PUT", f"/models/{model['id']}", 200, json={"graph": {"layers": []}, "version": 1})
    assert api.create("/jobs", dict(reversed(body.items())), headers=headers) == job
    message = api.refusal("POST", "/jobs", body | {"epochs": 2}, 409, headers=headers)
    assert f"used for job {job_id}, with another body" in message
    assert api.get("/jobs", model_id=model["id"])["total"] == 1


def test_a_key_must_be_neither_empty_nor_endless(api, linear, points):
    for key in ("", "k" * 256):
        body, headers = job_body(linear, points, "y"), {"Idempotency-Key": key}
        assert "`Idempotency-Key` should have at" in api.refusal("POST", "/jobs", body, headers=headers)
