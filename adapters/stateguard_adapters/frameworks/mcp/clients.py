"""The pins of the MCP servers that one integration's agents use, and the proxy's session for each conversation."""

from __future__ import annotations

import contextlib
import contextvars
import threading
import weakref
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from stateguard import Unverifiable, limits
from stateguard.adapter import Recent, digest, off_loop
from stateguard.tools import Rules, ToolGuard
from stateguard_adapters.frameworks.agent_tool import AgentTool
from stateguard_adapters.frameworks.frame import Frame
from stateguard_adapters.frameworks.mcp.interception import ask_through, server_info
from stateguard_adapters.frameworks.mcp.remote import Remote
from stateguard_adapters.mcp.pins.entries import TOOLS, EntryName
from stateguard_adapters.mcp.pins.listing import list_pages
from stateguard_adapters.mcp.sdk.bridge import as_response
from stateguard_adapters.mcp.session.exchange import Exchange
from stateguard_adapters.mcp.session.server import GuardedServer
from stateguard_adapters.mcp.session.session import Session
from stateguard_adapters.mcp.state.guard import ServerState
from stateguard_adapters.mcp.state.interface import Admitted, Request, Setting
from stateguard_adapters.mcp.wire.messages import Ask, Json, Message
from stateguard_adapters.records.memory.family import Family
from stateguard_adapters.records.memory.history import Occasion

_occasion: contextvars.ContextVar[Occasion] = contextvars.ContextVar("stateguard_occasion")
_introduced: weakref.WeakSet[Session] = weakref.WeakSet()


class Clients:
    """It is safe to use from several threads and event loops."""

    def __init__(self, guard: ToolGuard, framework: str, is_named_read: Callable[[str], bool]) -> None:
        self.guard = guard.with_rules(_without_files(guard.rules))
        self._is_named_read = is_named_read
        self._framework = framework
        self._servers: dict[str, GuardedServer] = {}
        self._sessions: Recent[tuple[str, str], Session] = Recent()
        #: For each definition, the pins by which it was judged, and whether it may be offered to the model.
        self._verdicts: Recent[tuple[str, str], tuple[object, bool]] = Recent(10_000)
        self._mutex = threading.Lock()

    def server(self, remote: Remote) -> GuardedServer:
        """The pins of a tool's server."""
        name = remote.pin_name(self._framework)
        with self._mutex:
            if name not in self._servers:
                self._servers[name] = GuardedServer(name, self.guard)
            return self._servers[name]

    def setting(self, server: GuardedServer, frame: Frame) -> Setting:
        """What the guard of a server's state is told of a conversation."""
        return Setting(
            self.guard,
            server.family,
            server.named(frame.scope),
            family=Family(frame.relatives(server.named(""))),
            is_named_read=self._is_named_read,
            # The server may be a proxy of the same name, which would wait for a record's lock while this call holds it.
            lock_suffix=";framework",
        )

    async def open_call(
        self, server: GuardedServer, frame: Frame, client: Any, params: Json, occasion: Occasion
    ) -> Exchange:
        """Hand a call that a connected client is about to send to its conversation's session."""
        setting = self.setting(server, frame)
        make = partial(Session, server, lambda: (_DatedState(setting), lambda: None))
        await _introduce(session := self._sessions.keep((server.name, frame.scope), make), client)
        _occasion.set(occasion)
        return session.open(_request("tools/call", params), ask_through(client))

    async def withheld(self, tools: Iterable[AgentTool]) -> set[str]:
        """The names of the tools that the model must not be shown: they are new or changed, and not approved.

        A server is asked only when the framework holds a definition that has not been judged by the present pins.
        """
        hidden: set[str] = set()
        lists: dict[str, set[str] | None] = {}
        for tool in tools:
            if tool.remote is None:
                continue
            server = self.server(tool.remote)
            key = (server.name, digest(ascii([tool.name, tool.description, tool.schema()]).encode()))
            pins, allowed = self._verdicts.get(key) or (None, True)
            if server.name not in lists and pins is not server.pins():
                lists[server.name] = None
                with contextlib.suppress(Exception):  # each call is verified all the same
                    lists[server.name] = await tool.remote.visit(partial(_approved, server.session("")))
            if (approved := lists.get(server.name)) is not None:
                self._verdicts.put(key, (server.pins(), allowed := tool.remote.tool in approved))
            if not allowed:
                hidden.add(tool.name)
        return hidden


class _DatedState(ServerState):
    """Unlike a proxy, an integration knows when the model decided on a call. Reads made since do not validate it."""

    def begin(self, request: Request) -> Admitted:
        occasion = _occasion.get()
        return super().begin(request._replace(arrived=occasion.decided, occasion=occasion))


async def listed(remote: Remote) -> tuple[dict[str, Json], Json]:
    """The tools that a server lists now, and its `serverInfo`. Nothing is pinned."""

    async def job(client: Any) -> tuple[dict[str, Json], Json]:
        return await off_loop(partial(tools_now, ask_through(client))), server_info(client)

    found: tuple[dict[str, Json], Json] = await remote.visit(job)
    return found


def tools_now(ask: Ask) -> dict[str, Json]:
    """Ask a server for its tools, and give them by name."""
    return {tool["name"]: tool for tool in _tool_list(ask, limits.ANSWER_SECONDS)}


def _tool_list(ask: Ask, seconds: float) -> list[Json]:
    return [tool for page in list_pages(ask, TOOLS, seconds) for tool in page["tools"]]


async def _approved(session: Session, client: Any) -> set[str]:
    """The tools that a server lists now as they are pinned. First use pins them."""
    ask, drift = ask_through(client), session.server.judge.drift

    def compare() -> set[str]:
        exchange = session.open(_request("tools/list", {}), ask)
        if exchange.admit():
            raise Unverifiable("the server's tools could not be pinned")
        tools = _tool_list(ask, session.server.timeout)
        shown = exchange.finish(Message({"id": 1, "result": {"tools": tools}})).data["result"]["tools"]
        pinned = {tool["name"]: tool for tool in shown}
        named = ((tool["name"], tool) for tool in tools if tool["name"] in pinned)
        changed = {name for name, tool in named if drift(EntryName(TOOLS.name, name), tool, [pinned[name]])}
        return pinned.keys() - changed

    await _introduce(session, client)
    return await off_loop(compare)


async def _introduce(session: Session, client: Any) -> None:
    """The framework has shaken hands already. Presets go by the name that the server gave then."""
    if session not in _introduced and (info := server_info(client)):
        exchange = session.open(_request("initialize", {}), ask_through(client))
        offered = as_response(getattr(client, "server_capabilities", None))["result"] or {}
        result = {"serverInfo": info, "capabilities": {"tools": offered.get("tools", {})}}
        await off_loop(partial(exchange.finish, Message({"id": 1, "result": result})))
        _introduced.add(session)


def _request(method: str, params: Json) -> Message:
    return Message({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})


def _without_files(rules: Rules) -> Rules:
    """The integration guards the files that a rule names, since it knows the turn, the approval and the root."""
    kept: list[Any] = []
    for rule in rules.data.get("rule", ()):
        reads = [item for item in rule.get("depends", ()) if "file" not in item]
        rest = {key: value for key, value in rule.items() if key != "shows"}
        kept.append({**rest, "depends": reads} if "depends" in rule or "shows" in rule else rule)
    return Rules({**rules.data, "rule": kept}, rules.path)
