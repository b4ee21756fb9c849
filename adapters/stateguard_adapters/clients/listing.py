"""List each client's servers, guarded or not."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from stateguard import StateguardError
from stateguard.adapter import read_text
from stateguard.tools import Rules
from stateguard_adapters.clients import wrapping
from stateguard_adapters.clients.catalog import OTHER, Location, find_configs, locate
from stateguard_adapters.clients.entry import LeftAlone, ServerEntry, Servers
from stateguard_adapters.clients.names import Names
from stateguard_adapters.clients.places import rules_due, rules_in_use
from stateguard_adapters.clients.proxy_call import ProxyCall, launcher_for


@dataclass(frozen=True)
class ClientServer:
    """One entry. `name` and `lock` say where its pins are. A config that cannot be read has one, with no `server`."""

    client: str
    config: str
    server: str
    guarded: bool
    name: str | None = None
    lock: str | None = None
    note: str = ""


def list_servers() -> list[ClientServer]:
    """The servers of every known config. Starts none of them, and changes nothing."""
    names, rows = _names(), []
    for location in known_configs():
        try:
            rows += [_row(entry, names) for entry in read_entries(location)]
        except StateguardError as error:
            title = (location.client or OTHER).title
            rows.append(ClientServer(title, location.path, "", False, note=str(error)))
    return rows


def known_configs() -> list[Location]:
    """The configs in the usual places, and those elsewhere that are or should be wrapped. Each file comes once."""
    names = _names()
    claims = [claim for claim in names.claims if os.path.isfile(claim["config"])] if names else []
    marked = {claim["config"] for claim in claims if claim["wrapped"]}
    written = [path for path in sorted({claim["config"] for claim in claims}) if path in marked or _has_proxy(path)]
    found: dict[str, Location] = {}
    for location in [*find_configs(), *map(locate, written)]:
        found.setdefault(os.path.realpath(location.path), location)
    return list(found.values())


def read_entries(location: Location) -> list[ServerEntry]:
    """The entries of a config that is not going to be written."""
    return Servers(location, read_text(location.path, "config")).entries


def entries_in(locations: Iterable[Location]) -> Iterator[tuple[ServerEntry, ProxyCall | None]]:
    """Each entry, with its call of the proxy. A config that cannot be read is left out, and `status` names it."""
    for location in locations:
        with contextlib.suppress(StateguardError):
            yield from [(entry, ProxyCall.of(entry)) for entry in read_entries(location)]


def _has_proxy(path: str) -> bool:
    return any(call for _, call in entries_in([locate(path)]))


def _names() -> Names | None:
    with contextlib.suppress(StateguardError, OSError):
        return Names()
    return None


def _row(entry: ServerEntry, names: Names | None) -> ClientServer:
    call = ProxyCall.of(entry)
    claim = names.find(entry) if names else None
    if call:
        guarded, note = _protection(entry, call)
        if claim and claim["wrapped"] and call.value("--name") != claim["name"]:
            note = f"wrap pinned it as {claim['name']}, and an edit has changed the name"
    elif claim and claim["wrapped"]:
        guarded, note = False, "it was wrapped, and an edit has taken the proxy out"
    else:
        guarded, note = False, _obstacle(entry)
    note = "; ".join(filter(None, ["disabled" * entry.disabled, note]))
    name, lock = (call.value("--name"), call.value("--lock")) if call else (None, None)
    return ClientServer(entry.client.title, entry.location.path, entry.label, guarded, name, lock, note)


def _protection(entry: ServerEntry, call: ProxyCall) -> tuple[bool, str]:
    if call.has_moved:
        return False, f"it cannot start, since {call.launcher[0]} is gone; run stateguard wrap"
    if "--observe" in call.options:
        return False, "the proxy only observes"
    try:
        if (rules := rules_in_use(entry, call)) and Rules.load(rules).data.get("mode") == "observe":
            return False, f"the proxy only observes, as {rules} says"
    except StateguardError as error:
        return False, f"it cannot start: {error}"
    if (due := rules_due(entry, call)) != call.value("--rules"):
        return True, f"it does not use {due} yet; run stateguard wrap"
    program = call.launcher[0]
    if os.path.isabs(program) and os.path.realpath(program) != os.path.realpath(launcher_for(entry)[0]):
        return True, f"through another installation, {program}"
    return True, ""


def _obstacle(entry: ServerEntry) -> str:
    try:
        wrapping.require_wrappable(entry)
    except LeftAlone as reason:
        return str(reason)
    return ""
