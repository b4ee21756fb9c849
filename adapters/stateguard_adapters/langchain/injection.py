"""What LangChain passes for the parameters that the model does not see."""

from __future__ import annotations

import typing
from typing import Any

from langchain.tools import InjectedState, InjectedStore, InjectedToolCallId, ToolRuntime
from langchain_core.runnables import RunnableConfig


def injected(hint: Any, runtime: ToolRuntime[Any, Any]) -> tuple[object, ...]:
    """The one value for a parameter of this type, or none if the model gives it."""
    for part in (hint, *typing.get_args(hint)):  # the marks of an `Annotated`, or the members of an optional type
        kind = part if isinstance(part, type) else typing.get_origin(part) or type(part)
        if kind is InjectedState:
            field = getattr(part, "field", None)
            return (runtime.state.get(field) if field else runtime.state,)
        for known, value in (
            (ToolRuntime, runtime),
            (RunnableConfig, runtime.config),
            (InjectedStore, runtime.store),
            (InjectedToolCallId, runtime.tool_call_id),
        ):
            if kind is known:
                return (value,)
    return ()
