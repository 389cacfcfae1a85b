"""A web demo splits text into the server's ids, and takes it in its form and in a file."""

import csv
import io
import json
import sys
import unicodedata
import zipfile
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
import tokenizers
from playwright.sync_api import expect

from app.exporting.raw import model as raw
from app.exporting.raw.graph import ROWS, RawGraph
from app.exporting.raw.rules import encoded
from app.exporting.web_demo import demo_refusal, web_demo_zip
from app.learning.column_reader import ColumnReader
from app.learning.features import TextFeature, WordsFeature
from app.learning.features.pretrained_tokenizer import PretrainedTokenizer
from app.learning.features.tokenizer import Tokenizer
from app.learning.raw_columns import RawColumn
from app.learning.recipe import Recipe
from tests.app.exporting.test_downloads import csv_file
from tests.app.exporting.test_raw_text import BAG, NEW, RULES, SEEN, review
from tests.browser.web_demo import (
    check_against_server,
    expect_figures,
    extract,
    near,
    suggested,
    violations,
    visit,
)
from tests.support.data import linear_model, shared_file

# The library, left to itself, reads each of these otherwise than the server.
TRAPS = [
    "ΟΔΟΣ ΟΔΟΣ.",
    "\ufeffa \ufeff",
    "\x85a\x85 \x85b",
    "a\U00020000b",
    "NA </s> a",
    "a\u1ab9\u1ac1\u2e4fb",
]
TEXTS = [*NEW, *TRAPS, "__proto__ constructor $& $1", "the king " * 3000, None, 12]


def pretrained(texts, model, splits, normalizer=None, alphabet=()):
    tokenizer = tokenizers.Tokenizer(model)
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, splits
    special = ["<s>", "<pad>", "</s>", "<unk>"]
    trainer = tokenizer.model.get_trainer()
    trainer.vocab_size, trainer.special_tokens, trainer.show_progress = 400, special, False
    trainer.initial_alphabet = [*alphabet]
    tokenizer.train_from_iterator(texts, trainer)
    tokenizer.post_processor = tokenizers.processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    return PretrainedTokenizer.of(tokenizer.to_str(), "<pad>", 1, tokenizer.get_vocab_size(), 64)


def bert(texts, **options):
    model, splits = tokenizers.models.WordPiece(unk_token="<unk>"), tokenizers.pre_tokenizers
    return pretrained(
        texts, model, splits.BertPreTokenizer(), tokenizers.normalizers.BertNormalizer(**options)
    )


def byte_level(texts, add_prefix_space=False):
    splits = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space)
    return pretrained(texts, tokenizers.models.BPE(), splits, alphabet=splits.alphabet())


def own_features(texts, length):
    kinds = {"subwords": length, "words": length, "characters": 4 * length}
    found = [TextFeature(kind, Tokenizer.fit(kind, texts), each) for kind, each in kinds.items()]
    return [*found, WordsFeature("flags", found[1].tokenizer.pieces[:90])]


def recipe_of(features):
    """Returns a recipe that has features, and nothing to predict."""
    parts = SimpleNamespace(targets={}, cells=lambda: [x.cell for x in features], features=lambda: features)
    parts.with_threshold = lambda _: parts
    return Recipe(preprocessing=parts, gap_rules=RULES)


def differences(browser, folder, features, texts):
    """Returns the texts whose features differ from the server's, by a demo that gives those as its answer."""
    g = RawGraph(recipe := recipe_of(features))
    for feature in features:
        g.head, rows = feature.column, g.cast(encoded(g, [feature]), np.float32)
        g.output("value", rows, np.float32, (ROWS, *feature.shape), columns=[])
    with patch.object(raw, "raw_model", return_value=raw._finished(g, [])):
        chunks = web_demo_zip(SimpleNamespace(graph={}, streams=list), recipe, "ids")
    zipfile.ZipFile(io.BytesIO(b"".join(chunks))).extractall(folder)
    with visit(browser, folder.as_uri()) as demo:
        found = demo.page.evaluate(
            """async ([names, texts]) => JSON.stringify(await layersmith.predict(
                JSON.parse(texts).map((text) => Object.fromEntries(names.map((name) => [name, text])))))""",
            [[each.column for each in features], json.dumps(texts)],
        )
    rows, wrong = json.loads(found)["predictions"], []
    for feature in features:
        columns, _ = ColumnReader(rules=RULES).read({feature.cell: RawColumn(lambda: [texts], str)})
        expected = feature.encode(columns[feature.column], np.arange(len(texts))).tolist()
        pairs = zip(texts, rows, expected, strict=True)
        wrong += [(feature.column, text) for text, row, ids in pairs if row[feature.column]["value"] != ids]
    return wrong


def test_each_tokenizer_gives_the_ids_of_the_server(browser, tmp_path):
    seen = [*SEEN, *2 * TRAPS]
    others = {"bert": bert(seen), "cased": bert(seen, lowercase=False), "bytes": byte_level(seen)}
    features = [*own_features(seen, 12), *(TextFeature(name, each, 20) for name, each in others.items())]
    assert differences(browser, tmp_path, features, TEXTS) == []


