"""The protocol that makes something guardable, and how the core talks to it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, Protocol

from stateguard.core.errors import Misuse, StateguardError, Unverifiable
from stateguard.core.snapshot import Snapshot
from stateguard.core.system.workers import submit
from stateguard.core.text import label, visible


class Resource(Protocol):
    """Anything whose state can be observed. These members are optional:

    - `identity() -> str`: the thing behind the name, which is what gets locked. The default is `uri`.
    - `resnapshot(previous) -> Snapshot`: observe again, knowing the earlier snapshot.
    - `hold(snapshot, verify)`: a context manager for the handle that `Guard.use` gives out.
      If the handle has an `outcome` afterwards, that is the snapshot of what the block left.
    - `tolerates(now) -> bool`: whether a changed state is acceptable all the same.
    - `verifies_on_write(snapshot) -> bool`: whether the handle's write does the verifying, so that no look is needed.
    - `watch(wake, reverts) -> Watcher`: tells `Guard.watch` when to look again.
    - `is_private() -> bool`: whether it may hold secrets. A model then gets no diff of it, and is not told to read it.
    - `remote = True`: observing waits on another program, so several are observed at once.
    - the class method `from_uri(uri)`, for a class registered under `stateguard.schemes`.
    """

    @property
    def uri(self) -> str:
        """The name of this resource, the same in every process."""

    def snapshot(self) -> Snapshot:
        """Observe the state now. Raise `Unverifiable` if that cannot be done."""


_schemes: dict[str, Any] = {}


def register_scheme(scheme: str, resource_class: type) -> None:
    """Spare the search through entry points, which is slow, for an adapter that is imported already."""
    _schemes[scheme] = resource_class


def rebuild(uri: str) -> Resource | None:
    """The resource that a URI names, if an installed adapter can make one from the URI alone."""
    scheme = uri.partition(":")[0]
    if scheme not in _schemes:
        from importlib.metadata import entry_points

        found = entry_points(group="stateguard.schemes", name=scheme)
        _schemes[scheme] = next((entry.load() for entry in found), None)
    return _schemes[scheme].from_uri(uri) if _schemes[scheme] else None


def require_resource(candidate: object) -> None:
    """Catch the common slip of passing a path or a list."""
    if not (isinstance(getattr(candidate, "uri", None), str) and hasattr(candidate, "snapshot")):
        raise Misuse(f"expected a resource such as File(path) or Value(name, fetch), not {candidate!r}")


def by_uri(resources: Iterable[Resource]) -> dict[str, Resource]:
    """Each resource once. Two that differ must not share a name."""
    found: dict[str, Resource] = {}
    for resource in resources:
        require_resource(resource)
        if found.setdefault(resource.uri, resource) != resource:
            raise Misuse(f"two different resources are both named {label(resource.uri)}")
    return found


def identity(resource: Resource) -> str:
    """The name of the thing itself, shared by all of its aliases."""
    find = getattr(resource, "identity", None)
    return str(find()) if find else resource.uri


def tolerates(resource: Resource, now: Snapshot) -> bool:
    """Whether the resource accepts a change to this state. Raises `Unverifiable` if it cannot tell."""
    return hasattr(resource, "tolerates") and bool(resource.tolerates(now))


def is_private(resource: Resource | None) -> bool:
    """Whether a resource may hold secrets."""
    return resource is not None and hasattr(resource, "is_private") and bool(resource.is_private())


def verifies_on_write(resource: Resource, expected: Snapshot | None) -> bool:
    """Whether verifying can be left to the write of the resource's handle."""
    return bool(expected and hasattr(resource, "verifies_on_write") and resource.verifies_on_write(expected))


def observe(resource: Resource, previous: Snapshot | None = None) -> Snapshot:
    """Take a snapshot. Whatever goes wrong in the resource comes out as a refusal."""
    try:
        again = getattr(resource, "resnapshot", None) if previous else None
        snapshot: Snapshot = again(previous) if again else resource.snapshot()
    except StateguardError:
        raise
    except Exception as error:
        cause = visible(f"{type(error).__name__}: {error}")
        raise Unverifiable(f"cannot observe {label(resource.uri)}: {cause}", uri=resource.uri) from error
    return snapshot


def observe_all(wanted: Sequence[tuple[Resource, Snapshot | None]]) -> list[Snapshot | Unverifiable]:
    """Observe each resource, given its previous snapshot. One that fails does not hide the others."""

    def attempt(pair: tuple[Resource, Snapshot | None]) -> Snapshot | Unverifiable:
        try:
            return observe(*pair)
        except Unverifiable as error:
            return error

    if len(wanted) > 1 and any(getattr(resource, "remote", False) for resource, _ in wanted):
        # The others stay on this thread, to which a sqlite3 connection may be tied.
        futures = [submit(attempt, pair) if getattr(pair[0], "remote", False) else None for pair in wanted]
        return [future.result() if future else attempt(pair) for future, pair in zip(futures, wanted, strict=True)]
    return [attempt(pair) for pair in wanted]
