"""Turn a verdict's findings into the refusal that the model reads, with only the diffs that it may see."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from stateguard.core.compare import Change, describe, finder
from stateguard.core.errors import Refusal, Unverifiable
from stateguard.core.guarding.referee import Referee
from stateguard.core.guarding.use import Verify
from stateguard.core.refusal import refused, unverified
from stateguard.core.resource import is_private, rebuild
from stateguard.core.snapshot import Snapshot
from stateguard.core.text import label
from stateguard.tools import shown_fields
from stateguard.tools.calls import Call, Depends
from stateguard.tools.ledger import Ledger
from stateguard.tools.verdict import Expectation, Finding

_STALE = {
    "changed": "it relies on something that has changed since you read it",
    "changed_since_approval": "what it acts on has changed since approval was asked",
    "concurrent_write": "it would overwrite what another of your calls wrote at the same time",
}
_UNKNOWN = {
    "unread": "you have not read {}",
    "forgotten": "there is no record of what you last saw of {}",
}


def refusal(tool: str, findings: Sequence[Finding], referee: Referee, scope: str) -> Refusal:
    """One refusal for all the findings: what is wrong, the diffs, and which reads to make."""
    reads = map(_advice, findings)
    if not (stale := [finding for finding in findings if finding.code in _STALE]):
        code, uri = findings[0].code, findings[0].expectation.depends.resource.uri
        name = ("all of " if findings[0].expectation.read_in_part else "") + label(uri)
        return refused(tool, _UNKNOWN[code].format(name), code=code, reads=reads, uri=uri)
    changes: dict[str, Change] = {}
    for _, expectation, now, before, _ in stale:
        found = shown_changes(expectation, before, now, referee, scope) if before else [Change(now.uri, "changed")]
        changes |= {change.uri: change for change in found}
    return refused(tool, _STALE[stale[0].code], code=stale[0].code, changes=changes.values(), reads=reads)


def shown_changes(
    expectation: Expectation, before: Snapshot, now: Snapshot, referee: Referee, scope: str
) -> list[Change]:
    """What differs, with no diff of a field that the agent was not shown, or of a file that it may not be shown."""
    resource, find = expectation.depends.resource, finder(before, now, partial(referee.recall, scope))

    def without_secrets(change: Change) -> Change:
        file = resource if change.uri == resource.uri else rebuild(change.uri)
        if "content" not in change.facets or not hasattr(file, "is_private"):
            return change
        # A name that has been retargeted leads to another file than the one that was read.
        if expectation.was_read and change.kind != "retargeted" and not is_private(file):
            return change
        rest = {name: pair for name, pair in change.facets.items() if name != "content" and None not in pair}
        return replace(change, diff=describe(replace(change, facets=rest), find))

    changes = [without_secrets(change) if change.diff else change for change in referee.changes(scope, before, now)]
    return shown_fields.hide(changes, expectation.view and expectation.view.seen, find)


def latest_expectation(depends: Depends, ledger: Ledger) -> Expectation:
    """What the agent knows of a thing by now, for a change that is found outside `judge`."""
    entry = ledger.get(depends.resource)
    return Expectation(depends, entry.views[-1] if entry.views else None, entry.read)


def _advice(finding: Finding) -> str:
    depends = finding.expectation.depends
    name = label(depends.resource.uri)
    if is_private(depends.resource):
        return f"Ask the user how to go on, as {name} may hold secrets"
    return depends.advice(finding.spans) if callable(depends.advice) else depends.advice or f"Read all of {name}"


class CallVerify(Verify):
    """Lets a handle inside a tool call refuse in the words that the model gets for any other stale call."""

    def __init__(self, referee: Referee, ledger: Ledger, call: Call) -> None:
        super().__init__(referee, ledger.scope, "")
        self._ledger = ledger
        self._call = call

    def __call__(
        self, expected: Snapshot, found: Snapshot | Unverifiable, *, code: str = "changed", remark: str = ""
    ) -> None:
        tool = self._call.tool
        refuse = partial(self._referee.refuse, scope=self._scope, tool=tool)
        depends = next((each for each in self._call.depends if each.resource.uri == expected.uri), None)
        if isinstance(found, Unverifiable):
            refuse(unverified(tool, found))
        elif depends is None or remark or code != "changed":
            super().__call__(expected, found, code=code, remark=remark)
        elif not expected.matches(found):
            finding = Finding(code, latest_expectation(depends, self._ledger), found, expected)
            refuse(refusal(tool, [finding], self._referee, self._scope))
