"""Resolves `$name` in a document to an arg's value, or to integer arithmetic on args."""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from engine.errors import ConfigError, show_value, suggest
from engine.fields import MAX_INTEGER
from engine.limits import EXPRESSION

ARG_NAME = r"[A-Za-z0-9_]+"
_ARG = re.compile(rf"\$({ARG_NAME})")
FROM_DATA = ("outputs", "vocabulary")
OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}


def resolve(value: Any, args: Mapping[str, Any]) -> Any:
    """Returns a setting with its args filled in. Settings are at most a list deep, and so is this."""
    if isinstance(value, list):
        return [_resolve_text(item, args) if isinstance(item, str) else item for item in value]
    return _resolve_text(value, args) if isinstance(value, str) else value


def _resolve_text(text: str, args: Mapping[str, Any]) -> Any:
    if whole := _ARG.fullmatch(text.strip()):
        return _read(whole[1], args)
    if "$" not in text and not re.fullmatch(
        r"[\d\s()]*\d[\s)]*[-+*/%][-+*/%\d\s()]*", text[: EXPRESSION.default]
    ):
        return text
    if len(text) > EXPRESSION.maximum:
        raise ConfigError(EXPRESSION.passed("An expression is"), code="limit")
    arithmetic = _ARG.sub(lambda name: f"({_read_integer(name[1], args)})", text).strip()
    try:
        return _worked_out(arithmetic)
    except ZeroDivisionError:
        raise ConfigError(f"{show_value(text)} divides by zero.", code="bad_expression") from None
    except SyntaxError:
        message = f"{show_value(text)} cannot be worked out. Use whole numbers, `$args` and + - * // % ( )."
        raise ConfigError(message, code="bad_expression") from None


@lru_cache(1024)  # A long model repeats a few expressions.
def _worked_out(arithmetic: str) -> int:
    if not re.fullmatch(r"[-+*/%()0-9 ]+", arithmetic) or re.search(r"[0-9)] *\(", arithmetic):
        raise SyntaxError
    return _evaluate(ast.parse(arithmetic, mode="eval").body)


def _read(name: str, args: Mapping[str, Any]) -> Any:
    if name in args:
        return args[name]
    if name in FROM_DATA:
        message = f"`${name}` comes from the data. Choose data and a target, or give a stand-in under `args`."
        raise ConfigError(message, code="needs_data", key=name)
    hint = suggest(name, [*args, *FROM_DATA])
    raise ConfigError(
        f"There is no arg `{name[:60]}`. {hint}", code="unknown_arg", key=name, known=[*args, *FROM_DATA]
    )


def _read_integer(name: str, args: Mapping[str, Any]) -> int:
    value = _read(name, args)
    if type(value) is not int or abs(value) > MAX_INTEGER:
        message = f"Arithmetic needs whole numbers of ordinary size, but `${name}` is {show_value(value)}."
        raise ConfigError(message, code="bad_expression")
    return value


def _evaluate(node: ast.expr) -> int:
    match node:
        case ast.Constant(value=int(value)):
            return value
        case ast.UnaryOp(op=ast.USub()):
            return -_evaluate(node.operand)
        case ast.BinOp() if type(node.op) in OPERATORS:
            return OPERATORS[type(node.op)](_evaluate(node.left), _evaluate(node.right))
    raise SyntaxError
