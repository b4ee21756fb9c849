"""Put the hook into an agent's JSON settings, and take it out again. Everything else in the file keeps its bytes."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from stateguard import Misuse
from stateguard_adapters.clients.config_file import ConfigFile
from stateguard_adapters.clients.editing.document import KeyPath, dotted
from stateguard_adapters.clients.editing.json_document import JsonDocument
from stateguard_adapters.fs.git import top_of
from stateguard_adapters.hooks.agents import Event
from stateguard_adapters.hooks.agents.claude_code import ClaudeCode
from stateguard_adapters.hooks.flow.protection import PREFIX_NAME
from stateguard_adapters.hooks.installing import prefix, records
from stateguard_adapters.hooks.installing.command import command_line, is_gone, launcher, lead, program

_PREFIX = ("env", "CLAUDE_CODE_SHELL_PREFIX")
# The matchers that earlier versions wrote. Any other is the person's own, and stays.
_EARLIER_MATCHERS = ("^(Bash|PowerShell|Read|Write|Edit|MultiEdit|NotebookEdit)$",)


class Hook(NamedTuple):
    """One of our entries, and where it stands among those of its event."""

    event: str
    group: int
    position: int
    matcher: object
    entry: dict[str, Any]


def install(kind: type[Event], path: str) -> bool:
    """Add the hook, or bring it up to date. Returns whether the settings changed."""
    if path.lower().endswith((".toml", ".yaml", ".yml")):
        raise Misuse(f"{path}: the hook goes into a JSON file, such as {kind.user_settings}")
    config = ConfigFile(path)
    document = _document(config, kind, config.text if config.text.strip() else kind.settings_start or config.text)
    agent, matcher = kind.agent, f"^({'|'.join(kind.tools())})$"
    command = command_line([*launcher(), "hook", agent], powershell=kind.uses_powershell and sys.platform == "win32")
    record = records.load(config.path)
    if not any(_entries(document, kind)):
        empty = [list(key) for key in _containers(kind) if document.get(key) in ({}, [])]
        record = {"agent": agent, "empty": empty, "text": config.text if not config.text.strip() else None}
        record["created"] = not config.exists
    for event, phase in kind.phases.items():
        found = [place for place in _entries(document, kind) if place[1] == event]
        for place in found:
            present = document.get((*place, "command"))
            if present != (wanted := lead(present) + command):
                document.set((*place, "command"), wanted)
            if document.get((*place[:3], "matcher")) in _EARLIER_MATCHERS and len(document.get(place[:4])) == 1:
                document.set((*place[:3], "matcher"), matcher)
        if not found and kind.flat_settings:
            document.append(("hooks", event), {"command": command, "matcher": matcher, **kind.entry_options})
        elif not found:
            entries = {"hooks": [{"type": "command", "command": command, **kind.entry_options}]}
            document.append(("hooks", event), entries if phase == "turn" else {"matcher": matcher, **entries})
    if document.text != config.text:
        config.require_writable()
    if agent == "claude-code" and os.name == "posix":
        _install_prefix(document, config.path)
    config.write(document.text)
    records.save(agent, config.path, record)
    return document.text != config.text


def uninstall(kind: type[Event], path: str) -> bool:
    """Remove the hook. Returns whether it was there."""
    config = ConfigFile(path)
    document, record = _document(config, kind), records.load(config.path)
    emptied: set[KeyPath] = set()
    for place in reversed(list(_entries(document, kind))):
        document.remove(place if kind.flat_settings or len(document.get(place[:-1])) > 1 else place[:-2])
        emptied |= {place[:2], place[:1]}
    script = _own_prefix(document.get(_PREFIX)) if kind.agent == "claude-code" else None
    if script and os.path.exists(script) and (replaced := prefix.remembered(script).get("replaced")) is not None:
        document.set(_PREFIX, replaced)
    elif script:
        document.remove(_PREFIX)
        emptied.add(_PREFIX[:1])
    for key in sorted(emptied, key=len, reverse=True):
        if document.get(key) in ({}, []) and list(key) not in record.get("empty", ()):
            document.remove(key)
    if document.text == config.text:
        return False
    untouched = (
        "".join(document.text.split()) in ("{}", "".join(kind.settings_start.split()))
        and record.get("text") is not None
    )
    config.write(record["text"] if untouched else document.text)
    script = script if script and not _is_named_beside(script) else None
    for leftover in (script, records.record_path(config.path), untouched and record.get("created") and config.path):
        if leftover and not os.path.islink(leftover):
            with contextlib.suppress(FileNotFoundError):
                os.unlink(leftover)
    return True


def is_installed(kind: type[Event], path: str) -> bool:
    """Whether the settings have the hook."""
    return bool(hooks(kind, path))


def hooks(kind: type[Event], path: str) -> list[Hook]:
    """Our entries in the settings."""
    document = _document(ConfigFile(path), kind)
    return [
        Hook(str(at[1]), int(at[2]), int(at[-1]), document.get((*at[:3], "matcher")), document.get(at))
        for at in _entries(document, kind)
    ]


def problem(kind: type[Event], path: str) -> str | None:
    """What in the settings keeps the hook from working, if anything."""
    document = _document(ConfigFile(path), kind)
    entries = list(_entries(document, kind))
    again = f"run `stateguard hook install {kind.agent}` again"
    if document.get(("disableAllHooks",)) is True or document.get(("hooksConfig", "enabled")) is False:
        return "these settings turn all hooks off"
    if turned_off := _turned_off_elsewhere(kind, path):
        return f"{turned_off} turns all hooks off"
    for place in entries:
        if is_gone(name := program(document.get((*place, "command")))):
            return f"its command {name} is gone, so nothing is guarded; {again}"
    for event in sorted(kind.phases.keys() - {str(place[1]) for place in entries}):
        return f"the {event} hook is missing; {again}"
    if kind.agent == "claude-code" and os.name == "posix" and is_gone(_own_prefix(document.get(_PREFIX)) or ""):
        return f"the shell prefix is missing, so nothing is verified after an approval; {again}"
    return None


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
    keys: list[KeyPath] = [("hooks",), *(("hooks", event) for event in kind.phases)]
    return [*keys, _PREFIX[:1]] if kind.agent == "claude-code" else keys


def _document(config: ConfigFile, kind: type[Event], text: str | None = None) -> JsonDocument:
    document = JsonDocument(config.text if text is None else text, config.path)
    for key in [(), *_containers(kind)]:
        wanted, name = (list, "an array") if len(key) == 2 else (dict, "an object")
        if not isinstance(document.get(key, wanted()), wanted):
            raise Misuse(f"{config.path}: {dotted(key)} should be {name}")
    return document


def _entries(document: JsonDocument, kind: type[Event]) -> Iterator[KeyPath]:
    """Where the hook stands, whichever copy of stateguard it names."""
    ours = re.compile(rf"(^|[\s/\\'\"])stateguard(\.exe)?['\"]? +hook +{re.escape(kind.agent)}\s*$")
    for event, groups in document.get(("hooks",), {}).items():
        for outer, group in enumerate(groups if isinstance(groups, list) else ()):
            if kind.flat_settings and isinstance(group, dict) and ours.search(str(group.get("command"))):
                yield "hooks", event, outer
            hooks = group.get("hooks") if isinstance(group, dict) else None
            for inner, hook in enumerate(hooks if isinstance(hooks, list) else ()):
                if isinstance(hook, dict) and ours.search(str(hook.get("command"))):
                    yield "hooks", event, outer, "hooks", inner


def _own_prefix(value: object) -> str | None:
    return value if isinstance(value, str) and os.path.basename(value) == PREFIX_NAME else None


def _is_named_beside(script: str) -> bool:
    """Whether another settings file in its folder uses the script, as after `--project` in the home folder."""
    for name in map(os.path.basename, (ClaudeCode.user_settings, ClaudeCode.project_settings)):
        with contextlib.suppress(OSError), open(os.path.join(os.path.dirname(script), name), "rb") as stream:
            if PREFIX_NAME.encode() in stream.read():
                return True
    return False


def _install_prefix(document: JsonDocument, settings: str) -> None:
    """The script stands beside the settings: were it in the state folder, clearing that would break the shell."""
    path = os.path.join(os.path.dirname(settings), PREFIX_NAME)
    if " -" in path:
        raise Misuse(f"Claude Code would take part of {path} for an option; install into your user settings instead")
    present = document.get(_PREFIX)
    if present is not None and not isinstance(present, str):
        raise Misuse(f"{settings}: {dotted(_PREFIX)} should be a text")
    # This setting hides the one in the user's settings, and the variable, so those go on working through ours.
    outer = present if present is not None else _user_prefix() or os.environ.get(_PREFIX[1])
    earlier = {"chained": outer, "replaced": present}
    if script := _own_prefix(outer):
        inherited = prefix.remembered(script) if os.path.exists(script) else {}
        earlier = {"chained": inherited.get("chained"), "replaced": inherited.get("replaced") if present else None}
    ConfigFile(path).write(prefix.script(launcher(), **earlier))
    os.chmod(path, 0o755)
    if present != path:
        document.set(_PREFIX, path)


def _user_prefix() -> str | None:
    config = ConfigFile(ClaudeCode.place(ClaudeCode.user_settings))
    value = JsonDocument(config.text, config.path).get(_PREFIX)
    return value if isinstance(value, str) else None
