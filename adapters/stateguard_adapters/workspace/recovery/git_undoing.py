"""Take back what a call did to git's own state: branches and tags, the checked-out branch, stashes and the index."""

from __future__ import annotations

import copy
import os
from collections.abc import Collection, Mapping

from stateguard import Misuse
from stateguard.adapter import Copies
from stateguard_adapters.fs.git import fields, git, lines
from stateguard_adapters.workspace.files.repository import commits, path_in
from stateguard_adapters.workspace.history.git_state import REMOTES, GitState

Index = dict[str, list[str]]
_MESSAGE = "stateguard undo"
_NO_HOOKS = {"core.hooksPath": os.devnull}


class GitUndo:
    """Works out the state to go to from the present one, a call at a time, and then brings it about."""

    def __init__(self, top: str, present: GitState) -> None:
        self.top, self.present, self._wanted = top, present, copy.deepcopy(present)
        #: The index entries to set, by name.
        self._entries: Index = {}
        self._is_deleted = not present.common
        #: What cannot be taken back from here.
        self.remarks: list[str] = []

    def __bool__(self) -> bool:
        return bool(self.steps())

    def take_back(self, before: GitState, after: GitState, *, is_loss: bool) -> list[str]:
        """Add one call's changes, the latest call first. Returns the conflicts."""
        if not before.common:
            self.remarks.append(f"{self.top}: the repository that it made stays")
            return []
        if not after.common:
            if self._wanted.common:
                return [] if self._wanted == before else [f"{self.top}: there is another repository now"]
            self._wanted = copy.deepcopy(before)
            return [f"{self.top}: there is no copy of the repository: {before.reason}"] if before.reason else []
        if not self._wanted.common:
            return [f"{self.top}: the repository has been deleted since"]
        if not self._is_deleted:
            self._unpack(before)
        conflicts = self._take_back_references(before, after, is_loss) + self._take_back_head(before, after)
        self._take_back_stashes(before, after)
        if self._wanted.operation == after.operation and not before.operation:
            self._wanted.operation = ""
        elif before.operation != after.operation:
            self.remarks.append(f"{self.top}: the {before.operation} that was under way is not taken up again")
        return [f"{self.top}: {conflict}" for conflict in conflicts + self._take_back_index(before, after)]

    def steps(self) -> list[str]:
        """What it would do, in words for the person."""
        present, wanted = self.present, self._wanted
        if self._is_deleted:
            return ["make the repository again"] if wanted.common else []
        steps = []
        for name in sorted(present.refs.keys() | wanted.refs.keys()):
            if (commit := wanted.refs.get(name)) != present.refs.get(name):
                steps.append(f"set {_named(name)} to {commit[:10]}" if commit else f"delete {_named(name)}")
        if wanted.branch != present.branch or (not wanted.branch and wanted.head != present.head):
            steps.append(f"switch to {wanted.branch or wanted.head[:10]}")
        steps += [f'bring back the stash "{stash[1]}"' for stash in wanted.stashes if stash not in present.stashes]
        steps += [f'drop the stash "{stash[1]}"' for stash in present.stashes if stash not in wanted.stashes]
        if self._entries:
            steps.append(f"put {len(self._entries)} file{'s' if len(self._entries) > 1 else ''} back in the index")
        if present.operation != wanted.operation:
            steps.append(f"give up the {present.operation}")
        return steps

    def apply(self, spared: Collection[str]) -> None:
        """Bring the wanted state about. If the repository is made again, the caller writes the `spared` files."""
        if self._is_deleted:
            if self._wanted.common:
                self._make_again(spared)
            return
        present, wanted = self.present, self._wanted
        if present.operation != wanted.operation:
            self._run(present.operation, "--quit")
        self._set_references(present.refs)
        self._set_index(self._entries)
        self._set_stashes(present.stashes)

    def _take_back_references(self, before: GitState, after: GitState, is_loss: bool) -> list[str]:
        conflicts, refs = [], self._wanted.refs
        for name in sorted(before.refs.keys() | after.refs.keys()):
            old, new = before.refs.get(name), after.refs.get(name)
            if old == new or refs.get(name) == old:
                continue
            if name.startswith(REMOTES):
                if is_loss and old and commits(self.top, [old], after.tips()):
                    refs[branch := f"refs/heads/restored/{name.removeprefix(REMOTES)}"] = old
                    self.remarks.append(f"{self.top}: a push is not taken back; {_named(branch)} has what it replaced")
            elif refs.get(name) != new:
                conflicts.append(f"{_named(name)} has moved since")
            elif old:
                refs[name] = old
            else:
                del refs[name]
        return conflicts

    def _take_back_head(self, before: GitState, after: GitState) -> list[str]:
        wanted = self._wanted
        old, new, now = (state.branch or state.head for state in (before, after, wanted))
        if now != new and (before.head, old) != (after.head, new) and (now != old or old != new):
            # Another branch is checked out, so the files and the index are no longer the call's.
            return [] if now == old else [f"{now[:40]} is checked out now, and not {new[:40]}"]
        if old != new:
            wanted.branch, wanted.head = before.branch, before.head
        wanted.head = wanted.refs.get(f"refs/heads/{wanted.branch}", "") if wanted.branch else wanted.head
        return [] if old == new or wanted.head == before.head else [f"branch {before.branch} has moved since"]

    def _take_back_stashes(self, before: GitState, after: GitState) -> None:
        kept = [stash for stash in self._wanted.stashes if stash in before.stashes or stash not in after.stashes]
        newer = [stash for stash in kept if stash not in before.stashes]
        older = [stash for stash in before.stashes if stash in kept or stash not in after.stashes]
        self._wanted.stashes = newer + older

    def _take_back_index(self, before: GitState, after: GitState) -> list[str]:
        if (before.head, before.staged) == (after.head, after.staged):
            return []
        if self._is_deleted:
            self._wanted.staged = before.staged
            return []
        old, new, conflicts = self._index_of(before), self._index_of(after), []
        actual = self._index_of(self.present)
        for name in old.keys() | new.keys():
            was, became, now = old.get(name, []), new.get(name, []), self._entries.get(name, actual.get(name, []))
            if was != became and now == became:
                self._entries[name] = was
            elif was != became and now != was:
                conflicts.append(f"another version of {name} has been staged since")
        self._entries = {name: entries for name, entries in self._entries.items() if entries != actual.get(name, [])}
        return conflicts

    def _index_of(self, state: GitState) -> Index:
        index = {}
        for line in fields(self._run("ls-tree", "-r", "-z", state.head) if state.head else b""):
            about, name = line.split("\t", 1)
            mode, _, blob = about.split()
            index[name] = [f"{mode} {blob} 0"]
        return index | state.staged

    def _unpack(self, state: GitState) -> None:
        """Give git the objects back that it has pruned. That adds to its store, and changes nothing else."""
        blobs = [entry.split()[1] for entries in state.staged.values() for entry in entries if entry[:2] != "16"]
        needed = lines([*state.tips(remotes=False), *(commit for commit, _ in state.stashes), *blobs])
        if b" missing" in self._run("cat-file", "--batch-check", stdin=needed):
            for pack in filter(None, map(Copies().read, state.packs)):
                self._run("index-pack", "--stdin", stdin=pack)
            if b" missing" in self._run("cat-file", "--batch-check", stdin=needed):
                raise Misuse(f"{self.top}: git no longer has all that it had, and {state.reason or 'the copy is gone'}")

    def _make_again(self, spared: Collection[str]) -> None:
        """Make a deleted repository or work tree again, with its committed files."""
        wanted = self._wanted
        if os.path.isdir(os.path.join(wanted.common, "objects")):
            self._link_work_tree()
        else:
            os.makedirs(self.top, exist_ok=True)
            self._run("init", "-q", "--object-format=" + ("sha256" if len(wanted.head) > 40 else "sha1"))
            if (config := Copies().read(wanted.config)) is not None and wanted.common == os.path.join(self.top, ".git"):
                with open(os.path.join(wanted.common, "config"), "wb") as stream:
                    stream.write(config)
            if wanted.pushed() and git(self.top, "fetch", "-q", "--all", settings={"protocol.allow": "user"}) is None:
                self.remarks.append(f"{self.top}: what its remotes have could not be fetched")
            self._unpack(wanted)
            wanted.refs = wanted.local().refs
            self._set_references({})
            self._set_stashes([])
        if wanted.head:
            self._run("read-tree", wanted.head)
        self._set_index(wanted.staged)
        names = [name for name in fields(self._run("ls-files", "-z", "-d")) if path_in(self.top, name) not in spared]
        self._run("checkout-index", "-u", "-q", "-z", "--stdin", stdin=lines(names, b"\0"))

    def _link_work_tree(self) -> None:
        """Join a work tree or a submodule to its objects, which are still there."""
        wanted, link = self._wanted, os.path.join(self.top, ".git")
        os.makedirs(self.top, exist_ok=True)
        if git(wanted.common, "config", "core.worktree"):
            with open(link, "xb") as stream:
                stream.write(b"gitdir: " + os.fsencode(wanted.common) + b"\n")
            return
        scratch = os.path.join(self.top, ".stateguard-undo", os.path.basename(self.top))  # git wants an empty folder
        place = [wanted.branch] if wanted.branch else ["--detach", wanted.head]
        if git(wanted.common, "worktree", "add", "-q", "-f", "-f", "--no-checkout", scratch, *place) is None:
            raise Misuse(f"{self.top}: git could not add the work tree again; is its branch gone?")
        os.rename(os.path.join(scratch, ".git"), link)
        os.rmdir(scratch)
        os.rmdir(os.path.dirname(scratch))
        self._run("worktree", "repair")

    def _set_references(self, present: Mapping[str, str]) -> None:
        wanted = self._wanted
        # Another work tree of the same repository may have been seen to first.
        listed = os.fsdecode(self._run("for-each-ref", "--format=%(refname) %(objectname)"))
        actual, orders = dict(line.split(" ") for line in listed.split("\n") if line), []
        for name in present.keys() | wanted.refs.keys():
            old, new = present.get(name, ""), wanted.refs.get(name, "")
            if new not in (old, actual.get(name, "")):
                orders.append(f"update {name} {new} {old}".strip() if new else f"delete {name} {old}")
        self._run("update-ref", "-m", _MESSAGE, "--stdin", stdin=lines(orders))
        if wanted.branch:
            self._run("symbolic-ref", "HEAD", f"refs/heads/{wanted.branch}")
        else:
            self._run("update-ref", "-m", _MESSAGE, "--no-deref", "HEAD", wanted.head)

    def _set_index(self, entries: Mapping[str, list[str]]) -> None:
        nothing = "0" * (len(self._wanted.head or self.present.head) or 40)
        removals = [f"0 {nothing}\t{name}" for name in entries]
        additions = [f"{entry}\t{name}" for name, listed in entries.items() for entry in listed]
        if entries:
            self._run("update-index", "-z", "--index-info", stdin=lines([*removals, *additions], b"\0"))

    def _set_stashes(self, present: list[list[str]]) -> None:
        """The list is git's log of one reference, so it is written anew, oldest first."""
        if present != self._wanted.stashes:
            self._run("update-ref", "-d", "refs/stash")
            for commit, message in reversed(self._wanted.stashes):
                self._run("update-ref", "--create-reflog", "-m", message, "refs/stash", commit)

    def _run(self, *arguments: str, stdin: bytes = b"") -> bytes:
        if (output := git(self.top, *arguments, stdin=stdin, settings=_NO_HOOKS)) is None:
            raise Misuse(f"{self.top}: `git {arguments[0]}` failed; is another git command running there?")
        return output


def _named(reference: str) -> str:
    return reference.replace("refs/heads/", "branch ", 1).replace("refs/tags/", "tag ", 1)
