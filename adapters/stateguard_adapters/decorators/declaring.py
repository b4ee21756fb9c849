"""Declare what a Python function shows to the agent, and what it depends on."""

from __future__ import annotations

import functools
import inspect
import os
import typing
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, Literal, TypeVar

from stateguard import Misuse
from stateguard.adapter import off_loop, suggestion
from stateguard.tools import Call, Depends, ToolGuard
from stateguard_adapters.decorators.smolagents import lost_conversation, opened
from stateguard_adapters.frameworks import family
from stateguard_adapters.frameworks.checks import touches
from stateguard_adapters.frameworks.checks.ordering import Place, step_aside
from stateguard_adapters.frameworks.frame import (
    Frame,
    Guarded,
    Pausable,
    current,
    entered,
    require_guard,
    without_rules,
)
from stateguard_adapters.frameworks.functions.declarations import (
    ATTRIBUTE,
    Condition,
    Declared,
    DependsDeclaration,
    Effect,
    Lookup,
    ShowsDeclaration,
    Source,
    warn_if_unwritten,
    wrapped,
)

F = TypeVar("F", bound=Callable[..., Any])

_NEEDS = {"edit": ("old", "new"), "move": ("to",)}
_ONLY_WITH = {"content": "replace", "old": "edit", "new": "edit", "every": "edit", "to": "move"}


def shows(
    target: Source,
    *,
    lines: Source | None = None,
    reply: Literal["equals", "contains"] | None = None,
    failed: Callable[[Any], object] | None = None,
) -> Callable[[F], F]:
    """The function's result shows `target` to the agent.

    `target` is the name of a parameter that holds a path, or a function of some of the parameters that
    returns paths or resources. `lines` gives the slice of a partial read. `failed` tells an error that is
    returned from a result.
    """
    _require_target("shows", target)
    if reply not in (None, "equals", "contains"):
        raise Misuse(f"reply must be 'equals' or 'contains', not {reply!r}")

    def declare(declared: Declared, lookup: Callable[[Source], Lookup]) -> Declared:
        added = ShowsDeclaration(lookup(target), None if lines is None else lookup(lines), reply)
        return replace(declared, shows=(added, *declared.shows))

    return _decorator(declare, failed)


def depends(
    target: Source,
    effect: Effect = "update",
    *,
    content: Source | None = None,
    old: Source | None = None,
    new: Source | None = None,
    every: Source | bool | None = None,
    to: Source | None = None,
    required: bool = False,
    advice: Source | None = None,
    holds: Callable[..., object] | None = None,
    failed: Callable[[Any], object] | None = None,
) -> Callable[[F], F]:
    """The function runs only if `target` is as the agent last saw it, and otherwise raises a `Refusal`.

    `target` is as for `shows`, and the other arguments are as for `stateguard.tools.Depends`. Each of
    `content`, `old`, `new`, `every` and `to` names a parameter, or is a function of some of them.
    `advice` is a text, or such a function. With `holds`, a `Value` may have changed as long as that function
    returns true. It takes the new value, and then any of the parameters by name.
    """
    _require_target("depends", target)
    if effect not in (effects := typing.get_args(Effect)):
        raise Misuse(f"unknown effect {effect!r}{suggestion(str(effect), effects)}")
    given = {
        "content": content,
        "old": old,
        "new": new,
        "every": (lambda: every) if isinstance(every, bool) else every,
        "to": to,
        "advice": (lambda: advice) if isinstance(advice, str) else advice,
    }
    details = {key: source for key, source in given.items() if source is not None}
    for key in _NEEDS.get(effect, ()):
        if key not in details:
            raise Misuse(f"effect '{effect}' needs `{key}`")
    for key in details:
        if _ONLY_WITH.get(key, effect) != effect:
            raise Misuse(f"`{key}` goes with effect '{_ONLY_WITH[key]}'")

    def declare(declared: Declared, lookup: Callable[[Source], Lookup]) -> Declared:
        lookups = {key: lookup(source) for key, source in details.items()}
        condition = None if holds is None else Condition(holds, declared.function.__name__, declared.signature)
        added = DependsDeclaration(lookup(target), effect, lookups, required, condition)
        return replace(declared, depends=(added, *declared.depends))

    return _decorator(declare, failed)


def conversation(scope: str, *, guard: ToolGuard | None = None) -> AbstractContextManager[None]:
    """Give the calls made inside a `with` the ledger of this scope.

    Around a framework's run, it replaces the scope that the integration would have chosen.
    """
    if not isinstance(scope, str) or not scope:
        raise Misuse(f"a conversation needs a name, not {scope!r}")
    outer = current()
    return opened(Frame(outer.guard if outer and guard is None else require_guard(guard), scope))


def turn(name: str | None = None) -> AbstractContextManager[None]:
    """Mark the calls inside a `with` as made by one model reply, so that none validates another."""
    return entered(replace(_frame(), turn=name or os.urandom(8).hex()))


