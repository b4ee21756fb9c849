"""Run one hook's work under its conversation's lock, and decide what happens if the store is down."""

from __future__ import annotations

import contextlib
import os

from stateguard import Unverifiable
from stateguard.adapter import visible
from stateguard.tools import Rules, ToolGuard
from stateguard_adapters.hooks.agents import Event
from stateguard_adapters.hooks.flow.after import after_call
from stateguard_adapters.hooks.flow.before import before_call
from stateguard_adapters.hooks.flow.hook import Hook
from stateguard_adapters.workspace.guarding.workspace import conversation_lock
from stateguard_adapters.workspace.plans.plan import Plan
from stateguard_adapters.workspace.watching.watcher import Watcher

_QUEUE_SECONDS = 20


def handle_call(event: Event, watcher: Watcher | None) -> tuple[str, str]:
    """Handle a before-hook or an after-hook, and return what the model and the person are to be told.

    Raises a `Refusal` whose text is meant for the model.
    """
    guard, hook = guard_for(event), None
    try:
        with contextlib.closing(guard), conversation_lock(guard, _QUEUE_SECONDS), Hook(event, guard, watcher) as hook:
            return before_call(hook) if event.phase == "before" else after_call(hook)
    except Unverifiable as error:
        if error.code != "store_unavailable":
            raise
        if guard.referee.mode == "observe":
            return "", ""
        plan, is_before = event.plan(()), event.phase == "before"
        if is_before and not _may_go_unguarded(event, plan, verified=bool(hook and hook.verified)):
            raise
        if any(access.effect == "read" for access in plan.accesses):
            guard.note_gap()
        if not is_before:
            raise
        return "", f"stateguard could keep no copies before this {visible(event.tool)} call: {visible(str(error))}"


def _may_go_unguarded(event: Event, plan: Plan, *, verified: bool) -> bool:
    """Without a store, a command goes ahead if it is not known to write, and what it runs could still be verified."""
    effects = {access.effect for access in plan.accesses} - {"read"} - ({"use"} if verified else set())
    is_own_tool = event.is_shell or bool(plan.accesses)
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
