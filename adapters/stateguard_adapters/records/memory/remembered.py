"""What an agent believes about a set of records: the replies that it was given, with its own later changes in them.

Most are never needed, so remembering one is a single store write with nothing decoded. The same space of the store
holds the rows of the `journal`.
"""

from __future__ import annotations

import contextlib
import json
import time
from collections.abc import Mapping
from functools import lru_cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from stateguard import StateguardError, Unverifiable, limits
from stateguard.adapter import Referee, Store, digest, ordered_time, quoted, submit
from stateguard_adapters.records.calls.call import ParsedCall
from stateguard_adapters.records.calls.catalog import Catalog
from stateguard_adapters.records.calls.repeating import handles_secrets
from stateguard_adapters.records.memory import upgrade
from stateguard_adapters.records.memory.belief import Belief, RowName, Rows, held_replies, parts_of, row_for
from stateguard_adapters.records.memory.dropped import REPLY_SECONDS, Dropped
from stateguard_adapters.records.memory.family import ALONE, Family
from stateguard_adapters.records.replies.digests import hide
from stateguard_adapters.records.replies.reply import Reply, meaning
from stateguard_adapters.records.values import Json

if TYPE_CHECKING:
    from concurrent.futures import Future

MOST_CALLS = limits.REMEMBERED_READS
#: How many rows of writes and of refusals are kept.
_MOST_ROWS = {"j/": 64, "t/": 256, **upgrade.OLD_ROWS}
_SWEEP_ROWS = 64
_SWEEP_SECONDS = 3600


