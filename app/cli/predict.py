"""`layersmith predict` predicts with no server."""

from pathlib import Path
from typing import Annotated

import typer

from app.cli.options import option, with_limits


@with_limits
def predict(
    checkpoint: Annotated[
        Path, typer.Argument(help="A safetensors file that `train` wrote, or that was downloaded.")
    ],
    files: Annotated[
        list[Path], typer.Argument(exists=True, help="A table, images, sounds, arrays, a zip or a folder.")
    ],
    out: Annotated[
        Path | None,
        option("out", "Write the table with its predictions added, in place of JSON.", dir_okay=False),
    ] = None,
    threshold: Annotated[
        float | None, option("threshold", "The probability from which it answers yes.")
    ] = None,
    read: Annotated[list[str] | None, option("read", "An import option, such as decimal=,")] = None,
) -> None:
    """Predict with no server, and print the predictions as JSON."""
    from app.cli.predicting import run  # The other commands would wait for these imports.

    run(checkpoint, files, out, threshold, read or [])
