import json
import signal
import subprocess
import sys

import pytest
import safetensors.numpy

from app.cli.documents import read_model
from app.errors import Refusal
from app.jobs.messages import format_metric
from tests.app.conftest import PETS
from tests.support.data import assert_identical, noisy_model
from tests.support.hub import SMALL, seeded_file
from tests.support.images import png, zipped
from tests.support.server import ROOT


@pytest.fixture
def command(tmp_path):
    (tmp_path / "pets.csv").write_text(PETS)
    (tmp_path / "model.json").write_text(json.dumps(noisy_model()))

    def command(model, *options):
        model = tmp_path / model if model.endswith(".json") else model
        files = [tmp_path / "pets.csv", "--out", tmp_path / "pets.safetensors", "--device", "cpu"]
        return [sys.executable, "-m", "app", "train", model, *files, *options]

    return command


def run(arguments, status=0):
    ended = subprocess.run(arguments, cwd=ROOT, capture_output=True, text=True, timeout=180)
    assert (ended.returncode, "Traceback" in ended.stderr) == (status, False), ended.stderr
    return ended.stdout + ended.stderr


def imported(api, folder):
    file = ("pets.safetensors", (folder / "pets.safetensors").read_bytes())
    return api.create("/models/import", files={"file": file})["checkpoint"]["id"]


def test_it_writes_the_very_checkpoint_that_a_job_would(api, command, tmp_path, pet_job):
    (tmp_path / "job.json").write_text(json.dumps({"batch_size": 18, "epochs": 2}))
    output = run(
        command(
            "model.json", "--target", "kind", "--epochs", "8", "--lr", "0.02", "--job", tmp_path / "job.json"
        )
    )
    assert "Epoch 8: loss" in output
    assert "The majority class" in output
    assert "boosted trees: val_log_loss" in output
    assert {path.name for path in tmp_path.iterdir()} == {
        "pets.csv",
        "model.json",
        "job.json",
        "pets.safetensors",
    }
    ref, rows = imported(api, tmp_path), [{"colour": "red", "weight": 14, "age": 3}]
    assert_identical(api.weights(ref), api.weights(pet_job["best_checkpoint_id"]))
    assert api.predict(ref, rows=rows)["predictions"][0]["label"] == "dog"


def test_ctrl_c_keeps_the_best_so_far_of_a_suggested_model(api, command, tmp_path):
    arguments = command("auto", "--target", "weight", "--epochs", "1000000")
    with subprocess.Popen(arguments, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any(line.startswith("Epoch 2:") for line in process.stdout)
            process.send_signal(signal.SIGINT)
            assert "Wrote" in process.communicate(timeout=120)[0]
        finally:
            process.kill()
    assert api.get(f"/checkpoints/{imported(api, tmp_path)}/signature")["targets"][0]["task"] == "regression"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("table-mpl", "--target", "kind"), "Did you mean `table-mlp`"),
        (("table-mlp", "--target", "kid"), "Did you mean `kind`"),
        (("table-mlp", "--target", "kind", "--epochs", "0"), "`epochs` should be greater than or equal to 1"),
        (("table-mlp", "--target", "kind", "--read", "date_order=ydm"), "`date_order` should be"),
        (("table-mlp",), "`--target` is required"),
        # The device is checked first: this import would be refused too.
        (("auto", "--device", "cuda:99", "--read", "header_row=999"), "pass `--device cpu`"),
        (("auto", "--read", 'types={"colour": "number"}'), "`--read bad_cells=gap`"),
    ],
)
def test_a_mistake_gets_a_sentence_and_leaves_nothing(command, tmp_path, arguments, cause):
    assert cause in run(command(*arguments), status=1)
    assert {path.name for path in tmp_path.iterdir()} == {"pets.csv", "model.json"}


def test_a_checkpoint_is_not_taken_for_a_model_document(tmp_path):
    (path := tmp_path / "p.safetensors").write_bytes(b"\xb8\x0b\0\0")
    with pytest.raises(Refusal, match="looks like a checkpoint"):
        read_model(str(path))


def test_large_figures_are_written_out():
    assert [format_metric(value) for value in (55812.3, 0.043751)] == ["55,812", "0.04375"]


def test_a_profile_lists_the_layers_and_the_slowest_kernels():
    command = [sys.executable, "-m", "app", "profile", "table-mlp", "--seconds", "0", "--kernels", "3"]
    summary, layers, kernels = (part.splitlines() for part in run(command).strip().split("\n\n"))
    assert summary[0].startswith("A step of 64 rows takes")
    shares = {row.split()[0]: float(row.split()[-1].rstrip("%")) for row in layers[1:]}
    assert {"fc1", "fc2", "head", "(loss)"} <= set(shares)
    assert sum(shares.values()) == pytest.approx(100, abs=0.5)
    slowest = [float(word.rstrip("%")) for row in kernels[1:] for word in row.split() if word.endswith("%")]
    assert (len(slowest), slowest) == (3, sorted(slowest, reverse=True))


@pytest.mark.full
def test_a_backbone_gives_its_weights_to_the_suggested_network(api, tmp_path):
    (tmp_path / f"{SMALL}.safetensors").write_bytes(seeded_file())
    name, content = zipped({f"{'ab'[seed % 2]}/{seed}.png": png(seed) for seed in range(12)})
    (tmp_path / name).write_bytes(content)
    options = ["--backbone", SMALL, "--backbones-dir", tmp_path, "--target", "label", "--epochs", "2"]
    out = tmp_path / "pets.safetensors"
    run([sys.executable, "-m", "app", "train", "auto", tmp_path / name, *options, "--out", out])
    trained, start = api.weights(imported(api, tmp_path)), safetensors.numpy.load(seeded_file())
    kept = start.keys() - {"fc.weight", "fc.bias"}
    assert_identical({each: trained[each] for each in kept}, {each: start[each] for each in kept})
    assert trained["fc.weight"].shape == (2, 512)
