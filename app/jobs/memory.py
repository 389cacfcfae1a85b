"""Refuses a job that needs more memory than training may take, before any of it is taken."""

import math
from dataclasses import replace

from app.checkpoints.weight_size import weight_bytes
from app.errors import Refusal
from app.jobs.controls import augmenter_for, make_controls
from app.jobs.spec import JobSettings
from app.learning.recipe import Recipe
from app.learning.samples import Samples
from app.limits import TRAINING_MEMORY
from engine.backends import host_target
from engine.document.report import Report
from engine.layers.network import Network
from engine.limits import show_size
from engine.train.ensemble_trainer import is_small
from engine.train.freezing import frozen_states
from engine.train.memory_budget import step_bytes
from engine.train.sources import ResidentSource
from engine.train.step import StepGraph
from engine.train.terms import row_comparers
from engine.train.weight_update import Updater

# The report's estimate is free, but rough. Planning is exact, and only done where the answer is in doubt.
_MARGIN = 4


def check_memory(
    network: Network,
    report: Report,
    recipe: Recipe,
    settings: JobSettings,
    training: Samples,
    *,
    on_gpu: bool,
) -> None:
    """Refuses a job that is too large. On a GPU, only the host's copy of weights and state counts."""
    maximum, rows = TRAINING_MEMORY.maximum, min(settings.batch_size, len(training))
    members, weights = recipe.members, weight_bytes(network)
    estimate = members * (weights + replace(report, batch_size=rows).training_bytes)
    if _MARGIN * estimate <= maximum and not row_comparers(network):  # The estimate counts no pairs of rows.
        return
    frozen = frozen_states(network, settings.freeze)
    learnt = {name: param for name, param in network.named_params() if param not in frozen}
    controls = make_controls(settings)
    updater = Updater(controls.optimizer, learnt, controls.clipping, controls.averaging)
    slots = set(updater.states().values()) - set(learnt.values())
    own = weights + sum(slot.nbytes for slot in slots)
    if (kept := members * own) > maximum:
        subject = f"The weights and the optimizer's state need {show_size(kept)} of memory,"
        advice = "Use fewer `folds`." if 2 * own <= maximum else "Use a smaller model, or freeze some of it."
        raise Refusal(TRAINING_MEMORY.passed(subject, advice))
    if on_gpu:
        return
    assert recipe.preprocessing is not None
    examples = recipe.preprocessing.examples(training[[0]], None)
    augmenter = augmenter_for(settings, recipe.preprocessing)
    graph = StepGraph(network, ResidentSource(examples), recipe.objective, updater, augmenter)
    shares = settings.replicas * settings.micro_batches
    arenas = members if members > 1 and is_small(network, rows) else 1
    if (needed := kept + arenas * (step_bytes(graph, host_target(), rows, shares) - own)) > maximum:
        # Memory grows only about in line with the rows, so the offer is well short of that line.
        fitting = 1 << (rows * (maximum - kept) // (needed - kept) * 3 // 4).bit_length() >> 1
        advice = "Use a smaller model."
        if fitting:
            parts = settings.micro_batches * math.ceil(rows / fitting)
            advice = f"Try a `batch_size` of {fitting:,}. Or keep it, and set `micro_batches` to {parts:,}."
        subject = f"A step of {rows:,} rows needs {show_size(needed)} of memory,"
        raise Refusal(TRAINING_MEMORY.passed(subject, advice))
