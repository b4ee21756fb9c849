"""The guard of server state as middleware of the server itself."""

from __future__ import annotations

import contextlib
import os
import threading
import weakref
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from stateguard import Misuse, Refusal, Unverifiable, limits
from stateguard.adapter import Recent, digest, off_loop, ordered_time, submit, unverified
from stateguard.tools import ToolGuard
from stateguard_adapters.mcp.pins.entries import TOOLS
from stateguard_adapters.mcp.pins.listing import list_pages
from stateguard_adapters.mcp.sdk.bridge import as_response, asker, error_response
from stateguard_adapters.mcp.session.audience import is_the_models, uncached
from stateguard_adapters.mcp.session.kinship import pools_of
from stateguard_adapters.mcp.state import check_rules
from stateguard_adapters.mcp.state.guard import ServerState
from stateguard_adapters.mcp.state_seam import Admitted, Request, Setting, StateGuard
from stateguard_adapters.mcp.wire.messages import META_CLIENT, Ask, Json, Message, refusal_reply
from stateguard_adapters.mcp.wire.tasks import final_response
from stateguard_adapters.records.memory.family import ALONE, Family, after, pooled

Server = TypeVar("Server")

_CREDENTIALS = ("authorization", "api-key", "x-api-key")
_MOST_SESSIONS = 256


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
    def __init__(self, name: str, guard: ToolGuard, scope: Callable[[Any], str] | None) -> None:
        self._name = name
        self._guard = guard
        self._scope = scope
        self._prefix = f"mcp/{name}/"
        self._tools: Mapping[str, Json] | None = None
        self._sessions: Recent[str, StateGuard] = Recent(_MOST_SESSIONS)
        self._connections: weakref.WeakKeyDictionary[Any, tuple[str, Family]] = weakref.WeakKeyDictionary()
        self._claimed = self._warned = False
        self._mutex = threading.Lock()

    async def __call__(self, context: Any, call_next: Any) -> Any:
        if context.method not in ("tools/call", "resources/read") or context.request_id is None:
            return await call_next(context)
        message = Message({"id": context.request_id, "method": context.method, "params": dict(context.params or {})})

        async def send(method: str, params: Json) -> Any:
            meta = message.modern_meta
            return await call_next(replace(context, method=method, params={**params, "_meta": meta}, meta=meta))

        named = self._scope(context) if self._scope else None
        try:
            admit = partial(self._admit, context, named, message, asker(send), ordered_time())
            admitted = await off_loop(admit, undo=lambda taken: taken and taken.abandon())
        except Refusal as refusal:
            return _refuse(message, refusal)
        if admitted is None:
            return await call_next(context)
        if admitted.arguments is not None:
            context = replace(context, params={**context.params, "arguments": admitted.arguments})
        try:
            result = await call_next(context)
        except Exception as error:
            await off_loop(partial(admitted.finish, response := error_response(error)))
            if response and (amended := admitted.amended(response)) is not response:
                return amended["result"]
            raise
        except BaseException:
            submit(admitted.finish, None)
            raise
        await off_loop(partial(admitted.finish, response := as_response(result)))
        amended = admitted.amended(response)
        if context.method == "resources/read" and self._guard.referee.mode == "enforce":
            amended = uncached(amended)
        return result if amended is response else amended["result"]

    def _admit(self, context: Any, named: str | None, message: Message, ask: Ask, arrived: float) -> Admitted | None:
        try:
            tools = self._list(ask)
            state = self._session(
                *self._scope_of(context, message) if named is None else (f"{self._prefix}={named}", ALONE)
            )
        except (Unverifiable, Misuse) as cause:
            self._guard.referee.refuse(unverified(str(message.method), cause))
            return None
        from mcp.server.apps import client_supports_apps

        def replay(method: str, params: Json, timeout: float) -> Json:
            return final_response(ask, method, params, timeout)

        request = Request(context.method, message.params, arrived, replay, tools, {"name": self._name})
        if not is_the_models(request, client_has_apps=client_supports_apps(context)):
            return None
        return state.begin(request) if state.concerns(request) else None

    def _list(self, ask: Ask) -> Mapping[str, Json]:
        """The tools that this caller is offered now: the same object for as long as they are the same."""
        pages = list_pages(ask, TOOLS, limits.ANSWER_SECONDS)
        tools, known = {tool["name"]: tool for page in pages for tool in page["tools"]}, self._tools
        if known is not None and tools == known:
            return known
        if known is None:  # later lists may be cut down to what one caller is allowed
            check_rules(self._guard, self._name, tools, {"name": self._name})
        self._tools = tools
        return tools

    def _session(self, scope: str, relatives: Family) -> StateGuard:
        setting = Setting(self._guard, self._name, scope, family=relatives)
        return self._sessions.keep(scope, lambda: ServerState(setting, inside=True))

    def _scope_of(self, context: Any, message: Message) -> tuple[str, Family]:
        """Over HTTP, the caller's credentials and conversation; otherwise its connection."""
        if (headers := getattr(context.request, "headers", None)) is None:
            return self._scope_of_connection(_connection_of(context.session) or self)
        named, session = headers.get("stateguard-scope"), None if message.modern_meta else headers.get("mcp-session-id")
        tokens = list(map(headers.get, _CREDENTIALS))
        relatives = pooled([f"{self._prefix}+{pool}" for pool in pools_of(tokens, tokens, named, session)])
        if not (conversation := named or session):
            conversation = message.modern_meta.get(META_CLIENT)
            if not self._warned:
                self._guard.referee.note("shared_scope", "warning", server=self._name)
            self._warned = True
        return f"{self._prefix}={digest(ascii([*tokens, conversation]).encode())[7:39]}", relatives

    def _scope_of_connection(self, connection: object) -> tuple[str, Family]:
        with self._mutex:
            if connection not in self._connections:
                if self._claimed:
                    self._connections[connection] = f"{self._prefix}={os.urandom(16).hex()}", ALONE
                else:  # a server on stdio has one connection, and may be a restart of an earlier one
                    relatives = after(self._guard.ended_scopes(prefix := self._prefix + "~served/"))
                    scope, release = self._guard.claim_scope(prefix)
                    self._connections[connection] = scope, relatives
                    weakref.finalize(self, release)
                    self._claimed = True
            return self._connections[connection]


def _connection_of(session: Any) -> object:
    """An object that lasts as long as a connection. The SDK makes sessions anew for each request, and offers none."""
    with contextlib.suppress(AttributeError):  # a client in this process, which calls the server directly
        return session._request_outbound._inner._back_notify.__self__
    return getattr(getattr(session, "_connection", None), "outbound", None)


def _refuse(message: Message, refusal: Refusal) -> Json:
    response = refusal_reply(message, refusal).data
    if "error" in response:
        from mcp import MCPError

        raise MCPError(code=response["error"]["code"], message=str(refusal))
    return dict(response["result"])
