"""What an agent believes about a set of records: the replies that it was given, with its own later changes in them.

Most are never needed, so remembering one is a single store write with nothing decoded. Its row is
`r/CALL/ANSWERED/SIZE`. The same space holds the rows of the `journal`.
"""

from __future__ import annotations

import contextlib
import json
import os
import time
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from stateguard import StateguardError, Unverifiable, limits
from stateguard.adapter import Referee, Store, digest, ordered_time, quoted, submit
from stateguard_adapters.records.calls.call import ParsedCall
from stateguard_adapters.records.calls.catalog import Catalog
from stateguard_adapters.records.calls.repeating import handles_secrets
from stateguard_adapters.records.memory.belief import VERSION, Belief, Lent, held_replies, parts_of
from stateguard_adapters.records.memory.dropped import REPLY_SECONDS, Dropped
from stateguard_adapters.records.memory.family import ALONE, Family
from stateguard_adapters.records.replies.digests import hide
from stateguard_adapters.records.replies.reply import Reply, meaning
from stateguard_adapters.records.values import Json

MOST_CALLS = limits.REMEMBERED_READS
#: How many rows of each other kind are kept: writes, refusals, and the same as release 0.2 stored them.
_MOST_ROWS = {"j/": 64, "t/": 256, "w/": 32, "n/": 256}
_SWEEP_ROWS = 64
_SWEEP_SECONDS = 3600
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class Remembered:
    """One scope's rows."""

    def __init__(self, referee: Referee, scope: str, family: Family = ALONE) -> None:
        self.family = family
        #: The same for all the scopes whose writes go into one journal, and so must not make one call twice at once.
        self.journal_name = digest(ascii(next(iter(family.pools), scope)).encode())[7:39]
        self._referee = referee
        self._scope = scope
        self._store = referee.store
        self._space = "reads/" + quoted(scope)
        self._unswept_rows = self._unswept_bytes = 0
        self._swept_at = -float(_SWEEP_SECONDS)
        self._beliefs: dict[str, Belief] = {}
        self._missed = False
        #: The relative that has each row of the journal which was last borrowed.
        self._lenders: dict[str, Remembered] = {}

    def add(
        self,
        catalog: Catalog,
        read: ParsedCall,
        reply: Reply,
        started: float,
        *,
        baseline: bool = False,
        answered: float = 0,
    ) -> None:
        """Remember a reply. If the store is down, say so and make up for it when it is back."""
        if (error := reply.trouble) is not None and meaning(error, read.arguments) == "passing":
            return
        if error is None and self.keeps_values(read) and not baseline:
            content = {"body": reply.body}
        else:
            content = self.content_of(
                read, catalog.tree_of(read.tool, reply.body) if error is None else None, hidden=baseline
            )
        try:
            self.put(
                catalog,
                self.row(
                    read,
                    {"started": started},
                    content,
                    answered or ordered_time(),
                    [] if baseline else None,
                    reply.size,
                ),
            )
            if not baseline:
                self._referee.note("check", scope=self._scope, tool=read.tool, uris=[catalog.uri_of(read)])
        except Unverifiable as cause:
            if not self._missed:
                self._missed = True
                submit(self._own_up_soon)
            self._referee.note("unrecorded", "warning", scope=self._scope, tool=read.tool, code=cause.code)

    def keeps_values(self, read: ParsedCall) -> bool:
        return self._referee.keep_content and not handles_secrets(read)

    def content_of(self, read: ParsedCall, tree: Any, *, hidden: bool = False) -> Json:
        if tree is None:
            return {"failed": True}
        return {"tree": tree} if self.keeps_values(read) and not hidden else {"digests": hide(tree)}

    def row(
        self, read: ParsedCall, head: Json, content: Json, answered: float, about: list[Any] | None, size: int
    ) -> dict[str, bytes | None]:
        """The row for a reply of about this size. The content comes last, on a line of its own."""
        name = read.key if about is None else "b" + read.key + digest(_encode(about).encode())[7:15] * bool(about)
        head = {"version": VERSION, "tool": read.tool, "arguments": read.arguments, **head}
        head |= {"lent": True} if isinstance(about, Lent) else {}
        stored = _encode(head | {"about": about} if about else head).encode()
        rest = _encode(content).encode() if size <= limits.STORED_REPLY_BYTES else b""
        if fits := 0 < len(rest) <= limits.STORED_REPLY_BYTES:
            stored = stored[:-1] + b",\n" + rest[1:]
        key = f"r/{name}/{answered:.6f}/{len(stored)}.{os.urandom(3).hex()}"
        if not fits:
            held_replies.put(key, content, max(size, len(rest)))
        return {key: stored}

    def put(self, catalog: Catalog, rows: Mapping[str, bytes | None]) -> None:
        self._own_up()
        self._store.put(self._space, rows, REPLY_SECONDS)
        if self._lenders or self.family.pools:
            self._tell_the_family(catalog, rows)
        for key, stored in rows.items():
            if stored is None:
                held_replies.pop(key)
            else:
                self._unswept_rows += 1
                self._unswept_bytes += len(stored)
        is_due = self._unswept_rows >= _SWEEP_ROWS or self._unswept_bytes > limits.REMEMBERED_BYTES // 8
        if is_due or abs(time.time() - self._swept_at) > _SWEEP_SECONDS:
            self._sweep(catalog)

    def keys(self, prefix: str = "") -> list[str]:
        self._own_up()
        return self._store.keys(self._space, prefix)

    def get(self, key: str) -> Any:
        """A row that is not a reply; None if it is missing or damaged."""
        with contextlib.suppress(ValueError):
            return json.loads(self._store.get(self._lenders.get(key, self)._space, key) or b"")
        return None

    def beliefs(self, catalog: Catalog, keys: list[str], before: float) -> list[Belief]:
        """For each call, the last reply that was given before a time. The newest comes first."""
        rows = sorted((parts_of(key) for key in keys if key[0] == "r"), key=lambda parts: parts[1])
        latest = {call: (answered, key) for call, answered, key in rows if answered <= before}
        found = [self._belief(catalog, key) for _, key in sorted(latest.values(), reverse=True)]
        self._beliefs = {belief.row: belief for belief in found}
        return found

    def borrow(self, catalog: Catalog, own: list[str], before: float) -> tuple[list[Belief], list[str]]:
        """The relatives' beliefs, and the rows of their journals that count as this scope's. `own` are its keys."""
        beliefs: dict[str, Belief] = {}
        lenders, known = {}, set(own)
        for scope in self.family.relatives():
            relative = _relative(self._store, scope)
            keys = [key for key in relative.keys() if key not in known]  # noqa: SIM118
            beliefs |= {belief.row: belief for belief in relative.beliefs(catalog, keys, before)}
            for key in keys:
                is_unanswered = key[0] == "j" and key[-1] == "/"
                if is_unanswered or (key[0] in "jt" and self.family.works_together):
                    lenders[key] = relative
        self._lenders = lenders
        return [belief for belief in beliefs.values() if belief.about != [] and not belief.is_lost], list(lenders)

    def dropped(self) -> Dropped:
        return Dropped(self._store, self._scope)

    def _tell_the_family(self, catalog: Catalog, rows: Mapping[str, bytes | None]) -> None:
        for key in rows:
            if (lender := self._lenders.pop(key, None)) and rows[key] is None:
                lender.put(catalog, {key: None})
        # A reply that one write has replaced may still show other things to other relatives.
        shared = {key: stored for key, stored in rows.items() if stored is not None or key[0] != "r"}
        for scope in self.family.pools:
            _relative(self._store, scope).put(catalog, shared)

    def _belief(self, catalog: Catalog, key: str) -> Belief:
        known = self._beliefs.get(key)
        if known is not None and known.call.catalog is catalog:
            return known
        return Belief(catalog, key, lambda: self._store.get(self._space, key) or b"")

    def _own_up(self) -> None:
        if self._missed:
            self.dropped().note_gap()
            self._missed = False

    def _own_up_soon(self) -> None:
        """The write may come through another replica, or after this session has been dropped from memory."""
        while self._missed:
            time.sleep(0.25)
            with contextlib.suppress(StateguardError):
                self._own_up()

    def _sweep(self, catalog: Catalog) -> None:
        now = self._swept_at = time.time()
        self._unswept_rows = self._unswept_bytes = 0
        keys, doomed, lost = self._store.keys(self._space), [], []
        size, oldest = 0, now
        for count, rows in enumerate(_by_call(keys)):
            # A write that is waiting needs a reply from before it arrived, and the first one will do.
            doomed += rows[3:-1]
            size += sum(int(key.split("/")[3].partition(".")[0]) for key in {*rows[:3], rows[-1]})
            answered = parts_of(rows[0])[1]
            if count >= MOST_CALLS or size > limits.REMEMBERED_BYTES or now - answered > limits.REMEMBERED_SECONDS:
                lost.append(rows[0])
                doomed += rows
            else:
                oldest = min(oldest, answered)
        dropped, beliefs = self.dropped(), (self._belief(catalog, key) for key in lost)
        dropped.add(
            (belief.call, [belief.tree] if belief.is_stored else None) for belief in beliefs if belief.about is None
        )
        dropped.note_oldest(oldest)
        for prefix, most in _MOST_ROWS.items():
            doomed += [key for key in keys if key.startswith(prefix)][:-most]
        self._store.put(self._space, dict.fromkeys(doomed), 0)


@lru_cache(maxsize=256)
def _relative(store: Store, scope: str) -> Remembered:
    return Remembered(Referee(store), scope)


def _by_call(keys: list[str]) -> Iterator[list[str]]:
    """The rows of each call. The newest call comes first, and of its rows the newest, and the last written."""
    calls: dict[str, list[str]] = {}
    for call, _, key in sorted(
        (parts_of(key) for key in reversed(keys) if key[0] == "r"), key=lambda parts: parts[1], reverse=True
    ):
        calls.setdefault(call, []).append(key)
    return iter(calls.values())
