"""Refuse a call that can be foreseen to destroy work which the agent has not seen, or which cannot be kept.

It goes by the state and not by the command: `git reset --hard` passes where there is nothing of the kind to lose.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from stateguard import Refusal
from stateguard.adapter import TELL_THE_USER, digest, refused
from stateguard_adapters.fs import File
from stateguard_adapters.fs.git import git, words
from stateguard_adapters.workspace.authors.git_work import GitWork, has_work
from stateguard_adapters.workspace.authors.lines import Work
from stateguard_adapters.workspace.authors.versions import Versions, as_text
from stateguard_adapters.workspace.files import kinds
from stateguard_adapters.workspace.files.repository import REMOTES, Commit, State
from stateguard_adapters.workspace.guarding import messages
from stateguard_adapters.workspace.guarding.messages import shell_word
from stateguard_adapters.workspace.guarding.seen import Knowledge
from stateguard_adapters.workspace.history.copies import content_of
from stateguard_adapters.workspace.history.listing import repository_of
from stateguard_adapters.workspace.history.model import SOMEONE, UNPROVEN, Entry
from stateguard_adapters.workspace.history.scan import Look
from stateguard_adapters.workspace.plans.plan import Drop, Plan

_MOST_FOUND = 30
_MOST_READS = 5
_MOST_COMMITS = 10
_ASK = "Ask the user whether it may go"
_ONCE_AGREED = "If they agree, make the same call again after their answer."
_BY_HAND = "If they agree, they can run this themselves."


class Danger(NamedTuple):
    """Something that a call would destroy."""

    what: str
    #: The order that shows it to the model. Empty if it is not for the model to look at.
    look: str = ""
    #: Why there is no copy.
    unkept: str = ""
    path: str = ""


class Foresight:
    """`advice` gives the order to read a file. Without it, only what cannot be kept stops a call."""

    def __init__(
        self,
        versions: Versions,
        knowledge: Knowledge,
        look: Look,
        conversation: str,
        advice: Callable[[str], str] | None,
    ) -> None:
        self._versions, self._history, self._knowledge, self._look = versions, versions.history, knowledge, look
        self._me, self._advice = conversation, advice

    def refusal(self, tool: str, plan: Plan, destroys: Sequence[str], prompt: str | None) -> Refusal | None:
        """`prompt` names the person's latest message. Once they have answered, what is kept may be destroyed."""
        dangers = [*self._in_files(plan, destroys), *self._in_repositories(destroys)]
        dangers += [danger for drop in plan.drops for danger in self._in_git(drop)] if self._advice else []
        uri = next((File(danger.path).uri for danger in dangers if danger.path), None)
        if unkept := [f"{danger.what}: {danger.unkept}" for danger in dangers if danger.unkept]:
            reason = "it would destroy work of which no copy could be kept"
            return refused(
                tool, reason, code="copy_failed", detail=messages.listed(unkept), advice=TELL_THE_USER, uri=uri
            )
        if not dangers or not self._advice:
            return None
        about = {"scope": self._knowledge.guard.scope, "tool": tool}
        is_blind = not any(danger.path in self._knowledge.known for danger in dangers)
        if is_blind and self._knowledge.guard.rules.data.get("blind_writes") == "log":
            uris = [File(danger.path).uri for danger in dangers if danger.path]
            self._knowledge.guard.referee.note("blind_write", **about, uris=uris)
            return None
        reads, advice = [danger.look for danger in dangers], None
        if not all(reads) or len(set(reads)) > _MOST_READS:
            key = "asked " + digest(ascii(sorted(danger.what for danger in dangers)).encode())
            if prompt and self._history.is_marked(about["scope"], key, before=prompt):
                return None
            self._history.mark(about["scope"], [key], prompt)
            reads, advice = [], f"{_ASK}. {_ONCE_AGREED if prompt else _BY_HAND} Do not try another way."
        reason = "it would destroy work that exists nowhere else, and that you have not seen"
        detail = messages.listed(danger.what for danger in dangers)
        return refused(tool, reason, code="unseen_work", detail=detail, reads=reads, advice=advice, uri=uri)

    def commit_refusal(self, tool: str, plan: Plan, since: float) -> Refusal | None:
        """Once, for a commit that would take in the files of another agent that has been at work since a moment."""
        active = {call.conversation for call in self._history.calls("began > ?", since)} - {self._me}
        found, added = {}, [path for listing in plan.stages if active for path in listing()]
        for folder in plan.commits if active else ():
            if not (top := repository_of(os.path.realpath(folder))):
                continue
            staged = [os.path.join(top, name) for name in self._state(top).staged] if not plan.commits_named else []
            for entry in filter(None, map(self._history.entry, dict.fromkeys([*staged, *added]))):
                authors = self._work(entry).authors & active
                if authors and not self._history.is_marked(
                    self._me, f"commits {entry.path}", before=self._knowledge.turn
                ):
                    found[entry.path] = entry.path + messages.by_whom(authors)
        if not found:
            return None
        self._history.mark(self._me, [f"commits {path}" for path in found], self._knowledge.turn)
        reason = "it would commit uncommitted work of another agent that is at work here"
        advice = "Stage and commit only your own files. If these belong in your commit, make the same call again."
        return refused(tool, reason, code="others_work", detail=messages.listed(found.values()), advice=advice)

    def _in_files(self, plan: Plan, destroys: Sequence[str]) -> Iterator[Danger]:
        places, copied = set(destroys), set(plan.copies)
        entries = {entry.path: entry for place in destroys for entry in self._history.entries_within(place)}
        at_risk = [entry for entry in entries.values() if entry.version.size and not entry.version.commit]
        outputs = self._versions.outputs([(entry.top, entry.path) for entry in at_risk])
        at_risk = [entry for entry in at_risk if entry.path not in outputs and not kinds.is_within(entry.path, copied)]
        self._versions.fetch((entry.top, self._head(entry.top), entry.path) for entry in at_risk)
        found = 0
        for entry in sorted(at_risk, key=lambda entry: (not entry.version.reason, entry.path)):
            if found < _MOST_FOUND and (danger := self._in_file(plan, entry, places, with_order=found <= _MOST_READS)):
                found += 1
                yield danger
        for place in destroys:
            if place in self._look.unkept and os.path.isdir(place):
                yield Danger(place, unkept=self._look.unkept[place], path=place)

    def _in_file(self, plan: Plan, entry: Entry, places: set[str], *, with_order: bool) -> Danger | None:
        path, version = entry.path, entry.version
        digests = self._knowledge.digests(path)
        if self._advice and digests and digests[1] != version.digest and not version.reason:
            return None  # the ledger refuses it, with a diff
        if not (work := self._work(entry)) or self._is_held(plan, entry, work, places):
            return None
        what = path + messages.by_whom(work.authors)
        if version.reason:
            return Danger(what, unkept=version.reason, path=path)
        if self._knowledge.has_seen(path, version, work):
            return None
        content = content_of(path) or b""
        is_readable = self._advice and with_order and as_text(content) == content and not File(path).is_private()
        # A read by the name that the call uses also settles a link on the way that has changed.
        named = next((access.path for access in plan.accesses if os.path.realpath(access.path) == path), path)
        return Danger(what, self._advice(named) if self._advice and is_readable else "", path=path)

    def _is_held(self, plan: Plan, entry: Entry, work: Work, places: set[str]) -> bool:
        """Whether the work will still be somewhere: in the file's new text, in another file, or in git."""
        wanted = entry.version.digest
        for access in plan.accesses:
            is_rewrite = access.effect == "replace" and os.path.realpath(access.path) == entry.path
            if is_rewrite and has_work((access.content or "").encode(errors="replace"), wanted, work):
                return True
        if any(not kinds.is_within(copy, places) for copy in self._versions.copies(wanted, self._me)):
            return True
        if not entry.top or kinds.is_within(os.path.join(entry.top, ".git"), places):
            return False
        repository = GitWork(self._versions, self._me, entry.top)
        holders = repository.holders(self._state(entry.top), index=not plan.resets)
        return repository.holds(holders, entry.path, wanted, work)

    def _in_repositories(self, destroys: Sequence[str]) -> Iterator[Danger]:
        """What would go with the `.git` folders among them."""
        places = set(destroys)
        for top in self._look.projects:
            state, repository = self._state(top), GitWork(self._versions, self._me, top)
            if not state.common or not kinds.is_within(state.common, places):
                continue
            if self._versions.outputs([(os.path.dirname(os.path.dirname(top)), os.path.join(top, ".git"))]):
                continue
            unpushed = repository.dropped(state.tips(remotes=False), state.pushed(), "")
            for danger in [*self._commits(top, unpushed), *self._stashes(repository, state.stashes, keeps_files=False)]:
                yield danger._replace(unkept=state.reason)

    def _in_git(self, drop: Drop) -> Iterator[Danger]:
        if not (top := repository_of(os.path.realpath(drop.folder))) or not (state := self._state(top)).common:
            return
        repository, names = GitWork(self._versions, self._me, top), drop.names
        if drop.kind in ("stash", "pop"):
            chosen = words(git(top, "rev-parse", *names)) if names else [commit for commit, _ in state.stashes]
            stashes = [stash for stash in state.stashes if stash[0] in chosen]
            yield from self._stashes(repository, stashes, keeps_files=True, pops=drop.kind == "pop")
            return
        if drop.kind == "push":
            yield from self._in_push(repository, state, drop)
            return
        going = [f"refs/heads/{name}" for name in (names if drop.kind == "branch" else [state.branch])]
        remaining = [commit for name, commit in state.refs.items() if name not in going]
        if drop.kind == "branch":
            tips = [state.refs[name] for name in going if name in state.refs]
            mains = (state.refs.get(f"refs/heads/{name}") for name in ("main", "master"))
            head = next(filter(None, [state.head * (state.branch not in names), *mains, *remaining]), "")
        else:
            tips, head = [state.head], "".join(words(git(top, "rev-parse", "-q", "--verify", f"{names[0]}^{{commit}}")))
        if head:
            yield from self._commits(top, repository.dropped(tips, [*remaining, head], head))

    def _in_push(self, repository: GitWork, state: State, drop: Drop) -> Iterator[Danger]:
        """A forced push replaces what the remote has now, which may be more than was last fetched."""
        top, (remote, source, branch) = repository.top, drop.names
        branch = branch.removeprefix("refs/heads/").replace("HEAD", "") or state.branch
        remote = remote or "".join(words(git(top, "config", f"branch.{state.branch}.remote"))) or "origin"
        fetched = state.refs.get(f"{REMOTES}{remote}/{branch}", "")
        address = os.fsdecode(git(top, "remote", "get-url", "--push", remote) or b"").strip().removeprefix("file://")
        if not drop.leased and address:
            if not os.path.isdir(folder := os.path.join(top, address)):
                what = f"whatever has been pushed to {remote}/{branch} since the last fetch"
                yield Danger(what, "Push with `--force-with-lease` in place of `--force`, which checks for that")
            elif words(git(folder, "rev-parse", "-q", "--verify", f"refs/heads/{branch}")) not in ([], [fetched]):
                what = f"the commits on {remote}/{branch} that have not been fetched"
                yield Danger(what, f"Run `git -C {shell_word(top)} fetch {shell_word(remote)}`")
        head = "".join(words(git(top, "rev-parse", "-q", "--verify", f"{source}^{{commit}}"))) if source else ""
        if fetched and head:
            yield from self._commits(top, repository.dropped([fetched], [head], head))

    def _commits(self, top: str, dropped: Sequence[Commit]) -> Iterator[Danger]:
        unseen = [commit for commit in dropped[:_MOST_COMMITS] if not self._knowledge.was_shown(commit.hash[:7])]
        hashes = " ".join(commit.hash[:10] for commit in unseen)
        for commit in unseen:
            yield Danger(f"{top}: {messages.commit(commit)}", f"Run `git -C {shell_word(top)} show --stat {hashes}`")

    def _stashes(
        self, repository: GitWork, stashes: Sequence[list[str]], *, keeps_files: bool, pops: bool = False
    ) -> Iterator[Danger]:
        top = repository.top
        for stash, message in stashes[:_MOST_COMMITS]:
            if self._knowledge.was_shown(stash[:7]) or (pops and repository.is_own(stash)):
                continue
            files = list(repository.stashed(stash))
            if keeps_files and not pops:  # as after `git stash apply`
                files = [f for f in files if not has_work(content_of(f.path) or b"", digest(f.content), f.work)]
            files = [file for file in files if not self._knew(file.content)]
            if files or pops:
                authors = {author for file in files for author in file.work.authors} - {SOMEONE, UNPROVEN}
                order = f"Run `git -C {shell_word(top)} show --stat {stash[:10]}`"
                yield Danger(f"{top}: {messages.stash(message)}{messages.by_whom(authors)}", order)

    def _knew(self, content: bytes) -> bool:
        return self._history.is_marked(self._knowledge.guard.scope, f"knew {digest(content)}")

    def _work(self, entry: Entry) -> Work:
        return self._versions.work(entry.top, entry.path, entry.version, self._head(entry.top), self._me)

    def _head(self, top: str) -> str:
        """A file tool's look does not ask git, so the commit on record may be out of date."""
        return "HEAD" if top and self._look.project(top).state else ""

    def _state(self, top: str) -> State:
        return State.load(self._history, self._look.project(top).state)
