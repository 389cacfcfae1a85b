"""`layersmith predict` is compared with the route, on the same checkpoint and files."""

import json

import pytest
from typer.testing import CliRunner

from app.cli.main import cli
from tests.app.data.tables.saving import as_parquet

NEW = "colour;weight;age\nred;4,5;1\nblue;13;\n"


@pytest.fixture
def predict(api, pet_job, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pets.safetensors").write_bytes(api.download(pet_job["last_checkpoint_id"]))
    (tmp_path / "new.csv").write_text(NEW)

    def predict(*arguments, status=0):
        done = CliRunner().invoke(cli, ["predict", *arguments], catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done

    return predict


def served(api, checkpoint, path, **form):
    files = {"file": (path.name, path.read_bytes())}
    return api.http.post(f"checkpoints/{checkpoint}/predict", files=files, data=form).raise_for_status()


def test_it_prints_what_the_route_answers(api, pet_job, predict, tmp_path):
    done = predict("pets.safetensors", "new.csv", "--threshold", "0.9999", "--read", "decimal=,")
    expected = served(
        api, pet_job["last_checkpoint_id"], tmp_path / "new.csv", threshold=0.9999, decimal=","
    ).json()
    del expected["checkpoint_id"]
    assert json.loads(done.stdout) == expected
    assert "`blue`" in done.stderr


@pytest.mark.parametrize("name", ["new.csv", "new.parquet"])
def test_it_writes_what_the_route_downloads(api, pet_job, predict, tmp_path, name):
    (tmp_path / "new.parquet").write_bytes(as_parquet([["colour", "weight", "age"], ["red", 4.5, 1]]))
    predict("pets.safetensors", name, "--out", f"out-{name}")
    expected = served(api, pet_job["last_checkpoint_id"], tmp_path / name, download="true")
    assert (tmp_path / f"out-{name}").read_bytes() == expected.content
    assert not list(tmp_path.glob(".layersmith-*"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("pets.safetensors new.csv --out ./new.csv", "which is an input"),
        ("pets.safetensors new.csv --out pets.safetensors", "which is an input"),
        ("pets.safetensors . --out new.csv", "which is an input"),
        ("pets.safetensors new.csv --out out.xlsx", "come as .csv"),
        ("pets.safetensors new.csv --threshold 2", "between 0 and 1"),
        ("pets.safetensors new.csv --read decimal=.", "`--read bad_cells=gap`"),
        ("pets new.csv", "There is no file pets."),
        ("new.csv pets.safetensors", "neither a safetensors file"),
    ],
)
def test_a_mistake_is_named_and_changes_no_file(predict, tmp_path, arguments, message):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert message in predict(*arguments.split(), status=1).stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
