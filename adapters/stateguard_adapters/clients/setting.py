"""How a client starts a wrapped server, so that a command run from a shell can meet it in the same way."""

from __future__ import annotations

import contextlib
import io
import os
import re
from typing import NamedTuple

from stateguard import StateguardError
from stateguard.adapter import home, read_text
from stateguard_adapters.clients.entry import ServerEntry
from stateguard_adapters.clients.listing import entries_in, known_configs
from stateguard_adapters.clients.names import Names
from stateguard_adapters.clients.places import LOCK
from stateguard_adapters.clients.proxy_call import ProxyCall

_VARIABLE = re.compile(r"\$?\{?(?:env:)?(\w+)(?::-([^}]*))?\}?")


class Setting(NamedTuple):
    """A wrapped entry, with its placeholders filled in as far as a shell can."""

    call: ProxyCall
    #: Empty if a word of it is known only to the client.
    command: list[str]
    url: str | None
    folder: str | None
    environment: dict[str, str]
    #: The variables whose values only the client knows, such as those that it asks the person for.
    unknown: list[str]


def setting_of(name: str, lock: str) -> Setting | None:
    """The setting of the entry whose pins are under this name in this lockfile, if a client's config has one."""
    for entry, call in entries_in(known_configs()):
        is_named = call and call.is_direct and call.value("--name") == name
        if call and is_named and _same(_lock_of(entry, call), lock) and _is_trusted(entry, lock):
            return _setting(entry, call)
    return None


def _lock_of(entry: ServerEntry, call: ProxyCall) -> str:
    project = entry.project
    if named := call.value("--lock"):
        return os.path.join(project or "", _filled(entry, named) or named)
    if folder := call.value("--home"):
        return os.path.join(folder, LOCK)
    return os.path.join(project, LOCK) if project and os.path.exists(os.path.join(project, LOCK)) else home(LOCK)


def _same(path: str, other: str) -> bool:
    return os.path.realpath(os.path.expanduser(path)) == os.path.realpath(other)


def _is_trusted(entry: ServerEntry, lock: str) -> bool:
    """An environment can make a program run other code, so a stranger's checkout has no say over the user's servers."""
    if (project := entry.location.project) is None or _same(project, os.path.dirname(lock)):
        return True
    with contextlib.suppress(StateguardError, OSError):
        return Names().find(entry) is not None
    return False


def _setting(entry: ServerEntry, call: ProxyCall) -> Setting:
    def path_at(key: str) -> str | None:
        path = _filled(entry, value) if isinstance(value := entry.data.get(key), str) else None
        return path and os.path.join(entry.project or "", os.path.expanduser(path))

    table = entry.document.get(entry.env_path)
    pairs = table.items() if isinstance(table, dict) else ()
    values = {name: _filled(entry, str(value)) for name, value in pairs if value is not None}
    environment = _from_file(path) if (path := path_at("envFile")) else {}
    environment |= {name: value for name, value in values.items() if value is not None}
    words = [word for word in (_filled(entry, word) for word in call.command) if word is not None]
    unknown = [name for name, value in values.items() if value is None and name not in os.environ]
    variable = call.value("--url-env")
    url = {**os.environ, **environment}.get(variable) if variable else _filled(entry, call.value("--url") or "")
    command = words if len(words) == len(call.command) else []
    return Setting(call, command, url or None, path_at("cwd"), environment, unknown)


def _from_file(path: str) -> dict[str, str]:
    from dotenv import dotenv_values

    values = dotenv_values(stream=io.StringIO(read_text(path, "envFile")), interpolate=False)
    return {name: value for name, value in values.items() if value is not None}


def _filled(entry: ServerEntry, text: str) -> str | None:
    """The text as the client would fill it in. None if a placeholder has no value here."""
    if entry.client.placeholder is None:
        return text
    known = {**os.environ, "userHome": os.path.expanduser("~")}
    if entry.project:
        known["workspaceFolder"] = entry.project

    def value(placeholder: re.Match[str]) -> str:
        variable = _VARIABLE.fullmatch(placeholder[0])
        if variable is None:
            raise KeyError(placeholder[0])
        return known[variable[1]] if variable[2] is None else known.get(variable[1]) or variable[2]

    try:
        return re.sub(entry.client.placeholder, value, text)
    except KeyError:
        return None
