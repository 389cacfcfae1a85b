"""Each architecture against transformers: token ids or pixels, outputs, and three steps of training."""

from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import torch
import transformers

from app.learning.features.images import as_png
from app.pretrained.architectures import ARCHITECTURES
from app.pretrained.backbones import BACKBONES, Transformer
from engine.document import setup
from engine.layers.masks import padding_tokens
from engine.train import Examples, Predictor, Trainer, make_loss, make_optimizer
from engine.train.frozen_prefix import find_cut
from tests.support.transformer_files import (
    CLASSES,
    TEXTS,
    converted,
    encoded,
    noise_images,
    pooled_by,
    save_tiny,
    with_length,
)

TRANSFORMERS = [name for name, each in BACKBONES.items() if isinstance(each, Transformer)]
LENGTH = 32


def inputs_of(folder, recipe):
    """Returns the same raw input as each side prepares it, once those are seen to agree."""
    if "image" in recipe.input_shapes:
        images = noise_images()
        ours = encoded(recipe, [{"image": {"base64": as_png(each)}} for each in images])
        theirs = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")(
            images, return_tensors="pt"
        )
        np.testing.assert_allclose(ours["image"], theirs["pixel_values"], atol=1e-6)
        return ours, theirs
    texts = [*TEXTS[:3], "A text that is cut, as it is far too long. " * 40]
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    theirs = tokenizer(texts, padding="max_length", truncation=True, max_length=LENGTH, return_tensors="pt")
    ours = encoded(recipe, [{"text": each} for each in texts])
    np.testing.assert_array_equal(ours["text"], theirs["input_ids"])
    return ours, {key: theirs[key] for key in ("input_ids", "attention_mask")}


def assert_agrees(folder, scratch, model, device, rate):
    graph, recipe, weights = converted(folder, scratch)
    recipe = with_length(recipe, LENGTH) if "text" in recipe.input_shapes else recipe
    ours, theirs = inputs_of(folder, recipe)
    network, (output,) = recipe.network(graph), recipe.output_shapes
    network.set_states(weights)
    if "text" in ours:
        assert padding_tokens(network) == {"text": graph["args"]["padding"]}, "Length buckets would be lost"

    def forward():
        return model(**theirs).logits if output == "head" else pooled_by(model, theirs)

    def difference():
        with torch.no_grad():
            return np.abs(Predictor(network, device).run(Examples(ours), 4)[output] - forward().numpy()).max()

    assert difference() < 1e-4
    before = forward().detach()
    targets = torch.randn(before.shape, generator=torch.Generator().manual_seed(0))
    trainer = Trainer(
        network,
        Examples(ours, {output: targets.numpy()}),
        loss=make_loss({"type": "MSELoss"}),
        optimizer=make_optimizer({"type": "SGD", "lr": rate}),
        batch_size=4,
        device=device,
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=rate)
    for _ in range(3):
        trainer.advance(1)
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(forward(), targets).backward()
        optimizer.step()
    network.set_states(trainer.weights())
    assert (forward() - before).abs().max() > 0.02, "The steps are too small to tell anything"
    assert difference() < 1e-3
    return graph, recipe


@pytest.mark.parametrize("has_head", [True, False])
@pytest.mark.parametrize("family", ARCHITECTURES)
def test_a_tiny_model_agrees_with_transformers(family, has_head, tmp_path):
    model = save_tiny(tmp_path / "files", family, has_head=has_head)
    _, recipe = assert_agrees(tmp_path / "files", tmp_path, model, "numpy", 0.05)
    if has_head:
        assert list(recipe.preprocessing.targets["head"].classes) == CLASSES


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_weights_load(dtype, tmp_path):
    model = save_tiny(tmp_path / "files", "gpt2", dtype=dtype)
    _, _, weights = converted(tmp_path / "files", tmp_path)
    expected = model.transformer.h[1].mlp.c_fc.weight.detach().numpy().T
    np.testing.assert_array_equal(weights["encoder.1.linear1.weight"], expected, strict=True)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[] if name == "all-MiniLM-L6-v2" else pytest.mark.full)
        for name in TRANSFORMERS
        if not BACKBONES[name].writes
    ],
)
def test_a_published_backbone_agrees_with_transformers(name, tmp_path):
    backbone = BACKBONES[name]
    paths = [Path(huggingface_hub.hf_hub_download(backbone.repository, each)) for each in backbone.files]
    assert sum(path.stat().st_size for path in paths) == pytest.approx(backbone.download_bytes, rel=1e-3)
    loader = transformers.AutoModelForImageClassification if backbone.classes else transformers.AutoModel
    # The multilingual one names the first token of every text as its padding, which would then not learn.
    padding = {"pad_token_id": backbone.padding} if backbone.takes == "text" else {}
    model = loader.from_pretrained(paths[0].parent, **padding)
    rate = {"dinov2-small": 1e-5}.get(name, 3e-3)
    graph, recipe = assert_agrees(paths[0].parent, tmp_path, model, "cpu", rate)
    assert graph == backbone.graph()
    if backbone.classes:
        classes = recipe.preprocessing.targets["head"].classes
        assert (classes[285], len(set(classes))) == ("Egyptian cat", 1000)


@pytest.mark.parametrize("name", TRANSFORMERS)
def test_only_the_new_head_is_left_to_train(name):
    graph = BACKBONES[name].with_new_head()
    graph["args"]["depth"] = 1
    result = setup(graph)
    assert result.report.problems == []
    children = result.network.children
    assert [name for name, layer in children.items() if layer.named_states() and not layer.frozen] == ["head"]


@pytest.mark.parametrize("name", ["all-MiniLM-L6-v2", "dinov2-small"])
def test_a_frozen_encoder_is_cached_up_to_its_pooled_vector(name):
    graph = BACKBONES[name].with_new_head()
    graph["args"] |= {"depth": 1, "vocabulary": 9}
    (prefix,) = find_cut(setup(graph).network).prefixes
    assert [link.layer.partition(".")[0] for link in prefix.features] == ["pool"]
