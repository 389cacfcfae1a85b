"""Estimates how long a job trains on this machine's CPU, from its arithmetic and the machine's speed."""

import math
from dataclasses import replace

from app.common.processor_speed import multiply_adds_per_second, useful_cores
from app.learning.draft import Json
from app.learning.effort import Effort
from app.suggestions.tuning import Tuning, Workload
from app.suggestions.writer_proposal import WriterWorkload
from engine.document.report import Report

# What things cost, in multiply-adds at full speed. They were fitted to the templates' measured jobs.
_PER_MULTIPLY_ADD = 3.5  # forward, and twice backward
_PER_ACTIVATION_BYTE = 4
_PER_PARAMETER = 40
_PER_EPOCH = 5e8
_PER_JOB = 4e10
_PER_LOADED_WEIGHT = 10_000
_PER_TUNING = 5e11  # for compiling its steps
_WINOGRAD_SHARE, _FORWARD_SHARE = 0.4, 1 / 3


def training_seconds(job: Json, report: Report, rows: int) -> int:
    """Returns about how long a job takes on so many training rows, of a network with this report."""
    members, batch = job.get("folds", 1), job["batch_size"]
    row = _PER_MULTIPLY_ADD * report.multiply_adds + _PER_ACTIVATION_BYTE * report.activation_bytes
    own_rows = rows * (1 - 1 / members) if members > 1 and "time" not in job["data"] else rows
    epoch = members * (own_rows * row + math.ceil(own_rows / batch) * _PER_PARAMETER * report.parameter_count)
    return _seconds(job["epochs"] * _PER_EPOCH, job["epochs"] * epoch)


def with_staged_work(report: Report, graph: Json) -> Report:
    """Returns the report of a network of wide convolutions, less what Winograd and frozen layers save."""
    frozen, work = {each["name"] for each in graph["layers"] if each.get("frozen")}, 0.0
    for layer in (each for each in report.layers if each.type == "Conv2d"):
        share = _WINOGRAD_SHARE if layer.parameters[0].shape[2:] == (3, 3) else 1.0
        share *= _FORWARD_SHARE if layer.path.partition(".")[0] in frozen else 1.0
        work += share * (layer.multiply_adds or 0)
    return replace(report, multiply_adds=round(work))


def tuning_seconds(workload: Workload | WriterWorkload, tuning: Tuning, effort: Effort) -> int:
    """Returns about how long a suggested job with a backbone takes, whether or not that is fetched."""
    epochs, weights = workload.epochs(tuning, effort), workload.backbone.parameter_count
    serial = epochs * _PER_EPOCH + weights * _PER_LOADED_WEIGHT + (0 if tuning == "frozen" else _PER_TUNING)
    return _seconds(serial, workload.job_work(tuning, effort))


def _seconds(serial: float, shared: float) -> int:
    """Returns the time of a job that has this work for one core, and this work for all."""
    return math.ceil((_PER_JOB + serial + shared / useful_cores()) / multiply_adds_per_second())
