"""A table like the one in the client's manual."""

import csv
import re

import numpy as np

from tests.support.server import ROOT

ADDRESS = "http://127.0.0.1:8000"


def customers(count=300, seed=0):
    random = np.random.default_rng(seed)
    plans, months, calls = (
        random.choice(["basic", "plus"], count),
        random.integers(1, 60, count),
        random.poisson(4, count),
    )
    leaves = (plans == "basic") + (months < 30) * 2 + random.normal(0, 0.4, count) > 1.5
    columns = zip(
        plans.tolist(), months.tolist(), calls.tolist(), np.where(leaves, "yes", "no").tolist(), strict=True
    )
    return [dict(zip(("plan", "months", "calls", "churn"), row, strict=True)) for row in columns]


def save_customers(folder):
    rows = customers()
    with (folder / "customers.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return folder / "customers.csv"


def python_of(page):
    """All the Python of a page, as one program."""
    blocks = re.findall(r"^```python\n(.*?)^```$", (ROOT / page).read_text("utf-8"), re.DOTALL | re.MULTILINE)
    assert blocks, f"{page} has no Python"
    return "\n".join(blocks)
