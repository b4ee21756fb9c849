"""Which versions of files git holds: in a commit, or in a stash."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence

from stateguard.adapter import digest
from stateguard_adapters.workspace.repository import git

_RECENT_COMMITS = 50
_MOST_STASHES = 50
_MOST_RENAMED = 2000
_REFERENCES = ("refs/heads", "refs/tags", "refs/remotes")
_LFS = b"version https://git-lfs"

#: By path, the digest and the size of a version.
Wanted = Mapping[str, tuple[str, int]]


def stashes(top: str) -> list[str]:
    """The commit of each stash."""
    return _words(git(top, "rev-list", "-g", f"--max-count={_MOST_STASHES}", "refs/stash", "--"))


def stashed(top: str, wanted: Wanted) -> set[str]:
    """The paths whose version is in a stash."""
    if not wanted or not (commits := stashes(top)):
        return set()
    families = (git(top, "rev-list", "--no-walk", "--parents", *commits, "--") or b"").decode().splitlines()
    # The first parent is the commit that it was made on. The others hold the index and the untracked files.
    return _changed_to(top, [*commits, *(parent for line in families for parent in line.split()[2:])], wanted)


def committed(top: str, wanted: Wanted) -> set[str]:
    """The paths whose version was added by a recent commit that a branch or a tag leads to."""
    if not wanted:
        return set()
    tips = ("--branches", "--tags", "--remotes", "HEAD")
    commits = git(top, "rev-list", f"--max-count={_RECENT_COMMITS}", "--ignore-missing", *tips, "--")
    return _changed_to(top, _words(commits), wanted)


def is_reachable(top: str, commit: str) -> bool:
    """Whether the present commit, a branch or a tag leads to a commit."""
    if git(top, "merge-base", "--is-ancestor", commit, "HEAD") is not None:
        return True
    return bool(git(top, "for-each-ref", "--count=1", "--contains", commit, *_REFERENCES))


def versions(top: str, commits: Mapping[str, str]) -> dict[str, bytes]:
    """Given a commit for each path, the content that the path has there, if any."""
    paths = [path for path, commit in commits.items() if commit and "\n" not in path]
    names = [f"{commits[path]}:{os.path.relpath(path, top).replace(os.sep, '/')}" for path in paths]
    return {path: data for path, data in zip(paths, _contents(top, names), strict=False) if data is not None}


def _changed_to(top: str, commits: Sequence[str], wanted: Wanted) -> set[str]:
    if not commits:
        return set()
    options = ("--stdin", "-r", "-m", "-z", "--root", "--no-commit-id", "--no-renames", "--diff-filter=d")
    fields = os.fsdecode(git(top, "diff-tree", *options, stdin=_lines(commits)) or b"").split("\0")
    changes = [
        (os.path.normpath(os.path.join(top, name)), about.split()[3])
        for about, name in zip(fields[::2], fields[1::2], strict=False)
    ]
    blobs = {blob for path, blob in changes if path in wanted}
    others = _lines(blob for _, blob in changes[:_MOST_RENAMED])
    sizes = {str(size) for _, size in wanted.values()}
    for line in (git(top, "cat-file", "--batch-check", stdin=others) or b"").decode().splitlines() if others else ():
        if line.rpartition(" ")[2] in sizes:
            blobs.add(line.partition(" ")[0])
    held = {found for data in _contents(top, list(blobs)) if data is not None for found in _digests(data)}
    return {path for path, (content, _) in wanted.items() if content in held}


def _digests(blob: bytes) -> list[str]:
    """Of the files that git stores as this blob."""
    if blob.startswith(_LFS):
        return [word for word in blob.decode(errors="replace").split() if word.startswith("sha256:")]
    return [digest(blob), digest(blob.replace(b"\n", b"\r\n"))]


def _contents(top: str, names: Sequence[str]) -> list[bytes | None]:
    output = git(top, "cat-file", "--batch", stdin=_lines(names)) or b"" if names else b""
    found: list[bytes | None] = []
    start = 0
    while (end := output.find(b"\n", start)) >= 0:
        *about, size = output[start:end].split(b" ")
        start = end + 1 + (int(size) + 1 if size.isdigit() else 0)
        found.append(output[end + 1 : start - 1] if size.isdigit() and about[-1] == b"blob" else None)
    return found


def _lines(names: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(name) + b"\n" for name in names)


def _words(output: bytes | None) -> list[str]:
    return (output or b"").decode().split()
