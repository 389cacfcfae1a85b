"""Declares the options that commands share, with one for each limit."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import platformdirs
import typer

from app.limits import LIMITS
from engine.errors import EngineError
from engine.limits import Limit


def option(name: str, text: str, **settings: Any) -> Any:
    return typer.Option(
        f"--{name}", envvar=f"LAYERSMITH_{name.upper().replace('-', '_')}", help=text, **settings
    )


DEFAULT_DATA_DIR = platformdirs.user_data_path("layersmith", appauthor=False)
DataDir = Annotated[Path, option("data-dir", "The server's folder.", file_okay=False)]
ModelName = Annotated[str, typer.Argument(help="A model document, or a template's name.")]
BatchSize = Annotated[int, option("batch-size", "Rows in a step.", min=1, max=1 << 24)]


def with_limits(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the limits' options to a command, which does not get them as arguments."""
    signature, added = inspect.signature(command), list(map(_parameter, LIMITS))

    @wraps(command)
    def run(**options: Any) -> None:
        command(**{name: options[name] for name in signature.parameters})

    run.__signature__ = signature.replace(parameters=[*signature.parameters.values(), *added])  # type: ignore[attr-defined]
    run.__annotations__ = command.__annotations__ | {each.name: each.annotation for each in added}
    return run


def _parameter(limit: Limit) -> inspect.Parameter:
    def take(text: str | None) -> None:
        try:
            if text is not None:
                limit.set(text)
        except EngineError as error:
            raise typer.BadParameter(str(error)) from None

    declared = typer.Option(
        limit.option,
        envvar=limit.variable,
        callback=take,
        metavar="SIZE" if limit.unit == "bytes" else "N",
        help=f"{limit.about} By default {limit.show(limit.default)}.",
        show_envvar=False,
        rich_help_panel="Limits (each also reads LAYERSMITH_MAX_…)",
    )
    return inspect.Parameter(
        limit.variable.lower(),
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[str | None, declared],
    )
