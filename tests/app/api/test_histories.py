import numpy as np
import pytest

from app.data.dataset import Column, Dataset
from app.data.readers.conversion import text_column
from app.errors import Refusal
from app.inference.history import latest_rows
from app.learning.features.base import CellSpec
from app.learning.timeline import Timeline

ROWS = [
    ("a", 2024, np.nan),
    ("a", 2023, 3),
    ("new", 2025, 9),
    ("b", 2020, 5),
    ("a", 2021, 1),
    ("b", 2021, 6),
    ("a", 2022, 2),
]


def test_the_latest_window_goes_by_time_and_ends_at_the_last_known_value():
    shops, years, sales = zip(*ROWS, strict=True)
    numbers = [
        Column(name, "number", np.array(each, float)) for name, each in (("year", years), ("sold", sales))
    ]
    dataset = Dataset([text_column("shop", "category", shops), *numbers])
    timeline = Timeline(CellSpec("year", "number"), ("shop",), window=2, horizon=1, targets=("sold",))

    usual, chosen = (latest_rows(dataset, timeline, series) for series in (None, 1))
    assert (usual["names"], usual["series"]) == (["a", "b"], 0)
    assert [tuple(row.values()) for row in usual["rows"]] == [("a", 2022, 2), ("a", 2023, 3)]
    assert [tuple(row.values()) for row in chosen["rows"]] == [("b", 2020, 5), ("b", 2021, 6)]
    with pytest.raises(Refusal, match="has 2 to forecast"):
        latest_rows(dataset, timeline, 2)
