"""The guard of tool calls: the stages of a call, and what an integration may ask of the ledger."""

from __future__ import annotations

import contextlib
import copy
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from stateguard import limits
from stateguard.core.compare import Change
from stateguard.core.errors import Refusal, StateChanged, Unverifiable
from stateguard.core.guarding.referee import DryRunReferee, Mode, Referee, timed
from stateguard.core.refusal import unverified
from stateguard.core.resource import Resource, identity
from stateguard.core.snapshot import Snapshot
from stateguard.core.system.audit import AuditLog, Sink
from stateguard.core.system.clock import ordered_time
from stateguard.core.system.locking import Lease
from stateguard.core.system.workers import off_loop
from stateguard.core.text import quoted
from stateguard.rules import Rules
from stateguard.stores import default_store_url, open_store
from stateguard.tools.calls import Call, Depends, fingerprint
from stateguard.tools.entry import LedgerEntry, Moment, View
from stateguard.tools.expecting import expect, observe
from stateguard.tools.ledger import Ledger
from stateguard.tools.plan import plan
from stateguard.tools.recorder import Recorder
from stateguard.tools.refusing import latest_expectation, refusal, shown_changes
from stateguard.tools.running import Run, Running, look
from stateguard.tools.verdict import Expectation, Verdict, judge

