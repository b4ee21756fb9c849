"""Work out what `wrap` or `unwrap` would do to each config, and then do exactly that."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from stateguard import Misuse, StateguardError
from stateguard.adapter import home
from stateguard_adapters.clients import wrapping
from stateguard_adapters.clients.allow_list import AllowList
from stateguard_adapters.clients.catalog import CLAUDE_CODE, Location
from stateguard_adapters.clients.config_file import ConfigFile
from stateguard_adapters.clients.entry import LeftAlone, ServerEntry, Servers
from stateguard_adapters.clients.listing import entries_in, known_configs
from stateguard_adapters.clients.names import Names
from stateguard_adapters.clients.places import LOCK, RULES, rules_due, usual_file
from stateguard_adapters.clients.proxy_call import ProxyCall
from stateguard_adapters.fs.git import git
from stateguard_adapters.masking import MASK, masked

_VALUE_TABLES = ("env", "environment", "headers", "http_headers")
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
    steps: list[Step]
    warnings: list[str] = field(default_factory=list)

    @property
    def changes(self) -> bool:
        """Whether there is anything to write."""
        return self.text != self.config.text


@dataclass
class Wrapper:
    """Plans and writes `wrap`. The fields are its flags: `only` names the servers to touch, or none for all."""

    only: Collection[str] = ()
    named: Location | None = None
    lock: str | None = None
    rules: str | None = None
    no_oauth: bool = False
    assume_reads: bool | None = None
    compare: str | None = None

    def __post_init__(self) -> None:
        """Reserve the names of entries that were wrapped by hand, or before the state folder was lost."""
        self._names = Names()
        for entry, call in entries_in([*known_configs(), *([self.named] if self.named else [])]):
            if call and (name := call.value("--name")) and not self._names.find(entry):
                self._names.claim(entry, call.value("--lock") or home(LOCK), name)

    def plan(self, location: Location) -> Plan:
        """Work out a config's new text. Raises `Misuse` if it cannot be read, or is read-only."""
        shared = location.project is not None and _is_tracked(location.path)
        warnings: list[str] = []
        plan = _plan(location, self.only, lambda entry: self._wrap_if_allowed(entry, shared, warnings))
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

    def _wrap_if_allowed(self, entry: ServerEntry, shared: bool, warnings: list[str]) -> str:
        if entry.client is not CLAUDE_CODE:
            return self._wrap(entry, shared)
        lists = AllowList(entry.project)
        was_admitted = lists.admits(entry)
        outcome = self._wrap(entry, shared)
        if not lists.admits(entry) and lists.files:
            warnings.append(
                f"Claude Code will not start {entry.label} while it is wrapped, since allowedMcpServers in "
                f"{lists.files[0]} does not list it. Have its new command and args added there as a serverCommand"
            )
        elif lists.admits(entry) and not was_admitted:
            raise LeftAlone("Claude Code's settings block this server, and would not recognise it behind the proxy")
        return outcome

    def _wrap(self, entry: ServerEntry, shared: bool) -> str:
        if call := ProxyCall.of(entry):
            before = entry.data
            wrapping.refresh(entry, call)
            self._update_options(entry, call)
            return "already wrapped" if entry.data == before else "update the wrapper"
        wrapping.require_wrappable(entry, no_oauth=self.no_oauth)
        if shared and entry.location is not self.named:
            raise LeftAlone(f"{_SHARED}; to wrap it anyway, name the file")
        claim = self._names.find(entry)
        pinned_in = claim["lock"] if claim and os.path.exists(claim["lock"]) else None
        lock = self.lock or pinned_in or usual_file(entry, LOCK)
        rules = self.rules or usual_file(entry, RULES)
        name = self._names.choose(entry, lock)
        options = ["--name", name, "--home", home(), "--lock", lock]
        options += ["--rules", rules] if os.path.exists(rules) else []
        options += [] if self.assume_reads is None else [_READ_SWITCHES[self.assume_reads]]
        options += ["--compare", self.compare] if self.compare else []
        wrapping.wrap(entry, options)
        self._names.claim(entry, lock, name)
        return f"wrap, pinned as {name}"

    def _update_options(self, entry: ServerEntry, call: ProxyCall) -> None:
        """Rules follow the project. Any other option stays as the entry has it, unless it is given.

        That holds for the lockfile too, since another one means another first use.
        """
        if self.lock or self.rules or self.compare or self.assume_reads is not None:
            call.require_direct()
        wrapping.set_option(entry, "--rules", self.rules or rules_due(entry, call))
        if self.lock and self.lock != call.value("--lock"):
            name = self._names.choose(entry, self.lock)
            wrapping.set_option(entry, "--lock", self.lock)
            wrapping.set_option(entry, "--name", name)
            self._names.claim(entry, self.lock, name)
        if self.assume_reads is not None:
            wrapping.set_switch(entry, _READ_SWITCHES[self.assume_reads], _READ_SWITCHES[not self.assume_reads])
        if self.compare:
            wrapping.set_option(entry, "--compare", self.compare)


