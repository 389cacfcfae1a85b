"""Large categories feed a network whole, through their effects on the target."""

import numpy as np
import pytest

from app.data.dataset import Column
from app.data.findings import findings
from app.inference.explaining.sample import ExplainRequest, explain_sample
from app.learning.fitting import fit
from app.learning.spec import JobData
from app.learning.target_encoding import training_examples
from engine.document.signature import ModelSignature
from tests.support.data import linear_model
from tests.support.learning import as_stored, everything, fitted, table, trained

SHOPS = 1500


def sales(shops=SHOPS, each=5, first=0, as_numbers=False):
    """Returns the input columns, each row's shop effect, and a target that is mostly those two."""
    random = np.random.default_rng(0)
    codes = random.permutation(np.repeat(np.arange(shops), each))
    effect, x = random.normal(size=shops)[codes], random.normal(size=len(codes))
    named = Column("shop_id", "category", codes, tuple(f"s{first + n}" for n in range(shops)))
    columns = {"shop_id": codes if as_numbers else named, "x": x}
    return columns, effect, effect + 2 * x + random.normal(0, 0.3, len(codes))


@pytest.mark.parametrize("as_numbers", [False, True])
def test_fifty_thousand_shops_are_no_id_and_take_two_numbers(as_numbers):
    columns, effect, y = sales(50_000, as_numbers=as_numbers)
    dataset = table(**columns, y=y)
    assert findings(dataset, ["y"]) == []
    result = fitted(dataset)
    inputs = result.preprocessing.encode(result.validation)["in"]
    assert inputs.shape[1:] == (3,)
    assert np.corrcoef(inputs[:, 0], effect[result.validation.rows])[0, 1] > 0.97


def test_a_model_learns_each_shop_and_explains_it(tmp_path):
    columns, effect, y = sales()
    dataset = table(**columns, y=y)
    run = trained(tmp_path, linear_model(), dataset, {"target": "y"}, 0.02, epochs=4)
    assert run.metrics["val_rmse"] < 0.4  # The noise is 0.3, and the shops add 1.
    rows = [{"shop_id": each, "x": 0} for each in (*columns["shop_id"].texts([effect.argmax()]), "new")]
    best, new = (each["value"] for each in run.predict(rows))
    assert (best, new) == pytest.approx((effect.max(), 0), abs=0.5)
    assert (
        explain_sample(run.model, ExplainRequest(rows=rows[:1]), dataset)["columns"][0]["column"] == "shop_id"
    )


def test_only_a_class_that_training_lacks_is_called_unseen():
    columns, _, y = sales()
    dataset = table(**columns, y=y)
    preprocessing = fitted(dataset, validation=0).preprocessing
    assert preprocessing.warnings(everything(dataset)) == []
    (warning,) = preprocessing.warnings(everything(table(shop_id=["s7", "new"], x=[0, 0])))
    assert "never saw `new`" in warning


@pytest.mark.parametrize(("copies", "exclude"), [(1, []), (3, []), (1, ["x"])])
def test_no_row_s_inputs_depend_on_its_own_target(copies, exclude):
    columns, effect, _ = sales()
    rows = np.tile(np.arange(len(effect)), copies)
    noise, effect = np.random.default_rng(1).normal(size=len(effect))[rows], effect[rows]
    dataset = table(shop_id=columns["shop_id"].take(rows), x=columns["x"][rows], y=effect + noise)
    result = fitted(dataset, exclude=exclude)
    preprocessing, training, validation = as_stored(result.preprocessing), result.training, result.validation

    def leak(inputs, samples):
        return abs(np.corrcoef(inputs["in"][:, 0], noise[samples.rows])[0, 1])

    inputs = training_examples(preprocessing, training, None).inputs
    assert leak(inputs, training) < 0.05
    assert np.corrcoef(inputs["in"][:, 0], effect[training.rows])[0, 1] > 0.8
    assert leak(preprocessing.encode(validation), validation) < 0.1
    assert leak(preprocessing.encode(training), training) > 0.2


def test_many_classes_of_the_target_are_told_apart_in_a_few_numbers():
    columns, _, _ = sales()
    kinds = columns["shop_id"].values % 40
    result = fitted(table(**columns, y=kinds.astype(str).tolist()))
    known, new = (
        result.preprocessing.encode(each)["in"][:, :16] for each in (result.training, result.validation)
    )
    centres = np.stack([known[kinds[result.training.rows] == kind].mean(axis=0) for kind in range(40)])
    nearest = np.linalg.norm(new[:, np.newaxis] - centres, axis=2).argmin(axis=1)
    assert np.mean(nearest == kinds[result.validation.rows]) > 0.99


def test_a_warm_start_keeps_the_shape_and_the_old_shops_and_learns_the_new():
    (old_columns, _, y), (new_columns, effect, _) = sales(), sales(first=SHOPS)
    old, new = table(**old_columns, y=y), table(**new_columns, y=y)
    earlier = as_stored(fitted(old).preprocessing)
    later = fitted(new, earlier=earlier).preprocessing
    assert np.array_equal(later.encode(everything(old))["in"], earlier.encode(everything(old))["in"])
    assert np.corrcoef(later.encode(everything(new))["in"][:, 0], effect)[0, 1] > 0.95


def test_twin_inputs_tell_every_class_apart_and_alike():
    columns, _, y = sales()
    shop = columns["shop_id"]
    dataset = table(shop_id=shop, other=Column("other", "category", shop.values[::-1], shop.labels), y=y)
    spec = JobData(dataset_id=1, target="y", inputs={"a": "shop_id", "b": "other"}, validation=0)
    ends = ModelSignature({"a": None, "b": None}, ("out",), twins=(("a", "b"),))
    inputs = fit(dataset, spec, ends, 0, None).preprocessing.encode(everything(dataset))
    assert np.array_equal(inputs["a"], inputs["b"][::-1])
    assert np.unique(inputs["a"], axis=0).shape == (SHOPS, 17)
