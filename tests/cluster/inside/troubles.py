"""Nodes that are unfit, a head that goes, and how the page shows it. The tests go on from each other."""

import os
import shutil
import signal

import psutil
from playwright.sync_api import expect, sync_playwright

from tests.browser.accessibility import AXE, violations
from tests.browser.chromium import launch
from tests.browser.workbench import PATIENCE_MS, watched
from tests.cluster.inside.work import Work
from tests.cluster.nodes import ADDRESS, HEAD
from tests.support.client import Client, job_body, until
from tests.support.data import assert_identical, blobs, chain, layer, noisy_model, npz
from tests.support.jobs import after_another_epoch
from tests.support.server import ROOT, Server

TWO_GPUS = """
import sys, time
from engine import backends
from engine.backends.cuda.probe import Gpu, Gpus
backends.find_gpus = lambda: Gpus((Gpu("A card", (9, 0), 0), Gpu("A card", (9, 0), 1)))
if "run_child" in sys.orig_argv[-1]:
    time.sleep(600)
"""


def starting_with(folder, source):
    """Variables under which every Python runs this first."""
    folder.mkdir()
    (folder / "sitecustomize.py").write_text(source)
    return {"PYTHONPATH": os.pathsep.join([str(folder), str(ROOT)])}


def test_another_version_of_ray_is_named(cluster, tmp_path):
    cluster.start(HEAD, num_cpus=0)
    older = cluster.variables | starting_with(tmp_path / "older", "import ray; ray.__version__ = '2.0.1'")
    with (
        Server(tmp_path / "data", env=older, options=("--ray", ADDRESS)) as server,
        Client(server.url) as api,
    ):
        work = Work(api)
        job = work.waiting(work.submit(), "but the server has Ray 2.0.1 on Python 3.")
        until(lambda: job["waiting_for"] in server.log, "the log to say so too")


def test_a_node_with_other_code_or_none_takes_no_jobs_until_it_is_fixed(cluster, ray_server, work, tmp_path):
    job = work.waiting(work.submit(1), "Waiting for a node with a core to join")
    ignored = shutil.ignore_patterns("page", "__pycache__")
    shutil.copytree(ROOT / "app", tmp_path / "stale" / "app", ignore=ignored)
    (extra := tmp_path / "stale" / "app" / "extra.py").write_text("# A change that keeps the version.")
    cluster.start("stale", {"PYTHONPATH": os.pathsep.join([str(tmp_path / "stale"), str(ROOT)])})
    work.waiting(job, "No node can take jobs. `stale`: It has Layersmith ")
    cluster.start("bare", starting_with(tmp_path / "bare", "import sys; sys.modules['app'] = None"))
    work.waiting(job, "`bare`: Layersmith does not load there (ModuleNotFoundError")
    until(lambda: all(f"The node `{name}`: " in ray_server.log for name in ("stale", "bare")), "the log")
    extra.unlink()
    work.api.finish(job)


def test_the_page_shows_what_runs_where_and_why_a_job_waits(ray_server, work):
    running, waiting = work.held(work.submit()), work.submit(replicas=2)
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright, watched(launch(playwright), ray_server.url) as bench:
        bench.page.add_init_script(path=AXE)
        bench.open("/nodes")
        expect(bench.region("stale")).to_contain_text(f"Run {running['id']} on cpu")
        expect(bench.region("bare")).to_contain_text("Layersmith does not load there")
        expect(bench.region(HEAD)).to_contain_text("Takes no runs")
        expect(bench.region("Waiting")).to_contain_text("Waiting for room for 2 replicas")
        assert violations(bench) == []
        bench.open(f"/runs/{waiting['id']}")
        expect(bench.status("Why it waits")).to_contain_text("The nodes hold 1.")
        bench.open(f"/runs/{running['id']}")
        expect(bench.page.locator("main")).to_contain_text("running on stale")
    work.cancel(waiting)
    work.cancel(running)


