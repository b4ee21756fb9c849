"""Decide whether one change has taken the work of others out of its file, or has only revised or tidied it."""

from __future__ import annotations

import stat
from typing import NamedTuple

from stateguard.adapter import digest
from stateguard_adapters.fs.observing.reading import content_of
from stateguard_adapters.fs.privacy import is_secret_like
from stateguard_adapters.workspace.authors.evidence import Evidence
from stateguard_adapters.workspace.authors.lines import Difference, Work, discarded, lines_of
from stateguard_adapters.workspace.authors.others import Others
from stateguard_adapters.workspace.files.layout import same_code
from stateguard_adapters.workspace.guarding.seen import Seen
from stateguard_adapters.workspace.history import sqlite_files
from stateguard_adapters.workspace.history.database import History
from stateguard_adapters.workspace.history.model import UNPROVEN, CallRecord, Change
from stateguard_adapters.workspace.history.versions import as_text

#: So short a file is mostly replaced by any revision of it.
_FEW_LINES = 3


class Removal(NamedTuple):
    """The work that a change took out of its file. It may still be in another file, or in git."""

    change: Change
    work: Work
    #: The content that the work started from.
    base: bytes
    #: The agent had been shown the work.
    is_seen: bool


def removal(change: Change, evidence: Evidence, others: Others, seen: Seen) -> Removal | None:
    """What a change has removed, if that is to be told."""
    base = _base(change, seen)
    work = _unseen_commit(change, base, evidence, others) if change.old.commit else others.work_before(change)
    if not work:
        return None
    at_stake = Removal(change, work, base, seen.has_seen(change.path, change.old, work))
    gone = _gone(at_stake, evidence, others)
    return at_stake._replace(work=gone) if gone else None


def is_surely_by(call: CallRecord, change: Change) -> bool:
    """Whether a change cannot well be a person's own revision of their lines."""
    return change.author == call.conversation and not call.is_unattended


def _base(change: Change, seen: Seen) -> bytes:
    """What the work started from: the version that the agent saw before it, or else the commit."""
    digests = seen.digests(change.path)
    if digests and change.old.digest not in digests and (content := seen.recall(digests[1])) is not None:
        return content
    return b"" if change.old.commit else seen.versions.committed(change.top, change.head, change.path) or b""


def _unseen_commit(change: Change, read: bytes, evidence: Evidence, others: Others) -> Work:
    """Git has the old version, but an agent that writes back what it read before that commit takes the commit out."""
    if not read or change.new.commit or not change.new.digest or evidence.uses_git:
        return Work()
    old, base = others.versions.text(change.top, change.path, change.old), as_text(read)
    return others.work_in_text(old, change.path, base, ()) if old and base else Work()


def _gone(at_stake: Removal, evidence: Evidence, others: Others) -> Work:
    """The part of the work that is gone. The first rule that fits decides."""
    (change, work, base, is_seen), call, versions = at_stake, evidence.call, others.versions
    top, path = change.top, change.path
    new = versions.content(top, path, change.new)
    is_other_kind = change.new.mode and stat.S_IFMT(change.new.mode) != stat.S_IFMT(change.old.mode)
    is_gone = new == b"" or change.new.commit or is_other_kind
    if is_gone or new in (base, versions.committed(top, change.head, path)):  # deleted, emptied or put back
        return Work() if _is_temporary(change, evidence, others) else work
    if call.kind == "check" and evidence.is_report(change) and not (new or b"").startswith(sqlite_files.MAGIC):
        return Work()
    if is_seen and (call.kind == "tool" or path in call.spelled):  # it wrote the new text out, knowing the old one
        return Work()
    old_text, new_text = versions.text(top, path, change.old), versions.text(top, path, change.new)
    if work.whole or old_text is None or new_text is None:
        return work if _replaces_whole(call, change, new) else Work()
    difference = Difference(old_text, new_text)
    if is_seen and not difference.is_mostly_replaced():
        return Work()
    gone = discarded(work, difference, renamed=evidence.words, has_keys=is_secret_like(path))
    is_tidied = call.tidies and not (difference.has_new_line() or 2 * change.new.size < change.old.size)
    if gone and (is_tidied or same_code(path, old_text, new_text, brackets=False)):
        return Work()
    if is_surely_by(call, change):
        return gone
    if work.authors == {UNPROVEN} and _is_made_anew(call, change, others.history):
        return Work()
    return _not_typed_over(call, change, gone, difference, base)


def _not_typed_over(call: CallRecord, change: Change, gone: Work, difference: Difference, base: bytes) -> Work:
    """A person may have typed this change. Keep only the removed lines that do not look like their revision."""
    is_program = call.kind != "check" and not call.is_unattended
    if difference.is_mostly_replaced() and (is_program or difference.line_count > _FEW_LINES):
        return gone
    if not is_program:
        return Work()
    older, lines = set(lines_of(base)), {}
    for line, claim in gone.lines.items():
        # A line that is typed anew has another in its place. Bytes that a program writes over leave the size.
        is_overwritten = change.old.size == change.new.size and not difference.revises(line, frozenset())
        if is_overwritten or older.issuperset(difference.in_its_place(line)):
            lines[line] = claim
    return Work(lines, gone.cuts)


def _replaces_whole(call: CallRecord, change: Change, new: bytes | None) -> bool:
    """Whether a file whose lines cannot be compared has been replaced. One that has only grown has lost nothing."""
    if call.kind == "check" or call.is_unattended or change.old.digest == change.new.digest:
        return False
    old, present = change.old, new if new is not None else content_of(change.path)
    is_no_smaller = change.new.size >= old.size
    if present is not None and old.digest.startswith("sha256:"):
        has_grown = digest(present[: old.size]) == old.digest
    else:  # it was too large to read, and its inode stands in for a digest
        has_grown = old.digest.split()[0] == change.new.digest.split()[0] and is_no_smaller
    return not (has_grown or ((present or b"").startswith(sqlite_files.MAGIC) and is_no_smaller))


def _is_temporary(change: Change, evidence: Evidence, others: Others) -> bool:
    """Whether a version came and went during a test run, as its scratch files do and a person's second thoughts."""
    first = evidence.first[change.path]
    is_unaimed = evidence.call.kind != "program" and not evidence.call.aims_at(change.path)
    return is_unaimed and first is not change and not others.work_before(first)


def _is_made_anew(call: CallRecord, change: Change, history: History) -> bool:
    """Whether an earlier run of the same command left the old version, so that it writes this file each time."""
    earlier = [other for other in history.changes_of(change.path) if other.number < change.number]
    maker = history.call(earlier[-1].call) if earlier and earlier[-1].call != call.number else None
    return maker is not None and maker.command == call.command
