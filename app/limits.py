"""Declares the workbench's limits, and the list of all. docs/server.md has a row for each."""

import math
import os
from contextlib import suppress
from pathlib import Path

from engine.limits import EXPRESSION, LAYERS, NESTING, TENSOR, Limit


def machine_memory() -> int:
    """Returns the memory in bytes: the machine's, or a container's quota. Windows has no such limit here."""
    sizes = [1 << 50]
    if hasattr(os, "sysconf"):
        sizes.append(math.prod(map(os.sysconf, ("SC_PAGE_SIZE", "SC_PHYS_PAGES"))))
    with suppress(OSError, ValueError):  # There is no such file, or it says `max`.
        sizes.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(sizes)


REQUEST = Limit("request", 128 << 20, "bytes", "A JSON body, or a model document in a file.")
UPLOAD = Limit("upload", 50 << 30, "bytes", "The files of one request, together.")
# The parser stops at 200.
JSON_DEPTH = Limit("json-depth", 64, "levels", "Lists and objects within each other.", ceiling=190)
TRAINING_MEMORY = Limit(
    "training-memory", machine_memory(), "bytes", "A job's weights, optimizer state and step."
)
UNPACKED = Limit("unpacked", 100 << 30, "bytes", "What one import's zips and gzip files unpack to.")
ARCHIVE_FILES = Limit("archive-files", 2_000_000, "files", "The files in one import's zips.")
PIXELS = Limit("pixels", 200_000_000, "pixels", "One image or mask.")
AUDIO_SECONDS = Limit("audio-seconds", 3600, "seconds", "The length of one sound file.")
COLUMNS = Limit("columns", 20_000, "columns", "The columns of a table, or the arrays of an import.")
EMPTY_CELLS = Limit("empty-cells", 2_000_000, "cells", "Those that a workbook spans beyond its tables.")
CLASSES = Limit("classes", 25_000, "classes", "The classes of a target or a column of masks.")
CATEGORIES = Limit("categories", 500_000, "values", "The different values of a category.")
QUEUE = Limit("queue", 10_000, "waiting", "Jobs that wait to start; evaluations and imports, each apart.")
TRIALS = Limit("trials", 1000, "trials", "The trials of one sweep, less those that are skipped.")
NODE_CACHE = Limit("node-cache", 50 << 30, "bytes", "The datasets that each node of a cluster keeps.")
FEATURE_CACHE = Limit("feature-cache", 20 << 30, "bytes", "The frozen layers' features that a machine keeps.")
REPLY_VALUES = Limit("reply-values", 20_000_000, "values", "A prediction or an explanation, as JSON.")
DOWNLOAD_CELLS = Limit("download-cells", 100_000_000, "cells", "Those that a prediction adds to a table.")
PROMPT = Limit("prompt", 100_000, "characters", "The text that a language model is asked to continue.")
GENERATED = Limit("generated", 10_000, "tokens", "What a language model writes for one request.")
PREDICTION_MEMORY = Limit("prediction-memory", 2 << 30, "bytes", "The plan that predicts one batch.")
SCORERS = Limit("scorers", 4, "processes", "For predicting; for explaining and evaluating, each apart.")

LIMITS = (
    REQUEST,
    UPLOAD,
    JSON_DEPTH,
    LAYERS,
    NESTING,
    EXPRESSION,
    TENSOR,
    TRAINING_MEMORY,
    UNPACKED,
    ARCHIVE_FILES,
    PIXELS,
    AUDIO_SECONDS,
    COLUMNS,
    EMPTY_CELLS,
    CLASSES,
    CATEGORIES,
    QUEUE,
    TRIALS,
    NODE_CACHE,
    FEATURE_CACHE,
    REPLY_VALUES,
    DOWNLOAD_CELLS,
    PROMPT,
    GENERATED,
    PREDICTION_MEMORY,
    SCORERS,
)
