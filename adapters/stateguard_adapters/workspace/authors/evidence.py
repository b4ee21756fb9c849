"""Whose a change is that was made while a call ran.

Nobody can see who wrote a file. So a change is the agent's own only on evidence, and is otherwise left unproven.
"""

from __future__ import annotations

import os
import re
import time
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from stateguard_adapters.fs.privacy import TEMPLATES
from stateguard_adapters.workspace.authors.lines import Difference, Words, words_of
from stateguard_adapters.workspace.authors.versions import Versions
from stateguard_adapters.workspace.files import databases, kinds
from stateguard_adapters.workspace.files.layout import is_text, same_code
from stateguard_adapters.workspace.files.repository import State, name_in
from stateguard_adapters.workspace.history.copies import content_of
from stateguard_adapters.workspace.history.database import History
from stateguard_adapters.workspace.history.model import UNPROVEN, Call, Change
from stateguard_adapters.workspace.history.scan import CLOCK_TICK

#: A hook must answer before the agent stops waiting, however many files have changed.
PATIENCE_SECONDS = 12
_MOST_SCRIPTS = 5
_LARGEST_SCRIPT = 1 << 18
#: A person does not start this many files in one folder during one command.
_BATCH = 3


def aims_at(call: Call, path: str) -> bool:
    """Whether a call is known to write, move or destroy a path."""
    return kinds.is_within(path, call.aims)


def covers(call: Call, change: Change) -> bool:
    """Whether a change was made while a call ran, somewhere that the call could reach."""
    if change.number <= call.after or change.time > (call.until or change.time):
        return False
    if call.kind in ("tool", "edit"):
        return change.path in call.targets
    # A file that a folder's move has brought bears an older time: one before the call, or while it waited.
    waited = call.since is not None and call.began - CLOCK_TICK <= change.time < call.since - CLOCK_TICK
    waited = waited and not kinds.is_within(os.path.dirname(change.path), call.moves.values())
    return not waited and (not change.top or kinds.is_within(change.top, call.tops))


class Runs:
    """The times at which a conversation's commands ran. Ask with `moment in runs`."""

    def __init__(self, history: History, conversation: str) -> None:
        self._history, self._conversation = history, conversation

    @cached_property
    def _spans(self) -> list[tuple[float, float]]:
        calls = [c for c in self._history.calls_of(self._conversation) if c.kind in ("program", "check", "command")]
        return [(call.since or call.began, call.until or time.time()) for call in calls if not call.abandoned]

    def __contains__(self, moment: float) -> bool:
        return any(start <= moment <= end for start, end in self._spans)


