import tracemalloc

import numpy as np
import pytest

from app.data.dataset import Column, Dataset
from app.data.profile import load_profile, save_profile
from app.data.uploads import no_progress
from tests.support.data import npz, shared_file
from tests.support.images import png, saved, square_mask, zipped


@pytest.fixture
def profile(tmp_path):
    """Each column's facts by its name, and the sample rows under None."""

    def profile(dataset):
        save_profile(dataset, tmp_path, no_progress)
        whole = load_profile(dataset, tmp_path, dataset.names)
        return {column["name"]: column for column in whole["columns"]} | {None: whole["sample_rows"]}

    return profile


def test_penguins_agree_with_numpy_s_own_reading(read, profile):
    path = shared_file("penguins.csv")
    facts = profile(read(path))
    lengths = np.genfromtxt(path, delimiter=",", names=True)["bill_length_mm"]
    lengths, bill = lengths[~np.isnan(lengths)], facts["bill_length_mm"]
    assert (bill["gaps"], bill["distinct"]) == (2, len(set(lengths)))
    expected = [lengths.min(), lengths.max(), lengths.mean(), lengths.std()]
    assert [bill[key] for key in ("min", "max", "mean", "std")] == pytest.approx(expected)
    assert bill["histogram"]["counts"] == np.histogram(lengths, 30)[0].tolist()
    assert [(each["label"], each["count"]) for each in facts["sex"]["classes"]] == [
        ("female", 165),
        ("male", 168),
    ]
    assert facts["year"]["histogram"] == {
        "edges": [2006.5, 2007.5, 2008.5, 2009.5],
        "counts": [110, 114, 120],
    }
    assert [each["label"] for each in facts["year"]["classes"]] == ["2007", "2008", "2009"]
    assert len(facts[None]) == 20


def test_texts_are_measured_in_characters(profile):
    facts = profile(
        Dataset([Column.packed("t", "text", [each.encode() for each in ("寿司", "", "four", "four")])])
    )["t"]
    assert (facts["gaps"], facts["distinct"], facts["min"], facts["max"]) == (1, 2, 2, 4)


@pytest.mark.parametrize(
    "values", [[np.nan] * 2, [0.5, 0.5], [-3e38, 3e38], [1, 1 + 2e-16], [1e18, 1e18 + 256]]
)
def test_every_number_lands_in_a_bin_whatever_the_range(profile, values):
    facts = profile(Dataset([Column("x", "number", np.array(values))]))["x"]
    assert sum(facts.get("histogram", {"counts": []})["counts"]) + facts["gaps"] == 2


def test_image_sizes_and_mask_shares(read, profile):
    members = {}
    for n, (height, width) in enumerate([(8, 12), (8, 12), (10, 20)]):
        members |= {
            f"images/{n}.png": png(n, height, width),
            f"masks/{n}.png": saved(square_mask(9, height, width)),
        }
    facts = profile(read(zipped(members)))
    image = facts["image"]
    assert (image["widths"], image["heights"], image["thumbnails"]) == ([12, 20], [8, 10], [0, 1, 2])
    assert image["sizes"] == [{"width": 12, "height": 8, "count": 2}, {"width": 20, "height": 10, "count": 1}]
    assert [(each["label"], each["share"]) for each in facts["mask"]["classes"]] == [
        ("0", 320 / 392),
        ("9", 72 / 392),
    ]
    assert facts[None][2] == {"image": {"row": 2}, "mask": {"row": 2}}


def test_a_long_array_is_cut_short_in_sample_rows(read, profile):
    facts = profile(read(npz(x=np.arange(200).reshape(2, 10, 10))))
    assert (facts["x"]["min"], facts["x"]["max"]) == (0, 199)
    assert facts[None][1] == {"x": list(range(100, 116))}


def test_ten_million_rows_take_less_memory_than_their_column(profile):
    dataset = Dataset([Column("n", "number", np.arange(10_000_000, dtype=np.float64))])
    tracemalloc.start()
    try:
        facts = profile(dataset)["n"]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < dataset["n"].values.nbytes / 2
    assert (facts["mean"], sum(facts["histogram"]["counts"])) == (4_999_999.5, 10_000_000)
    assert facts["std"] == pytest.approx(1e7 / 12**0.5)
