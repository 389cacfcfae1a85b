import numpy as np
import pytest

from app.data.tables.base import added_rows
from app.inference import added_columns


@pytest.mark.parametrize("in_memory", [0, 1000], ids=["on disk", "in memory"])
def test_cells_keep_their_rows_and_types_and_the_rest_are_missing(in_memory, tmp_path, monkeypatch):
    monkeypatch.setattr(added_columns, "_MAX_NUMBERS_IN_MEMORY", in_memory)
    added = added_columns.AddedColumns(100, {"fc": 2, "tokens": 1}, tmp_path)
    added.put([99], {"value": [0.1], "time": [0.5], "label": ["a"]})
    added.put([1], {"value": [2.0], "time": [3], "label": [""]})
    activations = {"fc": np.array([[0.5, 1], [2, 3]], np.float32), "tokens": np.array([[7], [8]])}
    added.put_activations(np.array([99, 1]), activations)
    columns = added.columns()
    assert list(columns) == ["value", "time", "label", "fc 0", "fc 1", "tokens 0"]
    _, second, *between, last = (row for _, row in added_rows(columns, np.arange(100)))
    assert repr([second, last]) == repr([(2.0, 3, "", 2.0, 3.0, 8), (0.1, 0.5, "a", 0.5, 1.0, 7)])
    assert set(between) == {(None,) * 6}
    assert columns["label"][-1] == "a"
