"""Claude Code's lists of allowed and denied servers. They go by an entry's command or URL, which `wrap` changes."""

from __future__ import annotations

import contextlib
import glob
import os
import sys
from typing import Any

from stateguard import Misuse
from stateguard.adapter import read_text
from stateguard_adapters.clients.editing.json_document import JsonDocument
from stateguard_adapters.clients.entry import ServerEntry
from stateguard_adapters.mcp.pins.launch import fits

MANAGED_FOLDER = {
    "darwin": "/Library/Application Support/ClaudeCode",
    "win32": r"C:\Program Files\ClaudeCode",
}.get(sys.platform, "/etc/claude-code")
_ALLOWED, _DENIED = "allowedMcpServers", "deniedMcpServers"


class AllowList:
    """The lists in the settings files. Those from a management service or the registry cannot be seen."""

    def __init__(self, project: str | None) -> None:
        managed = [os.path.join(MANAGED_FOLDER, "managed-settings.json")]
        managed += sorted(glob.glob(os.path.join(glob.escape(MANAGED_FOLDER), "managed-settings.d", "*.json")))
        own = [os.path.join(os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude"), "settings.json")]
        own += [os.path.join(project, ".claude", f"settings{kind}.json") for kind in ("", ".local") if project]
        settings = {path: _settings(path) for path in [*managed, *own]}
        managed_only = any(settings[path].get("allowManagedMcpServersOnly") is True for path in managed)
        counted = managed if managed_only else settings
        #: The files that have a list of allowed servers.
        self.files = [path for path in counted if isinstance(settings[path].get(_ALLOWED), list)]
        self._allowed = [rule for path in self.files for rule in _rules(settings[path], _ALLOWED)]
        self._denied = [rule for found in settings.values() for rule in _rules(found, _DENIED)]

    def admits(self, entry: ServerEntry) -> bool:
        """Whether the client would use the entry as it is now."""
        key, value = ("serverCommand", entry.argv()) if entry.argv() else ("serverUrl", entry.data.get("url"))

        def matches(rules: list[dict[str, Any]], key: str, value: object) -> bool:
            listed = [rule[key] for rule in rules if key in rule]
            if key == "serverUrl":
                return any(_url_fits(str(value), str(pattern)) for pattern in listed)
            return value in listed

        if matches(self._denied, key, value) or matches(self._denied, "serverName", entry.name):
            return False
        if any(key in rule for rule in self._allowed):  # then a name is not enough
            return matches(self._allowed, key, value)
        return not self.files or matches(self._allowed, "serverName", entry.name)


def _url_fits(url: str, pattern: str) -> bool:
    """A pattern without a path stands for every path."""
    url, pattern = url.lower(), pattern.lower()
    return fits(url, pattern) or (pattern.count("/") == 2 and fits(url, pattern + "/*"))


def _settings(path: str) -> dict[str, Any]:
    with contextlib.suppress(Misuse):
        if isinstance(found := JsonDocument(read_text(path, "settings"), path).get(), dict):
            return found
    return {}


def _rules(settings: dict[str, Any], key: str) -> list[dict[str, Any]]:
    listed = settings.get(key)
    return [rule for rule in listed if isinstance(rule, dict)] if isinstance(listed, list) else []
