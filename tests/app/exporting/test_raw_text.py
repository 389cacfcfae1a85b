"""The `onnx-raw` zip of a text model has a tokenizer with the server's ids, and a README that runs."""

import contextlib
import io
import random
import re
import sys
import unicodedata
import zipfile

import numpy as np
import onnx
import pytest
import tokenizers

from app.data.dataset import MissingRules
from app.exporting.raw.graph import RawGraph
from app.exporting.raw.rules import FEATURE_RULES
from app.learning.column_reader import ColumnReader
from app.learning.features import ContextFeature, TextFeature, WordsFeature
from app.learning.features.lossless_tokenizer import LosslessTokenizer
from app.learning.features.pretrained_tokenizer import PretrainedTokenizer
from app.learning.features.tokenizer import Tokenizer
from app.learning.raw_columns import RawColumn
from app.learning.recipe import Recipe
from engine.document.catalogue import template_graph
from tests.app.exporting.raw_parts import encoder_of
from tests.app.exporting.test_downloads import csv_file
from tests.support.data import chain, layer, linear_model
from tests.support.prose import story

RULES = MissingRules(gaps=("no comment", "?"))
ODD = """Straße STRASSE ΟΔΟΣ οδός İstanbul ǅ ﬁne \uff21\uff22 ㋿ Ꭰꭰ naïve nai\u0308ve 漢字 ภาษา 😀 £5 ▁ a▁b
[UNK] [PAD] [END] <0x41> <s> </s> ## ##ing don't (a|b)* \\ ^$ ?? ..........."""
WORDS = [*story(1500).split()[:200], *ODD.split(), "long" * 10, "long" * 11]
GAPS = [" ", " ", " ", "", "  ", "\n", "\r\n", "\t", "\x1c", "\u00a0", "\u3000", " " * 20]


def mixed(count, seed):
    draw = random.Random(seed)
    return [
        "".join(draw.choice(WORDS) + draw.choice(GAPS) for _ in range(draw.randrange(12)))
        for _ in range(count)
    ]


SEEN = mixed(300, 0)
NEW = [
    *mixed(300, 1),
    "",
    " ",
    "NA",
    " N/A\n",
    "na",
    "No  Comment.",
    "?",
    "kingжx",
    "жking",
    "a\0b",
    "ж" * 50,
]


def pretrained(is_byte_level):
    models, splits = tokenizers.models, tokenizers.pre_tokenizers
    if is_byte_level:
        tokenizer, trainer = tokenizers.Tokenizer(models.BPE()), tokenizers.trainers.BpeTrainer
        tokenizer.pre_tokenizer = splits.ByteLevel(add_prefix_space=False)
    else:
        tokenizer = tokenizers.Tokenizer(models.WordPiece(unk_token="<unk>"))
        trainer, steps = tokenizers.trainers.WordPieceTrainer, tokenizers.normalizers
        tokenizer.normalizer = steps.Sequence([steps.NFKC(), steps.BertNormalizer()])
        tokenizer.pre_tokenizer = splits.BertPreTokenizer()
        tokenizer.post_processor = tokenizers.processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
        tokenizer.enable_truncation(5)
    special = ["<s>", "<pad>", "</s>", "<unk>"]
    tokenizer.train_from_iterator(SEEN, trainer(vocab_size=300, special_tokens=special, show_progress=False))
    return PretrainedTokenizer.of(tokenizer.to_str(), "<pad>", 1, 300, 64)


FEATURES = {
    "subwords": lambda: TextFeature("text", Tokenizer.fit("subwords", SEEN), 12),
    "words": lambda: TextFeature("text", Tokenizer.fit("words", SEEN), 12),
    "characters": lambda: TextFeature("text", Tokenizer.fit("characters", SEEN), 40),
    "flags": lambda: WordsFeature("text", Tokenizer.fit("words", SEEN).pieces[:90]),
    "word pieces": lambda: TextFeature("text", pretrained(False), 12),
    "bytes": lambda: TextFeature("text", pretrained(True), 20),
    "prose": lambda: ContextFeature("text", LosslessTokenizer.fit("characters", SEEN), 40, is_crlf=True),
    "documents": lambda: ContextFeature("text", LosslessTokenizer.fit("subwords", SEEN), 20, is_prose=False),
    "prose in bytes": lambda: ContextFeature("text", pretrained(True), 20, end=2),
}


def check(feature, texts):
    g = RawGraph(Recipe(gap_rules=RULES))
    FEATURE_RULES[feature.kind](g, feature)
    tokenizer, encode = tokenizers.Tokenizer.from_buffer(g.files["tokenizer.json"]), encoder_of(feature)
    found = encode(np.array([each.ids for each in tokenizer.encode_batch(texts)], np.int64))
    columns, _ = ColumnReader(rules=RULES).read({feature.cell: RawColumn(lambda: [texts], str)})
    expected = feature.encode(columns["text"], np.arange(len(texts)))
    assert [
        text for text, *pair in zip(texts, found, expected, strict=True) if not np.array_equal(*pair)
    ] == []