class Evidence:
    """Settles the changes of one call. `command` is its whole text, as far as that is at hand."""

    def __init__(self, versions: Versions, call: Call, changes: Sequence[Change], command: str) -> None:
        self._versions, self._call, self._changes, self.command = versions, call, changes, command
        self._files = [change for change in changes if not change.is_of_git]

    @cached_property
    def text(self) -> bytes:
        """The command, and the scripts that it runs. One that has changed meanwhile would be evidence for itself."""
        changed = {change.path for change in self._files}
        scripts = [content_of(path) or b"" for path in self._call.scripts[:_MOST_SCRIPTS] if path not in changed]
        texts = [script for script in scripts if len(script) <= _LARGEST_SCRIPT and is_text(script)]
        return b"\n".join([self.command.encode(errors="replace"), *texts])

    @cached_property
    def words(self) -> Words:
        """Those of `text`, also where an escape such as `\\n` runs into one."""
        return words_of(self.text) | words_of(re.sub(rb"\\[nrt]", b" ", self.text))

    @property
    def uses_git(self) -> bool:
        return self._call.kind != "check" and not self.words.isdisjoint([b"git", b"gh", b"jj"])

    def settle(self) -> None:
        """Give each change its author."""
        call, versions = self._call, self._versions
        versions.fetch((c.top, c.old.commit, c.path) for c in self._files if not (c.old.digest or c.new.commit))
        writes, deadline = Counter(() if call.abandoned else call.targets), time.monotonic() + PATIENCE_SECONDS
        for change in reversed(self._changes):  # if a target has one version too many, the earliest is a person's save
            if change.is_of_git:
                is_deleted = not change.new.digest and (call.kind == "program" or aims_at(call, change.path))
                is_own = is_deleted or (self.uses_git and not (call.abandoned and call.since is None))
            else:
                writes[change.path] -= 1
                is_own = writes[change.path] >= 0 or (time.monotonic() < deadline and self._is_own(change))
                change.carried = self.uses_git and change.path not in call.targets
            change.author, change.call = call.conversation if is_own else UNPROVEN, call.number
        self._follow_moves()

    def _is_own(self, change: Change) -> bool:
        call, is_gone = self._call, not change.new.digest or bool(change.new.commit)
        if kinds.is_within(change.path, call.moves.values()):
            return self._last[change.path] is change
        if is_gone and (call.kind == "program" or aims_at(call, change.path) or self._is_moved_away(change.path)):
            return True
        if is_gone or call.kind not in ("program", "check"):
            return False
        if change.path in self._outputs:
            return True
        old = self._versions.content(change.top, change.path, change.old)
        new = self._versions.content(change.top, change.path, change.new)
        if new is not None and kinds.is_generated(change.path, new):
            return True
        if not self._versions.exists(change.top, change.path, change.old) and self._is_made_by_program(change):
            return True
        if call.kind == "check":
            is_layout = old is not None and new is not None and same_code(change.path, old, new, brackets=False)
            return is_layout or self.is_report(change)
        return self._is_programs_change(change, old, new)

    def _is_programs_change(self, change: Change, old: bytes | None, new: bytes | None) -> bool:
        # That a program writes a file accounts for its last version, and not for a save that came before.
        if self._last[change.path] is change and (change.path in self._merged or self._is_named_as_output(change)):
            return True
        if old is None or new is None or new.startswith(databases.MAGIC) or not is_text(new):
            return not kinds.is_typed(change.path) or self._is_named(change)
        difference = Difference(old, new)
        if self._call.tidies and not difference.has_new_line():
            return True
        unexplained = difference.new_words() - self.words
        if not unexplained or unexplained <= _of_templates(change.path) or b"\n<<<<<<< " in b"\n" + new:
            return True
        is_its_file = self._is_named(change) and not self._versions.work_before(change, self._call.conversation)
        return (is_its_file and not self._is_tracked(change)) or same_code(change.path, old, new, brackets=False)

    def is_report(self, change: Change) -> bool:
        """Whether a file that a test run has changed looks like its output, and not like someone's edit."""
        if kinds.is_typed(change.path):
            return False
        if not self._is_tracked(change):
            return True
        history = self._versions.history
        first = history.changes_of(change.path)[0]  # one that a test run made stays a report once it is committed
        makers = history.calls("number = ?", first.call) if first.author == self._call.conversation else []
        return any(call.kind == "check" for call in makers)

    def _is_made_by_program(self, change: Change) -> bool:
        """For a new file."""
        name = change.path[len(change.top) + 1 :]
        is_batch = self._new_in_folder[os.path.dirname(change.path)] >= _BATCH
        if kinds.is_within(change.path, self._call.fills) or 0 < _written_at(change.path) < self._call.began - 1:
            return True  # a file out of an archive bears an older time than a save would
        return is_batch or not kinds.is_typed(name) or kinds.is_output(name) or self._is_named(change)

    def _is_named(self, change: Change) -> bool:
        """Whether a file is named more often than the call's known writes explain."""
        if os.fsencode(os.path.basename(change.path)) not in self.text:
            return False
        mentions = len(re.findall(_name(change.path), self.text))
        return mentions > self._call.targets.count(change.path) and change.path not in self._call.scripts

    def _is_named_as_output(self, change: Change) -> bool:
        """Whether a script writes to a file by name, or code within the command has the name in quotes."""
        if os.fsencode(os.path.basename(change.path)) not in self.text:  # a pattern is slow to compile
            return False
        name = _name(change.path)
        before, after = rb"""(>|-o|--out\w*=?|[wW]rite\w*\()\s*['"]?[\w./-]*""", rb"""['"]\s*(,\s*['"]w|\)\.write)"""
        in_code = re.search(name + rb"""\\?['"]\s*[,)]""", self.command.encode(errors="replace"))
        return bool(in_code or re.search(before + name + b"|" + name + after, self.text))

    @cached_property
    def _last(self) -> dict[str, Change]:
        return {change.path: change for change in self._files}

    def _is_tracked(self, change: Change) -> bool:
        return self._versions.committed(change.top, change.head, change.path) is not None

    def _is_moved_away(self, path: str) -> bool:
        return kinds.is_within(path, self._call.moves)

    @cached_property
    def _outputs(self) -> set[str]:
        return self._versions.outputs([(change.top, change.path) for change in self._files])

    @cached_property
    def _new_in_folder(self) -> Counter[str]:
        new = {c.path for c in self._files if c.new.digest and not self._versions.exists(c.top, c.path, c.old)}
        return Counter(map(os.path.dirname, new))

    @cached_property
    def _merged(self) -> set[str]:
        """The files in which git has staged a merge's result."""
        found: set[str] = set()
        for change in self._changes if self._call.merges else ():
            if change.is_of_git:
                old, new = (State.load(self._versions.history, side.digest).staged for side in (change.old, change.new))
                names = {name for name, entries in new.items() if old.get(name) != entries}
                found |= {c.path for c in self._files if c.top == change.top and name_in(c.top, c.path) in names}
        return found

    def _follow_moves(self) -> None:
        """A file that arrives whole from another path brings its authors along, unless that was a scratch file."""
        first = {change.path: change for change in reversed(self._files)}
        sources = [c for c in self._files if first[c.path].old.size or self._is_moved_away(c.path)]
        left = {c.old.digest: c.path for c in sources if c.old.size and c.old.digest != c.new.digest}
        for change in self._files:
            if left.get(change.new.digest, change.path) != change.path:
                change.source = left[change.new.digest]


def _written_at(path: str) -> float:
    return os.lstat(path).st_mtime if os.path.lexists(path) else 0


def _name(path: str) -> bytes:
    """A pattern for a file's name as a whole word."""
    return rb"(?<![\w.-])" + re.escape(os.fsencode(os.path.basename(path))) + rb"(?![\w.-])"


def _of_templates(path: str) -> Words:
    """The words of files such as `.env.example`, from which set-up scripts make the file."""
    return words_of(b" ".join(content_of(path + suffix) or b"" for suffix in TEMPLATES))
