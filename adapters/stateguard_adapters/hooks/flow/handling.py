"""Run one hook's work under its conversation's lock, and decide what happens if the store is down."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping
from typing import Any

from stateguard import Refusal, StateguardError, Unverifiable
from stateguard.adapter import Referee, quoted, visible
from stateguard.tools import Rules, ToolGuard
from stateguard_adapters.hooks.agents import Event
from stateguard_adapters.hooks.flow import gaps
from stateguard_adapters.hooks.flow.call import Flow
from stateguard_adapters.workspace.guarding.seen import known_files
from stateguard_adapters.workspace.guarding.workspace import Workspace
from stateguard_adapters.workspace.history.scan import Watch
from stateguard_adapters.workspace.plans.plan import Plan

_QUEUE_SECONDS = 20


def guard_call(event: Event, watch: Watch | None) -> tuple[str, str]:
    """Handle a before-hook or an after-hook, and return what the model and the person are to be told.

    Raises a `Refusal` whose text is meant for the model.
    """
    guard, flow = guard_for(event), None
    try:
        with contextlib.closing(guard), _queue(guard):
            gaps.own_up(guard)
            flow = Flow(event, guard, watch)
            try:
                return flow.before() if event.phase == "before" else flow.after()
            except Refusal:
                with contextlib.suppress(Unverifiable):  # the refusal stands, and says more
                    flow.save()
                flow = None
                raise
            finally:
                if flow:
                    flow.save()
    except Unverifiable as error:
        if error.code != "store_unavailable":
            raise
        if guard.referee.mode == "observe":
            return "", ""
        plan, verified = event.plan(()), bool(flow and flow.verified)
        may_go = event.phase != "before" or _may_go_unguarded(event, plan, verified=verified)
        reads = any(access.effect == "read" for access in plan.accesses)
        if not may_go or (reads and not gaps.leave_mark(guard)) or event.phase != "before":
            raise
        return "", f"stateguard could keep no copies before this {visible(event.tool)} call: {visible(str(error))}"


def keep_after_approval(note: Mapping[str, Any], watch: Watch | None) -> None:
    """Make the copies again. Inside Claude Code's sandbox that fails, and those of the before-hook stand."""
    with contextlib.suppress(StateguardError, OSError):
        guard = ToolGuard(note["rules"] or Rules(), scope=note["scope"])
        workspace = Workspace(guard, known_files(guard), conversation=note["conversation"], watch=watch)
        with contextlib.closing(guard), contextlib.closing(workspace):
            workspace.approved(note["call"])


def _queue(guard: ToolGuard) -> contextlib.AbstractContextManager[object]:
    """The agents run the hooks of parallel calls at once."""
    return Referee(guard.referee.store, lock_timeout=_QUEUE_SECONDS).lock(["hooks:" + quoted(guard.scope)])


def _may_go_unguarded(event: Event, plan: Plan, *, verified: bool) -> bool:
    """Without a store, a command goes ahead if it is not known to write, and what it runs could still be verified."""
    effects = {access.effect for access in plan.accesses} - {"read"} - ({"use"} if verified else set())
    is_own_tool = event.tool == event.shell or bool(plan.accesses)
    is_destructive = plan.discards or plan.drops or plan.own_commands
    return is_own_tool and not (effects or is_destructive or (plan.on_branch and not verified))


def guard_for(event: Event) -> ToolGuard:
    """The guard of the event's conversation."""
    return ToolGuard(_rules(event), scope=event.scope)


def _rules(event: Event) -> Rules:
    """The nearest rules file from the project's folder up, so that a `cd` does not change the rules."""
    folder = os.path.abspath(os.environ.get(event.project_variable) or event.folder)
    while not os.path.lexists(os.path.join(folder, "stateguard.toml")):
        parent = os.path.dirname(folder)
        # Anyone can put a file into a shared folder such as /tmp.
        if parent == folder or (os.name == "posix" and os.path.isdir(parent) and os.stat(parent).st_mode & 0o002):
            break
        folder = parent
    return Rules.load(folder=folder)
