"""What a reply has at the place that a write goes to, or around the old text that it edits."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from stateguard_adapters.records.calls.call import ParsedCall
from stateguard_adapters.records.calls.places import CELL, CELLS, STRETCHES, Place, column_number, place_of
from stateguard_adapters.records.names import has, last_word, words
from stateguard_adapters.records.replies.decoding import ITEMS, PLACE, RAW
from stateguard_adapters.records.replies.trees import objects
from stateguard_adapters.records.values import is_leaf, leaves, number, spelled

_LINE_NUMBER = re.compile(r"\s*\[?(\d{1,7})(?:[\]:|.\t\u2192]| |$)")
_COUNTED = re.compile(r"(?m)^[^\w\n]{0,20}([A-Za-z]{1,20}) #?(\d{1,7})\b")


def at_place(thing: Any, place: Place, read: ParsedCall, *, by_fields: bool = False) -> Any:
    """What a thing has at a place. All of it, if that cannot be told."""
    start = place_of(read)
    if place.unit == "cell":
        return _cells(thing, place, start, by_fields)
    # Where the reply numbers its items or lines, those numbers are the ones that the agent went by.
    if numbered := _numbered_in(thing, place):
        shifts = {0}
        if len(place.bases) == 1:  # the reply may count from 1 where the tool counts from 0, or the other way round
            shifts.add(min(1, *(found for found, _ in numbered)) - place.bases[0])
        return [item for found, item in numbered if any(place.first <= found - shift <= place.last for shift in shifts)]
    if start or any(has(name, STRETCHES - {"end", "stop"}) and value for name, value in read.arguments.items()):
        return thing
    text, items = _text_in(thing), _longest_list(thing) if place.unit != "line" else None
    if items is None:
        items = text.split("\n")
        # A line or two about the text may stand before it.
        while items and re.fullmatch(r"\[.*\]|```\w*|.{0,200}:", items[0]):
            items = items[2:] if items[1:2] == [""] else items[1:]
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
    members = (member for _, item in objects({"": thing}) for member in item.items())
    lists = [value for name, value in members if isinstance(value, list) and not name.startswith("(")]
    outlines = (item[ITEMS] for _, item in objects(thing) if isinstance(item.get(ITEMS), list))
    lists += [table for items in outlines for table in items if isinstance(table, list)]
    return max(lists, key=len, default=None)


def _cells(thing: Any, place: Place, start: Place | None, by_fields: bool) -> Any:
    """A row is the record of a sheet. Its first cell counts even by fields, as it shows whether rows have shifted."""
    cells: list[tuple[int, int, Any]] = []
    for _, item in objects(thing):
        named = [(name, {name: value}) for name, value in item.items()]
        named += [(value, item) for name, value in item.items() if has(name, CELLS | {"address", "ref"})]
        found = [(cell, value) for name, value in named if (cell := CELL.fullmatch(str(name)[:120])) and not cell[3]]
        cells += [(int(cell[2]), column_number(cell[1]), value) for cell, value in found]
        cells += [(row, 0, item)] if not found and (row := _number_of(item, "row")) else []
    if not cells or any(isinstance(value, list) for *_, item in cells for value in item.values()):
        if not (rows := _longest_list(thing)) or any(map(is_leaf, rows)):
            return thing
        ranges = (CELL.fullmatch(spelled(leaf)) for path, leaf in leaves(thing) if path and has(path[-1], CELLS))
        origins = [(int(cell[2]), column_number(cell[1])) for cell in ranges if cell]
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
