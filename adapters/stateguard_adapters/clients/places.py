"""Which lockfile and rules an entry's proxy has, and which it should have."""

from __future__ import annotations

import os

from stateguard.adapter import home, project_file
from stateguard_adapters.clients.entry import ServerEntry
from stateguard_adapters.clients.proxy_call import ProxyCall

LOCK, RULES = "stateguard.lock", "stateguard.toml"


def usual_file(entry: ServerEntry, name: str) -> str:
    """A config for all projects never takes the lock or rules of the one that `wrap` happens to run in."""
    return project_file(name, entry.project) if entry.project else home(name)


def rules_in_use(entry: ServerEntry, call: ProxyCall) -> str | None:
    """The rules file of a wrapped entry, unless it has none or that depends on how the client starts it."""
    named, folder = call.value("--rules"), call.value("--home")
    path = named or os.path.join(folder or "", RULES)
    is_fixed = call.is_direct and os.path.isabs(path) and len(entry.client.literal_parts(path)) == 1
    return path if is_fixed and (named or os.path.lexists(path)) else None


def rules_due(entry: ServerEntry, call: ProxyCall) -> str | None:
    """The rules file that a wrapped entry should have now. One that was chosen for it stays while it exists."""
    named, folder, usual = call.value("--rules"), call.value("--home"), usual_file(entry, RULES)
    if not (folder and call.is_direct):  # written by hand
        return named
    if named and named == rules_in_use(entry, call) and not os.path.lexists(named):
        return usual if os.path.exists(usual) else None
    return usual if usual != home(RULES) and named in (None, os.path.join(folder, RULES)) else named
