import pickle
import random

import pytest

from app.common.memo import Memo
from app.errors import Refusal
from app.learning.features.tokenizer import FIRST_TOKEN_ID, UNKNOWN, Tokenizer, words_of
from app.learning.fitting import fit
from app.learning.spec import JobData
from engine.document.signature import ModelSignature
from tests.support.learning import as_stored, encoded, fitted, table, texts

CORPUS = [
    "The card is blocked",
    "my card, THE card",
    "charged twice",
    "locked out",
    "blocked",
    "walked",
    "talked",
]


def tokens_of(tokenizer, text):
    return [
        "?" if token == UNKNOWN else tokenizer.pieces[token - FIRST_TOKEN_ID]
        for token in tokenizer.encode(text)
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don't   STOP!", ["don", "'", "t", "stop", "!"]),
        ("Cafe\u0301 Stra\u00dfe \uff21\uff22", ["caf\u00e9", "strasse", "ab"]),
        ("東京 is big", ["東", "京", "is", "big"]),
        ("नमस्ते दुनिया", ["नमस्ते", "दुनिया"]),
        ("good👍£5", ["good", "👍", "£", "5"]),
    ],
)
def test_words(text, words):
    assert words_of(text) == words


def test_each_kind_of_tokenizer_meets_a_word_that_it_never_saw():
    words, subwords, characters = (
        Tokenizer.fit(kind, CORPUS) for kind in ("words", "subwords", "characters")
    )
    assert tokens_of(words, "the CARD carded") == ["the", "card", "?"]
    assert tokens_of(subwords, "the CARD carded zzz") == ["the", "card", "card", "##ed", "?"]
    assert tokens_of(characters, "Tea  z") == ["t", "e", "a", " ", "?"]
    assert pickle.loads(pickle.dumps(subwords)).encode("carded") == subwords.encode("carded")


def test_the_tokenizer_knows_only_training_text_and_pads_with_zero():
    note = texts("note", ["red fish", "red red fish", "blue blue", ""])
    dataset = table({"train": 2, "test": 2}, note=note, y=[*"pqpq"])
    assert encoded(dataset, integers=True, validation=0).tolist() == [
        [2, 3, 0],
        [2, 2, 3],
        [1, 1, 0],
        [0, 0, 0],
    ]
    result = fitted(dataset, integers=True, validation=0, preprocess={"in": {"length": 2}})
    assert result.preprocessing.inputs["in"].shape == (2,)
    assert "50% of the texts in `note` are cut to 2 tokens" in result.warnings[0]
    assert as_stored(result.preprocessing) == result.preprocessing
    assert encoded(dataset, integers=True, validation=0, shape=(5,)).shape == (4, 5)


def test_a_later_job_keeps_the_tokenizer_whatever_its_column_is_called():
    earlier = fitted(table(a=texts("a", CORPUS), y=[*"pqpqpqp"]), integers=True).preprocessing
    later = fitted(table(b=texts("b", ["new", "words"] * 3), y=[*"pq"] * 3), integers=True, earlier=earlier)
    assert next(later.preprocessing.features()).tokenizer == next(earlier.features()).tokenizer


def test_twins_share_a_tokenizer_and_a_length():
    dataset = table(a=texts("a", ["one one", "two two"]), b=texts("b", ["two", "six six six"]), y=[*"pq"])
    ends = ModelSignature({"l": None, "r": None}, ("out",), frozenset("lr"), (("l", "r"),))
    spec = JobData(dataset_id=1, target="y", inputs={"l": "a", "r": "b"}, validation=0)
    left, right = fit(dataset, spec, ends, 0, None).preprocessing.features()
    assert (left.tokenizer, left.length, right.length) == (right.tokenizer, 3, 3)
    assert {"one", "two", "six"} <= set(left.tokenizer.pieces)


def test_categories_are_tokens_apart_from_one_another():
    dataset = table({"train": 2, "test": 1}, a=[*"uvw"], b=[*"uvu"], y=[*"pqp"])
    assert encoded(dataset, integers=True, validation=0).tolist() == [[1, 3], [2, 4], [0, 3]]


def test_text_cannot_share_an_input_of_tokens_with_other_columns():
    with pytest.raises(Refusal, match=r"cannot take `n` too.*data\.exclude"):
        fitted(table(note=texts("note", CORPUS), n=range(7), y=[*"pqpqpqp"]), integers=True)


@pytest.mark.parametrize("kind", ["subwords", "words", "characters"])
def test_the_first_tokens_are_those_of_the_whole_text(kind):
    """The alphabet has marks that join what is before them, and signs that become several letters."""
    alphabet = [*"abeAß=  \n.,;'İﬁ㍿…¨か゛ｶﾞ中文กำ่\u0301\u0323\u0338\u3099\u1100\u1161\u11a8\u00a0", "abe" * 9]
    draw = random.Random(0)
    written = ["".join(draw.choices(alphabet, k=draw.randrange(200))) for _ in range(150)]
    tokenizer = Tokenizer.fit(kind, written)
    for text in written:
        whole = tokenizer.encode(text)
        for length in (*range(1, 12), 40, 500):
            assert tokenizer.encode(text, length) == whole[:length]


def test_words_past_the_length_are_not_learnt():
    written = [f"{'early ' * 512}late {n}" for n in range(10)]
    dataset = table(text=texts("text", written), y=list("ab" * 5))

    def known(**data):
        return next(fitted(dataset, integers=True, **data).preprocessing.features()).tokenizer.pieces

    assert "late" not in known()
    assert "late" in known(preprocess={"in": {"length": 513}})


def test_jobs_that_differ_only_in_their_targets_settings_share_one_fit():
    dataset, memo = table(text=texts("text", CORPUS * 4), y=list("ab" * 14)), Memo()

    def fit_with(memo, seed=0, **data):
        ends = ModelSignature({"in": None}, ("out",), frozenset(["in"]))
        return fit(dataset, JobData(dataset_id=1, target="y", **data), ends, seed, None, memo=memo)

    first = fit_with(memo)
    assert fit_with(memo, positive="a").preprocessing.inputs is first.preprocessing.inputs
    for change in ({"positive": "a", "threshold": 0.2}, {"seed": 1}, {"preprocess": {"in": {"length": 2}}}):
        ours, fresh = fit_with(memo, **change), fit_with(None, **change)
        assert (ours.preprocessing, ours.holdout) == (fresh.preprocessing, fresh.holdout)
        assert (ours.preprocessing, ours.holdout) != (first.preprocessing, first.holdout)


def test_a_prediction_warns_of_texts_that_the_model_does_not_read_to_their_end():
    dataset = table(a=texts("a", CORPUS), y=[*"pqpqpqp"])
    options = {"in": {"length": 3, "tokenizer": "words"}}
    preprocessing = fitted(dataset, integers=True, preprocess=options).preprocessing

    def warnings(*values):
        return preprocessing.warnings(preprocessing.to_predict(table(a=texts("a", values))))

    assert warnings("card is blocked") == []
    assert warnings("the card is blocked") == [
        "The model reads only the first 3 tokens of `a`, and the text is longer."
    ]
    assert "50% of the texts" in warnings("card", "the card is blocked")[0]
