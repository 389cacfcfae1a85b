"""`layersmith doctor` shows which devices work, and what to do about those that do not."""

import platform
from collections.abc import Callable, Iterator
from functools import partial
from importlib import metadata
from typing import Any

import typer

from app import __version__
from engine.backends import devices, open_backend
from engine.backends.base import Backend
from engine.backends.cuda.probe import driver_version, find_gpus
from engine.checks import KERNEL_CASES, check_kernels, check_training
from engine.checks.comparison import with_libraries_for_all
from engine.checks.training import reduced
from engine.document import templates

PACKAGES = ("numpy", "llvmlite", "cupy-cuda", "nvidia-cublas", "nvidia-cudnn")
TEMPLATE = "small-cnn"


def doctor() -> None:
    """Check each device against the reference, and print versions and advice."""
    typer.echo(f"Layersmith {__version__}, Python {platform.python_version()}, {platform.platform()}")
    typer.echo(", ".join(_versions()))
    passed = [_examine(device) for device in devices()]
    if (gpus := find_gpus()).missing:
        typer.echo(f"\nNo GPU can be used: {gpus.missing}")
    elif gpus.problem:
        typer.echo(f"\n{gpus.problem}")
    if not all(passed):
        raise typer.Exit(1)


def _versions() -> list[str]:
    found = {
        f"{each.name} {each.version}"
        for each in metadata.distributions()
        if (each.name or "").startswith(PACKAGES)
    }
    driver = driver_version()
    return sorted(found) + ([f"an NVIDIA driver for CUDA {driver[0]}.{driver[1]}"] if driver else [])


def _examine(device: dict[str, Any]) -> bool:
    typer.echo(f"\n{device['name']}: {device['description']}")
    passed = True
    for name, check in _checks(device):
        try:
            typer.echo(f"  {name}: passed, within {check():.0e} of the reference")
        except Exception as error:  # Whatever a device throws is a finding.
            typer.echo(f"  {name}: FAILED. {error}")
            passed = False
    if not passed and device["backend"] == "cuda":
        typer.echo(
            "  Update the NVIDIA driver and install the extra that fits it again. Until then, train on `cpu`."
        )
    elif not passed:
        typer.echo("  Install Layersmith again. If this stays, report it with the lines above.")
    return passed


def _checks(device: dict[str, Any]) -> Iterator[tuple[str, Callable[[], float]]]:
    def backend(precision: Any = "fp32") -> Backend:
        return with_libraries_for_all(open_backend(device["name"], precision=precision))

    def kernels() -> float:
        backends = [open_backend(device["name"]), *([backend()] if device["backend"] == "cuda" else [])]
        return max(
            float(check_kernels(name, each)["difference"]) for each in backends for name in KERNEL_CASES
        )

    def training(precision: str) -> float:
        graph = next(template["graph"] for template in templates() if template["name"] == TEMPLATE)
        return float(check_training(reduced(graph), backend(precision))["difference"])

    yield f"{len(KERNEL_CASES)} kinds of kernel", kernels
    for precision in device["precisions"]:
        yield f"training in {precision}", partial(training, precision)
