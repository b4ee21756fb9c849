"""Find one item among the many of a reply, now and in a later reply. No I/O."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from stateguard_adapters.mcp.state.fields import key_token, step, token
from stateguard_adapters.mcp.state.names import key_name

Path = tuple[str, ...]


class Locator(NamedTuple):
    """Where an item is: the object at `path` with these `keys`, or its entry `entry`. The default is everything.

    It holds tokens, never values. Lists are passed through, so an item may move within and between them.
    """

    path: Path = ()
    keys: tuple[tuple[str, str], ...] = ()
    entry: str = ""

    def find(self, value: Any) -> list[Any]:
        """The items of a reply that are this one: none, one or, where a key is not unique, several."""
        if self == WHOLE:
            return [value]
        found = list(_at(value, self.path))
        if self.entry:
            return [inner for item in found for key, inner in item.items() if key_token(key) == self.entry]
        return [item for item in found if all(holds(item, field, wanted) for field, wanted in self.keys)]


WHOLE = Locator()


def holds(item: dict[str, Any], field: str, wanted: str) -> bool:
    """Whether a field of an item is the leaf with this token."""
    field = field if field in item else step(field)
    return field in item and is_leaf(item[field]) and token(item[field]) == wanted


def is_leaf(value: Any) -> bool:
    return not isinstance(value, (dict, list))


def objects(value: Any, path: Path = ()) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Every object in a value with its path, each before those inside it."""
    if isinstance(value, list):
        for inner in value:
            yield from objects(inner, path)
    elif isinstance(value, dict):
        yield path, value
        for key, inner in value.items():
            if not is_leaf(inner):
                yield from objects(inner, (*path, step(key)))


def named_in(value: Any, also: Collection[str] = ()) -> set[str]:
    """The tokens by which a write could name something in a reply. `also` lists more fields that are keys."""
    keys: set[str] = set()
    found: set[str] = set()
    for _, item in objects(value):
        keys.update(item)
        found.update(
            token(leaf) for field, leaf in item.items() if is_leaf(leaf) and (key_name(field) or field in also)
        )
    return found | set(map(key_token, keys))


def _at(value: Any, path: Path) -> Iterator[dict[str, Any]]:
    if isinstance(value, list):
        for inner in value:
            yield from _at(inner, path)
    elif isinstance(value, dict) and not path:
        yield value
    elif isinstance(value, dict):
        for key, inner in value.items():
            if not is_leaf(inner) and step(key) == path[0]:
                yield from _at(inner, path[1:])
