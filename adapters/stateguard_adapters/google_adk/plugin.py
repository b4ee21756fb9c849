"""The plugin, and the place of each call in its session."""

from __future__ import annotations

import inspect
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Unpack

from google.adk.plugins import BasePlugin
from google.adk.tools import BaseTool, FunctionTool

from stateguard import Refusal
from stateguard.adapter import Recent, off_loop
from stateguard.tools import ToolGuard
from stateguard_adapters.frameworks.agent_tool import AgentTool, reachable
from stateguard_adapters.frameworks.branches import replies_in
from stateguard_adapters.frameworks.check import Outcome
from stateguard_adapters.frameworks.frame import Frame, family_for, scope_for
from stateguard_adapters.frameworks.history import UNIQUE_LENGTH, Message, ModelCall, answered_before
from stateguard_adapters.frameworks.integration import FoundAgent, Framework, Integration, Options
from stateguard_adapters.frameworks.invocation import Invocation
from stateguard_adapters.frameworks.lineage import new_scope
from stateguard_adapters.google_adk.tools import GOOGLE_ADK, described, invocation_context, outcome_of, shown

_FRAMEWORK = Framework("google-adk", ("google.adk.",))
_SCOPE = "stateguard_scope"
#: For the context of each call that is about to run: what makes its `Invocation` from the final arguments.
_admitted: weakref.WeakKeyDictionary[Any, Callable[[Any], Invocation]] = weakref.WeakKeyDictionary()


class StateGuard(BasePlugin):  # type: ignore[misc]
    """Guards the tool calls of all the app's agents.

    The options are `reads`, `store`, `root` and `mcp`.
    """

    def __init__(self, guard: ToolGuard | None = None, **options: Unpack[Options]) -> None:
        GOOGLE_ADK.require()
        super().__init__("stateguard")
        self._integration = Integration(_FRAMEWORK, guard, **options)
        self._tools: list[AgentTool] | None = None
        self._knows_all = False
        self._offered: Recent[tuple[str, str], list[Any]] = Recent(256)

    async def before_model_callback(self, *, callback_context: Any, llm_request: Any) -> None:
        """Keep from the model the MCP tools that differ from their pins."""
        scope_for(_scope(callback_context))  # tells an enclosing tool that it has started an agent
        tools = [described(tool, callback_context) for tool in llm_request.tools_dict.values()]
        await self._set_up(callback_context, tools)
        self._offered.put(_step(callback_context), list(llm_request.tools_dict.values()))
        if hidden := await self._integration.withheld(tools):
            for group in llm_request.config.tools:
                if declarations := getattr(group, "function_declarations", None):
                    group.function_declarations = [each for each in declarations if each.name not in hidden] or None
            llm_request.config.tools = [
                group for group in llm_request.config.tools if group.model_dump(exclude_none=True)
            ]

    async def before_tool_callback(self, *, tool: Any, tool_args: Any, tool_context: Any) -> dict[str, Any] | None:
        """Refuse a stale call that is about to be put before a person. Any other is verified as it runs."""
        siblings, frame = await self._siblings(tool_context), await self._frame(tool, tool_context)
        own = described(tool, tool_context)
        invocation = partial(Invocation, self._integration, frame, own, siblings=lambda: siblings, context=tool_context)
        _guard_in_place(tool)
        _admitted[tool_context] = invocation
        if tool_context.tool_confirmation is None and await _needs_confirmation(tool, tool_args, tool_context):
            refusal = await off_loop(invocation(tool_args).before_approval)
            return {"error": refusal} if refusal else None
        return None

    async def _set_up(self, context: Any, own: list[AgentTool]) -> None:
        """Learn the tools of all the app's agents. Other agents' toolsets are asked only to find a named read."""
        integration, running = self._integration, invocation_context(context).agent
        root = getattr(running, "root_agent", running)
        if self._tools is None:
            agents = reachable(root, _neighbours)
            given = [tool for agent in agents for tool in getattr(agent, "tools", ())]
            tools = [FunctionTool(tool) if inspect.isroutine(tool) else tool for tool in given]
            self._tools = [described(tool, context) for tool in tools if isinstance(tool, FunctionTool)]
            self._knows_all = len(agents) == 1 or all(isinstance(tool, BaseTool) for tool in tools)
            integration.shared_tools = integration.plain(self._tools)
        integration.set_up([*self._tools, *own], are_all=self._knows_all)
        await integration.look_for_reads(partial(_agents_from, root, integration, context))

    async def _siblings(self, context: Any) -> list[AgentTool]:
        """Those that the model was last offered, since asking a toolset may cost a request to its server."""
        if (offered := self._offered.get(_step(context))) is None:  # the call is resumed after a pause
            offered = await invocation_context(context).agent.canonical_tools(context)
        await self._set_up(context, tools := [described(each, context) for each in offered])
        return tools

    async def _frame(self, tool: Any, context: Any) -> Frame:
        call_id, scope = context.function_call_id, scope_for(_scope(context))
        events = reversed(context.session.events)
        frame = Frame(
            self._integration.guard,
            scope,
            next((event.id for event in events if call_id in [call.id for call in event.get_function_calls()]), None),
            call_id,
            tool.name,
            family=family_for(scope, _session(context) if invocation_context(context).branch else None),
            history=lambda: answered_before(call_id, _messages(context)),
            needs_approval=context.tool_confirmation is not None,
        )
        return await self._integration.branches.aplaced(frame, replies_in(_messages(context)))


