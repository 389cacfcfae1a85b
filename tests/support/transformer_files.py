"""Tiny random models as transformers saves them, and what Layersmith makes of such files."""

from dataclasses import replace

import numpy as np
import tokenizers
import torch
import transformers
from PIL import Image
from safetensors.numpy import load_file

from app.checkpoints.metadata import load_metadata
from app.data.uploads import no_progress
from app.learning.raw import InputReader
from app.pretrained.architectures import ARCHITECTURES
from app.pretrained.conversion import convert
from engine.formats import open_weights

TEXTS = ["Where is my card?", "no", "Ünïcödé and 漢字 cost £5,   twice!", "the card is late " * 3]
CLASSES = ["cat", "dog", "eel"]

_SIZES = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "initializer_range": 0.3}
_TEXT = _SIZES | {"vocab_size": 100, "max_position_embeddings": 34}
_BERT = _TEXT | {"intermediate_size": 12}
CONFIGS = {
    "bert": _BERT | {"pad_token_id": 1},
    "distilbert": _TEXT | {"hidden_dim": 12, "pad_token_id": 1, "activation": "relu"},
    "roberta": _BERT | {"type_vocab_size": 1},
    "xlm-roberta": _BERT | {"hidden_act": "silu"},
    "gpt2": _TEXT | {"pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2},
    "vit": _SIZES | {"intermediate_size": 12, "image_size": 12, "patch_size": 4},
    "dinov2": _SIZES | {"mlp_ratio": 2, "image_size": 20, "patch_size": 4},
}


def tiny_tokenizer(family):
    if family == "gpt2":
        tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
        tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
        trainer = tokenizers.trainers.BpeTrainer
    else:
        tokenizer = tokenizers.Tokenizer(tokenizers.models.WordPiece(unk_token="<unk>"))
        tokenizer.normalizer = tokenizers.normalizers.BertNormalizer()
        tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
        tokenizer.post_processor = tokenizers.processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
        trainer = tokenizers.trainers.WordPieceTrainer
    special = ["<s>", "<pad>", "</s>", "<unk>"]
    tokenizer.train_from_iterator(TEXTS, trainer(vocab_size=80, special_tokens=special, show_progress=False))
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>")


def save_tiny(folder, family, *, has_head=True, dtype=torch.float32, **settings):
    """Saves a model whose every tensor is random, biases and norms too, and returns it."""
    architecture = ARCHITECTURES[family]
    labels = {"id2label": dict(enumerate(CLASSES))} if has_head else {}
    config = transformers.AutoConfig.for_model(family, **CONFIGS[family] | labels | settings)
    torch.manual_seed(0)
    name = architecture.classifier if has_head else f"{architecture.class_prefix}Model"
    model = getattr(transformers, name)(config).eval()
    with torch.no_grad():
        for each in model.parameters():
            each += 0.2 * torch.randn_like(each)
    model.to(dtype).save_pretrained(folder)
    if architecture.takes == "text":
        tiny_tokenizer(family).save_pretrained(folder)
    elif family == "vit":
        transformers.ViTImageProcessorPil(size={"height": 12, "width": 12}).save_pretrained(folder)
    else:  # Smaller than its table of positions, as the published ones are.
        sizes = {"size": {"shortest_edge": 15}, "crop_size": {"height": 12, "width": 12}}
        transformers.BitImageProcessorPil(**sizes).save_pretrained(folder)
    return model.float()


def converted(folder, scratch):
    """Returns the document, the recipe and the weights that a folder of files gives."""
    path = scratch / "converted.safetensors"
    convert({each.name: each for each in folder.iterdir()}, None, path, no_progress)
    found = load_metadata(open_weights(path).metadata)
    weights = load_file(path)
    path.unlink()
    return found.graph, found.recipe, weights


def encoded(recipe, rows):
    samples = recipe.preprocessing.to_predict(InputReader(recipe.preprocessing).rows(rows))
    return recipe.preprocessing.encode(samples)


def with_length(recipe, length):
    """Returns the recipe of a text model for another number of tokens."""
    encoder = recipe.preprocessing.inputs["text"]
    encoder = replace(encoder, features=(replace(encoder.features[0], length=length),), shape=(length,))
    preprocessing = replace(recipe.preprocessing, inputs={"text": encoder})
    return replace(recipe, preprocessing=preprocessing, input_shapes={"text": (length,)})


def pooled_by(model, inputs):
    """Returns the vector that Layersmith's documents pool, from a model of transformers with no head."""
    hidden = model(**inputs).last_hidden_state
    if "attention_mask" not in inputs:
        return torch.cat([hidden[:, 0], hidden[:, 1:].mean(1)], 1)
    mask = inputs["attention_mask"][..., None]
    return (hidden * mask).sum(1) / mask.sum(1)


def noise_images():
    random = np.random.default_rng(0)
    sizes = [(15, 15), (30, 41), (33, 20), (16, 22)]
    return [Image.fromarray(random.integers(0, 256, (*size, 3), np.uint8)) for size in sizes]
