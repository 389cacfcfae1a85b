"""`layersmith plan` shows a training step's plan and generated sources, with no data and no GPU."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer

from app.cli.documents import read_model
from app.cli.options import BatchSize, ModelName, option
from app.errors import Refusal
from engine.backends import backend_for, check_precision
from engine.backends.cuda.backend import CudaBackend
from engine.backends.cuda.module import Module
from engine.backends.numpy import NumpyBackend
from engine.checks.training import build, trainer_on
from engine.kernels.dtypes import Precision
from engine.kernels.plan import Libraries, Plan, Target
from engine.plan import describe


def plan(
    model: ModelName,
    device: Annotated[Literal["cpu", "cuda"], option("device", "No GPU is needed for cuda.")] = "cpu",
    precision: Annotated[Precision, option("precision", "For cuda.")] = "fp32",
    batch_size: BatchSize = 64,
    out: Annotated[Path | None, option("out", "A folder for the sources.", file_okay=False)] = None,
) -> None:
    """Print the plan of a training step, and write its generated sources."""
    # The step is Adam's, with cross-entropy for classes and squared error otherwise.
    network = build(read_model(model))
    step = trainer_on(network, NumpyBackend(_target(device, precision)), batch_size, batch_size).plan(
        batch_size
    )
    typer.echo(describe(step))
    if out is not None:
        sources = {"step.cu": Module(step).source} if device == "cuda" else _llvm_sources(step)
        out.mkdir(parents=True, exist_ok=True)
        for name, source in sources.items():
            (out / name).write_text(source, "utf-8")
        typer.echo(f"\nThe sources are in {out}.")


def _target(device: str, precision: Precision) -> Target:
    if device == "cuda":
        return replace(CudaBackend.target, libraries=Libraries(precision))
    check_precision(device, precision)
    if backend_for(device) != "cpu":
        raise Refusal("llvmlite is not installed, so no code is generated for this processor.")
    from engine.backends.cpu.backend import CpuBackend

    return CpuBackend.target


def _llvm_sources(plan: Plan) -> dict[str, str]:
    from engine.backends.cpu.codegen import kernel_source
    from engine.backends.cpu.processor import host
    from engine.backends.cpu.tiling import choose_tiling

    return {
        f"{number:04}.ll": kernel_source(kernel, choose_tiling(kernel, host()))
        for number, kernel in enumerate(plan.kernels)
    }
