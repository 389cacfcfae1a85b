"""`layersmith serve` starts the server."""

import logging
import os
from pathlib import Path
from typing import Annotated

import typer

from app.cli.options import DEFAULT_DATA_DIR, option, with_limits
from app.cluster.address import check_ray
from app.settings import Settings

TOKEN_VARIABLE = "LAYERSMITH_TOKEN"


@with_limits
def serve(
    host: Annotated[
        str, option("host", "Address to listen on; 0.0.0.0 lets in other machines.", metavar="ADDRESS")
    ] = "127.0.0.1",
    port: Annotated[int, option("port", "Port; 0 takes any free one.", min=0, max=65535, metavar="N")] = 8000,
    data_dir: Annotated[
        Path, option("data-dir", "Folder for all that is stored.", file_okay=False, metavar="FOLDER")
    ] = DEFAULT_DATA_DIR,
    workers: Annotated[
        int | None,
        option(
            "workers",
            "Jobs at once; by default one for each GPU, or 1. With --ray, on a node's cores.",
            min=1,
            metavar="N",
        ),
    ] = None,
    save_seconds: Annotated[
        float, option("save-seconds", "Time between saves within an epoch.", min=0.001, metavar="N")
    ] = Settings.save_seconds,
    hang_seconds: Annotated[
        float,
        option(
            "hang-seconds",
            "How long a process may stand still before it is ended.",
            min=1,
            max=10**9,
            metavar="N",
        ),
    ] = Settings.hang_seconds,
    backbones_dir: Annotated[
        Path | None,
        option(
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
        option("allow-host", "A name that people reach it by; may be repeated.", metavar="NAME"),
    ] = None,
    ray: Annotated[
        str | None,
        option(
            "ray", "Train on a Ray cluster: its head's HOST:PORT, or local to start one.", metavar="ADDRESS"
        ),
    ] = None,
    no_browser: Annotated[bool, option("no-browser", "Do not open the page.", metavar="")] = False,
    # For `layersmith.connect()`: stop once no client and no job is left.
    while_used: Annotated[bool, typer.Option("--while-used", hidden=True)] = False,
) -> None:
    """Start the workbench: the page, the API and the workers."""
    # The other commands would wait a second for these imports.
    from app.api.access import asked_access
    from app.server import run

    os.environ.pop(TOKEN_VARIABLE, None)  # Child processes read users' files, and have no need of it.
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("app").setLevel(logging.INFO)
    backbones_dir = backbones_dir.expanduser().resolve() if backbones_dir else None
    if ray is not None:
        check_ray(ray)
    settings = Settings(
        data_dir.expanduser().resolve(), workers, backbones_dir, save_seconds, hang_seconds, ray
    )
    run(
        settings,
        host,
        port,
        asked_access(token, allow_host or ()),
        open_browser=not no_browser,
        while_used=while_used,
    )
