"""The one path from two snapshots to a refusal: compare, keep the texts, audit, raise."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Any, Literal

from stateguard.core.compare import Change, compare
from stateguard.core.errors import Misuse, Refusal, StateChanged, Unverifiable
from stateguard.core.snapshot import Snapshot
from stateguard.core.system import audit as events
from stateguard.core.system.locking import Lease, acquire
from stateguard.stores import Store, open_store
from stateguard.stores.content import Texts
from stateguard.stores.gaps import Gaps

Mode = Literal["enforce", "observe"]

_MOST_AUDITED = 100
_began: ContextVar[float | None] = ContextVar("stateguard_began", default=None)


@contextlib.contextmanager
def timed() -> Iterator[None]:
    """A verdict that is given inside says how long it took, as `added_ms`."""
    token = _began.set(time.perf_counter())
    try:
        yield
    finally:
        _began.reset(token)


class Referee:
    """The store, mode and audit sink that a guard works with. Safe to share between threads."""

    def __init__(
        self,
        store: str | os.PathLike[str] | Store | None = None,
        *,
        mode: Mode = "enforce",
        lock_timeout: float = 10.0,
        keep_content: bool = True,
        audit: events.Sink | None = None,
    ) -> None:
        if mode not in ("enforce", "observe"):
            raise Misuse(f"mode must be 'enforce' or 'observe', not {mode!r}")
        if not isinstance(lock_timeout, int | float) or not lock_timeout >= 0:
            raise Misuse(f"lock_timeout must be a number of seconds, not {lock_timeout!r}")
        self.store = open_store(store)
        self.gaps = Gaps(self.store.url)
        self.mode = mode
        self.lock_timeout = lock_timeout
        self.keep_content = keep_content
        self._audit = audit

    timed = staticmethod(timed)

    def note(self, event: str, level: str = "info", **fields: Any) -> None:
        """Emit an audit event. The fields must hold neither content nor argument values."""
        if event in events.VERDICTS:
            if (began := _began.get()) is not None:
                fields.setdefault("added_ms", round((time.perf_counter() - began) * 1000, 3))
            if "opentelemetry.trace" in sys.modules or "opentelemetry.metrics" in sys.modules:
                _export(event, fields)
        if self._audit is not None:
            self._audit(events.stamp(event, level, fields))
        elif events.wanted_by_application(level):
            events.to_structlog(events.stamp(event, level, fields))

    def keep(self, scope: str, *snapshots: Snapshot) -> None:
        """Keep the texts of snapshots for later diffs, if `keep_content` allows it."""
        if self.keep_content:
            Texts(self.store, scope).add(*snapshots)

    def recall(self, scope: str, wanted: str) -> bytes | None:
        """The kept bytes of a digest, if they are still there."""
        return Texts(self.store, scope).read(wanted)

    def changes(self, scope: str, before: Snapshot, after: Snapshot) -> list[Change]:
        """Compare, with diffs from the kept texts. Both sides are kept, for the log to show later."""
        found = compare(before, after, lambda wanted: self.recall(scope, wanted))
        if found:
            self.keep(scope, before, after)
        return found

    def refuse(self, refusal: Refusal, **fields: Any) -> None:
        """Audit a refusal and raise it. In observe mode, return instead."""
        if isinstance(refusal, StateChanged):
            fields["changes"] = [_audited(change) for change in refusal.changes[:_MOST_AUDITED]]
        elif isinstance(refusal, Unverifiable) and refusal.uri:
            fields["uris"] = [refusal.uri]
        if self.mode == "observe":
            self.note("observed", "warning", code=refusal.code, **fields)
            return
        self.note("refusal", code=refusal.code, **fields)
        raise refusal

    def lock(self, names: Iterable[str], call: str = "") -> Lease:
        """Lock things by name, across processes. Raises `Unverifiable` after `lock_timeout`."""
        return acquire(self.store, names, self.lock_timeout, call)


class DryRunReferee(Referee):
    """Has another referee's store and settings, and holds its audit events back until `publish`."""

    def __init__(self, real: Referee) -> None:
        super().__init__(real.store, mode=real.mode, lock_timeout=real.lock_timeout, keep_content=real.keep_content)
        self.gaps = real.gaps
        self._real = real
        self._events: list[tuple[str, str, events.Event]] = []

    def note(self, event: str, level: str = "info", **fields: Any) -> None:
        self._events.append((event, level, fields))

    def publish(self) -> None:
        """Emit the events that were held back."""
        for event, level, fields in self._events:
            self._real.note(event, level, **fields)


def _audited(change: Change) -> events.Event:
    """A change without its diff, which is content."""
    facets = {name: list(pair) for name, pair in change.facets.items()}
    return {"uri": change.uri, "kind": change.kind, "facets": facets}


def _export(verdict: str, fields: events.Event) -> None:
    # The verdict stands, whatever the application's exporters or its version of OpenTelemetry do.
    with contextlib.suppress(Exception):
        from stateguard.core.system.telemetry import record

        record(verdict, fields)
