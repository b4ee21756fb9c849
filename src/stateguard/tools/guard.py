"""Lock, verify, run, record, unlock: the path of every tool call."""

from __future__ import annotations

import contextlib
import copy
import os
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

from stateguard.core.canonical import canonical
from stateguard.core.compare import Change
from stateguard.core.errors import Misuse, Refusal, StateChanged, Unverifiable
from stateguard.core.guarding.referee import DryRunReferee, Mode, Referee, timed
from stateguard.core.refusal import unverified
from stateguard.core.resource import Resource, identity, observe, observe_all
from stateguard.core.snapshot import Snapshot, digest
from stateguard.core.system.audit import AuditLog, Sink
from stateguard.core.system.clock import as_ordered, ordered_time
from stateguard.core.text import label, quoted
from stateguard.rules import Rules
from stateguard.stores import default_store_url, open_store
from stateguard.tools import verdict
from stateguard.tools.calls import Call, Depends
from stateguard.tools.entry import LedgerEntry, Moment, View
from stateguard.tools.ledger import DEFAULT_SIZE, Ledger
from stateguard.tools.plan import plan
from stateguard.tools.recorder import Recorder
from stateguard.tools.running import Run, Running

_MOST_PREDECESSORS = 256
_MOST_INSIDE = 10


class ToolGuard:
    """Keeps, per scope, a ledger of what the agent was shown, and refuses calls that rely on stale entries.

    The defaults are `stateguard.toml`, and the store and audit log in the state folder.
    """

    def __init__(
        self,
        rules: Rules | str | os.PathLike[str] | None = None,
        *,
        store: str | os.PathLike[str] | None = None,
        scope: str = "default",
        mode: Mode | None = None,
        audit: Sink | None = None,
    ) -> None:
        self.rules = rules if isinstance(rules, Rules) else Rules.load(rules)
        self.scope = scope
        self._gaps: set[str] = set()  # scopes with a call that the store could not take
        self._unbound: set[tuple[str, str]] = set()  # calls whose approval it could not take
        settings = self.rules.data
        opened = open_store(store or default_store_url())
        self.referee = Referee(
            opened,
            mode=mode or settings.get("mode", "enforce"),
            lock_timeout=settings.get("lock_timeout", 10.0),
            keep_content=settings.get("keep_content", True),
            audit=audit or AuditLog(store=opened),
        )

    def with_presets(self, *presets: Rules) -> ToolGuard:
        """A guard on the same store that falls back on these rules."""
        guard = copy.copy(self)
        guard.rules = self.rules.then(*presets)
        return guard

    @contextlib.contextmanager
    def dry_run(self) -> Iterator[ToolGuard]:
        """A guard for calls that are not about to run, so that nobody is asked to approve one that is stale already.

        It uses up no approval. Only a refusal that takes a read to clear gets out of the `with`, and into the audit
        log: a busy lock or a server that is down may be gone by the time of the approval.
        """
        guard = copy.copy(self)
        guard.referee = referee = DryRunReferee(self.referee)
        try:
            yield guard
        except Refusal as refusal:
            if isinstance(refusal, StateChanged) or refusal.code in ("unread", "forgotten"):
                referee.publish()
                raise

    def run(self, call: Call) -> Run:
        """Guard the body of a `with` or `async with`. Raises a `Refusal` whose text is meant for the model."""
        return Run(partial(self.begin, call))

    @timed()
    def begin(self, call: Call) -> Running:
        """Lock and verify. The caller runs the tool, and then ends the `Running` from any thread."""
        running = self._running(call)
        try:
            try:
                running._call = call = plan(self.rules, call)
                refusal = self._admit(running, call)
            except Unverifiable as cause:
                refusal = unverified(call.tool, cause)
            if refusal:
                self.referee.refuse(refusal, scope=running._scope, tool=call.tool)
            unlooked = [s.resource for s in call.shows] + [d.resource for d in call.depends if d.effect == "incidental"]
            running._started = ordered_time()
            running._before |= running._look([r for r in unlooked if r.uri not in running._before])
        except BaseException:
            running.abandon()
            raise
        return running

    def resume(self, call: Call) -> Running | None:
        """Take up a call that was suspended, perhaps by another process. None if there is none."""
        running = self._running(plan(self.rules, call))
        return running if running._resume() else None

    def bind(self, call: Call) -> None:
        """Tie a call to the present state, as approval is asked for it. No lock is held while the person decides.

        When it runs, any outside change since now refuses it, even one that the agent has read.
        """
        running = self._running(call)
        try:
            call = plan(self.rules, call)
        except Unverifiable:
            return  # it is refused when it runs, unless the approver corrects it
        resources = [d.resource for d in call.depends if d.effect != "incidental"]
        try:
            # Under the locks if it can be, or a half-done write of its own would look like an outside change.
            with contextlib.suppress(Unverifiable):
                running._lease = self.referee.lock(map(identity, resources))
            running._bind(resources)
        except Unverifiable as error:
            running._miss(error)
            self._unbound.add((running._scope, running._name))
        finally:
            running.abandon()

    async def abind(self, call: Call) -> None:
        """`bind`, off the event loop."""
        from stateguard.core.system.workers import off_loop

        await off_loop(partial(self.bind, call))

    def show(
        self,
        resource: Resource,
        snapshot: Snapshot | None = None,
        *,
        scope: str | None = None,
        turn: str | None = None,
        during: tuple[float, float] | None = None,
    ) -> None:
        """Record that the agent was shown a state, by default the present one, outside any guarded call.

        `during` gives the times at which an earlier read began and was answered. If the ledger has since
        learnt something newer, that stands.
        """
        scope = scope or self.scope
        started = ordered_time()
        recorder = Recorder(self.referee, self._ledger(scope), scope, turn)
        recorder.show(resource, snapshot or resource.snapshot(), *(during or (started, ordered_time())))

    def accept(self, resource: Resource, snapshot: Snapshot) -> None:
        """Let a state count as seen that the agent was not shown, since its own command provably brought it about."""
        recorder = Recorder(self.referee, self._ledger(self.scope), self.scope, None)
        recorder.show(resource, snapshot, ordered_time(), ordered_time(), read=False)

    def has_read(self, resource: Resource) -> bool:
        """Whether the agent has been shown content of a thing. To write, copy or run a file is not to read it."""
        return self._ledger(self.scope).get(resource).read

    def written_at(self, resource: Resource) -> float:
        """When the agent last wrote to a thing through a guarded tool. 0 if it never has."""
        return self._ledger(self.scope).get(resource).wrote.at

    def explain(self, resource: Resource, before: Snapshot, now: Snapshot) -> list[Change]:
        """What differs between two states, with only those diffs that the model may get."""
        entry = self._ledger(self.scope).get(resource)
        return verdict.shown_changes(resource, entry, before, now, self.referee, self.scope)

    def absorb(self, resource: Resource, before: Snapshot, after: Snapshot, *, scope: str | None = None) -> None:
        """Record a change that the agent caused in passing, outside any guarded call: its own, but unseen."""
        scope = scope or self.scope
        recorder = Recorder(self.referee, self._ledger(scope), scope, None)
        recorder.write(Depends(resource, "incidental"), before, after, ok=True)

    def shown(self, scope: str | None = None) -> list[str]:
        """The things in a scope's ledger, least recently used first."""
        return self._ledger(scope or self.scope).keys()

    def belief(self, resource: Resource, *, scope: str | None = None, turn: str | None = None) -> View | None:
        """What the agent knew of a thing when it made the calls of `turn`. None if the ledger has nothing."""
        now = ordered_time()
        return self._ledger(scope or self.scope).get(resource).view_for(Moment(now, turn), now)

    def forget(self, resource: Resource, *, scope: str | None = None) -> None:
        """Make one thing count as never read."""
        self._ledger(scope or self.scope).forget(resource)

    def mark_lost(self, resource: Resource, *, scope: str | None = None) -> None:
        """Record that the agent has read a thing, and that nobody knows what it saw. It must then read it again."""
        self._ledger(scope or self.scope).update(resource, LedgerEntry.lose)

    def note_gap(self) -> None:
        """Record that a read went unrecorded, so that a thing with no entry no longer counts as never read."""
        self._ledger(self.scope).mark_incomplete()

    def claim_scope(self, prefix: str) -> tuple[str, Callable[[], None]]:
        """A new scope for a connection, and the function that gives it up."""
        scope = prefix + os.urandom(8).hex()
        if (release := self.referee.store.try_lock("scope:" + quoted(scope))) is None:
            raise Unverifiable("a new scope is locked already", code="busy")
        return scope, release

    def ended_scopes(self, prefix: str) -> list[str]:
        """The latest scopes that were claimed with a prefix and have been given up, or whose process is gone.

        A restarted process cannot tell which of them was its own, so it is held to them all and takes over none.
        """
        store, used = self.referee.store, dict[str, float]()
        for kind in ("ledger/", "reads/"):
            for space, written in store.spaces(kind + quoted(prefix)).items():
                scope = prefix + space.removeprefix(kind + quoted(prefix))
                used[scope] = max(written, used.get(scope, 0))
        ended = []
        for scope in sorted(used, key=used.__getitem__)[-_MOST_PREDECESSORS:]:
            # Others that start now look too. They take turns, so that none takes another's look for a living owner.
            with self.referee.lock(["scopes:" + quoted(prefix)]):
                if release := store.try_lock("scope:" + quoted(scope)):
                    release()
                    ended.append(scope)
        return ended

    def close(self) -> None:
        """Close the store's connections. They open again if the guard is used again."""
        self.referee.store.close()

    def _ledger(self, scope: str) -> Ledger:
        return Ledger(self.referee.store, scope, self.rules.data.get("ledger_size", DEFAULT_SIZE))

    def _running(self, call: Call) -> Running:
        scope = call.scope or self.scope
        name = quoted(call.id) if call.id else _fingerprint([call.tool, call.arguments])
        if isinstance(self.referee, DryRunReferee):
            name = "dry run of " + name  # no approval is bound to this
        return Running(self.referee, self._ledger(scope), scope, call, name, self._gaps)

    def _report_gaps(self, *, must: bool) -> None:
        """Tell a store that is back which ledgers it missed a call of."""
        try:
            for scope in list(self._gaps):
                self._ledger(scope).mark_incomplete()
                self._gaps.discard(scope)
        except Unverifiable:
            if must:
                raise

    def _admit(self, running: Running, call: Call) -> Refusal | None:
        needed = [depends for depends in call.depends if depends.effect != "incidental"]
        self._report_gaps(must=bool(needed))
        if needed and (running._scope, running._name) in self._unbound:
            self._unbound.discard((running._scope, running._name))
            raise Unverifiable("the store was unavailable when approval was asked", code="store_unavailable")
        if names := [*(identity(depends.resource) for depends in needed), *call.locks]:
            running._lease = self.referee.lock(names, _fingerprint(call.arguments))
        if not needed:
            return None
        decided, ledger, bases = Moment(as_ordered(call.arrived), call.turn), running._ledger, []
        for depends in needed:
            entry = ledger.get(depends.resource)
            if call.relatives and not entry.read:
                entry.take_latest(self._ledger(scope).get(depends.resource) for scope in call.relatives())
            if (basis := verdict.Basis(depends, entry, decided, running._name)).needs_a_look:
                bases.append(basis)
            if running._name in entry.bound:  # an approval is good for one attempt
                ledger.unbind(depends.resource, running._name)
        looks = iter(observe_all([(b.depends.resource, b.expected) for b in bases if not b.left_to_the_write]))
        states = [b.expected if b.expected and b.left_to_the_write else next(looks) for b in bases]
        findings: list[verdict.Finding] = []
        blind: list[verdict.Finding] = []
        for basis, state in zip(bases, states, strict=True):
            if isinstance(state, Unverifiable):
                raise state
            running._before[basis.depends.resource.uri] = state
            if finding := basis.judge(state, self.referee, running._scope):
                only_logged = finding.code == "unread" and not self._needs_a_read(basis, state, call)
                (blind if only_logged else findings).append(finding)
            if basis.depends.effect == "delete" and state.exists and "content" not in state.facets:
                findings += islice(self._changes_inside(running, basis.depends.resource, decided), _MOST_INSIDE)
        if findings:
            return verdict.refusal(call.tool, findings)
        if bases:
            uris = [item.depends.resource.uri for item in blind or bases]
            self.referee.note("blind_write" if blind else "pass", scope=running._scope, tool=call.tool, uris=uris)
        return None

    def _needs_a_read(self, basis: verdict.Basis, state: Snapshot, call: Call) -> bool:
        """Whether a write over something that was never read is refused, and not only logged."""
        setting = self.rules.data.get("blind_writes")
        if basis.depends.required or setting:
            return basis.depends.required or setting == "refuse"
        return not call.copied and basis.replaces_content(state)

    def _changes_inside(self, running: Running, folder: Resource, decided: Moment) -> Iterator[verdict.Finding]:
        """What deleting a folder would lose, of the files in it that the agent knows."""
        for name, file in running._ledger.inside(folder).items():
            depends = Depends(file, "use", advice=f"Read all of {label(name)} in the folder that you are deleting")
            basis = verdict.Basis(depends, running._ledger.get(file), decided, running._name)
            state = observe(file, basis.expected)
            if state.exists and (finding := basis.judge(state, self.referee, running._scope)):
                yield finding


def _fingerprint(value: object) -> str:
    with contextlib.suppress(Misuse):
        return digest(canonical(value))
    return digest(repr(value).encode(errors="replace"))
