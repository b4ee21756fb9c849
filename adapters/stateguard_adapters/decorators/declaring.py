"""`@shows` and `@depends`: check their arguments, and add them to a function's declarations."""

from __future__ import annotations

import inspect
import typing
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal, TypeVar

from stateguard import Misuse
from stateguard.adapter import suggestion
from stateguard_adapters.decorators.wrapping import wrap
from stateguard_adapters.frameworks.functions.declarations import (
    ATTRIBUTE,
    Condition,
    Declared,
    DependsDeclaration,
    Effect,
    Lookup,
    ShowsDeclaration,
    Source,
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
        return typing.cast(F, wrap(replace(declared, failed=failed or declared.failed)))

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
