"""Importing the files of transformers, fine-tuning, and downloading in the family's layout again."""

import io
import re
import shutil
import zipfile
from functools import partial

import numpy as np
import pytest
import torch
import transformers

from app.learning.features.images import as_png
from app.pretrained.architectures import ARCHITECTURES
from tests.app.exporting.outsider import outsider
from tests.support.data import layer, linear_model
from tests.support.hub import fetched
from tests.support.images import zipped
from tests.support.transformer_files import CLASSES, TEXTS, noise_images, save_tiny

README_TEXTS = ["A first text", "And a second"]


def as_zip(folder):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("mine/1_Pooling/config.json", "{}")
        archive.writestr("mine/modeling.py", "raise SystemExit")
        for path in folder.iterdir():
            archive.write(path, f"mine/{path.name}")
    return content.getvalue()


def imported(api, folder):
    return api.create(
        "/models/import", files=[("file", (each.name, each.read_bytes())) for each in folder.iterdir()]
    )


def unzipped(api, ref, folder, file_format="transformers"):
    zipfile.ZipFile(io.BytesIO(api.download(ref, format=file_format))).extractall(folder)
    return folder


def run_readme(folder, monkeypatch):
    """Runs the download's own code, and returns its variables. No tensor may be missing or left over."""
    monkeypatch.chdir(folder)
    processor = partial(transformers.AutoImageProcessor.from_pretrained, backend="pil")
    monkeypatch.setattr(transformers.AutoImageProcessor, "from_pretrained", processor)
    noise_images()[2].save("image.jpg", "PNG")
    exec(re.search(r"```python(.*)```", (folder / "README.md").read_text(), re.DOTALL)[1], found := {})
    _, report = type(found["model"]).from_pretrained(".", output_loading_info=True)
    assert not any(report.values()), report
    return found


def outputs(api, ref, name, takes="text"):
    image = [{"image": {"base64": as_png(noise_images()[2])}}]
    rows = [{"text": each} for each in README_TEXTS] if takes == "text" else image
    return api.post(f"/checkpoints/{ref}/embed", {"rows": rows, "layer": name})["embeddings"]


def test_the_report_on_data_has_the_vocabulary_of_the_starting_checkpoint(api, tmp_path):
    model = save_tiny(tmp_path, "gpt2")
    made = imported(api, tmp_path)
    rows = "".join(f"word{number} and word{number + 1} again,{CLASSES[number % 3]}\n" for number in range(40))
    data = {"dataset_id": api.dataset(("rows.csv", f"note,y\n{rows}".encode()))["id"], "target": "y"}
    graph = api.get(f"/models/{made['checkpoint']['model_id']}")["graph"]

    def vocabulary(checkpoint):
        report = api.post(
            "/validate", {"graph": graph, "data": data, "init_from": {"checkpoint": checkpoint}}
        )
        (words,) = (each for each in report["layers"] if each["path"] == "words")
        return words["parameters"] and words["parameters"][0]["shape"][0]

    assert vocabulary(made["checkpoint"]["id"]) == model.config.vocab_size != vocabulary("deleted")


CASES = [(family, has_head) for family in ARCHITECTURES for has_head in (True, False)]
QUICK = [("roberta", True), ("gpt2", False), ("dinov2", True)]


@pytest.mark.parametrize(
    ("family", "has_head"),
    [pytest.param(*each, marks=[] if each in QUICK else pytest.mark.full) for each in CASES],
)
def test_a_model_comes_back_as_it_went_in(api, family, has_head, tmp_path, monkeypatch):
    original = save_tiny(tmp_path / "files", family, has_head=has_head)
    made = api.create("/models/import", files={"file": ("mine.zip", as_zip(tmp_path / "files"))})
    assert (made["model"]["name"], made["model"]["report"]["problems"]) == ("mine", [])
    ref = made["checkpoint"]["id"]
    found = run_readme(unzipped(api, ref, tmp_path / "back"), monkeypatch)
    assert type(found["model"]) is type(original)
    with torch.no_grad():
        torch.testing.assert_close(
            found["model"](**found["inputs"])[0][:, :3], original(**found["inputs"])[0][:, :3]
        )
    ours = outputs(api, ref, "head" if has_head else "pool", ARCHITECTURES[family].takes)
    np.testing.assert_allclose(ours, found["logits" if has_head else "pooled"].detach(), atol=1e-5)
    if has_head:
        assert list(found["model"].config.id2label.values()) == CLASSES


@pytest.fixture(scope="module")
def bert(api, tmp_path_factory):
    save_tiny(folder := tmp_path_factory.mktemp("bert"), "bert", has_head=False)
    return imported(api, folder)


