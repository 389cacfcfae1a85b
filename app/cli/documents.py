"""Reads the model documents and other JSON files that commands are given."""

from pathlib import Path
from typing import Any

from app.errors import Refusal
from engine.document import templates
from engine.errors import suggest


def read_model(name: str) -> dict[str, Any]:
    """Returns the model document in a file, or else the template of that name."""
    known = {template["name"]: template["graph"] for template in templates()}
    if Path(name).is_file():
        return read_object(Path(name))
    if name not in known:
        raise Refusal(f"`{name}` is neither a file nor a template. {suggest(name, known)}")
    return dict(known[name])


def read_object(path: Path) -> dict[str, Any]:
    from app.common.schema import parse_json  # Commands that read no JSON need not wait for pydantic.

    try:
        found = parse_json(path.read_text("utf-8-sig").encode())
    except UnicodeDecodeError as error:
        is_checkpoint = path.suffix in (".safetensors", ".npz")
        hint = (
            " It looks like a checkpoint; give a model's JSON or a template's name." if is_checkpoint else ""
        )
        raise Refusal(f"{path} is not a JSON document: it is not text in UTF-8.{hint}") from error
    except ValueError as error:
        raise Refusal(f"{path} is not valid JSON: {error}.") from error
    if not isinstance(found, dict):
        raise Refusal(f"{path} must hold a JSON object.")
    return found
