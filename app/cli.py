"""The `layersmith` command."""

import logging
from pathlib import Path
from typing import Annotated

import platformdirs
import typer

from app.errors import Refusal
from app.settings import Settings

cli = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

DEFAULT_DATA_DIR = platformdirs.user_data_path("layersmith", appauthor=False)


@cli.callback()
def layersmith() -> None:
    """A workbench for building neural networks."""


@cli.command()
def serve(
    host: Annotated[str, typer.Option(envvar="LAYERSMITH_HOST", help="Address to listen on.")] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(envvar="LAYERSMITH_PORT", min=0, max=65535, help="Port; 0 takes any free one.")
    ] = 8000,
    data_dir: Annotated[
        Path,
        typer.Option(envvar="LAYERSMITH_DATA_DIR", file_okay=False, help="Folder for all that is stored."),
    ] = DEFAULT_DATA_DIR,
    workers: Annotated[
        int, typer.Option(envvar="LAYERSMITH_WORKERS", min=1, help="How many jobs train at once.")
    ] = 1,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", envvar="LAYERSMITH_NO_BROWSER", help="Do not open the page.")
    ] = False,
) -> None:
    """Start the workbench: the page, the API and the workers."""
    from app.server import run

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("app").setLevel(logging.INFO)
    try:
        run(Settings(data_dir.expanduser().resolve(), workers), host, port, open_browser=not no_browser)
    except Refusal as refusal:
        typer.echo(f"Error: {refusal}", err=True)
        raise typer.Exit(1) from None


def main() -> None:
    cli(prog_name="layersmith")
