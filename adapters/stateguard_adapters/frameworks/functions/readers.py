"""Call a tool's function again, as its framework would."""

from __future__ import annotations

import asyncio
import inspect
import threading
from collections.abc import Callable
from types import MappingProxyType
from typing import Any, NamedTuple

from stateguard import Misuse, Unverifiable
from stateguard.adapter import on_loop, submit
from stateguard_adapters.frameworks.agent_tool import AgentTool
from stateguard_adapters.frameworks.frame import Frame, entered
from stateguard_adapters.frameworks.functions.arguments import Injected, all_arguments
from stateguard_adapters.frameworks.functions.declarations import Arguments
from stateguard_adapters.frameworks.functions.results import failure, reply_of
from stateguard_adapters.records.replies.reply import Reply, meaning


class Reader(NamedTuple):
    """A tool, with what the framework passes to it beside the model's arguments."""

    tool: AgentTool
    context: object = None
    injected: Injected | None = None
    supplied: Arguments = MappingProxyType({})

    def read(self, frame: Frame, arguments: Arguments, seconds: float, home: int) -> Reply:
        """Raises `Unverifiable` if the function does not return in time. `home` is the thread of the agent's call."""
        try:
            reply = submit(self._call, frame, arguments, _directly).result(seconds)
        except TimeoutError:
            raise Unverifiable(f"{self.tool.name} did not return within {seconds:.3g} s", code="timeout") from None
        if reply.error is None or "thread" not in reply.error or meaning(reply.error, dict(arguments)) == "absent":
            return reply
        # Some frameworks run blocking tools on one thread, and a tool's connection may be tied to that.
        return self._call(frame, arguments, _directly if home == threading.get_ident() else _on_the_loop)

    def _call(self, frame: Frame, given: Arguments, run: Callable[[Callable[[], Any]], Any]) -> Reply:
        def call(function: Callable[..., Any]) -> Any:
            arguments = all_arguments(function, {**self.supplied, **given}, self.context, self.injected)
            result = run(lambda: function(**arguments))
            return _awaited(result) if inspect.isawaitable(result) else result

        first, *others = filter(None, self.tool.functions)
        try:
            with entered(frame):
                try:
                    return reply_of(self.tool.shown(call(first)))
                except NotImplementedError:  # a tool class may have only its async method
                    if not others:
                        raise
                    return reply_of(self.tool.shown(call(others[0])))
        except Exception as error:
            return failure(error)


def _directly(function: Callable[[], Any]) -> Any:
    return function()


def _on_the_loop(function: Callable[[], Any]) -> Any:
    async def call() -> Any:
        return function()

    return _awaited(call())


def _awaited(result: Any) -> Any:
    started = False

    async def wait() -> Any:
        nonlocal started
        started = True
        return await result

    try:
        return on_loop(wait())
    except Misuse:  # the framework runs its tools without an event loop
        if started:
            raise
        return asyncio.run(wait())
