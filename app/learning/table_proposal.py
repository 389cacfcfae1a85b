"""Proposes a network and a job for a table, by its size and by the effort that is asked for."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from app.data.dataset import Column
from app.data.date_parts import whole_time
from app.data.fingerprints import distinct, row_keys
from app.learning.effort import Effort
from app.learning.input_kinds import kinds_for
from app.learning.splits import group_numbers
from engine.document.signature import InputKind

if TYPE_CHECKING:
    from app.learning.draft import JobDraft

Json = dict[str, Any]

TEMPLATE = "table-resnet"
_MIN_ROWS_PER_FOLD = 5
_MIN_TIMES_PER_FOLD = 10  # Each fold takes one at least, and the first member learns from none of them.
_MIN_FOLDS = 3  # Of two, each member would learn from only half of the rows.
_MAX_EMBEDDED_VALUES = 512  # The first layer's cost grows with them.
_FIRST_ROWS = 1000
_LARGE_TABLE = 100_000
_AVERAGED_SHARE = 0.1  # of the steps
_PATIENT_SHARE = 0.4  # of the epochs. Clean data gains again late, when the rate falls.


class _Budget(NamedTuple):
    folds: int
    width: int
    blocks: int
    dropout: float
    lr: float
    steps: int
    """A member takes so many steps on 10,000 rows. They grow with the square root of the rows."""
    max_steps: int
    samples: int
    """All members together train on about so many samples at most, unless one epoch has more."""


_BUDGETS: dict[Effort, _Budget] = {
    "quick": _Budget(4, 128, 1, 0.1, 8e-3, 1200, 1600, 2_000_000),
    "good": _Budget(6, 192, 2, 0.1, 4e-3, 3000, 6000, 12_000_000),
    "best": _Budget(10, 320, 2, 0.12, 3e-3, 5000, 9000, 40_000_000),
}
_SCALE = {"type": "LearnedScale", "config": {"init": 0.1}}
_BRANCHES: dict[InputKind, list[Json]] = {
    "floats": [{"name": "others", "type": "Input"}, {"name": "other_scale", **_SCALE}],
    "tokens": [
        {"name": "text", "type": "Input", "config": {"dtype": "int64"}},
        {
            "name": "words",
            "type": "Embedding",
            "config": {"num_embeddings": "$vocabulary", "embedding_dim": 32, "padding_idx": 0},
        },
        {"name": "mean_word", "type": "Mean", "config": {"axis": 0}},
        {"name": "text_scale", **_SCALE},
    ],
}
_TEMPLATE_BRANCHES: dict[InputKind, tuple[str, ...]] = {
    "numbers": ("numbers", "curves", "number_scale", "flat_curves"),
    "categories": ("categories", "vectors", "category_scale", "flat_vectors"),
}
_PARAM_GROUPS = {
    **{f"{kind}_scale": {"lr_scale": 8} for kind in ("number", "category", "other", "text")},
    "curves": {"lr_scale": 2},
    "words": {"lr_scale": 20, "weight_decay": 0.3},
}


def propose_for_table(draft: "JobDraft", columns: list[Column]) -> None:
    budget, kinds = _BUDGETS[draft.effort], [kinds_for(each)[0] for each in columns]
    embedded = sum(kind in _TEMPLATE_BRANCHES for kind in kinds)
    size = int(np.clip(_MAX_EMBEDDED_VALUES // max(1, embedded), 2, 8))
    reason = "Each number gets a learnt curve and each category a vector, which a residual network combines."
    draft.use_template(TEMPLATE, reason)
    draft.graph["args"] |= {"width": budget.width, "blocks": budget.blocks, "dropout": budget.dropout}
    draft.graph["args"] |= {"embedding_dim": size, "bins": 8 * size}
    _keep_branches(draft.graph, set(kinds))
    names = {layer["name"] for layer in draft.graph["layers"]}
    draft.job |= _schedule(draft.rows, _possible_folds(draft, columns, budget.folds), budget)
    draft.job["param_groups"] = {path: group for path, group in _PARAM_GROUPS.items() if path in names}
    if folds := draft.job.get("folds"):
        draft.reasons.insert(1, f"{folds} copies each hold out other rows, and their answers are averaged.")


def _possible_folds(draft: "JobDraft", columns: list[Column], wanted: int) -> int:
    """Returns how many folds the labelled rows can fill, or at least those `wanted`.

    Copies of a row stay together, as does a time.
    """
    dataset, target = draft.dataset, draft.data["target"]
    rows = draft.training_rows()
    rows = rows[dataset[target if isinstance(target, str) else target[0]].present(rows)]
    if group := draft.data.get("group"):
        return int(group_numbers(dataset[group], rows).max()) + 1
    if time := draft.data.get("time"):
        return len(np.unique(whole_time(dataset, time).values[rows])) // _MIN_TIMES_PER_FOLD
    # The first rows nearly always differ enough, which spares hashing the rest.
    different = len(distinct(row_keys([each.take(rows[:_FIRST_ROWS]) for each in columns])))
    if different < wanted:
        different = len(distinct(row_keys(columns)[rows]))
    return min(len(rows) // _MIN_ROWS_PER_FOLD, different)


def _schedule(rows: int, possible_folds: int, budget: _Budget) -> Json:
    """Returns the settings that depend on the number of rows."""
    batch = 512 if rows > _LARGE_TABLE else min(256, 1 << max(4, round(math.log2(rows / 6))))
    # On a very large table, more passes are worth more than more members.
    folds = min(budget.folds, possible_folds, budget.samples // (4 * rows))
    members = folds if folds >= _MIN_FOLDS else 1
    steps = min(budget.steps * math.sqrt(rows / 10_000), budget.max_steps)
    if rows > _LARGE_TABLE:
        steps = budget.samples / (members * batch)
    steps_per_epoch = math.ceil(rows * (1 - 1 / (members if members > 1 else 10)) / batch)
    epochs = max(2, round(steps / steps_per_epoch))
    return {
        **({"folds": members} if members > 1 else {}),
        "epochs": epochs,
        "batch_size": batch,
        "optimizer": {"type": "AdamW", "lr": budget.lr, "betas": [0.9, 0.99], "weight_decay": 0.1},
        "schedule": {"type": "OneCycleLR", "pct_start": 0.15, "cycle_momentum": False},
        "early_stopping": {"patience": max(3, round(_PATIENT_SHARE * epochs))},
        "averaging": {"decay": round(1 - 1 / max(2, _AVERAGED_SHARE * epochs * steps_per_epoch), 4)},
    }


def _keep_branches(graph: Json, kinds: set[InputKind]) -> None:
    """Leaves the template with one branch for each kind of column that the table has."""
    unused = {name for kind, names in _TEMPLATE_BRANCHES.items() if kind not in kinds for name in names}
    layers = [each for each in graph["layers"] if each["name"] not in unused]
    place = next(place for place, each in enumerate(layers) if each["name"] == "join")
    added = [branch for kind, branch in _BRANCHES.items() if kind in kinds]
    ends = [
        *(each for each in layers[place]["inputs"] if each not in unused),
        *(b[-1]["name"] for b in added),
    ]
    join = [layers[place] | {"inputs": ends}] if ends[1:] else []
    graph["layers"] = [
        *layers[:place],
        *(dict(each) for b in added for each in b),
        *join,
        *layers[place + 1 :],
    ]
    shapes = {"others_shape": [8]} if "floats" in kinds else {}
    shapes |= {"text_shape": [32]} if "tokens" in kinds else {}
    graph["args"] = {
        k: v for k, v in graph["args"].items() if k.removesuffix("_shape") not in unused
    } | shapes
