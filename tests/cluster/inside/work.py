"""Jobs on a cluster, and their twins on a server that has none."""

import os
import signal

from tests.support.client import until
from tests.support.data import assert_identical, blobs, noisy_model, npz
from tests.support.jobs import ENDLESS, after_another_epoch

DATA = npz(**blobs(3000, features=100))  # It travels in several chunks.


class Work:
    def __init__(self, api):
        self.api = api
        self._model, self._dataset = api.model(noisy_model()), api.dataset(DATA)

    def submit(self, epochs=ENDLESS, **settings):
        return self.api.submit(
            self._model, self._dataset, "y", epochs=epochs, **{"batch_size": 8, **settings}
        )

    def held(self, job):
        """The job after an epoch, with its worker stopped: it keeps its node, and takes no processor time."""
        job = after_another_epoch(self.api, job)
        os.kill(job["worker_pid"], signal.SIGSTOP)
        return job

    def cancel(self, job):
        return self.api.post(f"/jobs/{job['id']}/cancel")

    def waiting(self, job, words):
        return self.api.wait(job, lambda now: words in (now["waiting_for"] or ""))

    def nodes(self):
        return {node["name"]: node for node in self.api.get("/nodes")["items"]}

    def await_nodes(self, *names):
        def are_fit():
            return {name for name, node in self.nodes().items() if node["devices"]} == set(names)

        until(are_fit, f"the nodes {names}")

    def assert_same_as(self, local, job):
        settings = {key: job[key] for key in ("seed", "batch_size", "replicas")}
        twin = local.api.finish(local.submit(job["epoch"], **settings))
        assert self.api.metrics(job) == local.api.metrics(twin)
        for key in ("last_checkpoint_id", "best_checkpoint_id"):
            assert_identical(self.api.weights(job[key]), local.api.weights(twin[key]))
