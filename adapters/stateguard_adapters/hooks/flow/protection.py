"""Refuse an agent's plain attempts to change what guards it. An agent that hides one inside a program gets through."""

from __future__ import annotations

import os

from stateguard import Refusal
from stateguard.adapter import home, refused, visible
from stateguard_adapters.hooks.agents import Event
from stateguard_adapters.workspace.files import kinds
from stateguard_adapters.workspace.plans.plan import Access, Plan

PREFIX_NAME = "stateguard-prefix.sh"
_NAMES = ("stateguard.lock", "stateguard.toml", PREFIX_NAME)
_COMMANDS = (["approve"], ["forget"], ["pin"], ["restore"], ["undo"], ["unwrap"], ["hook", "uninstall"])


def forbidden(event: Event, plan: Plan) -> Refusal | None:
    """The refusal for a call that only the person may make."""
    for arguments in plan.own_commands:
        for words in _COMMANDS:
            is_named = arguments[:1] == words[:1] and set(words) <= set(arguments)  # options may come between
            if is_named and not {"-h", "--help"} & set(arguments):
                return _refusal(event.tool, f"run `stateguard {' '.join(words)}`")
    if _names_copies(plan, event.command if event.is_shell or plan.opaque else ""):
        return _refusal(event.tool, "read or change the copies that stateguard keeps")
    for access in plan.changing:
        if path := _protected(access, event.folder):
            return _refusal(event.tool, f"change {visible(path)}")
    return None


def _names_copies(plan: Plan, command: str) -> bool:
    """Whether a call names the copies, which hold files that the agent has not read and work that it has destroyed."""
    folder = [os.path.realpath(home("displaced"))]
    if any(kinds.is_within(os.path.realpath(access.path), folder) for access in plan.accesses):
        return True
    spellings = ("/".join(home("displaced").split(os.sep)[-2:]), "STATEGUARD_HOME/displaced")
    bare = command.replace('"', "").replace("}", "").replace(os.sep, "/")
    return any(spelling in bare for spelling in spellings)


def _protected(access: Access, folder: str) -> str | None:
    """The path of an access that is one of stateguard's own files, or a folder that goes with them in it."""
    state = os.path.join(os.path.realpath(home()), "")
    if os.path.join(os.path.realpath(folder), "").startswith(state):
        state += "state.db"  # the agent works in that folder, so not all of it is ours
    for path in access.paths:
        real = os.path.join(os.path.realpath(path), "")
        names = {os.path.basename(name.rstrip(os.sep)).lower() for name in (path, real)}
        takes_all = access.effect in ("delete", "move") and path == access.path
        if names.intersection(_NAMES) or real.startswith(state) or (takes_all and state.startswith(real)):
            return path
    return None


def _refusal(tool: str, action: str) -> Refusal:
    reason = f"only the user may {action}, as that decides what stateguard lets through"
    advice = "Do not try another way. Tell the user what you wanted to do, and why."
    return refused(tool, reason, code="protected", advice=advice)
