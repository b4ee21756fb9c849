"""Work out a tool function's arguments before the framework has called it."""

from __future__ import annotations

import dataclasses
import inspect
import typing
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any

from stateguard_adapters.frameworks.functions.declarations import Arguments, Declared

#: Given a parameter's type and the framework's context: the one value that the framework passes for it, or none.
Injected = Callable[[Any, Any], tuple[object, ...]]


def foresee(
    tool: Callable[..., Any], declared: Declared, given: Arguments, context: object, injected: Injected | None
) -> Arguments:
    """The arguments that the declarations name, from those that the model wrote.

    A parameter that nothing else accounts for gets `context`.
    """
    arguments = _supplied(tool, declared.signature)
    for name in declared.names() - arguments.keys():
        arguments[name] = _value(declared.function, declared.signature.parameters[name], given, context, injected)
    return arguments


def all_arguments(
    function: Callable[..., Any], given: Arguments, context: object, injected: Injected | None
) -> Arguments:
    """The keywords with which the framework would call a function."""
    inner = function
    while isinstance(inner, partial):
        inner = inner.func
    arguments: dict[str, Any] = {}
    for name, parameter in parameters_of(function).items():
        if parameter.kind is parameter.VAR_KEYWORD:
            return {**given, **arguments}
        if parameter.kind is not parameter.VAR_POSITIONAL:
            arguments[name] = _value(inner, parameter, given, context, injected)
    return arguments


def parameters_of(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """Working them out takes longer than most reads do."""
    return _parameters(function) if inspect.isfunction(function) else inspect.signature(function).parameters


@lru_cache(maxsize=256)
def _parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(function).parameters


def _value(
    function: Callable[..., Any],
    parameter: inspect.Parameter,
    given: Arguments,
    context: object,
    injected: Injected | None,
) -> Any:
    from pydantic import TypeAdapter
    from pydantic.fields import FieldInfo

    name, default, hint = parameter.name, parameter.default, _hint(function, parameter.name)
    if injected and (found := injected(hint, context)):
        return found[0]
    if name in given:
        return (
            given[name] if hint is Any or type(given[name]) is hint else TypeAdapter(hint).validate_python(given[name])
        )
    if isinstance(default, FieldInfo):
        return default.get_default(call_default_factory=True)
    if default is not inspect.Parameter.empty:
        return default
    if _has_fields(hint) and not (hint in type(context).__mro__ or type(context) in hint.__mro__):
        # Pydantic AI offers the fields of a lone such parameter as the tool's own.
        return TypeAdapter(hint).validate_python(given)
    return context


def _supplied(tool: Callable[..., Any], signature: inspect.Signature) -> dict[str, Any]:
    """The arguments that a bound method or a `partial` brings along."""
    positional: list[object] = []
    keywords: dict[str, Any] = {}
    while isinstance(tool, partial):
        positional, keywords, tool = [*tool.args, *positional], tool.keywords | keywords, tool.func
    if inspect.ismethod(tool):
        positional.insert(0, tool.__self__)
    return dict(signature.bind_partial(*positional, **keywords).arguments)


def _hint(function: Callable[..., Any], name: str) -> Any:
    function = getattr(function, "__func__", function)
    return (_hints if inspect.isfunction(function) else _hints.__wrapped__)(function).get(name, Any)


@lru_cache(maxsize=256)
def _hints(function: Callable[..., Any]) -> dict[str, Any]:
    try:
        return typing.get_type_hints(function, include_extras=True)
    except NameError:  # a type that is imported only for type checkers
        return {}


def _has_fields(hint: Any) -> bool:
    """A pydantic model, a dataclass or a `TypedDict`."""
    return inspect.isclass(hint) and (
        dataclasses.is_dataclass(hint) or hasattr(hint, "model_fields") or hasattr(hint, "__required_keys__")
    )