class asking:
    """Put `with asking():` or `async with asking():` around a question that a tool asks before it acts.

    The call's locks are released meanwhile. Afterwards it is verified again, and any outside change
    raises a `Refusal`.
    """

    def __enter__(self) -> None:
        step_aside()
        frame = current()
        self._calls: list[Pausable] = [frame.record] if frame and frame.record else []
        self._calls += frame.guarded.chain() if frame and frame.guarded else []
        for call in self._calls:
            call.pause()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        for call in self._continuing(kind):
            call.admit()

    async def __aenter__(self) -> None:
        await off_loop(self.__enter__)

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        for call in self._continuing(kind):
            await call.aadmit()

    def _continuing(self, kind: type[BaseException] | None) -> list[Pausable]:
        # A tool may catch an error, such as a question that timed out, and go on to act.
        return self._calls if kind is None or issubclass(kind, Exception) else []


def _require_target(decorator: str, target: object) -> None:
    if not isinstance(target, str) and not callable(target):
        raise Misuse(f'@{decorator} takes a parameter\'s name, as in @{decorator}("path"), or a function')


def _decorator(
    declare: Callable[[Declared, Callable[[Source], Lookup]], Declared], failed: Callable[[Any], object] | None
) -> Callable[[F], F]:
    if failed is not None and not callable(failed):
        raise Misuse(f"`failed` must be a function of the result, not {failed!r}")

    def decorate(function: F) -> F:
        declared = _declared_so_far(function)
        declared = declare(declared, lambda source: Lookup(source, function.__name__, declared.signature))
        return typing.cast(F, _wrap(replace(declared, failed=failed or declared.failed)))

    return decorate


def _declared_so_far(function: Callable[..., Any]) -> Declared:
    if not (inspect.isfunction(function) or inspect.ismethod(function)):
        raise Misuse(
            f"expected a function, not {type(function).__name__}: write @shows and @depends with their "
            "arguments, directly above `def`, and below the framework's decorator"
        )
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise Misuse(f"{function.__name__} is a generator, so its work would run after the guard has let go")
    signature = inspect.signature(function)
    earlier = getattr(function, ATTRIBUTE, None)
    if not isinstance(earlier, Declared) or inspect.ismethod(function):
        if inspect.isfunction(function):
            wrapped.add(function)
        return Declared(function, signature)
    # Another decorator in between has copied the attribute, and must still run.
    return (
        earlier if getattr(function, "__wrapped__", None) is earlier.function else replace(earlier, function=function)
    )


def _wrap(declared: Declared) -> Callable[..., Any]:
    function = declared.function

    def report(guarded: Guarded, result: object) -> None:
        guarded.running.ok = declared.succeeded(result)
        if guarded.running.ok:
            warn_if_unwritten(function.__name__, guarded.call.depends)
        guarded.running.text = result if isinstance(result, str) else None
        guarded.running.result = result

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if (prepared := _prepare(declared, args, kwargs)) is None:
            return function(*args, **kwargs)
        with prepared[1] as guarded:  # it takes no place: this may be the thread of an earlier call's event loop
            result = function(*args, **kwargs)
            if inspect.iscoroutine(result):
                result.close()
                raise Misuse(f"{function.__name__} returns a coroutine: decorate the `async def` itself")
            report(guarded, result)
        return result

    @functools.wraps(function)
    async def async_wrapper(*args: Any, **kwargs: Any) -> Any:
        if (prepared := _prepare(declared, args, kwargs)) is None:
            return await function(*args, **kwargs)
        async with prepared[0], prepared[1] as guarded:
            report(guarded, result := await function(*args, **kwargs))
        return result

    chosen = async_wrapper if inspect.iscoroutinefunction(function) else wrapper
    setattr(chosen, ATTRIBUTE, declared)
    return chosen


def _prepare(declared: Declared, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Place, Guarded] | None:
    """The place and the guard for one call; None if an enclosing call has said all there is to say."""
    frame = _frame()
    covered = frame.guarded.covers if frame.guarded else frozenset()
    if covered is None:
        return None
    bound = declared.signature.bind(*args, **kwargs)
    given = {name: value for name, value in bound.arguments.items() if isinstance(value, str | int | float | list)}
    bound.apply_defaults()
    needed = [item for item in declared.dependencies(bound.arguments) if _cover(item) not in covered]
    # What a helper reads for another tool goes to that tool, not to the model.
    shown = [] if frame.guarded else declared.shown(bound.arguments)
    call = Call(
        frame.tool or declared.function.__name__,
        given,
        scope=frame.scope,
        turn=frame.turn,
        id=frame.id or os.urandom(8).hex(),
        shows=shown,
        depends=needed,
        relatives=functools.partial(family.relatives, frame),
    )
    touched = touches.of_declarations(shown, needed)
    covered |= {cover for item in needed for cover in (_cover(item), (item.resource.uri, False))}
    guarded = Guarded(frame, without_rules(frame.guard), call, covered, () if declared.failed else touched)
    return Place(frame, () if frame.guarded else touched), guarded


def _cover(item: Depends) -> tuple[str, bool]:
    """A helper's write to what the tool only uses must still be recorded."""
    return item.resource.uri, item.effect != "use"


def _frame() -> Frame:
    if frame := current():
        if frame.foreign():
            family.join(frame := frame.delegated())
        return frame
    if frame := lost_conversation():
        return frame
    warnings.warn(
        "a guarded tool ran outside any conversation, so it shares one ledger with every other such call in "
        "this process: add the framework's integration, or use `with conversation(name):`",
        RuntimeWarning,
        stacklevel=4,
    )
    return _process_frame(os.getpid())


@functools.cache
def _process_frame(pid: int) -> Frame:
    return Frame(ToolGuard(), f"process/{pid}-{os.urandom(8).hex()}")