def test_a_worker_that_outlives_its_node_is_given_up(cluster, work, local):
    job = work.held(work.submit())
    raylet = next(process for process in cluster.processes("stale") if process.name() == "raylet")
    actor = next(
        process for process in cluster.processes("stale") if "LayersmithWorker" in process.cmdline()[0]
    )
    actor.suspend()
    raylet.kill()
    lost = work.api.wait(job, lambda now: now["status"] == "queued")
    assert "lost with the node `stale`" in lost["warnings"][0]
    os.kill(job["worker_pid"], signal.SIGCONT)
    actor.resume()
    cluster.start("sound")
    after_another_epoch(work.api, job)
    work.assert_same_as(local, work.cancel(job))


def test_jobs_go_on_after_a_pause_a_killed_server_and_a_new_cluster(cluster, ray_server, work, local):
    job = after_another_epoch(work.api, work.submit(seed=3))
    paused = work.api.post(f"/jobs/{job['id']}/pause")
    assert (paused["status"], paused["nodes"]) == ("paused", [])
    work.api.post(f"/jobs/{job['id']}/resume")
    after_another_epoch(work.api, job)
    ray_server.stop()
    assert f"Job {job['id']}: Its worker was told to stop." in ray_server.log
    ray_server.start()
    after_another_epoch(work.api, job)
    ray_server.kill()
    ray_server.start()
    after_another_epoch(work.api, job)
    cluster.kill(HEAD, "bare", "stale", "sound")
    work.waiting(job, "cannot be reached")
    cluster.start(HEAD)
    after_another_epoch(work.api, job)
    work.assert_same_as(local, work.cancel(job))


def test_a_snapshot_too_large_to_send_whole_streams_both_ways(work, local):
    def half_and_half(api):
        wide = chain(
            layer("x", "Input"), layer("fc", "Linear", out_features=1_400_000), *noisy_model()["layers"][3:]
        )
        job = api.train(api.model(wide), api.dataset(npz(**blobs(12))), "y", epochs=1, batch_size=4)
        return api.weights(
            api.finish(api.post(f"/jobs/{job['id']}/resume", {"epochs": 2}))["last_checkpoint_id"]
        )

    weights = half_and_half(work.api)
    assert 3 * sum(each.nbytes for each in weights.values()) > 150 << 20
    assert_identical(weights, half_and_half(local.api))


def test_a_sweep_runs_there(work):
    job, space = job_body({"id": 1}, {"id": 1}, "y", epochs=2), {"optimizer.lr": [0.01, 0.001, 0.0001]}
    sweep = work.api.swept(work.api.sweep(job, space, 3))
    assert [work.api.get(f"/jobs/{each}")["error"] for each in sweep["job_ids"]] == [None] * 3
    assert sweep["best_job_id"]


def test_a_server_with_no_gpu_gets_one_from_a_node(cluster, work, tmp_path):
    """The node only says that it has two, and its workers stand still: enough to see where jobs go."""
    cluster.start("gpus", starting_with(tmp_path / "pretence", TWO_GPUS), num_cpus=2, num_gpus=2)
    work.await_nodes(HEAD, "gpus")
    offered = work.api.get("/health")["devices"][1]
    assert (offered["name"], offered["precisions"]) == ("cuda", ["fp32", "tf32", "bf16"])
    jobs = [work.submit(device=device, precision="bf16") for device in ("cuda", "auto", "cuda")]
    running = [work.api.wait(job, lambda now: now["worker_pid"]) for job in jobs[:2]]
    assert [(job["backend"], job["nodes"]) for job in running] == [("cuda", ["gpus"])] * 2
    visible = {psutil.Process(job["worker_pid"]).environ()["CUDA_VISIBLE_DEVICES"] for job in running}
    assert visible == {"0", "1"}
    work.waiting(jobs[2], "Waiting for a GPU and 256 MB of memory to be free.")
    work.api.finish(work.submit(1, device="cpu"))
