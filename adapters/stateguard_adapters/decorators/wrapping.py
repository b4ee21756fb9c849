"""Wrap a decorated function, so that each call of it is checked."""

from __future__ import annotations

import functools
import inspect
import os
import warnings
from collections.abc import Callable
from typing import Any

from stateguard import Misuse
from stateguard.adapter import visible
from stateguard.tools import Call, Depends, ToolGuard
from stateguard_adapters.decorators.conversations import follow_smolagents, frame_of_caller
from stateguard_adapters.frameworks.check import Outcome
from stateguard_adapters.frameworks.checked_call import CheckedCall
from stateguard_adapters.frameworks.checks.failures import reads_as_failure
from stateguard_adapters.frameworks.checks.resources import ResourceCheck, RuleCheck, call_in, without_rules
from stateguard_adapters.frameworks.functions.declarations import ATTRIBUTE, Declared
from stateguard_adapters.fs import File


def wrap(declared: Declared) -> Callable[..., Any]:
    """The function that takes the place of a declared one."""
    function = declared.function
    follow_smolagents()

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        # It takes no place in its turn's line: this may be the thread of an earlier call's event loop.
        return _checked(declared, args, kwargs, in_line=False).run(lambda: function(*args, **kwargs))

    @functools.wraps(function)
    async def async_wrapper(*args: Any, **kwargs: Any) -> Any:
        return await _checked(declared, args, kwargs, in_line=True).arun(lambda: function(*args, **kwargs))

    chosen = async_wrapper if inspect.iscoroutinefunction(function) else wrapper
    setattr(chosen, ATTRIBUTE, declared)
    return chosen


def _checked(declared: Declared, args: tuple[Any, ...], kwargs: dict[str, Any], *, in_line: bool) -> CheckedCall:
    """One call, without what the calls around it have verified already."""
    frame = frame_of_caller()
    enclosing = [check for check in frame.checks if isinstance(check, ResourceCheck)]
    running = [check for check in enclosing if not check.has_ended]
    if any(isinstance(check, RuleCheck) for check in running):  # its rule describes all that the call does
        return CheckedCall(frame, [])
    bound = declared.signature.bind(*args, **kwargs)
    given = {name: value for name, value in bound.arguments.items() if isinstance(value, str | int | float | list)}
    bound.apply_defaults()
    verified = [depends for check in running for depends in check.call.depends]
    call = call_in(
        frame,
        frame.tool or declared.function.__name__,
        given,
        id=frame.id or os.urandom(8).hex(),
        # What a helper reads for another tool goes to that tool, not to the model.
        shows=[] if enclosing else declared.shown(bound.arguments),
        depends=[needed for needed in declared.dependencies(bound.arguments) if not _is_covered(needed, verified)],
    )
    check = _DeclaredCheck(without_rules(frame.guard), call, declared)
    return CheckedCall(frame, [check], check.touches if in_line and not enclosing else ())


def _is_covered(needed: Depends, verified: list[Depends]) -> bool:
    """A helper's write to what the tool only uses must still be recorded."""
    same = (outer for outer in verified if outer.resource.uri == needed.resource.uri)
    return any(needed.effect == "use" or outer.effect != "use" for outer in same)


class _DeclaredCheck(ResourceCheck):
    def __init__(self, guard: ToolGuard, call: Call, declared: Declared) -> None:
        super().__init__(guard, call)
        self._declared = declared
        self.judges_by_files = declared.failed is None

    def returned(self, result: Any, outcome: Outcome) -> None:
        declared, name = self._declared, self._declared.function.__name__
        if inspect.iscoroutine(result) and not inspect.iscoroutinefunction(declared.function):
            result.close()
            raise Misuse(f"{name} returns a coroutine: decorate the `async def` itself")
        has_failed = declared.failed(result) if declared.failed else not declared.shows and reads_as_failure(result)
        self.running.ok, self.running.text, self.running.result = not has_failed, outcome.text, result
        for depends in () if has_failed else self.call.depends:
            _warn_if_unwritten(name, depends)


def _warn_if_unwritten(tool: str, depends: Depends) -> None:
    """After a write that succeeded: if its file does not exist, the tool has written something else."""
    file = depends.resource
    if depends.effect in ("update", "replace", "edit") and isinstance(file, File) and not os.path.lexists(file.path):
        warnings.warn(
            f"{tool} succeeded, but {visible(file.path)}, which its @depends names, does not exist. What it did write "
            "is not guarded: give @depends a function that returns the real path, or a Value",
            RuntimeWarning,
            stacklevel=1,
        )
