"""Check now, verify later, and act while the state is held."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from stateguard.core.canonical import canonical
from stateguard.core.errors import Misuse, Refusal, StateChanged, Unverifiable
from stateguard.core.guarding.referee import Mode, Referee, timed
from stateguard.core.guarding.use import Held, Holding, Use, Verify
from stateguard.core.resource import (
    Resource,
    by_uri,
    identity,
    observe,
    observe_all,
    tolerates,
    verifies_on_write,
)
from stateguard.core.snapshot import Snapshot, digest
from stateguard.core.system.audit import Sink
from stateguard.core.system.locking import Lease
from stateguard.core.system.workers import off_loop
from stateguard.core.text import label
from stateguard.core.ticket import Terms, Ticket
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
        self.referee = Referee(store, mode=mode, lock_timeout=lock_timeout, keep_content=keep_content, audit=audit)
        # The watches that refuse reverted changes, each with the id of its ticket.
        self._watches: dict[Watch, str] = {}

    def check(self, *resources: Resource, action: object = None, ttl: float | None = None) -> Ticket:
        """Snapshot the resources. With `action`, the ticket allows one `use`, for that action alone."""
        if not resources:
            raise Misuse("check needs at least one resource")
        if ttl is not None:
            _require_seconds("ttl", ttl)
        unique, issued = by_uri(resources).values(), time.time()
        terms = Terms(os.urandom(16).hex(), self._scope, issued, issued + ttl if ttl else None)
        snapshots = [observe(resource) for resource in unique]
        if action is not None:
            store, bound = self.referee.store, digest(canonical(action))
            terms = terms._replace(action=bound, store=store.id())
            store.put(_UNSPENT, {terms.id: bound.encode()}, ttl or _LONGEST_WAIT)
        ticket = Ticket(terms, snapshots, unique)
        self.referee.keep(self._scope, *snapshots)
        self.referee.note("check", scope=self._scope, ticket=ticket.id, uris=list(ticket.uris))
        return ticket

    @timed()
    def verify(self, ticket: Ticket, *, resources: Iterable[Resource] = ()) -> None:
        """Raise `StateChanged` or `Unverifiable` unless everything is as checked. Spends nothing."""
        self._verify(ticket, _resources_of(ticket, resources))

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

        _require_seconds("interval", interval)
        if on_stale is not None and not callable(on_stale):
            raise Misuse("on_stale must be a function that takes the refusal")
        found = _resources_of(ticket, resources)

        def look() -> Refusal | None:
            _, refusals = self._examine(ticket, found)
            return refusals[0] if refusals else None

        def announce(refusal: Refusal) -> object:
            self.referee.note("stale", scope=ticket.terms.scope, ticket=ticket.id, code=refusal.code)
            return on_stale(refusal) if on_stale else None

        return Watch(ticket, found.values(), look, announce, interval, self._watches if refuse_reverted else None)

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
        self.referee.store.close()

    def _refuse(self, ticket: Ticket, refusal: Refusal) -> None:
        self.referee.refuse(refusal, scope=ticket.terms.scope, ticket=ticket.id)

    def _verify(self, ticket: Ticket, resources: dict[str, Resource], *, held: bool = False) -> dict[str, Snapshot]:
        """Audit the verdict, and raise it if it is a refusal. Returns the snapshots that could be taken."""
        current, refusals = self._examine(ticket, resources, held=held)
        for refusal in refusals:
            self._refuse(ticket, refusal)
        if not refusals:
            self.referee.note("pass", "debug", scope=ticket.terms.scope, ticket=ticket.id)
        return current

    def _examine(
        self, ticket: Ticket, resources: dict[str, Resource], *, held: bool = False
    ) -> tuple[dict[str, Snapshot], list[Refusal]]:
        """The snapshots that could be taken, and every reason to refuse, the most telling first."""
        checked = ticket.snapshots
        wanted = [uri for uri in resources if not (held and verifies_on_write(resources[uri], checked[uri]))]
        found = dict(zip(wanted, observe_all([(resources[uri], checked[uri]) for uri in wanted]), strict=True))
        current = {uri: state for uri, state in found.items() if isinstance(state, Snapshot)}
        refusals: list[Refusal] = [*_flaws(ticket, resources)]
        refusals += [failure for failure in found.values() if isinstance(failure, Unverifiable)]
        changes = []
        for uri, state in current.items():
            try:
                if not checked[uri].matches(state) and not tolerates(resources[uri], state):
                    changes += self.referee.changes(ticket.terms.scope, checked[uri], state)
            except Unverifiable as refusal:
                refusals.append(refusal)
        if changes:
            return current, [StateChanged(changes), *refusals]
        # The watches are asked last, so that a change and its undoing cannot both slip in between.
        watches = [watch for watch, watched in self._watches.copy().items() if watched == ticket.id]
        return current, [*refusals, *filter(None, (watch.past_refusal() for watch in watches))]

    @timed()
    def _hold(self, ticket: Ticket, action: object, given: Iterable[Resource]) -> Holding:
        """Lock, verify, open the handles, and spend the ticket."""
        resources, lease = _resources_of(ticket, given), Lease()
        with ExitStack() as stack:
            try:
                self._require_action(ticket.terms, action)
                lease = self.referee.lock(map(identity, resources.values()))
                stack.callback(lease.release)
            except Unverifiable as refusal:
                self._refuse(ticket, refusal)
            current = self._verify(ticket, resources, held=True)
            # Observe mode goes on without a present snapshot.
            held = [(resource, current.get(uri) or ticket.snapshots[uri]) for uri, resource in resources.items()]
            verify = Verify(self.referee, ticket.terms.scope, ticket.id, held)
            handles = {}
            for resource, snapshot in held:
                if hold := getattr(resource, "hold", None):
                    handles[resource.uri] = stack.enter_context(hold(snapshot, verify))
                elif snapshot.kept:
                    handles[resource.uri] = snapshot.kept[0]
            try:
                self._spend(ticket.terms)
            except Unverifiable as refusal:
                self._refuse(ticket, refusal)
            return Holding(Held(handles), lease, stack.pop_all())

    def _require_action(self, terms: Terms, action: object) -> None:
        if terms.action != (None if action is None else digest(canonical(action))):
            problem = "was issued for another action" if terms.action else "was not issued for any action"
            raise Unverifiable(f"the ticket {problem}", code="wrong_action")
        if terms.action and terms.store != self.referee.store.id():
            raise Unverifiable(
                "the ticket was issued against another store, so its single use cannot be enforced here; "
                "give both guards the same store=",
                code="wrong_store",
            )

    def _spend(self, terms: Terms) -> None:
        if terms.action and not self.referee.store.swap(_UNSPENT, terms.id, terms.action.encode(), None, 0):
            raise Unverifiable("the ticket has been used already", code="spent")


def _require_seconds(name: str, value: object) -> None:
    if not (isinstance(value, int | float) and 0 < value < math.inf):
        raise Misuse(f"{name} must be a positive number of seconds, not {value!r}")


def _resources_of(ticket: Ticket, given: Iterable[Resource]) -> dict[str, Resource]:
    if not isinstance(ticket, Ticket):
        raise Misuse(f"expected a Ticket from check or Ticket.from_json, not {type(ticket).__name__}")
    return ticket.resources(given)


def _flaws(ticket: Ticket, resources: dict[str, Resource]) -> Iterator[Unverifiable]:
    """What is wrong with the ticket itself, whatever the state."""
    if ticket.expires is not None and ticket.expires <= time.time():
        yield Unverifiable("the ticket has expired: check again", code="expired")
    for uri in ticket.snapshots.keys() - resources.keys():
        message = f"{label(uri)} cannot be rebuilt from the ticket: pass it again in resources=[...]"
        yield Unverifiable(message, uri=uri, code="missing_resource")
