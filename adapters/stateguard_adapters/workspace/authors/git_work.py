"""The work that only git holds: whose commits and stashes are, and whether git still has some lines."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from stateguard.adapter import digest
from stateguard_adapters.fs.git import git, words
from stateguard_adapters.workspace.authors.lines import Work
from stateguard_adapters.workspace.authors.others import Others, has_work
from stateguard_adapters.workspace.files import kinds
from stateguard_adapters.workspace.files.repository import (
    Commit,
    blobs,
    commits,
    differing,
    git_folders,
    name_in,
    path_in,
)
from stateguard_adapters.workspace.files.times import CLOCK_TICK
from stateguard_adapters.workspace.history.git_state import GitState
from stateguard_adapters.workspace.history.model import SOMEONE
from stateguard_adapters.workspace.history.versions import as_text

#: In place of a commit, for the version of a file that the index has.
INDEX = ":0"
_MOST_HOLDERS = 20
_MOST_FILES = 200
_MOST_VISITED = 200


class HeldFile(NamedTuple):
    """A file in a stash or a commit, with the work of others that is in it."""

    path: str
    content: bytes
    base: bytes
    work: Work


class GitWork:
    """One repository, from the side of one conversation."""

    def __init__(self, others: Others, top: str) -> None:
        self._others, self._versions, self._history, self._me = others, others.versions, others.history, others.me
        self.top = top

    def claim(self, before: GitState, after: GitState) -> None:
        """Note the commits and stashes that the agent's call has made. A rebased or fetched one stays its author's."""
        made = {commit for commit, _ in after.stashes} - {commit for commit, _ in before.stashes}
        new_tips = set(after.tips(remotes=False)) - set(before.tips())
        if added := commits(self.top, list(new_tips), before.tips()):
            earlier = commits(self.top, before.tips()) or []
            fetched = (
                commits(self.top, list(set(after.pushed()) - new_tips - set(before.pushed())), before.tips()) or []
            )
            made |= {commit.identity for commit in added} - {commit.identity for commit in (*earlier, *fetched)}
        self._history.mark(self._me, ["made " + name for name in made])

    def is_own(self, name: str) -> bool:
        """Whether the agent made a stash, a commit that is given by its identity, or the whole repository."""
        return any(self._history.is_marked(self._me, "made " + key) for key in (name, self.top))

    def unreached(self, tips: Sequence[str], remaining: Sequence[str]) -> list[str]:
        """The tips, unless the remaining ones lead to all of them, as they do after a plain commit."""
        tips = [tip for tip in tips if tip not in remaining]
        return [] if commits(self.top, tips, remaining) == [] else tips

    def dropped(self, tips: Sequence[str], remaining: Sequence[str], head: str, *, amended: str = "") -> list[Commit]:
        """Others' commits that only `tips` lead to. One that was rebased, or squashed into `head`, is not lost.

        `amended` is a commit that `head` may have taken the place of.
        """
        tips = [tip for tip in tips if tip not in remaining]
        if (found := commits(self.top, tips, remaining)) is None:  # they have been pruned already
            return [Commit(tip, "", "", "") for tip in tips]
        if not (found := [commit for commit in found if not self.is_own(commit.identity)]):
            return []
        # A commit with a twin on other parents has been rebased.
        twins = {commit.identity: commit.parents for commit in commits(self.top, remaining) or []}
        found = [commit for commit in found if twins.get(commit.identity, commit.parents) == commit.parents]
        places = {(commit.origin, commit.parents) for commit in commits(self.top, [head] if head else []) or []}
        replaced = [commit for commit in found if commit.hash == amended and (commit.origin, commit.parents) in places]
        rest = [commit for commit in found if commit not in replaced and " " not in commit.parents]
        if rest and head:  # they have been squashed if `head` has each file that they touched as they left it
            touched = {name for commit in rest[:50] for name in differing(self.top, commit.parents, commit.hash)}
            if touched and any(touched.isdisjoint(differing(self.top, tip, head)) for tip in [rest[0].hash, *tips[:5]]):
                rest = []
        return replaced + rest

    def carried(self, tips: Sequence[str], remaining: Sequence[str], head: str) -> Iterator[HeldFile]:
        """The files with others' work that the agent has committed, in commits that only `tips` lead to."""
        for tip in [tip for tip in tips if tip not in remaining][:_MOST_HOLDERS]:
            own = [c for c in commits(self.top, [tip], remaining) or [] if self.is_own(c.identity) and c.parents]
            if own and all(" " not in commit.parents for commit in own):
                changed = set(differing(self.top, tip, head))
                names = [name for name in differing(self.top, own[-1].parents, tip) if name in changed]
                yield from self._files([(name, tip) for name in names], own[-1].parents)

    def stashed(self, stash: str) -> Iterator[HeldFile]:
        """The files of a stash that hold the work of others."""
        tracked = [(name, stash) for name in differing(self.top, stash + "^1", stash)]
        untracked = [(name, stash + "^3") for name in differing(self.top, "", stash + "^3")]
        yield from self._files(tracked + untracked, stash + "^1")

    def _files(self, files: Sequence[tuple[str, str]], start: str) -> Iterator[HeldFile]:
        """Yield the files, each given by a name and a commit, that hold work of others which `start` lacks."""
        files = files[:_MOST_FILES]
        found = blobs(self.top, [f"{side}:{name}" for name, commit in files for side in (commit, start)])
        for (name, _), content, base in zip(files, found[::2], found[1::2], strict=True):
            path = path_in(self.top, name)
            if content and not kinds.is_generated(path, content) and (work := self.work_in(path, content, base or b"")):
                yield HeldFile(path, content, base or b"", work)

    def work_in(self, path: str, content: bytes, base: bytes) -> Work:
        """The work of others in a version that only git has."""
        if (text := as_text(content)) is not None:
            changes = self._others.changes_up_to(path, digest(content))
            return self._others.work_in_text(text, path, as_text(base) or b"", changes)
        makers = [c.author for c in self._history.changes_of(path) if c.new.digest in (digest(content), "")]
        return Work(whole={next(iter(makers), SOMEONE) or SOMEONE} - {self._me})

    def holders(self, state: GitState, *, index: bool = True, recent: Sequence[str] = ()) -> list[str]:
        """The commits, and the index, in which a version of a file would be safe."""
        branches = [commit for name, commit in state.refs.items() if name.startswith("refs/heads/")]
        stashes = [commit + part for commit, _ in state.stashes[:_MOST_HOLDERS] for part in ("", "^2", "^3")]
        found = ["HEAD", INDEX if index else "HEAD", *recent[:_MOST_HOLDERS], *stashes, *branches[:_MOST_HOLDERS]]
        return list(dict.fromkeys(found)) if state.common else []

    def holds(self, holders: Sequence[str], path: str, wanted: str, work: Work) -> bool:
        """Whether one of the holders has the version with this digest, or all of its work."""
        self._versions.fetch((self.top, holder, path) for holder in holders)
        found = {self._versions.committed(self.top, holder, path) for holder in holders}
        return any(has_work(blob, wanted, work) for blob in found if blob is not None)

    def could_check_out(self, path: str, content: bytes, since: float) -> bool:
        """Whether git may have put a content there itself: it had that before a time, or in a commit that HEAD was at.

        It has not if it only took the content from the file since, as into a stash that was then dropped.
        """
        name = hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()
        loose = os.path.join(git_folders(self.top)[1], "objects", name[:2], name[2:])
        if not os.path.exists(loose) or os.path.getmtime(loose) < since - CLOCK_TICK:
            return blobs(self.top, [name]) != [None]
        visited = words(git(self.top, "rev-list", "--walk-reflogs", f"--max-count={_MOST_VISITED}", "HEAD"))
        return content in blobs(self.top, [f"{commit}:{name_in(self.top, path)}" for commit in visited])
