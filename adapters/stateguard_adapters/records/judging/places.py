"""Things that are addressed by where they are: lines, positions in a list, cells, and old text."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from stateguard_adapters.records.calls.call import QUERIES, Call
from stateguard_adapters.records.names import POSITIONS, TEXTS, has, kinds_of, last_word, names_an_id, vocabulary, words
from stateguard_adapters.records.replies.decoding import ITEMS, PLACE, RAW
from stateguard_adapters.records.replies.trees import objects
from stateguard_adapters.records.values import is_leaf, leaves, number, spelled

#: Arguments that ask for a stretch of a thing. Two stretches may overlap, so they never tell two things apart.
STRETCHES = vocabulary("offset start end stop from to since until head tail range line page cursor section field depth")
_CELLS = vocabulary("cell range")
_OF_TEXT = vocabulary("line row paragraph")

_CELL = re.compile(r"(?:[^!]{1,100}!)?\$?([A-Z]{1,3})\$?(\d{1,7})(?::\$?([A-Z]{1,3})\$?(\d{1,7}))?")
_LINE_NUMBER = re.compile(r"\s*\[?(\d{1,7})(?:[\]:|.\t\u2192]| |$)")
_COUNTED = re.compile(r"(?m)^[^\w\n]{0,20}([A-Za-z]{1,20}) #?(\d{1,7})\b")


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


def place_of(call: Call) -> Place | None:
    """The place that a call's arguments give, if they give one."""
    given = [(path[-1], leaf) for path, leaf in leaves(call.values) if len(path) == 2 or call.values[path[0]] is leaf]
    is_a_sheet = any(has(name, _CELLS | {"sheet"}) for name in (call.tool, *call.values))
    cells = [
        found
        for name, leaf in given
        if is_a_sheet and not has(name, TEXTS | QUERIES | {"sheet"}) and (found := _CELL.fullmatch(str(leaf)))
    ]
    if cells:
        rows = [int(row) for found in cells for row in (found[2], found[4]) if row]
        columns = [_column(letters) for found in cells for letters in (found[1], found[3]) if letters]
        data = next((value for value in call.values.values() if isinstance(value, list) and len(rows) == 1), [])
        width = max((len(row) for row in data if isinstance(row, list)), default=len(data))
        return Place(
            min(rows), max(rows) + max(len(data), 1) - 1, columns=range(min(columns), max(columns) + max(width, 1))
        )
    given += [(name, one) for name, many in call.values.items() if isinstance(many, list) for one in many]
    pairs = [(name, leaf) for name, leaf in given if type(leaf) is int and has(name, POSITIONS)]
    counted, positions = dict(pairs), [leaf for _, leaf in pairs]
    named_by_id = any(names_an_id(name) and kinds_of(name) <= set(call.name.nouns[-1:]) for name in call.values)
    if not counted or min(positions) < 0 or (named_by_id and not any(has(name, _OF_TEXT) for name in counted)):
        return None  # the position of a card is one of its fields
    unit = next(word for word in words(next(iter(counted))) if word in POSITIONS)
    about = str([call.manifest.parameters(call.tool).get(name) for name in counted]) + call.description
    says = [
        re.search(rf"(?i)\b(?:{n}|{word})[- ](?:based|index)|(?:from|at) {n}\b", about)
        for n, word in enumerate(("zero", "one"))
    ]
    bases = tuple(base for base in (0, 1) if says[base]) or (
        (0,) if unit in ("index", "idx") or 0 in positions else (0, 1)
    )
    more = max((leaf for name, leaf in given if last_word(name) == "count" and type(leaf) is int), default=1)
    nouns = frozenset([*call.name.nouns, *(word for name in counted for word in words(name))])
    return Place(min(positions), max(positions) + max(more, 1) - 1, bases, unit, nouns=nouns)


def at_place(thing: Any, place: Place, read: Call, *, by_fields: bool = False) -> Any:
    """What a thing has at a place. All of it, if that cannot be told."""
    start = place_of(read)
    if place.unit == "cell":
        return _cells(thing, place, start, by_fields)
    # Where the reply numbers its items or lines, those numbers are the ones that the agent went by.
    if numbered := _numbered_in(thing, place):
        shifts = {0} | {
            min(min(found for found, _ in numbered), 1) - base for base in place.bases[:1] if len(place.bases) == 1
        }
        return [item for found, item in numbered if any(place.first <= found - shift <= place.last for shift in shifts)]
    if start or any(has(name, STRETCHES - {"end", "stop"}) and value for name, value in read.arguments.items()):
        return thing
    text, items = _text_in(thing), _longest_list(thing) if place.unit != "line" else None
    if items is None:
        items = text.split("\n")
        # A line or two about the text may stand before it.
        while items and re.fullmatch(r"\[.*\]|```\w*|.{0,200}:", items[0]):
            items = items[1 + (items[1:2] == [""]) :]
    return items[max(place.first - max(place.bases), 0) : place.last - min(place.bases) + 1] if items or text else thing


