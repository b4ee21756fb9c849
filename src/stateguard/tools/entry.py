"""What the ledger knows of one thing, and which part of that a given call may rely on. No I/O."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from stateguard.core.errors import Misuse
from stateguard.core.snapshot import Snapshot
from stateguard.tools.edits import Span
from stateguard.tools.shown_fields import unmarked

VERSION = 1
_MOST_VIEWS = 8


class Moment(NamedTuple):
    """When something was shown, written or decided."""

    at: float = 0.0
    turn: str | None = None

    def known_at(self, decided: Moment, now: float) -> bool:
        """Whether the model had this in front of it when it decided."""
        if self.turn is not None and self.turn == decided.turn:
            return False
        return not decided.at < self.at <= now  # a time in the future comes from another clock


class View(NamedTuple):
    """The state according to one read, brought up to date with the agent's own writes since."""

    moment: Moment
    #: What the agent believes. None if that is not known, which refuses every write.
    seen: Snapshot | None
    #: The same, with the changes that the agent caused but has not looked at.
    accepted: Snapshot | None
    #: The agent only wrote to it, and never read it.
    blind: bool = False


#: Stands for a read of which the ledger no longer knows what it showed.
LOST = View(Moment(), None, None)


class LedgerEntry:
    """The recent views of a thing, oldest first, and the states that pending approvals are bound to."""

    def __init__(self) -> None:
        self.views: list[View] = []
        self.wrote = Moment()
        #: The agent has been shown content of it. To write, copy or run a file is not to read it.
        self.read = False
        #: Those reads have never added up to all of its lines.
        self.partial = False
        self.bound: dict[str, Snapshot] = {}
        #: A content digest, and the lines of that content which partial reads have shown so far.
        self.covered: tuple[str, list[Span]] = ("", [])

    def view_for(self, decided: Moment, now: float) -> View | None:
        """The latest view that the model had. If it had none, the first one since, marked blind."""
        for view in reversed(self.views):
            if view.moment.known_at(decided, now):
                return view
        return self.views[0]._replace(blind=True) if self.views else None

    def add(self, view: View) -> None:
        """Append a view, unless it says nothing new."""
        if self.views:
            last = self.views[-1]
            if last.blind == view.blind and _same(last.seen, view.seen) and _same(last.accepted, view.accepted):
                self.views[-1] = view._replace(moment=last.moment)
                return
            if view.moment.turn is not None and view.moment.turn == last.moment.turn:
                self.views.pop()
        self.views.append(view)
        if len(self.views) > _MOST_VIEWS:
            self.views[:2] = [LOST]

    def lose(self) -> None:
        """Replace the views by one that refuses every write."""
        self.views = [LOST]

    def take_latest(self, others: Iterable[LedgerEntry]) -> None:
        """Be held to what the last of some other agents knows, as if this one had written it unread."""
        if self.views[-1:] == [LOST]:  # another's read must not stand in for one of its own that was lost
            return
        known = (entry for entry in (self, *others) if entry.views and (entry is self or entry.views[-1].seen))
        latest = max(known, key=lambda entry: max(entry.views[-1].moment.at, entry.wrote.at), default=self)
        if latest is not self:
            view = latest.views[-1]
            self.views = [View(Moment(), view.seen and unmarked(view.seen), view.accepted, blind=True)]

    def bind(self, name: str, snapshot: Snapshot) -> None:
        """Tie a call to a state. Asking for approval a second time does not move it."""
        self.bound.setdefault(name, snapshot)

    def advance(self, seen: Callable[[Snapshot], Snapshot], accepted: Callable[[Snapshot], Snapshot]) -> None:
        """Carry every view and binding across a change that the agent made."""
        self.views = [
            view._replace(seen=view.seen and seen(view.seen), accepted=view.accepted and accepted(view.accepted))
            for view in self.views
        ]
        self.bound = {name: accepted(state) for name, state in self.bound.items()}

    def encode(self) -> bytes:
        """The stored form."""
        views = []
        for view in self.views:
            data = {**view.moment._asdict(), "seen": view.seen and view.seen.to_data(), "blind": view.blind}
            if view.accepted and not _same(view.seen, view.accepted):
                data["accepted"] = view.accepted.to_data()
            views.append(data)
        bound = {name: state.to_data() for name, state in self.bound.items()}
        entry = {
            "version": VERSION,
            "views": views,
            "wrote": self.wrote,
            "read": self.read,
            "partial": self.partial,
            "bound": bound,
            "covered": self.covered,
        }
        return json.dumps(entry, separators=(",", ":")).encode()

    @classmethod
    def decode(cls, stored: bytes | None) -> LedgerEntry:
        """Load the stored form. A damaged entry refuses writes until the thing is read again."""
        entry = cls()
        if stored is None:
            return entry
        try:
            data = json.loads(stored)
            if data["version"] > VERSION:
                raise Misuse(f"the ledger has format version {data['version']}; upgrade stateguard to use it")
            entry.views = [_view(view) for view in data["views"]]
            entry.wrote = Moment(*data["wrote"])
            entry.read = data.get("read", any(view.moment.at for view in entry.views))
            entry.partial = data.get("partial", False)
            entry.bound = {name: Snapshot.from_data(state) for name, state in data["bound"].items()}
            entry.covered = (data["covered"][0], [(start, end) for start, end in data["covered"][1]])
        except (ValueError, LookupError, TypeError, AttributeError):
            entry.lose()
        return entry


def _view(data: dict[str, Any]) -> View:
    seen = Snapshot.from_data(data["seen"]) if data["seen"] else None
    accepted = Snapshot.from_data(data["accepted"]) if "accepted" in data else seen
    return View(Moment(data["at"], data["turn"]), seen, accepted, data["blind"])


def _same(first: Snapshot | None, second: Snapshot | None) -> bool:
    return first is second or (first is not None and second is not None and first.matches(second))
