"""A ticket: what was checked, and optionally the one action that it allows."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from stateguard.core.errors import Misuse
from stateguard.core.resource import Resource, by_uri, rebuild, require_resource
from stateguard.core.snapshot import Snapshot
from stateguard.core.text import label

VERSION = 1


class Terms(NamedTuple):
    """What a ticket says besides its snapshots. Times are seconds since the epoch."""

    id: str
    scope: str
    issued: float
    expires: float | None = None
    #: The digest of the one action that the ticket allows, and the id of the store that knows whether it is spent.
    action: str | None = None
    store: str | None = None


class Ticket:
    """Made by `Guard.check`. Its JSON holds digests and no content, so it can wait in a queue or a file."""

    def __init__(self, terms: Terms, snapshots: Iterable[Snapshot], resources: Iterable[Resource] = ()) -> None:
        self.terms = terms
        self.snapshots = {snapshot.uri: snapshot for snapshot in snapshots}
        self._resources = by_uri(resources)

    @property
    def id(self) -> str:
        """A random name, which the audit events of this ticket carry."""
        return self.terms.id

    @property
    def uris(self) -> tuple[str, ...]:
        """What was checked."""
        return tuple(self.snapshots)

    @property
    def expires(self) -> float | None:
        """When the ticket stops being valid, in seconds since the epoch."""
        return self.terms.expires

    def resources(self, given: Iterable[Resource] = ()) -> dict[str, Resource]:
        """Its resources by URI: those given, those that it was checked with, and those that a URI can rebuild."""
        if not isinstance(given, Iterable):
            raise Misuse(f"resources must be a list, as in resources=[{given!r}]")
        if not given and len(self._resources) == len(self.snapshots):
            return self._resources
        known, passed = self._resources, by_uri(given)
        for uri in self.snapshots.keys() - known.keys() - passed.keys():
            if rebuilt := rebuild(uri):
                known[uri] = rebuilt
        return {uri: found for uri in self.snapshots if (found := passed.get(uri) or known.get(uri))}

    def __repr__(self) -> str:
        return f"<Ticket {self.id} for {', '.join(map(label, self.snapshots))}>"

    def __getitem__(self, resource: Resource) -> Any:
        """The very content that was hashed. Only the process that checked has it."""
        require_resource(resource)
        snapshot = self.snapshots.get(resource.uri)
        if snapshot is None:
            raise Misuse(f"{label(resource.uri)} is not part of this ticket")
        if snapshot.kept:
            return snapshot.kept[0]
        if not snapshot.exists:
            raise Misuse(f"{label(resource.uri)} did not exist when it was checked")
        raise Misuse(
            f"this ticket does not hold the content of {label(resource.uri)}: it was loaded from JSON, or "
            "the content is too large or not a single file; read it through the handle from guard.use(ticket)"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Ticket.from_json, (self.to_json(),)

    def to_json(self) -> str:
        """The ticket as one line of JSON."""
        snapshots = [snapshot.to_data() for snapshot in self.snapshots.values()]
        terms = {name: value for name, value in self.terms._asdict().items() if value is not None}
        return json.dumps({"version": VERSION, **terms, "snapshots": snapshots})

    @classmethod
    def from_json(cls, text: str | bytes, *, source: str = "ticket") -> Ticket:
        """Load a ticket. `source` names it in the `Misuse` raised for a damaged or newer one."""
        from stateguard.core.system.home import decode_text
        from stateguard.core.ticket_schema import TicketData
        from stateguard.core.validation import parse_json, require_version, validate

        if not isinstance(text, str | bytes):
            raise Misuse(f"{source}: expected JSON text, not {type(text).__name__}")
        data = parse_json(decode_text(text, source) if isinstance(text, bytes) else text.lstrip("\ufeff"), source)
        require_version(data, VERSION, source)
        validate(TicketData, data, source)
        del data["version"]
        snapshots = [Snapshot.from_data(item) for item in data.pop("snapshots")]
        if len({snapshot.uri for snapshot in snapshots}) < len(snapshots):
            raise Misuse(f"{source}: a URI stands twice")
        if ("action" in data) != ("store" in data):
            raise Misuse(f"{source}: 'action' and 'store' must come together")
        return cls(Terms(**data), snapshots)
