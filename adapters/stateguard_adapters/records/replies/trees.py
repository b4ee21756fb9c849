"""Decoded replies: the ways through one, and what identifies an object in it."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase
from typing import Any

from stateguard_adapters.records.names import kinds_of, last_word, names_a_key, names_an_id
from stateguard_adapters.records.replies.decoding import ITEMS, KEYS, PLACE, RAW, TEXT
from stateguard_adapters.records.values import is_empty, is_leaf, leaves, spelled

#: The way to one value of a tree: keys and positions. The position is -1 on the side that lacks a row.
At = tuple[str | int, ...]
Path = tuple[str, ...]

#: What a decoder adds to find things by. They repeat what other fields say.
AIDS = (KEYS, PLACE, RAW)


def fields_of(value: Any, path: Path = ()) -> dict[Path, list[Any]]:
    """The values of each field that has any."""
    found: dict[Path, list[Any]] = {}
    for way, leaf in leaves(value, path):
        if not is_empty(leaf) and not (way and way[-1] in AIDS):
            found.setdefault(tuple(step for step in way if step != ITEMS), []).append(leaf)
    return found


def paths_of(value: Any) -> set[Path]:
    """The fields of a value, empty ones too. Of a long list, the first few elements stand for all."""
    if isinstance(value, dict) and value:
        named = (name for name in value if name not in AIDS)
        return {path if name == ITEMS else (name, *path) for name in named for path in paths_of(value[name])}
    return {path for row in value[:20] for path in paths_of(row)} if isinstance(value, list) and value else {()}


def text_of(value: Any) -> str:
    """All that a value says, one leaf to a line."""
    if is_leaf(value):
        return "" if value is None else spelled(value)
    return "\n".join(
        spelled(leaf) for path, leaf in leaves(value) if leaf is not None and not (path and path[-1] in AIDS)
    )


def value_at(tree: Any, at: At) -> Any:
    for step in at:
        tree = tree[step]
    return tree


def way_to(tree: Any, at: At) -> Iterator[tuple[At, Any]]:
    """Each value from the top of a tree down to a place, as far as the tree has them."""
    yield (), tree
    for depth, step in enumerate(at, 1):
        is_a_row = isinstance(tree, list) and isinstance(step, int) and 0 <= step < len(tree)
        if not (is_a_row or (isinstance(tree, dict) and step in tree)):
            return
        tree = tree[step]
        yield at[:depth], tree


def objects(value: Any, at: At = ()) -> Iterator[tuple[At, dict[str, Any]]]:
    """Every object of a tree, each before those inside it."""
    if isinstance(value, dict):
        yield at, value
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for step, inner in children:
        if isinstance(inner, (dict, list)):
            yield from objects(inner, (*at, step))


def own_keys(item: dict[str, Any]) -> dict[str, Any]:
    """The fields that identify an object itself, ids first. Beside an `id`, `author_id` identifies something else."""
    found: dict[str, Any] = {}
    for name, value in item.items():
        if isinstance(value, dict):
            if is_metadata(name):
                found |= own_keys(value)
            elif len(value) == 1 and names_an_id(name) and is_leaf(inner := next(iter(value.values()))):
                found[name] = inner  # as in {"_id": {"$oid": "..."}}
        elif type(value) in (str, int) and value != "" and names_a_key(name):
            found[name] = value
    ids = [name for name in found if names_an_id(name)]
    own_ids = [name for name in ids if not kinds_of(name)] or ids[:1]
    labels = [name for name in found if name not in ids]
    own_labels = [name for name in labels if not kinds_of(name)] or ([] if own_ids else labels[:1])
    return {name: found[name] for name in (*own_ids, *own_labels)}


def has_an_id(value: Any) -> bool:
    """Whether a value is an object with an id of its own."""
    return isinstance(value, dict) and any(map(names_an_id, own_keys(value)))


def text_keys(item: dict[str, Any]) -> list[str]:
    """What could be the key of a line of text. Data may have a field of that name, with anything in it."""
    return [key for key in keys if isinstance(key, str)] if isinstance(keys := item.get(KEYS), list) else []


def is_metadata(name: str) -> bool:
    """Whether an object under this name holds the keys of what it stands in."""
    return last_word(name) in ("metadata", "meta")


def identity(row: Any) -> str | None:
    """What a row is known by from one reply to the next."""
    if not isinstance(row, dict):
        return None
    if "id" in row and is_leaf(row["id"]):  # the usual case, without a look at every field
        return spelled(row["id"])
    if len(row) == 1 and isinstance(inner := next(iter(row.values())), dict):  # as in {"Bug": {"id": 7}}
        return identity(inner)
    return next(map(spelled, own_keys(row).values()), None)


def steps(pattern: str) -> Path:
    """The keys along a path of a rule, such as `rows[].price`."""
    return tuple(filter(None, pattern.replace("[]", "").split(".")))


def covers(patterns: Collection[str], path: Path, within: Path = ()) -> bool:
    """Whether a pattern names this field or one above it, counted from the item or from the top of the reply."""
    return any(
        len(wanted) <= len(full) and all(map(fnmatchcase, full, wanted))
        for wanted in map(steps, patterns)
        for full in (path or (TEXT,), within + path)
    )
