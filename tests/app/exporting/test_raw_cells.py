"""An `onnx-raw` file reads a cell as the server does, or fails. It never reads it otherwise."""

import random
import unicodedata
from datetime import datetime, timedelta

import numpy as np
import pytest

from app.data.dataset import Column, MissingRules, Spelling
from app.exporting.raw.model import raw_model
from app.learning.features import (
    CategoryFeature,
    ClassTokenFeature,
    DateFeature,
    LargeCategoryFeature,
    NumberFeature,
)
from app.learning.input_encoder import InputEncoder
from app.learning.preprocessing import Preprocessing
from app.learning.raw import InputReader
from app.learning.recipe import Recipe
from app.learning.tasks.regression import Regression
from tests.app.exporting.raw_files import RawFile
from tests.support.data import chain, layer


class Encoded:
    """Holds the file of a network that passes one feature's values on."""

    def __init__(self, feature, spelling=None, **rules):
        (width,) = feature.shape
        encoder, target = InputEncoder((feature,), (width,)), Regression(("y",), width, scalar=False)
        self.preprocessing = Preprocessing({"x": encoder}, {"y": target})
        spellings, rules = {"c": spelling or Spelling()}, MissingRules(**rules)
        self.reader = InputReader(self.preprocessing, rules=rules, spellings=spellings)
        recipe = Recipe.bound({}, self.preprocessing)
        recipe = Recipe(**vars(recipe) | {"spellings": spellings, "gap_rules": rules})
        entry = layer("x", "Input", dtype="int64" if feature.vocabulary else "float32")
        graph = chain(entry, layer("y", "Cast", dtype="float32"))
        self.file = RawFile(b"".join(raw_model(graph, [], recipe).chunks()))

    def run(self, cells):
        return self.file.run([{"c": cell} for cell in cells])["value"]

    def served(self, cells):
        """Each row is read alone, as other rows can change how the server reads a spelling."""
        datasets = (self.reader.rows([{"c": cell}]) for cell in cells)
        return np.vstack([self.preprocessing.encode(self.preprocessing.to_predict(x))["x"] for x in datasets])

    def check(self, cells):
        for cell, ours, theirs in zip(cells, self.run(cells), self.served(cells), strict=True):
            assert np.allclose(ours, theirs, rtol=2e-7, atol=0), (cell, ours, theirs)
        assert len(self.run([])) == 0

    def fails(self, cell, message):
        with pytest.raises(Exception, match=message):
            self.run([None, cell])


def fitted_number(values, **changes):
    column = Column("c", "number", np.array(values, np.float64))
    feature = NumberFeature.fit(column, np.arange(len(values)), normalize=changes.pop("normalize", True))
    return NumberFeature(**vars(feature) | changes)


USUAL = np.random.default_rng(0).normal(50, 10, 1000).tolist()


@pytest.mark.parametrize(
    "feature",
    [
        fitted_number(USUAL),
        fitted_number([*USUAL, np.nan, 1e6]),
        fitted_number([*USUAL, *[5e3] * 6, -1e5]),
        fitted_number([*USUAL, np.nan], normalize=False),
        fitted_number([1, 2, 3, np.nan], levels=(1.0, 2.0, 3.0)),
        fitted_number(1.7e12 + np.array(USUAL)),
    ],
)
def test_numbers_are_scaled_squashed_and_flagged(feature):
    far = [sign * 1.7**power for sign in (1, -1) for power in range(45)]
    near = [feature.fill + step for step in (0, 0.001, -7)]
    Encoded(feature, Spelling(gaps=("-999,9",), decimal=","), gaps=("77",)).check(
        [None, 0, 2, 3, 77, -999.9, *near, *far]
    )


def test_infinity_fails_unless_the_import_took_bad_cells_as_missing():
    Encoded(fitted_number(USUAL)).fails(np.inf, "`c` must be finite")
    Encoded(fitted_number([*USUAL, np.nan]), bad_cells="gap").check([np.inf, -1e39, 5])


CLASSES = (
    "New York",
    "True",
    "13",
    "-2",
    "007",
    "2.5",
    "Île-de-France",
    "Straße",
    "Москва",
    "東京",
    "NA",
    "a",
    "A",
)
CLASSES += ("St. Ives", "etc.", "...", "x (y)|z*")
RENAMED = Spelling(renames=(("NYC", "New York"), ("Other", ""), ("NY", "New York")), gaps=("Unknown",))


def spellings(label):
    for case in (str, str.lower, str.upper, str.title, str.capitalize, str.swapcase):
        text = case(label)
        yield from (text, f"  {text} ", f"\t{text}\r\n", f"\u00a0{text}", f"{text}.", f"{text}.0", f"{text}x")
        yield from (text.replace(" ", " \t "), unicodedata.normalize("NFD", text))


@pytest.mark.parametrize(
    "feature",
    [
        CategoryFeature("c", CLASSES),
        ClassTokenFeature("c", CLASSES, first=5),
        LargeCategoryFeature("c", CLASSES, (*range(len(CLASSES)),), (0, 3), 4, ((*range(len(CLASSES)),),)),
    ],
    ids=lambda feature: feature.kind,
)
def test_a_category_is_found_in_its_usual_spellings(feature):
    labels = (*CLASSES, "NYC", "Other", "Unknown", "7", "Émile", "nan")
    cells = [None, " ", "long " * 500, *dict.fromkeys(each for label in labels for each in spellings(label))]
    encoded = Encoded(feature, RENAMED, gaps=("007",))
    for some in (cells, CLASSES, [" "]):
        encoded.check(some)


