"""Converts counts of n-grams, and forests of decision trees."""

import functools

import numpy as np

from engine.formats.onnx_import.call import Call, operator
from engine.formats.onnx_import.errors import NOT_TENSORS, require
from engine.formats.onnx_import.operators.gathering import take_along
from engine.formats.onnx_import.operators.recurrent import check_unrolled
from engine.formats.onnx_import.operators.scattering import add_along
from engine.formats.onnx_import.operators.terms import Term
from engine.formats.onnx_import.values import Known, Value
from engine.formats.onnx_import.views import MAX_INDICES
from engine.kernels.dtypes import FLOAT32, INT64, Array

# By a node's mode, whether it takes its true branch for a value below, at and above its split, and for NaN.
MODES = np.array(
    [[1, 1, 0, 0], [1, 0, 0, 0], [0, 1, 1, 0], [0, 0, 1, 0], [0, 1, 0, 0], [1, 0, 1, 1], [0] * 4]
)
MEMBER = 6
AGGREGATES = ("Mean", "Sum", "Min", "Max")


def _row(call: Call, values: Array) -> Term:
    return Term(call, Known(values[None]))


def _occurrences(x: Term, grams: Array, skips: int) -> Term | None:
    """Counts each n-gram, with every even spacing. Returns None if no n-gram fits into a row."""
    length, span = x.shape[1], grams.shape[1] - 1
    steps = range(1, min(skips + 1, (length - 1) // span) + 1) if span else [1]
    require(len(steps) * length <= MAX_INDICES, f"has over {MAX_INDICES:,} places for an n-gram in a row")
    windows = [(start, step) for step in steps for start in range(length - span * step)]
    if not windows:
        return None
    check_unrolled(span + 1)
    matches = (
        x.taken(1, [start + place * step for start, step in windows]).unsqueezed(2).equals(tokens)
        for place, tokens in enumerate(grams.T)
    )
    return functools.reduce(Term.__and__, matches).real().reduced("Sum", 1)


@operator("TfIdfVectorizer")
def _count_grams(call: Call) -> Value:
    require(not call["pool_strings"], NOT_TENSORS)
    given, mode, places = Term.given(call).whole(), call["mode"], np.array(call["ngram_indexes"], INT64)
    require(given.rank in (1, 2) and mode in ("TF", "IDF", "TFIDF") and places.min() >= 0)
    x = given if given.rank == 2 else given.unsqueezed(0)
    size, seen = int(places.max()) + 1, 0
    require(mode != "IDF" or len({*places}) == len(places), "marks one output twice, where runtimes disagree")
    weights = np.array(call["weights"] or np.ones(len(places)), FLOAT32)
    y = _row(call, weights).filled(0, (1, size))
    pools = np.split(np.array(call["pool_int64s"], INT64), call["ngram_counts"])[1:]
    wanted, skips = range(call["min_gram_length"], call["max_gram_length"] + 1), call["max_skip_count"]
    for length, pool in enumerate(pools, 1):
        grams = pool.reshape(-1, length)
        own = slice(seen, seen := seen + len(grams))
        if length in wanted and len(grams) and (counts := _occurrences(x, grams, skips)):
            counts = (counts > 0).real() if mode == "IDF" else counts
            y = add_along(y, _row(call, places[own]), counts if mode == "TF" else counts * weights[own], 1)
    require(seen == len(places) == len(weights))
    if y.shape[0] != x.shape[0]:  # no n-gram fits into a row
        y = y + x.taken(1, [0]).real() * 0.0
    return y.reshaped(*given.shape[:-1], size).value


def _decisions(call: Call, x: Term) -> Term:
    """Returns whether each node of every tree would take its true branch."""
    modes, features, splits = call["nodes_modes"], np.array(call["nodes_featureids"]), call["nodes_splits"]
    require(((features >= 0) & (features < x.shape[1])).all() and splits.dtype == FLOAT32)
    values, splits = take_along(x, _row(call, features), 1), np.where(modes == MEMBER, 0, splits)
    below, at, above, missing = MODES[modes].T
    missing = missing | np.array(call["nodes_missing_value_tracks_true"] or 0)
    y = values.like(missing).where(values.op("IsNaN"), at)
    y = y.unless(values < values.like(splits), below).unless(values > values.like(splits), above)
    members, sets = call["membership_values"], np.flatnonzero(modes == MEMBER)
    if len(sets):
        is_end = np.isnan(members)
        owners = _row(call, sets[np.cumsum(is_end)[~is_end]])
        y = add_along(y, owners, take_along(values, owners, 1).equals(members[~is_end]).real(), 1)
    return y > 0


@operator("ai.onnx.ml.TreeEnsemble")
def _forest(call: Call) -> Value:
    """Converts a forest: every node says where it would lead, and each tree takes a step for each level."""
    require(all(call[key] is not None for key in ("leaf_weights", "nodes_splits")))
    x, weights, targets = Term(call, call.rows()), call["leaf_weights"], np.array(call["leaf_targetids"])
    count, size, roots = len(call["nodes_modes"]), call["n_targets"], np.array(call["tree_roots"])
    require(x.rank == 2 and weights.shape == targets.shape and 0 <= targets.min() <= targets.max() < size)
    call.read.add("nodes_hitrates")  # a hint for speed
    # Leaves are numbered after the nodes, and lead to themselves.
    true, false = (
        np.array(call[f"nodes_{side}nodeids"]) + count * np.array(call[f"nodes_{side}leafs"])
        for side in ("true", "false")
    )
    leaves = np.arange(len(weights)) + count
    require(min(true.min(), false.min(), roots.min()) >= 0 and max(true.max(), false.max()) <= leaves[-1])
    following = _row(call, true).where(_decisions(call, x), false)
    following = following.joined(1, following.like(np.broadcast_to(leaves, (x.shape[0], len(leaves)))))
    place, level, depth = _row(call, roots), roots, 0
    while len(level):
        check_unrolled(depth := depth + 1)
        place, level = take_along(following, place, 1), np.union1d(true[level], false[level])
        level = level[level < count]
    place, how = place - count, AGGREGATES[call["aggregate_function"]]
    votes = take_along(_row(call, weights), place, 1)
    if size == 1:
        return votes.reduced(how, 1, keepdims=True).value
    require(how in ("Mean", "Sum"), "may leave a target without an extreme, where runtimes disagree")
    y = add_along(x.filled(0, (1, size)), take_along(_row(call, targets), place, 1), votes, 1)
    return (y / len(roots) if how == "Mean" else y).value
