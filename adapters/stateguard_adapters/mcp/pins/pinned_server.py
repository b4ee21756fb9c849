"""One server's pins in use: its launch, what is trusted on first use, and what waits for approval."""

from __future__ import annotations

import contextlib
import copy
import operator
import os
import shlex
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from stateguard import Change, Misuse, Refusal, StateChanged, Unverifiable, limits
from stateguard.adapter import home, project_file, quoted, summary
from stateguard_adapters.mcp.pins.entries import INFO, KINDS, LAUNCH, Drift, EntryName, Forms, Judge, Kind
from stateguard_adapters.mcp.pins.launch import Launch, observe_launch
from stateguard_adapters.mcp.pins.listing import listed
from stateguard_adapters.mcp.pins.lockfile import FILE_NAME, Lockfile, check_name
from stateguard_adapters.mcp.pins.pinned import Pins
from stateguard_adapters.mcp.wire.messages import Json
from stateguard_adapters.mcp.wire.stderr import tell
from stateguard_adapters.mcp.wire.upstream import Upstream

if TYPE_CHECKING:
    from stateguard.tools import ToolGuard
    from stateguard_adapters.mcp.pins.pending import Pending

_SPACES = ("content/", "ledger/", "scope/", "calls/", "reads/")
_MOST_REPORTED = 10_000
# A server may word its list differently for each protocol era and kind of client.
_SHARED_COMPARISONS = 4


class Comparison(NamedTuple):
    """How the pages of one list stand against the pins. `matching` and `drift_of` go by the entry's name."""

    pages: list[Json]
    pins: Pins
    matching: dict[str, Json]
    drifts: list[Drift]
    drift_of: dict[str, Drift]

    def fits(self, pages: list[Json], pins: Pins) -> bool:
        """An unchanged page or lockfile is the same object, so this need not look inside them."""
        return pins is self.pins and len(pages) == len(self.pages) and all(map(operator.is_, pages, self.pages))


