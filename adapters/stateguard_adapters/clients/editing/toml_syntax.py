"""Find where each key and value stands in a TOML text that `tomllib` has accepted."""

from __future__ import annotations

import re
import tomllib
from dataclasses import dataclass

from stateguard_adapters.clients.editing.document import KeyPath
from stateguard_adapters.clients.editing.tree import CLOSERS, Container, Item

_BLANKS = re.compile(r"[ \t]*+")
_TRIVIA = re.compile(r"(?:[ \t\r\n]++|#[^\r\n]*+)*+")
_HEADER_MARK = re.compile(r"(?:\[\[?|\]\]?)[ \t]*+")
_EQUALS = re.compile(r"[ \t]*+=[ \t]*+")
_DOT = re.compile(r"[ \t]*+\.[ \t]*+")
_STRING = r""""(?:[^"\\]|\\.)*+"|'[^']*+'"""
_KEY = re.compile(rf"[\w-]++|{_STRING}")
_SCALAR = re.compile(
    r'"""(?:[^\\]|\\.)*?"{3,5}' + r"|'''.*?'{3,5}" + rf"|{_STRING}|[\w:.+-]++(?: [0-9][\w:.+-]*+)?", re.DOTALL
)


@dataclass(frozen=True)
class Span:
    """A stretch of the text, and the path that it stands for."""

    path: KeyPath
    start: int
    end: int


@dataclass(frozen=True)
class Brackets:
    """An array or an inline table, and the path of each of its items."""

    container: Container
    paths: list[KeyPath]


class Outline:
    """Where everything stands in a text.

    `keys` has each part of each dotted key and header. `statements` has each header and each `key = value` line.
    """

    def __init__(self, text: str) -> None:
        self.keys: list[Span] = []
        self.statements: list[Span] = []
        self.values: dict[KeyPath, Span] = {}
        self.brackets: dict[KeyPath, Brackets] = {}
        self._text = text
        self._at = 0
        table: KeyPath = ()
        self._take(_TRIVIA)
        while (start := self._at) < len(text):
            if self._take(_HEADER_MARK):
                path = table = self._key(())
                self._take(_BLANKS)
                self._take(_HEADER_MARK)
            else:
                path = self._key(table)
                self._take(_EQUALS)
                self._value(path)
            self.statements.append(Span(path, start, self._at))
            self._take(_TRIVIA)

    def cuts(self) -> list[int]:
        """Where the text can be cut so that no table of the second level, or array of tables, is in two pieces.

        Each cut is at the line break before a header.
        """
        arrays = {s.path for s in self.statements if len(s.path) == 1 and self._text.startswith("[[", s.start)}
        groups = [s.path[:1] if s.path[:1] in arrays else s.path[:2] for s in self.statements]
        last = {group: index for index, group in enumerate(groups)}
        cuts, reach = [], 0
        for index, (statement, group) in enumerate(zip(self.statements, groups, strict=True)):
            if index > reach and self._text[statement.start] == "[":
                feed = self._text.rfind("\n", 0, statement.start)
                cuts.append(feed - self._text.endswith("\r", 0, feed))
            reach = max(reach, last[group])
        return cuts

    def _key(self, path: KeyPath) -> KeyPath:
        while True:
            start, text = self._at, self._take(_KEY)
            path = (*path, tomllib.loads(f"key = {text}")["key"] if text[0] in "\"'" else text)
            self.keys.append(Span(path, start, self._at))
            if not self._take(_DOT):
                return path

    def _value(self, path: KeyPath) -> str:
        start = self._at
        if self._text[start] in CLOSERS:
            self._brackets(path)
        else:
            self._take(_SCALAR)
        self.values[path] = Span(path, start, self._at)
        return self._text[start : self._at]

    def _brackets(self, path: KeyPath) -> None:
        container, paths = Container(self._text[self._at]), list[KeyPath]()
        self._at += 1
        space = self._take(_TRIVIA)
        while self._text[self._at] != CLOSERS[container.opener]:
            item, start = Item(space, ""), self._at
            if container.opener == "{":
                paths.append(self._key(path))
                item.key_text, item.colon = self._text[start : self._at], self._take(_EQUALS)
            else:
                paths.append((*path, len(paths)))
            item.value = self._value(paths[-1])
            container.items.append(item)
            space = self._take(_TRIVIA)
            if self._text[self._at] == ",":
                self._at += 1
                item.gap, item.comma, space = space, True, self._take(_TRIVIA)
        self._at += 1
        container.tail = space
        self.brackets[path] = Brackets(container, paths)

    def _take(self, pattern: re.Pattern[str]) -> str:
        found = match[0] if (match := pattern.match(self._text, self._at)) else ""
        self._at += len(found)
        return found
