"""What a tool call does to files, in the same terms for every agent and tool."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal, NamedTuple

Effect = Literal["read", "incidental", "use", "edit", "update", "delete", "move", "replace"]
#: The start and stop of a slice of lines.
Cut = tuple[int | None, int | None]

WRITES = ("edit", "update", "delete", "move", "replace")


@dataclass(eq=False)
class Access:
    """One effect on one absolute path. The effects are those of `Depends`, and `read`."""

    path: str
    effect: Effect
    _: KW_ONLY
    #: For a read, the slices that select its lines, one after the other.
    cuts: Sequence[Cut] = ()
    #: The whole new text, or for an `incidental` the text that is appended, if that is known.
    content: str | None = None
    edits: Sequence[tuple[str, str, bool]] = ()
    #: What the tool makes of a text when it applies the edits, or None if it turns them down.
    apply: Callable[[str], str | None] | None = None
    #: The destination of a move.
    to: str | None = None
    #: The file takes a program's output for as long as that runs, as a log does.
    streamed: bool = False
    #: It is made by a part of the command that goes to the background.
    detached: bool = False
    #: The read comes after a part of the same command that may write.
    late: bool = False

    @property
    def paths(self) -> list[str]:
        """The path, and for a move its destination too."""
        return [self.path, self.to] if self.to else [self.path]


class Drop(NamedTuple):
    """Commits or stashes that a git command lets go of.

    `names` are the branches to delete, the commit to reset to, or the stashes (none for all). For a push they are
    the remote, the commit that is pushed if that is known, and the remote's branch.
    """

    folder: str
    kind: Literal["branch", "reset", "stash", "pop", "push"]
    names: Sequence[str]
    #: The push checks by itself that the remote has nothing new.
    leased: bool = False


@dataclass
class Plan:
    """All that is known of a call before it runs."""

    accesses: list[Access] = field(default_factory=list)
    #: It runs a program that may change any file.
    opaque: bool = False
    #: It leaves something running when it returns.
    background: bool = False
    #: It runs a program that is known to leave sources alone, such as a test runner.
    checks: bool = False
    #: It runs a formatter, or a linter that fixes.
    tidies: bool = False
    #: The folders that it changes into.
    folders: list[str] = field(default_factory=list)
    #: The real paths that it copies, and so does not lose by deleting them afterwards.
    copies: list[str] = field(default_factory=list)
    #: The real paths of the folders that it copies other folders to.
    fills: list[str] = field(default_factory=list)
    #: The arguments of each `stateguard` command in it.
    own_commands: list[list[str]] = field(default_factory=list)

    #: The real paths whose uncommitted work git throws away, read or not.
    discards: list[str] = field(default_factory=list)
    #: Git resets the index too, so what is staged is not safe there.
    resets: bool = False
    drops: list[Drop] = field(default_factory=list)
    #: Git puts other commits' lines into files.
    merges: bool = False
    #: The folders where it relies on the branch, and those where its output may show the branch.
    on_branch: list[str] = field(default_factory=list)
    shows_branch: list[str] = field(default_factory=list)
    #: The folders where it commits, functions that list the files it stages first, and whether it commits only those.
    commits: list[str] = field(default_factory=list)
    stages: list[Callable[[], list[str]]] = field(default_factory=list)
    commits_named: bool = False

    @property
    def changing(self) -> list[Access]:
        """The accesses that may change their file."""
        return [access for access in self.accesses if access.effect not in ("read", "use")]
