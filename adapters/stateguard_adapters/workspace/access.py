"""What a tool call does to files, in the same terms for every agent and tool."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Literal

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
        #: The folders that it changes into, those where it commits or pushes, and those where it may show the branch.
        self.folders: list[str] = []
        self.commits: list[str] = []
        self.shows_branch: list[str] = []
        #: It has switched to a branch that it names.
        self.switches = False
        #: The arguments of each `stateguard` command in it.
        self.own_commands: list[list[str]] = []


def straightened(text: str) -> str:
    """With straight quotes, as the tools take them for curly ones."""
    return text.replace("\u2018", "'").replace("\u2019", "'").replace("\u201c", '"').replace("\u201d", '"')


def signature(path: str) -> str:
    """A text that differs once a file has been written. It only ever chooses which files to look at."""
    try:
        status = os.stat(path)
    except OSError:
        return ""
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
