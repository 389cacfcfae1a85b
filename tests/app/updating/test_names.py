"""A name keeps its history, and a checkpoint its threshold."""

import io
import json
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from app.store import Store
from app.store.backup import back_up, restore
from app.store.folder import DATABASE
from tests.app.exporting.outsider import outsider
from tests.app.updating.conftest import ADAM, customers
from tests.releases.making import SAMPLES

ROWS = customers(40, 9)


def test_a_name_moves_and_moves_back_while_it_answers(api, linear, first, trained):
    job = api.train(linear, first, "left", epochs=1, optimizer=ADAM)
    old, new = job["last_checkpoint_id"], trained["last_checkpoint_id"]
    api.patch(f"/checkpoints/{old}", {"name": "churn"})
    assert "No other checkpoint" in api.refusal("POST", "/names/churn/back", status=409)
    api.patch(f"/checkpoints/{new}", {"name": "churn", "move": True})
    api.delete(f"/jobs/{job['id']}")
    assert [api.get(f"/checkpoints/{old}")[key] for key in ("name", "names")] == [None, ["churn"]]

    with ThreadPoolExecutor(1) as pool:
        meanwhile = pool.submit(lambda: {api.predict("churn", rows=ROWS)["checkpoint_id"] for _ in range(15)})
        for expected in (old, new, old):
            reply = api.post("/names/churn/back")
            assert reply["checkpoint_id"] == api.predict("churn", rows=ROWS)["checkpoint_id"] == expected
        assert meanwhile.result() <= {old, new}
    history = reply["history"]
    assert reply == api.get("/names/churn")
    assert [each["checkpoint"]["id"] for each in history] == [old, new, old, new, old]
    assert [each["until"] for each in history] == [None, *(each["since"] for each in history[:-1])]

    api.patch(f"/checkpoints/{new}", {"name": "staging"})
    assert "would lose that name" in api.refusal("POST", "/names/churn/back", status=409)
    api.patch("/checkpoints/staging", {"name": None})
    api.delete("/checkpoints/churn")
    after = api.get("/names/churn")
    assert (after["checkpoint_id"], after["history"][0]["checkpoint"]) == (None, None)
    assert "was deleted" in api.refusal("POST", "/names/churn/back", status=409)
    assert api.post("/names/churn/back", {"checkpoint_id": new})["checkpoint_id"] == new
    api.refusal("GET", "/names/unheard", status=404)


def test_a_name_of_the_first_release_gets_its_first_entry(tmp_path):
    with zipfile.ZipFile(SAMPLES / "0.1.0.zip") as archive:
        archive.extractall(tmp_path)
    restore(tmp_path / "backup.zip", tmp_path / "restored")
    for folder in ("data", "restored"):
        with closing(Store(tmp_path / folder / DATABASE)) as store:
            named, (entry,) = store.checkpoints.get("pets"), store.names.history("pets")
        assert entry[:3] == (named.id, named.created_at, None)


def test_a_backup_carries_a_history_and_a_threshold(tmp_path):
    with zipfile.ZipFile(SAMPLES / "0.1.0.zip") as archive:
        archive.extractall(tmp_path)
    with closing(Store(tmp_path / "data" / DATABASE)) as store:
        kept = store.checkpoints.set_threshold(store.checkpoints.rename("pets", None, move=False).id, 0.2)
        history = [each[:3] for each in store.names.move_back("pets", None)]
    back_up(tmp_path / "data", tmp_path / "new.zip")
    restore(tmp_path / "new.zip", tmp_path / "restored")
    with closing(Store(tmp_path / "restored" / DATABASE)) as store:
        assert [each[:3] for each in store.names.history("pets")] == history
        assert (len(history), store.checkpoints.threshold_of(kept.id)) == (2, 0.2)


def test_a_kept_threshold_holds_everywhere_until_it_is_reset(api, first, trained):
    ref = trained["best_checkpoint_id"]

    def keep(threshold):
        return api.request("PUT", f"/checkpoints/{ref}/threshold", 200, json={"threshold": threshold})

    usual, strict = (api.predict(ref, rows=ROWS, threshold=each)["predictions"] for each in (None, 0.9))
    scored, before = api.evaluate(ref, first, threshold=0.9), api.get(f"/checkpoints/{ref}")
    assert usual != strict
    assert keep(0.9) == before | {"threshold": 0.9}
    assert api.predict(ref, rows=ROWS)["predictions"] == strict
    assert api.predict(ref, rows=ROWS, threshold=0.5)["predictions"] == usual
    assert api.evaluate(ref, first) == scored
    assert api.get(f"/checkpoints/{ref}/signature")["targets"][0]["threshold"] == 0.9
    evaluation, file = api.queue_evaluation(ref, first), api.download(ref)
    assert json.dumps('"threshold": 0.9')[1:-1].encode() in file
    assert b'"threshold": 0.9' in api.download(ref, format="onnx")

    assert keep(None) == before
    assert api.predict(ref, rows=ROWS)["predictions"] == usual
    assert api.evaluated(evaluation)["metrics"] == pytest.approx(scored["metrics"])
    copy = api.create("/models/import", files={"file": ("churn.safetensors", file)})["checkpoint"]
    assert api.predict(copy["id"], rows=ROWS)["predictions"] == strict


@pytest.mark.full
def test_the_exported_script_answers_at_the_kept_threshold(api, linear, first, tmp_path):
    pytest.importorskip("torch")
    ref = api.train(linear, first, "left", epochs=1, optimizer=ADAM)["last_checkpoint_id"]
    api.request("PUT", f"/checkpoints/{ref}/threshold", 200, json={"threshold": 0.8})
    zipfile.ZipFile(io.BytesIO(api.download(ref, format="pytorch"))).extractall(tmp_path)
    (tmp_path / "rows.json").write_text(json.dumps(ROWS))
    with outsider() as run:
        predictions = run(tmp_path, "rows.json")["predictions"]
    assert any(0.5 < each["probabilities"]["yes"] < 0.8 for each in predictions)
    assert all((each["label"] == "yes") == (each["probabilities"]["yes"] >= 0.8) for each in predictions)
