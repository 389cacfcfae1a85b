import numpy as np
import pytest

ADAM = {"type": "Adam", "lr": 0.05}


def customers(count, seed):
    """Rows whose `left` and `spend` follow from the others."""
    random = np.random.default_rng(seed)
    age, use, noise = random.normal(size=(3, count)).round(5)
    return [
        {
            "age": a,
            "use": u,
            "plan": ("basic", "plus")[n % 2],
            "spend": round(50 + 10 * a + 3 * e, 3),
            "left": "yes" if a + u + e / 2 > 0 else "no",
        }
        for n, (a, u, e) in enumerate(zip(age.tolist(), use.tolist(), noise.tolist(), strict=True))
    ]


def table(rows, name="customers.csv"):
    return name, "\n".join(",".join(map(str, row)) for row in [rows[0], *(x.values() for x in rows)]).encode()


def append(api, dataset, rows, **options):
    body = {"rows": rows, "wait": 170, **options}
    return api.imported(api.create(f"/datasets/{dataset['id']}/append", body))


@pytest.fixture(scope="session")
def first(api):
    return api.dataset(table(customers(200, 0)))


@pytest.fixture(scope="session")
def grown(api, first):
    return append(api, first, customers(200, 1))


@pytest.fixture(scope="session")
def trained(api, linear, first):
    """A finished job that tests may read but not change."""
    return api.train(linear, first, "left", {"exclude": ["spend"]}, epochs=3, optimizer=ADAM)
