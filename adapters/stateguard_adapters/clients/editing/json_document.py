"""Edit JSON, with or without comments, and leave every other character as it was."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from stateguard import Misuse
from stateguard.adapter import visible
from stateguard_adapters.clients.editing.document import KeyPath, Spelled, dotted
from stateguard_adapters.clients.editing.json_syntax import line_at, parse
from stateguard_adapters.clients.editing.tree import Container, Item, Node, Style, indent_of, put, spell, take

_LINE_BREAK = re.compile(r"\r\n?|\n")
_SURROGATE = re.compile("[\ud800-\udfff]")


class JsonDocument:
    """A path is a tuple of keys and indexes. Removing what was added gives back the original text.

    A text that holds no value counts as `{}`, which stays once something was added. A key that stands twice is
    refused when it is read or edited, since programs disagree on which one counts. `source` names the text in errors.
    """

    def __init__(self, text: str, source: str = "JSON") -> None:
        self._original = text
        self._source = source
        self._before, root, self._after = parse(text, source)
        self._was_empty = root is None
        self._root: Node = Container("{") if root is None else root
        self._style = _style(text, self._root)

    @property
    def text(self) -> str:
        """The document as it is now."""
        if not self._was_empty:
            return self._before + spell(self._root) + self._after
        if self._root == Container("{"):
            return self._original
        newline = self._style.newline
        closed = not self._before or self._before.endswith("\n")
        return self._original + ("" if closed else newline) + spell(self._root) + newline

    def get(self, path: KeyPath = (), default: Any = None) -> Any:
        """A copy of the value at a path, as plain data."""
        node = self._find(path)
        return default if node is None else self._data(node)

    def keys(self, path: KeyPath = ()) -> list[str]:
        """The keys of the object at a path, if there is one, without reading its values."""
        node = self._find(path)
        return [item.key for item in node.items if item.key is not None] if isinstance(node, Container) else []

    def spelled(self, path: KeyPath) -> Spelled:
        """The value at a path as it is written, to be put somewhere else unchanged."""
        parent, index = self._existing(path)
        return Spelled(spell(parent.items[index].value))

    def set(self, path: KeyPath, value: object) -> None:
        """Replace the value at a path, or add it as `insert` does."""
        if self._find(path) is None:
            self.insert(path, value)
            return
        parent, index = self._existing(path)
        item = parent.items[index]
        item.value = self._node(value, indent_of(item.lead))

    def insert(self, path: KeyPath, value: object, *, position: int | None = None) -> None:
        """Add an element before an index, or a new key at `position` or the end. Missing parents are created."""
        above, step = path[:-1], path[-1]
        parent = self._find(above)
        if parent is None:
            self.insert(above, {step: value} if isinstance(step, str) else [value])
            return
        if not isinstance(parent, Container) or (parent.opener == "{") != isinstance(step, str):
            raise self._error(f"{dotted(above)} should be {'an object' if isinstance(step, str) else 'an array'}")
        item = Item("", "null")
        if isinstance(step, int):
            index = min(step, len(parent.items))
        elif self._index(parent, step) is None:
            index = len(parent.items) if position is None else min(position, len(parent.items))
            item.key, item.key_text, item.colon = step, _scalar(step), ":" + self._style.space
        else:
            raise self._error(f"{dotted(path)} exists already")
        outer, starts_line = self._line_of(above)
        put(parent, index, item, self._style, outer, starts_line and (isinstance(step, str) or _nests(value)))
        item.value = self._node(value, indent_of(item.lead))

    def append(self, path: KeyPath, value: object) -> None:
        """Add an element at the end of the array at a path, creating the array if need be."""
        array = self._find(path)
        self.insert((*path, len(array.items) if isinstance(array, Container) else 0), value)

    def remove(self, path: KeyPath) -> None:
        """Remove a key or an element. Comments around it stay."""
        take(*self._existing(path))

    def rename(self, path: KeyPath, key: str) -> None:
        """Give a value another key, where it stands."""
        parent, index = self._existing(path)
        if self._index(parent, key) is not None:
            raise self._error(f"{dotted((*path[:-1], key))} exists already")
        parent.items[index].key, parent.items[index].key_text = key, _scalar(key)
        parent.keys_changed()

    def checkpoint(self, path: KeyPath) -> Callable[[], None]:
        """A function that takes back whatever is done to the value at a path from now on."""
        return partial(self.set, path, self.spelled(path))

    def _find(self, path: KeyPath) -> Node | None:
        node = self._root
        for step in path:
            if not isinstance(node, Container) or (index := self._index(node, step)) is None:
                return None
            node = node.items[index].value
        return node

    def _existing(self, path: KeyPath) -> tuple[Container, int]:
        parent = self._find(path[:-1])
        if not path or not isinstance(parent, Container) or (index := self._index(parent, path[-1])) is None:
            raise self._error(f"there is no key or element at {dotted(path)}")
        return parent, index

    def _index(self, container: Container, step: str | int) -> int | None:
        if isinstance(step, int):
            return step if container.opener == "[" and 0 <= step < len(container.items) else None
        found = container.places_of(step)
        if len(found) > 1:
            raise self._repeated(container.items[found[1]])
        return found[0] if found else None

    def _line_of(self, path: KeyPath) -> tuple[str, bool]:
        """The indentation of the line that a value starts on, and whether its item is the first thing there."""
        for length in range(len(path), 0, -1):
            parent, index = self._existing(path[:length])
            for earlier in range(index, -1, -1):
                if (indent := indent_of(parent.items[earlier].lead)) is not None:
                    return indent, (length, earlier) == (len(path), index)
        return "", not path

    def _data(self, node: Node) -> Any:
        if isinstance(node, str):
            try:
                return json.loads(node)
            except ValueError:  # more digits than `int` takes
                return float(node)
        if node.opener == "[":
            return [self._data(item.value) for item in node.items]
        members = {}
        for item in node.items:
            if item.key in members:
                raise self._repeated(item)
            members[item.key] = self._data(item.value)
        return members

    def _node(self, value: object, indent: str | None) -> Node:
        node = parse(_write(value, self._style, indent), "the new value")[1]
        if node is None:
            raise self._error("the new value is empty")
        return node

    def _repeated(self, item: Item) -> Misuse:
        line = line_at(self._original, item.offset)
        return self._error(f"line {line}: the key {item.key_text} stands twice in one object; remove one")

    def _error(self, cause: str) -> Misuse:
        return Misuse(f"{self._source}: {visible(cause)}")


def _style(text: str, root: Node) -> Style:
    items = root.items if isinstance(root, Container) else []
    unit = next(filter(None, (indent_of(item.lead) for item in items)), "  ")
    packed = bool(items) and items[0].colon == ":"
    line_break = _LINE_BREAK.search(text)
    return Style(line_break[0] if line_break else "\n", unit, "" if packed else " ")


def _nests(value: object) -> bool:
    return isinstance(value, Mapping | list | tuple)


def _scalar(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False, allow_nan=False)
    return _SURROGATE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def _write(value: object, style: Style, indent: str | None) -> str:
    """Spell a value over lines from `indent` on, or on one line if that is None. A flat array takes one line."""
    if isinstance(value, Spelled):
        return value.text
    inner = None if indent is None else indent + style.unit
    if isinstance(value, Mapping):
        brackets = "{}"
        parts = [f"{_scalar(key)}:{style.space}{_write(item, style, inner)}" for key, item in value.items()]
    elif isinstance(value, list | tuple):
        brackets, inner = "[]", inner if any(map(_nests, value)) else None
        parts = [_write(item, style, inner) for item in value]
    else:
        return _scalar(value)
    if inner is None or not parts:
        return brackets[0] + f",{style.space}".join(parts) + brackets[1]
    lines = ",".join(style.newline + inner + part for part in parts)
    return f"{brackets[0]}{lines}{style.newline}{indent}{brackets[1]}"
