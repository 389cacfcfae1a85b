"""Makes layers of a document's entries: resolves args, and expands blocks and repeats."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from engine.document.args import resolve
from engine.document.binding import Binding
from engine.document.loss_branch import is_placed, mark_loss_branch
from engine.document.report import Problem, Site
from engine.document.syntax import INPUTLESS_TYPES, Definition, Document, Entry
from engine.document.trace_cache import LayerConfig, cached_layer
from engine.document.wiring import layers_before, running_order
from engine.errors import ConfigError, EngineError, show_value, suggest
from engine.fields import config_errors
from engine.layers.layer import Layer, join
from engine.layers.lora import Lora, adapters_in
from engine.layers.network import Chain, Network
from engine.layers.standard import LAYER_TYPES
from engine.limits import LAYERS, NESTING


@dataclass(eq=False)
class Part:
    """A part is an entry at one place in the expanded model."""

    path: str
    type: str
    entry: Entry
    is_real: bool  # else its layers are cached ones, which serve for a report but not in a network
    lora: Lora | None = None  # its own, or else that of the nearest block around it
    layer: Layer | None = None  # None where it could not be made
    layer_config: LayerConfig | None = None  # of a cached layer
    body: "Body | None" = None  # of a block
    copies: list["Part"] = field(default_factory=list)  # of a repeat

    def walk(self) -> list["Part"]:
        inner = self.body.parts.values() if self.body else self.copies
        return [self, *(descendant for part in inner for descendant in part.walk())] if inner else [self]


@dataclass(eq=False)
class Body:
    definition: Definition
    parts: dict[str, Part]
    order: list[Entry]
    network: Network

    @property
    def ports(self) -> list[str]:
        return [name for name, part in self.parts.items() if part.type == "Input"]


class _TooLarge(Exception):
    pass


class Assembler:
    def __init__(self, document: Document, *, is_real: bool) -> None:
        self.document, self.is_real = document, is_real
        self._types = dict.fromkeys([*LAYER_TYPES, *document.blocks])
        self._tied = {entry for one in (document.model, *document.blocks.values()) for entry in _tied(one)}
        self.problems: list[Problem] = []
        self._orders: dict[str, list[Entry]] = {}
        self._made: dict[tuple[str, str, Lora | None], tuple[Layer, LayerConfig]] = {}
        self._said: set[tuple[str, str]] = set()
        self._room, self._deepest = LAYERS.maximum, NESTING.maximum
        self._globals: Mapping[str, Any] = {}

    def assemble(self, args: Mapping[str, Any], binding: Binding) -> Body | None:
        """Returns the expanded model, or None if it is past the limit on layers."""
        model, parts = self.document.model, {}
        self._order(model, "")
        feeding = {
            str(link): layers_before(model, link.layer)
            for link in model.outputs
            if binding.output_shape(str(link))
        }
        try:
            for name, entry in model.entries.items():
                # Where a layer is not wired to the data yet, the answer may be plain all the same.
                outputs = [output for output in feeding if name in feeding[output]] or feeding
                before = layers_before(model, name) if len(binding.vocabularies) > 1 else binding.vocabularies
                choices = {
                    "outputs": {(binding.output_shape(output) or ())[0] for output in outputs},
                    "vocabulary": {size for port, size in binding.vocabularies.items() if port in before},
                }
                self._globals = {
                    **args,
                    **{arg: sizes.pop() for arg, sizes in choices.items() if len(sizes) == 1},
                    **binding.args,
                }
                parts[name] = self._part(entry, name, self._globals, (), is_real=self.is_real)
        except _TooLarge:
            message = LAYERS.passed("With its blocks and repeats expanded, the model is")
            self.problems.append(Problem(None, "limit", message))
            return None
        for block in self.document.blocks.values():
            self._order(block, None)
        return self._body(model, "", parts)

    def _order(self, definition: Definition, path: str | None) -> list[Entry]:
        """Returns a definition's running order, and reports its own problems once, at its first use."""
        if definition.pointer not in self._orders:
            mark_loss_branch(definition, self.document.blocks)
            # A TargetInput takes its shape from an output, so the loss's layers come last.
            order = sorted(running_order(definition), key=lambda entry: entry.for_loss)
            self._orders[definition.pointer] = order
            for problem in definition.problems:
                layer = None if path is None else join(path, problem.layer) if problem.layer else path or None
                self.problems.append(replace(problem, layer=layer))
        return self._orders[definition.pointer]

    def _body(self, definition: Definition, path: str, parts: dict[str, Part]) -> Body:
        for part in parts.values():
            if part.layer is not None and part.entry.share is not None:
                self._share(part, parts)
        order = self._order(definition, path)
        children = {
            name: part.layer for name, part in parts.items() if part.is_real and part.layer is not None
        }
        origins = {entry.name: entry.origin for entry in order if entry.origin is not None}
        wiring = {entry.name: entry.inputs for entry in order if not entry.for_loss}
        loss_wiring = {entry.name: entry.inputs for entry in order if entry.for_loss}
        network = Network(children, wiring, definition.outputs, origins, loss_wiring)
        return Body(definition, parts, order, network)

    def _part(
        self,
        entry: Entry,
        path: str,
        args: Mapping[str, Any],
        within: tuple[str, ...],
        *,
        is_real: bool,
        lora: Lora | None = None,
    ) -> Part:
        owner = entry.home.entries.get(entry.share or "", entry)  # Shared weights have the same adapters.
        part = self._counted(
            Part(path, entry.type, entry, is_real or entry in self._tied, owner.lora or lora)
        )
        if entry.broken:
            return part
        try:
            part.type = self._type(entry, args, within)
            if entry.repeat is None:
                self._make(part, args, within)
            else:
                for number in range(_repeats(part, args)):
                    part.copies.append(
                        self._counted(Part(f"{path}.{number}", part.type, entry, part.is_real, part.lora))
                    )
                    self._make(part.copies[-1], args, within)
                part.layer = Chain(
                    [copy.layer for copy in part.copies if part.is_real and copy.layer is not None]
                )
            _name_parameters(part)
            _check_lora(part)
            if entry.frozen and part.is_real and part.layer is not None:
                part.layer.frozen = True
        except* ConfigError as faults:
            for error in faults.exceptions:
                assert isinstance(error, ConfigError)
                self._complain(part, error)
        return part

    def _counted(self, part: Part) -> Part:
        self._room -= 1
        if self._room < 0:
            raise _TooLarge
        return part

    def _type(self, entry: Entry, args: Mapping[str, Any], within: tuple[str, ...]) -> str:
        name, known = resolve(entry.type, args), self._types.keys()
        if not isinstance(name, str) or name not in known or (name in INPUTLESS_TYPES and entry.type != name):
            message = f"There is no layer type or block {show_value(name)}. {suggest(str(name), known)}"
            raise ConfigError(message, code="unknown_type", key=str(name), known=[*known])
        if entry.type != name and name not in self.document.blocks and is_placed(LAYER_TYPES[name]):
            raise ConfigError(f"An arg cannot make it a {name}. Give that as its `type`.", code="misplaced")
        if name in within:
            raise ConfigError(f"The block `{name}` contains itself.", code="cycle")
        if len(within) > self._deepest:
            raise ConfigError(NESTING.passed("Blocks nest"), code="limit")
        return name

    def _make(self, part: Part, args: Mapping[str, Any], within: tuple[str, ...]) -> None:
        config, errors = {}, []
        for key, value in part.entry.config.items():
            try:
                config[key] = resolve(value, args)
            except ConfigError as error:
                errors.append(error)
        # As text, since 1, 1.0 and True are equal but not alike.
        alike = (part.type, repr(config), part.lora)
        if alike in self._made and not errors and not part.is_real:
            part.layer, part.layer_config = self._made[alike]
            return
        # A block hides a layer type of its name, so that a new type never changes a stored document.
        block = self.document.blocks.get(part.type)
        if block is None:
            errors += config_errors(LAYER_TYPES[part.type], config, part.entry.config.keys() - config.keys())
        else:
            for key in (key for key in part.entry.config if key not in block.args):
                message = f"The block `{part.type}` has no arg `{key[:60]}`. {suggest(key, block.args)}"
                errors.append(
                    ConfigError(message, code="unknown_key", key=key, known=block.args.keys() - config.keys())
                )
        if errors:
            raise ExceptionGroup("settings", errors)
        if block is None:
            layer_config = LayerConfig.of(LAYER_TYPES[part.type], config, part.lora)
            if part.is_real:
                part.layer = layer_config.make()
            else:
                part.layer, part.layer_config = self._made[alike] = cached_layer(layer_config), layer_config
            return
        self._order(block, part.path)
        defaults = {
            key: resolve(value, self._globals) for key, value in block.args.items() if key not in config
        }
        inner = {**self._globals, **defaults, **config}
        parts = {
            name: self._part(
                entry,
                f"{part.path}.{name}",
                inner,
                (*within, part.type),
                is_real=part.is_real,
                lora=part.lora,
            )
            for name, entry in block.entries.items()
        }
        part.body = self._body(block, part.path, parts)
        part.layer = part.body.network

    def _share(self, part: Part, siblings: Mapping[str, Part]) -> None:
        name = part.entry.share or ""
        owner = siblings.get(name)
        try:
            if owner is None or owner is part:
                others = [other for other in siblings if other != part.entry.name]
                raise EngineError(
                    f"There is no other layer {show_value(name)} to share with. {suggest(name, others)}"
                )
            if owner.entry.share is not None:
                raise EngineError(
                    f"`{name}` has no parameters of its own. Share with `{owner.entry.share}` instead."
                )
            if any(inner.layer is None for inner in owner.walk()):
                part.layer = None
                return
            is_tied_head = (part.type, owner.type) == ("Linear", "Embedding")
            if (owner.type != part.type and not is_tied_head) or len(owner.copies) != len(part.copies):
                raise EngineError(
                    f"It can share only with the same type, repeated as often, and `{name}` is not."
                )
            assert part.layer is not None and owner.layer is not None
            part.layer.borrow_states(owner.layer)
        except EngineError as error:
            self._complain(part, ConfigError(str(error), code="bad_share"))

    def _complain(self, part: Part, error: ConfigError) -> None:
        part.layer, part.body, part.copies = None, None, []
        # Every copy of a block would say the same.
        if (part.entry.pointer, str(error)) not in self._said:
            self._said.add((part.entry.pointer, str(error)))
            self.problems.append(
                Problem(
                    part.path,
                    error.code,
                    f"`{part.path}`: {error}",
                    Site(part.entry.pointer, error.key, error.known),
                )
            )


