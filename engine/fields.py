"""Settings declared once as dataclass fields; their checks and JSON schema follow from the annotations."""

import dataclasses
import functools
import math
import types
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

from engine.errors import ConfigError, show_value, suggest

T = TypeVar("T")
Schema = dict[str, Any]
LARGEST_INTEGER = 2**31 - 1


@dataclass(frozen=True)
class About:
    """Annotates a field. The bounds hold for every number in its value."""

    description: str
    minimum: float | None = None
    maximum: float | None = None
    below: float | None = None
    example: object = None  # a starting value for a field that has no default


@functools.cache
def schema_of(owner: type) -> Schema:
    hints = typing.get_type_hints(owner, include_extras=True)
    properties, required = {}, []
    for field in dataclasses.fields(owner):
        hint = hints[field.name]
        assert typing.get_origin(hint) is Annotated, f"{owner.__name__}.{field.name} has no About"
        kind, about = typing.get_args(hint)
        title = field.name.replace("_", " ").capitalize()
        properties[field.name] = {"title": title, "description": about.description, **_schema(kind, about)}
        if field.default is dataclasses.MISSING:
            required.append(field.name)
            properties[field.name]["examples"] = [_as_json(about.example)]
        else:
            properties[field.name]["default"] = _as_json(field.default)
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def construct(owner: type[T], config: Mapping[str, Any]) -> T:
    """Makes `owner` from JSON, refusing unknown and missing keys by name."""
    schema = schema_of(typing.cast(type, owner))
    for key in config:
        if key not in schema["properties"]:
            hint = suggest(key, schema["properties"]) if schema["properties"] else "It has no settings."
            raise ConfigError(f"{owner.__name__} has no setting `{key}`. {hint}", code="unknown_key", key=key)
    for key in schema["required"]:
        if key not in config:
            about = schema["properties"][key]["description"]
            raise ConfigError(
                f"{owner.__name__} needs a value for `{key}`. {about}", code="missing_key", key=key
            )
    return owner(**config)


def construct_by_type(what: str, known: Mapping[str, type[T]], config: Mapping[str, Any]) -> T:
    settings = dict(config)
    name = settings.pop("type", None)
    if not isinstance(name, str) or name not in known:
        raise ConfigError(f"There is no {what} {show_value(name)}. {suggest(str(name), known)}", key="type")
    return construct(known[name], settings)


def check_fields(instance: object) -> None:
    """Refuses a value that its field does not allow, and turns lists into tuples."""
    owner: type = type(instance)
    for key, schema in schema_of(owner)["properties"].items():
        value = getattr(instance, key)
        if not _fits(value, schema):
            wanted = _describe(schema)
            raise ConfigError(
                f"`{key}` of {owner.__name__} must be {wanted}, not {show_value(value)}.", key=key
            )
        if isinstance(value, list):
            setattr(instance, key, tuple(value))


def config_of(instance: Any) -> dict[str, Any]:
    settings = {field.name: _as_json(getattr(instance, field.name)) for field in dataclasses.fields(instance)}
    return {"type": type(instance).__name__, **settings}


def _as_json(value: object) -> object:
    return list(value) if isinstance(value, tuple) else value


def _schema(kind: Any, about: About) -> Schema:
    origin, members = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return {"anyOf": [_schema(member, about) for member in members]}
    if origin is Literal:
        return {"type": "string", "enum": list(members)}
    if origin is tuple:
        length = {} if members[-1] is ... else {"minItems": len(members), "maxItems": len(members)}
        return {"type": "array", "items": _schema(members[0], about), **length}
    if kind in (int, float):
        bounds = {"minimum": about.minimum, "maximum": about.maximum, "exclusiveMaximum": about.below}
        given = {name: bound for name, bound in bounds.items() if bound is not None}
        return {"type": "integer" if kind is int else "number", **given}
    return {"type": {bool: "boolean", types.NoneType: "null"}[kind]}


def _fits(value: Any, schema: Schema) -> bool:
    match schema.get("type"):
        case None:
            return any(_fits(value, option) for option in schema["anyOf"])
        case "null":
            return value is None
        case "boolean":
            return isinstance(value, bool)
        case "string":
            return isinstance(value, str) and value in schema["enum"]
        case "array":
            return (
                isinstance(value, list | tuple)
                and schema.get("minItems", 0) <= len(value) <= schema.get("maxItems", math.inf)
                and all(_fits(item, schema["items"]) for item in value)
            )
        case kind:
            return _is_number(value, whole=kind == "integer") and bool(
                schema.get("minimum", -math.inf) <= value <= schema.get("maximum", math.inf)
                and value < schema.get("exclusiveMaximum", math.inf)
            )


def _is_number(value: object, *, whole: bool) -> bool:
    if isinstance(value, float):
        return not whole and math.isfinite(value)
    return isinstance(value, int) and not isinstance(value, bool) and abs(value) <= LARGEST_INTEGER


def _describe(schema: Schema) -> str:
    match schema.get("type"):
        case None:
            return ", or ".join(_describe(option) for option in schema["anyOf"])
        case "null":
            return "null"
        case "boolean":
            return "true or false"
        case "string":
            return " or ".join(f'"{word}"' for word in schema["enum"])
        case "array":
            count = f"{schema['minItems']} " if "minItems" in schema else ""
            return f"a list of {count}values, each {_describe(schema['items'])}"
        case "integer":
            top = schema.get("maximum", LARGEST_INTEGER)
            return f"a whole number from {schema.get('minimum', -top):,} to {top:,}"
        case _:
            words = {"minimum": "at least", "maximum": "at most", "exclusiveMaximum": "below"}
            bounds = " and ".join(f"{word} {schema[key]}" for key, word in words.items() if key in schema)
            return f"a number {bounds}".strip()
