"""Decide whether a change that was made while a call ran is the call's own.

Nobody can see who wrote a file. So a change is the agent's own only on evidence, and is otherwise left unproven.
"""

from __future__ import annotations

import os
import re
import time
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from stateguard_adapters.fs.observing.reading import content_of
from stateguard_adapters.fs.privacy import TEMPLATES
from stateguard_adapters.workspace.authors.lines import Difference, Words, words_of
from stateguard_adapters.workspace.authors.others import Others
from stateguard_adapters.workspace.files import kinds
from stateguard_adapters.workspace.files.layout import is_text, same_code
from stateguard_adapters.workspace.files.rebuilt import Classifier
from stateguard_adapters.workspace.files.repository import name_in
from stateguard_adapters.workspace.history import sqlite_files
from stateguard_adapters.workspace.history.database import History
from stateguard_adapters.workspace.history.git_state import GitState
from stateguard_adapters.workspace.history.model import UNPROVEN, CallRecord, Change

#: A hook must answer before the agent stops waiting, however many files have changed.
PATIENCE_SECONDS = 12
_MOST_SCRIPTS = 5
_LARGEST_SCRIPT = 1 << 18
#: A person does not start this many files in one folder during one command.
_BATCH = 3
_COMMANDS = ("program", "check", "command")


class CommandTimes:
    """The times at which a conversation's commands ran. Ask with `moment in times`."""

    def __init__(self, history: History, conversation: str) -> None:
        self._history, self._conversation = history, conversation

    @cached_property
    def _spans(self) -> list[tuple[float, float]]:
        calls = [call for call in self._history.calls_of(self._conversation) if call.kind in _COMMANDS]
        return [(call.since or call.began, call.until or time.time()) for call in calls if not call.abandoned]

    def __contains__(self, moment: float) -> bool:
        return any(start <= moment <= end for start, end in self._spans)


