"""Find the items in a listing that is plain text. No I/O."""

from __future__ import annotations

import re
from typing import Any

from stateguard_adapters.mcp.state.fields import TEXT

_MARK = r"[ \t]*(?:[-*+\u2022] +|\d+[.)] +)?"
_KEY = r"([\w@./-]{1,200})"
# An item that says what its id is goes on to the next one, or to an empty line.
_BY_ID = re.compile(rf"(?i)(?<![\w-])(?<!\w )id\**[:=]\** ?[\"'`]?{_KEY}")
# Otherwise an item is a line that starts with its key, and the lines below it that are indented further.
_TICKET = r"(?:\[[\w ]{1,20}\] +)?([A-Za-z]{1,30}-\d[\d.]{0,30}(?<=\d))(?=[ :\t])"
_BY_START = re.compile(rf"{_MARK}(?:{_TICKET}|#{_KEY}|\[{_KEY}\]|{_KEY}(?:: | = |=|\t))")


def items_in(text: str) -> Any:
    """A list of objects with an `id` and their text, among the other lines; or the text, if it has no items."""
    lines = text.split("\n")
    by_id = any(map(_BY_ID.search, lines))
    parts: list[Any] = []
    depth = 0
    for line in lines:
        item = parts[-1] if parts and isinstance(parts[-1], dict) else None
        continues = item is not None and line.strip() and (by_id or _indent(line) > depth)
        found = _BY_ID.search(line) if by_id else None if continues else _BY_START.match(line)
        if found:
            depth = _indent(line)
            # Its number in the listing changes with the other items.
            parts.append({"id": found[found.lastindex or 0], TEXT: [re.sub(r"^\s*\d+[.)] +", "", line)]})
        elif item and continues and not re.match(r"\s*\d+[.)] |(?i:total|page|showing)\b", line):
            item[TEXT].append(line)
        else:
            parts.append(line)
    return parts if any(isinstance(part, dict) for part in parts) else text


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" \t"))
