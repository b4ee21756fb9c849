"""Install the hook as a JavaScript file of its own, for an agent that loads plugins."""

from __future__ import annotations

import json
import os
from importlib.resources import files

from stateguard import Misuse
from stateguard_adapters.clients.config_file import ConfigFile
from stateguard_adapters.hooks.agents import Event
from stateguard_adapters.hooks.installing import activity, command, records

_MARK = "// stateguard: "


def install(kind: type[Event], path: str) -> bool:
    """Write the plugin, or bring it up to date. Returns whether the file changed."""
    if not path.endswith(".js"):
        raise Misuse(f"{path}: the hook for {kind.title} is a file of its own, such as {kind.user_settings}")
    config = ConfigFile(path)
    if config.text.strip() and _command(config) is None:
        raise Misuse(f"{config.path} was not written by stateguard, so it is left alone; move it and try again")
    words = [*command.launcher(), "hook", kind.agent]
    sources = files("stateguard_adapters.hooks.agents") / "plugins"
    parts = [
        f"// Runs stateguard around each tool call. `stateguard hook uninstall {kind.agent}` removes this file.\n"
        f"{_MARK}{json.dumps({'version': records.VERSION, 'command': words})}\n"
        f"const COMMAND = {json.dumps(words)};\n",
        *((sources / name).read_text(encoding="utf-8") for name in ("run_hook.js", kind.plugin)),
    ]
    config.write(text := "\n".join(parts))
    records.save(kind.agent, config.path, {})
    return text != config.text


def uninstall(kind: type[Event], path: str) -> bool:
    """Remove the plugin. Returns whether it was there."""
    if not is_installed(kind, path):
        return False
    os.unlink(path)
    records.delete(os.path.abspath(path))
    return True


def is_installed(kind: type[Event], path: str) -> bool:
    """Whether the file is our plugin for this agent."""
    return (_command(ConfigFile(path)) or [])[-1:] == [kind.agent]


def problem(kind: type[Event], path: str) -> str | None:
    """What in the file keeps the hook from working, if anything."""
    program = next(iter(_command(ConfigFile(path)) or ()), None)
    if command.is_gone(program):
        return command.install_again(kind, f"its command {program} is gone, so nothing is guarded")
    return activity.problem(kind, path)


def _command(config: ConfigFile) -> list[str] | None:
    """The words that our plugin runs. None if the file is not ours."""
    words = (records.in_comment(config.text, _MARK, config.path) or {}).get("command")
    return [str(word) for word in words] if isinstance(words, list) else None
