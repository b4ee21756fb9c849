"""Google's Agent Development Kit: `App(..., plugins=[StateGuard()])`."""

from __future__ import annotations

import inspect
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from google.adk.plugins import BasePlugin
from google.adk.tools import BaseTool, FunctionTool

from stateguard import Refusal
from stateguard.adapter import Recent
from stateguard.tools import ToolGuard
from stateguard_adapters.frameworks.agent_tool import AgentTool, LazySchema
from stateguard_adapters.frameworks.frame import Answered, Frame, StoreUrl, family_for, scope_for
from stateguard_adapters.frameworks.history import Message, answered_before
from stateguard_adapters.frameworks.integration import Integration, Root
from stateguard_adapters.frameworks.invocation import Invocation, Outcome
from stateguard_adapters.frameworks.lineage import UNIQUE_LENGTH, ModelCall, new_scope
from stateguard_adapters.frameworks.mcp.remote import Errand, Remote
from stateguard_adapters.frameworks.named_reads import Reads
from stateguard_adapters.frameworks.releases import internals_of, require_release

_SCOPE = "stateguard_scope"
#: For the context of each call that is about to run: what makes its `Invocation` from the final arguments.
_admitted: weakref.WeakKeyDictionary[Any, Callable[[Any], Invocation]] = weakref.WeakKeyDictionary()


class StateGuard(BasePlugin):  # type: ignore[misc]
    """Guards the tool calls of all the app's agents.

    `reads` names the tools that only read, where their names do not say so. `store` is the URL of another store.
    `root` is the folder in which the relative paths of tools with a rule start. `mcp=False` leaves the pins and
    the state of MCP servers to a proxy.
    """

    def __init__(
        self,
        guard: ToolGuard | None = None,
        *,
        reads: Reads = (),
        store: StoreUrl = None,
        root: Root = None,
        mcp: bool = True,
    ) -> None:
        require_release("google-adk")
        super().__init__("stateguard")
        self._integration = Integration("google-adk", guard, root, mcp, reads, store)
        self._tools: list[AgentTool] | None = None
        self._knows_all = False
        self._offered: Recent[tuple[str, str], list[Any]] = Recent(256)

    async def before_model_callback(self, *, callback_context: Any, llm_request: Any) -> None:
        """Keep from the model the MCP tools that differ from their pins."""
        scope_for(_scope(callback_context))  # tells an enclosing tool that it has started an agent
        tools = [described(tool, callback_context) for tool in llm_request.tools_dict.values()]
        self._set_up(callback_context, tools)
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
        invocation = partial(self._invocation, tool, tool_context, await self._siblings(tool_context))
        _guard_in_place(tool)
        _admitted[tool_context] = invocation
        if tool_context.tool_confirmation is None and await _needs_confirmation(tool, tool_args, tool_context):
            refusal = await invocation(tool_args).abefore_approval()
            return {"error": refusal} if refusal else None
        return None

    def _set_up(self, context: Any, own: list[AgentTool]) -> None:
        """Learn the tools of all the app's agents. Those of other agents' toolsets are not known until they run."""
        integration = self._integration
        if self._tools is None:
            agents = [getattr(agent := _invocation_context(context).agent, "root_agent", agent)]
            for agent in agents:
                inner = [tool.agent for tool in getattr(agent, "tools", ()) if hasattr(tool, "agent")]
                agents += [
                    each
                    for each in (*getattr(agent, "sub_agents", ()), *inner)
                    if not any(each is known for known in agents)
                ]
            given = [tool for agent in agents for tool in getattr(agent, "tools", ())]
            tools = [FunctionTool(tool) if inspect.isroutine(tool) else tool for tool in given]
            self._tools = [described(tool, context) for tool in tools if isinstance(tool, FunctionTool)]
            self._knows_all = len(agents) == 1 or all(isinstance(tool, BaseTool) for tool in tools)
            integration.shared_tools = integration.plain(self._tools)
        integration.set_up([*self._tools, *own], are_all=self._knows_all)

    async def _siblings(self, context: Any) -> list[AgentTool]:
        """Those that the model was last offered, since asking a toolset may cost a request to its server."""
        if (offered := self._offered.get(_step(context))) is None:  # the call is resumed after a pause
            offered = await _invocation_context(context).agent.canonical_tools(context)
        self._set_up(context, tools := [described(each, context) for each in offered])
        return tools

    def _invocation(self, tool: Any, context: Any, siblings: list[AgentTool], arguments: Any) -> Invocation:
        call_id = context.function_call_id
        replies = (
            event
            for event in reversed(context.session.events)
            if any(c.id == call_id for c in event.get_function_calls())
        )
        turn = next((event.id for event in replies), None)
        scope, branch = scope_for(_scope(context)), _invocation_context(context).branch or ""
        frame = Frame(
            self._integration.guard,
            scope,
            turn,
            call_id,
            tool.name,
            family=family_for(scope, _session(context) if branch else None),
            history=partial(_history, context, call_id, branch),
            needs_approval=context.tool_confirmation is not None,
        )
        return Invocation(
            self._integration, frame, described(tool, context), arguments, siblings=lambda: siblings, context=context
        )


