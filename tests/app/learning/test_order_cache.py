from dataclasses import replace

from app.learning.features.base import CellSpec
from app.learning.order_cache import keeping_orders
from app.learning.timeline import Timeline
from tests.support.learning import table


def test_an_order_is_reused_only_for_its_own_dataset_and_columns_and_within_the_block():
    dataset = table(t=[3.0, 1.0, 2.0], shop=["a", "b", "a"])
    timeline = Timeline(CellSpec("t", "number"), (), 1, 1)
    with keeping_orders():
        first = timeline.ordered(dataset)
        assert first.rows.tolist() == [1, 2, 0]
        assert replace(timeline, window=9).ordered(dataset) is first
        assert replace(timeline, series=("shop",)).ordered(dataset).rows.tolist() == [2, 0, 1]
        assert timeline.ordered(table(t=[1.0, 2.0, 3.0])).rows.tolist() == [0, 1, 2]
        last = timeline.ordered(dataset)
    assert timeline.ordered(dataset) is not last
