"""What a running tool can ask of the guard: the state that was observed for it, a handle, or a pause."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Any

from stateguard import Misuse, Resource
from stateguard.adapter import label, off_loop
from stateguard.tools import Running
from stateguard_adapters.frameworks.check import Check
from stateguard_adapters.frameworks.checked_call import admit, admit_off_loop
from stateguard_adapters.frameworks.checks.resources import ResourceCheck
from stateguard_adapters.frameworks.frame import current_checks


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


class asking:
    """Put `with asking():` or `async with asking():` around a question that a tool asks before it acts.

    The call's locks are released meanwhile. Afterwards it is verified again, and any outside change
    raises a `Refusal`.
    """

    def __enter__(self) -> None:
        self._paused = [check for check in current_checks() if not check.has_ended and check.pause()]

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        admit(self._continuing(kind))
        self._share_locks()

    async def __aenter__(self) -> None:
        await off_loop(self.__enter__)

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        await admit_off_loop(self._continuing(kind))
        self._share_locks()

    def _continuing(self, kind: type[BaseException] | None) -> list[Check]:
        # A tool may catch an error, such as a question that timed out, and go on to act.
        return self._paused if kind is None or issubclass(kind, Exception) else []

    def _share_locks(self) -> None:
        for check in self._paused:
            check.share_locks()


def _declaring(resource: Resource) -> Running | None:
    """The innermost call that declares the resource."""
    if not isinstance(getattr(resource, "uri", None), str):
        raise Misuse(f"expected a resource such as File(path) or Row(database, table, id=7), not {resource!r}")
    calls = [check.running for check in current_checks() if isinstance(check, ResourceCheck) and not check.has_ended]
    return next((running for running in reversed(calls) if running.declares(resource)), None)
