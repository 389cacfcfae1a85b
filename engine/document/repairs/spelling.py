"""Proposes repairs that need only the text of the document."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from engine.document import edits
from engine.document.report import Fix, Site
from engine.document.syntax import Entry, as_link
from engine.document.wiring import dead_branch
from engine.errors import nearest
from engine.fields import schema_of
from engine.layers.network import Link
from engine.layers.standard import LAYER_TYPES


def _near(site: Site) -> str | None:
    return nearest(site.word or "", site.known)


def unknown_type(site: Site, entry: Entry | None) -> Iterator[Fix]:
    if meant := _near(site):
        yield Fix(f"Change the type to {meant}", edits.put(f"{site.pointer}/type", meant))


def unknown_key(site: Site, entry: Entry | None) -> Iterator[Fix]:
    word = site.word or ""
    holder = f"{site.pointer}/config" if entry and word in entry.config else site.pointer
    path = edits.pointer_to(holder, word)
    if meant := _near(site):
        yield Fix(
            f"Rename `{word}` to `{meant}`",
            [{"op": "move", "from": path, "path": edits.pointer_to(holder, meant)}],
        )
    yield Fix(f"Remove `{word}`", [{"op": "remove", "path": path}])


def unknown_input(site: Site, entry: Entry | None) -> Iterator[Fix]:
    if entry is None:
        return
    is_output = ":" in (site.word or "")
    for meant in filter(None, dict.fromkeys([*site.known] if is_output else [_near(site), entry.previous])):
        links = [
            (as_link(meant) if is_output else link._replace(layer=meant))
            if site.word in (link.layer, str(link))
            else link
            for link in entry.inputs
        ]
        yield Fix(f"Read from `{meant}`", edits.connect(entry, links))


def unknown_arg(site: Site, entry: Entry | None) -> Iterator[Fix]:
    def respelt(value: Any) -> Any:
        if isinstance(value, list):
            return [respelt(item) for item in value]
        return re.sub(rf"\${site.word}\b", f"${meant}", value) if isinstance(value, str) else value

    if entry is not None and (meant := _near(site)):
        patch = edits.configure(
            entry, {key: respelt(value) for key, value in entry.config.items() if value is not None}
        )
        repeat = edits.put(f"{entry.pointer}/repeat", respelt(entry.repeat)) if entry.repeat else []
        yield Fix(f"Use `${meant}`", patch + repeat)


def duplicate_name(site: Site, entry: Entry | None) -> Iterator[Fix]:
    if entry is not None:
        name = edits.free_name(entry.home, site.word or "layer")
        yield Fix(f"Rename the later one to `{name}`", edits.put(f"{entry.pointer}/name", name))


def usual_value(site: Site, entry: Entry | None) -> Iterator[Fix]:
    kind = LAYER_TYPES.get(entry.type) if entry else None
    setting = schema_of(kind)["properties"].get(site.word) if kind else None
    if entry is None or setting is None or site.word is None:
        return
    if site.word in entry.config and "default" in setting:
        yield Fix(f"Use the default for `{site.word}`", edits.configure(entry, {site.word: None}))
    for value in setting.get("examples", ()):
        yield Fix(f"Set `{site.word}` to {value}", edits.configure(entry, {site.word: value}))


def unconnected(site: Site, entry: Entry | None) -> Iterator[Fix]:
    if entry is not None and entry.previous is not None:
        yield Fix(f"Read from `{entry.previous}`", edits.connect(entry, [Link(entry.previous)]))


def input_mismatch(site: Site, entry: Entry | None) -> Iterator[Fix]:
    if entry is not None:
        yield Fix("Take the shape that it is given", edits.configure(entry, {"shape": None}))


def unused_layer(site: Site, entry: Entry | None) -> Iterator[Fix]:
    if entry is not None and (dead := dead_branch(entry)):
        names = (
            " and ".join(f"`{one.name}`" for one in dead)
            if len(dead) < 4
            else f"its branch of {len(dead)} layers"
        )
        yield Fix(
            f"Remove {names}",
            [{"op": "remove", "path": one.pointer} for one in reversed(dead)],
            removes_layer=True,
        )


def remove_layer(site: Site, entry: Entry | None) -> Iterator[Fix]:
    if entry is not None:
        yield Fix(f"Remove `{entry.name}`", edits.remove(entry), removes_layer=True)


REPAIRS: dict[str, Callable[[Site, Entry | None], Iterator[Fix]]] = {
    **{
        repair.__name__: repair
        for repair in (
            unknown_type,
            unknown_key,
            unknown_input,
            unknown_arg,
            duplicate_name,
            unconnected,
            unused_layer,
            input_mismatch,
        )
    },
    **dict.fromkeys(("missing_key", "bad_value"), usual_value),
    **dict.fromkeys(("softmax_of_one", "squashed_logits", "bounded_output"), remove_layer),
}