class Evidence:
    """What speaks for a call having made its changes. `command` is its whole text, as far as that is at hand."""

    def __init__(
        self, others: Others, classifier: Classifier, call: CallRecord, changes: Sequence[Change], command: str
    ) -> None:
        self._others, self._versions, self._classifier = others, others.versions, classifier
        self.call, self.changes, self._command = call, changes, command
        #: The changes of files, and for each of those files its first and its last one.
        self.files = [change for change in changes if not change.is_git_state]
        self.first = {change.path: change for change in reversed(self.files)}
        self._last = {change.path: change for change in self.files}

    @cached_property
    def _text(self) -> bytes:
        """The command, and the scripts that it runs. One that has changed meanwhile would be evidence for itself."""
        scripts = [content_of(path) or b"" for path in self.call.scripts[:_MOST_SCRIPTS] if path not in self.first]
        texts = [script for script in scripts if len(script) <= _LARGEST_SCRIPT and is_text(script)]
        return b"\n".join([self._command.encode(errors="replace"), *texts])

    @cached_property
    def words(self) -> Words:
        """The words of the command and its scripts, also where an escape such as `\\n` runs into one."""
        return words_of(self._text) | words_of(re.sub(rb"\\[nrt]", b" ", self._text))

    @property
    def uses_git(self) -> bool:
        """Whether the command or one of its scripts may have run git."""
        return self.call.kind != "check" and not self.words.isdisjoint([b"git", b"gh", b"jj"])

    def set_authors(self) -> None:
        """Give each change to the call, with the agent as its author or else `UNPROVEN`."""
        call = self.call
        self._versions.fetch((c.top, c.old.commit, c.path) for c in self.files if not (c.old.digest or c.new.commit))
        writes, deadline = Counter(() if call.abandoned else call.targets), time.monotonic() + PATIENCE_SECONDS
        for change in reversed(self.changes):  # if a target has one version too many, the earliest is a person's save
            if change.is_git_state:
                is_deleted = not change.new.digest and (call.kind == "program" or call.aims_at(change.path))
                may_have_run = not call.abandoned or call.since is not None
                is_own = is_deleted or (self.uses_git and may_have_run)
            else:
                writes[change.path] -= 1
                is_own = writes[change.path] >= 0 or (time.monotonic() < deadline and self._is_own(change))
                change.carried = self.uses_git and not call.writes_to(change.path)
            change.author, change.call = call.conversation if is_own else UNPROVEN, call.number
        self._follow_moves()

    def _is_own(self, change: Change) -> bool:
        """Whether the call made a change that its known writes do not account for."""
        call, path = self.call, change.path
        if call.is_moved_here(path):
            return self._last[path] is change
        if not change.new.digest or change.new.commit:  # the file is gone, or git holds it
            return call.kind == "program" or call.aims_at(path) or kinds.is_within(path, call.moves)
        if call.kind not in ("program", "check"):
            return False
        if path in self._outputs:
            return True
        old, new = (self._versions.content(change.top, path, side) for side in (change.old, change.new))
        if new is not None and kinds.is_generated(path, new):
            return True
        if not self._versions.exists(change.top, path, change.old) and self._is_made_by_program(change):
            return True
        if call.kind == "check":
            is_layout = old is not None and new is not None and same_code(path, old, new, brackets=False)
            return is_layout or self.is_report(change)
        return self._is_programs_change(change, old, new)

    def _is_programs_change(self, change: Change, old: bytes | None, new: bytes | None) -> bool:
        """Whether the program that ran accounts for a new version, by naming its file or by its words."""
        # That a program writes a file accounts for its last version, and not for a save that came before.
        if self._last[change.path] is change and (change.path in self._merged or self._is_named_as_output(change)):
            return True
        if old is None or new is None or new.startswith(sqlite_files.MAGIC) or not is_text(new):
            return not kinds.is_written_by_people(change.path) or self._is_named(change)
        difference = Difference(old, new)
        if self.call.tidies and not difference.has_new_line():
            return True
        unexplained = difference.new_words() - self.words
        if not unexplained or unexplained <= _words_of_templates(change.path) or b"\n<<<<<<< " in b"\n" + new:
            return True
        is_its_file = self._is_named(change) and not self._others.work_before(change)
        return (is_its_file and not self._is_tracked(change)) or same_code(change.path, old, new, brackets=False)

    def is_report(self, change: Change) -> bool:
        """Whether a file that a test run has changed looks like its output, and not like someone's edit."""
        if kinds.is_written_by_people(change.path):
            return False
        if not self._is_tracked(change):
            return True
        history = self._versions.history
        first = history.changes_of(change.path)[0]  # one that a test run made stays a report once it is committed
        maker = history.call(first.call) if first.author == self.call.conversation else None
        return maker is not None and maker.kind == "check"

    def _is_made_by_program(self, change: Change) -> bool:
        """Whether a new file looks like a program's, and not like one that a person has started."""
        name = change.path[len(change.top) + 1 :]
        is_batch = self._new_in_folder[os.path.dirname(change.path)] >= _BATCH
        if kinds.is_within(change.path, self.call.fills) or 0 < _written_at(change.path) < self.call.began - 1:
            return True  # a file out of an archive bears an older time than a save would
        return is_batch or not kinds.is_written_by_people(name) or kinds.is_output(name) or self._is_named(change)

    def _is_named(self, change: Change) -> bool:
        """Whether a file is named more often than the call's known writes explain."""
        if os.fsencode(os.path.basename(change.path)) not in self._text:
            return False
        mentions = len(re.findall(_name_pattern(change.path), self._text))
        return mentions > self.call.targets.count(change.path) and change.path not in self.call.scripts

    def _is_named_as_output(self, change: Change) -> bool:
        """Whether a script writes to a file by name, or code within the command has the name in quotes."""
        if os.fsencode(os.path.basename(change.path)) not in self._text:  # a pattern is slow to compile
            return False
        name = _name_pattern(change.path)
        before, after = rb"""(>|-o|--out\w*=?|[wW]rite\w*\()\s*['"]?[\w./-]*""", rb"""['"]\s*(,\s*['"]w|\)\.write)"""
        in_code = re.search(name + rb"""\\?['"]\s*[,)]""", self._command.encode(errors="replace"))
        return bool(in_code or re.search(before + name + b"|" + name + after, self._text))

    def _is_tracked(self, change: Change) -> bool:
        return self._versions.committed(change.top, change.head, change.path) is not None

    @cached_property
    def _outputs(self) -> set[str]:
        return self._classifier.outputs([(change.top, change.path) for change in self.files])

    @cached_property
    def _new_in_folder(self) -> Counter[str]:
        new = {c.path for c in self.files if c.new.digest and not self._versions.exists(c.top, c.path, c.old)}
        return Counter(map(os.path.dirname, new))

    @cached_property
    def _merged(self) -> set[str]:
        """The files in which git has staged a merge's result."""
        found: set[str] = set()
        for change in self.changes if self.call.merges else ():
            if change.is_git_state:
                old, new = (
                    GitState.load(self._versions.history, side.digest).staged for side in (change.old, change.new)
                )
                names = {name for name, entries in new.items() if old.get(name) != entries}
                found |= {c.path for c in self.files if c.top == change.top and name_in(c.top, c.path) in names}
        return found

    def _follow_moves(self) -> None:
        """A file that arrives whole from another path brings its authors along, unless that was a scratch file."""
        sources = [c for c in self.files if self.first[c.path].old.size or kinds.is_within(c.path, self.call.moves)]
        left = {c.old.digest: c.path for c in sources if c.old.size and c.old.digest != c.new.digest}
        for change in self.files:
            if left.get(change.new.digest, change.path) != change.path:
                change.source = left[change.new.digest]


def _written_at(path: str) -> float:
    return os.lstat(path).st_mtime if os.path.lexists(path) else 0


def _name_pattern(path: str) -> bytes:
    """A pattern for a file's name as a whole word."""
    return rb"(?<![\w.-])" + re.escape(os.fsencode(os.path.basename(path))) + rb"(?![\w.-])"


def _words_of_templates(path: str) -> Words:
    """The words of files such as `.env.example`, from which set-up scripts make the file."""
    return words_of(b" ".join(content_of(path + suffix) or b"" for suffix in TEMPLATES))
