"""The two halves of a tool call: verify in the before-hook, record in the after-hook."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from stateguard.tools import Call, Depends, Edit, Shows, ToolGuard
from stateguard_adapters.fs import File
from stateguard_adapters.hooks.agents import Event
from stateguard_adapters.hooks.flow.jobs import Jobs
from stateguard_adapters.hooks.flow.narrowing import MOST_FILES, is_observable, narrow
from stateguard_adapters.hooks.flow.outcome import came_true, pack, rewritten, written
from stateguard_adapters.hooks.flow.reads import Reads
from stateguard_adapters.hooks.flow.session import Session
from stateguard_adapters.hooks.flow.write_hooks import absorb_formatting, just_written
from stateguard_adapters.workspace.access import WRITES, Access, Plan
from stateguard_adapters.workspace.known import known_files

if TYPE_CHECKING:
    from stateguard_adapters.hooks.flow.branches import Branches
    from stateguard_adapters.hooks.flow.recovering import Reach, Recovering

_LARGEST_SCRIPT = 1 << 20
_HOOK_DELAY = 2.0


class Flow:
    """One hook's work, under its conversation's lock."""

    def __init__(self, event: Event, guard: ToolGuard) -> None:
        self._event = event
        self._guard = guard
        self._session = Session(guard.referee.store, event.scope)
        self._mark = self._session.get("turn")
        self._turn = event.turn(self._mark)
        self._is_shell = event.tool == event.shell
        self._stored = self._session.get("state") or {}
        state = json.loads(json.dumps(self._stored))
        self._jobs = Jobs(state.get("jobs", {}), state.get("outputs", []))
        self._reads = Reads(event, guard, self._turn, state, lambda: self._known)
        self._seen_branches: dict[str, list[Any]] = state.get("branches", {})
        self._rows: dict[str, object] = {}
        #: Whether all that the call relies on has been found to hold.
        self.verified = False

    def save(self) -> None:
        """Store what the next hook needs."""
        if "_recovering" in vars(self):
            self._recovering.cover.save()
        parts: dict[str, object] = {"jobs": self._jobs.running, "outputs": self._jobs.outputs}
        parts |= {"branches": self._seen_branches, **self._reads.state()}
        state = {name: part for name, part in parts.items() if part}
        self._session.put(self._rows | ({"state": state or None} if state != self._stored else {}))

    def before(self) -> tuple[str, str]:
        """Refuse the call, or keep what it may destroy and leave a record of it for its after-hook."""
        event, known = self._event, self._known
        plan = event.plan(known)
        writes = any(access.effect not in ("read", "use") for access in plan.accesses)
        self._protect(plan, writes)
        self._reads.show_relayed()
        if event.tool.startswith("mcp__"):
            self._session.claim(event.call)
        if not self._seen_branches:
            self._seen_branches[""] = []  # so that a folder outside any repository is looked at once
            self._branches.meet([event.folder])
        if plan.commits and (refusal := self._branches.refusal(event.tool, plan.commits)):
            self._guard.referee.refuse(refusal, scope=event.scope, tool=event.tool)
        plan.opaque |= plan.background and any(access.effect != "read" for access in plan.accesses)
        if self._mark:  # otherwise nothing shows that this is the first event since the write
            absorb_formatting(self._session, lambda: self._guard)
        self._jobs.review(self._turn, event.still_running)
        self._jobs.end(str(event.payload.get("parent_tool_use_id")))  # Codex ran that command as this patch
        may_change = writes or plan.opaque or self._is_shell
        reach = self._keep(plan) if may_change or self._jobs.running else None
        narrow(plan, known, self._jobs.outputs if self._is_shell else ())
        snapshots = self._for_approval(plan, known)
        self._begin([a for a in plan.accesses if a.effect != "use" or os.path.lexists(a.path)])
        if reach and may_change:
            self._start_job(plan, reach)
        if plan.opaque or plan.accesses:
            accesses = [pack(access, known) for access in plan.accesses]
            self._rows["call/" + event.call] = {"opaque": plan.opaque, "background": plan.background, "files": accesses}
        if snapshots is not None:
            about = {"scope": event.scope, "rules": self._guard.rules.path, "call": event.call, "turn": self._turn}
            watched = [*known, *(reach.named if reach else ())]
            self._note().leave(self._command, snapshots, watched, conversation=self._session.conversation, **about)
        return "", ""

    def after(self) -> tuple[str, str]:
        """Record what the call showed, wrote and changed in passing, and tell of what it destroyed."""
        event = self._event
        record = self._session.get("call/" + event.call) or {"opaque": False, "background": False, "files": []}
        if record["opaque"] or record["files"]:
            self._rows["call/" + event.call] = None
        since = self._start_time()
        if self._is_shell and event.failed and _stopped_by_prefix(event):
            self._jobs.end(event.call)
            if running := self._guard.resume(self._call()):
                running.abandon()
            return "", ""
        background, job = record["background"] or event.in_background, self._jobs.running.get(event.call, {})
        if background and job.get("kind") != "command":
            self._jobs.leave_running(event.call, since)
        looks = bool(self._jobs.running)
        attribute = self._recovering.after(event.call, since, self._command, ends=not background) if looks else None
        self._finish(record["files"], record["opaque"])
        if record["files"] and not event.failed:  # what it has written whole, it knows whole
            whole = {os.path.realpath(file["path"]) for file in record["files"] if file["effect"] == "replace"}
            self._reads.knows_whole(whole)
        if record["files"] and not event.failed and (text := event.written_text()) is not None:
            file = record["files"][0]
            untouched = came_true(file["path"], file.get("prediction"))
            self._rows["written"] = just_written(file["path"], None if untouched else text)
        if not job.get("background"):
            self._jobs.end(event.call)
            for file in record["files"]:
                if file["effect"] != "read":
                    self._jobs.reclaim(os.path.realpath(file["path"]))
        if job.get("branches") or job.get("shows_branch"):
            self._branches.learn(job["branches"], job["shows_branch"], f"{self._command}\n{event.output() or ''}")
        if attribute:
            attribute()
            self._jobs.expire()
        self._show_rewritten(record["files"])
        return self._recovering.cover.note() if attribute else ("", "")

    @cached_property
    def _known(self) -> dict[str, None]:
        """As the ledger was when this hook began."""
        return known_files(self._guard)

    @cached_property
    def _recovering(self) -> Recovering:
        from stateguard_adapters.hooks.flow.recovering import Recovering

        conversation, glimpsed = self._session.conversation, self._reads.glimpsed
        return Recovering(self._guard, self._jobs, self._known, conversation, self._turn, glimpsed)

    @cached_property
    def _branches(self) -> Branches:
        from stateguard_adapters.hooks.flow.branches import Branches

        return Branches(self._seen_branches, self._turn)

    @property
    def _command(self) -> str:
        """In whatever language it is."""
        return command if isinstance(command := self._event.arguments.get("command"), str) else ""

    def _protect(self, plan: Plan, writes: bool) -> None:
        event = self._event
        command = self._command if self._is_shell or plan.opaque else ""
        if plan.own_commands or writes or any("displaced" in text for text in (command, *_paths(plan.accesses))):
            from stateguard_adapters.hooks.flow.protection import forbidden

            if refusal := forbidden(event.tool, plan, event.folder, command):
                self._guard.referee.refuse(refusal, scope=event.scope, tool=event.tool)

    def _keep(self, plan: Plan) -> Reach:
        from stateguard_adapters.hooks.flow.recovering import Reach

        is_shell, cover = self._is_shell or plan.opaque, self._recovering.cover
        reach = Reach(plan, self._event.folder, self._command if is_shell else None)
        self._recovering.before(reach, is_shell=is_shell)
        self._jobs.expire()
        cover.catch_up([os.path.realpath(path) for path in _paths(plan.accesses)])
        cover.keep(self._event.tool, reach.destroys)
        unread = [Access(path, "delete") for path in cover.unseen(plan.discards) if path not in self._known]
        blind = [self._depends(access) for access in unread if is_observable(access, ())]
        for start in range(0, len(blind), MOST_FILES):
            self._guard.begin(self._call(depends=blind[start : start + MOST_FILES])).abandon()
        return reach

    def _start_job(self, plan: Plan, reach: Reach) -> None:
        if plan.opaque or self._is_shell:
            kind = "program" if plan.opaque else "check" if plan.checks else "command"
        else:
            kind = "edit" if all(access.effect == "edit" for access in plan.accesses) else "tool"
        self._jobs.start(
            self._event.call,
            self._turn,
            [os.path.realpath(access.path) for access in plan.accesses if access.streamed],
            tool=self._event.tool,
            kind=kind,
            admitted=self._recovering.cover.keeper.moment,
            targets=reach.targets,
            moves=reach.moves,
            folders=reach.folders,
            branches=self._branches.meet(reach.folders) if plan.opaque and reach.folders else {},
            shows_branch=plan.shows_branch,
        )

    def _call(self, shows: Sequence[Shows] = (), depends: Sequence[Depends] = ()) -> Call:
        event = self._event
        return Call(
            event.tool,
            event.arguments,
            turn=self._turn,
            id=event.call,
            shows=shows,
            depends=depends,
            copied=True,
            locate=lambda path: File(os.path.join(event.folder, path)),
        )

    def _begin(self, accesses: Sequence[Access]) -> None:
        shows = [Shows(File(access.path)) for access in accesses if access.effect == "read"]
        depends = [self._depends(access) for access in accesses if access.effect != "read"]
        depends += [self._depends(Access(access.to, "replace")) for access in accesses if access.to]
        depends.sort(key=lambda needed: needed.effect == "use")
        while len(depends) > 2 * MOST_FILES:  # so many are all `use`, of which nothing is recorded
            self._guard.begin(self._call(depends=depends[-MOST_FILES:])).abandon()
            del depends[-MOST_FILES:]
        if shows or depends or self._guard.rules.find(self._event.tool):
            running = self._guard.begin(self._call(shows, depends))
            self.verified = True
            idle = not shows and all(needed.effect == "use" for needed in depends) and self._is_shell
            running.abandon() if idle else running.suspend()
        self.verified = True

    def _depends(self, access: Access, prediction: Sequence[str] | None = None) -> Depends:
        assert access.effect != "read"
        return Depends(
            File(access.path),
            access.effect,
            content=access.content,
            edits=[Edit(*edit) for edit in access.edits],
            to=File(access.to) if access.to else None,
            advice=partial(self._reads.advice, access.path),
            settle=came_true(access.path, prediction),
        )

    def _finish(self, files: Sequence[dict[str, Any]], opaque: bool) -> None:
        event = self._event
        if not files and not self._guard.rules.find(event.tool):
            return
        shows = [
            shown
            for file in files
            if file["effect"] == "read" and not rewritten(file)
            for shown in self._reads.shows(file)
        ]
        if self._is_shell:
            depends = [needed for file in files if (needed := written(file, opaque))]
        else:  # from this payload, as the person may have changed the arguments while approving them
            depends = self._file_tool_writes(event.plan(()), files)
        if running := self._guard.resume(self._call(shows, depends)):
            # A command's exit status says nothing about any one file in it.
            running.finish(ok=self._is_shell or not event.failed)

    def _file_tool_writes(self, plan: Plan, files: Sequence[dict[str, Any]]) -> list[Depends]:
        depends = []
        for file in files:
            if file["effect"] in WRITES:
                given = [access for access in plan.accesses if access.path == file["path"]]
                access = given[0] if len(given) == 1 else Access(file["path"], file["effect"])
                depends.append(self._depends(access, file.get("prediction")))
        return depends

    def _show_rewritten(self, files: Sequence[dict[str, Any]]) -> None:
        """As in `black app.py && cat app.py`, where the read comes after the write."""
        if shows := [
            shown for file in files if file["effect"] == "read" and rewritten(file) for shown in self._reads.shows(file)
        ]:
            self._guard.begin(self._call(shows)).finish()

    def _has_prefix(self) -> bool:
        return self._is_shell and self._event.agent == "claude-code" and "CLAUDE_CODE_SHELL_PREFIX" in os.environ

    def _note(self) -> Any:
        from stateguard_adapters.hooks.flow.approvals import Note

        return Note(self._event.session, self._event.scope, self._event.call)

    def _for_approval(self, plan: Plan, known: Iterable[str]) -> list[dict[str, Any]] | None:
        """The present state of what a command relies on, read or not: the person approves that state."""
        if not self._has_prefix():
            return None
        paths = {path for a in plan.accesses if a.effect in ("use", *WRITES) for path in (a.path, a.to) if path}
        unread = {path for path in paths if os.path.realpath(path) not in known}
        paths -= {path for path in unread if os.path.isfile(path) and os.path.getsize(path) > _LARGEST_SCRIPT}
        snapshots = {path: File(path).snapshot() for path in paths}
        scripts = unread & paths & {access.path for access in plan.accesses if access.effect == "use"}
        self._guard.referee.keep(self._event.scope, *(snapshots[path] for path in scripts))
        return [snapshot.to_data() for snapshot in snapshots.values()] if paths or plan.opaque else None

    def _start_time(self) -> float | None:
        """When the command really began, where the agent lets that be told from its wait for approval."""
        event, delay = self._event, _HOOK_DELAY
        if self._has_prefix():
            if started := self._note().collect(in_background=event.in_background):
                return float(started)
            delay = 0 if event.in_background else delay
        duration = event.payload.get("duration_ms")
        return time.time() - duration / 1000 - delay if isinstance(duration, int | float) else None


def _stopped_by_prefix(event: Event) -> bool:
    from stateguard_adapters.hooks.flow.approvals import REFUSED

    return f"stateguard refused {REFUSED}" in (event.output() or "")[:500]  # only its text leaves that process


def _paths(accesses: Iterable[Access]) -> list[str]:
    return [path for access in accesses for path in (access.path, access.to) if path]
