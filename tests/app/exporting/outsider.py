"""Runs downloaded scripts where only what they ask to have installed can be imported.

One process serves them all, since importing PyTorch takes longer than the rest of a test.
"""

import io
import json
import os
import runpy
import subprocess
import sys
from contextlib import contextmanager, redirect_stdout

ABSENT = """app engine alembic chardet duckdb fastapi huggingface_hub llvmlite onnx
    openpyxl platformdirs pooch pydantic python_calamine rich scipy sklearn sqlalchemy typer uvicorn"""


@contextmanager
def outsider(*also_absent, present=()):
    """Gives `run(folder, *arguments)`, which gives what `predict.py` printed, or else its complaint."""
    absent = {*ABSENT.split(), *also_absent} - {*present}
    command = [sys.executable, "-I", "-B", "-W", "error", __file__, *absent]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def run(folder, *arguments):
            print(json.dumps([str(folder), *arguments]), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield run


def _run(folder, *arguments):
    os.chdir(folder)
    sys.argv, sys.path[0] = ["predict.py", *arguments], folder
    for name in [name for name in sys.modules if name.partition(".")[0] in ("model", "layersmith_runtime")]:
        del sys.modules[name]
    try:
        with redirect_stdout(io.StringIO()) as printed:
            runpy.run_path("predict.py", run_name="__main__")
    except SystemExit as stop:
        return stop.code
    except Exception as error:
        return {"crash": repr(error)}
    return json.loads(printed.getvalue())


if __name__ == "__main__":
    sys.modules.update(dict.fromkeys(sys.argv[1:]))
    sys.path.insert(0, "")
    for line in sys.stdin:
        print(json.dumps(_run(*json.loads(line))), flush=True)
