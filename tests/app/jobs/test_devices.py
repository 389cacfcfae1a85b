import pytest
from typer.testing import CliRunner

from app.cli.main import cli
from app.errors import Refusal
from app.jobs.devices import LOCAL_DEVICES
from app.jobs.local import place, share_cores
from app.store.attempts import DeviceRequest
from engine.checks import Disagreement
from tests.support.client import job_body

GPUS = ["cuda:0", "cuda:1", "cuda:2"]


@pytest.mark.parametrize(
    ("waiting", "busy", "workers", "gpus", "placed"),
    [
        (["auto", "cpu"], [], 1, 0, {0: "auto"}),
        (["auto", "cuda", "auto"], [], 2, 2, {0: "cuda:0", 1: "cuda:1"}),
        (["cuda:0", "auto"], ["cuda:0"], 2, 2, {1: "cuda:1"}),
        (["cpu", "auto"], ["cuda:1"], 2, 2, {0: "cpu"}),
        (["cuda:0"] * 3, [], 4, 2, {0: "cuda:0", 1: "cuda:0"}),
    ],
    ids=["no GPU", "one each", "passing a pinned job", "CPU jobs count", "more workers"],
)
def test_each_gpu_takes_its_share_of_the_workers(waiting, busy, workers, gpus, placed):
    requests = [DeviceRequest(device, 1) for device in waiting]
    assert place(dict(enumerate(requests)), busy, workers, GPUS[:gpus]) == placed


def test_jobs_go_only_to_usable_gpus_unless_they_need_more():
    assert place(dict.fromkeys(range(3), DeviceRequest("auto", 1)), [], 2, ["cuda:1"]) == {
        0: "cuda:1",
        1: "cuda:1",
    }
    assert place({0: DeviceRequest("cuda", 3)}, [], 1, ["cuda:1"]) == {0: "cuda:1,cuda:0,cuda:2"}


@pytest.mark.parametrize(
    ("waiting", "busy", "placed"),
    [
        ([("auto", 2), ("auto", 1)], [], {0: "cuda:0,cuda:1", 1: "cuda:2"}),
        ([("auto", 1)], ["cuda:0,cuda:2"], {0: "cuda:1"}),
        ([("cuda", 3), ("auto", 1), ("cpu", 2)], ["cuda:1"], {2: "cpu"}),
    ],
    ids=["a GPU each", "beside replicas", "later jobs cannot keep them waiting"],
)
def test_replicas_take_a_gpu_each(waiting, busy, placed):
    assert (
        place({number: DeviceRequest(*request) for number, request in enumerate(waiting)}, busy, 3, GPUS)
        == placed
    )


@pytest.mark.parametrize(
    ("devices", "cores", "threads"),
    [
        ([], 4, []),
        (["cpu"], 4, [None]),
        (["cpu", "auto"], 5, [3, 2]),
        (["cpu"] * 3, 2, [1, 1, 1]),
        (["cuda:0", "cpu"], 8, [1, 7]),
        (["cuda:0", "cuda:1"], 8, [1, 1]),
    ],
)
def test_running_jobs_share_all_the_cores(devices, cores, threads):
    assert share_cores(dict(enumerate(devices)), cores) == dict(enumerate(threads))


def test_a_job_states_its_precision_and_can_go_on_with_another_device(api, linear, pets):
    assert "cannot train in 'bf16'" in api.refusal(
        "POST", "/jobs", job_body(linear, pets, "kind", device="cpu", precision="bf16")
    )
    job = api.train(linear, pets, "kind", epochs=1, device="auto")
    assert (job["device"], job["precision"]) == ("auto", "fp32")
    path = f"/jobs/{job['id']}/resume"
    assert "cuda:99" in api.refusal("POST", path, {"epochs": 2, "device": "cuda:99"})
    done = api.finish(api.post(path, {"epochs": 2, "device": "cpu"}))
    assert (done["device"], done["epoch"]) == ("cpu", 2)


def test_doctor_checks_the_processor(monkeypatch):
    done = CliRunner().invoke(cli, ["doctor"])
    assert done.exit_code == 0, done.output
    assert "training in fp32: passed" in done.output and "llvmlite 0." in done.output

    def fail(*arguments):
        raise Disagreement("the value differs")

    monkeypatch.setattr("app.cli.doctor.check_kernels", fail)
    done = CliRunner().invoke(cli, ["doctor"])
    assert done.exit_code == 1 and "FAILED. the value differs" in done.output


@pytest.mark.parametrize(
    ("options", "shown", "file", "written"),
    [
        (["--device", "cpu"], "contraction conv", "0000.ll", "define void @kernel"),
        (["--device", "cuda", "--precision", "bf16"], "by a library in bf16", "step.cu", "__global__"),
    ],
)
def test_plan_shows_a_step_for_either_device(tmp_path, options, shown, file, written):
    done = CliRunner().invoke(cli, ["plan", "small-cnn", "--out", str(tmp_path / "new"), *options])
    assert done.exit_code == 0 and shown in done.output
    assert written in (tmp_path / "new" / file).read_text()


@pytest.mark.parametrize(
    ("device", "replicas", "cause"), [("cuda:0", 2, "a GPU of its own"), ("cpu", 5, "can run 4")]
)
def test_replicas_that_one_machine_cannot_hold_are_refused(device, replicas, cause, monkeypatch):
    monkeypatch.setattr("app.jobs.devices.core_count", lambda: 4)
    LOCAL_DEVICES.check_replicas("cpu", 4)
    with pytest.raises(Refusal, match=cause):
        LOCAL_DEVICES.check_replicas(device, replicas)
