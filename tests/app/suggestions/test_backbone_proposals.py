"""Which backbone is recommended, and the network and the job that start from one."""

import numpy as np
import pytest

from app.data.dataset import Column
from app.errors import Refusal
from app.learning.features import TextFeature
from app.learning.features.tokenizer import Tokenizer
from app.pretrained.backbones import BACKBONES, StoredBackbone
from app.pretrained.processors import embedding_target, recipe_for
from app.suggestions.suggesting import SuggestionRequest, suggestion_for
from app.suggestions.texts import TextProfile
from app.suggestions.tuning import Workload
from engine.document import setup
from engine.train.freezing import frozen_names
from tests.support.learning import table, texts

MINILM, MULTILINGUAL = "all-MiniLM-L6-v2", "paraphrase-multilingual-MiniLM-L12-v2"
RESNET, DINO = "resnet18.a1_in1k", "dinov2-small"
ROWS = 60
RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=ROWS), RANDOM.choice([*"pq"], ROWS).tolist()
PHOTOS = Column("photo", "image", RANDOM.integers(0, 255, (ROWS, 3, 8, 8), np.uint8))
DIGITS = Column("digit", "image", RANDOM.integers(0, 255, (ROWS, 1, 8, 8), np.uint8))


def prose(words, length=8):
    return texts("note", [" ".join(RANDOM.choice(words.split(), length)) for _ in range(ROWS)])


ENGLISH = prose("the card is late and my money has gone")


def suggested(columns, start=None, **asked):
    request = SuggestionRequest(**{"dataset_id": 1, "target": "y"} | asked)
    return suggestion_for(table(**columns, y=Y), request, start)


def stored(name):
    backbone = BACKBONES[name]
    if name == RESNET:
        return StoredBackbone(backbone, 1, backbone.recipe.preprocessing)
    feature = TextFeature("text", Tokenizer.fit("words", ENGLISH.texts(np.arange(ROWS)), 16), 16)
    return StoredBackbone(backbone, 1, recipe_for(feature, "pool", embedding_target(384)).preprocessing)


@pytest.mark.parametrize(
    ("columns", "backbone"),
    [
        ({"note": ENGLISH}, MINILM),
        ({"note": ENGLISH, "x": X}, MINILM),
        ({"note": prose("meine Karte ist nicht da und das Geld fehlt")}, MULTILINGUAL),
        ({"note": prose("red blue small large cotton shirt", 3), "x": X}, None),
        ({"photo": PHOTOS, "note": ENGLISH}, DINO),
        ({"digit": DIGITS}, None),
        ({"x": X}, None),
    ],
)
def test_a_backbone_is_recommended_beside_a_job_that_needs_none(columns, backbone):
    made = suggested(columns)
    assert (made.recommended and made.recommended.backbone) == backbone
    assert "init_from" not in made.job


@pytest.mark.parametrize(
    ("text", "is_english"),
    [
        ("Stainless steel water bottle, 750 ml", True),
        ("Best café in Los Angeles for the money", True),
        ("Beyoncé tour tickets", True),
        ("No puedo pagar con mi tarjeta", False),
        ("Je n'ai pas reçu ma carte", False),
        ("Kartu saya tidak bisa dipakai", False),
        ("Где моя карта?", False),
        ("カードが届きません", False),
    ],
)
def test_other_languages_are_told_from_english(text, is_english):
    assert TextProfile.of(texts("note", [text]), np.arange(1)).is_english == is_english


@pytest.mark.parametrize(
    ("name", "rows", "tokens", "tunings"),
    [
        (MINILM, 200, 15, ("frozen", "frozen", "frozen")),
        (MINILM, 1500, 15, ("frozen", "frozen", "lora")),
        (MINILM, 10_000, 15, ("frozen", "whole", "whole")),
        (MINILM, 15_000, 64, ("frozen", "last_layers", "whole")),
        (MINILM, 500_000, 200, ("frozen", "frozen", "frozen")),
        (DINO, 10_000, None, ("frozen", "frozen", "last_layers")),
        (RESNET, 1500, None, ("frozen", "frozen", "whole")),
    ],
)
def test_more_trains_with_more_rows_while_the_effort_allows(name, rows, tokens, tunings):
    workload = Workload.of(BACKBONES[name], rows, tokens and TextProfile(np.full(10, tokens), 9, True))
    assert tuple(map(workload.best_tuning, ("quick", "good", "best"))) == tunings


@pytest.mark.parametrize(
    ("name", "tuning", "trained"),
    [
        (MINILM, "frozen", ("head.", "table.")),
        (MINILM, "last_layers", ("encoder.4.", "encoder.5.", "head.", "table.")),
        (MINILM, "whole", ("encoder.", "head.", "table.")),
        (MINILM, "lora", ("lora_", "head.", "table.")),
        (RESNET, "last_layers", ("layer4.", "fc.", "table.")),
    ],
)
def test_what_was_asked_for_trains_beside_a_branch_for_the_table(name, tuning, trained):
    column = PHOTOS if name == RESNET else ENGLISH
    made = suggested({column.name: column, "x": X}, stored(name), tuning=tuning)
    assert made.job["data"]["inputs"] == {column.type: [column.name], "features": ["x"]}
    network = setup(made.graph).network
    params = {path for path, _ in network.named_params()}
    expected = {path for path in params if any(part in path for part in trained)}
    assert params - frozen_names(network, made.job.get("freeze", [])) == expected
    assert all(group["lr_scale"] > 1 for group in made.job.get("param_groups", {}).values())


@pytest.mark.parametrize(
    ("name", "column", "bias"), [(MINILM, ENGLISH, "head.bias"), (RESNET, PHOTOS, "fc.bias")]
)
def test_a_lone_heads_bias_can_reach_the_odds_of_a_rare_class(name, column, bias):
    job = suggested({column.name: column}, stored(name), tuning="frozen").job
    group = job["param_groups"][bias]
    # Adam moves each of two logits by about its rate in a step, and one cycle halves the mean rate.
    reach = job["epochs"] * job["optimizer"]["lr"] * group["lr_scale"]
    assert reach > np.log(9)
    assert group["weight_decay"] == 0


def test_what_a_backbone_cannot_do_is_refused():
    with pytest.raises(Refusal, match="no attention or dense layers for LoRA"):
        suggested({"photo": PHOTOS}, stored(RESNET), tuning="lora")
    with pytest.raises(Refusal, match="MiniLM takes a column of texts"):
        suggested({"photo": PHOTOS}, stored(MINILM))


def test_blank_cells_do_not_make_a_columns_texts_seem_short():
    comments = texts("note", ["the card is late again", "", "", "", ""] * 4)
    assert TextProfile.of(comments, np.arange(20)).mean_words == 5
