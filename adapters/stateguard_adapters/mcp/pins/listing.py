"""Ask a server for a whole list, and take the entries out of its results."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable, Iterable, Set

from stateguard import Misuse, Unverifiable, limits
from stateguard_adapters.mcp.pins.entries import INFO, INSTRUCTIONS, TOOLS, EntryName, Forms, Kind
from stateguard_adapters.mcp.pins.notice import PREFIX
from stateguard_adapters.mcp.wire.messages import META_SERVER, METHOD_NOT_FOUND, Ask, Json, error_code, inside

LATE_TOOLS_VARIABLE = "STATEGUARD_LATE_TOOLS_SECONDS"
_QUIET_SECONDS = 2.0
_LOOKS_WHILE_QUIET = 4
_MOST_QUIET_PERIODS = 3


def with_meta(ask: Ask, meta: Json) -> Ask:
    """An `Ask` that speaks for the same client as the request that `meta` came from."""
    if not meta:
        return ask
    return lambda method, params, timeout: ask(
        method, {**params, "_meta": {**params.get("_meta", {}), **meta}}, timeout
    )


def list_pages(ask: Ask, kind: Kind, timeout: float, first: Callable[[float], Json] | None = None) -> list[Json]:
    """The result of every page. `first` waits for the first one, if that has been asked for already.

    The text of a server's error is left out of ours, which the model may read.
    """
    deadline = time.monotonic() + timeout
    pages: list[Json] = []
    params: Json = {}
    cursors: set[str] = set()
    entries = 0
    while len(pages) < limits.LIST_PAGES:
        response = first(timeout) if first and not pages else ask(kind.method, params, deadline - time.monotonic())
        result = response.get("result")
        # A cursor is opaque, but some servers mean "no more" by an empty one. They then reject it, or start over.
        may_have_ended = params.get("cursor") == ""
        if not isinstance(result, dict) or not isinstance(result.get(kind.field), list):
            if may_have_ended or ((code := error_code(response)) == METHOD_NOT_FOUND and not pages):
                return pages
            fault = "something that is not a list" if code is None else f"error {code}"
            raise Unverifiable(f"the server answered {kind.method} with {fault}", code="server_error")
        if may_have_ended and listed(kind, [result]).keys() <= listed(kind, pages).keys():
            return pages
        pages.append(result)
        if (entries := entries + len(result[kind.field])) > limits.LIST_ENTRIES:
            raise Unverifiable(f"{kind.method} has more than {limits.LIST_ENTRIES} entries", code="over_limit")
        if not (cursor := result.get("nextCursor")) and cursor != "":
            return pages
        if cursor and repr(cursor) in cursors:
            text = f"page {len(pages)} of {kind.method} repeats the cursor of an earlier page, so the list has no end"
            raise Unverifiable(text, code="server_error")
        cursors.add(repr(cursor))
        params = {"cursor": cursor}
    raise Unverifiable(f"{kind.method} has more than {limits.LIST_PAGES} pages", code="over_limit")


def all_tools(ask: Ask, offered: object, timeout: float, expected: Set[str] | None = None) -> Forms:
    """List the tools until none has been added for a while, or until the `expected` ones are all there.

    Some servers add tools once their back end is up. `offered` are the server's capabilities. One that does
    not say that its list can change is asked once.
    """
    seen = listed(TOOLS, list_pages(ask, TOOLS, timeout))
    tools = offered.get(TOOLS.capability) if isinstance(offered, dict) else None
    if not (isinstance(tools, dict) and tools.get("listChanged")):
        return seen
    quiet = _quiet_seconds()
    started = grown = time.monotonic()
    while time.monotonic() < min(grown + quiet, started + _MOST_QUIET_PERIODS * quiet):
        if expected is not None and expected <= {entry.key for entry in seen}:
            break
        time.sleep(quiet / _LOOKS_WHILE_QUIET)
        now = listed(TOOLS, list_pages(ask, TOOLS, timeout))
        if added := {entry: forms for entry, forms in now.items() if entry not in seen}:
            seen, grown = seen | added, time.monotonic()
    return seen


def _quiet_seconds() -> float:
    text = os.environ.get(LATE_TOOLS_VARIABLE, "").strip()
    try:
        seconds = float(text or _QUIET_SECONDS)
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds <= 600:
        raise Misuse(f"{LATE_TOOLS_VARIABLE} must be a number of seconds from 0 to 600, not {text!r}")
    return seconds


def entry_of(kind: Kind, item: object) -> EntryName | None:
    """The name of a listed item. With none, or that of a notice, it can be neither pinned nor called."""
    key = item.get(kind.key) if isinstance(item, dict) else None
    return EntryName(kind.name, key) if isinstance(key, str) and not key.startswith(PREFIX) else None


def listed(kind: Kind, pages: Iterable[Json]) -> Forms:
    seen: Forms = {}
    for page in pages:
        for item in page[kind.field]:
            if entry := entry_of(kind, item):
                seen.setdefault(entry, []).append(item)
    return seen


def server_info(result: Json) -> Json:
    """`serverInfo`, from where either era keeps it."""
    info = result.get("serverInfo") or inside(result, "_meta", META_SERVER)
    return info if isinstance(info, dict) else {}


def identity(info: Json) -> Json:
    """The part of `serverInfo` that is pinned."""
    return {field: info[field] for field in ("name", "version") if field in info}


def introduced(result: Json) -> Forms:
    """The entries in the result of `initialize` or `server/discover`."""
    text = result.get("instructions")
    return {INFO: [identity(server_info(result))], INSTRUCTIONS: [{} if text in (None, "") else {"text": text}]}
