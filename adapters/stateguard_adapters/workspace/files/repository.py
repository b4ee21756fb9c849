"""What git has of a project, and what only its `.git` folder has: branches, stashes and staged versions."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import NamedTuple

from stateguard_adapters.fs.git import fields, git, lines, without_filters, words
from stateguard_adapters.workspace.history.copies import LARGEST, Kept
from stateguard_adapters.workspace.history.database import History

REMOTES = "refs/remotes/"
_OPERATIONS = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}
_MOST_PACKS = 200
_MOST_COMMITS = 500


@dataclass(slots=True)
class State:
    """Git's own state. One with no `common` folder stands for no repository."""

    head: str = ""
    #: Empty on a detached commit.
    branch: str = ""
    refs: dict[str, str] = field(default_factory=dict)
    #: The commit and the message of each, newest first.
    stashes: list[list[str]] = field(default_factory=list)
    #: For each name whose index entries are not those of `head`, each entry as "MODE BLOB STAGE".
    staged: dict[str, list[str]] = field(default_factory=dict)
    #: The merge or the like that is under way.
    operation: str = ""
    #: The folder with the objects, which linked work trees share.
    common: str = ""
    #: The digests of the kept settings file, and of the packs that hold what no remote has.
    config: str = field(default="", compare=False)
    packs: list[str] = field(default_factory=list, compare=False)
    #: Why those could not be kept.
    reason: str = field(default="", compare=False)

    def tips(self, *, remotes: bool = True) -> list[str]:
        """The commits that keep others reachable, apart from stashes."""
        named = [commit for name, commit in self.refs.items() if remotes or not name.startswith(REMOTES)]
        return list(dict.fromkeys(filter(None, [self.head, *named])))

    def local(self) -> State:
        """Without what only mirrors the remotes."""
        return replace(self, refs={name: commit for name, commit in self.refs.items() if not name.startswith(REMOTES)})

    def pushed(self) -> list[str]:
        return [commit for name, commit in self.refs.items() if name.startswith(REMOTES)]

    def store(self, history: History) -> str:
        """Returns its digest. The refs are stored apart, as they may be many and change less often than the index."""
        return history.remember(asdict(self) | {"refs": history.remember(self.refs)}) if self.common else ""

    @classmethod
    def load(cls, history: History, wanted: str) -> State:
        data = history.recall(wanted) if wanted else None
        return cls(**data | {"refs": history.recall(data["refs"]) or {}}) if data else cls()


class Status:
    """One `git status`. All paths are absolute."""

    def __init__(self, top: str) -> None:
        self.top, self.state = top, State()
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
        if not self._filters or not (names := [n for n in self._names(self.modified) if n not in self.state.staged]):
            return {}
        found = fields(git(self.top, "check-attr", "-z", "--stdin", "filter", stdin=lines(names, b"\0")))
        names = [
            name
            for name, value in zip(found[::3], found[2::3], strict=True)
            if f"filter.{value}.clean" in self._filters
        ]
        listed = git(self.top, "--literal-pathspecs", "ls-files", "-z", "--debug", "--", *names) if names else b""
        pattern = r"(?s)([^\0]+)\0  ctime.*?mtime: (\d+):(\d+).*?size: (\d+)\tflags: \w+\n"
        entries = re.findall(pattern, os.fsdecode(listed or b""))
        return {self._path(name): (int(size), int(s) * 10**9 + int(ns)) for name, s, ns, size in entries}

    def hidden(self) -> list[str]:
        """The tracked files that git has been told not to look at."""
        listed = git(self.top, "ls-files", "-z", "-v") or b""
        return [self._path(os.fsdecode(name)) for name in re.findall(rb"(?:^|\0)[Sa-z] ([^\0]+)", listed)]

    def _take(self, line: str) -> None:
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

    def _path(self, name: str) -> str:
        return os.path.join(self.top, name.replace("/", os.sep))

    def _names(self, paths: Iterable[str]) -> list[str]:
        return [name_in(self.top, path) for path in paths]


def name_in(top: str, path: str) -> str:
    """A path as git names it."""
    return path[len(os.path.join(top, "")) :].replace(os.sep, "/")


def git_folders(top: str) -> tuple[str, str]:
    """Where a work tree's own state is, and where the objects and branches are that it may share."""
    own = os.path.join(top, ".git")
    if os.path.isfile(own):
        own = os.path.realpath(os.path.join(top, _first_line(own).removeprefix("gitdir: ")))
    shared = _first_line(os.path.join(own, "commondir"))
    return own, os.path.realpath(os.path.join(own, shared)) if shared else own


def is_repository(top: str) -> bool:
    """Whether a folder has a `.git` that has not been gutted."""
    own, common = git_folders(top)
    return os.path.lexists(os.path.join(own, "HEAD")) and os.path.isdir(os.path.join(common, "objects"))


def branch_of(top: str) -> str:
    """The name of the present branch, or `HEAD` if there is none."""
    line = _first_line(os.path.join(git_folders(top)[0], "HEAD")).removeprefix("ref: ")
    if line == "refs/heads/.invalid":  # a reftable repository keeps the name elsewhere
        line = os.fsdecode(git(top, "symbolic-ref", "-q", "HEAD") or b"").strip()
    return line.removeprefix("refs/heads/") if line.startswith("refs/") else "HEAD"


