"""Tables in a text: in HTML, with bars, with columns of fixed width, or with a separator."""

from __future__ import annotations

import contextlib
import csv
import re
from collections.abc import Callable, Sequence
from itertools import pairwise, takewhile
from typing import Any

from stateguard_adapters.records.values import Json, as_list

Rows = list[dict[str, str]]

#: A heading that only counts its row, as `Result 2:` does.
ORDINAL = re.compile(r"(?i)\W*(result|match|hit)[ _#]+\d{1,4}\W*")
_RULER = re.compile(r"[\s|+:=\u2500-\u257f-]*[=\u2500-][\s|+:=\u2500-\u257f-]*")
_BAR = re.compile(r"(?<!\\)[|\u2502]")
_COLUMN = re.compile(r"\S+(?: \S+)*")
# As in TOON: `users[2]{id,name}:`, with the rows indented below.
_DECLARED = re.compile(r"( *)([\w.-]*)\[\d+\]\{([^{}]+)\}:\s*")
_HTML_ROW = re.compile(r"<tr\b[^<>]*>")
_HTML_CELL = re.compile(r"<t[hd]\b[^<>]*>")
_HTML_END = re.compile(r"</t[rhd]>|</?t(?:head|body|foot)>")
_HEADING = re.compile(r"[A-Za-z_#@][\w .()/#%-]{0,39}")


def table_at(lines: Sequence[str], start: int) -> tuple[Rows | dict[str, Rows], int] | None:
    """The rows of the table whose heading is this line, and how many lines it takes."""
    head = lines[start]
    below = lines[start + 1] if start + 1 < len(lines) else ""
    is_ruled = bool(_RULER.fullmatch(below))
    if declared := _DECLARED.fullmatch(head):
        taken = _run(lines, start + 1, lambda line: line.startswith(declared[1] + " "))
        with contextlib.suppress(csv.Error):
            rows = _named(list(csv.reader([declared[3], *map(str.strip, taken)], strict=True)))
            return ({declared[2]: rows} if declared[2] else rows, len(taken) + 1) if rows else None
        return None
    if _BAR.search(head) and (is_ruled or len(_BAR.findall(head)) == len(_BAR.findall(below))):
        taken = _run(lines, start, lambda line: bool(_BAR.search(line) or _RULER.fullmatch(line)))
        cells = [_BAR.split(line.strip().strip("|\u2502")) for line in taken if not _RULER.fullmatch(line)]
    elif len(columns := list(_COLUMN.finditer(head))) > 1 and "\t" not in head and (is_ruled or head.isupper()):
        taken = _run(lines, start, lambda line: bool(line.strip()))
        edges = [0, *(column.start() for column in columns[1:]), None]
        body = [line for line in taken if not _RULER.fullmatch(line)]
        cells = [[line[left:right] for left, right in pairwise(edges)] for line in body]
    elif separator := next((mark for mark in "\t," if 0 < head.count(mark) <= below.count(mark)), ""):
        if separator + " " in head:
            return None
        taken = _run(lines, start, lambda line: separator in line)
        try:
            cells = list(csv.reader(taken, delimiter=separator, strict=True))
        except csv.Error:
            return None
    else:
        return None
    rows = _named(cells)
    return (rows, len(taken)) if rows else None


def split_html_tables(text: str) -> list[Any]:
    """The tables of a text, each as its rows, and the texts around them."""
    *closed, rest = text.split("</table>")
    parts: list[Any] = []
    for piece in closed:
        before, opening, table = piece.rpartition("<table")
        cells = [_HTML_CELL.split(_HTML_END.sub("", row))[1:] for row in _HTML_ROW.split(table)[1:]]
        is_plain = opening and "<caption" not in table and (rows := _named(cells))
        parts += [before, rows] if is_plain else [piece + "</table>"]
    return [*parts, rest]


def _named(cells: list[list[str]]) -> Rows | None:
    """The rows below the first, if that is one of headings."""
    names = [name.strip().strip("*`") for name in cells[0]] if cells else []
    names = [name or "#" for name in names]
    if len(cells) < 2 or len(set(names)) < len(names) or not all(map(_HEADING.fullmatch, names)):
        return None
    if any(len(row) != len(names) for row in cells):
        return None
    return [{name: cell.strip() for name, cell in zip(names, row, strict=True)} for row in cells[1:]]


def with_rows(tree: Any, depth: int = 2) -> Any:
    """Data in which a table is a list of objects, if it came as headings and rows, by column or under ordinals."""
    if not isinstance(tree, dict):
        return tree
    for form in (_under_ordinals, _as_headings_and_rows, _by_column):
        if (found := form(tree)) is not None:
            return found
    return {name: with_rows(inner, depth - 1) for name, inner in tree.items()} if depth else tree


def _under_ordinals(tree: Json) -> Json | None:
    counted = {name: inner for name, inner in tree.items() if isinstance(inner, dict) and ORDINAL.fullmatch(name)}
    if not counted:
        return None
    rest = {name: inner for name, inner in tree.items() if name not in counted}
    return tree if "results" in rest else {**rest, "results": list(counted.values())}


def _as_headings_and_rows(tree: Json) -> Json | None:
    columns, rows = tree.get("columns"), tree.get("rows")
    if not (isinstance(columns, list) and isinstance(rows, list)):
        return None
    names = [str(column.get("name") if isinstance(column, dict) else column) for column in columns]
    if not all(isinstance(row, list) and len(row) == len(set(names)) == len(names) for row in rows):
        return None
    return {**tree, "rows": [dict(zip(names, row, strict=True)) for row in rows]}


def _by_column(tree: Json) -> Json | None:
    if not isinstance(ids := tree.get("ids"), list) or "rows" in tree:
        return None
    lists = {name: value for name, value in tree.items() if isinstance(value, list) and name != "id"}
    columns = {name: cells for name, cells in lists.items() if len(cells) == len(ids)}
    if ids and isinstance(ids[0], list):  # a query gives one list of hits for each question
        columns = {name: [cell for part in cells for cell in as_list(part)] for name, cells in columns.items()}
    if len(columns) < 2 or len(set(map(len, columns.values()))) > 1:
        return None
    rest = {name: value for name, value in tree.items() if name not in columns}
    columns["id"] = columns.pop("ids")
    return {**rest, "rows": [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]}


def _run(lines: Sequence[str], start: int, belongs: Callable[[str], bool]) -> list[str]:
    return list(takewhile(belongs, (lines[index] for index in range(start, len(lines)))))
