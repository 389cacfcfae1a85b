"""A step under compute-sanitizer. Run as a module, with a document as its argument, it takes that step."""

import json
import shutil
import subprocess
import sys
from typing import Any

from benchmarks.gpu.runner import Result, failed, not_run
from benchmarks.gpu.without_pytorch import hide_pytorch
from engine.backends import open_backend
from engine.checks.comparison import require_no_fallback, with_libraries_for_all
from engine.checks.training import BATCH_SIZE, reduced, trainer_on

OPTIONS = (
    "--error-exitcode=1",
    # The libraries probe the driver with calls that may fail. One of ours that fails raises anyway.
    "--report-api-errors=no",
    # Python may take longer than the usual ten seconds to make its first CUDA call.
    "--launch-timeout=0",
)


def check_sanitized(graph: Any, device: str) -> Result:
    if not (sanitizer := shutil.which("compute-sanitizer")):
        return failed("compute-sanitizer is not on the PATH. It comes with the CUDA toolkit.")
    command = [sanitizer, *OPTIONS, sys.executable, "-m", __name__, json.dumps(graph), device]
    done = subprocess.run(command, capture_output=True, text=True)
    if "Device not supported" in done.stdout + done.stderr:
        return not_run("compute-sanitizer does not support this device, as happens in some sandboxes.")
    if done.returncode or "ERROR SUMMARY: 0 errors" not in done.stdout:
        return failed(done.stdout[:2000] + done.stderr[-1000:])
    return {"summary": done.stdout.strip().splitlines()[-1]}


if __name__ == "__main__":
    hide_pytorch()
    watched = with_libraries_for_all(open_backend(sys.argv[2]))
    trainer_on(reduced(json.loads(sys.argv[1])), watched, BATCH_SIZE, BATCH_SIZE).advance(1)
    require_no_fallback(watched)
