"""Call a tool's function as its framework would, or work out what it would be given."""

from __future__ import annotations

import dataclasses
import inspect
import threading
import typing
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from types import MappingProxyType
from typing import Any, NamedTuple

from stateguard import Unverifiable
from stateguard.adapter import submit
from stateguard.tools import Depends, Shows
from stateguard_adapters.frameworks.agent_tool import AgentTool, Arguments
from stateguard_adapters.frameworks.awaiting import wait_for
from stateguard_adapters.frameworks.frame import Frame, entered
from stateguard_adapters.frameworks.functions.declarations import declared_on
from stateguard_adapters.frameworks.functions.results import failure, reply_of
from stateguard_adapters.records.replies.reply import Reply, meaning


class ToolFunction(NamedTuple):
    """A tool, with what the framework passes to it beside the model's arguments."""

    tool: AgentTool
    #: What a parameter gets that nothing else accounts for.
    context: object = None
    #: The arguments that the framework or the application has added to the model's.
    supplied: Arguments = MappingProxyType({})

    def declarations_for(self, given: Arguments) -> tuple[list[Shows], list[Depends]]:
        """What the decorators will say of a call for which the model has written these arguments."""
        for function in filter(None, self.tool.functions):
            if declared := declared_on([function]):
                arguments = _brought_along(function, declared.signature)
                for name in declared.names() - arguments.keys():
                    arguments[name] = self._argument(declared.function, declared.signature.parameters[name], given)
                return declared.shown(arguments), declared.dependencies(arguments)
        return [], []

    def read(self, frame: Frame, arguments: Arguments, seconds: float, home: int) -> Reply:
        """Make a call again, or raise `Unverifiable` if it takes too long. `home` is the thread of the agent's call."""
        try:
            reply = submit(self._call, frame, arguments).result(seconds)
        except TimeoutError:
            raise Unverifiable(f"{self.tool.name} did not return within {seconds:.3g} s", code="timeout") from None
        if reply.error is None or "thread" not in reply.error or meaning(reply.error, dict(arguments)) == "absent":
            return reply
        # Some frameworks run blocking tools on one thread, and a tool's connection may be tied to that.
        return self._call(frame, arguments, on_the_loop=home != threading.get_ident())

    def _call(self, frame: Frame, given: Arguments, *, on_the_loop: bool = False) -> Reply:
        def reply_from(function: Callable[..., Any]) -> Reply:
            call = partial(function, **self._keywords(function, {**self.supplied, **given}))
            result = wait_for(_as_coroutine(call)) if on_the_loop else call()
            return reply_of(self.tool.shown(wait_for(result)))

        first, *others = filter(None, self.tool.functions)
        try:
            with entered(frame):
                try:
                    return reply_from(first)
                except NotImplementedError:  # a tool class may have only its async method
                    if not others:
                        raise
                    return reply_from(others[0])
        except Exception as error:
            return failure(error)

    def _keywords(self, function: Callable[..., Any], given: Arguments) -> Arguments:
        inner = function
        while isinstance(inner, partial):
            inner = inner.func
        keywords: dict[str, Any] = {}
        for name, parameter in parameters_of(function).items():
            if parameter.kind is parameter.VAR_KEYWORD:
                return {**given, **keywords}
            if parameter.kind is not parameter.VAR_POSITIONAL:
                keywords[name] = self._argument(inner, parameter, given)
        return keywords

    def _argument(self, function: Callable[..., Any], parameter: inspect.Parameter, given: Arguments) -> Any:
        from pydantic import TypeAdapter
        from pydantic.fields import FieldInfo

        name, default, hint = parameter.name, parameter.default, _hint(function, parameter.name)
        if injected := self.tool.injected(hint, self.context):
            return injected[0]
        if name in given:
            value = given[name]
            return value if hint is Any or type(value) is hint else TypeAdapter(hint).validate_python(value)
        if isinstance(default, FieldInfo):
            return default.get_default(call_default_factory=True)
        if default is not parameter.empty:
            return default
        if _has_fields(hint) and not (hint in type(self.context).__mro__ or type(self.context) in hint.__mro__):
            # A framework may offer the fields of a lone such parameter as the tool's own.
            return TypeAdapter(hint).validate_python(given)
        return self.context


def parameters_of(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """A function's parameters. They are cached, since working them out takes longer than most reads do."""
    return _parameters(function) if inspect.isfunction(function) else inspect.signature(function).parameters


@lru_cache(maxsize=256)
def _parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(function).parameters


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
    """Whether a type is a pydantic model, a dataclass or a `TypedDict`."""
    return inspect.isclass(hint) and (
        dataclasses.is_dataclass(hint) or hasattr(hint, "model_fields") or hasattr(hint, "__required_keys__")
    )


def _brought_along(function: Callable[..., Any], signature: inspect.Signature) -> dict[str, Any]:
    """The arguments that a bound method or a `partial` has already."""
    positional: list[object] = []
    keywords: dict[str, Any] = {}
    while isinstance(function, partial):
        positional, keywords, function = [*function.args, *positional], function.keywords | keywords, function.func
    if inspect.ismethod(function):
        positional.insert(0, function.__self__)
    return dict(signature.bind_partial(*positional, **keywords).arguments)


async def _as_coroutine(function: Callable[[], Any]) -> Any:
    return function()
