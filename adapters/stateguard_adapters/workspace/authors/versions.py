"""The content of versions, wherever it is kept, and whose work is in it."""

from __future__ import annotations

import os
import stat
from collections.abc import Collection, Iterable, Iterator, Sequence

from stateguard.adapter import digest
from stateguard_adapters.fs.git import top_of
from stateguard_adapters.fs.privacy import is_secret_like
from stateguard_adapters.fs.stamps import stamp
from stateguard_adapters.workspace.authors.lines import Authorship, Work
from stateguard_adapters.workspace.files import databases, kinds
from stateguard_adapters.workspace.files.layout import is_text, same_code
from stateguard_adapters.workspace.files.repository import blobs, ignored_among, name_in
from stateguard_adapters.workspace.history.copies import Kept
from stateguard_adapters.workspace.history.database import History
from stateguard_adapters.workspace.history.listing import has_tag
from stateguard_adapters.workspace.history.model import SOMEONE, UNPROVEN, Change, Version

_LARGEST_TEXT = 4 << 20
_MOST_STEPS = 40
_MOST_MOVES = 5


class Versions:
    """Remembers what git has answered, so it serves one hook and no more."""

    def __init__(self, history: History, kept: Kept) -> None:
        self.history, self.kept = history, kept
        self._blobs: dict[tuple[str, str], bytes | None] = {}
        self._tagged: dict[str, bool] = {}
        self._ignored: dict[str, bool] = {}

    def fetch(self, wanted: Iterable[tuple[str, str, str]]) -> None:
        """Ask git at once for many files, each given by its project, a commit and its path."""
        asked: dict[str, list[tuple[str, str]]] = {}
        for top, commit, path in dict.fromkeys(wanted):
            if commit and (commit, path) not in self._blobs:
                asked.setdefault(top, []).append((commit, path))
        for top, keys in asked.items():
            found = blobs(top, [f"{commit}:{name_in(top, path)}" for commit, path in keys])
            self._blobs |= zip(keys, found, strict=True)

    def committed(self, top: str, commit: str, path: str) -> bytes | None:
        """A file as a commit has it. None if it has none."""
        self.fetch([(top, commit, path)])
        return self._blobs.get((commit, path))

    def content(self, top: str, path: str, version: Version) -> bytes | None:
        """Empty for a free path, and None if there is no copy."""
        if version.digest and (data := self.kept.read(version.digest)) is not None:
            return data
        if version.commit or not version.digest:
            return self.committed(top, version.commit, path) or b""
        return None

    def exists(self, top: str, path: str, version: Version) -> bool:
        return bool(version.digest) or self.committed(top, version.commit, path) is not None

    def text(self, top: str, path: str, version: Version) -> bytes | None:
        """The content as lines that can be compared. None for what has no lines, or no copy."""
        return None if stat.S_ISLNK(version.mode) else as_text(self.content(top, path, version))

    def ignored(self, top: str, paths: Sequence[str]) -> set[str]:
        """Those of the paths that git ignores. Outside a repository nothing says what is not ignored."""
        if asked := [path for path in paths if path not in self._ignored]:
            found = ignored_among(top, asked) if top and os.path.lexists(os.path.join(top, ".git")) else set(asked)
            self._ignored |= {path: path in found for path in asked}
        return {path for path in paths if self._ignored[path]}

    def private(self, paths: Collection[str]) -> set[str]:
        """Those of the files that may hold secrets, as `File.is_private` has it, with one question to git for all."""
        tops = {folder: top_of(folder) for folder in set(map(os.path.dirname, paths))}
        inside: dict[str | None, list[str]] = {}
        for path in paths:
            inside.setdefault(tops[os.path.dirname(path)], []).append(path)
        return set(filter(is_secret_like, paths)).union(*(self.ignored(top, own) for top, own in inside.items() if top))

    def outputs(self, files: Collection[tuple[str, str]]) -> set[str]:
        """Those of the files, each given by its project and path, that are nobody's work as tools make them again."""
        found, doubtful = set(), dict[str, list[str]]()
        for top, path in files:
            name = path[len(top) + 1 :] if top else os.path.join(*path.split(os.sep)[-3:])
            if kinds.is_scratch(name) or kinds.is_log(path) or self._is_tagged(os.path.dirname(path), top):
                found.add(path)
            elif kinds.is_output(name):
                doubtful.setdefault(top, []).append(path)
        return found.union(*(self.ignored(top, paths) for top, paths in doubtful.items()))

    def _is_tagged(self, folder: str, top: str) -> bool:
        """Whether a folder below a project's top lies in one that a tool has marked as its own."""
        if folder not in self._tagged:
            is_inside = len(folder) > len(top) and folder != (parent := os.path.dirname(folder))
            self._tagged[folder] = is_inside and (has_tag(folder) or self._is_tagged(parent, top))
        return self._tagged[folder]

    def copies(self, wanted: str, by: str) -> Iterator[str]:
        """The files with this digest that an agent has made, as by copying or moving, and that still have it."""
        for entry in self.history.entries_with(wanted)[:_MOST_STEPS]:
            is_its = [change.author for change in self.history.changes_of(entry.path)[-1:]] == [by]
            if is_its and entry.stamp.startswith(stamp(entry.path, follow=False) or "gone"):
                yield entry.path

    def work(self, top: str, path: str, version: Version, head: str, but: str, before: int | None = None) -> Work:
        """The uncommitted work in a version, of all authors but one. `before` is the change that replaced it."""
        if version.commit or not version.size:
            return Work()
        changes = self._lineage(path, before)
        if changes and not _is_unknown(changes[0].old) and all(change.author == but for change in changes):
            return Work()
        content, base = self.content(top, path, version), self.committed(top, head, path)
        if _is_same(version, content, base) or (content and kinds.is_generated(path, content)):
            return Work()
        if (text := self.text(top, path, version)) is None:
            return Work(whole=_authors_of_whole(version, changes) - {but})
        return self.work_in(text, path, as_text(base) or b"", but, changes)

    def work_before(self, change: Change, but: str) -> Work:
        """The same for the version that a change replaced."""
        return self.work(change.top, change.path, change.old, change.head, but, change.number)

    def work_in(self, text: bytes, path: str, base: bytes, but: str, changes: Sequence[Change] | None = None) -> Work:
        """The same for any text of a path, such as a stashed one."""
        authorship = Authorship()
        steps = _joined(self._lineage(path, None) if changes is None else changes)[-_MOST_STEPS:]
        self.fetch((c.top, v.commit, c.path) for step in steps for c in step for v in (c.old, c.new) if not v.digest)
        if not steps or _is_unknown(steps[0][0].old):
            start = self.text(steps[0][0].top, path, steps[0][0].old) if steps else text
            authorship.change(base, start or b"", SOMEONE)
        for first, last in steps:
            old, new = self.text(first.top, first.path, first.old), self.text(last.top, last.path, last.new)
            if first.old.commit and first.old.digest:
                authorship.commit(old or b"")
            if new is None or last.source:
                continue
            if last.new.commit:
                authorship.commit(new)
                continue
            author = last.author or SOMEONE
            typed = author not in (SOMEONE, UNPROVEN) and not last.carried
            layout = author != but and same_code(path, old or b"", new, brackets=False)
            authorship.change(old or b"", new, author, typed=typed, layout=layout)
        return authorship.work(text, base, but)

    def _lineage(self, path: str, before: int | None, moves: int = _MOST_MOVES) -> list[Change]:
        """The changes that led to a version, under the names that the file had."""
        changes = [change for change in self.history.changes_of(path) if before is None or change.number < before]
        moved = next((change for change in reversed(changes) if change.source), None)
        if moved is None:
            return changes
        earlier = self._lineage(moved.source, before, moves - 1) if moves else []
        left = max((n for n, change in enumerate(earlier) if change.old.digest == moved.new.digest), default=None)
        arrival = Change(path, moved.top, moved.time, moved.new, moved.new, author=SOMEONE, source=moved.source)
        return [*(earlier[:left] or [arrival]), *changes[changes.index(moved) + 1 :]]


