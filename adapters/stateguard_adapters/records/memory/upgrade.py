"""Release 0.1 left a reply as it was, and kept the agent's own later changes as digests in the ledger."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from typing import Any

from stateguard.adapter import Store, digest, quoted
from stateguard_adapters.records.replies.decoding import RAW
from stateguard_adapters.records.replies.digests import hide, is_a_name, token
from stateguard_adapters.records.replies.trees import blend, differences, way_to
from stateguard_adapters.records.values import STAMP, is_leaf


def with_own_changes(store: Store, scope: str, uri: str, believed: Any, now: Any) -> Any:
    """A reply that 0.1 stored, with each thing as it is now if the ledger has it in just that state."""
    known = []
    for key in store.keys(space := "ledger/" + quoted(scope), uri):
        with contextlib.suppress(ValueError, LookupError, TypeError):
            facets = json.loads(store.get(space, key) or b"")["views"][-1]["seen"]["facets"]
            known.append(sorted(found for name, found in facets.items() if "~" not in name))
    things = {
        at: thing
        for found in differences(believed, now)
        if known
        for at, thing in way_to(now, found.new_at)
        if not (at and is_leaf(thing))
    }
    own = [at for at, thing in things.items() if _digests(thing) in known]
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
