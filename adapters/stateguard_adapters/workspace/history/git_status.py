"""Run `git status`, and read from it which files git lacks and what state the repository is in."""

from __future__ import annotations

import os
import re
from functools import partial

from stateguard_adapters.fs.git import fields, git, lines, without_filters
from stateguard_adapters.workspace.files.repository import git_folders, name_in, path_in
from stateguard_adapters.workspace.history.git_state import REMOTES, GitState

_OPERATIONS = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}


class GitStatus:
    """The result of one `git status`, with absolute paths. `ok` is False if git failed."""

    def __init__(self, top: str) -> None:
        self.top, self.state, self._path = top, GitState(), partial(path_in, top)
        #: Tracked files that differ from the commit, and untracked ones.
        self.modified: list[str] = []
        self.untracked: list[str] = []
        #: Files and folders. A folder ends with a separator.
        self.ignored: list[str] = []
        #: The top folders of the repositories inside it.
        self.nested: list[str] = []
        self._filters = without_filters(top)
        options = "--porcelain=v2 -z --branch --no-ahead-behind --no-renames --ignored=matching -uall"
        output = git(top, "status", *options.split(), "--ignore-submodules=all", settings=self._filters)
        self.ok = output is not None
        for line in fields(output):
            self._take(line)
        if self.ok:
            self._add_references()
        if os.path.isfile(modules := os.path.join(top, ".gitmodules")):
            for line in fields(git(top, "config", "-z", "--file", modules, "--get-regexp", r"\.path$")):
                if os.path.lexists(os.path.join(folder := self._path(line.partition("\n")[2]), ".git")):
                    self.nested.append(os.path.realpath(folder))

    def filtered(self) -> dict[str, tuple[int, int]]:
        """The index's size and time of each file that may only look modified, since its filter was not run."""
        unstaged = [name for path in self.modified if (name := name_in(self.top, path)) not in self.state.staged]
        if not self._filters or not unstaged:
            return {}
        found = fields(git(self.top, "check-attr", "-z", "--stdin", "filter", stdin=lines(unstaged, b"\0")))
        filters = zip(found[::3], found[2::3], strict=True)
        names = [name for name, value in filters if f"filter.{value}.clean" in self._filters]
        listed = git(self.top, "--literal-pathspecs", "ls-files", "-z", "--debug", "--", *names) if names else b""
        pattern = r"(?s)([^\0]+)\0  ctime.*?mtime: (\d+):(\d+).*?size: (\d+)\tflags: \w+\n"
        entries = re.findall(pattern, os.fsdecode(listed or b""))
        return {self._path(name): (int(size), int(s) * 10**9 + int(ns)) for name, s, ns, size in entries}

    def hidden(self) -> list[str]:
        """The tracked files that git has been told not to look at."""
        listed = git(self.top, "ls-files", "-z", "-v") or b""
        return [self._path(os.fsdecode(name)) for name in re.findall(rb"(?:^|\0)[Sa-z] ([^\0]+)", listed)]

    def _take(self, line: str) -> None:
        """Take in one line of git's porcelain format, version 2."""
        kind, state = line[:1], self.state
        if line.startswith("# branch.oid ") and not line.endswith(")"):
            state.head = line.rpartition(" ")[2]
        elif line.startswith("# branch.head ") and line != "# branch.head (detached)":
            state.branch = line.split(" ", 2)[2]
        elif kind == "1":
            _, letters, _, _, mode, _, _, blob, name = line.split(" ", 8)
            self.modified.append(self._path(name))
            if letters[0] != ".":
                state.staged[name] = [f"{mode} {blob} 0"] if int(mode) else []
        elif kind == "u":
            *about, name = line.split(" ", 10)
            self.modified.append(self._path(name))
            state.staged[name] = [f"{about[2 + n]} {about[6 + n]} {n}" for n in (1, 2, 3) if int(about[2 + n])]
        elif kind == "!":
            self.ignored.append(self._path(line[2:]))
        elif kind == "?":
            (self.nested if line.endswith("/") else self.untracked).append(self._path(line[2:].rstrip("/")))

    def _add_references(self) -> None:
        own, self.state.common = git_folders(self.top)
        listed = git(self.top, "for-each-ref", "--format=%(refname) %(objectname) %(symref)") or b""
        refs = {row[0]: row[1] for row in map(str.split, os.fsdecode(listed).split("\n")) if len(row) == 2}
        if refs.pop("refs/stash", None):
            stashes = fields(git(self.top, "log", "-g", "-z", "--no-show-signature", "--format=%H %gs", "refs/stash"))
            self.state.stashes = [line.split(" ", 1) for line in stashes]
        self.state.refs = {n: c for n, c in refs.items() if n.startswith(("refs/heads/", "refs/tags/", REMOTES))}
        under_way = (name for mark, name in _OPERATIONS.items() if os.path.lexists(os.path.join(own, mark)))
        self.state.operation = next(under_way, "")
