"""Explanations of pretrained architectures, against transformers."""

import numpy as np
import safetensors.numpy
import torch

from app.data.uploads import no_progress
from app.learning.features.text import TextFeature
from app.learning.features.tokenizer import Tokenizer, word_spans
from app.pretrained.architectures.vit import Dinov2
from app.pretrained.conversion import convert
from engine.document import setup
from engine.train import Predictor
from engine.train.gradcam import feature_maps, grad_cam
from engine.train.patch_maps import patch_maps


def test_a_class_tokens_heat_map_is_grad_cam_at_the_last_attention(tmp_path):
    from transformers import Dinov2Config, Dinov2ForImageClassification

    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 42}
    theirs = Dinov2ForImageClassification(Dinov2Config(**sizes, num_labels=3, initializer_range=0.3)).eval()
    theirs.save_pretrained(tmp_path)
    convert({each.name: each for each in tmp_path.iterdir()}, "tiny", tmp_path / "ours", no_progress)
    network = setup(Dinov2().document(Dinov2().sizes(sizes), for_classifier=True, outputs=3)).network
    network.set_states(safetensors.numpy.load_file(tmp_path / "ours"))

    image, seen = torch.randn(1, 3, 42, 42), []
    theirs.dinov2.encoder.layer[-1].norm1.register_forward_hook(lambda *call: seen.append(call[-1]))
    (gradient,) = torch.autograd.grad(theirs(image).logits[0, 1], seen)
    heat = (seen[0][0, 1:] @ gradient[0, 1:].mean(0)).relu().detach().reshape(3, 3)

    grids, path = patch_maps(network, feature_maps(network, "image", (3, 42, 42), "head"), "head")
    ours = grad_cam(
        Predictor(network, "numpy"),
        {"image": image.numpy()},
        "head",
        np.float32([[0, 1, 0]]),
        path,
        grids[path],
    )
    assert (path, ours.max()) == ("encoder.1.norm1", 1)
    np.testing.assert_allclose(ours[0], heat / heat.max(), 0, 1e-3)


def test_an_omitted_word_leaves_no_space_that_could_become_a_token():
    text = "my card broke"
    omissions = TextFeature("text", Tokenizer.fit("words", [text]), 8).omissions(text, word_spans(text, 9))
    assert [rest for _, rest in omissions] == ["card broke", "my broke", "my card"]
