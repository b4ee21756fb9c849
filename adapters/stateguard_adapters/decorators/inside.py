"""Reach, from inside a declared tool, the state that the guard has just observed for it."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Any

from stateguard import Misuse, Resource
from stateguard.adapter import label, off_loop
from stateguard.tools import Running
from stateguard_adapters.frameworks.frame import current


def observed(resource: Resource) -> Any:
    """Inside a tool, the content of a resource as the guard observed it for this call.

    A read that returns this shows exactly what is recorded, and fetches nothing a second time.
    """
    running = _declaring(resource)
    return running.observed(resource) if running else next(iter(resource.snapshot().kept), None)


class holding:
    """Inside a tool, `with holding(resource) as handle:` gives the handle of a resource that the tool depends on.

    A write through it is refused if the resource changed after the call was verified. It also works with `async with`.
    """

    def __init__(self, resource: Resource) -> None:
        running = _declaring(resource)
        if running is None:
            raise Misuse(f"holding needs a tool that is declared with @depends on {label(resource.uri)}")
        self._held: AbstractContextManager[Any] = running.hold(resource)

    def __enter__(self) -> Any:
        return self._held.__enter__()

    def __exit__(self, *error: Any) -> None:
        self._held.__exit__(*error)

    async def __aenter__(self) -> Any:
        return await off_loop(self.__enter__, undo=lambda _: self.__exit__(None, None, None))

    async def __aexit__(self, *error: Any) -> None:
        await off_loop(lambda: self.__exit__(*error))


def _declaring(resource: Resource) -> Running | None:
    """The innermost call that declares the resource."""
    if not isinstance(getattr(resource, "uri", None), str):
        raise Misuse(f"expected a resource such as File(path) or Row(database, table, id=7), not {resource!r}")
    frame = current()
    calls = frame.guarded.chain() if frame and frame.guarded else []
    return next((call.running for call in reversed(calls) if call.running.declares(resource)), None)
