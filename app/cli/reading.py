"""Checks what a command is given as the server checks a request, and words refusals for a terminal."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from app.common.validation_errors import sentences
from app.data.readers.options import ImportOptions
from app.errors import Refusal

Model = TypeVar("Model", bound=BaseModel)

_CONTROL = re.compile(r"[\0-\x08\x0b-\x1f\x7f-\x9f]")


def checked(kind: type[Model], given: dict[str, Any]) -> Model:
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        raise Refusal(" ".join(sentences(error.errors())[:3])) from error


def import_options(read: Iterable[str]) -> ImportOptions:
    """Returns the options that were given as `--read NAME=VALUE`."""
    return checked(ImportOptions, {name: value for name, _, value in (each.partition("=") for each in read)})


@contextmanager
def naming_read_flag() -> Iterator[None]:
    """Adds to a refusal how to pass the first import option that it names."""
    try:
        yield
    except Refusal as refusal:
        for name, value in re.findall(r"`(\w+)`(?: to `([^`]+)`)?", str(refusal)):
            if name in ImportOptions.model_fields:
                raise Refusal(f"{refusal} Pass an option as `--read {name}={value or 'VALUE'}`.") from refusal
        raise


def printable(text: str) -> str:
    """Returns a text without the characters that a terminal would obey."""
    return _CONTROL.sub("", text)
