"""Refuse an agent's plain attempts to change what guards it. An agent that hides one inside a program gets through."""

from __future__ import annotations

import os

from stateguard import Refusal
from stateguard.adapter import home, refused, visible
from stateguard_adapters.workspace.plans.plan import Access, Plan

PREFIX_NAME = "stateguard-prefix.sh"
_NAMES = ("stateguard.lock", "stateguard.toml", PREFIX_NAME)
_COMMANDS = (["approve"], ["forget"], ["pin"], ["restore"], ["undo"], ["unwrap"], ["hook", "uninstall"])


def forbidden(tool: str, plan: Plan, folder: str, command: str) -> Refusal | None:
    """The refusal for a call that only the person may make."""
    for arguments in plan.own_commands:
        for words in _COMMANDS:
            named = arguments[:1] == words[:1] and set(words) <= set(arguments)  # options may come between
            if named and not {"-h", "--help"} & set(arguments):
                return _refusal(tool, f"run `stateguard {' '.join(words)}`")
    if _names_copies(plan, command):
        return _refusal(tool, "read or change the copies that stateguard keeps")
    for access in plan.accesses:
        if access.effect not in ("read", "use") and (path := _protected(access, folder)):
            return _refusal(tool, f"change {visible(path)}")
    return None


def _names_copies(plan: Plan, command: str) -> bool:
    """They hold files that the agent has not read, and work that it has destroyed."""
    folder = os.path.join(os.path.realpath(home("displaced")), "")
    if any(os.path.join(os.path.realpath(access.path), "").startswith(folder) for access in plan.accesses):
        return True
    spellings = (os.path.join(*home("displaced").split(os.sep)[-2:]), "STATEGUARD_HOME/displaced")
    return any(spelling in command.replace('"', "").replace("}", "") for spelling in spellings)


def _protected(access: Access, folder: str) -> str | None:
    state = os.path.join(os.path.realpath(home()), "")
    if os.path.join(os.path.realpath(folder), "").startswith(state):
        state += "state.db"  # the agent works in that folder, so not all of it is ours
    for path in filter(None, (access.path, access.to)):
        real = os.path.join(os.path.realpath(path), "")
        names = {os.path.basename(name.rstrip(os.sep)).lower() for name in (path, real)}
        takes_all = access.effect in ("delete", "move") and path is access.path
        if names.intersection(_NAMES) or real.startswith(state) or (takes_all and state.startswith(real)):
            return path
    return None


def _refusal(tool: str, deed: str) -> Refusal:
    reason = f"only the user may {deed}, as that decides what stateguard lets through"
    advice = "Do not try another way. Tell the user what you wanted to do, and why."
    return refused(tool, reason, code="protected", advice=advice)
