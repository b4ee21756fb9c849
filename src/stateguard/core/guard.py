"""Check now, verify later, and act while the state is held."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

from stateguard.core.audit import Sink
from stateguard.core.canonical import canonical
from stateguard.core.errors import Misuse, StateChanged, Unverifiable
from stateguard.core.locking import Lease
from stateguard.core.referee import Mode, Referee
from stateguard.core.resource import Resource, identity, observe, observe_all, rebuild, require_resource
from stateguard.core.snapshot import Snapshot, digest
from stateguard.core.text import label
from stateguard.core.ticket import Ticket
from stateguard.core.use import Held, Use

# A ticket is unspent while its row is in the store, so a lost or expired row refuses it.
_UNSPENT = "tickets"
_LONGEST_WAIT = 366 * 86400


class Guard:
    """Takes tickets and honours them. One guard can serve many threads and tasks."""

    def __init__(
        self,
        store: str | os.PathLike[str] | None = None,
        *,
        scope: str = "default",
        mode: Mode = "enforce",
        lock_timeout: float = 10.0,
        keep_content: bool = True,
        audit: Sink | None = None,
    ) -> None:
        self._scope = scope
        self._referee = Referee(store, mode=mode, lock_timeout=lock_timeout, keep_content=keep_content, audit=audit)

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

    def verify(self, ticket: Ticket, *, resources: Iterable[Resource] = ()) -> None:
        """Raise `StateChanged` or `Unverifiable` unless everything is as checked. Spends nothing."""
        self._verify(ticket, self._resources(ticket, resources))

    def use(self, ticket: Ticket, *, action: object = None, resources: Iterable[Resource] = ()) -> Use:
        """Lock, verify and give out handles, for `with` or `async with`."""
        return Use(lambda: self._hold(ticket, action, resources))

    async def acheck(self, *resources: Resource, action: object = None, ttl: float | None = None) -> Ticket:
        """`check`, off the event loop."""
        from stateguard.core.workers import off_loop

        return await off_loop(lambda: self.check(*resources, action=action, ttl=ttl))

    async def averify(self, ticket: Ticket, *, resources: Iterable[Resource] = ()) -> None:
        """`verify`, off the event loop."""
        from stateguard.core.workers import off_loop

        await off_loop(lambda: self.verify(ticket, resources=resources))

    def close(self) -> None:
        """Close the store's connections. They open again if the guard is used again."""
        self._referee.store.close()

    def _resources(self, ticket: Ticket, given: Iterable[Resource]) -> dict[str, Resource]:
        if not isinstance(ticket, Ticket):
            raise Misuse(f"expected a Ticket from check or Ticket.from_json, not {type(ticket).__name__}")
        known = ticket._resources
        if not given and len(known) == len(ticket._snapshots):
            return known
        passed = _by_uri(given)
        for uri in ticket._snapshots.keys() - known.keys() - passed.keys():
            if rebuilt := rebuild(uri):
                known[uri] = rebuilt
        return {uri: found for uri in ticket._snapshots if (found := passed.get(uri) or known.get(uri))}

    def _refuse(self, ticket: Ticket, refusal: StateChanged | Unverifiable) -> None:
        self._referee.refuse(refusal, scope=ticket._terms["scope"], ticket=ticket.id)

    def _require_same(self, ticket: Ticket, pairs: Iterable[tuple[Snapshot, Snapshot]]) -> None:
        scope = ticket._terms["scope"]
        if changes := [change for pair in pairs for change in self._referee.changes(scope, *pair)]:
            self._refuse(ticket, StateChanged(changes))

    def _verify(self, ticket: Ticket, resources: dict[str, Resource]) -> dict[str, Snapshot]:
        checked = ticket._snapshots
        current: dict[str, Snapshot] = {}
        differing, failures = [], []
        observed = observe_all([(resource, checked[uri]) for uri, resource in resources.items()])
        for uri, result in zip(resources, observed, strict=True):
            if isinstance(result, Unverifiable):
                failures.append(result)
                continue
            current[uri] = result
            if not checked[uri].matches(result):
                differing.append((checked[uri], result))
        if len(resources) < len(checked):
            for uri in checked.keys() - resources.keys():
                message = f"{label(uri)} cannot be rebuilt from the ticket: pass it again in resources=[...]"
                failures.append(Unverifiable(message, uri=uri, code="missing_resource"))
        if ticket._terms.get("expires", math.inf) <= time.time():
            failures.insert(0, Unverifiable("the ticket has expired: check again", code="expired"))
        if differing:
            self._require_same(ticket, differing)
        for failure in failures:
            self._refuse(ticket, failure)
        if not differing and not failures:
            self._referee.note("pass", "debug", scope=ticket._terms["scope"], ticket=ticket._terms["id"])
        return current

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
            current = self._verify(ticket, resources)

            def verify(before: Snapshot, after: Snapshot) -> None:
                self._require_same(ticket, [(before, after)])

            handles = {}
            for uri, snapshot in current.items():
                if hold := getattr(resources[uri], "hold", None):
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
