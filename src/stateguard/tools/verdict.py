"""Decide whether a call may run, from what it expects and what is there. No I/O."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from stateguard.core.compare import Recall
from stateguard.core.errors import Unverifiable
from stateguard.core.resource import tolerates
from stateguard.core.snapshot import Snapshot, digest
from stateguard.tools import edits
from stateguard.tools.beliefs import content_of
from stateguard.tools.calls import Call, Depends
from stateguard.tools.entry import LedgerEntry, Moment, View

_MOST_FINDINGS_IN_FOLDERS = 10


class Expectation(NamedTuple):
    """What a call may assume about one thing that it depends on."""

    depends: Depends
    #: What the agent knew of it when it decided on the call. None if the ledger has nothing.
    view: View | None
    #: Whether the agent has ever been shown its content.
    was_read: bool
    #: The state when approval for the call was asked, if it was.
    approved: Snapshot | None = None
    #: Whether another of the agent's calls has written to it since this one was decided on.
    raced: bool = False
    #: Whether the agent's reads of it have never added up to all of its lines.
    read_in_part: bool = False
    #: The call names only a folder that it deletes, and this is a file in it.
    in_deleted_folder: bool = False

    @classmethod
    def of(
        cls, depends: Depends, entry: LedgerEntry, decided: Moment, now: float, approval: str | None = None
    ) -> Expectation:
        approved, raced = entry.bound.get(approval) if approval else None, not entry.wrote.known_at(decided, now)
        return cls(depends, entry.view_for(decided, now), entry.read, approved, raced, entry.partial)

    @property
    def state(self) -> Snapshot | None:
        """The expected state. Only a whole-file write needs the agent to have seen its own commands' changes."""
        return self.view and (self.view.seen if self.depends.effect == "replace" else self.view.accepted)


class Finding(NamedTuple):
    """Why one expectation does not hold."""

    code: str
    expectation: Expectation
    now: Snapshot
    #: The state that `now` differs from, if there is one to show.
    before: Snapshot | None = None
    #: The lines that clear it when they are read, if less than all will do.
    spans: Sequence[edits.Span] | None = None


class Verdict(NamedTuple):
    """The call is refused if there is any finding."""

    findings: tuple[Finding, ...]
    #: The URIs of the things that the call writes over unread, where that is only logged.
    blind_writes: tuple[str, ...]


def judge(
    call: Call,
    expectations: Sequence[Expectation],
    states: Sequence[Snapshot | Unverifiable],
    recall: Recall,
    blind_writes: str | None = None,
) -> Verdict:
    """Hold each expectation against the present state. `blind_writes` is that setting of the rules."""
    findings, in_folders, blind = [], [], []
    for expectation, now in zip(expectations, states, strict=True):
        if isinstance(now, Unverifiable):
            raise now
        if (finding := _stale(expectation, now, recall) or _unknown(expectation, now, call.copied)) is None:
            continue
        if expectation.in_deleted_folder:
            if now.exists:
                in_folders.append(finding)
        elif finding.code == "unread" and not _needs_a_read(expectation.depends, now, blind_writes, call.copied):
            blind.append(expectation.depends.resource.uri)
        else:
            findings.append(finding)
    return Verdict((*findings, *in_folders[:_MOST_FINDINGS_IN_FOLDERS]), tuple(blind))


def _stale(expectation: Expectation, now: Snapshot, recall: Recall) -> Finding | None:
    """Whether the thing has changed in a way that the call would undo, or would act on unseen."""
    depends, approved, expected = expectation.depends, expectation.approved, expectation.state
    if approved and not approved.matches(now) and not tolerates(depends.resource, now):
        return Finding("changed_since_approval", expectation, now, approved)
    if expected and not expected.matches(now):
        if _leaves_the_change_intact(depends, expected, now, recall) or tolerates(depends.resource, now):
            return None
        return Finding("changed", expectation, now, expected, _unseen_lines(expectation, now, recall))
    if depends.effect == "replace" and expectation.raced and now.exists and not _writes_the_same(depends, now):
        return Finding("concurrent_write", expectation, now)
    return None


def _unknown(expectation: Expectation, now: Snapshot, is_copied: bool) -> Finding | None:
    """Whether the call relies on something that the agent has not read, or whose read the ledger has lost."""
    depends, view = expectation.depends, expectation.view
    if not now.exists:
        return None
    if view and not expectation.state and depends.effect != "edit":
        # A program that may never have been read can be run: a binary could not be read to clear this.
        is_only_run = view.blind and depends.effect == "use" and not depends.required
        return None if is_only_run else Finding("forgotten", expectation, now)
    loses_unread_lines = expectation.read_in_part and depends.effect == "replace" and not is_copied
    is_unread = not view or view.blind or not expectation.state or loses_unread_lines
    if is_unread and (depends.required or depends.effect in ("update", "replace", "delete")):
        return Finding("unread", expectation, now)
    return None


def _needs_a_read(depends: Depends, now: Snapshot, setting: str | None, is_copied: bool) -> bool:
    """Whether a write over something unread is refused. By default it is if the content would be gone for good."""
    if depends.required or setting:
        return depends.required or setting == "refuse"
    has_content = now.facets.get("content") not in (None, digest(b""))
    return depends.effect == "replace" and has_content and not is_copied and not _writes_the_same(depends, now)


def _leaves_the_change_intact(depends: Depends, expected: Snapshot, now: Snapshot, recall: Recall) -> bool:
    if expected.facets.get("target") != now.facets.get("target"):
        return False
    if depends.effect != "edit" or not expected.exists or "content" not in now.texts:
        return _writes_the_same(depends, now)
    return edits.miss_the_change(content_of(expected, recall), now.texts["content"], depends.edits)


def _writes_the_same(depends: Depends, now: Snapshot) -> bool:
    return depends.content is not None and digest(edits.encode(depends.content)) == now.facets.get("content")


def _unseen_lines(expectation: Expectation, now: Snapshot, recall: Recall) -> list[edits.Span] | None:
    """The lines that show every change, for advice that can name them. None if it takes all."""
    if not (callable(expectation.depends.advice) and expectation.view and "content" in now.texts):
        return None
    spans = []
    for state in (expectation.view.seen, expectation.view.accepted):
        if state is None or (old := content_of(state, recall)) is None:
            return None
        spans += edits.unseen_spans(old, now.texts["content"])
    return edits.join_spans(spans) or None