_MOST_ENDED_SCOPES = 256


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
        settings, opened = self.rules.data, open_store(store or default_store_url())
        self.referee = Referee(
            opened,
            mode=mode or settings.get("mode", "enforce"),
            lock_timeout=settings.get("lock_timeout", 10.0),
            keep_content=settings.get("keep_content", True),
            audit=audit or AuditLog(store=opened),
        )

    def run(self, call: Call) -> Run:
        """Guard the body of a `with` or `async with`. Raises a `Refusal` whose text is meant for the model."""
        return Run(partial(self.begin, call))

    @timed()
    def begin(self, call: Call) -> Running:
        """Lock and verify. The caller runs the tool, and then ends the `Running` from any thread.

        The stages are: plan, lock, expect, observe, judge and announce. `Running.finish` then records and unlocks.
        """
        ledger, lease = self._ledger(call.scope), Lease()
        ledger.report_gaps()
        before: dict[str, Snapshot] = {}
        with contextlib.ExitStack() as on_failure:
            try:
                call = self.plan(call)
                lease = self._lock(call)
                on_failure.callback(lease.release)
                expectations = expect(call, ledger, uses_approval=not isinstance(self.referee, DryRunReferee))
                states = observe(expectations)
                before = _by_uri(expectations, states)
                recall = partial(self.referee.recall, ledger.scope)
                verdict = judge(call, expectations, states, recall, self.rules.data.get("blind_writes"))
            except Unverifiable as cause:
                self.referee.refuse(unverified(call.tool, cause), scope=ledger.scope, tool=call.tool)
            else:
                self._announce(verdict, call.tool, ledger.scope, list(before))
            # The call goes ahead. Recording it needs the state from before of all else that it shows or touches.
            started = ordered_time()
            before |= look((resource for resource in call.unverified if resource.uri not in before), {})
            on_failure.pop_all()
        return Running(self.referee, ledger, call, lease, before, started)

    def plan(self, call: Call) -> Call:
        """The call, with the files that its rule shows and depends on."""
        return plan(self.rules, call)

    def _lock(self, call: Call) -> Lease:
        names = [*(identity(depends.resource) for depends in call.verified), *call.locks]
        return self.referee.lock(names, fingerprint(call.arguments)) if names else Lease()

    def _announce(self, verdict: Verdict, tool: str, scope: str, verified: list[str]) -> None:
        """Audit a verdict, and raise it if it is a refusal. In observe mode, return instead."""
        if verdict.findings:
            self.referee.refuse(refusal(tool, verdict.findings, self.referee, scope), scope=scope, tool=tool)
        elif verdict.blind_writes:
            self.referee.note("blind_write", scope=scope, tool=tool, uris=list(verdict.blind_writes))
        elif verified:
            self.referee.note("pass", scope=scope, tool=tool, uris=verified)

    def resume(self, call: Call) -> Running | None:
        """Take up a call that was suspended, perhaps by another process. None if there is none."""
        return Running.resume(self.referee, self._ledger(call.scope), self.plan(call))

    def bind(self, call: Call) -> None:
        """Tie a call to the present state, as approval is asked for it. No lock is held while the person decides.

        When it runs, any outside change since now refuses it, even one that the agent has read.
        """
        try:
            resources = [depends.resource for depends in self.plan(call).verified]
        except Unverifiable:
            return  # it is refused when it runs, unless the approver corrects it
        with contextlib.ExitStack() as stack:
            # Under the locks if it can be, or a half-done write of its own would look like an outside change.
            with contextlib.suppress(Unverifiable):
                stack.callback(self.referee.lock(map(identity, resources)).release)
            self._recorder(call.scope).bind(call, resources, look(resources, {}))

    async def abind(self, call: Call) -> None:
        """`bind`, off the event loop."""
        await off_loop(partial(self.bind, call))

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
        except Refusal as error:
            if isinstance(error, StateChanged) or error.code in ("unread", "forgotten"):
                referee.publish()
                raise

    def with_rules(self, rules: Rules) -> ToolGuard:
        """A guard on the same store that has these rules instead."""
        guard = copy.copy(self)
        guard.rules = rules
        return guard

    def with_presets(self, *presets: Rules) -> ToolGuard:
        """A guard on the same store that falls back on these rules."""
        return self.with_rules(self.rules.then(*presets))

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
        started = ordered_time()
        state = snapshot or resource.snapshot()
        self._recorder(scope, turn).show(resource, state, *(during or (started, ordered_time())))

    def accept(self, resource: Resource, snapshot: Snapshot) -> None:
        """Let a state count as seen that the agent was not shown, since its own command provably brought it about."""
        now = ordered_time()
        self._recorder().show(resource, snapshot, now, now, read=False)

    def has_read(self, resource: Resource) -> bool:
        """Whether the agent has been shown content of a thing. To write, copy or run a file is not to read it."""
        return self._ledger().get(resource).read

    def has_read_only_part(self, resource: Resource) -> bool:
        """Whether the agent's reads of a file have never added up to all of its lines."""
        return self._ledger().get(resource).partial

    def written_at(self, resource: Resource) -> float:
        """When the agent last wrote to a thing through a guarded tool. 0 if it never has."""
        return self._ledger().get(resource).wrote.at

    def explain(self, resource: Resource, before: Snapshot, now: Snapshot) -> list[Change]:
        """What differs between two states, with only those diffs that the model may get."""
        expectation = latest_expectation(Depends(resource), self._ledger())
        return shown_changes(expectation, before, now, self.referee, self.scope)

    def absorb(self, resource: Resource, before: Snapshot, after: Snapshot, *, scope: str | None = None) -> None:
        """Record a change that the agent caused in passing, outside any guarded call: its own, but unseen."""
        self._recorder(scope).write(Depends(resource, "incidental"), before, after, ok=True)

    def shown(self, scope: str | None = None) -> list[str]:
        """The things in a scope's ledger, least recently used first."""
        return self._ledger(scope).keys()

    def belief(self, resource: Resource, *, scope: str | None = None, turn: str | None = None) -> View | None:
        """What the agent knew of a thing when it made the calls of `turn`. None if the ledger has nothing."""
        now = ordered_time()
        return self._ledger(scope).get(resource).view_for(Moment(now, turn), now)

    def forget(self, resource: Resource, *, scope: str | None = None) -> None:
        """Make one thing count as never read."""
        self._ledger(scope).forget(resource)

    def mark_lost(self, resource: Resource, *, scope: str | None = None) -> None:
        """Record that the agent has read a thing, and that nobody knows what it saw. It must then read it again."""
        self._ledger(scope).update(resource, LedgerEntry.lose)

    def note_gap(self) -> None:
        """Record that a read went unrecorded, so that a thing with no entry no longer counts as never read.

        If the store is unavailable, it learns of this later. Raises `Unverifiable` if no note can be left for that.
        """
        try:
            self._ledger().mark_incomplete()
        except Unverifiable:
            if not self.referee.gaps.add(self.scope):
                raise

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
        for scope in sorted(used, key=used.__getitem__)[-_MOST_ENDED_SCOPES:]:
            # Others that start now look too. They take turns, so that none takes another's look for a living owner.
            with self.referee.lock(["scopes:" + quoted(prefix)]):
                if release := store.try_lock("scope:" + quoted(scope)):
                    release()
                    ended.append(scope)
        return ended

    def close(self) -> None:
        """Close the store's connections. They open again if the guard is used again."""
        self.referee.store.close()

    def _ledger(self, scope: str | None = None) -> Ledger:
        size = self.rules.data.get("ledger_size", limits.LEDGER_ENTRIES)
        return Ledger(self.referee.store, scope or self.scope, size, self.referee.gaps)

    def _recorder(self, scope: str | None = None, turn: str | None = None) -> Recorder:
        return Recorder(self.referee, self._ledger(scope), turn)


def _by_uri(expectations: Sequence[Expectation], states: Sequence[Snapshot | Unverifiable]) -> dict[str, Snapshot]:
    """The states of the things that the call names, as far as they could be observed."""
    return {
        expectation.depends.resource.uri: state
        for expectation, state in zip(expectations, states, strict=True)
        if isinstance(state, Snapshot) and not expectation.in_deleted_folder
    }
