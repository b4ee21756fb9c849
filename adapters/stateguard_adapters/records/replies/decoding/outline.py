"""Prose as an outline: sections, paragraphs and indented lines, with `Key: value` lines as fields."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from itertools import chain, groupby
from typing import Any, NamedTuple

from stateguard_adapters.records.replies.decoding.data import split_data
from stateguard_adapters.records.replies.decoding.tables import split_html_tables, table_at

#: The line that an item consists of, or begins with.
TEXT = "(text)"
#: The items below it, and the data or tables that stood there.
ITEMS = "(items)"
#: What in its first line could be its key.
KEYS = "(keys)"
#: Its number in a numbered list.
PLACE = "(place)"
#: At the top only: the whole text, for edits and line numbers.
RAW = "(raw)"

Node = dict[str, Any]

#: The level of a rule between parts, which comes below all headings, and the indent of data, which is below any line.
_RULE_LEVEL = 7
_DEEPEST = 1 << 16
_MOST_DEPTH = 12
_MOST_HEAD_CHARACTERS = 400
_MOST_FAILED_TABLES = 50
_HEADING = re.compile(r"(#{1,6}) +\S|([-=])\2{2,} \S.* \2{3,}$")
_RULE = re.compile(r"([-=_*\u2500\u2501\u2550])\1{2,}")
_UNDERLINE = re.compile(r"={4,}|-{4,}")
_LABEL = re.compile(r"[A-Za-z]+(?: [A-Za-z]+){0,2}:")
_NUMBER = re.compile(r"(\d{1,6})[.)] +")
_FIELD = re.compile(r"(?:[^\w\s]{1,2} )?\**([\w@][\w@./-]{0,79}(?: [\w./-]{1,20}){0,2})\**(?::\** +|:\*\*| = )(\S.*)")
_TOTALS = ("total", "count", "page", "showing")
_MARKS = "#*-+=>`_:.,;'\" \t\u2022"
_LABELLED = re.compile(r"(?i)\b(?:id|key|uid|path|number)\W{0,2}[:=]\W{0,3}([\w@./-]+)|\((?:id|no\.?) ([\w-]+)")
_KEYS = re.compile(
    r"#(\w[\w-]*)|\[([^\[\]]+)\]|\(([^()]+)\)"
    r"|\*\*([^*]+)\*\*|`([^`]+)`|\"([^\"]+)\"|(?<!\w)'([^']+)'|(?<![\w@./-])(/?\w+(?:[@./-]+\w+)+)"
)


class _Line(NamedTuple):
    indent: int
    text: str
    #: What was decoded in place of a line.
    data: Any = None
    #: The level of a heading.
    level: int = 0


def outline(text: str) -> Node:
    return _sections(list(_lines(text)), 0)


def titled(node: Node) -> Node:
    """One block among several, which its first line names."""
    return {**node, KEYS: _keys(node[RAW].strip().partition("\n")[0])}


def _lines(text: str) -> Iterator[_Line]:
    is_fenced, failed_tables = False, 0
    parts = (split_html_tables(part) if isinstance(part, str) else [part] for part in split_data(text))
    for part in chain.from_iterable(parts):
        if not isinstance(part, str):
            yield _Line(_DEEPEST, "", part)
            continue
        lines, index = part.split("\n"), 0
        while index < len(lines):
            if failed_tables < _MOST_FAILED_TABLES:
                if table := table_at(lines, index):
                    yield _Line(_DEEPEST, "", table[0])
                    index += table[1]
                    continue
                failed_tables += any(mark in lines[index] for mark in ",|\t") or lines[index].isupper()
            line, index = lines[index].rstrip(), index + 1
            text = line.lstrip()
            is_fenced ^= text.startswith("```")
            heading = None if is_fenced else _HEADING.match(line)
            level = len(heading[1] or "#") if heading else _RULE_LEVEL if not is_fenced and _RULE.fullmatch(line) else 0
            below = lines[index].rstrip() if index < len(lines) else ""
            if text and not (is_fenced or level) and _UNDERLINE.fullmatch(below):
                level, index = 2 if below.startswith("-") else 1, index + 1
            yield _Line(len(line) - len(text), text, level=level)


def _sections(lines: list[_Line], depth: int) -> Node:
    if not (level := min((line.level for line in lines if line.level), default=0)):
        return _paragraphs(lines, depth)
    parts = list(_split(lines, lambda line: line.level == level))
    items: list[Any] = []
    for part in parts:
        head, body = (part[0], part[1:]) if part[0].level == level else (None, part)
        if head and _LABEL.fullmatch(head.text):  # a field of several lines
            items.append({head.text[:-1]: _sections(body, depth + 1) or {TEXT: head.text}})
        elif head and level < _RULE_LEVEL:
            items.append({**_sections(body, depth + 1), **_head(head.text)})
        elif first := next((line.text for line in body if line.text), ""):
            items.append({**_sections(body, depth + 1), KEYS: _keys(first) if level == _RULE_LEVEL else []})
        else:
            items += [line.data for line in body if line.data is not None]
    return {ITEMS: items}


def _paragraphs(lines: list[_Line], depth: int) -> Node:
    runs = groupby(lines, lambda line: bool(line.text) or line.data is not None)
    groups = [list(group) for is_text, group in runs if is_text]
    items: list[Any] = []
    for group in groups:
        found = _items(group, depth)
        records = [item for item in found if isinstance(item, dict) and item.keys() - {TEXT, KEYS, ITEMS, PLACE}]
        if len(groups) > 1 and len(found) > 1 and records == found[:1] and KEYS in found[-1]:
            # The lines below a record's fields are its body.
            found = [{**found[0], ITEMS: [*found[0].get(ITEMS, ()), *found[1:]]}]
        if len(group) == 1 and records == found and items and _continues(items[-1], found[0]):
            items[-1].update(found.pop())  # Markdown gives each field a paragraph of its own
        items += found
    # Fields that come first, and once, are those of the section itself.
    first = items[0] if items and isinstance(items[0], dict) and lines[0].data is None else {TEXT: ""}
    if first.keys().isdisjoint((TEXT, PLACE)) and not any(
        isinstance(item, dict) and (first.keys() - {ITEMS}) & item.keys() for item in items[1:]
    ):
        rest = [*first.get(ITEMS, ()), *items[1:]]
        return {**first, ITEMS: rest} if rest else first
    return {ITEMS: items} if items else {}


def _continues(above: Any, fields: Node) -> bool:
    is_a_total = all(name.lower().startswith(_TOTALS) for name in fields)
    return isinstance(above, dict) and above.keys().isdisjoint([TEXT, ITEMS, *fields]) and not is_a_total


def _items(lines: list[_Line], depth: int) -> list[Any]:
    """Each line with those that are indented below it. The fields that follow a line belong to it."""
    indent = lines[0].indent if depth < _MOST_DEPTH else _DEEPEST
    items: list[Any] = []
    above: Node | None = None
    blocks = _split(lines, lambda line: line.indent <= indent)
    for are_fields, run in groupby(blocks, lambda block: len(block) == 1 and bool(_FIELD.fullmatch(block[0].text))):
        if are_fields:
            records = list(_records([block[0].text for block in run]))
            is_a_total = len(items) > 1 and all(name.lower().startswith(_TOTALS) for name in records[0])
            if above is not None and len(records) == 1 and above.keys().isdisjoint(records[0]) and not is_a_total:
                above.update(records.pop())
            items += records
            continue
        for head, *body in run:
            above = None if head.data is not None else _head(head.text)
            if above is None:
                items.append(head.data)
                continue
            below = _items(body, depth + 1) if body else []
            if below and body[0].data is None and isinstance(below[0], dict) and above.keys().isdisjoint(below[0]):
                above.update(below.pop(0))
            items.append(above)
            if below:
                above[ITEMS] = below
    return items


def _records(lines: list[str]) -> Iterator[Node]:
    """A field that comes again begins the next record."""
    record: Node = {}
    is_a_list = False
    for line in lines:
        name, value = _FIELD.fullmatch(line).groups()  # type: ignore[union-attr]
        if name in record or (is_a_list and name.lower().startswith(_TOTALS) and line is lines[-1]):
            yield record
            record, is_a_list = {}, True
        record[name] = value[1:-1] if re.fullmatch(r"`[^`]+`", value) else value
    yield record


def _head(text: str) -> Node:
    if numbered := _NUMBER.match(text):
        text = text[numbered.end() :]
        return {TEXT: text, KEYS: _keys(text), PLACE: numbered[1]}
    return {TEXT: text, KEYS: _keys(text)}


def _keys(line: str) -> list[str]:
    """What is marked out in a line, then its first word, what comes before a colon or a dash, and all of it."""
    if len(line) > _MOST_HEAD_CHARACTERS:
        line = line[:_MOST_HEAD_CHARACTERS].rpartition(" ")[0]
    marked = [found[found.lastindex or 0] for pattern in (_LABELLED, _KEYS) for found in pattern.finditer(line)]
    bare = re.sub(r"^(?:\W*\[[^\]]*\] +(?=\S)|\W+ )", "", line).strip(_MARKS)
    start = re.split(r": | [-\u2013\u2014|(\[]|\t|\(", bare)[0]
    first, *others = start.split() or [""]
    labelled = others if len(others) == 1 else []  # as in `Task 7: ...` or `def total(...)`
    found = (key.strip(_MARKS) for key in (*marked, first.partition(",")[0], first, *labelled, start, bare))
    return list(dict.fromkeys(filter(None, found)))


def _split(lines: list[_Line], starts: Callable[[_Line], bool]) -> Iterator[list[_Line]]:
    edges = [index for index, line in enumerate(lines) if not index or starts(line)]
    return (lines[start:end] for start, end in zip(edges, [*edges[1:], len(lines)], strict=True))
