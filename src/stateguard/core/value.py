"""Any value that a function can fetch, as a resource."""

from __future__ import annotations

import copy
from collections.abc import Awaitable, Callable
from typing import Any

from stateguard.core.canonical import canonical
from stateguard.core.errors import Misuse, Unverifiable
from stateguard.core.orm import as_data
from stateguard.core.snapshot import Snapshot, digest
from stateguard.core.system.workers import on_loop
from stateguard.core.text import label, quoted, visible

Condition = Callable[[Any], object]


class Value:
    """A price, a row, a flag: whatever `fetch` returns, with None for one that does not exist.

    With `holds`, a change is accepted as long as that function returns true for the new value.
    Both functions may be async under the async twins.
    """

    def __init__(self, name: str, fetch: Callable[[], object], *, holds: Condition | None = None) -> None:
        if not isinstance(name, str) or not name or not callable(fetch):
            raise Misuse("Value takes a name, and a function that fetches the current value")
        if holds is not None and not callable(holds):
            raise Misuse(f"holds must be a function of the value, as in holds=lambda stock: stock >= 2, not {holds!r}")
        self.name = name
        self.uri = "value:" + quoted(name)
        self._fetch = fetch
        self._holds = holds

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    def as_long_as(self, holds: Condition) -> Value:
        """The same value, with this condition in place of its own."""
        twin = copy.copy(self)
        twin._holds = holds
        return twin

    def snapshot(self) -> Snapshot:
        """Fetch and hash the value."""
        return self._snapshot_of(_awaited(self._fetch()))

    def tolerates(self, now: Snapshot) -> bool:
        """Whether the condition accepts this changed state. It never accepts that the value is gone."""
        if self._holds is None or not now.exists or not now.kept:
            return False
        try:
            answer = _awaited(self._holds(now.kept[0]))
            if answer not in (True, False):
                raise TypeError(f"it returned {type(answer).__name__}, not true or false")
        except Exception as error:
            cause = visible(f"{type(error).__name__}: {error}")
            message = f"{label(self.uri)} has changed, and its condition cannot be evaluated: {cause}"
            raise Unverifiable(message, uri=self.uri) from error
        return bool(answer)

    def _snapshot_of(self, value: object) -> Snapshot:
        value = as_data(value)
        try:
            value = copy.deepcopy(value)  # or the caller's later changes would show in the ticket
        except TypeError:
            value = dict(value) if hasattr(value, "keys") else value
        name, text = ("bytes", value) if isinstance(value, bytes) else ("value", canonical(value))
        return Snapshot(self.uri, {name: digest(text)}, value is not None, texts={name: text}, kept=(value,))


def _awaited(result: object) -> object:
    if isinstance(result, Awaitable):
        return on_loop(result)
    return result
