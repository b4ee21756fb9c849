"""Ask git about a repository. Nothing here writes to it."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Sequence
from typing import NamedTuple

from stateguard import Misuse
from stateguard_adapters.fs.git import fields, git, lines, words

_MOST_COMMITS = 500


def name_in(top: str, path: str) -> str:
    """A path as git names it."""
    return path[len(os.path.join(top, "")) :].replace(os.sep, "/")


def path_in(top: str, name: str) -> str:
    """The absolute path of a file that git names."""
    return os.path.join(top, name.replace("/", os.sep))


def resolve(folder: str, name: str) -> str:
    """The commit that a name such as `HEAD~1` stands for. It is empty if there is none."""
    return "".join(words(git(folder, "rev-parse", "-q", "--verify", f"{name}^{{commit}}")))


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
    if os.path.isfile(path):
        with contextlib.suppress(OSError), open(path, "rb") as stream:
            return os.fsdecode(stream.readline(4096)).strip()
    return ""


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
    """One commit. Its parents are divided by spaces."""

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


def checked_out(top: str, commit: str, path: str) -> tuple[bytes, int] | None:
    """The content and the mode that git would give a file of a commit. None if the commit has no such file."""
    name = name_in(top, path)
    listed = git(top, "--literal-pathspecs", "ls-tree", "-z", commit, "--", name) if commit else b""
    if listed is None:
        raise Misuse(f"git no longer has the commit {commit[:10]}, which held {path}")
    if not listed or stat.S_IFMT(mode := int(listed.split()[0], 8)) not in (stat.S_IFREG, stat.S_IFLNK):
        return None
    if (content := git(top, "cat-file", "--filters", f"{commit}:{name}")) is None:
        raise Misuse(f"git could not check out {path} from {commit[:10]}")
    return content, mode