@pytest.fixture(scope="module")
def tune(api, bert):
    lines = "".join(f'"{TEXTS[n % 3]} is {n}",{CLASSES[n % 3]}\n' for n in range(48))
    dataset = api.dataset(("notes.csv", f"text,pet\n{lines}".encode()))

    def tuned(change, **settings):
        graph = bert["model"]["graph"]
        layers = [each | change.get(each["name"], {}) for each in graph["layers"]]
        layers += [
            layer("scale", "BatchNorm1d"),
            layer("drop", "Dropout"),
            layer("head", "Linear", out_features="$outputs"),
        ]
        start = {"checkpoint": bert["checkpoint"]["id"], "strict": False}
        settings |= {"epochs": 2, "init_from": start, "optimizer": {"type": "AdamW", "lr": 0.03}}
        return api.train(api.model(graph | {"layers": layers}), dataset, "pet", **settings)[
            "last_checkpoint_id"
        ]

    return tuned


def test_a_model_tuned_with_lora_gives_the_same_answers_elsewhere(api, bert, tune, tmp_path, monkeypatch):
    ref = tune({"encoder": {"lora": {"rank": 2}}, "embeddings": {"frozen": True}})
    moved = np.subtract(outputs(api, ref, "pool"), outputs(api, bert["checkpoint"]["id"], "pool"))
    assert np.abs(moved).max() > 0.01
    found = run_readme(unzipped(api, ref, tmp_path / "family"), monkeypatch)
    np.testing.assert_allclose(outputs(api, ref, "head"), found["logits"].detach(), atol=1e-4)

    (expected,) = api.predict(ref, rows=[{"text": TEXTS[2]}])["predictions"]
    folder = unzipped(api, ref, tmp_path / "pytorch", "pytorch")
    (folder / "model.onnx").write_bytes(api.download(ref, format="onnx"))
    with outsider("transformers", "torch") as run:
        (answer,) = run(folder, "--text", TEXTS[2], "--onnx", "model.onnx")["predictions"]
    assert answer["probabilities"] == pytest.approx(expected["probabilities"], abs=1e-5)


@pytest.mark.full
@pytest.mark.parametrize("family", ["roberta", "gpt2", "dinov2"])
def test_both_exports_predict_from_raw_input(api, family, tmp_path):
    save_tiny(tmp_path / "files", family)
    ref = imported(api, tmp_path / "files")["checkpoint"]["id"]
    folder, image = unzipped(api, ref, tmp_path / "pytorch", "pytorch"), noise_images()[2]
    (folder / "model.onnx").write_bytes(api.download(ref, format="onnx"))
    image.save(folder / "a.png")
    is_text = ARCHITECTURES[family].takes == "text"
    row = {"text": TEXTS[0]} if is_text else {"image": {"base64": as_png(image)}}
    (expected,) = api.predict(ref, rows=[row])["predictions"]
    with outsider("transformers") as run:
        for options in ([], ["--onnx", "model.onnx"]):
            (answer,) = run(folder, *(["--text", TEXTS[0]] if is_text else ["a.png"]), *options)[
                "predictions"
            ]
            assert answer["probabilities"] == pytest.approx(expected["probabilities"], abs=1e-5)


@pytest.mark.full
def test_a_vit_tuned_on_smaller_images_gives_the_same_answers_elsewhere(api, tmp_path, monkeypatch):
    save_tiny(tmp_path / "files", "vit")
    made = imported(api, tmp_path / "files")
    graph, start = made["model"]["graph"], {"checkpoint": made["checkpoint"]["id"], "strict": False}
    graph["layers"][0]["config"] = {"shape": [3, 9, 9]}
    dataset = api.dataset(zipped([f"{n % 3}/{n}.png" for n in range(12)]))
    ref = api.train(api.model(graph), dataset, "label", epochs=1, init_from=start)["last_checkpoint_id"]
    found = run_readme(unzipped(api, ref, tmp_path / "back"), monkeypatch)
    np.testing.assert_allclose(outputs(api, ref, "head", "image"), found["logits"].detach(), atol=1e-5)


@pytest.mark.full
def test_what_left_its_family_is_refused_with_the_reason(api, tune, points):
    def refusal(ref):
        return api.refusal("GET", f"/checkpoints/{ref}/download?format=transformers")

    assert "`pool` was changed" in refusal(tune({"pool": {"type": "Max"}}))
    assert "an ensemble of 2" in refusal(tune({}, folds=2))
    plain = api.train(api.model(linear_model()), points, "y", epochs=1)
    assert "no `family`" in refusal(plain["last_checkpoint_id"])


@pytest.mark.full
def test_offline_a_backbone_is_read_from_its_folder_and_must_be_that_model(api, server):
    name = "all-MiniLM-L6-v2"
    folder = server.data_dir / "backbones" / name
    assert f"on another machine, copy them to {folder}" in fetched(api, name, "failed")["error"]
    save_tiny(folder, "bert", has_head=False)
    assert "those of another model" in fetched(api, name, "failed")["error"]
    shutil.rmtree(folder)
    api.post(f"/backbones/{name}/cancel")


def test_a_part_of_a_model_is_refused_with_what_it_lacks(api):
    def refusal(*files):
        return api.refusal("POST", "/models/import", files=[("file", each) for each in files])

    config = ("config.json", b'{"model_type": "bert"}')
    assert "together with its `model.safetensors`" in refusal(config)
    assert "never loaded" in refusal(config, ("pytorch_model.bin", b"\x80\x02"))
