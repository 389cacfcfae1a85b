"""`layersmith backup` copies a data folder into one file."""

from pathlib import Path
from typing import Annotated

import typer

from app.cli.options import DEFAULT_DATA_DIR, DataDir


def backup(
    file: Annotated[Path, typer.Argument(dir_okay=False, help="The zip file to make.")],
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Copy all that is stored into one file. The server may go on running."""
    from app.store.backup import back_up  # The other commands need not wait for SQLAlchemy.

    typer.echo(back_up(data_dir.expanduser().resolve(), file).describe(f"Saved to {file}"))
