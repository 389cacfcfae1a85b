"""`layersmith restore` unpacks a backup."""

from pathlib import Path
from typing import Annotated

import typer

from app.cli.options import DEFAULT_DATA_DIR, DataDir


def restore(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="What `backup` made.")],
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Unpack a backup into a data folder that holds no work."""
    from app.store import backup  # The other commands need not wait for SQLAlchemy.

    folder = data_dir.expanduser().resolve()
    typer.echo(backup.restore(file, folder).describe(f"Restored to {folder}"))
