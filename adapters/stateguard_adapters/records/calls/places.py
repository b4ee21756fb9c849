"""The place that a call is addressed to: some lines, a position in a list, or cells of a sheet."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from stateguard_adapters.records.calls.call import QUERIES, ParsedCall
from stateguard_adapters.records.names import POSITIONS, TEXTS, has, kinds_of, last_word, names_an_id, vocabulary, words
from stateguard_adapters.records.values import leaves

#: Arguments that ask for a stretch of a thing. Two stretches may overlap, so they never tell two things apart.
STRETCHES = vocabulary("offset start end stop from to since until head tail range line page cursor section field depth")
CELLS = vocabulary("cell range")
#: `B2` or `Sheet1!A1:C3`. The groups are the column and the row of each corner.
CELL = re.compile(r"(?:[^!]{1,100}!)?\$?([A-Z]{1,3})\$?(\d{1,7})(?::\$?([A-Z]{1,3})\$?(\d{1,7}))?")
_OF_TEXT = vocabulary("line row paragraph")

_Arguments = list[tuple[str, Any]]


class Place(NamedTuple):
    first: int
    last: int
    #: What the first position may be called.
    bases: tuple[int, ...] = (1,)
    #: What is counted, such as `line`; or `cell`.
    unit: str = "cell"
    columns: range = range(0)
    #: What the things at the positions may be called: `slide`, for `slide_index`.
    nouns: frozenset[str] = frozenset()


def place_of(call: ParsedCall) -> Place | None:
    """The place that a call's arguments give, if they give one."""
    given = [(path[-1], leaf) for path, leaf in leaves(call.values) if len(path) == 2 or call.values[path[0]] is leaf]
    return _cells_of(call, given) or _positions_of(call, given)


def column_number(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**power for power, letter in enumerate(reversed(letters)))


def _cells_of(call: ParsedCall, given: _Arguments) -> Place | None:
    if not any(has(name, CELLS | {"sheet"}) for name in (call.tool, *call.values)):
        return None
    texts = (str(leaf) for name, leaf in given if not has(name, TEXTS | QUERIES | {"sheet"}))
    if not (cells := list(filter(None, map(CELL.fullmatch, texts)))):
        return None
    rows = [int(row) for cell in cells for row in (cell[2], cell[4]) if row]
    columns = [column_number(letters) for cell in cells for letters in (cell[1], cell[3]) if letters]
    # A single cell is the corner from which the data spreads.
    data = next((value for value in call.values.values() if isinstance(value, list) and len(rows) == 1), [])
    width = max((len(row) for row in data if isinstance(row, list)), default=len(data))
    last_row = max(rows) + max(len(data), 1) - 1
    return Place(min(rows), last_row, columns=range(min(columns), max(columns) + max(width, 1)))


def _positions_of(call: ParsedCall, given: _Arguments) -> Place | None:
    given = given + [(name, item) for name, items in call.values.items() if isinstance(items, list) for item in items]
    counted = [(name, leaf) for name, leaf in given if type(leaf) is int and has(name, POSITIONS)]
    names, positions = [name for name, _ in counted], [position for _, position in counted]
    if not counted or min(positions) < 0:
        return None
    is_named_by_id = any(names_an_id(name) and kinds_of(name) <= set(call.name.nouns[-1:]) for name in call.values)
    if is_named_by_id and not any(has(name, _OF_TEXT) for name in names):
        return None  # the position of a card is one of its fields
    unit = next(word for word in words(names[0]) if word in POSITIONS)
    bases = _stated_bases(call, names) or ((0,) if unit in ("index", "idx") or 0 in positions else (0, 1))
    count = max((leaf for name, leaf in given if last_word(name) == "count" and type(leaf) is int), default=1)
    nouns = frozenset([*call.name.nouns, *(word for name in names for word in words(name))])
    return Place(min(positions), max(positions) + max(count, 1) - 1, bases, unit, nouns=nouns)


def _stated_bases(call: ParsedCall, arguments: list[str]) -> tuple[int, ...]:
    """Whether the descriptions say that counting starts at 0, or at 1."""
    parameters = call.catalog.parameters(call.tool)
    about = str([parameters.get(name) for name in dict.fromkeys(arguments)]) + call.description
    return tuple(
        base
        for base, word in enumerate(("zero", "one"))
        if re.search(rf"(?i)\b(?:{base}|{word})[- ](?:based|index)|(?:from|at) {base}\b", about)
    )
