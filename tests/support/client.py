"""The API as a user's script would call it."""

import json
import ssl
import time
from pathlib import Path

import httpx
import safetensors.numpy

IMPORT_SECONDS = 170
# The servers speak plain HTTP, and loading the usual certificates takes longer than most tests.
_NO_AUTHORITIES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def until(find, what, seconds=180):
    """Polls until `find` gives something true, less often as it waits: each look costs the server too."""
    began = time.monotonic()
    while not (found := find()):
        waited = time.monotonic() - began
        assert waited < seconds, f"Gave up waiting for {what}"
        time.sleep(min(0.02 + waited / 8, 0.1))
    return found


def _not_json(constant):
    raise AssertionError(f"The reply holds {constant}, which is not JSON")


class Client:
    """`get`, `post` and so on check the status and give the JSON body. `http` gives whole responses."""

    def __init__(self, url, token=None):
        # No kept connections, so that one client can outlive a restart of its server.
        limits = httpx.Limits(max_keepalive_connections=0)
        self.http = httpx.Client(
            base_url=f"{url}/api", timeout=180, trust_env=False, limits=limits, verify=_NO_AUTHORITIES
        )
        if token:
            self.http.headers["Authorization"] = f"Bearer {token}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.http.close()

    def request(self, method, path, status, **options):
        # On a loaded machine an import may outlast the usual wait, and a refusal would then be a 201.
        if (method, path) == ("POST", "/datasets") and options.get("files"):
            options["data"] = {"wait": IMPORT_SECONDS, **(options.get("data") or {})}
        elif method == "POST" and path.startswith("/datasets/samples/"):
            options.setdefault("params", {"wait": IMPORT_SECONDS})
        response = self.http.request(method, path, **options)
        assert response.status_code == status, response.text
        return json.loads(response.content, parse_constant=_not_json) if response.content else None

    def get(self, path, **query):
        return self.request("GET", path, 200, params=query)

    def post(self, path, body=None):
        return self.request("POST", path, 200, json=body)

    def create(self, path, body=None, **options):
        return self.request("POST", path, 201, json=body, **options)

    def patch(self, path, body):
        return self.request("PATCH", path, 200, json=body)

    def delete(self, path):
        self.request("DELETE", path, 204)

    def refusal(self, method, path, body=None, status=422, **options):
        """The sentence with which a request is refused."""
        error = self.request(method, path, status, json=body, **options)
        assert set(error) == {"detail", "problems"}
        assert isinstance(error["detail"], str)
        assert isinstance(error["problems"], list)
        return error["detail"]

    def model(self, graph, name="model"):
        return self.create("/models", {"name": name, "graph": graph})

    def dataset(self, *files, **form):
        """Each file is a path, or a name and bytes. The import has ended when this returns."""
        return self.imported(self.upload(*files, **form))

    def imported(self, dataset, status="ready"):
        def look():
            now = self.get(f"/datasets/{dataset['id']}")
            return now["status"] != "importing" and now

        ended = dataset if dataset["status"] != "importing" else until(look, "an import", 1800)
        assert ended["status"] == status, ended["error"]
        return ended

    def upload(self, *files, **form):
        parts = [(file.name, file.read_bytes()) if isinstance(file, Path) else file for file in files]
        return self.create("/datasets", files=[("file", part) for part in parts], data=form)

    def checkpoint(self, model, weights, **form):
        file = ("weights.safetensors", safetensors.numpy.save(weights))
        return self.create("/checkpoints", files={"file": file}, data={"model_id": model["id"], **form})

    def submit(self, model, dataset, target, data=None, **settings):
        return self.create("/jobs", job_body(model, dataset, target, data, **settings))

    def train(self, *args, **settings):
        return self.finish(self.submit(*args, **settings))

    def abandon(self, job):
        """Cancels a short job, unless it has ended by itself first."""
        assert self.http.post(f"/jobs/{job['id']}/cancel").status_code in (200, 409)

    def finish(self, job, status="succeeded", seconds=180):
        job = self.wait(job, lambda now: now["status"] not in ("queued", "running"), seconds)
        assert job["status"] == status, job["error"]
        return job

    def wait(self, job, reached, seconds=180):
        def look():
            now = self.get(f"/jobs/{job['id']}")
            assert reached(now) or now["status"] in ("queued", "running"), (now["status"], now["error"])
            return now if reached(now) else None

        return until(look, f"job {job['id']}", seconds)

    def sweep(self, job, space, trials, **options):
        return self.create("/sweeps", {"job": job, "space": space, "trials": trials, **options})

    def swept(self, sweep, status="succeeded"):
        def look():
            now = self.get(f"/sweeps/{sweep['id']}")
            return now["status"] not in ("queued", "running") and now

        ended = until(look, f"sweep {sweep['id']}")
        assert ended["status"] == status, ended["error"]
        return ended

    def trials(self, sweep):
        return self.get(f"/sweeps/{sweep['id']}/trials", limit=1000)["items"]

    def metrics(self, job):
        """Each epoch's metrics, less the time that it took."""
        epochs = self.get(f"/jobs/{job['id']}/metrics")["epochs"]
        return [{name: value for name, value in epoch.items() if name != "seconds"} for epoch in epochs]

    def download(self, ref, **query):
        response = self.http.get(f"/checkpoints/{ref}/download", params=query)
        assert response.status_code == 200, response.text
        return response.content

    def weights(self, ref):
        return safetensors.numpy.load(self.download(ref))

    def predict(self, ref, **body):
        return self.post(f"/checkpoints/{ref}/predict", body)

    def evaluate(self, ref, dataset, **body):
        return self.post(f"/checkpoints/{ref}/evaluate", {"dataset_id": dataset["id"], **body})

    def queue_evaluation(self, checkpoint_id, dataset, **body):
        return self.create(
            "/evaluations", {"checkpoint_id": checkpoint_id, "dataset_id": dataset["id"], **body}
        )

    def evaluated(self, evaluation, status="succeeded"):
        def look():
            now = self.get(f"/evaluations/{evaluation['id']}")
            return now["status"] not in ("queued", "running") and now

        ended = until(look, "an evaluation")
        assert ended["status"] == status, ended["error"]
        return ended

    def quantized(self, ref, status="succeeded", **body):
        """Starts the checkpoint's int8 variant, and gives it once that has ended."""
        self.post(f"/checkpoints/{ref}/int8", body or None)
        return self.variant(ref, status)

    def variant(self, ref, status="succeeded"):
        def look():
            now = self.get(f"/checkpoints/{ref}/int8")
            return now["status"] not in ("queued", "running") and now

        ended = until(look, "an int8 variant", 1800)
        assert ended["status"] == status, ended["error"]
        return ended


def job_body(model, dataset, target, data=None, **settings):
    data = {"dataset_id": dataset["id"], "target": target, **(data or {})}
    return {"model_id": model["id"], "data": data, "device": "cpu", **settings}