def work_trees(top: str) -> list[str]:
    """The top folders of all the work trees of a repository."""
    listed = os.fsdecode(git(top, "worktree", "list", "--porcelain") or b"").split("\n")
    return [os.path.realpath(line.removeprefix("worktree ")) for line in listed if line.startswith("worktree ")]


def _first_line(path: str) -> str:
    try:
        if os.path.isfile(path):
            with open(path, "rb") as stream:
                return os.fsdecode(stream.readline(4096)).strip()
    except OSError:
        pass
    return ""


def keep_objects(top: str, state: State, earlier: State, kept: Kept) -> None:
    """Pack what no remote has, so that neither `git gc` nor the loss of the folder is the end of it."""
    state.packs, state.reason = list(earlier.packs), earlier.reason
    done = _unpushed(earlier) if len(earlier.packs) < _MOST_PACKS and not earlier.reason.startswith("/") else []
    try:
        with open(os.path.join(state.common, "config"), "rb") as stream:
            state.config = kept.add(stream.read(1 << 20))
        if not (wanted := [name for name in _unpushed(state) if name not in done]):
            return
        if not (done and _pack(top, wanted, [*state.pushed(), *done], state, kept)):
            state.packs, state.reason = [], ""
            if not _pack(top, _unpushed(state), state.pushed(), state, kept):
                state.reason = "git could not pack it"
    except OSError as error:
        state.reason = f"{kept.folder}: {error.strerror}"


def _unpushed(state: State) -> list[str]:
    entries = [entry.split() for entries in state.staged.values() for entry in entries]
    blobs = [blob for mode, blob, _ in entries if mode != "160000"]
    pushed = set(state.pushed())
    tips = [commit for commit in state.tips(remotes=False) if commit not in pushed]
    return [*tips, *(commit for commit, _ in state.stashes), *blobs]


def _pack(top: str, wanted: Sequence[str], held: Sequence[str], state: State, kept: Kept) -> bool:
    """Returns False if git fails, as when something that was packed earlier is gone."""
    request = lines([*wanted, *("^" + name for name in held)])
    if not (size := words(git(top, "rev-list", "--objects", "--disk-usage", "--stdin", stdin=request))):
        return not wanted
    if int(size[0]) > LARGEST:
        state.reason = f"what no remote has of it is larger than {LARGEST >> 20} MiB"
    elif int(size[0]):
        if (pack := git(top, "pack-objects", "--revs", "--stdout", "-q", "--window=0", stdin=request)) is None:
            return False
        state.packs.append(kept.add(pack))
    return True


def blobs(top: str, names: Sequence[str]) -> list[bytes | None]:
    """The content of each object, named as in `COMMIT:PATH`. None where there is no such file."""
    asked = [name if "\n" not in name else "-" for name in names]
    output = git(top, "cat-file", "--batch", stdin=lines(asked)) or b"" if asked else b""
    found: list[bytes | None] = []
    start = 0
    while (end := output.find(b"\n", start)) >= 0:
        *about, size = output[start:end].split(b" ")
        start = end + 1 + (int(size) + 1 if size.isdigit() else 0)
        found.append(output[end + 1 : start - 1] if size.isdigit() and about[-1] == b"blob" else None)
    return found + [None] * (len(names) - len(found))


def differing(top: str, old: str, new: str) -> list[str]:
    """The names of the files that differ between two commits. Either may be empty, for none."""
    if not (old and new):
        return fields(git(top, "ls-tree", "-r", "-z", "--name-only", old or new)) if old or new else []
    options = "-r", "-z", "--name-only", "--no-renames", "--ignore-submodules=all"
    return fields(git(top, "diff-tree", *options, old, new))


def ignored_among(top: str, paths: Sequence[str]) -> set[str]:
    """Those of the paths that git ignores."""
    names = {name_in(top, path): path for path in paths}
    found = git(top, "check-ignore", "-z", "--stdin", stdin=lines(list(names), b"\0")) if names else None
    return {names[name] for name in fields(found) if name in names}


class Commit(NamedTuple):
    hash: str
    parents: str
    #: Who wrote it and when, which a rebase and an amendment both leave as it is.
    origin: str
    subject: str

    @property
    def identity(self) -> str:
        """What is the same in its rebased copy."""
        return f"{self.origin} {self.subject}"


def commits(top: str, tips: Sequence[str], without: Sequence[str] = ()) -> list[Commit] | None:
    """The latest commits that the tips lead to, and the others do not. None if git cannot tell."""
    if not tips:
        return []
    request = lines([*tips, *("^" + name for name in without)])
    options = f"--max-count={_MOST_COMMITS}", "--format=%x00%H%x00%P%x00%at %ae%x00%s%x00", "--stdin"
    if (output := git(top, "rev-list", *options, stdin=request)) is None:
        return None
    parts = fields(output)
    return [Commit(*parts[start + 1 : start + 5]) for start in range(0, len(parts), 5)]
