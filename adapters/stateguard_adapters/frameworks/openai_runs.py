"""Follow the runs of the OpenAI Agents SDK, whose tools are told neither the conversation nor the turn."""

from __future__ import annotations

import json
import weakref
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from agents import RunContextWrapper, Tool

from stateguard.adapter import off_loop
from stateguard.tools import ToolGuard
from stateguard_adapters.frameworks import lineage
from stateguard_adapters.frameworks.frame import Frame, scope_for
from stateguard_adapters.frameworks.lineage import ModelCall

_CALLS = ("function_call", "custom_tool_call", "apply_patch_call")


@dataclass
class Run:
    """One call of `Runner.run`, through all of its handoffs."""

    scope: str | None = None
    #: The turn of each call in the latest model reply.
    turns: dict[str, str] = field(default_factory=dict)
    #: The tools that the model was last offered.
    tools: list[Tool] = field(default_factory=list)

    async def start(self, guard: ToolGuard, history: Iterable[Any]) -> str:
        """Settle the scope: that of the conversation which this history continues, or a new one."""
        if self.scope is None:
            reply = await off_loop(lambda: lineage.find(guard, model_calls(history, outputs=True)))
            self.scope = scope_for(reply.scope if reply else lineage.new_scope("openai-agents"))
        return self.scope

    async def note_reply(self, guard: ToolGuard, calls: list[ModelCall]) -> None:
        """Record the calls, for a resumed run and for the next user message."""
        scope = await self.start(guard, ())
        self.turns = dict.fromkeys((call.id for call in calls), lineage.turn_of(calls))
        if calls:
            await off_loop(lambda: lineage.record(guard, scope, calls))

    async def frame(self, guard: ToolGuard, call: ModelCall, name: str) -> Frame:
        """Where a call belongs. One that this run has not seen was made before a pause."""
        turn = self.turns.get(call.id)
        if turn is None and (reply := await off_loop(lambda: lineage.find(guard, [call]))):
            self.scope, turn = reply
        return Frame(guard, await self.start(guard, ()), turn, call.id, name)


_runs: weakref.WeakKeyDictionary[RunContextWrapper[Any], Run] = weakref.WeakKeyDictionary()


def run_of(context: RunContextWrapper[Any]) -> Run:
    """The run that a context belongs to. An agent that is used as a tool gets a context of its own."""
    return _runs.setdefault(context, Run())


def model_calls(items: Iterable[Any], *, outputs: bool = False) -> list[ModelCall]:
    """The tool calls among some items. With `outputs`, also those that only their results tell of."""
    calls = []
    for item in items:
        data = item if isinstance(item, Mapping) else item.model_dump(exclude_none=True, warnings=False)
        kind, call_id = data.get("type") or "", data.get("call_id") or ""
        if kind == "apply_patch_call":
            calls.append(ModelCall(call_id, "apply_patch"))
        elif kind in _CALLS:
            calls.append(ModelCall(call_id, data.get("name", ""), data.get("arguments", data.get("input"))))
        elif outputs and kind.removesuffix("_output") in _CALLS:
            calls.append(ModelCall(call_id))
    return calls


def parsed(arguments: object) -> dict[str, Any]:
    """A function call's arguments; none if the model wrote something else than a JSON object."""
    try:
        value = json.loads(arguments) if isinstance(arguments, str) else None
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}
