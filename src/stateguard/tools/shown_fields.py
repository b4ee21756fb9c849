"""Which fields of a value a read showed, so that a refusal's diff gives away no others. No I/O.

A field is a path to a leaf of the JSON in the facet `value`. The items of a list share their fields. A snapshot's hint
holds a short digest of each path that was shown, since a key can be content too.
"""

from __future__ import annotations

import contextlib
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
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
    text = text.casefold()
    spelled = [(path, item, _spell(item)) for path, item in leaves]
    found = Counter(
        path
        for path, item, word in spelled
        if (_stands_in(word, text) or _stands_in(json.dumps(item, ensure_ascii=False).casefold(), text))
        and (_named_in(path, text) or _unmistakable(path, item, word, text, spelled))
    )
    return {_name(path) for path, count in Counter(path for path, _ in leaves).items() if found[path] == count}


def _spell(item: object) -> str:
    return str(item).casefold()


def _stands_in(word: str, text: str) -> bool:
    return bool(word) and word in text and bool(re.search(rf"(?<![\w.]){re.escape(word)}(?:\.?0*)(?!\w|\.\d)", text))


def _named_in(path: Path, text: str) -> bool:
    name = path[-1].casefold() if path and isinstance(path[-1], str) else ""
    return _stands_in(name, text) or _stands_in(name.replace("_", " "), text)


def _unmistakable(path: Path, item: object, word: str, text: str, leaves: Sequence[tuple[Path, Any, str]]) -> bool:
    if item is None or isinstance(item, bool) or (len(word) < _SHORTEST_UNNAMED and word != text):
        return False
    return not any(other != path and _stands_in(word, spelled) for other, _, spelled in leaves)
