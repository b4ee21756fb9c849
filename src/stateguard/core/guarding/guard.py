"""Check now, verify later, and act while the state is held."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from stateguard.core.canonical import canonical
from stateguard.core.errors import Misuse, Refusal, StateChanged, Unverifiable
from stateguard.core.guarding.referee import Mode, Referee, timed
from stateguard.core.guarding.use import Held, Use, Verify
from stateguard.core.resource import (
    Resource,
    identity,
    observe,
    observe_all,
    rebuild,
    require_resource,
    tolerates,
    verifies_on_write,
)
from stateguard.core.snapshot import Snapshot, digest
from stateguard.core.system.audit import Sink
from stateguard.core.system.locking import Lease
from stateguard.core.system.workers import off_loop
from stateguard.core.text import label
from stateguard.core.ticket import Ticket
from stateguard.stores import Store

if TYPE_CHECKING:
    from stateguard.core.guarding.watch import Watch

# A ticket is unspent while its row is in the store, so a lost or expired row refuses it.
_UNSPENT = "tickets"
_LONGEST_WAIT = 366 * 86400


class Guard:
    """Takes tickets and honours them. One guard can serve many threads and tasks."""

    def __init__(
        self,
        store: str | os.PathLike[str] | Store | None = None,
        *,
        scope: str = "default",
        mode: Mode = "enforce",
        lock_timeout: float = 10.0,
        keep_content: bool = True,
        audit: Sink | None = None,
    ) -> None:
        if not isinstance(scope, str):
            raise Misuse(f"scope must be a text, not {scope!r}")
        self._scope = scope
        self._referee = Referee(store, mode=mode, lock_timeout=lock_timeout, keep_content=keep_content, audit=audit)
        # The watches that refuse reverted changes, each with the id of its ticket.
        self._watches: dict[Watch, str] = {}

    def check(self, *resources: Resource, action: object = None, ttl: float | None = None) -> Ticket:
        """Snapshot the resources. With `action`, the ticket allows one `use`, for that action alone."""
        if not resources:
            raise Misuse("check needs at least one resource")
        if ttl is not None and not (isinstance(ttl, int | float) and 0 < ttl < math.inf):
            raise Misuse(f"ttl must be a positive number of seconds, not {ttl!r}")
        by_uri = _by_uri(resources)
        terms: dict[str, Any] = {"id": os.urandom(16).hex(), "scope": self._scope, "issued": time.time()}
        snapshots = [observe(resource) for resource in by_uri.values()]
        if ttl is not None:
            terms["expires"] = terms["issued"] + ttl
        if action is not None:
            store = self._referee.store
            terms |= {"action": digest(canonical(action)), "store": store.id()}
            store.put(_UNSPENT, {terms["id"]: terms["action"].encode()}, ttl or _LONGEST_WAIT)
        self._referee.keep(self._scope, *snapshots)
        self._referee.note("check", scope=self._scope, ticket=terms["id"], uris=list(by_uri))
        return Ticket(snapshots, terms, by_uri)

    @timed()
    def verify(self, ticket: Ticket, *, resources: Iterable[Resource] = ()) -> None:
        """Raise `StateChanged` or `Unverifiable` unless everything is as checked. Spends nothing."""
        self._verify(ticket, self._resources(ticket, resources))

    def use(self, ticket: Ticket, *, action: object = None, resources: Iterable[Resource] = ()) -> Use:
        """Lock, verify and give out handles, for `with` or `async with`."""
        return Use(lambda: self._hold(ticket, action, resources))

    def watch(
        self,
        ticket: Ticket,
        on_stale: Callable[[Refusal], object] | None = None,
        *,
        refuse_reverted: bool = False,
        interval: float = 1.0,
        resources: Iterable[Resource] = (),
    ) -> Watch:
        """Start watching a ticket. `on_stale` is called once, from another thread, if it goes stale.

        With `refuse_reverted`, this guard refuses the ticket after any write, even one that was undone.
        Everything is also looked at every `interval` seconds, which is all that a `Value` gets.
        """
        from stateguard.core.guarding.watch import Watch

        if not (isinstance(interval, int | float) and 0 < interval < math.inf):
            raise Misuse(f"interval must be a positive number of seconds, not {interval!r}")
        if on_stale is not None and not callable(on_stale):
            raise Misuse("on_stale must be a function that takes the refusal")
        found = self._resources(ticket, resources)

        def announce(refusal: Refusal) -> object:
            self._referee.note("stale", scope=ticket._terms["scope"], ticket=ticket.id, code=refusal.code)
            return on_stale(refusal) if on_stale else None

        watch = Watch(refuse_reverted, self._forget_if_clean)
        with ExitStack() as stack:
            stack.callback(watch.close)
            for resource in found.values():
                watch._attach(resource)
            if refuse_reverted:
                self._watches[watch] = ticket.id
            watch._start(lambda: next(iter(self._examine(ticket, found)[1]), None), announce, interval, ticket.expires)
            stack.pop_all()
        return watch

    async def acheck(self, *resources: Resource, action: object = None, ttl: float | None = None) -> Ticket:
        """`check`, off the event loop."""
        return await off_loop(lambda: self.check(*resources, action=action, ttl=ttl))

    async def averify(self, ticket: Ticket, *, resources: Iterable[Resource] = ()) -> None:
        """`verify`, off the event loop."""
        await off_loop(lambda: self.verify(ticket, resources=resources))

    async def awatch(
        self,
        ticket: Ticket,
        on_stale: Callable[[Refusal], object] | None = None,
        *,
        refuse_reverted: bool = False,
        interval: float = 1.0,
        resources: Iterable[Resource] = (),
    ) -> Watch:
        """`watch`, started off the event loop. An async `on_stale` runs on that loop."""
        options: dict[str, Any] = {"refuse_reverted": refuse_reverted, "interval": interval, "resources": resources}
        return await off_loop(lambda: self.watch(ticket, on_stale, **options), undo=lambda watch: watch.close())

    def close(self) -> None:
        """Close the store's connections. They open again if the guard is used again."""
        self._referee.store.close()

    def _resources(self, ticket: Ticket, given: Iterable[Resource]) -> dict[str, Resource]:
        if not isinstance(ticket, Ticket):
            raise Misuse(f"expected a Ticket from check or Ticket.from_json, not {type(ticket).__name__}")
        if not isinstance(given, Iterable):
            raise Misuse(f"resources must be a list, as in resources=[{given!r}]")
        known = ticket._resources
        if not given and len(known) == len(ticket._snapshots):
            return known
        passed = _by_uri(given)
        for uri in ticket._snapshots.keys() - known.keys() - passed.keys():
            if rebuilt := rebuild(uri):
                known[uri] = rebuilt
        return {uri: found for uri in ticket._snapshots if (found := passed.get(uri) or known.get(uri))}

    def _forget_if_clean(self, watch: Watch) -> None:
        if watch._history() is None:
            self._watches.pop(watch, None)

    def _refuse(self, ticket: Ticket, refusal: Refusal) -> None:
        self._referee.refuse(refusal, scope=ticket._terms["scope"], ticket=ticket.id)

    def _verify(self, ticket: Ticket, resources: dict[str, Resource], *, held: bool = False) -> dict[str, Snapshot]:
        current, refusals = self._examine(ticket, resources, held=held)
        for refusal in refusals:
            self._refuse(ticket, refusal)
        if not refusals:
            self._referee.note("pass", "debug", scope=ticket._terms["scope"], ticket=ticket._terms["id"])
        return current

    def _examine(
        self, ticket: Ticket, resources: dict[str, Resource], *, held: bool = False
    ) -> tuple[dict[str, Snapshot], list[Refusal]]:
        """The snapshots that could be taken, and every reason to refuse, the most telling first."""
        checked = ticket._snapshots
        current: dict[str, Snapshot] = {}
        refusals: list[Refusal] = []
        changes = []
        wanted = [uri for uri in resources if not (held and verifies_on_write(resources[uri], checked[uri]))]
        observed = observe_all([(resources[uri], checked[uri]) for uri in wanted])
        for uri, result in zip(wanted, observed, strict=True):
            if isinstance(result, Unverifiable):
                refusals.append(result)
                continue
            current[uri] = result
            try:
                if not checked[uri].matches(result) and not tolerates(resources[uri], result):
                    changes += self._referee.changes(ticket._terms["scope"], checked[uri], result)
            except Unverifiable as refusal:
                refusals.append(refusal)
        if len(resources) < len(checked):
            for uri in checked.keys() - resources.keys():
                message = f"{label(uri)} cannot be rebuilt from the ticket: pass it again in resources=[...]"
                refusals.append(Unverifiable(message, uri=uri, code="missing_resource"))
        if ticket._terms.get("expires", math.inf) <= time.time():
            refusals.insert(0, Unverifiable("the ticket has expired: check again", code="expired"))
        if changes:
            refusals.insert(0, StateChanged(changes))
        elif self._watches:  # asked last, so that a change and its undoing cannot both slip in between
            watching = [watch for watch, watched in self._watches.copy().items() if watched == ticket.id]
            refusals += filter(None, (watch._history() for watch in watching))
        return current, refusals

    @timed()
    def _hold(self, ticket: Ticket, action: object, given: Iterable[Resource]) -> tuple[Held, Lease, ExitStack]:
        resources = self._resources(ticket, given)
        lease = Lease()
        with ExitStack() as stack:
            try:
                self._require_action(ticket, action)
                lease = self._referee.lock(map(identity, resources.values()))
                stack.callback(lease.release)
            except Unverifiable as refusal:
                self._refuse(ticket, refusal)
            current = self._verify(ticket, resources, held=True)
            # Observe mode goes on without a present snapshot.
            held = [(resource, current.get(uri) or ticket._snapshots[uri]) for uri, resource in resources.items()]
            verify = Verify(self._referee, ticket._terms["scope"], ticket.id, held)
            handles = {}
            for uri, (resource, snapshot) in zip(resources, held, strict=True):
                if hold := getattr(resource, "hold", None):
                    handles[uri] = stack.enter_context(hold(snapshot, verify))
                elif snapshot.kept:
                    handles[uri] = snapshot.kept[0]
            try:
                self._spend(ticket)
            except Unverifiable as refusal:
                self._refuse(ticket, refusal)
            return Held(handles), lease, stack.pop_all()

    def _require_action(self, ticket: Ticket, action: object) -> None:
        bound = ticket._terms.get("action")
        if bound != (None if action is None else digest(canonical(action))):
            problem = "was issued for another action" if bound else "was not issued for any action"
            raise Unverifiable(f"the ticket {problem}", code="wrong_action")
        if bound and ticket._terms["store"] != self._referee.store.id():
            raise Unverifiable(
                "the ticket was issued against another store, so its single use cannot be enforced here; "
                "give both guards the same store=",
                code="wrong_store",
            )

    def _spend(self, ticket: Ticket) -> None:
        bound = ticket._terms.get("action")
        if bound and not self._referee.store.swap(_UNSPENT, ticket.id, bound.encode(), None, 0):
            raise Unverifiable("the ticket has been used already", code="spent")


def _by_uri(resources: Iterable[Resource]) -> dict[str, Resource]:
    found: dict[str, Resource] = {}
    for resource in resources:
        require_resource(resource)
        if found.setdefault(resource.uri, resource) != resource:
            raise Misuse(f"two different resources are both named {label(resource.uri)}")
    return found