async def agents_in(app: Any, context: object) -> list[FoundAgent]:
    """The agents of an app, a runner or an agent, with their tools, for the inventory."""
    plugins = getattr(getattr(app, "plugin_manager", app), "plugins", ())
    integration = next((plugin._integration for plugin in plugins if isinstance(plugin, StateGuard)), None)
    root = app if hasattr(app, "sub_agents") else getattr(app, "root_agent", None) or app.agent
    return await _agents_from(root, integration, None)


async def _agents_from(root: Any, integration: Integration | None, context: Any) -> list[FoundAgent]:
    found = []
    for agent in reachable(root, _neighbours):
        tools = await agent.canonical_tools(context) if hasattr(agent, "canonical_tools") else []
        found.append(FoundAgent(agent.name, integration, [described(tool, context) for tool in tools]))
    return found


def _neighbours(agent: Any) -> list[Any]:
    used_as_tools = [tool.agent for tool in getattr(agent, "tools", ()) if hasattr(tool, "agent")]
    return [*getattr(agent, "sub_agents", ()), *used_as_tools]


def _guard_in_place(tool: Any) -> None:
    """Callbacks cannot hold a lock across the run: any other plugin may keep ours from being called after it."""
    if getattr(tool.run_async, "func", None) is not _run:
        tool.run_async = partial(_run, tool.run_async)


async def _run(run_async: Any, *, args: Any, tool_context: Any) -> Any:
    body = partial(run_async, args=args, tool_context=tool_context)
    if (make := _admitted.pop(tool_context, None)) is None:  # the tool also serves an app without the plugin
        return await body()
    invocation = make(args)

    def outcome(result: object) -> Outcome:
        asks = tool_context.function_call_id in tool_context.actions.requested_tool_confirmations
        return Outcome(False, None, asks=True) if asks else outcome_of(result)

    try:
        return invocation.noted(await invocation.arun(body, outcome))
    except Refusal as refusal:
        return {"error": str(refusal)}


async def _needs_confirmation(tool: Any, arguments: Any, context: Any) -> bool:
    try:
        return await tool.check_require_confirmation(arguments, context) is True
    except Exception:  # ADK asks again, and reports it in its own way
        return False


def _messages(context: Any) -> Iterator[Message]:
    """The events that this agent's model is shown, newest first: those of its branch that no rewind has undone."""
    branch, events = f"{invocation_context(context).branch or ''}.", context.session.events
    position = len(events)
    while position:
        event = events[position := position - 1]
        if undone := event.actions.rewind_before_invocation_id:
            position = next((index for index in range(position) if events[index].invocation_id == undone), position)
        elif branch.startswith(event.branch or ""):
            yield _message(event)


def _message(event: Any) -> Message:
    calls = [ModelCall(call.id, call.name, call.args) for call in event.get_function_calls()]
    answers = {answer.id: answer.response or {} for answer in event.get_function_responses()}
    results = {name: shown(answer) for name, answer in answers.items() if outcome_of(answer).ok}
    return [call for call in calls if not call.tool.startswith("adk_")], results


def _step(context: Any) -> tuple[str, str]:
    return context.invocation_id, context.agent_name


def _scope(context: Any) -> str:
    """Agents on one branch of a session see each other's results. Parallel ones do not."""
    branch = invocation_context(context).branch
    return f"{_session(context)}/{branch}" if branch else _session(context)


def _session(context: Any) -> str:
    session = context.session
    name = f"google-adk/{session.app_name}/{session.user_id}/{session.id}"
    # Session "1" of another session service is another conversation.
    if len(session.id) < UNIQUE_LENGTH:
        if _SCOPE not in context.state:
            context.state[_SCOPE] = new_scope(name)
        name = context.state[_SCOPE]
    return name
