import numpy as np
import pytest

from app.data.findings import findings
from tests.support.learning import table


def outliers(dataset, *targets):
    return [each for each in findings(dataset, targets) if each.code == "outlier"]


def test_outliers_are_named_and_their_option_makes_them_missing(read):
    a, b = np.random.default_rng(0).normal(50, 10, (2, 500)).round(1)
    a[5], a[100::50], b[7] = 99999, -9999, 5432.5
    text = "a,b\n" + "".join(f"{one},{other}\n" for one, other in zip(a, b, strict=True))
    target, other = outliers(read(text), "b")
    assert target.message.startswith("`b` has `5432.5` in row 8, far from")
    assert other.message.startswith("`a` has `-9999` in 8 rows, such as row 101, and `99999` in 1 more, far")
    retyped = read(text, column_gaps=target.column_gaps | other.column_gaps)
    assert (retyped["a"].missing_count, retyped["b"].missing_count, outliers(retyped)) == (9, 1, [])


def test_one_cell_is_found_among_many_rows():
    x = np.random.default_rng(0).lognormal(size=600_000)
    x[543_210] = 9_999_999
    (finding,) = outliers(table(x=x))
    assert "`9999999` in row 543,211" in finding.message


@pytest.mark.parametrize("rows", [100, 50_000])
def test_long_tails_raise_no_alarm(rows):
    random = np.random.default_rng(0)
    dataset = table(
        amount=random.lognormal(5, 2, rows).round(),
        wealth=random.pareto(1.2, rows),
        returns=random.standard_t(2, rows),
        claims=random.lognormal(8, 1, rows) * (random.random(rows) < 0.03),
        flag=np.arange(rows) == 3,
        visits=random.poisson(0.05, rows),
    )
    assert outliers(dataset) == []
