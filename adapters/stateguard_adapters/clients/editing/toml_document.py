"""Edit TOML by splicing its text, so that nothing is reordered and a key can be renamed where it stands.

`unwrap` must give the original bytes back, and tomlkit cannot rename a key in place.
"""

from __future__ import annotations

import contextlib
import copy
import json
import re
from collections.abc import Callable, Iterable, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

from stateguard import Misuse
from stateguard.adapter import parse_toml, visible
from stateguard_adapters.clients.editing.document import KeyPath, Spelled, dotted
from stateguard_adapters.clients.editing.toml_syntax import Outline, Span
from stateguard_adapters.clients.editing.tree import Item, Style, put, spell, take

Splice = tuple[int, int, str]

_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")
_REST_OF_LINE = re.compile(r"[^\r\n]*")


class _Piece(NamedTuple):
    """A stretch of the text that is valid TOML by itself."""

    text: str
    data: dict[str, Any]
    outline: Outline

    @classmethod
    def of(cls, text: str, source: str) -> _Piece:
        return cls(text, parse_toml(text, source), Outline(text))


class TomlDocument:
    """The edits of `JsonDocument`, for TOML. `tomllib` checks the result of each, and a bad one changes nothing.

    So that this does not parse the whole text each time, edits work on the one piece of it that holds their server.
    """

    def __init__(self, text: str, source: str = "TOML") -> None:
        self._source = source
        self._style = Style("\r\n" if text.partition("\n")[0].endswith("\r") else "\n", "  ", " ")
        self._pieces, self._current = [_Piece.of(text, source)], 0
        #: The piece that holds each table of the second level. Empty while the text is in one piece.
        self._places: dict[KeyPath, int] = {}

    @property
    def text(self) -> str:
        """The document as it is now."""
        return "".join(piece.text for piece in self._pieces)

    def get(self, path: KeyPath = (), default: Any = None) -> Any:
        """A copy of the value at a path, as plain data."""
        self._turn_to(path)
        value: Any = self._pieces[self._current].data
        for step in path:
            children = dict(enumerate(value)) if isinstance(value, list) else value
            if not isinstance(children, dict) or step not in children:
                return default
            value = children[step]
        return copy.deepcopy(value)

    def keys(self, path: KeyPath = ()) -> list[str]:
        """The keys of the table at a path, if there is one."""
        return list(table) if isinstance(table := self.get(path), dict) else []

    def spelled(self, path: KeyPath) -> Spelled:
        """The value at a path as it is written, to be put somewhere else unchanged."""
        self._turn_to(path)
        span = self._value(path)
        return Spelled(self._text[span.start : span.end])

    def set(self, path: KeyPath, value: object) -> None:
        """Replace the value at a path, or add it as `insert` does."""
        if self.get(path) is None:
            self.insert(path, value)
        else:
            span = self._value(path)
            self._splice([(span.start, span.end, _write(value))])

    def insert(self, path: KeyPath, value: object) -> None:
        """Add a new key after the others of its table, or an element before an index."""
        above, step = path[:-1], path[-1]
        if self.get(above) is None:
            self.insert(above, {step: value} if isinstance(step, str) else [value])
        elif above in self._outline.brackets:
            container = copy.deepcopy(self._outline.brackets[above].container)
            item, index = Item("", _write(value)), len(container.items)
            if isinstance(step, str):
                item.key_text, item.colon = _key(step), " = "
            else:
                index = min(step, index)
            put(container, index, item, self._style, "", spread=False)
            self.set(above, Spelled(spell(container)))
        else:
            end, prefix = self._next_line_in(above)
            self._splice([(end, end, f"{self._style.newline}{prefix}{_key(str(step))} = {_write(value)}")])

    def remove(self, path: KeyPath) -> None:
        """Remove a key, a table or an element. Comments around it stay."""
        self._turn_to(path[:-1])
        if (around := self._outline.brackets.get(path[:-1])) and path in around.paths:
            container = copy.deepcopy(around.container)
            take(container, around.paths.index(path))
            self.set(path[:-1], Spelled(spell(container)))
        elif statements := self._statements_of(path):
            self._splice(self._without(statement) for statement in statements)
        else:
            raise self._unsupported(path)

    def rename(self, path: KeyPath, key: str) -> None:
        """Give a value another key, in the quotes that the old one had."""
        self._turn_to(path[:-1])
        spans = [span for span in self._outline.keys if span.path == path]
        self._splice((span.start, span.end, _key(key, like=self._text[span.start])) for span in spans)

    def hide(self, path: KeyPath) -> None:
        """Turn a key into a comment, for `reveal` to bring back. Inside an inline table it can only be removed."""
        self._turn_to(path[:-1])
        if not (statements := self._statements_of(path)):
            self.remove(path)
            return
        mark = _hidden_mark(path)
        self._splice((s.start, s.end, mark + self._text[s.start : s.end]) for s in statements)

    def reveal(self, path: KeyPath, value: object) -> None:
        """Bring back a hidden key if its comment is still there and holds `value`. Otherwise add it anew."""
        self._turn_to(path[:-1])
        if self.text.count(_hidden_mark(path)) > self._text.count(_hidden_mark(path)):
            self._turn_to(())
        hide_again = self.checkpoint(path)
        with contextlib.suppress(Misuse):
            self._load(self._text.replace(_hidden_mark(path), ""))
        if self.get(path) != value:
            hide_again()
            self.insert(path, value)

    def checkpoint(self, path: KeyPath) -> Callable[[], None]:
        """A function that takes back every edit from now on."""
        saved = self._pieces[:], self._current, self._places

        def restore() -> None:
            self._pieces, self._current, self._places = saved

        return restore

    @property
    def _text(self) -> str:
        return self._pieces[self._current].text

    @property
    def _outline(self) -> Outline:
        return self._pieces[self._current].outline

    def _turn_to(self, path: KeyPath) -> None:
        """Make the piece that holds all of a path the current one. That may have to be the whole text."""
        if len(path) >= 2 and not self._places:
            self._cut()
        if path[:2] not in self._places:
            if len(self._pieces) > 1:
                self._pieces = [_Piece.of(self.text, self._source)]
            self._places = {}
        self._current = self._places.get(path[:2], 0)

    def _cut(self) -> None:
        (whole,) = self._pieces
        cuts = [0, *whole.outline.cuts(), len(whole.text)]
        self._pieces = [_Piece.of(whole.text[start:end], self._source) for start, end in pairwise(cuts)]
        self._places = {
            (name, key): index
            for index, piece in enumerate(self._pieces)
            for name, table in piece.data.items()
            if isinstance(whole.data[name], dict)
            for key in table
        }

    def _load(self, text: str) -> None:
        self._pieces[self._current] = _Piece.of(text, self._source)

    def _splice(self, splices: Iterable[Splice]) -> None:
        text = self._text
        for start, end, new in sorted(splices, reverse=True):
            text = text[:start] + new + text[end:]
        self._load(text)

    def _value(self, path: KeyPath) -> Span:
        if path not in self._outline.values:
            raise self._unsupported(path)
        return self._outline.values[path]

    def _statements_of(self, path: KeyPath) -> list[Span]:
        return [statement for statement in self._outline.statements if statement.path[: len(path)] == path]

    def _next_line_in(self, table: KeyPath) -> tuple[int, str]:
        """Where a table's last line ends, and what starts another: the indentation and any dotted prefix."""
        for statement in reversed(self._statements_of(table)):
            if statement.path == table:
                return self._line_end(statement), self._text[self._line_start(statement) : statement.start]
            if statement.path[:-1] == table and statement.path in self._outline.values:
                key = next(span for span in self._outline.keys if span.path == statement.path)
                return self._line_end(statement), self._text[self._line_start(statement) : key.start]
        raise self._unsupported(table)

    def _without(self, statement: Span) -> Splice:
        start, end = self._line_start(statement), self._line_end(statement)
        if comment := self._text[statement.end : end].lstrip():
            return statement.start, end, comment
        line_break = 2 if self._text.endswith("\r\n", 0, start) else 1
        return max(0, start - line_break), end, ""

    def _line_start(self, span: Span) -> int:
        return self._text.rfind("\n", 0, span.start) + 1

    def _line_end(self, span: Span) -> int:
        match = _REST_OF_LINE.match(self._text, span.end)
        return match.end() if match else span.end

    def _unsupported(self, path: KeyPath) -> Misuse:
        return Misuse(f"{self._source}: {visible(dotted(path))} cannot be edited as it is written; give it a [table]")


def _hidden_mark(path: KeyPath) -> str:
    return f"# wrapped {visible(dotted(path[-2:]))}: "


def _key(name: str, like: str = "") -> str:
    if like == "'" and "'" not in name and name.isprintable():
        return f"'{name}'"
    return name if like != '"' and _BARE_KEY.fullmatch(name) else _write(name)


def _write(value: object) -> str:
    if isinstance(value, Spelled):
        return value.text
    if isinstance(value, Mapping):
        members = ", ".join(f"{_key(key)} = {_write(item)}" for key, item in value.items())
        return f"{{ {members} }}" if members else "{}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_write, value))}]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
