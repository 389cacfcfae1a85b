"""Derives checks and a JSON schema from settings that are declared once, as dataclass fields."""

import dataclasses
import functools
import math
import types
import typing
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

from engine.errors import ConfigError, nearest, show_value, suggest

T = TypeVar("T")
Schema = dict[str, Any]
MAX_INTEGER = 2**31 - 1


@dataclass(frozen=True)
class About:
    """Annotates a field. The bounds hold for every number in its value."""

    description: str
    minimum: float | None = None
    maximum: float | None = None
    above: float | None = None
    below: float | None = None
    per_axis: int = 0  # a list has this many values for each of its owner's `dimensions`
    example: object = None  # a starting value for a field whose default, if any, will not do


@functools.cache
def schema_of(owner: type) -> Schema:
    hints = typing.get_type_hints(owner, include_extras=True)
    properties, required = {}, []
    for field in dataclasses.fields(owner):
        hint = hints[field.name]
        assert typing.get_origin(hint) is Annotated, f"{owner.__name__}.{field.name} has no About"
        kind, about = typing.get_args(hint)
        length = about.per_axis * getattr(owner, "dimensions", 0)
        title = field.name.replace("_", " ").capitalize()
        properties[field.name] = {
            "title": title,
            "description": about.description,
            **_schema(kind, about, length),
        }
        if about.example is not None:
            properties[field.name]["examples"] = [_as_json(about.example)]
        if field.default is dataclasses.MISSING:
            required.append(field.name)
        else:
            properties[field.name]["default"] = _as_json(field.default)
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def config_errors(
    owner: type, config: Mapping[str, Any], unresolved: Collection[str] = ()
) -> Iterator[ConfigError]:
    """Yields every unknown key, bad value and missing key. `unresolved` keys have no value yet."""
    schema, name = schema_of(owner), owner.__name__
    known, given = schema["properties"], [*config, *unresolved]
    free = [key for key in known if key not in given]
    for key in given:
        if key not in known:
            hint = suggest(key, free or known) if known else "It has no settings."
            yield ConfigError(
                f"{name} has no setting `{key[:60]}`. {hint}", code="unknown_key", key=key, known=free
            )
        elif type(config.get(key)) is int and abs(config[key]) > MAX_INTEGER:
            yield ConfigError(f"`{key}` of {name} is past the limit of {MAX_INTEGER:,}.", key=key)
        elif key in config and not _fits(config[key], known[key]):
            yield ConfigError(
                f"`{key}` of {name} must be {describe_values(known[key])}, not {show_value(config[key])}.",
                key=key,
            )
    misspelt = [nearest(key, free) for key in given if key not in known]
    for key in schema["required"]:
        if key in free and key not in misspelt:
            yield ConfigError(
                f"{name} needs a value for `{key}`. {known[key]['description']}", code="missing_key", key=key
            )


def construct(owner: type[T], config: Mapping[str, Any]) -> T:
    """Makes `owner` from JSON."""
    for error in config_errors(owner, config):
        raise error
    return owner(**config)


def construct_by_type(what: str, known: Mapping[str, type[T]], config: Mapping[str, Any]) -> T:
    settings = dict(config)
    name = settings.pop("type", None)
    if name is None:
        raise ConfigError(f"The {what} needs a `type`. {suggest('', known)}", code="missing_key", key="type")
    if not isinstance(name, str) or name not in known:
        raise ConfigError(f"There is no {what} {show_value(name)}. {suggest(str(name), known)}", key="type")
    return construct(known[name], settings)


def check_fields(instance: object) -> None:
    """Refuses a value that its field does not allow, and turns lists into tuples."""
    owner: type = type(instance)
    config = {key: getattr(instance, key) for key in schema_of(owner)["properties"]}
    for error in config_errors(owner, config):
        raise error
    for key, value in config.items():
        if isinstance(value, list):
            setattr(instance, key, tuple(value))


def config_of(instance: Any) -> dict[str, Any]:
    settings = {field.name: _as_json(getattr(instance, field.name)) for field in dataclasses.fields(instance)}
    return {"type": type(instance).__name__, **settings}


def _as_json(value: object) -> object:
    return list(value) if isinstance(value, tuple) else value


def _schema(kind: Any, about: About, count: int) -> Schema:
    origin, members = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return {"anyOf": [_schema(member, about, count) for member in members]}
    if origin is Literal:
        return {"type": "string", "enum": list(members)}
    if origin is tuple:
        count = count if members[-1] is ... else len(members)
        length = {"minItems": count, "maxItems": count} if count else {}
        return {"type": "array", "items": _schema(members[0], about, 0), **length}
    if kind in (int, float):
        bounds = {
            "minimum": about.minimum,
            "maximum": about.maximum,
            "exclusiveMinimum": about.above,
            "exclusiveMaximum": about.below,
        }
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
                and schema.get("exclusiveMinimum", -math.inf)
                < value
                < schema.get("exclusiveMaximum", math.inf)
            )


def _is_number(value: object, *, whole: bool) -> bool:
    if isinstance(value, float):
        return not whole and math.isfinite(value)
    return isinstance(value, int) and not isinstance(value, bool) and abs(value) <= MAX_INTEGER


def describe_values(schema: Schema) -> str:
    match schema.get("type"):
        case None:
            first, *others = map(describe_values, schema["anyOf"])
            return ", or ".join([first, *(text.replace(f"values, each {first}", "such") for text in others)])
        case "null":
            return "null"
        case "boolean":
            return "true or false"
        case "string":
            return " or ".join(f'"{word}"' for word in schema["enum"])
        case "array":
            count = f"{schema['minItems']} " if "minItems" in schema else ""
            return f"a list of {count}values, each {describe_values(schema['items'])}"
        case "integer":
            low, high = schema.get("minimum"), schema.get("maximum")
            return "a whole number" + (
                "" if low is None else f" from {low} {'up' if high is None else f'to {high}'}"
            )
        case _:
            words = {
                "minimum": "at least",
                "maximum": "at most",
                "exclusiveMinimum": "above",
                "exclusiveMaximum": "below",
            }
            bounds = " and ".join(f"{word} {schema[key]}" for key, word in words.items() if key in schema)
            return f"a number {bounds}".strip()
