"""What a resource looked like at one moment."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any


def digest(data: bytes) -> str:
    """Hash bytes. The result names its algorithm, so that a later format can use another."""
    return "sha256:" + sha256(data).hexdigest()


@dataclass(frozen=True, slots=True)
class Snapshot:
    """A URI and its named facets, each a digest. `exists`, `facets` and `members` alone decide equality.

    Two facet names carry a meaning: `content` is the body of a text that tools read in parts and edit,
    and `target` is where the name leads.
    """

    uri: str
    facets: Mapping[str, str]
    exists: bool = True
    #: The bytes behind a facet's digest, where they are at hand. Diffs are made from them.
    texts: Mapping[str, bytes] = field(default_factory=dict, repr=False, compare=False)
    #: What `ticket[resource]` returns: one item, or none if it was not kept.
    kept: tuple[object, ...] = field(default=(), repr=False, compare=False)
    #: The facets of each part of a collection, by the part's URI.
    members: Mapping[str, Mapping[str, str]] = field(default_factory=dict, repr=False)
    #: JSON that the resource wants back with this snapshot. It travels in tickets, so it holds no content.
    hints: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def of(cls, uri: str, texts: Mapping[str, bytes], *, exists: bool = True) -> Snapshot:
        """Make a snapshot with one facet for each named piece of bytes."""
        return cls(uri, {name: digest(text) for name, text in texts.items()}, exists, texts)

    def matches(self, other: Snapshot) -> bool:
        """Whether both show the same state, under whatever names they were taken."""
        return (
            self.facets == other.facets
            and self.exists == other.exists
            and (self.members is other.members or self.members == other.members)
        )

    def texts_by_digest(self) -> dict[str, bytes]:
        """The bytes that are at hand, each under its digest."""
        return {self.facets.get(name) or digest(text): text for name, text in self.texts.items()}

    def to_data(self) -> dict[str, Any]:
        """The stored form: digests, never content."""
        data: dict[str, Any] = {"uri": self.uri, "exists": self.exists, "facets": dict(self.facets)}
        if self.members:
            data["members"] = {uri: dict(facets) for uri, facets in self.members.items()}
        if self.hints:
            data["hints"] = dict(self.hints)
        return data

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> Snapshot:
        """Rebuild a snapshot from `to_data`."""
        members, hints = data.get("members", {}), data.get("hints", {})
        return cls(data["uri"], data["facets"], data["exists"], members=members, hints=hints)