def _numbered_in(thing: Any, place: Place) -> list[tuple[int, Any]]:
    """What a reply numbers itself: parts under headings such as `Slide 2`, items, or lines."""
    text = _text_in(thing)
    counted = () if place.unit == "line" else _COUNTED.finditer(text)
    heads = [head for head in counted if last_word(head[1]) in place.nouns]
    if len(heads) > 1:
        ends = [*(head.start() for head in heads[1:]), len(text)]
        return [(int(head[2]), text[head.start() : end].rstrip()) for head, end in zip(heads, ends, strict=True)]
    if items := [(found, item) for _, item in objects(thing) if (found := _number_of(item, place.unit)) is not None]:
        return items
    lines = text.split("\n")
    labelled = [(int(label[1]), line) for line in lines if (label := _LINE_NUMBER.match(line))]
    return labelled if 2 * len(labelled) >= len(lines) else []


def around_anchors(thing: Any, anchors: Sequence[str]) -> list[str] | None:
    """The lines that hold the old texts of an edit; None if one of those is not there."""
    text = _text_in(thing, every=True)
    found: list[str] = []
    for anchor in anchors:
        if (start := text.find(anchor)) < 0:
            return None
        while start >= 0 and len(found) < 1000:
            end = text.find("\n", start + len(anchor) - 1)
            found.append(text[text.rfind("\n", 0, start) + 1 : end if end >= 0 else None])
            start = text.find(anchor, start + len(anchor))
    return found


def _text_in(thing: Any, *, every: bool = False) -> str:
    """The text that a thing was decoded from; or else its longest text, or all of them."""
    texts = [(path[-1:] == (RAW,), leaf) for path, leaf in leaves(thing) if isinstance(leaf, str)]
    texts = [pair for pair in texts if pair[0]] or texts
    return "\n".join(text for _, text in texts) if every else max((text for _, text in texts), key=len, default="")


def _number_of(item: dict[str, Any], unit: str) -> int | None:
    for name, value in item.items():
        is_a_position = name in (PLACE, "#") or words(name) in ((unit,), (unit, "number"), (unit, "index"), ("index",))
        if is_a_position and is_leaf(value) and (found := number(value)) is not None:
            return int(found)
    return None


def _longest_list(thing: Any) -> list[Any] | None:
    lists = [
        value
        for at, item in objects({"": thing})
        for name, value in item.items()
        if isinstance(value, list) and not name.startswith("(")
    ]
    lists += [
        one
        for _, item in objects(thing)
        if isinstance(item.get(ITEMS), list)
        for one in item[ITEMS]
        if isinstance(one, list)
    ]
    return max(lists, key=len, default=None)


def _column(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**power for power, letter in enumerate(reversed(letters)))


def _cells(thing: Any, place: Place, start: Place | None, by_fields: bool) -> Any:
    """A row is the record of a sheet. Its first cell counts even by fields, as it shows whether rows have shifted."""
    cells: list[tuple[int, int, Any]] = []
    for _, item in objects(thing):
        named = [(name, {name: value}) for name, value in item.items()]
        named += [(value, item) for name, value in item.items() if has(name, _CELLS | {"address", "ref"})]
        found = [(cell, value) for name, value in named if (cell := _CELL.fullmatch(str(name)[:120])) and not cell[3]]
        cells += [(int(cell[2]), _column(cell[1]), value) for cell, value in found]
        cells += [(row, 0, item)] if not found and (row := _number_of(item, "row")) else []
    if not cells or any(isinstance(value, list) for *_, item in cells for value in item.values()):
        if not (rows := _longest_list(thing)) or any(map(is_leaf, rows)):
            return thing
        ranges = (_CELL.fullmatch(spelled(leaf)) for path, leaf in leaves(thing) if path and has(path[-1], _CELLS))
        origins = [(int(one[2]), _column(one[1])) for one in ranges if one]
        top, left = origins[0] if origins else (start.first, start.columns.start) if start else (1, 1)
        # Rows that are objects have taken their names from a row of headings.
        cells = [
            (number, column, {"cell": value})
            for number, row in enumerate(rows, top + isinstance(rows[0], dict))
            if place.first <= number <= place.last
            for column, value in enumerate(row.values() if isinstance(row, dict) else row, left)
        ]
    first = min((column for _, column, _ in cells), default=0)
    return [
        value
        for row, column, value in cells
        if place.first <= row <= place.last and (not by_fields or column == first or column in place.columns)
    ]