def _tied(definition: Definition) -> list[Entry]:
    """Returns the entries whose parameters are shared or renamed, which a cached layer's cannot be."""
    entries = definition.entries.values()
    owners = {entry.share for entry in entries}
    return [
        entry for entry in entries if entry.share is not None or entry.param_names or entry.name in owners
    ]


def _repeats(part: Part, args: Mapping[str, Any]) -> int:
    count = resolve(part.entry.repeat, args)
    if type(count) is not int or count < 1:
        raise ConfigError(f"`repeat` must be a whole number from 1 up, not {show_value(count)}.")
    if part.type in INPUTLESS_TYPES:
        raise ConfigError(f"{part.type} takes no input, so it cannot be repeated.")
    return count


def _check_lora(part: Part) -> None:
    if part.entry.lora is None or any(inner.layer is None for inner in part.walk()):
        return
    if part.entry.lora != part.lora:
        raise ConfigError(f"It shares its weights, so set LoRA on `{part.entry.share}` instead.")
    if not any(any(adapters_in(inner.layer)) for inner in part.walk() if inner.layer):
        raise ConfigError("LoRA adapts Linear and attention layers, and it has none. Freeze it instead.")


def _name_parameters(part: Part) -> None:
    if not part.entry.param_names or any(inner.layer is None for inner in part.walk()):
        return
    if part.entry.share is not None:
        raise ConfigError("A layer that shares has no names of its own. Name them on the other layer.")
    assert part.layer is not None
    states = part.layer.states_by_path()
    for key, name in part.entry.param_names.items():
        if key not in states:
            raise ConfigError(
                f"It has no parameter `{key[:60]}`. {suggest(key, states)}", code="unknown_parameter"
            )
        states[key].name = name
