"""Decide whether a call may run, and say why not."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from stateguard.core.compare import Change, describe
from stateguard.core.errors import Refusal
from stateguard.core.guarding.referee import Referee
from stateguard.core.refusal import refused
from stateguard.core.resource import Resource, is_private, rebuild, tolerates, verifies_on_write
from stateguard.core.snapshot import Snapshot, digest
from stateguard.core.system.clock import ordered_time
from stateguard.core.text import label
from stateguard.tools import edits, shown_fields
from stateguard.tools.beliefs import content_of
from stateguard.tools.calls import Depends
from stateguard.tools.entry import LedgerEntry, Moment, View

_STALE = {
    "changed": "it relies on something that has changed since you read it",
    "changed_since_approval": "what it acts on has changed since approval was asked",
    "concurrent_write": "it would overwrite what another of your calls wrote at the same time",
}
_UNKNOWN = {
    "unread": "you have not read {}",
    "forgotten": "there is no record of what you last saw of {}",
}


class Finding(NamedTuple):
    """Why one dependency does not hold."""

    code: str
    depends: Depends
    changes: Sequence[Change] = ()
    #: The lines that clear it when they are read, if less than all will do.
    spans: Sequence[edits.Span] | None = None


class Basis:
    """What one call may assume about one of its dependencies."""

    def __init__(self, depends: Depends, entry: LedgerEntry, decided: Moment, binding: str) -> None:
        now = ordered_time()
        self.depends = depends
        self._view = view = entry.view_for(decided, now)
        self._entry = entry
        self._bound = entry.bound.get(binding)
        self._raced = not entry.wrote.known_at(decided, now)
        self.expected = view and (view.seen if depends.effect == "replace" else view.accepted)

    @property
    def needs_a_look(self) -> bool:
        """False for something that the call leaves alone and the agent knows nothing about."""
        return bool(self.depends.effect != "use" or self.depends.required or self._view or self._bound)

    @property
    def left_to_the_write(self) -> bool:
        """Whether the resource's handle verifies as it writes, so that a look now would add nothing."""
        plain = self.depends.effect != "use" and not self._bound
        return plain and verifies_on_write(self.depends.resource, self.expected)

    def judge(self, now: Snapshot, referee: Referee, scope: str) -> Finding | None:
        """Compare with the present state. A blind write comes back as `unread`, for the caller to weigh."""
        depends = self.depends
        explain = partial(shown_changes, depends.resource, self._entry, referee=referee, scope=scope, view=self._view)
        if self._bound and not self._bound.matches(now) and not tolerates(depends.resource, now):
            return Finding("changed_since_approval", depends, explain(self._bound, now))
        if self.expected and not self.expected.matches(now):
            if not self._harmless(self.expected, now, referee, scope) and not tolerates(depends.resource, now):
                return Finding("changed", depends, explain(self.expected, now), self._unseen(now, referee, scope))
        elif depends.effect == "replace" and self._raced and now.exists and not self._writes_the_same(now):
            return Finding("concurrent_write", depends, [Change(now.uri, "changed")])
        if not now.exists:
            return None
        if self._view and not self.expected and depends.effect != "edit":
            # A program that may never have been read can be run: a binary could not be read to clear this.
            harmless = self._view.blind and depends.effect == "use" and not depends.required
            return None if harmless else Finding("forgotten", depends)
        unread = not self._view or self._view.blind or not self.expected
        if unread and (depends.required or depends.effect in ("update", "replace", "delete")):
            return Finding("unread", depends)
        return None

    def replaces_content(self, now: Snapshot) -> bool:
        """Whether the call writes a whole file over content that would then be gone."""
        has_content = now.facets.get("content") not in (None, digest(b""))
        return self.depends.effect == "replace" and has_content and not self._writes_the_same(now)

    def _unseen(self, now: Snapshot, referee: Referee, scope: str) -> list[edits.Span] | None:
        if not (callable(self.depends.advice) and self._view and "content" in now.texts):
            return None
        spans = []
        for state in (self._view.seen, self._view.accepted):
            if state is None or (old := content_of(state, partial(referee.recall, scope))) is None:
                return None
            spans += edits.unseen_spans(old, now.texts["content"])
        return edits.join_spans(spans) or None

    def _writes_the_same(self, now: Snapshot) -> bool:
        content = self.depends.content
        return content is not None and digest(edits.encode(content)) == now.facets.get("content")

    def _harmless(self, expected: Snapshot, now: Snapshot, referee: Referee, scope: str) -> bool:
        """Whether the call would leave the outside change intact."""
        if expected.facets.get("target") != now.facets.get("target"):
            return False
        if self.depends.effect != "edit" or not expected.exists or "content" not in now.texts:
            return self._writes_the_same(now)
        seen = content_of(expected, partial(referee.recall, scope))
        return edits.miss_the_change(seen, now.texts["content"], self.depends.edits)


def shown_changes(
    resource: Resource,
    entry: LedgerEntry,
    before: Snapshot,
    now: Snapshot,
    referee: Referee,
    scope: str,
    view: View | None = None,
) -> list[Change]:
    """What differs, with no diff of a field that the agent was not shown, or of a file that it may not be shown.

    `view` is what the agent knew when it decided. The default is the latest.
    """
    at_hand = {state.facets.get(name): text for state in (before, now) for name, text in state.texts.items()}

    def find(wanted: str) -> bytes | None:
        return at_hand.get(wanted) or referee.recall(scope, wanted)

    def without_secrets(change: Change) -> Change:
        file = resource if change.uri == resource.uri else rebuild(change.uri)
        if "content" not in change.facets or not hasattr(file, "is_private"):
            return change
        # A name that has been retargeted leads to another file than the one that was read.
        if entry.read and change.kind != "retargeted" and not is_private(file):
            return change
        rest = {name: pair for name, pair in change.facets.items() if name != "content" and None not in pair}
        return replace(change, diff=describe(replace(change, facets=rest), find))

    known = next((view.seen for view in ([view] if view else reversed(entry.views))), None)
    changes = referee.changes(scope, before, now)
    return shown_fields.hide([without_secrets(change) if change.diff else change for change in changes], known, find)


def refusal(tool: str, findings: Sequence[Finding]) -> Refusal:
    """One refusal for all the findings: what is wrong, the diffs, and which reads to make."""
    reads = map(_advice, findings)
    if stale := [finding for finding in findings if finding.code in _STALE]:
        changes = {change.uri: change for finding in stale for change in finding.changes}.values()
        return refused(tool, _STALE[stale[0].code], code=stale[0].code, changes=changes, reads=reads)
    code, uri = findings[0].code, findings[0].depends.resource.uri
    return refused(tool, _UNKNOWN[code].format(label(uri)), code=code, reads=reads, uri=uri)


def _advice(finding: Finding) -> str:
    advice = finding.depends.advice
    if is_private(finding.depends.resource):
        return f"Ask the user how to go on, as {label(finding.depends.resource.uri)} may hold secrets"
    return advice(finding.spans) if callable(advice) else advice or f"Read all of {label(finding.depends.resource.uri)}"
