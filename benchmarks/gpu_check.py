"""Trains a real job on a GPU, checks the GPU against the reference, and times it beside PyTorch."""

import argparse
import math
import os
import platform
import re
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks.gpu.libraries import check_libraries
from benchmarks.gpu.main_job import Job
from benchmarks.gpu.report import Report
from benchmarks.gpu.runner import Check, Result, run_checks
from benchmarks.gpu_checklist import PARTS
from benchmarks.images import find_idx_files
from engine.backends.cores import core_count
from engine.backends.cuda.probe import find_gpus

MAX_PART_SECONDS = 520  # With the script's own start, a part then ends within nine minutes.
LIBRARIES = Check("libraries", check_libraries)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="scripts/gpu-check", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; all of them if none is named")
    add("--list", action="store_true", help="say what each part checks, and stop")
    add("--data", type=Path, metavar="FOLDER", help="Fashion-MNIST's IDX files; else the job learns digits")
    add("--device", choices=("cuda", "cpu"), default="cuda", help="`cpu` runs the parts that need no GPU")
    add("--out", type=Path, default=Path("gpu-check.json"), help="the report; the job's weights go beside it")
    add("--only", type=re.compile, default="", metavar="PATTERN", help="run the checks whose names match")
    add("--seconds", type=float, default=math.inf, help="stop after so long in all")
    add("--jobs", type=int, default=4, help="how many checks run at once; timings run alone")
    return parser


def _parse() -> argparse.Namespace:
    parser = _parser()
    try:
        options = parser.parse_intermixed_args()
        if options.data:
            find_idx_files(options.data)
    except re.error as error:
        parser.error(f"--only needs a regular expression: {error}.")
    except FileNotFoundError as error:
        parser.error(str(error))
    offered = [name for name, part in PARTS.items() if options.device == "cuda" or not part.needs_gpu]
    if unknown := [name for name in options.parts if name not in offered]:
        parser.error(
            f"There is no part `{unknown[0]}` for {options.device}. Choose from {', '.join(offered)}."
        )
    if options.jobs < 1:
        parser.error(f"--jobs must be at least 1, not {options.jobs}.")
    options.parts = options.parts or offered
    return options


def _results(
    first: list[Check], parts: dict[str, list[Check]], jobs: int, seconds: float
) -> Iterator[Result]:
    """Yields the results of `first`, and those of the parts unless one of these fails."""
    part_start = time.monotonic()  # `first` counts toward the first part.
    deadline = part_start + seconds
    for result in run_checks(first, seconds):
        yield result
        if result["status"] == "failed":
            return
    for name, checks in parts.items():
        left = min(part_start + MAX_PART_SECONDS, deadline) - time.monotonic()
        for result in run_checks(checks, left, 1 if PARTS[name].runs_alone else jobs):
            yield {"part": name, **result}
        part_start = time.monotonic()


def main() -> int:
    options = _parse()
    if options.list:
        print(*(f"{name:10} {part.summary}" for name, part in PARTS.items()), sep="\n")
        return 0
    on_gpu = options.device == "cuda"
    if on_gpu and not find_gpus().found:
        print(f"There is no GPU to check: {find_gpus().missing}", file=sys.stderr)
        return 2
    job = Job(options.device, options.data, options.out.with_suffix(".safetensors"))
    parts = {
        name: [c for c in PARTS[name].checks(job) if options.only.search(c.name)] for name in options.parts
    }
    if not any(parts.values()):
        print(f"No check's name matches `{options.only.pattern}`.", file=sys.stderr)
        return 1
    # Several references run at once, and each would otherwise spin a thread on every core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", str(max(1, core_count() // options.jobs)))
    first, gpu = ([LIBRARIES], find_gpus().found[0].name) if on_gpu else ([], None)
    names = [check.name for checks in (first, *parts.values()) for check in checks]
    options.out.parent.mkdir(parents=True, exist_ok=True)
    report = Report(options.out, {"gpu": gpu, "python": platform.python_version()}, names)
    for result in _results(first, parts, options.jobs, options.seconds):
        report.add(result)
        print({key: value for key, value in result.items() if key != "traceback"}, flush=True)
    counts = Counter(result["status"] for result in report.results)
    tally = ", ".join(f"{count} {status}" for status, count in counts.items())
    verdict = "Passed" if report.passed else "FAILED"
    print(f"{verdict} on {gpu or 'the CPU'}: {tally}. The report is {options.out}.")
    return 0 if report.passed else 1


if __name__ == "__main__":
    sys.exit(main())
