"""The ticket format, version 1. Imported only to load one, as it brings in pydantic."""

from typing import Annotated, Any, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

Digest = Annotated[str, Field(pattern=r"^sha256:[0-9a-f]{64}$")]
Seconds = Annotated[float, Field(allow_inf_nan=False)]


class SnapshotData(TypedDict):
    uri: Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9+.-]*:")]
    exists: bool
    facets: dict[str, Digest]
    members: NotRequired[dict[str, dict[str, Digest]]]
    hints: NotRequired[dict[str, Any]]


class TicketData(TypedDict):
    version: int
    id: Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
    scope: str
    issued: Seconds
    expires: NotRequired[Seconds]
    action: NotRequired[Digest]
    store: NotRequired[str]
    snapshots: Annotated[list[SnapshotData], Field(min_length=1)]
