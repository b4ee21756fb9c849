"""The rows of the history: the versions of a path, the changes between them, and the calls that made those."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from stateguard_adapters.workspace.files import kinds
from stateguard_adapters.workspace.plans.footprint import Footprint

#: The author of a change that no agent's call made. An agent's own change has its conversation as the author.
SOMEONE = ""
#: The author of a change that was made during a call, with no evidence that the call made it.
UNPROVEN = "?"


def new_id() -> str:
    """Make the id that a person types to choose a version or a call."""
    return os.urandom(5).hex()


class Version(NamedTuple):
    """One state of one path. With no field set, the path is free."""

    mode: int = 0
    #: The digest of its content. For a file that was not read, its size and times stand in.
    digest: str = ""
    size: int = 0
    #: A commit that has the path as it is. If nothing else is set, only that commit knows whether there was a file.
    commit: str = ""
    #: Why no copy was made.
    reason: str = ""

    @property
    def is_free(self) -> bool:
        """Whether it is known that there was no file."""
        return not (self.digest or self.commit)


class Entry(NamedTuple):
    """The present version of a file that git does not have, or that an agent has read or named."""

    path: str
    #: The project that it is in. Empty for a file outside any.
    top: str
    #: The file's stamp when it had this version. It ends in `?` if the file may have changed without changing it.
    stamp: str
    version: Version
    #: An agent has read or named it, so it keeps its entry while git has it too.
    named: bool = False


@dataclass
class Project:
    """What the last whole scan of a project found."""

    top: str
    #: When that scan began.
    scanned: float = 0
    head: str = ""
    #: The digest of its `GitState`.
    state: str = ""
    #: The repositories inside it, and the folders that were left out as tools rebuild them.
    nested: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    #: The tracked files that git has been told not to look at, and the stamp of the index that they were read from.
    hidden: list[str] = field(default_factory=list)
    index: str = ""
    #: Why some of the files that git lacks have no entry.
    trouble: str = ""

    @cached_property
    def left_out(self) -> set[str]:
        """The folders that the scan did not go into."""
        return {*self.skipped, *self.nested}


@dataclass(slots=True)
class Change:
    """A path went from one version to another. For `TOP/.git`, each digest names a `GitState`."""

    path: str
    top: str
    time: float
    old: Version
    new: Version
    #: The project's commit when the old version was last seen.
    head: str = ""
    #: None until the change has been assigned to a call, or to none.
    author: str | None = None
    #: The number of the call during which it happened.
    call: int = 0
    #: The new version is one that git has put back, so its lines keep the authors that they had.
    carried: bool = False
    #: The path that the new version was moved from.
    source: str = ""
    #: `lost` was reported, and is `recovered` once it has been brought back. `replaced` is what `restore` wrote over.
    verdict: Literal["", "lost", "recovered", "replaced"] = ""
    #: For a loss, the digest of the version that the lost work started from.
    base: str = ""
    #: The ledger of the call's agent has yet to learn of it.
    waiting: bool = False
    id: str = field(default_factory=new_id)
    number: int = 0

    @property
    def is_git_state(self) -> bool:
        """Whether it is a change of branches, stashes or the index."""
        return self.path == os.path.join(self.top, ".git")

    @property
    def was_lost(self) -> bool:
        """Whether it was reported as a loss, brought back since or not."""
        return self.verdict in ("lost", "recovered")


#: What a call can change besides its targets:
#: - `program`: any file.
#: - `check`: only its own reports, as a test run does.
#: - `command`: nothing, as all of it is understood.
#: - `tool`: nothing, as it is a file tool. An `edit` is one that also spells out what it replaces.
#: `undo` and `restore` are the person's commands, and `earlier` is a call that release 0.2 stored.
CallKind = Literal["program", "check", "command", "tool", "edit", "undo", "restore", "earlier"]


@dataclass
class CallRecord(Footprint):
    """A call that may change files, with its footprint."""

    #: The agent's own id for it.
    name: str
    #: The agent's ledger, and the conversation that it shares with its sub-agents. Both are empty for a person.
    scope: str
    conversation: str
    tool: str
    kind: CallKind
    began: float
    #: The start of the command, without its secrets.
    command: str = ""
    #: The model's reply that made it, and the person's message that led to that.
    turn: str | None = None
    prompt: str | None = None
    #: Changes up to this number were found before it started.
    after: int = 0
    #: When it really started, if that is known, and when it ended or stops counting.
    since: float | None = None
    until: float | None = None
    background: bool = False
    #: Its after-hook never came: it was turned down or interrupted.
    abandoned: bool = False
    #: The number of the call that has taken it back.
    undone_by: int = 0
    id: str = field(default_factory=new_id)
    number: int = 0
    is_open: bool = True

    @property
    def is_file_tool(self) -> bool:
        return self.kind in ("tool", "edit")

    @property
    def is_unattended(self) -> bool:
        """Whether no hook marks its end, so that a person may have worked for much of its time."""
        return self.background or self.abandoned

    def aims_at(self, path: str) -> bool:
        """Whether it is known to write, move or destroy a path."""
        return kinds.is_within(path, self._aims)

    def writes_to(self, path: str) -> bool:
        """Whether it is known to write this very file."""
        return path in self._targets

    def is_moved_here(self, path: str) -> bool:
        """Whether a path is, or lies in, the destination of one of its moves."""
        return kinds.is_within(path, self._destinations)

    @cached_property
    def _targets(self) -> set[str]:
        return set(self.targets)

    @cached_property
    def _destinations(self) -> set[str]:
        return set(self.moves.values())

    @cached_property
    def _aims(self) -> set[str]:
        return {*self.targets, *self.destroys, *self._destinations}
