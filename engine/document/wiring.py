"""Checks a definition's links, and finds the order in which its layers run."""

import graphlib
import heapq

from engine.document.syntax import Definition, Entry
from engine.errors import suggest


def running_order(definition: Definition) -> list[Entry]:
    """The written order, as far as the links allow. Layers with a faulty link are marked broken."""
    entries = definition.entries
    for entry in entries.values():
        for link in entry.inputs:
            if link.layer not in entries:
                hint = suggest(link.layer, [name for name in entries if name != entry.name])
                message = f"`{entry.name}` reads from `{link.layer}`, but there is no such layer. {hint}"
                definition.complain(entry, "unknown_input", message)
    for link in definition.outputs:
        if link.layer not in entries:
            message = (
                f"`outputs` names `{link.layer}`, but there is no such layer. {suggest(link.layer, entries)}"
            )
            definition.complain(None, "unknown_input", message)

    sorter = _without_cycles(definition)
    place = {name: number for number, name in enumerate(entries)}
    ready: list[tuple[int, str]] = []
    order = []
    while sorter.is_active():
        for name in sorter.get_ready():
            heapq.heappush(ready, (place[name], name))
        _, name = heapq.heappop(ready)
        order.append(entries[name])
        sorter.done(name)
    return order


def _without_cycles(definition: Definition) -> "graphlib.TopologicalSorter[str]":
    entries = definition.entries
    sources = {
        name: [link.layer for link in e.inputs if link.layer in entries] for name, e in entries.items()
    }
    while True:
        sorter = graphlib.TopologicalSorter(sources)
        try:
            sorter.prepare()
        except graphlib.CycleError as error:
            cycle: list[str] = error.args[1]
            loop = " → ".join(f"`{name}`" for name in cycle)
            definition.complain(
                entries[cycle[0]], "cycle", f"{loop} is a loop. Remove one of its connections."
            )
            for name in cycle:
                sources[name], entries[name].broken = [], True
        else:
            return sorter


def outputs_fed(definition: Definition, order: list[Entry]) -> dict[str, set[str]]:
    """For each layer, the names of the outputs that it has a path to."""
    fed: dict[str, set[str]] = {name: set() for name in definition.entries}
    for link in definition.outputs:
        fed.setdefault(link.layer, set()).add(str(link))
    for entry in reversed(order):
        for link in entry.inputs:
            fed.setdefault(link.layer, set()).update(fed[entry.name])
    return fed
