"""Install the hook in the way that each agent takes, and find where it is installed."""

from __future__ import annotations

import contextlib
import os
from typing import NamedTuple

from stateguard import StateguardError
from stateguard_adapters.hooks.agents import agent_named, agent_names, last_run
from stateguard_adapters.hooks.installing import json_hooks, plugin, records


class Installed(NamedTuple):
    """A settings file with the hook in it, and what keeps the hook from working, if anything."""

    agent: str
    settings: str
    problem: str | None


def settings_path(agent: str, *, project: bool = False) -> str:
    """The agent's settings for this user, or for the project in the working folder."""
    kind = agent_named(agent)
    return os.path.abspath(kind.project_settings) if project else kind.place(kind.user_settings)


def install(agent: str, path: str) -> bool:
    """Add the hook, or bring it up to date. Returns whether the settings changed."""
    kind = agent_named(agent)
    changed = plugin.install(kind, path) if kind.plugin else json_hooks.install(kind, path)
    if changed or last_run.last_run(agent) is None:
        last_run.mark(agent)
    return changed


def uninstall(agent: str, path: str) -> bool:
    """Remove the hook. Returns whether it was there."""
    kind = agent_named(agent)
    return plugin.uninstall(kind, path) if kind.plugin else json_hooks.uninstall(kind, path)


def installed() -> list[Installed]:
    """The hooks in this user's settings, in the working folder's, and in any file that `install` wrote."""
    places: list[tuple[str, str]] = []
    for agent in agent_names():
        with contextlib.suppress(StateguardError):
            places += [(agent, settings_path(agent, project=project)) for project in (False, True)]
    found = []
    for agent, path in dict.fromkeys([*places, *records.places()]):
        try:
            kind = agent_named(agent)
        except StateguardError as error:
            found.append(Installed(agent, path, str(error)))
        else:
            with contextlib.suppress(StateguardError, OSError):  # an unreadable file has no working hook in it
                if (plugin if kind.plugin else json_hooks).is_installed(kind, path):
                    found.append(Installed(agent, path, problem(agent, path)))
    return found


def problem(agent: str, path: str) -> str | None:
    """What keeps the hook in a settings file from working, if anything."""
    kind, path = agent_named(agent), os.path.abspath(path)
    return plugin.problem(kind, path) if kind.plugin else json_hooks.problem(kind, path)