class PinnedServer:
    """A server and its pins, shared by all the sessions of a process. With `frozen`, first use pins nothing."""

    def __init__(
        self,
        name: str,
        guard: ToolGuard,
        *,
        lock: str | os.PathLike[str] | Lockfile | None = None,
        frozen: bool = False,
        max_list_age: float = 0.0,
        overlap_reads: bool = False,
        timeout: float = limits.ANSWER_SECONDS,
        command: Sequence[str] = (),
        url: str | None = None,
        connect: Callable[[], Upstream] | None = None,
        unpinned_args: Sequence[str] = (),
        explicit_home: bool = False,
        gives_notice: bool = False,
    ) -> None:
        self.name = check_name(name)
        tables: dict[str, Any] = guard.rules.data.get("server", {})
        #: The name that rules and record locks use: one server may be pinned once for each client.
        self.family = name.partition("@")[0]
        self.settings: dict[str, Any] = {**tables.get(self.family, {}), **tables.get(name, {})}
        self.guard = guard
        self.lockfile = lock if isinstance(lock, Lockfile) else Lockfile(lock)
        self.frozen = frozen
        self.max_list_age = max_list_age
        #: Whether a pinned read may go to the server while the manifest is still being verified.
        self.overlap_reads = overlap_reads
        self.timeout = timeout
        self.command = tuple(command)
        self.url = url
        self.judge = Judge(name, self.settings.get("unpinned", ()))
        self.scope_prefix = f"mcp/{name}/"
        self.pins_scope = self.scope_prefix + "pins"
        #: Whether the state folder was named by a flag, which a person's next command must repeat.
        self.explicit_home = explicit_home
        #: Whether a client's list of tools gets a notice of what is withheld. It suits a person's own client.
        self.gives_notice = gives_notice
        self._connect = connect
        self._unpinned_args = (*self.settings.get("unpinned_args", ()), *unpinned_args)
        self._pins = Pins()
        # What first use pins is the launch from before the server started.
        self._launch: Launch | None = None
        self._reported: set[object] = set()
        self._compared = {kind: deque[Comparison](maxlen=_SHARED_COMPARISONS) for kind in KINDS}

    @property
    def enforcing(self) -> bool:
        return self.guard.referee.mode == "enforce"

    @cached_property
    def pending(self) -> Pending:
        from stateguard_adapters.mcp.pins.pending import Pending

        return Pending(self.lockfile.path, self.name)

    def pins(self) -> Pins:
        """The pins now. If they vanish under a running proxy, the last ones hold: that is no second first use."""
        self._pins = self.lockfile.servers().get(self.name) or self._pins
        return self._pins

    def connect(self) -> Upstream:
        """A new connection that has not been started. The launch is verified first, each time."""
        if self._connect is None:
            raise Unverifiable("there is no way to open another connection to this server")
        self.check_launch()
        return self._connect()

    def check_launch(self) -> None:
        """Raise a `Refusal` unless the command and its script are the pinned ones, or this is their first use."""
        launch = observe_launch(self.lockfile.path, self.command, self.url, self._unpinned_args)
        self._launch = self._launch or launch
        pins = self.pins()
        if not pins and self.frozen:
            text = f"'{self.name}' is not pinned in {self.lockfile.path}, and --frozen trusts nothing on first use"
            self.refuse(Unverifiable(f"{text}; run `stateguard pin`", uri=self.judge.uri(LAUNCH), code="unpinned"))
        elif pins and (drift := self.judge.drift(LAUNCH, launch.definition, pins.forms(LAUNCH))):
            self._keep_script(launch)
            self.hold([drift])
            changes = self.changes([drift])
            text = (
                f"'{self.name}' was not started: its launch differs from the pinned one.\n{summary(changes)}\n"
                f"To accept that, run `{self.command_line('approve')}`. If this is another server, give it a --name."
            )
            self.refuse(StateChanged(changes, text, code="launch_changed"))

    def trust(self, change: Callable[[Pins], object]) -> None:
        """Add to the pins without asking anyone. The launch is pinned with the first thing that the server says."""
        launch = self._launch or observe_launch(self.lockfile.path, self.command, self.url, self._unpinned_args)
        first = not self.pins()

        def apply(pins: Pins) -> None:
            if not pins and self._pins:
                pins.record.update(copy.deepcopy(self._pins.record))
            elif not pins:
                pins.put(LAUNCH, [launch.definition])
            elif first and self.judge.drift(LAUNCH, launch.definition, pins.forms(LAUNCH)):
                raise Misuse(f"another command has just been pinned as '{self.name}'; give each server its own --name")
            change(pins)

        self.lockfile.update(self.name, apply)
        if first:
            self._keep_script(launch)
            self.note("pinned", uris=[self.judge.uri(LAUNCH)])

    def trust_first(self, kinds: Iterable[str], seen: Forms) -> None:
        """Pin what is open to first use, if anything is."""
        pins, kinds = self.pins(), list(kinds)
        if not self.frozen and not (all(map(pins.has_seen, seen)) and all(kind in pins.record for kind in kinds)):
            self.trust(lambda pins: pins.trust_first(kinds, seen))

    def compare(self, kind: Kind, pages: list[Json], last: Comparison | None) -> Comparison:
        """Hold a list to the pins. A session's `last` comparison, or another's, is reused while it fits."""
        pins, recent = self.pins(), self._compared[kind]
        if last and last.fits(pages, pins):
            return last
        if known := next((other for other in list(recent) if other.fits(pages, pins)), None):
            return known
        seen = listed(kind, pages)
        drifts = pins.drifts(self.judge, seen)
        drift_of = {drift.entry.key: drift for drift in drifts}
        matching = {
            entry.key: self.judge.as_pinned(entry, forms[0], pins.forms(entry))
            for entry, forms in seen.items()
            if entry.key not in drift_of
        }
        if last and last.matching == matching:  # the guard of the state studies the tools anew for each new object
            matching = last.matching
        recent.append(comparison := Comparison(pages, pins, matching, drifts, drift_of))
        return comparison

    def blocks(self, drift: Drift) -> bool:
        """A new version is only reported, unless a rule says otherwise."""
        return drift.entry != INFO or self.settings.get("new_version") == "refuse"

    def hold(self, drifts: Sequence[Drift]) -> None:
        """Leave definitions for a person to review. They stay blocked even if that cannot be done."""
        try:
            self.pending.record(drifts)
        except Unverifiable as error:
            tell(f"cannot keep the changes of '{self.name}' for review: {error}")

    def release(self, entries: Iterable[EntryName]) -> None:
        """These were seen to match their pins, so nothing waits for them."""
        with contextlib.suppress(Unverifiable):
            self.pending.withdraw(entries)

    def report(self, drifts: Sequence[Drift]) -> None:
        """Hold definitions for review, and tell the person and the audit log once about each."""
        self.hold(drifts)
        if len(self._reported) > _MOST_REPORTED:
            self._reported.clear()
        marks = {(drift.entry, *drift.after.facets.items()): drift for drift in drifts}
        if not (unreported := [drift for mark, drift in marks.items() if mark not in self._reported]):
            return
        self._reported.update(marks)
        names = ", ".join(
            f"{str(drift.entry)[:80]} is {'new' if drift.pinned is None else 'changed'}" for drift in unreported[:5]
        )
        tell(f"{self.name}: {names}{', and more' * (len(unreported) > 5)}. Review with `{self.command_line('diff')}`.")
        if blocked := [drift for drift in unreported if self.blocks(drift)]:
            with contextlib.suppress(Refusal):
                self.refuse(StateChanged(self.changes(blocked), code="withheld"))
        else:
            self.note("new_version", "warning", uris=[self.judge.uri(INFO)])

    def changes(self, drifts: Sequence[Drift]) -> list[Change]:
        """How definitions differ from their pins, with diffs."""
        compare = self.guard.referee.changes
        return [change for drift in drifts[:100] for change in compare(self.pins_scope, drift.before, drift.after)]

    def refuse(self, refusal: Refusal, **fields: Any) -> None:
        self.guard.referee.refuse(refusal, scope=self.pins_scope, server=self.name, **fields)

    def note(self, event: str, level: str = "info", **fields: Any) -> None:
        self.guard.referee.note(event, level, scope=self.pins_scope, server=self.name, **fields)

    def recall(self, wanted: str) -> bytes | None:
        return self.guard.referee.recall(self.pins_scope, wanted)

    def command_line(self, verb: str, *, anywhere: bool = True) -> str:
        """The command that reaches these pins: from any shell, or else from the one that started this process."""
        words, rules = ["stateguard", verb, self.name], self.guard.rules.path
        name_home = self.explicit_home or (anywhere and bool(os.environ.get("STATEGUARD_HOME")))
        for flag, path, file_name in (("--lock", self.lockfile.path, FILE_NAME), ("--rules", rules, "stateguard.toml")):
            if path and path != (home(file_name) if name_home or anywhere else project_file(file_name)):
                words += [flag, path]
        return shlex.join([*words, "--home", home()] if name_home else words)

    def forget(self) -> None:
        """Drop the pins, and all that the store holds for this server."""
        for kind in _SPACES:
            self.guard.referee.store.drop(kind + quoted(self.scope_prefix))
        self.pending.drop()
        if self.pins():
            self.lockfile.update(self.name, lambda pins: pins.record.clear())
        self._pins = Pins()
        self.note("forgot")

    def close(self) -> None:
        if "pending" in vars(self):
            self.pending.close()
        self.guard.close()

    def _keep_script(self, launch: Launch) -> None:
        if launch.script:
            self.guard.referee.keep(self.pins_scope, launch.script)