def test_a_tokenizer_that_would_differ_is_refused_by_name():
    splits = tokenizers.pre_tokenizers
    others = {
        "Metaspace": pretrained(SEEN[:20], tokenizers.models.BPE(), splits.Metaspace()),
        "BPE": pretrained(SEEN[:20], tokenizers.models.BPE(), splits.ByteLevel(add_prefix_space=False)),
        "add_prefix_space": byte_level(SEEN[:20], add_prefix_space=True),
    }
    for name, tokenizer in others.items():
        assert f"of `note` uses `{name}`" in demo_refusal(recipe_of([TextFeature("note", tokenizer, 8)]))


def predicted_file(demo, file):
    demo.choose_files(demo.button("Choose a CSV file"), file)
    with demo.page.expect_download() as download:
        demo.page.get_by_role("link", name="Download").click()
    return [*csv.DictReader(io.StringIO(download.value.path().read_text("utf-8-sig")))]


def test_a_visitor_writes_a_text_and_predicts_a_file_of_them(browser, api, tmp_path):
    dataset = api.dataset(csv_file([review(n) for n in range(80)]))
    inputs = {"tokens": ["body"], "row": ["title", "body", "stars"]}
    ref = api.train(api.model(BAG), dataset, "y", {"inputs": inputs}, epochs=1)["last_checkpoint_id"]
    with visit(browser, extract(api, ref, tmp_path / "demo").as_uri()) as demo:
        expect(demo.page.locator("textarea")).to_have_count(2)
        row = {"title": None, "body": 'The old king,\nand "the" queen. ' * 40, "stars": None}
        demo.page.get_by_label("body").fill(row["body"])
        expect_figures(demo, api.predict(ref, rows=[row])["predictions"][0])
        expect(demo.region("Prediction")).to_contain_text("The model reads only its first")
        assert not violations(demo)

        rows = [review(90), review(1) | row, review(91) | {"body": "NA"}]
        name, content = csv_file(rows)
        (tmp_path / name).write_bytes(content)
        ours = predicted_file(demo, tmp_path / name)
        assert ours[1]["body"] == row["body"]
        assert [float(each["probability of p"]) for each in ours] == near(
            [each["probabilities"]["p"] for each in api.predict(ref, rows=rows)["predictions"]]
        )


def test_a_file_of_one_text_needs_no_quotes_around_its_commas(browser, api, tmp_path):
    dataset = api.dataset(csv_file([review(n) for n in range(80)]))
    job = api.train(api.model(linear_model()), dataset, "y", {"inputs": {"x": ["body"]}}, epochs=1)
    ref, texts = job["last_checkpoint_id"], ["Well, the king; went", 'The "old" queen']
    (file := tmp_path / "new.csv").write_text("\n".join(["body", *texts]))
    with visit(browser, extract(api, ref, tmp_path / "demo").as_uri()) as demo:
        assert [each["body"] for each in predicted_file(demo, file)] == texts


def questions(part):
    with shared_file(f"banking77-{part}.csv").open(newline="") as file:
        return [row["text"] for row in csv.DictReader(file)]


@pytest.mark.full
def test_real_texts_get_the_ids_of_the_server(browser, tmp_path):
    seen = [*questions("train"), *2 * shared_file("tiny-shakespeare.txt").read_text().split("\n\n")]
    features = [*own_features(seen, 40), TextFeature("bert", bert(seen), 40)]
    features.append(replace(features[-1], column="bytes", tokenizer=byte_level(seen)))
    assert differences(browser, tmp_path, features, questions("test")) == []


@pytest.mark.full
def test_every_character_gets_the_ids_of_the_server(browser, tmp_path):
    everything = map(chr, range(sys.maxunicode))
    known = [each for each in everything if unicodedata.category(each) not in ("Cs", "Co", "Cn", "Lo")]
    known.remove("\U00011938")  # Unicode 13 takes it apart, and the server's library is older.
    texts = [" ".join(f"a{each}b" for each in known[at : at + 8]) for at in range(0, len(known), 8)]
    features = [TextFeature("own", Tokenizer.fit("characters", 2 * texts), 200)]
    features.append(TextFeature("bert", bert(texts), 40))
    assert differences(browser, tmp_path, features, texts) == []


@pytest.mark.full
def test_a_model_of_one_text_agrees_with_the_server(browser, api, tmp_path):
    ref = suggested(api, api.dataset(shared_file("banking77-test.csv")), "category", epochs=1)
    with visit(browser, extract(api, ref, tmp_path).as_uri()) as demo:
        check_against_server(demo, api, ref, [{"text": each} for each in [*questions("train")[::50], *TRAPS]])


@pytest.mark.full
@pytest.mark.parametrize("family", ["bert", "gpt2"])
def test_an_imported_transformer_agrees_with_the_server(browser, api, tmp_path, family):
    from tests.support.transformer_files import save_tiny  # Only this test needs PyTorch.

    save_tiny(folder := tmp_path / "files", family, vocab_size=400)
    if family == "gpt2":
        (folder / "tokenizer.json").write_bytes(byte_level(SEEN).source)
    files = [("file", (each.name, each.read_bytes())) for each in folder.iterdir()]
    ref = api.create("/models/import", files=files)["checkpoint"]["id"]
    with visit(browser, extract(api, ref, tmp_path / "demo").as_uri()) as demo:
        check_against_server(demo, api, ref, [{"text": each} for each in TEXTS[-40:]])