def test_a_variant_of_a_character_is_not_taken_for_an_unseen_category():
    encoded = Encoded(CategoryFeature("c", (*CLASSES, "fine")))
    for cell in ["\uff34rue", "\uff11\uff13", "New\u2003York", "\ufb01ne", "\U0001d400"]:
        assert encoded.served([cell])[0, -1] == 0
        encoded.fails(cell, "`c` has a variant of a character")
    encoded.check(["Qm²", "Ünseen ✓", "大阪", "Казань"])


def side_by_side(features):
    width = sum(each.shape[0] for each in features)
    target = Regression(("y",), width, scalar=False)
    preprocessing = Preprocessing({"x": InputEncoder(tuple(features), (width,))}, {"y": target})
    graph = chain(layer("x", "Input"), layer("y", "Cast", dtype="float32"))
    file = RawFile(b"".join(raw_model(graph, [], Recipe.bound({}, preprocessing)).chunks()))
    return file, preprocessing


def test_neighbouring_categories_keep_their_own_classes():
    classes = {"a": CLASSES, "b": ("yes", "no"), "c": ("no", "Émile", "13", "a")}
    file, preprocessing = side_by_side([CategoryFeature(*each) for each in classes.items()])
    draw, cells = random.Random(0), [None, "NO", " yes", "no", "ÉMILE", "13.0", "A", "a ", "москва", "new"]
    for varied in ("abc", "a", "c", ""):
        rows = [{x: draw.choice(cells) if x in varied else classes[x][0] for x in classes} for _ in range(40)]
        expected = preprocessing.encode(preprocessing.to_predict(InputReader(preprocessing).rows(rows)))
        np.testing.assert_array_equal(file.run(rows)["value"], expected["x"])
    assert len(file.run([])["value"]) == 0
    with pytest.raises(Exception, match="`b` has a variant"):
        file.run([{"a": "x", "b": "\uff4eo", "c": "x"}])


def test_an_infinite_number_is_named_among_many():
    file, _ = side_by_side([fitted_number(USUAL, column=f"n{n}") for n in range(20)])
    with pytest.raises(Exception, match=": `n17` must be finite"):
        file.run([{f"n{n}": np.inf if n == 17 else 1 for n in range(20)}])


def test_a_large_category_is_read_without_a_complaint_in_the_log(capfd):
    classes = tuple(f"{chr(0x4E00 + n)} shop {n}" for n in range(3000))
    Encoded(LargeCategoryFeature("c", classes, (*range(3000),))).check([classes[-1].upper(), "大阪 shop"])
    assert capfd.readouterr().err == ""


def date_feature(order=None):
    return DateFeature("c", ("trend", "season", "weekday", "time"), (1.2e9, 1.7e9), True, order)


def moments(count, first=1900, last=2199):
    draw, start = random.Random(0), datetime.fromisoformat(f"{first}-01-02")
    span = int((datetime.fromisoformat(f"{last}-12-30") - start).total_seconds())
    return [start + timedelta(seconds=draw.randrange(span)) for _ in range(count)]


def test_iso_dates_are_read_in_the_graph():
    forms = ["%Y-%m-%d", "%Y/%m/%d", " %Y.%m.%d ", "%Y-%m", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%S.250000"]
    forms += ["%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d  %H:%M:%S-05:30"]
    cells = [f"{moment:{forms[n % len(forms)]}}" for n, moment in enumerate(moments(400, 1000, 9999))]
    cells += [f"{moment}" for moment in moments(50, 2005, 2030)]
    cells += [f"2024-03-{day:02} {hour}:00" for day in range(1, 9) for hour in range(0, 24, 3)]
    edges = ["2000-02-29", "2024-02-29", "1900-03-01", "1969-12-31 23:59:59", "2023-8-9 8:09", "2023-12-31"]
    Encoded(date_feature(), gaps=("1900-01-01",)).check(
        [*cells, *edges, None, "NA", "nan", " ", "1900-01-01"]
    )


@pytest.mark.parametrize(("order", "form"), [("dmy", "%d.%m.%Y"), ("mdy", "%m/%d/%y %H:%M")])
def test_days_and_months_are_read_in_the_order_of_training(order, form):
    encoded = Encoded(date_feature(order), Spelling(first_short_year=1940))
    encoded.check([*(f"{moment:{form}}" for moment in moments(100)), "2024-01-02", "1-2-2024", None])
    encoded.fails("12/25/2020" if order == "dmy" else "25/12/2020", "`c` has a day that is in no calendar")


@pytest.mark.parametrize("zone", ["+00:00", "+02:00", "-03:30", "Europe/Berlin", "Africa/Cairo"])
def test_a_time_with_a_zone_moves_to_the_clocks_of_training(zone):
    zones = ["", "Z", "+01:00", "+0300", "-08", "-02:30", "+00:00", "+05:45"]
    cells = [f"{moment}{zones[n % len(zones)]}" for n, moment in enumerate(moments(120))]
    changes = [f"2024-{day}T{clock}Z" for day in ("03-31", "10-27") for clock in ("00:59:59", "01:00")]
    encoded = Encoded(date_feature(), Spelling(zone=zone))
    encoded.check([*cells, *changes, "9999-12-31", None])
    if "/" in zone:
        encoded.fails("2500-07-01T12:00Z", "outside 1900 to 2199")


def test_any_other_date_fails_and_names_its_column():
    encoded = Encoded(date_feature())
    for cell in [
        "01/02/2024",
        "31 Jan 2024",
        "20240131",
        "2024-01-31 2:30 PM",
        "2024-01-31 10:00 CET",
        "soon",
    ]:
        encoded.fails(cell, "`c` must be a date such as 2024-01-31")
    for cell in ["2023-02-29", "1900-02-29", "2024-04-31", "2024-13-01", "2024-00-10", "2024-01-00"]:
        encoded.fails(cell, "`c` has a day that is in no calendar")
