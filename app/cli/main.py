"""Registers the subcommands of `layersmith`."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

import platformdirs
import typer

from app.api.access import TOKEN_VARIABLE, asked_access
from app.cli.limit_options import with_limits
from app.cluster.address import check_ray
from app.errors import Refusal
from app.settings import Settings
from engine.errors import EngineError
from engine.kernels.dtypes import Precision

cli = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

DEFAULT_DATA_DIR = platformdirs.user_data_path("layersmith", appauthor=False)


def _option(name: str, text: str, **settings: Any) -> Any:
    return typer.Option(
        f"--{name}", envvar=f"LAYERSMITH_{name.upper().replace('-', '_')}", help=text, **settings
    )


@cli.callback()
def layersmith() -> None:
    """A workbench for building neural networks."""


@cli.command()
@with_limits
def serve(
    host: Annotated[
        str, _option("host", "Address to listen on; 0.0.0.0 lets in other machines.", metavar="ADDRESS")
    ] = "127.0.0.1",
    port: Annotated[
        int, _option("port", "Port; 0 takes any free one.", min=0, max=65535, metavar="N")
    ] = 8000,
    data_dir: Annotated[
        Path, _option("data-dir", "Folder for all that is stored.", file_okay=False, metavar="FOLDER")
    ] = DEFAULT_DATA_DIR,
    workers: Annotated[
        int | None,
        _option(
            "workers",
            "Jobs at once; by default one for each GPU, or 1. With --ray, on a node's cores.",
            min=1,
            metavar="N",
        ),
    ] = None,
    save_seconds: Annotated[
        float, _option("save-seconds", "Time between saves within an epoch.", min=0.001, metavar="N")
    ] = Settings.save_seconds,
    hang_seconds: Annotated[
        float,
        _option(
            "hang-seconds",
            "How long a process may stand still before it is ended.",
            min=1,
            max=10**9,
            metavar="N",
        ),
    ] = Settings.hang_seconds,
    backbones_dir: Annotated[
        Path | None,
        _option(
            "backbones-dir",
            "Folder of pretrained weights, tried before the Hugging Face Hub.",
            file_okay=False,
            metavar="FOLDER",
        ),
    ] = None,
    token: Annotated[
        str | None,
        typer.Option(
            envvar=TOKEN_VARIABLE,
            metavar="TEXT",
            help="Needed by every request. Made if others can reach the server.",
        ),
    ] = None,
    allow_host: Annotated[
        list[str] | None,
        _option("allow-host", "A name that people reach it by; may be repeated.", metavar="NAME"),
    ] = None,
    ray: Annotated[
        str | None,
        _option(
            "ray", "Train on a Ray cluster: its head's HOST:PORT, or local to start one.", metavar="ADDRESS"
        ),
    ] = None,
    no_browser: Annotated[bool, _option("no-browser", "Do not open the page.", metavar="")] = False,
) -> None:
    """Start the workbench: the page, the API and the workers."""
    from app.server import run

    os.environ.pop(TOKEN_VARIABLE, None)  # Child processes read users' files, and have no need of it.
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("app").setLevel(logging.INFO)
    brought = backbones_dir.expanduser().resolve() if backbones_dir else None
    with _plain_errors():
        if ray is not None:
            check_ray(ray)
        run(
            Settings(data_dir.expanduser().resolve(), workers, brought, save_seconds, hang_seconds, ray),
            host,
            port,
            asked_access(token, allow_host or ()),
            open_browser=not no_browser,
        )


@cli.command()
@with_limits
def train(
    model: Annotated[
        str, typer.Argument(help="A model document, a template's name, or auto for a suggestion.")
    ],
    data: Annotated[list[Path], typer.Argument(exists=True, dir_okay=False, help="Files, as for an upload.")],
    target: Annotated[
        list[str] | None, _option("target", "The column to predict; repeat it for several.")
    ] = None,
    task: Annotated[str | None, _option("task", "By default it follows from the target.")] = None,
    exclude: Annotated[
        list[str] | None, _option("exclude", "A column to leave out; may be repeated.")
    ] = None,
    horizon: Annotated[int | None, _option("horizon", "Forecast so many rows ahead.")] = None,
    epochs: Annotated[int | None, _option("epochs", "10, unless the job says otherwise.")] = None,
    batch_size: Annotated[int | None, _option("batch-size", "64, unless the job says otherwise.")] = None,
    lr: Annotated[float | None, _option("lr", "The learning rate.")] = None,
    device: Annotated[str | None, _option("device", "auto, cpu, cuda or cuda:N.")] = None,
    precision: Annotated[str | None, _option("precision", "fp32 or, on a GPU, tf32 or bf16.")] = None,
    job: Annotated[
        Path | None, _option("job", "Any other settings, as a job's JSON.", exists=True, dir_okay=False)
    ] = None,
    read: Annotated[list[str] | None, _option("read", "An import option, such as date_order=dmy.")] = None,
    out: Annotated[Path, _option("out", "Where to write the best checkpoint.", dir_okay=False)] = Path(
        "model.safetensors"
    ),
) -> None:
    """Train with no server, and write a checkpoint that the workbench imports."""
    from app.cli import train

    aim = _given(
        target=target[0] if target and not target[1:] else target, task=task, exclude=exclude, horizon=horizon
    )
    settings = _given(
        data=aim,
        epochs=epochs,
        batch_size=batch_size,
        device=device,
        precision=precision,
        optimizer=_given(lr=lr) or None,
    )
    options = {name: value for name, _, value in (option.partition("=") for option in read or ())}
    with _plain_errors():
        train.train(train.Request(model, data, job, settings, options, out))


DataDir = Annotated[Path, _option("data-dir", "The server's folder.", file_okay=False)]


@cli.command()
def backup(
    file: Annotated[Path, typer.Argument(dir_okay=False, help="The zip file to make.")],
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Copy all that is stored into one file. The server may go on running."""
    from app.store.backup import back_up

    with _plain_errors():
        typer.echo(back_up(data_dir.expanduser().resolve(), file).describe(f"Saved to {file}"))