class Remembered:
    """One scope's rows."""

    def __init__(self, referee: Referee, scope: str, family: Family = ALONE) -> None:
        self.referee = referee
        self.scope = scope
        self.family = family
        #: The same for all the scopes whose writes go into one journal, and so must not make one call twice at once.
        self.journal_name = digest(ascii(next(iter(family.pools), scope)).encode())[7:39]
        self._store = referee.store
        self._space = "reads/" + quoted(scope)
        self._unswept_rows = self._unswept_bytes = 0
        self._rows_between_sweeps = _SWEEP_ROWS
        self._swept_at = -float(_SWEEP_SECONDS)
        self._beliefs: dict[str, Belief] = {}
        self._gap = (scope, "#reads")
        self._noting_gap: Future[None] | None = None
        #: The relative that has each row of the journal which was last borrowed.
        self._lenders: dict[str, Remembered] = {}

    def add(self, read: ParsedCall, reply: Reply, head: Json, answered: float | None = None) -> None:
        """Remember a reply. If the store is down, say so and make up for it when it is back."""
        catalog, error, was_seen = read.catalog, reply.trouble, "about" not in head
        if error is not None and meaning(error, read.arguments) == "passing":
            return
        answered = answered or ordered_time()
        if error is None and was_seen and self._keeps_values(read):
            rows = row_for(read, head, {"body": reply.body}, answered, reply.size)
        else:
            tree = catalog.tree_of(read.tool, reply.body) if error is None else None
            rows = self.row_of_tree(read, tree, head, answered, reply.size)
        try:
            self.put(catalog, rows)
            if was_seen:
                self.referee.note("check", scope=self.scope, tool=read.tool, uris=[read.uri])
        except Unverifiable as cause:
            self.referee.gaps.add(self._gap)
            if self._noting_gap is None or self._noting_gap.done():
                self._noting_gap = submit(self._note_gap_when_the_store_is_back)
            self.referee.note("unrecorded", "warning", scope=self.scope, tool=read.tool, code=cause.code)

    def row_of_tree(self, read: ParsedCall, tree: Any, head: Json, answered: float, size: int) -> Rows:
        """The row for a decoded reply. Of one that the agent did not see, only digests are kept."""
        if tree is None:
            content = {"failed": True}
        elif self._keeps_values(read) and "about" not in head:
            content = {"tree": tree}
        else:
            content = {"digests": hide(tree)}
        return row_for(read, head, content, answered, size)

    def put(self, catalog: Catalog, rows: Mapping[str, bytes | None]) -> None:
        self._store.put(self._space, rows, REPLY_SECONDS)
        if self._lenders or self.family.pools:
            self._tell_the_family(catalog, rows)
        for row, stored in rows.items():
            if stored is None:
                held_replies.pop(row)
            else:
                self._unswept_rows += 1
                self._unswept_bytes += len(stored)
        is_due = self._unswept_rows >= self._rows_between_sweeps or self._unswept_bytes > limits.REMEMBERED_BYTES // 8
        if is_due or abs(time.time() - self._swept_at) > _SWEEP_SECONDS:
            self._sweep(catalog)

    def rows(self, prefix: str = "") -> list[str]:
        """The names of the rows, least recently written first."""
        return self._store.keys(self._space, prefix)

    def get(self, row: str) -> Any:
        """A row that is not a reply; None if it is missing or damaged."""
        with contextlib.suppress(ValueError):
            return json.loads(self._store.get(self._lenders.get(row, self)._space, row) or b"")
        return None

    def beliefs(self, catalog: Catalog, rows: list[str], before: float) -> list[Belief]:
        """For each call, the last reply that was given before a time. The newest comes first."""
        latest: dict[str, str] = {}
        for call, answered, _, row in _replies_newest_first(rows, self._beliefs):
            if answered <= before:
                latest.setdefault(call, row)
        self._beliefs = beliefs = {row: self._belief(catalog, row) for row in latest.values()}
        return list(beliefs.values())

    def borrow(self, catalog: Catalog, own_rows: list[str], before: float) -> tuple[list[Belief], list[str]]:
        """The relatives' beliefs, and the rows of their journals that count as this scope's."""
        beliefs: dict[str, Belief] = {}
        lenders, known = {}, set(own_rows)
        for scope in self.family.relatives():
            relative = _relative(self._store, scope)
            rows = [row for row in relative.rows() if row not in known]
            beliefs |= {belief.row: belief for belief in relative.beliefs(catalog, rows, before)}
            for row in rows:
                is_unanswered = row.startswith("j/") and row.endswith("/")
                if is_unanswered or (row.startswith(("j/", "t/")) and self.family.works_together):
                    lenders[row] = relative
        self._lenders = lenders
        return [belief for belief in beliefs.values() if not (belief.is_a_baseline or belief.is_lost)], list(lenders)

    def dropped(self) -> Dropped:
        """What is left of the replies that are gone. Raises `Unverifiable` if the store is down."""
        dropped = Dropped(self._store, self.scope)
        if self._gap in self.referee.gaps:
            dropped.note_gap()
            self.referee.gaps.discard(self._gap)
        return dropped

    def _keeps_values(self, read: ParsedCall) -> bool:
        return self.referee.keep_content and not handles_secrets(read)

    def _tell_the_family(self, catalog: Catalog, rows: Mapping[str, bytes | None]) -> None:
        for row, stored in rows.items():
            if (lender := self._lenders.pop(row, None)) and stored is None:
                lender.put(catalog, {row: None})
        # A reply that one write has replaced may still show other things to other relatives.
        shared = {row: stored for row, stored in rows.items() if stored is not None or not row.startswith("r/")}
        for scope in self.family.pools:
            _relative(self._store, scope).put(catalog, shared)

    def _belief(self, catalog: Catalog, row: str) -> Belief:
        known = self._beliefs.get(row)
        if known is not None and known.call.catalog is catalog:
            return known
        return Belief(catalog, row, lambda: self._store.get(self._space, row) or b"")

    def _note_gap_when_the_store_is_back(self) -> None:
        """The write may come through a replica on another machine, which cannot see this one's mark."""
        while self._gap in self.referee.gaps:
            time.sleep(0.25)
            with contextlib.suppress(StateguardError):
                self.dropped()

    def _sweep(self, catalog: Catalog) -> None:
        """Delete the replies that later ones have replaced, and drop the oldest calls beyond the limits."""
        now = self._swept_at = time.time()
        self._unswept_rows = self._unswept_bytes = 0
        rows = self._store.keys(self._space)
        self._rows_between_sweeps = max(
            _SWEEP_ROWS, len(rows) // 4
        )  # so that a read's share of the cost stays the same
        by_call: dict[str, list[RowName]] = {}
        for name in _replies_newest_first(rows, self._beliefs):
            by_call.setdefault(name.call, []).append(name)
        doomed, lost, size, oldest = list[str](), [], 0, now
        for count, replies in enumerate(by_call.values()):
            # A write that is waiting needs a reply from before it arrived, and the first one will do.
            doomed += (name.row for name in replies[3:-1])
            size += sum(name.size for name in {*replies[:3], replies[-1]})
            answered = replies[0].answered
            if count >= MOST_CALLS or size > limits.REMEMBERED_BYTES or now - answered > limits.REMEMBERED_SECONDS:
                lost.append(self._belief(catalog, replies[0].row))
                doomed += (name.row for name in replies)
            else:
                oldest = min(oldest, answered)
        dropped = self.dropped()
        dropped.add((belief.call, [belief.tree] if belief.is_stored else None) for belief in lost if belief.was_seen)
        dropped.note_oldest(oldest)
        for prefix, most in _MOST_ROWS.items():
            doomed += [row for row in rows if row.startswith(prefix)][:-most]
        self._store.put(self._space, dict.fromkeys(doomed), 0)


@lru_cache(maxsize=32)
def _relative(store: Store, scope: str) -> Remembered:
    return Remembered(Referee(store), scope)


def _replies_newest_first(rows: list[str], loaded: Mapping[str, Belief]) -> list[RowName]:
    """Of two with the same time, the one that was written last comes first."""
    names = [loaded[row].name if row in loaded else parts_of(row) for row in reversed(rows) if row[0] == "r"]
    return sorted(names, key=attrgetter("answered"), reverse=True)