@pytest.mark.parametrize("name", FEATURES)
def test_the_network_gets_the_ids_of_the_server(name):
    check(feature := FEATURES[name](), NEW)
    check(feature, [""])


@pytest.mark.full
def test_every_character_is_folded_as_on_the_server():
    everything = [
        each for each in map(chr, range(sys.maxunicode)) if unicodedata.category(each) not in "CsCoCn"
    ]
    changed = [each for each in everything if unicodedata.normalize("NFKC", each).casefold() != each]
    check(TextFeature("text", Tokenizer.fit("characters", 2 * changed), 20), changed)


def predictor(api, ref, folder, variant="raw"):
    """Returns the `predict` of the zip's README."""
    assert api.get(f"/checkpoints/{ref}/signature")["onnx_raw"] == {"suffix": "zip", "refusal": None}
    reply = api.http.get(f"/checkpoints/{ref}/download", params={"format": f"onnx-{variant}"})
    assert f"-{variant}.zip" in reply.headers["content-disposition"]
    zipfile.ZipFile(io.BytesIO(reply.content)).extractall(folder)
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    (code,), names = re.findall(r"```python\n(.*?)```", (folder / "README.md").read_text(), re.DOTALL), {}
    with contextlib.chdir(folder):
        exec(code, names)
    return lambda rows: names["predict"]({name: [row[name] for row in rows] for name in rows[0]})


BAG = chain(
    layer("tokens", "Input", dtype="int64"),
    layer("embed", "Embedding", num_embeddings="$vocabulary", embedding_dim=4),
    layer("flat", "Flatten"),
    layer("row", "Input"),
    layer("join", "Concat") | {"inputs": ["flat", "row"]},
    layer("head", "Linear", out_features="$outputs"),
)


def review(n):
    title, body = (f"{n} {story(60 + n % 40, seed=2 * n + part)}".replace("\n", " ") for part in (0, 1))
    return {"title": title, "body": body, "stars": n % 5, "shop": "ab"[n % 2], "y": "pq"[n % 3 == 0]}


@pytest.mark.parametrize(
    ("graph", "inputs", "files"),
    [
        (linear_model(), {"x": ["body", "stars", "shop"]}, 1),
        (BAG, {"tokens": ["body"], "row": ["title", "body", "stars"]}, 3),
    ],
    ids=["in a table", "several"],
)
def test_the_readme_gives_the_answers_of_the_server(api, tmp_path, graph, inputs, files):
    dataset = api.dataset(csv_file([review(n) for n in range(80)]))
    ref = api.train(api.model(graph), dataset, "y", {"inputs": inputs}, epochs=1)["last_checkpoint_id"]
    rows = [review(n) for n in range(90, 99)] + [review(1) | {"body": text} for text in NEW[-20:]]
    found, expected = predictor(api, ref, tmp_path)(rows), api.predict(ref, rows=rows)["predictions"]
    assert len([*tmp_path.glob("tokenizer*.json")]) == files
    assert found["label"].tolist() == [each["label"] for each in expected]
    shares = [[each["probabilities"][label] for label in "pq"] for each in expected]
    np.testing.assert_allclose(found["probabilities"], shares, atol=1e-5)


def test_the_int8_variant_is_such_a_zip_too(api, tmp_path):
    rows, inputs = [review(n) for n in range(80)], {"tokens": ["body"], "row": ["stars"]}
    job = api.train(api.model(BAG), api.dataset(csv_file(rows)), "y", {"inputs": inputs}, epochs=1)
    api.quantized(ref := job["last_checkpoint_id"])
    ours, original = (predictor(api, ref, tmp_path / each, each)(rows) for each in ("int8", "raw"))
    np.testing.assert_allclose(ours["probabilities"], original["probabilities"], atol=0.05)


def test_a_language_model_gives_the_probabilities_of_the_next_token(api, tmp_path):
    book, data = api.dataset(("book.txt", story(8000).encode())), {"preprocess": {"tokens": {"length": 8}}}
    small = {"width": 8, "depth": 1, "heads": 2}
    job = api.train(
        api.model(template_graph("gpt")), book, "text", data, epochs=1, args=small, optimizer={"lr": 0.05}
    )
    ref, rows = job["last_checkpoint_id"], [{"text": text} for text in ("", "The", "The old king went")]
    found = predictor(api, ref, tmp_path)(rows)
    tokenizer = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    assert found["token"].tolist() == found["probabilities"].argmax(axis=1).tolist()
    for shares, expected in zip(
        found["probabilities"], api.predict(ref, rows=rows)["predictions"], strict=True
    ):
        spelt = {tokenizer.decode([token]): share for token, share in enumerate(shares)}
        listed = {text: share for text, share in expected["probabilities"].items() if text.isalpha()}
        assert listed and {text: spelt[text] for text in listed} == pytest.approx(listed, abs=1e-5)
