"""The before-hook: refuse a call, or keep what it may destroy and leave a record of it for its after-hook."""

from __future__ import annotations

import os

from stateguard.tools import Shows
from stateguard_adapters.fs import File
from stateguard_adapters.hooks.agents import Event
from stateguard_adapters.hooks.flow import approvals, branches
from stateguard_adapters.hooks.flow.formatters import absorb_formatting
from stateguard_adapters.hooks.flow.hook import Hook
from stateguard_adapters.hooks.flow.narrowing import MOST_LOCKED, narrow
from stateguard_adapters.hooks.flow.pending import PendingCall
from stateguard_adapters.hooks.flow.protection import forbidden
from stateguard_adapters.workspace.history.model import CallKind
from stateguard_adapters.workspace.plans.footprint import Footprint, footprint_of
from stateguard_adapters.workspace.plans.plan import Access, Plan


def before_call(hook: Hook) -> tuple[str, str]:
    """Raise a `Refusal`, or return what the model and the person are to be told."""
    event, workspace = hook.event, hook.workspace
    plan = event.plan(workspace.known)
    hook.refuse(forbidden(event, plan))
    _catch_up(hook)
    hook.refuse(branches.refusal(hook.guard, event.tool, plan.on_branch, hook.turn))

    plan.opaque |= plan.background and any(access.effect != "read" for access in plan.accesses)
    footprint = _keep_work(hook, plan)
    narrow(plan, workspace.known, hook.logs if event.is_shell else ())
    approved_states = approvals.states_to_approve(plan) if approvals.is_in_use(event) else None
    _verify(hook, plan)

    warning = ""
    if footprint:
        warning = workspace.open_call(event.call, event.tool, _kind(event, plan), footprint, event.command)
    if plan.opaque or plan.accesses or plan.shows_branch:
        present = branches.present(hook.guard, footprint.tops) if footprint and plan.opaque else {}
        hook.rows["call/" + event.call] = PendingCall.of(plan, workspace.known, present).to_row()
    if footprint and approved_states is not None:
        about = {"rules": hook.guard.rules.path, "conversation": hook.session.conversation}
        approvals.leave_note(event, approved_states, plan, footprint, workspace.known, about)
    return "", warning


def _catch_up(hook: Hook) -> None:
    """Record what has come to light since the last hook, before anything is held against it."""
    event, session = hook.event, hook.session
    hook.reads.show_relayed()
    if event.tool.startswith("mcp__"):
        session.claim(event.call)
    branches.present(hook.guard, [event.folder])
    # Without turns, nothing shows that this is the first event since the write.
    if hook.turn_mark and (written := session.get("written")):
        session.put({"written": None})
        absorb_formatting(hook.guard, written)
    for call in hook.workspace.review_open_calls(event.still_running):
        hook.logs.extend(PendingCall.from_row(session.get("call/" + call.name)).logs)
    if parent := event.payload.get("parent_tool_use_id"):  # Codex ran that command as this patch
        hook.workspace.cancel_call(str(parent))


def _keep_work(hook: Hook, plan: Plan) -> Footprint | None:
    """Bring the history up to date, and refuse a call that would destroy unseen work. A read has no footprint."""
    event, workspace = hook.event, hook.workspace
    is_command = event.is_shell or plan.opaque
    footprint = None
    if is_command or plan.changing:
        footprint = footprint_of(plan, event.folder, event.command if is_command else "")
    relies_on = (os.path.realpath(path) for access in plan.accesses for path in access.paths)
    workspace.scan_before(footprint, is_shell=is_command, relies_on=relies_on)
    if footprint:
        workspace.refuse_losses(event.tool, plan, footprint, hook.reads.advice)
    return footprint


def _verify(hook: Hook, plan: Plan) -> None:
    """Hold the files that the call relies on against the ledger, and suspend the call until its after-hook."""
    accesses = [access for access in plan.accesses if access.effect != "use" or os.path.lexists(access.path)]
    shows = [Shows(File(access.path)) for access in accesses if access.effect == "read"]
    depends = [hook.depends(access) for access in accesses if access.effect != "read"]
    depends += [hook.depends(Access(access.to, "replace")) for access in accesses if access.to]
    depends.sort(key=lambda needed: needed.effect == "use")
    while len(depends) > 2 * MOST_LOCKED:  # so many are all `use`, of which nothing is recorded
        hook.guard.begin(hook.call(depends=depends[-MOST_LOCKED:])).abandon()
        del depends[-MOST_LOCKED:]
    is_guarded = shows or depends or hook.guard.rules.find(hook.event.tool)
    running = hook.guard.begin(hook.call(shows, depends)) if is_guarded else None
    hook.verified = True
    if running and hook.event.is_shell and not shows and all(needed.effect == "use" for needed in depends):
        running.abandon()  # there will be nothing to record
    elif running:
        running.suspend()


def _kind(event: Event, plan: Plan) -> CallKind:
    if plan.opaque or event.is_shell:
        return "program" if plan.opaque else "check" if plan.checks else "command"
    return "edit" if all(access.effect == "edit" for access in plan.accesses) else "tool"
