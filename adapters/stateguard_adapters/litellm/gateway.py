"""Take each MCP call that LiteLLM's gateway sends through the guard of server state. LiteLLM keeps its own pins."""

from __future__ import annotations

import functools
import inspect
import logging
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from litellm.integrations.custom_logger import CustomLogger

from stateguard import Misuse, Refusal, Unverifiable
from stateguard.adapter import Recent, digest, off_loop, ordered_time, submit, unverified
from stateguard.tools import ToolGuard
from stateguard_adapters.frameworks.agent_tool import AgentTool
from stateguard_adapters.frameworks.integration import StoreUrl, require_guard
from stateguard_adapters.frameworks.mcp import interception
from stateguard_adapters.frameworks.mcp.clients import tools_now
from stateguard_adapters.frameworks.mcp.interception import Forward, ask_through, intercepted, server_info
from stateguard_adapters.frameworks.named_reads import NamedReads, Reads
from stateguard_adapters.frameworks.releases import Release
from stateguard_adapters.mcp.sdk.bridge import error_response
from stateguard_adapters.mcp.session.families import pools_of
from stateguard_adapters.mcp.state import open_state
from stateguard_adapters.mcp.state.interface import Admitted, Request, Setting
from stateguard_adapters.mcp.state.interface import StateGuard as ServerState
from stateguard_adapters.mcp.wire.messages import Ask, Json
from stateguard_adapters.records.memory.family import pooled

LITELLM = Release("litellm", "1.108.22")

with LITELLM.internals():
    from litellm.experimental_mcp_client.client import PersistentMCPSession
    from litellm.proxy._experimental.mcp_server.mcp_server_manager import MCPServerManager

_NEEDED = {"mcp_server", "original_tool_name", "raw_headers", "user_api_key_auth"}
_CREDENTIALS = ("authorization", "x-litellm-api-key", "x-api-key", "x-mcp-auth")


class _Caller(NamedTuple):
    name: str
    pools: tuple[str, ...]


class StateGuard(CustomLogger):  # type: ignore[misc]
    """Refuses each caller's MCP writes to what has changed since that caller read it. The latest one made counts.

    LiteLLM's callbacks get neither the connection to the server, with the caller's credentials, nor a sure word of a
    call's end. So this wraps the method that sends each call, after LiteLLM's own checks and guardrails.
    """

    def __init__(self, guard: ToolGuard | None = None, *, reads: Reads = (), store: StoreUrl = None) -> None:
        LITELLM.require()
        super().__init__()
        self._guard = require_guard(guard, store)
        self._reads = NamedReads(reads)
        self._states: Recent[tuple[str, _Caller], ServerState] = Recent()
        self._lists: Recent[str, Mapping[str, Json]] = Recent(256)
        with LITELLM.internals():
            self._wrap_calls(inspect.unwrap(MCPServerManager._call_regular_mcp_tool))
            _carry_interception(inspect.unwrap(PersistentMCPSession.run))

    def _wrap_calls(self, original: Any) -> None:
        signature = inspect.signature(original)
        if missing := _NEEDED - signature.parameters.keys():
            raise LITELLM.unsupported(f"its calls have no {', '.join(sorted(missing))}")

        @functools.wraps(original)
        async def call(*args: Any, **kwargs: Any) -> Any:
            given = signature.bind(*args, **kwargs).arguments
            self._check_reads(given["self"])
            server = given["mcp_server"]
            caller = _caller(given.get("user_api_key_auth"), given.get("raw_headers") or {})
            handle = partial(self._handle, server.server_name or server.alias or server.name, caller, ordered_time())
            with intercepted(given["original_tool_name"], handle):
                return await original(*args, **kwargs)

        MCPServerManager._call_regular_mcp_tool = call

    def _check_reads(self, manager: Any) -> None:
        """Say once that a named read is no tool. That stops no call: a server may offer a tool only to some callers."""
        if not self._reads.unmatched:
            return
        listed = manager.tool_name_to_mcp_server_name_mapping
        if {server.name for server in manager.get_registry().values()} <= set(listed.values()):
            try:
                self._reads.require_among([AgentTool(name) for name in listed], "the gateway's servers")
            except Misuse as error:
                logging.getLogger("stateguard").error("stateguard: %s", error)
                self._reads.unmatched.clear()

    async def _handle(
        self, server: str, caller: _Caller, arrived: float, client: Any, params: Json, send: Forward
    ) -> Json:
        request = Request("tools/call", params, arrived, ask_through(client), {}, server_info(client))
        try:
            admitted = await off_loop(partial(self._admit, server, caller, request), undo=_abandon)
        except Refusal as refusal:
            return {"result": {"content": [{"type": "text", "text": str(refusal)}], "isError": True}}
        if admitted is None:
            return await send(params.get("arguments"))
        return await _send(admitted, partial(send, admitted.arguments or params.get("arguments")))

    def _admit(self, server: str, caller: _Caller, request: Request) -> Admitted | None:
        scope = f"mcp/{server}/={caller.name}"
        try:
            request = request._replace(tools=self._tools(request.ask))
        except (Unverifiable, Misuse) as cause:
            self._guard.referee.refuse(unverified("this call", cause), scope=scope)
            return None
        relatives = pooled([f"mcp/{server}/+{pool}" for pool in caller.pools])
        setting = Setting(self._guard, server, scope, family=relatives, is_named_read=self._reads)
        state = self._states.keep((server, caller), partial(open_state, setting))
        return state.begin(request) if state.concerns(request) else None

    def _tools(self, ask: Ask) -> Mapping[str, Json]:
        """The tools that this caller is offered now: the same object for as long as they are the same."""
        tools = tools_now(ask)
        return self._lists.keep(digest(ascii(tools).encode()), lambda: tools)


def _abandon(admitted: Admitted | None) -> None:
    if admitted:
        admitted.abandon()


async def _send(admitted: Admitted, send: Callable[[], Awaitable[Json]]) -> Json:
    """Send a call and record it. Returns the response as the client is to get it."""
    try:
        response = await send()
    except Exception as error:
        await off_loop(partial(admitted.finish, failed := error_response(error)))
        if failed and "result" in (amended := admitted.amended(failed)):
            return amended
        raise
    except BaseException:
        submit(admitted.finish, None)
        raise
    await off_loop(partial(admitted.finish, response))
    return admitted.amended(response)


def _carry_interception(original: Any) -> None:
    """A session that LiteLLM keeps for a client runs each call in a task of its own, which has another's context."""

    @functools.wraps(original)
    async def run(session: Any, operation: Any, **options: Any) -> Any:
        callers = interception.current.get()

        async def as_the_caller(client: Any) -> Any:
            interception.current.set(callers)
            return await operation(client)

        return await original(session, as_the_caller, **options)

    PersistentMCPSession.run = run


def _caller(key: Any, headers: Mapping[str, str]) -> _Caller:
    """Who is calling, and in which conversation. A header can part a caller's ledgers, but not join two callers'."""
    named = {name.lower(): value for name, value in headers.items()}
    identity = [getattr(key, field, None) for field in ("api_key", "user_id", "end_user_id")]
    credentials = [] if any(identity) else [named.get(name) for name in _CREDENTIALS]
    scope, session = named.get("stateguard-scope"), named.get("mcp-session-id")
    # A user keeps their id when their key is renewed.
    tokens = [] if identity[1] else [identity[0], *credentials]
    pools = pools_of(identity[1:] if identity[1] else [identity, credentials], tokens, scope, session)
    return _Caller(digest(ascii([identity, credentials, scope or session]).encode())[7:39], pools)
