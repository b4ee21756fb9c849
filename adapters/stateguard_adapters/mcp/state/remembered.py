"""The replies that an agent was given, kept in the store until a write needs them.

Most are never needed, so remembering one is a single store write with nothing parsed or hashed. The row is
`r/CALL/ANSWERED/SIZE`. Rows under `n/` are notes whose loss can cause a refusal, and never a pass.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import threading
import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from stateguard import Misuse, Unverifiable
from stateguard.adapter import Referee, digest, quoted
from stateguard_adapters.mcp.messages import Json
from stateguard_adapters.mcp.state import fields, items, reply
from stateguard_adapters.mcp.state.replay import RESOURCE, Read

if TYPE_CHECKING:
    from stateguard_adapters.mcp.state.catalog import Catalog

VERSION = 1
MOST_CALLS = 512
MOST_BYTES = 32 << 20
MOST_ROW_BYTES = 1 << 20
SECONDS = 7 * 86400
_MOST_HELD_BYTES = 16 << 20
_MOST_NOTES = 2048
_SWEEP_EVERY = 64
_SCOPE_SECONDS = 3660 * 86400
_FILTER_BITS = 1 << 19
_EVERYTHING = "*"

# Replies too large for a row stay in this process, shared by all its sessions. The latest is always held.
_held: dict[str, tuple[int, Any]] = {}
_held_lock = threading.Lock()
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class Reply(NamedTuple):
    """One answer to a read."""

    row: str
    read: Read
    started: float
    answered: float
    #: None if it failed, or if it is `lost`.
    value: Any = None
    failed: bool = False
    #: It was too large for the store, and this process does not hold it.
    lost: bool = False
    #: The guard made this read, not the agent.
    baseline: bool = False


class Remembered:
    """One scope's replies. What is dropped leaves its names in a Bloom filter, so that its loss is noticed."""

    def __init__(self, referee: Referee, scope: str) -> None:
        self._referee = referee
        self._store = referee.store
        self._space = "reads/" + quoted(scope)
        self._about = "scope/" + quoted(scope)
        self._count = itertools.count()
        self._unswept_bytes = 0
        self._names: dict[str, set[str]] = {}
        self._missed = False

    def add(self, catalog: Catalog, read: Read, response: Json, started: float, *, baseline: bool = False) -> None:
        """Remember a response. If the store is down, say so and make up for it when it is back."""
        row: Json = {"version": VERSION, "tool": read.tool, "arguments": read.arguments, "started": started}
        body, size = None, reply.size_of(response)
        if (error := reply.failure(response)) is not None:
            if reply.says_try_later(error):
                return
            row["failed"] = True
        elif not self._referee.keep_content:
            row["digests"] = fields.hide(catalog.value_of(read.tool, reply.body_of(response)))
        else:
            body = reply.body_of(response)
        stored = _encode({**row, "body": body} if body and size <= MOST_ROW_BYTES else row).encode()
        size = max(size, len(stored))
        if len(stored) > MOST_ROW_BYTES:
            body = reply.body_of(response)
            stored = _encode({name: part for name, part in row.items() if name != "digests"}).encode()
        key = f"r/{'b' * baseline}{read.key}/{time.time():.6f}/{len(stored)}.{os.urandom(3).hex()}"
        if body and size > MOST_ROW_BYTES:
            _hold(key, size, body)
        try:
            self._own_up()
            self._store.put(self._space, {key: stored}, SECONDS)
            self._unswept_bytes += len(stored)
            if next(self._count) % _SWEEP_EVERY == 0 or self._unswept_bytes > MOST_BYTES // 8:
                self._sweep(catalog)
        except Unverifiable as cause:
            self._missed = True
            self._referee.note("unrecorded", "warning", tool=read.tool, code=cause.code)

    def latest(self, catalog: Catalog, before: float) -> Recent:
        """For each call, the last reply that was given before a time."""
        self._own_up()
        now, rows = time.time(), {}
        for key in sorted(self._store.keys(self._space, "r/"), key=_answered):
            if not before < _answered(key) <= now:  # a time in the future comes from another clock
                rows[_call(key)] = key
        recent = Recent(self, catalog)
        names = {key: self._names.get(key) or _names(catalog, recent.load(key)) for key in rows.values()}
        recent.names = dict(sorted(names.items(), key=lambda pair: _answered(pair[0]), reverse=True))
        self._names = names
        return recent

    def load(self, catalog: Catalog, key: str) -> Reply:
        """One reply. A row that is gone or damaged counts as a lost reply to any tool."""
        try:
            row = json.loads(self._store.get(self._space, key) or b"")
            if row["version"] > VERSION:
                raise Misuse(f"remembered reads have format version {row['version']}; upgrade stateguard to use them")
            read = Read(str(row["tool"]), dict(row["arguments"]))
            found = Reply(key, read, float(row["started"]), _answered(key), baseline=len(_call(key)) > len(read.key))
            if "failed" in row:
                return found._replace(failed=True)
            if "digests" in row:
                return found._replace(value=fields.hidden(row["digests"]))
            body = row.get("body") or _held.get(key, (0, None))[1]
            return found._replace(value=catalog.value_of(read.tool, body)) if body else found._replace(lost=True)
        except (ValueError, LookupError, TypeError):
            return Reply(key, Read(_EVERYTHING, {}), 0, _answered(key), lost=True)

    def note(self, name: str) -> Any:
        """A note, or None."""
        with contextlib.suppress(ValueError):
            return json.loads(self._store.get(self._space, _note_key(name)) or b"")
        return None

    def write_note(self, name: str, value: Any) -> None:
        """Write a note. None deletes it."""
        self._store.put(self._space, {_note_key(name): None if value is None else _encode(value).encode()}, SECONDS)

    def dropped(self) -> Dropped:
        """What the replies that are gone had named."""
        since = self._store.get(self._about, "reads-since")
        expired = since is not None and time.time() - float(since) > SECONDS
        return Dropped(self._store.get(self._about, "reads-dropped") or b"", expired)

    def _own_up(self) -> None:
        if self._missed:
            self._store.put(self._about, {"reads-since": b"0"}, _SCOPE_SECONDS)
            self._missed = False

    def _sweep(self, catalog: Catalog) -> None:
        self._unswept_bytes = 0
        if self._store.get(self._about, "reads-since") is None:
            self._store.swap(self._about, "reads-since", None, repr(time.time()).encode(), _SCOPE_SECONDS)
        keys = self._store.keys(self._space)
        calls: dict[str, list[str]] = {}
        for key in keys:
            if key.startswith("r/"):
                calls[_call(key)] = [*calls.pop(_call(key), ()), key]
        # A write that is waiting needs a reply from before it arrived, and the first one will do.
        doomed = [key for rows in calls.values() for key in rows[1:-3]]
        doomed += [key for key in keys if key.startswith("n/")][:-_MOST_NOTES]
        names: set[str] = set()
        size = 0
        for count, rows in enumerate(reversed(calls.values())):
            size += sum(map(_size, {rows[0], *rows[-3:]}))
            if count >= MOST_CALLS or size > MOST_BYTES:
                names |= self._names.get(rows[-1]) or _names(catalog, self.load(catalog, rows[-1]), in_brief=True)
                doomed += rows
        while names:
            stored = self._store.get(self._about, "reads-dropped")
            if self._store.swap(self._about, "reads-dropped", stored, _with(stored, names), _SCOPE_SECONDS):
                break
        if doomed:
            self._store.put(self._space, dict.fromkeys(doomed), 0)


