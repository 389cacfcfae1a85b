"""Registers how each kind of feature and each task is written as ONNX nodes."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from app.exporting.raw.graph import RawGraph
from app.learning.features import Feature

FeatureRule = Callable[[RawGraph, Any], str]
"""Declares a feature's input, and returns what its `encode` gives: a flat row each, in any dtype."""
RunRule = Callable[[RawGraph, Sequence[Any]], str]
"""Does so for neighbouring features of one kind at once, which keeps the graph of a wide table small."""
TaskRule = Callable[[RawGraph, Any, str], None]
"""Declares the outputs that a task's `decode` gives for the network's float32 output."""

FEATURE_RULES: dict[str, FeatureRule] = {}
RUN_RULES: dict[str, RunRule] = {}
TASK_RULES: dict[str, TaskRule] = {}


def encodes(kind: str) -> Callable[[FeatureRule], FeatureRule]:
    def register(rule: FeatureRule) -> FeatureRule:
        FEATURE_RULES[kind] = rule
        return rule

    return register


def encodes_runs(kind: str) -> Callable[[RunRule], RunRule]:
    def register(rule: RunRule) -> RunRule:
        RUN_RULES[kind] = rule
        return rule

    return register


def decodes(task: str) -> Callable[[TaskRule], TaskRule]:
    def register(rule: TaskRule) -> TaskRule:
        TASK_RULES[task] = rule
        return rule

    return register


def encoded(g: RawGraph, features: Sequence[Feature]) -> str:
    """Returns the features side by side in flat rows, of the dtype that their Input takes."""
    parts = list[str]()
    for kind, neighbours in groupby(features, lambda feature: feature.kind):
        if not (run := [feature for feature in neighbours if all(feature.shape)]):
            continue
        parts += [RUN_RULES[kind](g, run)] if kind in RUN_RULES else [FEATURE_RULES[kind](g, x) for x in run]
    return g.side_by_side(parts, np.int64 if any(each.vocabulary for each in features) else np.float32)
