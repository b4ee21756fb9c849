"""Before a call: refuse it if it would destroy work that the agent has not seen, or of which there is no copy.

This goes by the state and not by the command: `git reset --hard` passes where there is nothing of the kind to lose.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple

from stateguard import Refusal
from stateguard.adapter import TELL_THE_USER, digest, refused
from stateguard_adapters.fs import File
from stateguard_adapters.fs.git import git, words
from stateguard_adapters.fs.observing.reading import content_of
from stateguard_adapters.workspace.authors.git_work import GitWork
from stateguard_adapters.workspace.authors.lines import Work
from stateguard_adapters.workspace.authors.others import Others, has_work
from stateguard_adapters.workspace.files import kinds
from stateguard_adapters.workspace.files.projects import repository_of
from stateguard_adapters.workspace.files.rebuilt import Classifier
from stateguard_adapters.workspace.files.repository import Commit, path_in, resolve
from stateguard_adapters.workspace.guarding import messages
from stateguard_adapters.workspace.guarding.messages import shell_word
from stateguard_adapters.workspace.guarding.seen import Seen
from stateguard_adapters.workspace.history.git_state import REMOTES, GitState
from stateguard_adapters.workspace.history.model import Entry
from stateguard_adapters.workspace.history.scan import Scan
from stateguard_adapters.workspace.history.versions import as_text
from stateguard_adapters.workspace.plans.plan import Access, Drop, Plan

_MOST_FOUND = 30
_MOST_READS = 5
_MOST_COMMITS = 10
_ASK = "Ask the user whether it may go"
_ONCE_AGREED = "If they agree, make the same call again after their answer."
_BY_HAND = "If they agree, they can run this themselves."


class AtRisk(NamedTuple):
    """Something that a call would destroy."""

    what: str
    #: The order that shows it to the model. It is empty for what the model may not or cannot read.
    read: str = ""
    #: Why there is no copy.
    unkept: str = ""
    path: str = ""


class RefusalCheck:
    """The checks of one call. `advice` is as for `Workspace.refuse_losses`."""

    def __init__(
        self,
        tool: str,
        plan: Plan,
        scan: Scan,
        others: Others,
        seen: Seen,
        classifier: Classifier,
        advice: Callable[[str], str] | None,
    ) -> None:
        self._tool, self._plan, self._scan, self._advice = tool, plan, scan, advice
        self._others, self._seen, self._classifier, self._history = others, seen, classifier, others.history

    def destroying(self, destroys: Sequence[str], prompt: str | None) -> Refusal | None:
        """The refusal for what would go with these paths or from git. `prompt` is the person's last message."""
        places = set(destroys)
        risks = [*self._in_files(places), *self._in_deleted_repositories(places)]
        risks += [risk for drop in self._plan.drops for risk in self._in_git(drop)] if self._advice else []
        uris = [File(risk.path).uri for risk in risks if risk.path]
        refuse = partial(refused, self._tool, uri=next(iter(uris), None))
        if unkept := [f"{risk.what}: {risk.unkept}" for risk in risks if risk.unkept]:
            reason = "it would destroy work of which no copy could be kept"
            return refuse(reason, code="copy_failed", detail=messages.listed(unkept), advice=TELL_THE_USER)
        if not risks or not self._advice:
            return None
        guard = self._seen.guard
        if guard.rules.data.get("blind_writes") == "log" and not any(risk.path in self._seen.known for risk in risks):
            guard.referee.note("blind_write", scope=guard.scope, tool=self._tool, uris=uris)
            return None
        reads, advice = [risk.read for risk in risks], None
        if not all(reads) or len(set(reads)) > _MOST_READS:
            # Only the person can decide. Once they have written again, the same call passes.
            key = "asked " + digest(ascii(sorted(risk.what for risk in risks)).encode())
            if prompt and self._history.is_marked(guard.scope, key, before=prompt):
                return None
            self._history.mark(guard.scope, [key], prompt)
            reads, advice = [], f"{_ASK}. {_ONCE_AGREED if prompt else _BY_HAND} Do not try another way."
        reason = "it would destroy work that exists nowhere else, and that you have not seen"
        detail = messages.listed(risk.what for risk in risks)
        return refuse(reason, code="unseen_work", detail=detail, reads=reads, advice=advice)

    def committing(self) -> Refusal | None:
        """The refusal, given once, for a commit that another agent has taken work from or would have work in."""
        if not (self._plan.commits and self._advice):
            return None
        history, me, turn = self._history, self._others.me, self._seen.turn
        if notes := "\n\n".join(for_model for for_model, _ in history.take_notes(f"agent {me}")):
            return refused(self._tool, "it may commit only a part of your work", code="work_taken", detail=notes)
        active = history.conversations_since(history.first_time_of(me) or time.time()) - {me}
        found = {}
        for entry in filter(None, map(history.entry, self._committed_paths() if active else ())):
            authors = self._work(entry).authors & active
            if authors and not history.is_marked(me, f"commits {entry.path}", before=turn):
                found[entry.path] = entry.path + messages.by_whom(authors)
        if not found:
            return None
        history.mark(me, [f"commits {path}" for path in found], turn)
        reason = "it would commit uncommitted work of another agent that is at work here"
        advice = "Stage and commit only your own files. If these belong in your commit, make the same call again."
        return refused(self._tool, reason, code="others_work", detail=messages.listed(found.values()), advice=advice)

    def _committed_paths(self) -> dict[str, None]:
        tops = [top for folder in self._plan.commits if (top := repository_of(os.path.realpath(folder)))]
        staged = [path_in(top, name) for top in tops for name in self._scan.git_state(top).staged]
        added = [path for listing in self._plan.stages for path in listing()]
        return dict.fromkeys(added if self._plan.commits_named else staged + added)

    def _in_files(self, places: set[str]) -> Iterator[AtRisk]:
        entries = {entry.path: entry for place in places for entry in self._history.entries_within(place)}
        uncommitted = [entry for entry in entries.values() if entry.version.size and not entry.version.commit]
        outputs = self._classifier.outputs([(entry.top, entry.path) for entry in uncommitted])
        copied = set(self._plan.copies)
        exposed = [
            entry for entry in uncommitted if entry.path not in outputs and not kinds.is_within(entry.path, copied)
        ]
        self._others.fetch((entry.top, self._head(entry.top), entry.path) for entry in exposed)
        found = 0
        for entry in sorted(exposed, key=lambda entry: (not entry.version.reason, entry.path)):
            if found < _MOST_FOUND and (risk := self._in_file(entry, places, with_read=found <= _MOST_READS)):
                found += 1
                yield risk
        for place in sorted(places & self._scan.unkept.keys()):
            if os.path.isdir(place):
                yield AtRisk(place, unkept=self._scan.unkept[place], path=place)

    def _in_file(self, entry: Entry, places: set[str], *, with_read: bool) -> AtRisk | None:
        path, version = entry.path, entry.version
        digests = self._seen.digests(path)
        if self._advice and digests and digests[1] != version.digest and not version.reason:
            return None  # the ledger refuses it, with a diff
        if not (work := self._work(entry)) or self._survives(entry, work, places):
            return None
        what = path + messages.by_whom(work.authors)
        if version.reason:
            return AtRisk(what, unkept=version.reason, path=path)
        if self._seen.has_seen(path, version, work):
            return None
        content = content_of(path) or b""
        if not (self._advice and with_read and as_text(content) == content) or File(path).is_private():
            return AtRisk(what, path=path)
        # A read by the name that the call uses also settles a link on the way that has changed.
        return AtRisk(what, self._advice(next((access.path for access in self._accesses(path)), path)), path=path)

    def _survives(self, entry: Entry, work: Work, places: set[str]) -> bool:
        """Whether the work will still be somewhere: in the file's new text, in another file, or in git."""
        wanted = entry.version.digest
        new_texts = [access.content or "" for access in self._accesses(entry.path) if access.effect == "replace"]
        if any(has_work(text.encode(errors="replace"), wanted, work) for text in new_texts):
            return True
        if any(not kinds.is_within(copy, places) for copy in self._others.copies_made(wanted)):
            return True
        if not entry.top or kinds.is_within(os.path.join(entry.top, ".git"), places):
            return False
        repository = GitWork(self._others, entry.top)
        holders = repository.holders(self._scan.git_state(entry.top), index=not self._plan.resets)
        return repository.holds(holders, entry.path, wanted, work)

    def _in_deleted_repositories(self, places: set[str]) -> Iterator[AtRisk]:
        for top in self._scan.projects:
            state, repository = self._scan.git_state(top), GitWork(self._others, top)
            if not state.common or not kinds.is_within(state.common, places):
                continue
            if self._classifier.outputs([(os.path.dirname(os.path.dirname(top)), os.path.join(top, ".git"))]):
                continue  # a clone that a build has made
            unpushed = repository.dropped(state.tips(remotes=False), state.pushed(), "")
            for risk in [*self._commits(top, unpushed), *self._stashes(repository, state.stashes, "delete")]:
                yield risk._replace(unkept=state.reason)

    def _in_git(self, drop: Drop) -> Iterator[AtRisk]:
        if not (top := repository_of(os.path.realpath(drop.folder))) or not (state := self._scan.git_state(top)).common:
            return
        repository = GitWork(self._others, top)
        if drop.kind in ("stash", "pop"):
            chosen = [resolve(top, name) for name in drop.names]
            stashes = [stash for stash in state.stashes if stash[0] in chosen or not drop.names]
            yield from self._stashes(repository, stashes, drop.kind)
        elif drop.kind == "push":
            yield from self._in_push(repository, state, drop)
        else:
            yield from self._commits(top, _left_behind(repository, state, drop))

    def _in_push(self, repository: GitWork, state: GitState, drop: Drop) -> Iterator[AtRisk]:
        """A forced push replaces what the remote has now, which may be more than was last fetched."""
        top, (remote, source, branch) = repository.top, drop.names
        branch = branch.removeprefix("refs/heads/").replace("HEAD", "") or state.branch
        remote = remote or "".join(words(git(top, "config", f"branch.{state.branch}.remote"))) or "origin"
        fetched = state.refs.get(f"{REMOTES}{remote}/{branch}", "")
        address = os.fsdecode(git(top, "remote", "get-url", "--push", remote) or b"").strip().removeprefix("file://")
        if not drop.leased and address:
            if not os.path.isdir(folder := os.path.join(top, address)):
                what = f"whatever has been pushed to {remote}/{branch} since the last fetch"
                yield AtRisk(what, "Push with `--force-with-lease` in place of `--force`, which checks for that")
            elif resolve(folder, f"refs/heads/{branch}") not in ("", fetched):
                what = f"the commits on {remote}/{branch} that have not been fetched"
                yield AtRisk(what, f"Run `git -C {shell_word(top)} fetch {shell_word(remote)}`")
        if fetched and source and (head := resolve(top, source)):
            yield from self._commits(top, repository.dropped([fetched], [head], head))

    def _commits(self, top: str, dropped: Sequence[Commit]) -> Iterator[AtRisk]:
        unseen = [commit for commit in dropped[:_MOST_COMMITS] if not self._seen.was_shown(commit.hash[:7])]
        hashes = " ".join(commit.hash[:10] for commit in unseen)
        for commit in unseen:
            yield AtRisk(f"{top}: {messages.commit(commit)}", f"Run `git -C {shell_word(top)} show --stat {hashes}`")

    def _stashes(self, repository: GitWork, stashes: Sequence[list[str]], fate: str) -> Iterator[AtRisk]:
        """The stashes at risk. Their `fate` is "stash" for a drop, "pop", or "delete" if the repository goes."""
        top = repository.top
        for stash, message in stashes[:_MOST_COMMITS]:
            if self._seen.was_shown(stash[:7]) or (fate == "pop" and repository.is_own(stash)):
                continue
            files = [file for file in repository.stashed(stash) if not self._seen.knew(digest(file.content))]
            if fate == "stash":  # the files may have its work, as after `git stash apply`
                files = [f for f in files if not has_work(content_of(f.path) or b"", digest(f.content), f.work)]
            if files or fate == "pop":
                authors = messages.by_whom(author for file in files for author in file.work.authors)
                order = f"Run `git -C {shell_word(top)} show --stat {stash[:10]}`"
                yield AtRisk(f"{top}: {messages.stash(message)}{authors}", order)

    def _accesses(self, path: str) -> list[Access]:
        return self._accesses_by_real_path.get(path, [])

    @cached_property
    def _accesses_by_real_path(self) -> dict[str, list[Access]]:
        found: dict[str, list[Access]] = {}
        for access in self._plan.accesses:
            found.setdefault(os.path.realpath(access.path), []).append(access)
        return found

    def _work(self, entry: Entry) -> Work:
        return self._others.work(entry.top, entry.path, entry.version, self._head(entry.top))

    def _head(self, top: str) -> str:
        """A file tool's scan does not ask git, so the commit on record may be out of date."""
        return "HEAD" if top and self._scan.project(top).state else ""


def _left_behind(repository: GitWork, state: GitState, drop: Drop) -> list[Commit]:
    """The commits of others that nothing would lead to once branches are deleted, or the present one is reset."""
    going = [f"refs/heads/{name}" for name in (drop.names if drop.kind == "branch" else [state.branch])]
    remaining = [commit for name, commit in state.refs.items() if name not in going]
    if drop.kind == "branch":
        tips = [state.refs[name] for name in going if name in state.refs]
        present = "" if state.branch in drop.names else state.head
        mains = (state.refs.get(f"refs/heads/{name}") for name in ("main", "master"))
        head = next(filter(None, [present, *mains, *remaining]), "")  # where they may have been squashed into
    else:
        tips, head = [state.head], resolve(repository.top, drop.names[0])
    return repository.dropped(tips, [*remaining, head], head) if head else []
