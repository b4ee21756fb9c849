"""Find the work of others in a version of a file, by replaying the file's changes. Others are all but one agent."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from stateguard.adapter import digest
from stateguard_adapters.fs.stamps import stamp
from stateguard_adapters.workspace.authors.lines import Authorship, Work
from stateguard_adapters.workspace.files import kinds
from stateguard_adapters.workspace.files.layout import same_code
from stateguard_adapters.workspace.history.model import SOMEONE, UNPROVEN, Change, Version
from stateguard_adapters.workspace.history.versions import Versions, as_text

_MOST_STEPS = 40
_MOST_MOVES = 5
_MOST_COPIES = 40


class Others:
    """The history from the side of one conversation, `me`."""

    def __init__(self, versions: Versions, me: str) -> None:
        self.versions, self.history, self.me = versions, versions.history, me

    def fetch(self, files: Iterable[tuple[str, str, str]]) -> None:
        """Ask git at once for all that `work` needs of many files, each given by its project, `head` and path."""
        wanted = list(files)
        changes = (change for _, _, path in wanted for change in self._lineage(path, None)[-_MOST_STEPS:])
        self.versions.fetch([*wanted, *_committed_sides(changes)])

    def work(self, top: str, path: str, version: Version, head: str, before: int | None = None) -> Work:
        """Their work in a version that the commit `head` lacks. `before` is the change that replaced the version."""
        if version.commit or not version.size:
            return Work()
        changes = self._lineage(path, before)
        if changes and not _is_uncommitted(changes[0].old) and all(change.author == self.me for change in changes):
            return Work()
        content, base = self.versions.content(top, path, version), self.versions.committed(top, head, path)
        if (base is not None and is_version(base, version.digest)) or (content and kinds.is_generated(path, content)):
            return Work()
        if (text := self.versions.text(top, path, version)) is None:
            return Work(whole=_authors_of_whole(version, changes) - {self.me})
        return self.work_in_text(text, path, as_text(base) or b"", changes)

    def work_before(self, change: Change) -> Work:
        """Their work in the version that a change replaced."""
        return self.work(change.top, change.path, change.old, change.head, change.number)

    def changes_up_to(self, path: str, wanted: str) -> list[Change]:
        """The changes that led to the version with a digest, or all of a path's if no change has left that one."""
        changes = self._lineage(path, None)
        ends = [number + 1 for number, change in enumerate(changes) if change.new.digest == wanted]
        return changes[: max(ends, default=None)]

    def work_in_text(self, text: bytes, path: str, base: bytes, changes: Sequence[Change]) -> Work:
        """Their work in any text of a path, such as a stashed one, given the changes that led to it."""
        versions, authorship = self.versions, Authorship()
        steps = _joined(changes)[-_MOST_STEPS:]
        versions.fetch(_committed_sides(change for step in steps for change in step))
        if not steps or _is_uncommitted(steps[0][0].old):  # it holds work from before the record began
            start = versions.text(steps[0][0].top, path, steps[0][0].old) if steps else text
            authorship.change(base, start or b"", SOMEONE)
        for first, last in steps:
            old, new = versions.text(first.top, first.path, first.old), versions.text(last.top, last.path, last.new)
            if first.old.commit and first.old.digest:
                authorship.commit(old or b"")
            if new is None or last.source:
                continue
            if last.new.commit:
                authorship.commit(new)
                continue
            author = last.author or SOMEONE
            typed = author not in (SOMEONE, UNPROVEN) and not last.carried
            layout = author != self.me and same_code(path, old or b"", new, brackets=False)
            authorship.change(old or b"", new, author, typed=typed, layout=layout)
        return authorship.work(text, base, besides=self.me)

    def copies_made(self, wanted: str) -> Iterator[str]:
        """The files with this digest that the agent has made, as by copying or moving, and that still have it."""
        for entry in self.history.entries_with(wanted)[:_MOST_COPIES]:
            is_own = [change.author for change in self.history.changes_of(entry.path)[-1:]] == [self.me]
            if is_own and entry.stamp.startswith(stamp(entry.path, follow=False) or "gone"):
                yield entry.path

    def _lineage(self, path: str, before: int | None, moves: int = _MOST_MOVES) -> list[Change]:
        """The changes that led to a version, under the names that the file had."""
        changes = [change for change in self.history.changes_of(path) if before is None or change.number < before]
        moved = next((change for change in reversed(changes) if change.source), None)
        if moved is None:
            return changes
        earlier = self._lineage(moved.source, before, moves - 1) if moves else []
        left = max((n for n, change in enumerate(earlier) if change.old.digest == moved.new.digest), default=None)
        if left is not None and (version := earlier[left].old).commit:  # git has it, under its old name
            earlier, author = [], self.me
        else:
            earlier, version, author = earlier[:left], moved.new, SOMEONE
        arrival = Change(moved.source, moved.top, moved.time, version, version, author=author, source=moved.source)
        return [*(earlier or [arrival]), *changes[changes.index(moved) + 1 :]]


def is_version(content: bytes, wanted: str) -> bool:
    """Whether a content has this digest, or is the pointer to it that git stores for a large file."""
    return digest(content) == wanted or wanted.encode() in content[:200].split()


def has_work(content: bytes, wanted: str, work: Work) -> bool:
    """Whether a content is the version with this digest, or has all of its work."""
    if is_version(content, wanted):
        return True
    return not work.whole and (text := as_text(content)) is not None and not work.missing_from(text)


def _is_uncommitted(version: Version) -> bool:
    """Whether a version is a file that no commit is known to have."""
    return bool(version.digest and not version.commit)


def _joined(changes: Iterable[Change]) -> list[tuple[Change, Change]]:
    """The first and the last of each run of changes that one author made to uncommitted versions."""
    steps: list[tuple[Change, Change]] = []
    for change in changes:
        last = steps[-1][1] if steps else None
        is_alike = last and (last.author, last.carried, last.source) == (change.author, change.carried, "")
        if last and is_alike and _is_uncommitted(last.new) and _is_uncommitted(change.new):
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
        if change.verdict or not _is_uncommitted(change.old):
            return authors
    return authors | {SOMEONE}


def _committed_sides(changes: Iterable[Change]) -> list[tuple[str, str, str]]:
    """The project, commit and path of each version in these changes that only git has."""
    return [(c.top, side.commit, c.path) for c in changes for side in (c.old, c.new) if not side.digest]
