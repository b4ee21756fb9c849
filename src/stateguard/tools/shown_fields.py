"""Which fields of a value a read showed, so that a refusal's diff gives away no others. No I/O.

A field is a path to a leaf of the JSON in the facet `value`. The items of a list share their fields. A snapshot's hint
holds a short digest of each path that was shown, since a key can be content too.
"""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from stateguard.core.canonical import canonical
from stateguard.core.compare import Change, Recall, describe
from stateguard.core.errors import Misuse
from stateguard.core.orm import as_data
from stateguard.core.snapshot import Snapshot, digest

Path = tuple[str | int, ...]

#: Stands for the reply of a call whose integration did not report it. All of the value then counts as shown.
UNKNOWN = object()
_HINT = "shown"
_ALL = "all"
_MOST_LEAVES = 2000
_SHORTEST_UNNAMED = 3
_WORD = re.compile(r"\w+|\S")
# A reply may write 12 as 12.00, and 12.5 as 12.50.
_START, _END, _END_OF_FRACTION = map(re.compile, (r"(?<![\w.])", r"(\.0+)?(?!\w|\.\d)", r"0*(?!\w|\.\d)"))
_HIDDEN = "@@ value @@ differs in fields that you were not shown"


def mark(state: Snapshot, reply: object) -> Snapshot:
    """The state, with a note of the fields that `reply` shows."""
    if "value" not in state.facets:
        return state
    value = _parse(state.texts.get("value"))
    text = "" if reply is UNKNOWN else _text_of(reply)
    whole = reply is UNKNOWN or (value and _parse(text.encode(errors="replace")) == value)
    shown = _ALL if whole else sorted(_found_in(text, value))
    return replace(state, hints={**state.hints, _HINT: shown})


def carry(known: Snapshot, state: Snapshot) -> Snapshot:
    """`state`, with the fields that were shown of `known`. The agent's own write shows it no more."""
    return replace(state, hints={**state.hints, _HINT: known.hints[_HINT]}) if _HINT in known.hints else state


def unmarked(state: Snapshot) -> Snapshot:
    """The state, for an agent that was shown none of its fields."""
    return replace(state, hints={name: hint for name, hint in state.hints.items() if name != _HINT})


def hide(changes: Sequence[Change], known: Snapshot | None, find: Recall) -> list[Change]:
    """The changes, with diffs of only the fields that were shown of `known`."""
    shown = known.hints.get(_HINT, ()) if known else ()
    if shown == _ALL:
        return list(changes)
    allowed = set(shown)

    def find_shown(wanted: str) -> bytes | None:
        text = find(wanted)
        value = _parse(text)
        return json.dumps(_only(value, allowed, ())).encode() if isinstance(value, dict | list) else text

    def restricted(change: Change) -> Change:
        old, new = (side and find_shown(side) for side in change.facets["value"])
        return replace(change, diff=_HIDDEN if old and old == new else describe(change, find_shown))

    return [restricted(change) if "value" in change.facets else change for change in changes]


def _parse(text: bytes | None) -> Any:
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(text or b"")
    return None


def _text_of(reply: object) -> str:
    if isinstance(reply, str):
        return reply
    with contextlib.suppress(Misuse, ValueError):
        return json.dumps(json.loads(canonical(as_data(reply, refresh=False))), ensure_ascii=False)
    return str(reply)


def _name(path: Path) -> str:
    return digest(json.dumps(path).encode())[-12:]


def _children(value: dict[str, Any] | list[Any], path: Path) -> Iterator[tuple[Any, Path, Any]]:
    """Each key with its path and item. A plain item of a list goes by its position, as in a row that is a tuple."""
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield key, path if isinstance(value, list) and isinstance(item, dict | list) else (*path, key), item


def _leaves(value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    if isinstance(value, dict | list):
        for _, inner, item in _children(value, path):
            yield from _leaves(item, inner)
    else:
        yield path, value


def _only(value: Any, allowed: set[str], path: Path) -> Any:
    kept = {}
    for key, inner, item in _children(value, path):
        if not isinstance(item, dict | list):
            if _name(inner) in allowed:
                kept[key] = item
        elif part := _only(item, allowed, inner):
            kept[key] = part
    return kept if isinstance(value, dict) else list(kept.values())


def _found_in(text: str, value: Any) -> set[str]:
    """The fields whose every value stands in the text, beside the field's name or beyond mistaking."""
    leaves = list(_leaves(value, ()))
    if len(leaves) > _MOST_LEAVES:
        return set()
    fields: dict[Path, list[Any]] = {}
    for path, item in leaves:
        fields.setdefault(path, []).append(item)
    text = text.casefold()
    in_reply, in_value = _counter(text), _counter("\0".join(_spell(item) for _, item in leaves))

    def is_shown(path: Path, items: list[Any]) -> bool:
        if not all(in_reply(_spell(item)) or in_reply(_spell(json.dumps(item, ensure_ascii=False))) for item in items):
            return False
        name = path[-1].casefold() if path and isinstance(path[-1], str) else ""
        if in_reply(name) or in_reply(name.replace("_", " ")):
            return True
        in_field = _counter("\0".join(map(_spell, items)))
        return all(_is_telling(item, text) and in_value(_spell(item)) == in_field(_spell(item)) for item in items)

    return {_name(path) for path, items in fields.items() if is_shown(path, items)}


def _spell(item: object) -> str:
    return str(item).casefold()


def _is_telling(item: object, text: str) -> bool:
    """Whether a value could not stand in a text by chance."""
    is_flag = item is None or isinstance(item, bool)
    return not is_flag and (len(_spell(item)) >= _SHORTEST_UNNAMED or _spell(item) == text)


def _counter(text: str) -> Callable[[str], int]:
    """Counts how often a phrase stands whole in a text. It looks only where the phrase's rarest word does."""
    places: dict[str, list[int]] = {}
    for word in _WORD.finditer(text):
        places.setdefault(word[0].rstrip("0"), []).append(word.start())

    @cache
    def count(phrase: str) -> int:
        anchors = [(places.get(word[0].rstrip("0"), []), word.start()) for word in _WORD.finditer(phrase)]
        found, offset = min(anchors, key=lambda anchor: len(anchor[0]), default=([], 0))
        starts = [place - offset for place in found if place >= offset and text.startswith(phrase, place - offset)]
        end = _END_OF_FRACTION if "." in phrase else _END
        return sum(bool(_START.match(text, start) and end.match(text, start + len(phrase))) for start in starts)

    return count
