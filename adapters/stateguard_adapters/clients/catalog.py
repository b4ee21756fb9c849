"""The MCP clients that are known: where their configs are, and what an entry looks like in each."""

from __future__ import annotations

import glob
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from stateguard_adapters.clients.editing.document import Document, KeyPath

_BRACED = r"\$\{[^}]*\}"


@dataclass(frozen=True)
class Client:
    """An MCP client, and how its config spells things.

    `user_files` may start with a `$FOLDER` of `_folders`. `placeholder` matches what the client fills in.
    """

    key: str
    title: str
    user_files: tuple[str, ...] = ()
    project_files: tuple[str, ...] = ()
    sections: tuple[KeyPath, ...] = (("mcpServers",),)
    placeholder: str | None = _BRACED
    url_keys: tuple[str, ...] = ("url",)
    headers_key: str = "headers"
    env_key: str = "env"
    local_type: str = "stdio"
    command_is_array: bool = False
    #: How far above the working folder the client looks for its project files.
    searches_up_to: Literal["root", "repository"] | None = None

    def literal_parts(self, text: str) -> list[str]:
        """The text around the placeholders in a value: one part if it has none."""
        return re.split(self.placeholder, text) if self.placeholder else [text]


@dataclass(frozen=True)
class Location:
    """A config file. `client` is None if the path does not tell; `project` is the folder that the file is for."""

    path: str
    client: Client | None
    project: str | None = None


CLAUDE_DESKTOP = Client(
    "claude-desktop",
    "Claude Desktop",
    (
        "$APP/Claude/claude_desktop_config.json",
        "$LOCALAPPDATA/Packages/Claude_*/LocalCache/Roaming/Claude/claude_desktop_config.json",
    ),
    placeholder=None,
    url_keys=(),
)
CLAUDE_CODE = Client(
    "claude-code",
    "Claude Code",
    ("$CLAUDE_CONFIG_DIR/.claude.json",),
    (".mcp.json",),
    sections=(("mcpServers",), ("projects", "*", "mcpServers")),
    searches_up_to="root",
)
CURSOR = Client("cursor", "Cursor", ("$HOME/.cursor/mcp.json",), (".cursor/mcp.json",))
VS_CODE = Client(
    "vscode",
    "VS Code",
    ("$APP/Code/User/mcp.json", "$APP/Code/User/profiles/*/mcp.json", "$COPILOT_HOME/mcp-config.json"),
    (".vscode/mcp.json",),
    sections=(("servers",), ("mcpServers",), ("mcp", "servers")),
)
CODEX = Client(
    "codex",
    "Codex",
    ("$CODEX_HOME/config.toml",),
    (".codex/config.toml",),
    sections=(("mcp_servers",),),
    placeholder=None,
    headers_key="http_headers",
    searches_up_to="repository",
)
GEMINI = Client(
    "gemini",
    "Gemini CLI",
    ("$HOME/.gemini/settings.json",),
    (".gemini/settings.json",),
    placeholder=_BRACED + r"|\$\w+",
    url_keys=("httpUrl", "url"),
)
WINDSURF = Client(
    "windsurf",
    "Windsurf",
    ("$HOME/.codeium/windsurf/mcp_config.json", "$CONFIG/devin/mcp_config.json", "$APP/devin/mcp_config.json"),
    url_keys=("serverUrl", "url"),
)
ZED = Client(
    "zed",
    "Zed",
    ("$CONFIG/zed/settings.json", "$APP/Zed/settings.json"),
    (".zed/settings.json",),
    sections=(("context_servers",),),
    placeholder=None,
)
OPENCODE = Client(
    "opencode",
    "opencode",
    ("$CONFIG/opencode/opencode.json", "$CONFIG/opencode/opencode.jsonc"),
    ("opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc"),
    sections=(("mcp",), ("mcp", "servers")),
    placeholder=r"\{(?:env|file):[^}]*\}",
    env_key="environment",
    local_type="local",
    command_is_array=True,
    searches_up_to="repository",
)
CLIENTS = (CLAUDE_DESKTOP, CLAUDE_CODE, CURSOR, VS_CODE, CODEX, GEMINI, WINDSURF, ZED, OPENCODE)
OTHER = Client("other", "MCP client", sections=CLAUDE_CODE.sections, url_keys=("url", "httpUrl", "serverUrl"))


def find_configs() -> list[Location]:
    """The user's configs, then those that a client which was started in the working folder would read."""
    in_project = (
        Location(os.path.join(folder, *name.split("/")), client, folder)
        for client in CLIENTS
        for folder in _project_folders(client)
        for name in client.project_files
    )
    return [*_user_configs(), *(location for location in in_project if os.path.isfile(location.path))]


def locate(path: str) -> Location:
    """What a path says about a config that was named."""
    path = os.path.abspath(path)
    for location in _user_configs():
        if os.path.realpath(location.path) == os.path.realpath(path):
            return Location(path, location.client)
    endings = {name: client for client in CLIENTS for name in client.project_files}
    for name in sorted(endings, key=len, reverse=True):
        if path.endswith(ending := os.sep + name.replace("/", os.sep)):
            return Location(path, endings[name], path.removesuffix(ending) or os.sep)
    if os.path.basename(path) == "claude_desktop_config.json":
        return Location(path, CLAUDE_DESKTOP)
    return Location(path, CODEX if path.lower().endswith(".toml") else None, os.path.dirname(path))


def recognise(document: Document) -> Client:
    """The client of a JSON config whose path does not tell, by the keys that it has."""
    keys = document.keys(())
    if "mcpServers" in keys:
        return OTHER
    if "context_servers" in keys:
        return ZED
    if "mcp" in keys:
        # VS Code once kept its servers under the same key, in its settings.
        servers = document.get(("mcp", "servers"))
        entries = servers.values() if isinstance(servers, dict) else ()
        is_vs_code = any(isinstance(entry, dict) and entry.get("type") not in ("local", "remote") for entry in entries)
        return VS_CODE if is_vs_code else OPENCODE
    return VS_CODE if "servers" in keys else OTHER


def _project_folders(client: Client) -> list[str]:
    folders = [os.getcwd(), *map(str, Path.cwd().parents)]
    if client.searches_up_to == "root":
        return folders
    tops = (n for n, folder in enumerate(folders) if os.path.exists(os.path.join(folder, ".git")))
    return folders[: 1 + (next(tops, 0) if client.searches_up_to else 0)]


def _user_configs() -> Iterator[Location]:
    folders = _folders()
    for client in CLIENTS:
        for template in client.user_files:
            variable, *parts = template.split("/")
            for path in sorted(glob.glob(os.path.join(glob.escape(folders[variable[1:]]), *parts))):
                yield Location(os.path.abspath(path), client)


def _folders() -> dict[str, str]:
    home = os.path.expanduser("~")

    def folder(variable: str, *usual: str) -> str:
        return os.environ.get(variable) or os.path.join(home, *usual)

    config = folder("XDG_CONFIG_HOME", ".config")
    applications = {
        "darwin": os.path.join(home, "Library", "Application Support"),
        "win32": folder("APPDATA", "AppData", "Roaming"),
    }
    return {
        "HOME": home,
        "CONFIG": config,
        "APP": applications.get(sys.platform, config),
        "LOCALAPPDATA": folder("LOCALAPPDATA", "AppData", "Local"),
        "CLAUDE_CONFIG_DIR": folder("CLAUDE_CONFIG_DIR"),
        "CODEX_HOME": folder("CODEX_HOME", ".codex"),
        "COPILOT_HOME": folder("COPILOT_HOME", ".copilot"),
    }
