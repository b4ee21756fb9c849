"""What the JSON and TOML editors have in common."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

KeyPath = tuple[str | int, ...]


@dataclass(frozen=True)
class Spelled:
    """A value in the document's own syntax, written exactly so."""

    text: str


class Document(Protocol):
    """A config that is edited in place: whatever an edit does not name keeps its characters."""

    @property
    def text(self) -> str: ...
    def get(self, path: KeyPath, default: Any = None) -> Any: ...
    def keys(self, path: KeyPath) -> list[str]: ...
    def spelled(self, path: KeyPath) -> Spelled: ...
    def set(self, path: KeyPath, value: object) -> None: ...
    def insert(self, path: KeyPath, value: object) -> None: ...
    def remove(self, path: KeyPath) -> None: ...
    def rename(self, path: KeyPath, key: str) -> None: ...
    def checkpoint(self, path: KeyPath) -> Callable[[], None]: ...


def dotted(path: KeyPath) -> str:
    """A path as messages give it."""
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return "".join(steps).removeprefix(".") or "the top level"