def _guard_in_place(tool: Any) -> None:
    """Callbacks cannot hold a lock across the run: any other plugin may keep ours from being called after it."""
    if getattr(tool.run_async, "func", None) is not _run:
        tool.run_async = partial(_run, tool.run_async)


async def _run(run_async: Any, *, args: Any, tool_context: Any) -> Any:
    body = partial(run_async, args=args, tool_context=tool_context)
    if (make := _admitted.pop(tool_context, None)) is None:  # the tool also serves an app without the plugin
        return await body()
    invocation = make(args)

    def asks() -> bool:
        return tool_context.function_call_id in tool_context.actions.requested_tool_confirmations

    try:
        result = await invocation.arun(body, lambda result: Outcome(False, None) if asks() else _outcome(result))
    except Refusal as refusal:
        return {"error": str(refusal)}
    if asks():  # the tool runs again from its start with the answer
        await invocation.abind(is_asked=True)
    return invocation.noted(result)


async def _needs_confirmation(tool: Any, arguments: Any, context: Any) -> bool:
    try:
        return await tool.check_require_confirmation(arguments, context) is True
    except Exception:  # ADK asks again, and reports it in its own way
        return False


def _history(context: Any, call_id: str, branch: str) -> Iterator[Answered]:
    events = (event for event in reversed(context.session.events) if f"{branch}.".startswith(event.branch or ""))
    return answered_before(call_id, map(_message, events))


def _message(event: Any) -> Message:
    calls = [ModelCall(call.id, call.name, call.args) for call in event.get_function_calls()]
    answers = {answer.id: answer.response or {} for answer in event.get_function_responses()}
    results = {name: _shown(answer) for name, answer in answers.items() if _outcome(answer).ok}
    return [call for call in calls if not call.tool.startswith("adk_")], results


def _shown(result: object) -> object:
    """ADK wraps whatever is not a dict."""
    return result["result"] if isinstance(result, dict) and result.keys() == {"result"} else result


@internals_of("google-adk")
def _invocation_context(context: Any) -> Any:
    return context._invocation_context


def _step(context: Any) -> tuple[str, str]:
    return context.invocation_id, context.agent_name


def _scope(context: Any) -> str:
    """Agents on one branch of a session see each other's results. Parallel ones do not."""
    branch = _invocation_context(context).branch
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


def described(tool: Any, context: Any) -> AgentTool:
    """A tool of ADK. `context` gives the credentials for its MCP server, if they differ by run."""
    function = tool.func if isinstance(tool, FunctionTool) else None
    return AgentTool(
        tool.name,
        tool.description,
        LazySchema(partial(_schema, tool)),
        [function],
        _remote(tool, context),
        needs_approval=getattr(tool, "_require_confirmation", False) is True,
        shown=_shown,
    )


@internals_of("google-adk")
def _schema(tool: Any) -> Any:
    declaration = tool._get_declaration()
    if declaration and declaration.parameters:
        return declaration.parameters.json_schema.model_dump(mode="json", by_alias=True, exclude_none=True)
    return (declaration and declaration.parameters_json_schema) or {}


@internals_of("google-adk")
def _remote(tool: Any, context: Any) -> Remote | None:
    if not hasattr(tool, "raw_mcp_tool"):
        return None
    manager = tool._mcp_session_manager
    credentials, get_headers, provider = tool._credentials_manager, tool._get_headers, tool._header_provider

    async def visit(errand: Errand) -> Any:
        from google.adk.agents.readonly_context import ReadonlyContext

        headers = await get_headers(context, credentials and await credentials.get_auth_credential(context))
        if provider:
            provided = provider(ReadonlyContext(_invocation_context(context)))
            headers = {**(headers or {}), **((await provided if inspect.isawaitable(provided) else provided) or {})}
        return await errand(await manager.create_session(headers=headers or None))

    address = manager._connection_params
    return Remote(tool.raw_mcp_tool.name, visit, address=getattr(address, "server_params", address))


def _outcome(result: object) -> Outcome:
    if not isinstance(result, dict):
        return Outcome(True, result if isinstance(result, str) else None)
    failed = result.get("error") or result.get("isError") or result.get("status") == "error"
    return Outcome(not failed, None)
