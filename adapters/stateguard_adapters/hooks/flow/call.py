"""The two halves of a tool call: verify in the before-hook, record in the after-hook."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from stateguard.adapter import visible
from stateguard.tools import Call, Depends, Edit, Shows, ToolGuard
from stateguard_adapters.fs import File
from stateguard_adapters.hooks.agents import Event
from stateguard_adapters.hooks.flow import branches
from stateguard_adapters.hooks.flow.formatters import absorb_formatting, just_written
from stateguard_adapters.hooks.flow.narrowing import MOST_FILES, narrow
from stateguard_adapters.hooks.flow.outcome import came_true, pack, rewritten, written
from stateguard_adapters.hooks.flow.reads import Reads
from stateguard_adapters.hooks.flow.session import Session
from stateguard_adapters.workspace.guarding.seen import known_files
from stateguard_adapters.workspace.guarding.workspace import Workspace
from stateguard_adapters.workspace.history.model import CallKind
from stateguard_adapters.workspace.history.scan import Watch
from stateguard_adapters.workspace.plans.footprint import Reach
from stateguard_adapters.workspace.plans.plan import WRITES, Access, Plan

_MOST_LOGS = 200
_LARGEST_SCRIPT = 1 << 20
_HOOK_DELAY = 2.0


class Flow:
    """One hook's work, under its conversation's lock."""

    def __init__(self, event: Event, guard: ToolGuard, watch: Watch | None) -> None:
        self._event = event
        self._guard = guard
        self._session = Session(guard.referee.store, event.scope)
        self._mark = self._session.get("turn")
        self._turn = event.turn(self._mark)
        self._is_shell = event.tool == event.shell
        self._stored = self._session.get("state") or {}
        state = json.loads(json.dumps(self._stored))
        #: As the ledger was when this hook began.
        self._known = known_files(guard)
        #: The real paths that background jobs write to.
        self._logs: list[str] = state.get("outputs", [])
        self._reads = Reads(event, guard, self._turn, state, self._known)
        self._workspace = Workspace(
            guard,
            self._known,
            conversation=self._session.conversation,
            turn=self._turn,
            prompt=event.prompt,
            glimpsed=self._reads.glimpsed,
            logs=self._logs,
            watch=watch,
        )
        self._rows: dict[str, object] = {}
        #: Whether all that the call relies on has been found to hold.
        self.verified = False

    def save(self) -> None:
        """Store what the next hook needs."""
        self._workspace.close()
        parts: dict[str, object] = {"outputs": self._logs[-_MOST_LOGS:], **self._reads.state()}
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
        branches.meet(self._guard, [event.folder])
        if refusal := branches.refusal(self._guard, event.tool, plan.on_branch, self._turn):
            self._guard.referee.refuse(refusal, scope=event.scope, tool=event.tool)
        plan.opaque |= plan.background and any(access.effect != "read" for access in plan.accesses)
        if self._mark:  # otherwise nothing shows that this is the first event since the write
            absorb_formatting(self._session, lambda: self._guard)
        reach = self._keep(plan, may_change=writes or plan.opaque or self._is_shell)
        narrow(plan, known, self._logs if self._is_shell else ())
        snapshots = self._for_approval(plan, known)
        self._begin([a for a in plan.accesses if a.effect != "use" or os.path.lexists(a.path)])
        if reach:
            self._workspace.begin(event.call, event.tool, self._kind(plan), plan, reach, self._command)
        if plan.opaque or plan.accesses or plan.shows_branch:
            self._rows["call/" + event.call] = {
                "opaque": plan.opaque,
                "background": plan.background,
                "files": [pack(access, known) for access in plan.accesses],
                "logs": [os.path.realpath(access.path) for access in plan.accesses if access.streamed],
                "branches": branches.meet(self._guard, reach.tops) if reach and plan.opaque else {},
                "shows_branch": plan.shows_branch,
            }
        if snapshots is not None and reach:
            about = {"scope": event.scope, "rules": self._guard.rules.path, "call": event.call}
            used = [File(path).uri for a in plan.accesses if os.path.realpath(path := a.path) in reach.scripts]
            watched, conversation = [*known, *reach.targets, *reach.named], self._session.conversation
            self._note().leave(self._command, snapshots, watched, conversation=conversation, used=used, **about)
        return "", self._workspace.warning

    def after(self) -> tuple[str, str]:
        """Record what the call showed, wrote and changed in passing, and tell of what it destroyed."""
        event, workspace = self._event, self._workspace
        record = self._session.get("call/" + event.call) or {}
        if record:
            self._rows["call/" + event.call] = None
        files, since = record.get("files", []), self._start_time()
        if self._is_shell and event.failed and _stopped_by_prefix(event):
            workspace.end(event.call)
            if running := self._guard.resume(self._call()):
                running.abandon()
            return "", ""
        background = bool(record.get("background") or event.in_background)
        workspace.after(event.call, self._command, since=since, background=background)
        self._finish(files, record.get("opaque", False))
        if files and not event.failed:
            self._after_write(files)
        written = {os.path.realpath(file["path"]) for file in files if file["effect"] != "read"}
        self._logs[:] = [log for log in self._logs if log not in written] + record.get("logs", []) * background
        output = event.output() or "" if self._is_shell else ""
        if record.get("branches") or record.get("shows_branch"):
            text = f"{self._command}\n{output}"
            branches.learn(self._guard, record["branches"], record["shows_branch"], text, self._turn)
        workspace.enter(self._command, output if event.relay_mark() is None else "", showing=event.takes_notes)
        self._show_rewritten(files)
        return workspace.take_notes() if event.takes_notes else ("", "")

    def _after_write(self, files: Sequence[dict[str, Any]]) -> None:
        """What the agent has written whole, it knows whole. What a formatter then makes of it is its own too."""
        self._reads.knows_whole({os.path.realpath(file["path"]) for file in files if file["effect"] == "replace"})
        if (text := self._event.written_text()) is not None:
            untouched = came_true(files[0]["path"], files[0].get("prediction"))
            self._rows["written"] = just_written(files[0]["path"], None if untouched else text)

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

    def _keep(self, plan: Plan, *, may_change: bool) -> Reach | None:
        """Bring the history up to date, and refuse a call that would destroy unseen work."""
        event, workspace, is_shell = self._event, self._workspace, self._is_shell or plan.opaque
        for call in workspace.review(event.still_running):
            self._logs += (self._session.get("call/" + call.name) or {}).get("logs", [])
        if parent := event.payload.get("parent_tool_use_id"):  # Codex ran that command as this patch
            workspace.end(str(parent))
        reach = Reach(plan, event.folder, self._command if is_shell else None) if may_change else None
        workspace.before(reach, is_shell=is_shell, relies_on=map(os.path.realpath, _paths(plan.accesses)))
        if reach:
            workspace.foresee(event.tool, plan, reach, lambda path: self._reads.advice(path, None))
        return reach

    def _kind(self, plan: Plan) -> CallKind:
        if plan.opaque or self._is_shell:
            return "program" if plan.opaque else "check" if plan.checks else "command"
        return "edit" if all(access.effect == "edit" for access in plan.accesses) else "tool"

    def _advice(self, path: str, spans: Sequence[tuple[int, int]] | None) -> str:
        order, writers = self._reads.advice(path, spans), self._workspace.writers(path)
        return f"{visible(path)} was last changed by {writers}. {order}" if writers else order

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
            advice=partial(self._advice, access.path),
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
        return [File(path).snapshot().to_data() for path in paths] if paths or plan.opaque else None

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
