"""Registers the subcommands of `layersmith`."""

from collections.abc import Iterator
from contextlib import contextmanager

import typer

from app.cli.backup import backup
from app.cli.doctor import doctor
from app.cli.plan import plan
from app.cli.predict import predict
from app.cli.profile import profile
from app.cli.restore import restore
from app.cli.serve import serve
from app.cli.train import train
from app.errors import Refusal
from engine.errors import EngineError

cli = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@cli.callback()
def layersmith() -> None:
    """A workbench for building neural networks."""


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (Refusal, EngineError, OSError) as refusal:
        typer.echo(f"Error: {refusal}", err=True)
        raise typer.Exit(1) from None


for command in (serve, train, predict, backup, restore, doctor, plan, profile):
    cli.command()(_plain_errors()(command))


def main() -> None:
    cli(prog_name="layersmith")
