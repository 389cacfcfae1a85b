"""GPT-2 writes as it does in transformers, as it came and after fine-tuning."""

from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import tokenizers
import torch
import transformers

from app.inference.scoring import open_model
from app.learning.writing import Sampling
from app.pretrained.backbones import BACKBONES
from engine.train import Examples
from tests.app.api.test_transformer_files import imported, run_readme, unzipped
from tests.app.exporting.outsider import outsider
from tests.support.prose import story
from tests.support.transformer_files import CONFIGS, converted, encoded

PROMPT = "Zoë paints the"


def save_writer(folder, **settings):
    """Saves a tiny random GPT-2, whose tokenizer has every byte as the real one does."""
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator([story(2000)], 300, special_tokens=["<|endoftext|>"], show_progress=False)
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer._tokenizer).save_pretrained(folder)
    sizes = {"vocab_size": tokenizer.get_vocab_size(), "eos_token_id": 0, "pad_token_id": None}
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model("gpt2", **CONFIGS["gpt2"] | sizes | settings)
    transformers.GPT2LMHeadModel(config).save_pretrained(folder)
    return folder


def tokens_of(folder, text):
    return transformers.AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt")["input_ids"]


def greedy(folder, length):
    """Returns the text that transformers writes, less a character that it leaves unfinished."""
    model, given = transformers.AutoModelForCausalLM.from_pretrained(folder), tokens_of(folder, PROMPT)
    tokens = model.generate(
        given, max_new_tokens=length, do_sample=False, pad_token_id=model.config.vocab_size
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return tokenizer.decode(tokens[0, given.shape[1] :], skip_special_tokens=True).rstrip("\ufffd")


def written(api, ref, length):
    body = {"prompt": PROMPT, "length": length, "temperature": 0}
    return api.post(f"/checkpoints/{ref}/generate", body)["text"].rstrip("\ufffd")


def assert_agrees(folder, scratch, tolerance):
    graph, recipe, weights = converted(folder, scratch)
    model, given = open_model(graph, recipe, weights, 1), tokens_of(folder, PROMPT)
    with torch.no_grad():
        theirs = transformers.AutoModelForCausalLM.from_pretrained(folder)(given).logits
    ours = model.predictor.run(Examples(encoded(recipe, [{"text": PROMPT}])))["lm_head"]
    np.testing.assert_allclose(ours[:, : given.shape[1]], theirs, atol=tolerance)
    parts = recipe.preprocessing.writer().write(model.generator.tokens, PROMPT, Sampling(20, temperature=0))
    assert "".join(parts).rstrip("\ufffd") == greedy(folder, 20) != ""
    return graph


@pytest.mark.parametrize("is_tied", [True, pytest.param(False, marks=pytest.mark.full)])
def test_a_tiny_model_agrees_with_transformers(tmp_path, is_tied):
    assert_agrees(save_writer(tmp_path / "files", tie_word_embeddings=is_tied), tmp_path, 1e-4)


@pytest.mark.full
def test_distilgpt2_agrees_with_transformers(tmp_path):
    backbone = BACKBONES["distilgpt2"]
    paths = [Path(huggingface_hub.hf_hub_download(backbone.repository, each)) for each in backbone.files]
    assert sum(path.stat().st_size for path in paths) == pytest.approx(backbone.download_bytes, rel=1e-3)
    assert assert_agrees(paths[0].parent, tmp_path, 1e-3) == backbone.graph()


@pytest.fixture(scope="module")
def made(api, tmp_path_factory):
    folder = save_writer(tmp_path_factory.mktemp("gpt2"))
    return imported(api, folder) | {"folder": folder}


def test_it_writes_untrained_and_goes_back_tuned(api, made, tmp_path, monkeypatch):
    first = made["checkpoint"]["id"]
    assert written(api, first, 20) == greedy(made["folder"], 20)
    graph = made["model"]["graph"]
    changes = {"text": {}, "encoder": {"lora": {"rank": 2}}}
    layers = [each | changes.get(each["name"], {"frozen": True}) for each in graph["layers"]]
    book = api.dataset(("book.txt", story(6000).encode()))
    settings = {"epochs": 2, "batch_size": 8, "optimizer": {"type": "Adam", "lr": 0.05}}
    job = api.train(
        api.model(graph | {"layers": layers}), book, "text", init_from={"checkpoint": first}, **settings
    )
    ref = job["last_checkpoint_id"]
    found = run_readme(unzipped(api, ref, tmp_path), monkeypatch)
    assert type(found["model"]) is transformers.GPT2LMHeadModel
    assert written(api, first, 20) != written(api, ref, 20) == greedy(tmp_path, 20)


@pytest.mark.full
def test_its_exports_write_the_same_text(api, made, tmp_path):
    ref = made["checkpoint"]["id"]
    (unzipped(api, ref, tmp_path, "pytorch") / "model.onnx").write_bytes(api.download(ref, format="onnx"))
    with outsider("transformers") as run:
        for flags in ([], ["--onnx", "model.onnx"]):
            found = run(tmp_path, *flags, "--prompt", PROMPT, "--length", "50", "--temperature", "0")
            assert found["text"].rstrip("\ufffd") == written(api, ref, 50)


@pytest.mark.full
def test_a_classifier_starts_from_it(api, made):
    graph = BACKBONES["distilgpt2"].with_new_head()
    graph["args"] |= made["model"]["graph"]["args"] | {"padding": 0}
    rows = "".join(f"{('The cat', 'A dog')[n % 2]} sees {n} ships,{'ab'[n % 2]}\n" for n in range(40))
    start = {"checkpoint": made["checkpoint"]["id"], "strict": False}
    job = api.train(
        api.model(graph), api.dataset(("a.csv", f"note,y\n{rows}".encode())), "y", init_from=start, epochs=1
    )
    assert job["init_report"]["missing"] == ["head.weight", "head.bias"]
    assert api.predict(job["last_checkpoint_id"], rows=[{"note": "A dog"}])["predictions"][0]["label"] in "ab"
