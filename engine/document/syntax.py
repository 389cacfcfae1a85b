"""Reads a document's JSON into definitions, noting what is malformed and carrying on."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from engine.document.args import ARG_NAME
from engine.document.report import Problem, Site
from engine.errors import show_value, suggest
from engine.layers.lora import MAX_RANK, Lora
from engine.layers.network import Link
from engine.limits import LAYERS

FORMAT = 1
NAME = r"[A-Za-z0-9_-]{1,100}"
_NAME = re.compile(NAME)
NAME_RULE = "letters, digits, `_` and `-`"
# They take no input, and no block may have their names.
INPUTLESS_TYPES = ("Input", "Parameter", "Constant", "TargetInput")
BLOCK_KEYS = ("args", "layers", "outputs")
DOCUMENT_KEYS = ("format", *BLOCK_KEYS, "blocks")


def _is_link(value: Any) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(rf"{NAME}(:[0-9]{{1,4}})?", value))


def _is_list_of(test: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, list) and all(map(test, value))


def _is_param_names(value: Any) -> bool:
    return isinstance(value, dict) and all(
        isinstance(name, str) and re.fullmatch(r"[A-Za-z0-9_.-]{1,200}", name) and name != "__metadata__"
        for name in value.values()
    )


def _is_origin(value: Any) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(r"[A-Za-z0-9_.~-]{0,2000}", value))


def _is_lora(value: Any) -> bool:
    if not isinstance(value, dict) or not value.keys() <= {"rank", "alpha"}:
        return False
    rank, alpha = value.get("rank", 1), value.get("alpha", 1)
    return type(rank) is int and 1 <= rank <= MAX_RANK and type(alpha) in (int, float) and 0 < alpha <= 1e6


_is_numbers = _is_list_of(lambda value: type(value) in (int, float))
LAYER_KEYS: dict[str, tuple[Callable[[Any], object], str]] = {
    "name": (lambda value: True, ""),
    "type": (lambda value: isinstance(value, str), "the name of a layer type or a block"),
    "config": (lambda value: isinstance(value, dict), "an object of settings"),
    "inputs": (_is_list_of(_is_link), 'a list of layer names, such as ["conv", "split:1"]'),
    "repeat": (lambda value: type(value) in (int, str), "a whole number"),
    "share": (lambda value: isinstance(value, str), "the name of another layer"),
    "param_names": (_is_param_names, f"an object of new names, made of dots, {NAME_RULE}"),
    "frozen": (lambda value: isinstance(value, bool), "true or false"),
    "lora": (_is_lora, f"an object with a whole `rank` from 1 to {MAX_RANK}, and perhaps an `alpha` above 0"),
    "origin": (_is_origin, "the dotted path that the layer had"),
    "position": (lambda value: _is_numbers(value) and len(value) == 2, "[x, y]"),
}


@dataclass(eq=False)
class Entry:
    """An entry is one layer, as it is written."""

    name: str
    pointer: str  # to it, in the document
    home: "Definition" = field(repr=False)
    previous: str | None  # the name of the layer that is written before it
    type: str = "?"
    config: Mapping[str, Any] = field(default_factory=dict)
    inputs: list[Link] = field(default_factory=list)
    repeat: int | str | None = None
    share: str | None = None
    param_names: Mapping[str, str] = field(default_factory=dict)
    frozen: bool = False
    lora: Lora | None = None
    origin: str | None = None  # what stood for its name in a tensor's, before it moved
    for_loss: bool = False  # only the loss needs it
    broken: bool = False  # it has a problem already, and whatever reads it only waits


@dataclass(eq=False)
class Definition:
    """A definition is the whole model, or a block. Its problems name layers by their own names."""

    pointer: str
    entries: dict[str, Entry] = field(default_factory=dict)
    outputs: list[Link] = field(default_factory=list)
    lists_outputs: bool = False
    other_ends: list[str] = field(default_factory=list)  # its terms and embeddings, which are of use too
    args: dict[str, Any] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)

    def complain(
        self,
        entry: Entry | None,
        code: str,
        message: str,
        word: str | None = None,
        known: Collection[str] = (),
    ) -> None:
        if entry is not None:
            entry.broken = True
        site = Site((entry or self).pointer, word, known)
        self.problems.append(Problem(entry.name if entry else None, code, message, site))


@dataclass
class Document:
    model: Definition
    blocks: dict[str, Definition] = field(default_factory=dict)


def read_document(source: Any) -> Document:
    document = Document(_read_definition(source, "", "The model", DOCUMENT_KEYS))
    model = document.model
    if not isinstance(source, dict):
        return document
    if type(version := source.get("format", FORMAT)) is not int or version != FORMAT:
        model.complain(
            None, "bad_format", f"This version reads `format` {FORMAT}, not {show_value(version)}."
        )
    blocks = source.get("blocks", {})
    if not isinstance(blocks, dict):
        model.complain(None, "malformed", "`blocks` must be an object that gives each block by name.")
        return document
    for name, block in blocks.items():
        if not _NAME.fullmatch(name) or name in INPUTLESS_TYPES:
            message = (
                f"A block cannot be named {show_value(name)}. Use {NAME_RULE}, "
                "and not `Input` or `Parameter`."
            )
            model.complain(None, "bad_name", message)
        else:
            document.blocks[name] = _read_definition(
                block, f"/blocks/{name}", f"The block `{name}`", BLOCK_KEYS
            )
    return document


def _read_definition(source: Any, pointer: str, subject: str, keys: Collection[str]) -> Definition:
    definition = Definition(pointer)
    if not isinstance(source, dict) or not isinstance(layers := source.get("layers", []), list):
        definition.complain(None, "malformed", f"{subject} must be an object with a list of `layers`.")
        return definition
    if len(layers) > LAYERS.maximum:
        definition.complain(None, "limit", LAYERS.passed(f"{subject} is"))
        return definition
    _refuse_unknown_keys(definition, None, subject, source, keys)
    args = source.get("args", {})
    if isinstance(args, dict) and all(re.fullmatch(ARG_NAME, name) for name in args):
        definition.args = args
    else:
        definition.complain(
            None, "malformed", "`args` must be an object, with names of letters, digits and `_`."
        )

    previous: Entry | None = None
    for number, layer in enumerate(layers):
        previous = _read_entry(definition, layer, number, previous)
    outputs = source.get("outputs")
    if previous is None:
        if not definition.problems:
            definition.complain(None, "empty", f"{subject} has no layers yet. Start with an Input.")
    elif outputs is None:
        definition.outputs = [Link(previous.name)]
    elif outputs and _is_list_of(_is_link)(outputs) and len(set(map(as_link, outputs))) == len(outputs):
        definition.outputs, definition.lists_outputs = [as_link(text) for text in outputs], True
    else:
        definition.complain(None, "malformed", "`outputs` must list one or more different layer names.")
    return definition


def _read_entry(definition: Definition, source: Any, number: int, previous: Entry | None) -> Entry:
    name = source.get("name") if isinstance(source, dict) else None
    is_named = isinstance(name, str) and bool(_NAME.fullmatch(name))
    is_new = is_named and name not in definition.entries
    # A layer without a usable name stays in the chain, under one that no document can spell.
    entry = Entry(
        str(name) if is_new else f"#{number + 1}",
        f"{definition.pointer}/layers/{number}",
        definition,
        previous.name if previous else None,
    )
    entry.broken = not is_new
    definition.entries[entry.name] = entry
    if not isinstance(source, dict):
        definition.complain(
            None, "malformed", f"Layer {number + 1} must be an object with a `name` and a `type`."
        )
        return entry
    if not is_named:
        came = "has no name" if name is None else f"cannot be named {show_value(name)}"
        definition.complain(None, "bad_name", f"Layer {number + 1} {came}. Use up to 100 {NAME_RULE}.")
    elif not is_new:
        message = f"Two layers are named `{name}`. Rename one of them."
        definition.problems.append(Problem(name, "duplicate_name", message, Site(entry.pointer, name)))

    given = _checked_keys(definition, entry, source)
    for key in ("type", "config", "repeat", "share", "param_names", "frozen", "origin"):
        if key in given:
            setattr(entry, key, given[key])
    if "lora" in given:
        entry.lora = Lora.of(**given["lora"])
    if "inputs" in given:
        entry.inputs = [as_link(text) for text in given["inputs"]]
    elif previous is not None and entry.type not in INPUTLESS_TYPES:
        entry.inputs = [Link(previous.name)]
    return entry


def _checked_keys(definition: Definition, entry: Entry, source: dict[str, Any]) -> dict[str, Any]:
    """Returns an entry's keys that are known and well formed. A null is as good as left out."""
    _refuse_unknown_keys(definition, entry, f"`{entry.name}`", source, LAYER_KEYS)
    if source.get("type") is None and not entry.broken:
        definition.complain(entry, "missing_key", f"`{entry.name}` needs a `type`, such as `Linear`.")
    given = {}
    for key, (test, wanted) in LAYER_KEYS.items():
        if (value := source.get(key)) is not None and test(value):
            given[key] = value
        elif value is not None:
            definition.complain(
                entry, "bad_value", f"`{key}` of `{entry.name}` must be {wanted}, not {show_value(value)}."
            )
    return given


def _refuse_unknown_keys(
    definition: Definition, entry: Entry | None, subject: str, source: dict[str, Any], known: Collection[str]
) -> None:
    for key in source:
        if key not in known:
            definition.complain(
                entry,
                "unknown_key",
                f"{subject} has no key `{key[:60]}`. {suggest(key, known)}",
                key,
                [other for other in known if other not in source],
            )


def as_link(text: str) -> Link:
    layer, _, output = text.partition(":")
    return Link(layer, int(output or 0))
