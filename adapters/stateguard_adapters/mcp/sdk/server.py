"""The guard of server state as middleware of the server itself."""

from __future__ import annotations

import contextlib
import os
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from stateguard import Misuse, limits
from stateguard.adapter import Recent, digest, ordered_time
from stateguard.tools import ToolGuard
from stateguard_adapters.mcp.pins.entries import TOOLS
from stateguard_adapters.mcp.pins.listing import list_pages
from stateguard_adapters.mcp.sdk.bridge import as_response, asker, carry, result_of
from stateguard_adapters.mcp.session.call import TASK_QUERIES, Call, TaskUpdate
from stateguard_adapters.mcp.session.exchange import Context, Exchange
from stateguard_adapters.mcp.session.families import CREDENTIALS, open_scope, pools_of
from stateguard_adapters.mcp.state import check_rules
from stateguard_adapters.mcp.state.guard import ServerState
from stateguard_adapters.mcp.state.interface import Setting, StateGuard
from stateguard_adapters.mcp.wire.messages import META_CLIENT, Ask, Json, Message

Server = TypeVar("Server")

_GUARDED = ("tools/call", "resources/read", *TASK_QUERIES)
_MOST_SCOPES = 256


def guard_server(
    server: Server,
    *,
    name: str | None = None,
    guard: ToolGuard | None = None,
    scope: Callable[[Any], str] | None = None,
) -> Server:
    """Refuse each client's writes to what has changed since that client read it. Returns the same server.

    It takes an `MCPServer`, a low-level `Server` or a `FastMCP`. `name`, by default the server's own, is what
    rules and locks call it. `scope` names the conversation that a `ServerRequestContext` belongs to.
    """
    inner: Any = getattr(server, "_mcp_server", server)
    if not isinstance(getattr(inner, "middleware", None), list) or not hasattr(inner, "name"):
        raise Misuse(f"guard_server takes a server of mcp 2.4 or later, or of FastMCP 4, not {type(server).__name__}")
    if any(isinstance(layer, _Middleware) for layer in inner.middleware):
        raise Misuse("this server is guarded already")
    # Outermost, so that a replay meets the same access checks as the caller's own read.
    inner.middleware.insert(0, _Middleware(name or inner.name, guard or ToolGuard(), scope))
    return server


class _Middleware:
    """Finds the conversation that a request belongs to, and takes its calls through the guard."""

    def __init__(self, name: str, guard: ToolGuard, scope: Callable[[Any], str] | None) -> None:
        self._name = name
        self._guard = guard
        self._scope = scope
        self._tools: Mapping[str, Json] | None = None
        self._by_scope: Recent[str, Context] = Recent(_MOST_SCOPES)
        self._by_connection: weakref.WeakKeyDictionary[Any, Context] = weakref.WeakKeyDictionary()
        self._has_connected = self._has_warned = False

    async def __call__(self, context: Any, call_next: Any) -> Any:
        if context.method not in _GUARDED or context.request_id is None:
            return await call_next(context)
        request = Message({"id": context.request_id, "method": context.method, "params": dict(context.params or {})})
        conversation = self._conversation(context, request)
        result: Any = None
        response: Json | None = None

        async def ask(method: str, params: Json) -> Any:
            meta = request.modern_meta
            return await call_next(replace(context, method=method, params={**params, "_meta": meta}, meta=meta))

        async def send(params: Json) -> Json:
            nonlocal result, response
            result = await call_next(context if params is request.params else replace(context, params=params))
            return (response := as_response(result))

        if context.method not in TASK_QUERIES:
            from mcp.server.apps import client_supports_apps

            exchange: Exchange = _OwnCall(self, conversation, request, asker(ask), client_supports_apps(context))
        elif request.params.get("taskId") in conversation.tasks:
            exchange = TaskUpdate(conversation, request)
        else:
            return await call_next(context)
        shown = await carry(exchange, send)
        return result if shown is response else result_of(shown)

    def list_tools(self, ask: Ask) -> Mapping[str, Json]:
        """The tools that a caller is offered now: the same object for as long as they are the same."""
        pages = list_pages(ask, TOOLS, limits.ANSWER_SECONDS)
        tools, known = {tool["name"]: tool for page in pages for tool in page["tools"]}, self._tools
        if known is not None and tools == known:
            return known
        if known is None:  # later lists may be cut down to what one caller is allowed
            check_rules(self._guard, self._name, tools, {"name": self._name})
        self._tools = tools
        return tools

    def _conversation(self, context: Any, request: Message) -> Context:
        """The user's `scope` names it; or else, over HTTP, the request's headers do; or else it is the connection."""
        if self._scope:
            scope, pools = self._scope(context), tuple[str, ...]()
        elif (headers := getattr(context.request, "headers", None)) is not None:
            scope, pools = self._scope_of(headers, request)
        else:
            return self._of_connection(_connection_of(context.session) or self)
        return self._by_scope.keep(scope, lambda: self._new_conversation(scope, pools))

    def _scope_of(self, headers: Mapping[str, str], request: Message) -> tuple[str, tuple[str, ...]]:
        named, session = headers.get("stateguard-scope"), None if request.modern_meta else headers.get("mcp-session-id")
        tokens = list(map(headers.get, CREDENTIALS))
        if not (conversation := named or session):
            conversation = request.modern_meta.get(META_CLIENT)
            if not self._has_warned:
                self._guard.referee.note("shared_scope", "warning", server=self._name)
            self._has_warned = True
        return digest(ascii([*tokens, conversation]).encode())[7:39], pools_of(tokens, tokens, named, session)

    def _of_connection(self, connection: object) -> Context:
        """The first connection gets no name: a server on stdio has just one, and may be a restart of an earlier one."""
        if connection not in self._by_connection:
            name, self._has_connected = os.urandom(16).hex() if self._has_connected else None, True
            self._by_connection[connection] = self._new_conversation(name)
        return self._by_connection[connection]

    def _new_conversation(self, name: str | None, pools: Sequence[str] = ()) -> Context:
        def open_state() -> tuple[StateGuard, Callable[[], None]]:
            scope, relatives, release = open_scope(self._guard, f"mcp/{self._name}/", name, pools, "~served/")
            if name is None:
                weakref.finalize(self, release)
            return ServerState(Setting(self._guard, self._name, scope, family=relatives), inside=True), release

        referee = self._guard.referee
        return Context(self._name, open_state, referee.refuse, referee.mode == "enforce")


class _OwnCall(Call):
    """A server does not pin itself, so its manifest is whatever it lists for the caller now."""

    def __init__(self, server: _Middleware, context: Context, request: Message, ask: Ask, has_apps: bool) -> None:
        super().__init__(context, request, ask, client_has_apps=has_apps)
        self._server = server
        self._arrived = ordered_time()

    def _verify(self, key: str) -> None:
        self._listed = self._server.list_tools(self._ask)
        self._verify_state(self._for_state())

    def _tools(self) -> Mapping[str, Json]:
        return self._listed

    def _server_info(self) -> Json:
        return {"name": self._context.server}


def _connection_of(session: Any) -> object:
    """An object that lasts as long as a connection. The SDK makes sessions anew for each request, and offers none."""
    with contextlib.suppress(AttributeError):  # a client in this process, which calls the server directly
        return session._request_outbound._inner._back_notify.__self__
    return getattr(getattr(session, "_connection", None), "outbound", None)
