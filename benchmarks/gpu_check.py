"""Checks a GPU against the reference, then times it beside PyTorch, and writes one JSON report.

Checks run in a child process that is replaced after any failure, because a fault poisons a CUDA context.
"""

import argparse
import json
import multiprocessing
import platform
import re
import sys
import time
import traceback
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from benchmarks.gpu_checklist import Check, checks_for, timings_for
from engine.backends.cuda.probe import find_gpus

SECONDS_IN_ALL = 1500
SECONDS_EACH = 150


def run_checks(checks: Sequence[Check], seconds: float = SECONDS_IN_ALL) -> Iterator[dict[str, Any]]:
    deadline, done = time.monotonic() + seconds, 0
    context = multiprocessing.get_context("spawn")
    while done < len(checks) and time.monotonic() < deadline:
        results, sender = context.Pipe(duplex=False)
        child = context.Process(target=_work, args=(checks[done:], sender))
        child.start()
        sender.close()
        with results:
            for name, _ in checks[done:]:
                start = time.monotonic()
                result = _receive(results, min(SECONDS_EACH, deadline - start))
                done += 1
                yield {"name": name, **result, "seconds": round(time.monotonic() - start, 2)}
                if result["status"] == "failed":
                    break
        child.kill()
        child.join()
    for name, _ in checks[done:]:
        yield {"name": name, "status": "failed", "reason": "There was no time left to run it."}


def _receive(results: Any, seconds: float) -> dict[str, Any]:
    try:
        return (
            results.recv()
            if results.poll(max(0, seconds))
            else {"status": "failed", "reason": "It ran out of time."}
        )
    except EOFError:
        return {"status": "failed", "reason": "Its process died."}


def _work(checks: Sequence[Check], sender: Connection) -> None:
    for _, check in checks:
        try:
            sender.send({"status": "passed", **check()})
        except Exception as error:
            sender.send({"status": "failed", "reason": repr(error), "traceback": traceback.format_exc()})
            return


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/gpu-check", description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("gpu-check.json"), help="where the report goes")
    parser.add_argument("--only", default="", help="run the checks whose names match this pattern")
    parser.add_argument("--seconds", type=float, default=SECONDS_IN_ALL, help="stop after so long")
    parser.add_argument("--jobs", type=int, default=4, help="how many checks run at once; timings run alone")
    options, gpus = parser.parse_args(), find_gpus()
    if not gpus.found:
        print(f"There is no GPU to check: {gpus.missing}", file=sys.stderr)
        return 2
    import cupy

    report: dict[str, Any] = {
        "gpu": gpus.found[0].name,
        "python": platform.python_version(),
        "cupy": cupy.__version__,
    }
    report["checks"], deadline = [], time.monotonic() + options.seconds

    def run(checks: Sequence[Check]) -> None:
        for result in run_checks(checks, deadline - time.monotonic()):
            brief = {key: value for key, value in result.items() if key != "traceback"}
            print(f"{brief}\n", end="", flush=True)  # One write, as other threads print too.
            report["checks"].append(result)

    shared, alone = (
        [check for check in listed("cuda") if re.search(options.only, check[0])]
        for listed in (checks_for, timings_for)
    )
    with ThreadPoolExecutor(options.jobs) as pool:
        list(pool.map(run, (shared[first :: options.jobs] for first in range(options.jobs))))
    run(alone)
    report["passed"] = bool(report["checks"]) and all(
        result["status"] != "failed" for result in report["checks"]
    )
    options.out.write_text(json.dumps(report, indent=1))
    print(f"{'Passed' if report['passed'] else 'FAILED'} on {report['gpu']}. The report is {options.out}.")
    return 0 if report["passed"] else 1


if __name__ == "__main__":
    sys.exit(main())
