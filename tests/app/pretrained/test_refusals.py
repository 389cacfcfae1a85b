"""Files that cannot be a model are refused, with the name of what is wrong."""

import base64
import json
import shutil
import zlib

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from app.errors import Refusal
from app.learning.features.pretrained_tokenizer import MAX_SOURCE_BYTES, PretrainedTokenizer
from tests.support.transformer_files import converted, save_tiny, tiny_tokenizer


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    save_tiny(folder := tmp_path_factory.mktemp("bert"), "bert")
    return folder


@pytest.fixture
def folder(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "files")


def edit(path, changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"model_type": "llama"}, "llama"),
        ({"architectures": ["BertForQuestionAnswering"]}, "BertForQuestionAnswering"),
        ({"position_embedding_type": "relative_key"}, "`position_embedding_type`"),
        ({"hidden_act": "mish"}, "`hidden_act`"),
        ({"is_decoder": True}, "`is_decoder`"),
        ({"rope_theta": 1e4}, "`rope_theta`"),
        ({"auto_map": {"AutoModel": "mine.Model"}}, "never run"),
        ({"hidden_size": "$depth"}, "`hidden_size`"),
        ({"num_attention_heads": 3}, "3 heads"),
        ({"num_hidden_layers": 1}, "encoder.layer.1"),
        ({"num_hidden_layers": 3}, "lack `encoder.layer.2"),
        ({"num_hidden_layers": 10**9}, "10,000"),
        ({"intermediate_size": 13}, "intermediate.dense.weight` is 12×8"),
        ({"vocab_size": 20}, "`vocab_size` is 20"),
    ],
)
def test_a_setting_is_refused_by_name(folder, tmp_path, changes, words):
    edit(folder / "config.json", changes)
    with pytest.raises(Refusal, match=words):
        converted(folder, tmp_path)


@pytest.mark.parametrize("name", ["tokenizer.json", "model.safetensors"])
def test_a_missing_file_is_named(folder, tmp_path, name):
    (folder / name).unlink()
    with pytest.raises(Refusal, match=f"`{name}` is not among the files"):
        converted(folder, tmp_path)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"model": {"type": "Mine"}}, "cannot be read"),
        ({"normalizer": {"type": "Replace", "pattern": {"Regex": "(a|b)+c"}, "content": ""}}, "`Regex`"),
        ({"normalizer": {"type": "Replace", "pattern": {"String": "a"}, "content": "aa"}}, "lengthens"),
    ],
)
def test_a_tokenizer_that_is_damaged_or_costly_is_refused(folder, tmp_path, changes, words):
    edit(folder / "tokenizer.json", changes)
    with pytest.raises(Refusal, match=words):
        converted(folder, tmp_path)


def test_a_stored_tokenizer_unpacks_only_so_far():
    packed = base64.b64encode(zlib.compress(b" " * (MAX_SOURCE_BYTES + 9), 1)).decode()
    with pytest.raises(Refusal, match="larger than"):
        PretrainedTokenizer(packed, 0, 9, 9).encode("a", 5)


@pytest.mark.parametrize("family", ["bert", "gpt2"])
@pytest.mark.parametrize("text", ["", "no" + " " * 500 + "card is late", "card " * 500, "<s>no</s>"])
def test_a_text_of_any_length_has_the_same_ids(family, text):
    theirs = tiny_tokenizer(family)
    ours = PretrainedTokenizer.of(theirs.backend_tokenizer.to_str(), "<pad>", 0, 100, 32)
    assert ours.encode(text, 6) == theirs(text, truncation=True, max_length=6)["input_ids"]


def test_shards_and_the_old_names_of_norms_give_the_same_weights(folder, tmp_path):
    _, _, expected = converted(folder, tmp_path)
    tensors = [
        (
            name.replace("LayerNorm.weight", "LayerNorm.gamma").replace("LayerNorm.bias", "LayerNorm.beta"),
            each,
        )
        for name, each in load_file(folder / "model.safetensors").items()
    ]
    (folder / "model.safetensors").unlink()
    for shard in range(2):
        save_file(dict(tensors[shard::2]), folder / f"model-{shard}.safetensors")
    np.testing.assert_equal(converted(folder, tmp_path)[2], expected)
