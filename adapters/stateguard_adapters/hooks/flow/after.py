"""The after-hook: record what a call showed, wrote and changed in passing, and tell of what it destroyed."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence

from stateguard.tools import Depends, Shows
from stateguard_adapters.hooks.agents import Event
from stateguard_adapters.hooks.flow import approvals, branches
from stateguard_adapters.hooks.flow.formatters import just_written
from stateguard_adapters.hooks.flow.hook import Hook
from stateguard_adapters.hooks.flow.pending import PendingAccess, PendingCall, came_true
from stateguard_adapters.workspace.plans.plan import WRITES, Access

#: How long the agent may take to start this hook once a command has ended.
_HOOK_DELAY = 2.0


def after_call(hook: Hook) -> tuple[str, str]:
    """Return what the model and the person are to be told."""
    event, workspace = hook.event, hook.workspace
    pending = PendingCall.from_row(row := hook.session.get("call/" + event.call))
    if row:
        hook.rows["call/" + event.call] = None
    since = _start_time(event)
    if approvals.was_refused(event):
        workspace.cancel_call(event.call)
        if running := hook.guard.resume(hook.call()):
            running.abandon()
        return "", ""

    background = pending.background or event.in_background
    workspace.scan_after(event.call, event.command, since=since, background=background)
    _record(hook, pending)
    written = {os.path.realpath(file.path) for file in pending.files if file.effect != "read"}
    hook.logs[:] = [log for log in hook.logs if log not in written] + (pending.logs if background else [])

    output = (event.output() or "") if event.is_shell else ""
    branches.learn(hook.guard, pending.branches, pending.shows_branch, f"{event.command}\n{output}", hook.turn)
    workspace.update_ledger(event.command, output if event.relay_mark() is None else "", showing=event.takes_notes)
    # In `black app.py && cat app.py` the read comes after the write, so it is recorded last.
    if shows := _shows(hook, [file for file in pending.files if file.was_rewritten()]):
        hook.guard.begin(hook.call(shows)).finish()
    return workspace.take_notes() if event.takes_notes else ("", "")


def _record(hook: Hook, pending: PendingCall) -> None:
    """Enter into the ledger what the call showed of the files that it names, and what it wrote to them."""
    event, files = hook.event, pending.files
    if not files and not hook.guard.rules.find(event.tool):
        return
    shows = _shows(hook, [file for file in files if not file.was_rewritten()])
    if event.is_shell:
        depends = [needed for file in files if (needed := file.written(pending.opaque))]
    else:
        depends = _file_tool_writes(hook, files)
    if running := hook.guard.resume(hook.call(shows, depends)):
        running.finish(ok=event.is_shell or not event.failed)  # an exit status says nothing about any one file
    if files and not event.failed and (text := event.written_text()) is not None:
        is_as_predicted = came_true(files[0].path, files[0].prediction)
        hook.rows["written"] = just_written(files[0].path, None if is_as_predicted else text)


def _shows(hook: Hook, files: Sequence[PendingAccess]) -> list[Shows]:
    return [shown for file in files if file.effect == "read" for shown in hook.reads.shows(file)]


def _file_tool_writes(hook: Hook, files: Sequence[PendingAccess]) -> list[Depends]:
    """The writes as this payload has them, since the person may have changed the arguments while approving them."""
    accesses, depends = hook.event.plan(()).accesses, []
    for file in files:
        if file.effect in WRITES:
            given = [access for access in accesses if access.path == file.path]
            depends.append(
                hook.depends(given[0] if len(given) == 1 else Access(file.path, file.effect), file.prediction)
            )
    return depends


def _start_time(event: Event) -> float | None:
    """When the command really began, where the agent lets that be told from its wait for approval."""
    delay = _HOOK_DELAY
    if approvals.is_in_use(event):
        if started := approvals.collect_note(event):
            return started
        if event.in_background:
            delay = 0
    duration = event.payload.get("duration_ms")
    return time.time() - duration / 1000 - delay if isinstance(duration, int | float) else None
