"""Finding a checkpoint, and looking inside one."""

import numpy as np
import pytest

from app.checkpoints.tensor_stats import summarize
from engine.formats import StreamedTensor
from tests.support.data import chain, layer

CONVOLUTIONS = chain(
    layer("x", "Input", shape=[3, 8, 8]),
    layer("first", "Conv2d", out_channels=70, kernel_size=3, bias=False),
    layer("second", "Conv2d", out_channels=500, kernel_size=3, bias=False),
)
TINY = chain(layer("x", "Input", shape=[1]), layer("head", "Linear", out_features=1, bias=False))


def test_search_by_name_or_model(api):
    weights = {"head.weight": np.ones((1, 1), np.float32)}
    model = api.model(TINY, "Quokka counter")
    unnamed = api.checkpoint(model, weights)["id"]
    percent = api.checkpoint(model, weights, name="苔 100% done")["id"]
    other = api.checkpoint(api.model(TINY), weights, name="苔 1000 quokkas")["id"]

    def found(**query):
        return [each["id"] for each in api.get("/checkpoints", **query)["items"]]

    assert found(search="QUOKKA") == [other, percent, unnamed]
    assert found(search="苔 100%") == [percent]
    assert found(search="quokka", named=True) == [other, percent]
    assert found(model_id=model["id"], named=False) == [unnamed]


def test_a_summary_agrees_with_numpy_across_chunks(api):
    random = np.random.default_rng(0)
    first = random.normal(size=(70, 3, 3, 3)).astype(np.float32)
    second = np.maximum(random.normal(1, 2, size=(500, 70, 3, 3)), 0).astype(np.float32)
    checkpoint = api.checkpoint(api.model(CONVOLUTIONS), {"first.weight": first, "second.weight": second})
    address = f"/checkpoints/{checkpoint['id']}/summaries"

    summary, values = api.get(f"{address}/second.weight"), second.astype(np.float64)
    counts, edges = np.histogram(values, 41)
    assert summary["spread"] == {
        "min": values.min(),
        "max": values.max(),
        "mean": pytest.approx(values.mean()),
        "std": pytest.approx(values.std()),
        "edges": pytest.approx(edges),
        "counts": counts.tolist(),
    }
    assert (summary["zeros"], summary["filters"]) == ((second == 0).sum(), None)
    np.testing.assert_array_equal(api.get(f"{address}/first.weight")["filters"], first[:64])
    assert "first.weight" in api.refusal("GET", f"{address}/first.wieght", status=404)


@pytest.mark.parametrize(
    ("values", "not_finite", "counts"), [([2, 2, np.inf], 1, [2]), ([np.nan], 1, None), ([], 0, None)]
)
def test_a_summary_of_constant_or_broken_values(values, not_finite, counts):
    data = np.array(values, np.float32).tobytes()
    summary = summarize(lambda: StreamedTensor("t", (len(values),), "float32", [data]))
    assert summary["not_finite"] == not_finite
    assert (summary["spread"] and summary["spread"]["counts"]) == counts
