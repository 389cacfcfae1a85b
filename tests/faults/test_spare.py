import os
import signal
from pathlib import Path

from tests.support.client import until
from tests.support.data import blobs, linear_model, npz
from tests.support.jobs import ENDLESS
from tests.support.processes import children_of, is_running


def test_a_job_takes_the_worker_that_waits_unless_that_has_died(server, api):
    model, dataset = api.model(linear_model()), api.dataset(npz(**blobs(30)))

    def waiting():
        """The scoring process and the spare worker."""
        return until(lambda: len(found := children_of(server.process.pid)) == 2 and found, "a spare")

    before = waiting()
    job = api.wait(api.submit(model, dataset, "y", epochs=ENDLESS), lambda now: now["step"])
    assert job["worker_pid"] in before
    api.post(f"/jobs/{job['id']}/cancel")
    (spare,) = set(waiting()) - set(before)
    os.kill(spare, signal.SIGKILL)
    until(lambda: len(list(Path(f"/proc/{spare}/task").iterdir())) == 1 and not is_running(spare), "its end")
    assert api.train(model, dataset, "y", epochs=1)["warnings"] == []
    last = waiting()
    server.kill()
    until(lambda: not any(map(is_running, last)), "the spare to end with its server")
