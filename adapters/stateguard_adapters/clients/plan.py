"""Work out what `wrap` or `unwrap` would do to each config, and then do exactly that."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from stateguard import Misuse, StateguardError
from stateguard.adapter import home
from stateguard_adapters.clients import wrapping
from stateguard_adapters.clients.allow_list import AllowList
from stateguard_adapters.clients.catalog import CLAUDE_CODE, Location
from stateguard_adapters.clients.config_file import ConfigFile
from stateguard_adapters.clients.entry import LeftAlone, ServerEntry, Servers
from stateguard_adapters.clients.entry_diff import entry_diff
from stateguard_adapters.clients.listing import known_configs, read_servers
from stateguard_adapters.clients.names import Names
from stateguard_adapters.clients.places import LOCK, RULES, project_of, rules_due, usual_file
from stateguard_adapters.clients.proxy_call import ProxyCall
from stateguard_adapters.fs.git import git

_READ_SWITCHES = {True: "--assume-reads", False: "--no-assume-reads"}
_SHARED = "git tracks this file, and the paths that wrap writes work on this machine only"


@dataclass(frozen=True)
class Step:
    """What happens to one entry. `wrapped` is what holds afterwards."""

    entry: ServerEntry
    outcome: str
    diff: list[str]
    wrapped: bool


@dataclass
class Plan:
    """The new text of one config."""

    config: ConfigFile
    client: str
    servers: list[str]
    text: str
    steps: list[Step] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def changes(self) -> bool:
        """Whether there is anything to write."""
        return self.text != self.config.text


class Wrapper:
    """Plans and writes `wrap`. `only` names the servers to touch, or none for all."""

    def __init__(
        self,
        *,
        only: Collection[str] = (),
        lock: str | None = None,
        rules: str | None = None,
        no_oauth: bool = False,
        named: Location | None = None,
        assume_reads: bool | None = None,
        compare: str | None = None,
    ) -> None:
        self._assume_reads, self._compare = assume_reads, compare
        self._only, self._lock, self._rules, self._no_oauth, self._named = only, lock, rules, no_oauth, named
        self._names = Names()
        for location in [*known_configs(), *([named] if named else [])]:
            with contextlib.suppress(Misuse):
                for entry in read_servers(location).entries:
                    self._adopt(location, entry)

    def plan(self, location: Location) -> Plan:
        """Raises `Misuse` for a config that cannot be read, or is read-only."""
        shared = location.project is not None and _is_tracked(location.path)
        warnings: list[str] = []
        plan = _plan(location, self._only, lambda entry: self._wrap_if_allowed(location, entry, shared, warnings))
        if shared and plan.changes:
            warnings.append(f"{_SHARED}: do not commit them")
        plan.warnings = warnings
        return plan

    def write(self, plan: Plan) -> None:
        """Claim the names first: a wrapped entry whose name is free for another would mix their pins."""
        self._names.save()
        try:
            _write(plan)
        finally:
            self._names = Names()

    def _adopt(self, location: Location, entry: ServerEntry) -> None:
        """Reserve the name of an entry that was wrapped by hand, or before the state folder was lost."""
        call = wrapping.proxy_call(entry)
        if call and (name := call.value("--name")) and not self._names.find(location.path, entry):
            self._names.claim(location.path, entry, call.value("--lock") or home(LOCK), name)

    def _wrap_if_allowed(self, location: Location, entry: ServerEntry, shared: bool, warnings: list[str]) -> str:
        if entry.client is not CLAUDE_CODE:
            return self._wrap(location, entry, shared)
        lists = AllowList(project_of(location, entry))
        was_admitted = lists.admits(entry)
        outcome = self._wrap(location, entry, shared)
        if not lists.admits(entry) and lists.files:
            warnings.append(
                f"Claude Code will not start {entry.label} while it is wrapped, since allowedMcpServers in "
                f"{lists.files[0]} does not list it. Have its new command and args added there as a serverCommand"
            )
        elif lists.admits(entry) and not was_admitted:
            raise LeftAlone("Claude Code's settings block this server, and would not recognise it behind the proxy")
        return outcome

    def _wrap(self, location: Location, entry: ServerEntry, shared: bool) -> str:
        if call := wrapping.proxy_call(entry):
            before = entry.data
            wrapping.refresh(entry, call)
            self._update_files(location, entry, call)
            self._update_state_options(entry, call)
            return "already wrapped" if entry.data == before else "update the wrapper"
        wrapping.require_wrappable(entry, no_oauth=self._no_oauth)
        if shared and location is not self._named:
            raise LeftAlone(f"{_SHARED}; to wrap it anyway, name the file")
        claim = self._names.find(location.path, entry)
        pinned_in = claim["lock"] if claim and os.path.exists(claim["lock"]) else None
        lock = self._lock or pinned_in or usual_file(location, entry, LOCK)
        rules = self._rules or usual_file(location, entry, RULES)
        name = self._names.choose(location.path, entry, lock)
        options = ["--name", name, "--home", home(), "--lock", lock]
        options += ["--rules", rules] if os.path.exists(rules) else []
        options += [] if self._assume_reads is None else [_READ_SWITCHES[self._assume_reads]]
        options += ["--compare", self._compare] if self._compare else []
        wrapping.wrap(entry, options)
        self._names.claim(location.path, entry, lock, name)
        return f"wrap, pinned as {name}"

    def _update_state_options(self, entry: ServerEntry, call: ProxyCall) -> None:
        """An option that is not given stays as the entry has it."""
        if (self._compare or self._assume_reads is not None) and not call.is_direct:
            raise LeftAlone("another program starts the proxy here, so edit it by hand")
        if self._assume_reads is not None:
            wrapping.set_switch(entry, _READ_SWITCHES[self._assume_reads], _READ_SWITCHES[not self._assume_reads])
        if self._compare:
            wrapping.set_option(entry, "--compare", self._compare)

    def _update_files(self, location: Location, entry: ServerEntry, call: ProxyCall) -> None:
        """Rules follow the project. Pins move only when asked, since another lockfile means another first use."""
        if (self._lock or self._rules) and not call.is_direct:
            raise LeftAlone("another program starts the proxy here, so edit it by hand")
        wrapping.set_option(entry, "--rules", self._rules or rules_due(location, entry, call))
        if self._lock and self._lock != call.value("--lock"):
            name = self._names.choose(location.path, entry, self._lock)
            wrapping.set_option(entry, "--lock", self._lock)
            wrapping.set_option(entry, "--name", name)
            self._names.claim(location.path, entry, self._lock, name)


class Unwrapper:
    """Plans and writes `unwrap`, which works whatever has become of the state folder."""

    def __init__(self, *, only: Collection[str] = ()) -> None:
        self._only = only

    def plan(self, location: Location) -> Plan:
        """Raises `Misuse` for a config that cannot be read, or is read-only."""
        return _plan(location, self._only, self._unwrap)

    def write(self, plan: Plan) -> None:
        """The names stay claimed, so that wrapping again finds the old pins."""
        _write(plan)

    def _unwrap(self, entry: ServerEntry) -> str:
        if not (call := wrapping.proxy_call(entry)):
            return "not wrapped"
        wrapping.unwrap(entry, call)
        return "unwrap"


def _plan(location: Location, only: Collection[str], change: Callable[[ServerEntry], str]) -> Plan:
    config = ConfigFile(location.path)
    if not config.exists:
        raise Misuse(f"{config.path}: no such file")
    servers = Servers(location, config.text)
    plan = Plan(config, servers.client.title, [entry.name for entry in servers.entries], config.text)
    for index in range(len(servers.entries)):
        entry = servers.entries[index]
        if only and entry.name not in only:
            continue
        before = entry.data
        try:
            outcome = change(entry)
            plan.text = servers.document.text
        except (LeftAlone, Misuse) as reason:
            outcome = f"left alone: {str(reason).removeprefix(config.path + ': ')}"
            if servers.document.text != plan.text:  # it stopped halfway
                servers = Servers(location, plan.text)
                entry = servers.entries[index]
        call = wrapping.proxy_call(entry)
        plan.steps.append(Step(entry, outcome, entry_diff(before, entry.data), bool(call)))
    if plan.changes:
        config.require_writable()
    return plan


def _write(plan: Plan) -> None:
    plan.config.write(plan.text)
    with contextlib.suppress(StateguardError, OSError):  # the config is written, and only a hint in `status` is lost
        names = Names()
        for step in plan.steps:
            names.mark(plan.config.path, step.entry, wrapped=step.wrapped)
        names.save()


def _is_tracked(path: str) -> bool:
    folder, name = os.path.split(path)
    return bool(git(folder, "ls-files", "--", f":(literal){name}"))
