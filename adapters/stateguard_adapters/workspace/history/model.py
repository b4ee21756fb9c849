"""What the history is made of. No I/O."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

#: The author of a change that no agent's call made, and of one that was made during a call, by nobody knows whom.
#: Any other author is a conversation.
SOMEONE, UNPROVEN = "", "?"


def new_id() -> str:
    """What a person types to choose a version or a call."""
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
    stamp: str
    version: Version
    #: It stays on the list while git has it too.
    named: bool = False


@dataclass(slots=True)
class Change:
    """A path went from one version to another. For `TOP/.git`, each digest names a `repository.State`."""

    path: str
    top: str
    time: float
    old: Version
    new: Version
    #: The project's commit when the old version was last seen.
    head: str = ""
    #: None until it is settled.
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
    def is_of_git(self) -> bool:
        """Whether it is a change of branches, stashes or the index."""
        return self.path == os.path.join(self.top, ".git")


#: Besides its targets, a `program` may change any file, and a `check`, such as a test run, its own reports.
#: A `command` is understood, and changes nothing else. Nor does a file `tool`, or an `edit`, which also spells out
#: what it replaces. The rest are a person's, or were stored by an earlier release.
CallKind = Literal["program", "check", "command", "tool", "edit", "undo", "restore", "earlier"]


@dataclass
class Call:
    """An agent's call that may change files."""

    #: The agent's own id for it.
    name: str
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
    tops: list[str] = field(default_factory=list)
    #: The files that it is known to write, once for each write, and those whose whole new text it spells out.
    targets: list[str] = field(default_factory=list)
    spelled: list[str] = field(default_factory=list)
    #: The files and folders whose content it is known to destroy, the scripts that it runs, and what it renames.
    destroys: list[str] = field(default_factory=list)
    scripts: list[str] = field(default_factory=list)
    moves: dict[str, str] = field(default_factory=dict)
    #: The other files that it gives to a program.
    named: list[str] = field(default_factory=list)
    #: The folders that it copies others to.
    fills: list[str] = field(default_factory=list)
    #: It has git put other commits' lines into files, and it runs a formatter or a linter that fixes.
    merges: bool = False
    tidies: bool = False
    #: The call that has taken it back.
    undone_by: int = 0
    id: str = field(default_factory=new_id)
    number: int = 0
    is_open: bool = True

    @cached_property
    def aims(self) -> set[str]:
        """The files and folders that it is known to write, move or destroy."""
        return {*self.targets, *self.destroys, *self.moves.values()}
