"""Put the hook into an agent's JSON settings, and take it out again. Everything else in the file keeps its bytes."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from typing import Any

from stateguard import Misuse
from stateguard_adapters.clients.config_file import ConfigFile
from stateguard_adapters.clients.editing.document import KeyPath, dotted
from stateguard_adapters.clients.editing.json_document import JsonDocument
from stateguard_adapters.fs.git import top_of
from stateguard_adapters.hooks.agents import Event
from stateguard_adapters.hooks.installing import activity, codex_trust, prefix, records
from stateguard_adapters.hooks.installing.command import command_line, install_again, is_gone, launcher, lead, program

#: The matcher that release 0.1 wrote, which is brought up to date. Any other is the person's own, and stays.
_EARLIER_MATCHER = "^(Bash|PowerShell|Read|Write|Edit|MultiEdit|NotebookEdit)$"


def install(kind: type[Event], path: str) -> bool:
    """Add the hook, or bring it up to date. Returns whether the settings changed."""
    if path.lower().endswith((".toml", ".yaml", ".yml")):
        raise Misuse(f"{path}: the hook goes into a JSON file, such as {kind.user_settings}")
    config = ConfigFile(path)
    is_blank = not config.text.strip()
    document = _document(config, kind, kind.settings_start if is_blank else "")
    record = records.load(config.path)
    if not _entries(document, kind):  # note what the file is like now, for `uninstall` to leave it so
        empty = [list(key) for key in _containers(kind) if document.get(key) in ({}, [])]
        record = {"empty": empty, "text": config.text if is_blank else None, "created": not config.exists}
    for event in kind.phases:
        _install_for(event, document, kind)
    if document.text != config.text:
        config.require_writable()
    if _has_prefix(kind):
        prefix.install(kind, document, config.path)
    config.write(document.text)
    records.save(kind.agent, config.path, record)
    return document.text != config.text


def _install_for(event: str, document: JsonDocument, kind: type[Event]) -> None:
    powershell = kind.uses_powershell and sys.platform == "win32"
    command = command_line([*launcher(), "hook", kind.agent], powershell=powershell)
    matcher = f"^({'|'.join(kind.tools())})$"
    found = [place for place in _entries(document, kind) if place[1] == event]
    for place in found:
        present = document.get((*place, "command"))
        if present != (wanted := lead(present) + command):
            document.set((*place, "command"), wanted)
        if document.get((*place[:3], "matcher")) == _EARLIER_MATCHER and len(document.get(place[:4])) == 1:
            document.set((*place[:3], "matcher"), matcher)
    if not found and kind.flat_settings:
        document.append(("hooks", event), {"command": command, "matcher": matcher, **kind.entry_options})
    elif not found:
        group = {"hooks": [{"type": "command", "command": command, **kind.entry_options}]}
        document.append(("hooks", event), group if kind.phases[event] == "turn" else {"matcher": matcher, **group})


def uninstall(kind: type[Event], path: str) -> bool:
    """Remove the hook, and what was only added to hold it. Returns whether it was there."""
    config = ConfigFile(path)
    document, record = _document(config, kind), records.load(config.path)
    emptied: set[KeyPath] = set()
    for place in reversed(_entries(document, kind)):
        document.remove(place if kind.flat_settings or len(document.get(place[:-1])) > 1 else place[:-2])
        emptied |= {place[:2], place[:1]}
    if script := prefix.take_out(document) if kind.has_shell_prefix else None:
        emptied.add(prefix.KEY[:1])
    for key in sorted(emptied, key=len, reverse=True):
        if document.get(key) in ({}, []) and list(key) not in record.get("empty", ()):
            document.remove(key)
    if document.text == config.text:
        return False
    is_empty = "".join(document.text.split()) in ("{}", "".join(kind.settings_start.split()))
    is_blank_again = is_empty and record.get("text") is not None
    config.write(record["text"] if is_blank_again else document.text)
    if is_blank_again and record.get("created") and not os.path.islink(config.path):
        os.unlink(config.path)
    if script:
        prefix.delete(kind, script)
    records.delete(config.path)
    return True


def is_installed(kind: type[Event], path: str) -> bool:
    """Whether the settings have the hook."""
    return bool(_entries(_document(ConfigFile(path), kind), kind))


def problem(kind: type[Event], path: str) -> str | None:
    """What keeps the hook in these settings from working, if anything."""
    document = _document(ConfigFile(path), kind)
    entries = _entries(document, kind)
    commands = [document.get((*place, "command")) for place in entries]
    if document.get(("disableAllHooks",)) is True or document.get(("hooksConfig", "enabled")) is False:
        return "these settings turn all hooks off"
    if turned_off := _turned_off_elsewhere(kind, path):
        return f"{turned_off} turns all hooks off"
    if gone := [name for name in map(program, commands) if is_gone(name)]:
        return install_again(kind, f"its command {gone[0]} is gone, so nothing is guarded")
    if missing := sorted(kind.phases.keys() - {str(place[1]) for place in entries}):
        return install_again(kind, f"the {missing[0]} hook is missing")
    if _has_prefix(kind) and prefix.is_missing(document):
        return install_again(kind, "the shell prefix is missing, so nothing is verified after an approval")
    if kind.agent == "codex" and (distrust := codex_trust.problem(kind, path, document, entries)):
        return distrust
    has_own_home = any("STATEGUARD_HOME" in command for command in commands)  # its runs are marked there
    return None if has_own_home else activity.problem(kind, path)


def _has_prefix(kind: type[Event]) -> bool:
    return kind.has_shell_prefix and os.name == "posix"


def _turned_off_elsewhere(kind: type[Event], path: str) -> str | None:
    """The settings file of the project in the working folder that keeps every hook from running, if one does."""
    folder = top_of(os.getcwd()) or os.getcwd()
    for name in kind.switches:
        other = os.path.join(folder, name)
        with contextlib.suppress(Misuse, OSError):
            config = ConfigFile(other)
            if (setting := JsonDocument(config.text, other).get(("disableAllHooks",))) is not None:
                return other if setting is True and other != path else None
    return None


def _containers(kind: type[Event]) -> list[KeyPath]:
    """The objects and arrays that the hook goes into."""
    keys: list[KeyPath] = [("hooks",), *(("hooks", event) for event in kind.phases)]
    return [*keys, prefix.KEY[:1]] if kind.has_shell_prefix else keys


def _document(config: ConfigFile, kind: type[Event], start: str = "") -> JsonDocument:
    """The settings, or `start` in their place. Raises `Misuse` if they are not shaped to take the hook."""
    document = JsonDocument(start or config.text, config.path)
    for key in [(), *_containers(kind)]:
        wanted, name = (list, "an array") if len(key) == 2 else (dict, "an object")
        if not isinstance(document.get(key, wanted()), wanted):
            raise Misuse(f"{config.path}: {dotted(key)} should be {name}")
    return document


def _entries(document: JsonDocument, kind: type[Event]) -> list[KeyPath]:
    """Where the hook stands, whichever copy of stateguard it names.

    A place is `("hooks", EVENT, GROUP, "hooks", POSITION)`, or in flat settings only the first three of those.
    """
    ours = re.compile(rf"(^|[\s/\\'\"])stateguard(\.exe)?['\"]? +hook +{re.escape(kind.agent)}\s*$")
    found: list[KeyPath] = []
    for event, groups in document.get(("hooks",), {}).items():
        for outer, group in _objects(groups):
            if kind.flat_settings and ours.search(str(group.get("command"))):
                found.append(("hooks", event, outer))
            for inner, hook in _objects(group.get("hooks")):
                if ours.search(str(hook.get("command"))):
                    found.append(("hooks", event, outer, "hooks", inner))
    return found


def _objects(array: object) -> list[tuple[int, dict[str, Any]]]:
    """The objects in what should be an array of them, each with its index."""
    return [
        (index, item) for index, item in enumerate(array if isinstance(array, list) else ()) if isinstance(item, dict)
    ]