@cli.command()
def restore(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="What `backup` made.")],
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Unpack a backup into a data folder that holds no work."""
    from app.store import backup

    folder = data_dir.expanduser().resolve()
    with _plain_errors():
        typer.echo(backup.restore(file, folder).describe(f"Restored to {folder}"))


@cli.command()
def doctor() -> None:
    """Check each device against the reference, and print versions and advice."""
    from app.cli.doctor import examine

    if not examine(typer.echo):
        raise typer.Exit(1)


@cli.command()
def plan(
    model: Annotated[str, typer.Argument(help="A model document, or a template's name.")],
    device: Annotated[Literal["cpu", "cuda"], _option("device", "No GPU is needed for cuda.")] = "cpu",
    precision: Annotated[Precision, _option("precision", "For cuda.")] = "fp32",
    batch_size: Annotated[int, _option("batch-size", "Rows in a step.", min=1, max=1 << 24)] = 64,
    out: Annotated[Path | None, _option("out", "A folder for the sources.", file_okay=False)] = None,
) -> None:
    """Print the plan of a training step, and write its generated sources."""
    from app.cli.plan import show_plan

    with _plain_errors():
        typer.echo(show_plan(model, device, precision, batch_size, out))


@cli.command()
def profile(
    model: Annotated[str, typer.Argument(help="A model document, or a template's name.")],
    batch_size: Annotated[int, _option("batch-size", "Rows in a step.", min=1, max=1 << 24)] = 64,
    threads: Annotated[int | None, _option("threads", "By default one a core.", min=1, max=1024)] = None,
    seconds: Annotated[float, _option("seconds", "How long to train.", min=0)] = 2,
    kernels: Annotated[int, _option("kernels", "How many of the slowest to list.", min=0)] = 20,
) -> None:
    """Print where a training step's time goes on this processor, by layer and by kernel."""
    from app.cli.profile import show_profile

    with _plain_errors():
        show_profile(model, batch_size, threads, seconds, kernels)


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (Refusal, EngineError, OSError) as refusal:
        typer.echo(f"Error: {refusal}", err=True)
        raise typer.Exit(1) from None


def main() -> None:
    cli(prog_name="layersmith")
