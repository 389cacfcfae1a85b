"""Estimates how long a job trains on this machine's CPU, from its arithmetic and the machine's speed."""

import math

from app.common.processor_speed import multiply_adds_per_second, useful_cores
from app.learning.draft import Json
from engine.document.report import Report

# What things cost, in multiply-adds at full speed. They were fitted to the templates' measured jobs.
_PER_MULTIPLY_ADD = 3.5  # forward, and twice backward
_PER_ACTIVATION_BYTE = 4
_PER_PARAMETER = 40
_PER_EPOCH = 5e8
_PER_JOB = 4e10


def training_seconds(job: Json, report: Report, rows: int, *, is_frozen: bool) -> int:
    """Returns about how long a job takes on so many training rows, of a network with this report.

    If all but its head `is_frozen`, each row passes through it once, forward.
    """
    members, batch = job.get("folds", 1), job["batch_size"]
    parameters = sum(each.size for layer in report.layers for each in layer.parameters if each.trainable)
    row = _PER_MULTIPLY_ADD * report.multiply_adds + _PER_ACTIVATION_BYTE * report.activation_bytes
    own_rows = rows * (1 - 1 / members) if members > 1 and "time" not in job["data"] else rows
    epoch = members * (own_rows * row + math.ceil(own_rows / batch) * _PER_PARAMETER * parameters)
    shared = rows * row / _PER_MULTIPLY_ADD if is_frozen else job["epochs"] * epoch
    work: float = _PER_JOB + job["epochs"] * _PER_EPOCH + shared / useful_cores()
    return math.ceil(work / multiply_adds_per_second())
