"""A head and a second node. The tests share them, and go on from each other."""

from pathlib import Path

from tests.cluster.nodes import ADDRESS, HEAD
from tests.support.client import job_body, until
from tests.support.data import chain, layer
from tests.support.jobs import after_another_epoch
from tests.support.processes import is_running

SECOND = "second"


def cached(cluster, node):
    return {file: file.stat().st_mtime_ns for file in cluster.cache(node).glob("datasets/*/columns.bin")}


def test_a_job_waits_for_a_cluster_that_is_not_there_yet(cluster, ray_server, work, local):
    job = work.waiting(work.submit(2), f"The cluster at {ADDRESS} cannot be reached")
    overview = work.api.get("/nodes")
    assert (overview["items"], overview["cluster"], overview["problem"]) == ([], ADDRESS, job["waiting_for"])
    until(lambda: job["waiting_for"] in ray_server.log, "the log to say so too")
    cluster.start(HEAD)
    cluster.start(SECOND)
    work.assert_same_as(local, work.api.finish(job))
    work.await_nodes(HEAD, SECOND)
    assert work.api.get("/nodes")["problem"] is None
    assert "/ray/" not in Path(f"/proc/{ray_server.process.pid}/maps").read_text()


def test_a_device_that_no_node_has_is_refused(work):
    body = job_body({"id": 1}, {"id": 1}, "y", device="cuda")
    assert "no node of the cluster has a GPU" in work.api.refusal("POST", "/jobs", body)


def test_replicas_span_two_nodes_and_go_on_when_a_lost_one_is_replaced(cluster, work, local):
    assert [len(cached(cluster, name)) for name in (HEAD, SECOND)] in ([0, 1], [1, 0])
    job = work.submit(replicas=2, batch_size=64)
    assert sorted(after_another_epoch(work.api, job)["nodes"]) == [HEAD, SECOND]
    cluster.kill(SECOND)
    assert len(work.waiting(job, "Waiting for room for 2 replicas")["warnings"]) == 1
    cluster.start(SECOND)
    after_another_epoch(work.api, job)
    work.assert_same_as(local, work.cancel(job))


def test_jobs_run_on_both_nodes_and_one_outlives_its_node(cluster, ray_server, work, local):
    api, before = work.api, cached(cluster, HEAD) | cached(cluster, SECOND)
    wide = chain(
        layer("x", "Input"),
        layer("fc", "Linear", out_features=1_500_000),
        layer("head", "Linear", out_features="$outputs"),
    )
    huge = work.waiting(api.submit(api.model(wide), {"id": 1}, "y", batch_size=1), "Waiting for a node with")
    assert huge["waiting_for"].endswith("GB of memory. The largest has 2 GB.")

    jobs = {job["nodes"][0]: job for job in (work.held(work.submit(seed=seed)) for seed in (1, 2))}
    assert jobs.keys() == {HEAD, SECOND}
    for name, job in jobs.items():
        assert work.nodes()[name]["jobs"] == [{"id": job["id"], "device": "cpu"}]
        assert job["worker_pid"] in [process.pid for process in cluster.processes(name)]
        mapped = Path(f"/proc/{job['worker_pid']}/maps").read_text()
        assert [str(file) in mapped for file in cached(cluster, name)] == [True]
        assert str(ray_server.data_dir) not in mapped
    assert before == cached(cluster, HEAD) | cached(cluster, SECOND)

    cluster.kill(SECOND)
    moved = work.waiting(jobs[SECOND], "Waiting for a core and 256 MB of memory to be free.")
    assert moved["warnings"] == [
        "A worker was lost with the node `second`. The job went on from its last checkpoint."
    ]
    work.await_nodes(HEAD)
    stayed = work.cancel(jobs[HEAD])
    until(lambda: not is_running(jobs[HEAD]["worker_pid"]), "the cancelled worker to end")
    assert after_another_epoch(api, moved)["nodes"] == [HEAD]
    ended = work.cancel(moved)
    log = [line["message"] for line in api.get(f"/jobs/{moved['id']}/log", limit=1000)["items"]]
    assert any(f"from step {moved['step']:,}, " in line and line.endswith("on `head`.") for line in log)
    work.assert_same_as(local, stayed)
    work.assert_same_as(local, ended)
    assert work.cancel(huge)["step"] == 0
