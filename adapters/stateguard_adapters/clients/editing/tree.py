"""Brackets and their items, with every character between them. JSON and TOML share this form.

`put` adds an item in the style of its neighbours, and `take` undoes that to the character, from the text alone.
Neither drops a comment that stands between items.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field

CLOSERS = {"{": "}", "[": "]"}
_BLANKS = " \t"
_COMMENT = re.compile(r"(?://|#)[^\r\n]*+|/\*.*?\*/", re.DOTALL)
_BREAK = re.compile(r"\r\n?|\n")
_LINE_START = re.compile(r"(?:\r\n?|\n)[ \t]*\Z")
_REST_OF_LINE = re.compile(rf"(?:[ \t]|{_COMMENT.pattern})*+", re.DOTALL)


@dataclass(slots=True)
class Item:
    """A member or an element. `lead` and `gap` are the space and comments before it and before its comma."""

    lead: str
    value: Node
    key: str | None = None
    key_text: str = ""
    colon: str = ""
    gap: str = ""
    comma: bool = False
    offset: int = 0


@dataclass(slots=True)
class Container:
    """An object or an array. `tail` is the space and comments before its closing bracket."""

    opener: str
    items: list[Item] = field(default_factory=list)
    tail: str = ""
    _places: dict[str | None, list[int]] = field(default_factory=dict, compare=False)

    def places_of(self, key: str) -> list[int]:
        """The indexes of the items that have a key."""
        if not self._places:
            for index, item in enumerate(self.items):
                self._places.setdefault(item.key, []).append(index)
        return self._places.get(key, [])

    def keys_changed(self) -> None:
        """Call this after adding, removing or renaming an item."""
        self._places.clear()


Node = Container | str  # a string, number or keyword is its own text


def spell(node: Node) -> str:
    """The text of a node."""
    if isinstance(node, str):
        return node
    items = (f"{i.lead}{i.key_text}{i.colon}{spell(i.value)}{i.gap}{',' * i.comma}" for i in node.items)
    return f"{node.opener}{''.join(items)}{node.tail}{CLOSERS[node.opener]}"


@dataclass(frozen=True)
class Style:
    """How a document is laid out: its line break, one level of indentation, and what follows `,` and `:`."""

    newline: str
    unit: str
    space: str


def indent_of(lead: str) -> str | None:
    """The indentation of the line that an item starts, or None if it shares a line with what is before it."""
    bare = _COMMENT.sub("/", lead)
    *earlier, line = _BREAK.split(bare)
    return line[: len(line) - len(line.lstrip(_BLANKS))] if earlier else None


def put(container: Container, index: int, item: Item, style: Style, outer: str, spread: bool) -> None:
    """Add an item. `outer` indents the container's own line; `spread` lets an empty one open over lines."""
    items = container.items
    if not items:
        _put_first(container, item, style, outer, spread)
    elif index < len(items):
        following, item.comma = items[index], True
        if (indent := indent_of(following.lead)) is None:
            item.lead, following.lead = following.lead, style.space
        else:  # a comment above the following item stays with it
            same_line, following.lead = _split_line(following.lead)
            item.lead = same_line + style.newline + indent
    else:
        last = items[-1]
        item.comma, last.comma = last.comma, True
        if (indent := indent_of(last.lead)) is None:
            item.lead = style.space
        else:
            comments, container.tail = _split_comments(container.tail)
            item.lead = comments + style.newline + indent
    items.insert(index, item)
    container.keys_changed()


def _put_first(container: Container, item: Item, style: Style, outer: str, spread: bool) -> None:
    tail, line = container.tail, style.newline + outer + style.unit
    if indent_of(tail) is None and (tail or not spread):
        item.lead = " " if tail else ""
    elif not tail:
        item.lead, container.tail = line, style.newline + outer
    elif tail.isspace():  # the empty line is what tells `take` that the brackets stood on two lines
        item.lead, container.tail = line, style.newline + tail
    else:
        comments, container.tail = _split_comments(tail)
        item.lead = comments + line


def take(container: Container, index: int) -> None:
    """Remove an item with its comma, and its line if nothing else is on it."""
    items = container.items
    item = items.pop(index)
    container.keys_changed()
    gap = item.gap if item.gap.strip() else ""
    if index < len(items):
        items[index].lead = _join(item.lead, gap + items[index].lead, last=False)
    elif not items and indent_of(item.lead) is not None and (item.lead + gap + container.tail).isspace():
        rest = _BREAK.sub("", container.tail, count=1)
        container.tail = rest if _BREAK.search(rest) else ""
    else:
        container.tail = _join(item.lead, gap + container.tail, last=True)
        if items and not item.comma:
            previous = items[-1]
            container.tail, previous.gap, previous.comma = previous.gap + container.tail, "", False


def _join(before: str, after: str, *, last: bool) -> str:
    """What is left between two items when the one that stood between `before` and `after` is gone."""
    ends_line = after.lstrip(_BLANKS).startswith(("\r", "\n"))
    if line := _LINE_START.search(before):
        earlier = before[: line.start()]
        comments = _COMMENT.findall(earlier)
        in_comment = bool(comments) and not comments[-1].startswith("/*") and earlier.endswith(comments[-1])
        if ends_line or (last and not after.strip() and not in_comment):
            return earlier + after
    elif last or ends_line:
        return before.rstrip(_BLANKS) + after
    return before + after.lstrip(_BLANKS)


def _split_line(trivia: str) -> tuple[str, str]:
    """Cut before the first line break that is outside a comment."""
    match = _REST_OF_LINE.match(trivia)
    end = match.end() if match else 0
    return trivia[:end], trivia[end:]


def _split_comments(trivia: str) -> tuple[str, str]:
    """Cut at the end of the line of the last comment, or right after it if no line ends there."""
    end = max((comment.end() for comment in _COMMENT.finditer(trivia)), default=0)
    if line_break := _BREAK.search(trivia, end):
        end = line_break.start()
    return trivia[:end], trivia[end:]
