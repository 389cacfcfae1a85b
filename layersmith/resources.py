"""Declares what all stored things have in common, and their lists."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar
from urllib.parse import quote

from layersmith.connection import Connection, Json
from layersmith.errors import LayersmithError

UNFINISHED = ("queued", "running")

_FIRST_POLL_SECONDS, _LAST_POLL_SECONDS = 0.01, 0.2
_PAGE_SIZE = 1000


class Resource:
    """Holds the server's latest reply about one stored thing. Each field of `json` is an attribute too."""

    _ROUTE: ClassVar[str]
    _PAGE_ROUTE: ClassVar[str]
    _SHOWN: ClassVar[tuple[str, ...]]

    id: int
    created_at: str

    def __init__(self, connection: Connection, json: Json) -> None:
        self._connection, self.json = connection, json

    if not TYPE_CHECKING:  # A type checker should still find a misspelt attribute.

        def __getattr__(self, name: str) -> Any:
            if name not in vars(self).get("json", ()):
                raise AttributeError(f"A {type(self).__name__} has no `{name}`.", name=name, obj=self)
            return self.json[name]

        def __setattr__(self, name: str, value: Any) -> None:
            if name in vars(self).get("json", ()) and not hasattr(type(self), name):
                raise AttributeError(f"The `{name}` of a {type(self).__name__} cannot be set.")
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.json]

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other.url == self.url

    def __hash__(self) -> int:
        return hash((self._ROUTE, self.id))

    def __repr__(self) -> str:
        fields = (f"{name}={self.json[name]!r}" for name in ("id", *self._SHOWN))
        return f"{type(self).__name__}({', '.join(fields)})"

    @property
    def url(self) -> str:
        """Returns the address of its view in the page."""
        return f"{self._connection.url}/#{self._PAGE_ROUTE}/{self.id}"

    def refresh(self) -> Self:
        self.json = self._connection.get(self._path)
        return self

    def delete(self) -> None:
        self._connection.request("DELETE", self._path)

    @property
    def _path(self) -> str:
        return f"{self._ROUTE}/{self.id}"

    def _while(self, *statuses: str) -> Iterator[None]:
        """Yields, and then refreshes, for as long as it has one of these statuses."""
        for _ in polls():
            if self.json["status"] not in statuses:
                return
            yield
            self.refresh()


def polls() -> Iterator[None]:
    """Yields without end, quickly at first so that short work is not kept waiting."""
    seconds = _FIRST_POLL_SECONDS
    while True:
        yield
        time.sleep(seconds)
        seconds = min(seconds * 1.3, _LAST_POLL_SECONDS)


@contextmanager
def deleted_if_refused() -> Iterator[list[Resource]]:
    """Yields a list for what is stored only for one request, and deletes that if the server refuses."""
    made: list[Resource] = []
    try:
        yield made
    except LayersmithError as refusal:
        for each in reversed(made) if refusal.status else ():
            with suppress(LayersmithError):
                each.delete()
        raise


def items_of(connection: Connection, route: str, **filters: Any) -> list[Json]:
    """Returns every page of a list."""
    items: list[Json] = []
    while True:
        page = connection.get(route, **filters, limit=_PAGE_SIZE, offset=len(items))
        items += page["items"]
        if len(items) >= page["total"]:
            return items


Stored = TypeVar("Stored", bound=Resource)


class Collection(Generic[Stored]):
    """Lists the stored things of one kind, newest first, and opens one by its id or its name.

    `bench.jobs(status="running")` takes the filters of the list's route, and `bench.jobs[12]` opens one.
    """

    def __init__(self, connection: Connection, kind: type[Stored]) -> None:
        self._connection, self._kind = connection, kind

    def __call__(self, **filters: Any) -> list[Stored]:
        items = items_of(self._connection, self._kind._ROUTE, **filters)
        # One that is made between two pages moves another into the next.
        return [self._kind(self._connection, each) for each in {each["id"]: each for each in items}.values()]

    def __getitem__(self, key: int | str) -> Stored:
        """Returns the one with this id, or the newest with this name."""
        route = self._kind._ROUTE
        if not isinstance(key, str) or route == "/checkpoints":  # Only their names are unique.
            return self._kind(self._connection, self._connection.get(f"{route}/{quote(str(key), safe='')}"))
        if found := self.named(key):
            return found
        raise KeyError(f"No {self._kind.__name__.lower()} is called `{key}`.")

    def named(self, name: str) -> Stored | None:
        return next((each for each in self() if each.json.get("name") == name), None)

    def __contains__(self, key: object) -> bool:
        """Returns whether this is a stored one, or the id or the name of one."""
        return key is not None and any(key in (each, each.id, each.json.get("name")) for each in self())

    def __iter__(self) -> Iterator[Stored]:
        return iter(self())

    def __len__(self) -> int:
        return int(self._connection.get(self._kind._ROUTE, limit=0)["total"])

    def __repr__(self) -> str:
        return "[" + ",\n ".join(map(repr, self)) + "]"