@dataclass
class Unwrapper:
    """Plans and writes `unwrap`, which works whatever has become of the state folder."""

    only: Collection[str] = ()

    def plan(self, location: Location) -> Plan:
        """Work out a config's new text. Raises `Misuse` if it cannot be read, or is read-only."""
        return _plan(location, self.only, self._unwrap)

    def write(self, plan: Plan) -> None:
        """The names stay claimed, so that wrapping again finds the old pins."""
        _write(plan)

    def _unwrap(self, entry: ServerEntry) -> str:
        if not (call := ProxyCall.of(entry)):
            return "not wrapped"
        wrapping.unwrap(entry, call)
        return "unwrap"


def _plan(location: Location, only: Collection[str], change: Callable[[ServerEntry], str]) -> Plan:
    config = ConfigFile(location.path)
    if not config.exists:
        raise Misuse(f"{config.path}: no such file")
    servers = Servers(location, config.text)
    steps = [_step(entry, change) for entry in servers.entries if not only or entry.name in only]
    plan = Plan(config, servers.client.title, [entry.name for entry in servers.entries], servers.document.text, steps)
    if plan.changes:
        config.require_writable()
    return plan


def _step(entry: ServerEntry, change: Callable[[ServerEntry], str]) -> Step:
    before, take_back = entry.data, entry.document.checkpoint(entry.path)
    try:
        outcome = change(entry)
    except (LeftAlone, Misuse) as reason:
        take_back()  # it may have stopped halfway
        outcome = f"left alone: {str(reason).removeprefix(entry.location.path + ': ')}"
    return Step(entry, outcome, entry_diff(before, entry.data), wrapped=bool(ProxyCall.of(entry)))


def entry_diff(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    """The keys of an entry that differ, as `-` and `+` lines. Secrets and the rest of the file are not shown."""
    return [
        f"{mark} {key}: {json.dumps(_masked(key, value), ensure_ascii=False, default=str)}"
        for mark, side, other in (("-", before, after), ("+", after, before))
        for key, value in side.items()
        if key not in other or other[key] != value
    ]


def _masked(key: str, value: Any) -> Any:
    if isinstance(value, dict):
        return {name: MASK if key in _VALUE_TABLES else _masked(name, item) for name, item in value.items()}
    if isinstance(value, list):
        return _masked_words([str(word) for word in value])
    return _masked_words([value])[0] if isinstance(value, str) else value


def _masked_words(words: list[str]) -> list[str]:
    triples = zip(["", *words], words, masked(words, in_doubt=True), strict=False)
    return [word if flag == "--header-env" else shown for flag, word, shown in triples]  # it holds names only


def _write(plan: Plan) -> None:
    plan.config.write(plan.text)
    with contextlib.suppress(StateguardError, OSError):  # the config is written, and only a hint in `status` is lost
        names = Names()
        for step in plan.steps:
            names.mark(step.entry, wrapped=step.wrapped)
        names.save()


def _is_tracked(path: str) -> bool:
    folder, name = os.path.split(path)
    return bool(git(folder, "ls-files", "--", f":(literal){name}"))
