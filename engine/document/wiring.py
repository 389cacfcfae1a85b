"""Checks a definition's links, and finds the order in which its layers run."""

import graphlib

from engine.document.report import Problem, Site
from engine.document.syntax import INPUTLESS_TYPES, Definition, Entry
from engine.errors import nearest, suggest
from engine.ordering import stable_order

MAX_FAULTS = 100  # each one costs a search through all the layers


def running_order(definition: Definition) -> list[Entry]:
    """Returns the written order, as far as the links allow. Layers with a faulty link are marked broken."""
    entries = definition.entries
    links = [*definition.outputs, *(link for entry in entries.values() for link in entry.inputs)]
    if sum(link.layer not in entries for link in links) > MAX_FAULTS:
        return _give_up(definition, "links to layers that are not there")
    for entry in entries.values():
        for link in entry.inputs:
            if link.layer not in entries:
                others = [name for name in entries if name != entry.name]
                hint = suggest(link.layer, others)
                message = f"`{entry.name}` reads from `{link.layer}`, but there is no such layer. {hint}"
                definition.complain(entry, "unknown_input", message, link.layer, others)
    for link in definition.outputs:
        if link.layer not in entries:
            message = (
                f"`outputs` names `{link.layer}`, but there is no such layer. {suggest(link.layer, entries)}"
            )
            definition.complain(None, "unknown_input", message)

    _warn_of_unused(definition)

    sources = {
        name: [link.layer for link in e.inputs if link.layer in entries] for name, e in entries.items()
    }
    places = {name: place for place, name in enumerate(entries)}
    if all(places[source] < places[name] for name in sources for source in sources[name]):
        return list(entries.values())
    for _ in range(MAX_FAULTS + 1):
        try:
            return [entries[name] for name in stable_order(sources)]
        except graphlib.CycleError as error:
            cycle: list[str] = error.args[1]
            loop = " → ".join(f"`{name}`" for name in cycle)
            definition.complain(
                entries[cycle[0]], "cycle", f"{loop} is a loop. Remove one of its connections."
            )
            for name in cycle:
                sources[name], entries[name].broken = [], True
    return _give_up(definition, "loops")


def _give_up(definition: Definition, faults: str) -> list[Entry]:
    definition.complain(None, "limit", f"There are more than {MAX_FAULTS} {faults}, so no layer is checked.")
    definition.outputs = []
    for entry in definition.entries.values():
        entry.inputs, entry.broken = [], True
    return list(definition.entries.values())


def layers_before(definition: Definition, *names: str) -> set[str]:
    """Returns these layers and all with a path to them. A faulty link counts as what it most likely means."""
    found, pending = set(), list(names)
    while pending:
        name = pending.pop()
        entry = definition.entries.get(name) or definition.entries.get(
            nearest(name, definition.entries) or ""
        )
        if entry is not None and entry.name not in found:
            found.add(entry.name)
            pending += [link.layer for link in entry.inputs]
            is_cut_off = not entry.inputs or any(
                link.layer not in definition.entries for link in entry.inputs
            )
            if is_cut_off and entry.previous and entry.type not in INPUTLESS_TYPES:
                pending.append(entry.previous)
    return found


def _warn_of_unused(definition: Definition) -> None:
    """Warns of the last layer of each dead branch, since the layers before it merely follow."""
    if not definition.outputs or any(link.layer not in definition.entries for link in definition.outputs):
        return
    used = layers_before(definition, *(link.layer for link in definition.outputs), *definition.other_ends)
    read = {link.layer for entry in definition.entries.values() for link in entry.inputs}
    for name, entry in definition.entries.items():
        if (
            name not in used
            and name not in read
            and not entry.broken
            and (entry.inputs or entry.type in INPUTLESS_TYPES)
        ):
            end = "LossTerm" if entry.for_loss else "output"
            message = f"`{name}` reaches no {end}, so it has no effect. Connect it, or remove it."
            definition.problems.append(Problem(name, "unused_layer", message, Site(entry.pointer), "warning"))


def dead_branch(entry: Entry) -> list[Entry]:
    """Returns a layer that reaches no output, and all that feed nothing but it, in their written order."""
    definition = entry.home
    read = {link.layer for other in definition.entries.values() for link in other.inputs}
    ends = {link.layer for link in definition.outputs} | (definition.entries.keys() - read - {entry.name})
    dead = layers_before(definition, entry.name) - layers_before(definition, *ends)
    return [other for name, other in definition.entries.items() if name in dead]
