"""What a tool call does to files, in the same terms for every agent and tool."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

Effect = Literal["read", "incidental", "use", "edit", "update", "delete", "move", "replace"]
#: The start and stop of a slice of lines.
Cut = tuple[int | None, int | None]

WRITES = ("edit", "update", "delete", "move", "replace")


class Access:
    """One effect on one absolute path. The effects are those of `Depends`, and `read`."""

    def __init__(
        self,
        path: str,
        effect: Effect,
        *,
        cuts: Sequence[Cut] = (),
        content: str | None = None,
        edits: Sequence[tuple[str, str, bool]] = (),
        apply: Callable[[str], str | None] | None = None,
        to: str | None = None,
        streamed: bool = False,
        detached: bool = False,
        late: bool = False,
    ) -> None:
        self.path = path
        self.effect = effect
        #: For a read, the slices that select its lines, one after the other.
        self.cuts = cuts
        #: The whole new text, or for an `incidental` the text that is appended, if that is known.
        self.content = content
        self.edits = edits
        #: What the tool makes of a text when it applies the edits, or None if it turns them down.
        self.apply = apply
        self.to = to
        #: The file takes a program's output for as long as that runs, as a log does.
        self.streamed = streamed
        #: It is made by a part of the command that goes to the background.
        self.detached = detached
        #: The read comes after a part of the same command that may write.
        self.late = late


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


class Plan:
    """All that is known of a call before it runs."""

    def __init__(self, accesses: Sequence[Access] = ()) -> None:
        self.accesses = list(accesses)
        #: It runs a program that may change any file.
        self.opaque = False
        #: It leaves something running when it returns.
        self.background = False
        #: It runs a program that is known to leave sources alone, such as a test runner.
        self.checks = False
        #: The real paths whose uncommitted work git throws away, read or not.
        self.discards: list[str] = []
        #: The index is reset too, so what is staged is not safe there.
        self.resets = False
        self.drops: list[Drop] = []
        #: The real paths that it copies, and so does not lose by deleting them afterwards.
        self.copies: list[str] = []
        #: The folders that it changes into, those where it relies on the branch, and those where it may show that.
        self.folders: list[str] = []
        self.on_branch: list[str] = []
        self.shows_branch: list[str] = []
        #: The folders where it commits, what lists the files that it stages first, and whether it commits only those.
        self.commits: list[str] = []
        self.stages: list[Callable[[], list[str]]] = []
        self.commits_named = False
        #: The real paths of the folders that it copies others to.
        self.fills: list[str] = []
        #: It runs a formatter, or a linter that fixes.
        self.tidies = False
        #: It has git put other commits' lines into files.
        self.merges = False
        #: The git commands so far, each with its options and operands.
        self.earlier_git: list[tuple[str, list[str]]] = []
        #: It has switched to a branch that it names.
        self.switches = False
        #: The arguments of each `stateguard` command in it.
        self.own_commands: list[list[str]] = []


def straightened(text: str) -> str:
    """With straight quotes, as the tools take them for curly ones."""
    return text.replace("\u2018", "'").replace("\u2019", "'").replace("\u201c", '"').replace("\u201d", '"')