def as_text(content: bytes | None) -> bytes | None:
    """The lines of a text, or the rows of a database. None for anything else."""
    if content is not None and content.startswith(databases.MAGIC):
        return databases.as_text(content)
    return content if content is not None and len(content) <= _LARGEST_TEXT and is_text(content) else None


def _is_same(version: Version, content: bytes | None, blob: bytes | None) -> bool:
    """Whether git stores a version as this blob, which for a large file only points to it."""
    if blob is None:
        return False
    return content == blob or version.digest == digest(blob) or version.digest.encode() in blob[:200].split()


def _is_unknown(version: Version) -> bool:
    """Whether a file's first version on record holds work from before the record began."""
    return bool(version.digest and not version.commit)


def _joined(changes: Iterable[Change]) -> list[tuple[Change, Change]]:
    """The first and the last of each run of changes that one author made to uncommitted versions."""
    steps: list[tuple[Change, Change]] = []
    for change in changes:
        last = steps[-1][1] if steps else None
        is_alike = last and (last.author, last.carried, last.source) == (change.author, change.carried, "")
        if last and is_alike and _is_unknown(last.new) and _is_unknown(change.new):
            steps[-1] = (steps[-1][0], change)
        else:
            steps.append((change, change))
    return steps


def _authors_of_whole(version: Version, changes: Sequence[Change]) -> set[str]:
    """Everyone who has changed a file since it was last committed, absent or lost."""
    first_time = next((n for n, c in enumerate(changes) if version.digest in (c.old.digest, c.new.digest)), None)
    if first_time is not None:
        changes = changes[: first_time + (changes[first_time].new.digest == version.digest)]
    authors = set()
    for change in reversed(changes):
        authors.add(change.author or SOMEONE)
        if change.verdict or not _is_unknown(change.old):
            return authors
    return authors | {SOMEONE}
