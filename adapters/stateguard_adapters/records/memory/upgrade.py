"""What releases 0.1 and 0.2 stored, in today's form. Each function is called where its kind of row is loaded."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from typing import Any

from stateguard.adapter import Store, digest, quoted
from stateguard_adapters.records.calls.call import ParsedCall
from stateguard_adapters.records.calls.catalog import Catalog
from stateguard_adapters.records.calls.operation import Operation
from stateguard_adapters.records.judging.own_changes import PastWrite, past_write
from stateguard_adapters.records.replies.decoding import RAW, TEXT
from stateguard_adapters.records.replies.differences import blend, differences
from stateguard_adapters.records.replies.digests import hide, is_a_name, is_hidden, token
from stateguard_adapters.records.replies.trees import text_of, way_to
from stateguard_adapters.records.values import STAMP, Json, is_leaf, leaves, words_in

#: The rows in which 0.2 kept its writes and its refusals, and how many of each.
OLD_ROWS = {"w/": 32, "n/": 256}


def head(row: Json, contents: frozenset[str]) -> Json:
    """The head of a row that is all on one line. If it has content, 0.1 stored it."""
    kept = row.keys() & contents
    return row | dict.fromkeys([*kept, "unsplit"], True) if kept else row


def believed(tree: Any, now: Any, read: ParsedCall, head: Json, store: Store, scope: str) -> Any:
    """A stored reply in the form that its replay has, `now`. What the old row lacks can only be taken from that."""
    if isinstance(tree, str) and isinstance(now, dict) and RAW in now:  # they decoded no text for a rule
        tree = read.catalog.tree_of(read.tool, {"blocks": [tree]})
    if not head.get("unsplit"):
        return tree
    if isinstance(now, dict) and TEXT in now and RAW not in now and not (isinstance(tree, dict) and TEXT in tree):
        # 0.1 kept no text beside structured content.
        tree = {**(tree if isinstance(tree, dict) else {"result": tree}), TEXT: now[TEXT]}
    return _with_own_changes(store, scope, read.uri, tree, now)


def written(catalog: Catalog, row: Any) -> PastWrite | None:
    """A write of which 0.2 kept the tool, the arguments and the reply."""
    if not isinstance(row, list) or len(row) != 3 or any(is_hidden(leaf) for _, leaf in leaves(row)):
        return None
    return past_write(Operation(ParsedCall(catalog, row[0], row[1])), words_in(text_of(row[2])))


def may_have_dropped(store: Store, space: str, rows: list[str], keys: list[Any]) -> bool:
    """Whether one of the Bloom filters in which 0.1 noted the keys of dropped replies has one of these."""

    def has(bits: bytes, key: Any) -> bool:
        places = ((int(token(key)[7:39], 16) >> shift) % (1 << 19) for shift in range(0, 128, 32))
        return all(bits[place // 8] >> place % 8 & 1 for place in places)

    filters = (store.get(space, row) for row in rows if row.startswith("reads-dropped-"))
    return any(bits and (not keys or any(has(bits, key) for key in keys)) for bits in filters)


def _with_own_changes(store: Store, scope: str, uri: str, believed: Any, now: Any) -> Any:
    """0.1 left a reply as it was, and kept the agent's later changes as digests in the ledger. Take those in."""
    known = []
    for key in store.keys(space := "ledger/" + quoted(scope), uri):
        with contextlib.suppress(ValueError, LookupError, TypeError):
            facets = json.loads(store.get(space, key) or b"")["views"][-1]["seen"]["facets"]
            known.append(sorted(found for name, found in facets.items() if "~" not in name))
    things = dict(step for found in differences(believed, now) for step in way_to(now, found.new_at)) if known else {}
    own = [at for at, thing in things.items() if not (at and is_leaf(thing)) and _digests(thing) in known]
    return blend(believed, now, lambda found: any(found.new_at[: len(at)] == at for at in own))


def _digests(thing: Any) -> list[str]:
    fields: dict[str, list[str]] = {}
    for path, place, leaf in _leaves(thing.get(RAW, thing) if isinstance(thing, dict) else thing, "", ""):
        # The stamps inside a text were fields of their own.
        whole, _, rest = hide(leaf).partition(" =") if isinstance(leaf, str) else (token(leaf), "", "")
        fields.setdefault(path, []).append(place + (rest if rest and not STAMP.fullmatch(leaf) else whole))
    return sorted(digest(" ".join(parts).encode()) for parts in fields.values())


def _leaves(value: Any, path: str, place: str) -> Iterator[tuple[str, str, Any]]:
    if isinstance(value, dict) and value:
        for name, key in sorted((key if is_a_name(key) else token(key), key) for key in value):
            step, mark = (name, "") if name == key else ("*", name + ",")
            yield from _leaves(value[key], f"{path}.{step}", place + mark)
    elif isinstance(value, list) and value:
        for index, inner in enumerate(value):
            yield from _leaves(inner, path + "[]", f"{place}{index},")
    else:
        yield path + "[]" * isinstance(value, list), place, value
