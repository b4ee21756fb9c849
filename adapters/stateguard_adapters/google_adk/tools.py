"""What is behind a tool of ADK, and what its results mean."""

from __future__ import annotations

from functools import partial
from typing import Any

from google.adk.tools import FunctionTool

from stateguard_adapters.frameworks.agent_tool import AgentTool
from stateguard_adapters.frameworks.awaiting import resolved
from stateguard_adapters.frameworks.check import Outcome, text_outcome
from stateguard_adapters.frameworks.mcp.remote import Remote, SessionJob
from stateguard_adapters.frameworks.releases import Release

GOOGLE_ADK = Release("google-adk", "2.17.1")


def described(tool: Any, context: Any) -> AgentTool:
    """A tool of ADK. `context` gives the credentials for its MCP server, if they differ by run."""
    function = tool.func if isinstance(tool, FunctionTool) else None
    return AgentTool(
        tool.name,
        tool.description,
        partial(_schema, tool),
        [function],
        _remote(tool, context),
        needs_approval=getattr(tool, "_require_confirmation", False) is True,
        shown=shown,
    )


def shown(result: object) -> object:
    """What the model gets of a result. ADK wraps whatever is not a dict."""
    return result["result"] if isinstance(result, dict) and result.keys() == {"result"} else result


def outcome_of(result: object) -> Outcome:
    """Tools say in a dict that they have failed."""
    if not isinstance(result, dict):
        return text_outcome(result)
    return Outcome(not (result.get("error") or result.get("isError") or result.get("status") == "error"), None)


@GOOGLE_ADK.internals()
def invocation_context(context: Any) -> Any:
    """The context of the whole run, from that of a callback or a tool."""
    return context._invocation_context


@GOOGLE_ADK.internals()
def _schema(tool: Any) -> Any:
    declaration = tool._get_declaration()
    if declaration and declaration.parameters:
        return declaration.parameters.json_schema.model_dump(mode="json", by_alias=True, exclude_none=True)
    return (declaration and declaration.parameters_json_schema) or {}


@GOOGLE_ADK.internals()
def _remote(tool: Any, context: Any) -> Remote | None:
    if not hasattr(tool, "raw_mcp_tool"):
        return None
    manager = tool._mcp_session_manager
    credentials, get_headers, provider = tool._credentials_manager, tool._get_headers, tool._header_provider

    async def visit(job: SessionJob) -> Any:
        from google.adk.agents.readonly_context import ReadonlyContext

        headers = await get_headers(context, credentials and await credentials.get_auth_credential(context))
        if provider:
            provided = provider(ReadonlyContext(invocation_context(context)))
            headers = {**(headers or {}), **(await resolved(provided) or {})}
        return await job(await manager.create_session(headers=headers or None))

    address = manager._connection_params
    return Remote(tool.raw_mcp_tool.name, visit, address=getattr(address, "server_params", address))