class Recent:
    """The replies that one write may rely on, newest first."""

    def __init__(self, remembered: Remembered, catalog: Catalog) -> None:
        self._remembered = remembered
        self._catalog = catalog
        self._loaded: dict[str, Reply] = {}
        self._dropped: Dropped | None = None
        self.names: dict[str, set[str]] = {}

    def load(self, key: str) -> Reply:
        if key not in self._loaded:
            self._loaded[key] = self._remembered.load(self._catalog, key)
        return self._loaded[key]

    def naming(self, token: str) -> Iterator[Reply]:
        """The replies that have this token among their keys, or among the arguments of their call."""
        return self._having({token})

    def to(self, tools: Iterable[str]) -> Iterator[Reply]:
        """The replies to any of these tools."""
        return self._having({_of(tool) for tool in tools})

    def may_have_lost(self, tokens: Iterable[str], tools: Iterable[str]) -> bool:
        """Whether a reply that is no longer known could have shown something. `tools` are those that might."""
        dropped = self._dropped = self._dropped or self._remembered.dropped()
        tokens, tools = list(tokens), [*tools, _EVERYTHING]
        unknown = {_anything_of(tool) for tool in tools}
        if dropped.expired or any(map(dropped.has, unknown)):
            return True
        suspects = (self.load(key) for key, names in self.names.items() if not unknown.isdisjoint(names))
        if any(suspect.lost for suspect in suspects):
            return True
        return all(map(dropped.has, tokens)) if tokens else any(dropped.has(_of(tool)) for tool in tools)

    def _having(self, wanted: set[str]) -> Iterator[Reply]:
        found = (self.load(key) for key, names in self.names.items() if not wanted.isdisjoint(names))
        return (one for one in found if not one.lost)


class Dropped(NamedTuple):
    bits: bytes
    #: Replies have expired or gone unrecorded, and left no names behind.
    expired: bool

    def has(self, name: str) -> bool:
        return bool(self.bits) and all(self.bits[index] & bit for index, bit in _bits(name))


def _names(catalog: Catalog, found: Reply, *, in_brief: bool = False) -> set[str]:
    """All that a write could find a reply by. `in_brief`, a large one is not searched, and may hold anything."""
    read = found.read
    names = {_of(read.tool)}
    for _, arguments in items.objects(read.arguments):
        for value in arguments.values():
            names.update(map(fields.token, filter(items.is_leaf, value if isinstance(value, list) else [value])))
    if read.tool == RESOURCE:
        names.add(fields.token(catalog.resource_key(read)[1]))
    if found.lost or found.row in _held:
        names.add(_anything_of(read.tool))
        if in_brief:
            return names
    return names | items.named_in(found.value, catalog.key_fields)


def _of(tool: str) -> str:
    return "tool " + tool


def _anything_of(tool: str) -> str:
    return "anything of " + tool


def _bits(name: str) -> list[tuple[int, int]]:
    hashed = int(fields.key_token(name)[7:39], 16)
    places = ((hashed >> shift) % _FILTER_BITS for shift in range(0, 128, 32))
    return [(place // 8, 1 << place % 8) for place in places]


def _with(stored: bytes | None, names: Iterable[str]) -> bytes:
    bits = bytearray(stored or _FILTER_BITS // 8)
    for index, bit in (place for name in names for place in _bits(name)):
        bits[index] |= bit
    return bytes(bits)


def _hold(key: str, size: int, body: Any) -> None:
    with _held_lock:
        while _held and size + sum(held for held, _ in _held.values()) > _MOST_HELD_BYTES:
            del _held[next(iter(_held))]
        _held[key] = (size, body)


def _note_key(name: str) -> str:
    return "n/" + digest(name.encode(errors="replace"))[7:39]


def _call(key: str) -> str:
    return key.split("/")[1]


def _answered(key: str) -> float:
    return float(key.split("/")[2])


def _size(key: str) -> int:
    return int(key.split("/")[3].partition(".")[0])
