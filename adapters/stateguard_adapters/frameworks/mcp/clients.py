"""The proxy's session, for each MCP server and conversation of one integration."""

from __future__ import annotations

import contextlib
import contextvars
import threading
import weakref
from collections.abc import Callable, Container, Iterable, Iterator
from functools import partial
from typing import Any

from stateguard import Refusal, Unverifiable, limits
from stateguard.adapter import Recent, digest, off_loop
from stateguard.tools import Rules, ToolGuard
from stateguard_adapters.frameworks.agent_tool import AgentTool
from stateguard_adapters.frameworks.awaiting import wait_for
from stateguard_adapters.frameworks.frame import Frame
from stateguard_adapters.frameworks.mcp.interception import Forward, ask_through, intercepted, server_info
from stateguard_adapters.frameworks.mcp.remote import Remote
from stateguard_adapters.mcp.pins.entries import TOOLS, EntryName
from stateguard_adapters.mcp.pins.listing import list_pages
from stateguard_adapters.mcp.sdk.bridge import as_response, carry
from stateguard_adapters.mcp.session.server import GuardedServer
from stateguard_adapters.mcp.session.session import Session
from stateguard_adapters.mcp.state.guard import ServerState
from stateguard_adapters.mcp.state.interface import Admitted, Request, Setting
from stateguard_adapters.mcp.wire.messages import META_REFUSAL, Ask, Json, Message
from stateguard_adapters.records.memory.family import Family
from stateguard_adapters.records.memory.history import Occasion

_occasion: contextvars.ContextVar[Occasion] = contextvars.ContextVar("stateguard_occasion")
_introduced: weakref.WeakSet[Session] = weakref.WeakSet()


class Clients:
    """The guards of one integration's servers. It is safe to use from several threads and event loops."""

    def __init__(self, guard: ToolGuard, framework: str, is_named_read: Callable[[str], bool]) -> None:
        self._is_named_read = is_named_read
        self._guard = guard.with_rules(_without_files(guard.rules))
        self._framework = framework
        self._servers: dict[str, GuardedServer] = {}
        self._sessions: Recent[tuple[str, str], Session] = Recent()
        #: Whether a definition may be offered to the model, and the pins by which that was decided.
        self._verdicts: Recent[tuple[str, str], tuple[object, bool]] = Recent(10_000)
        self._mutex = threading.Lock()

    def server(self, remote: Remote) -> GuardedServer:
        """The pins of a tool's server."""
        name = remote.pin_name(self._framework)
        with self._mutex:
            if name not in self._servers:
                self._servers[name] = GuardedServer(name, self._guard)
            return self._servers[name]

    @contextlib.contextmanager
    def guarding(self, frame: Frame, remote: Remote, occasion: Occasion) -> Iterator[None]:
        """Guard the call that the framework sends from inside a `with`.

        A refusal is raised at the end, in place of whatever the framework has made of it.
        """
        refusals: list[Refusal] = []

        async def handle(client: Any, params: Json, forward: Forward) -> Json:
            session = self._session(self.server(remote), frame)
            await _introduce(session, client)
            _occasion.set(occasion)
            exchange = session.open(_request("tools/call", params), ask_through(client))
            response = await carry(exchange, lambda sent: forward(sent.get("arguments")))
            refusals[:] = _refusal_in(response)
            return response

        try:
            with intercepted(remote.tool, handle):
                yield
        except Exception:
            if not refusals:
                raise
        if refusals:
            raise refusals[0]

    def precheck(self, frame: Frame, remote: Remote, arguments: Json, occasion: Occasion) -> None:
        """Raise the `Refusal` that a call would meet now because it is stale. Nothing is sent but the replays."""

        def verify(request: Request) -> None:
            with self._guard.dry_run() as guard:
                state = ServerState(self._setting(self.server(remote), guard, frame))
                if state.concerns(request):
                    state.begin(request).abandon()

        self._ahead_of_the_call(remote, arguments, occasion._replace(needs_approval=False), verify)

    def bind(self, frame: Frame, remote: Remote, arguments: Json, occasion: Occasion) -> None:
        """Hold a call to its record as that is now."""
        state = ServerState(self._setting(self.server(remote), self._guard, frame))
        with contextlib.suppress(Refusal):
            self._ahead_of_the_call(remote, arguments, occasion, state.bind)

    def _ahead_of_the_call(
        self, remote: Remote, arguments: Json, occasion: Occasion, step: Callable[[Request], None]
    ) -> None:
        """Take a step on the framework's connection. Only a refusal is raised: the call meets any other fault too."""
        refusals: list[Refusal] = []

        def take_step(ask: Ask) -> None:
            params, pins = {"name": remote.tool, "arguments": arguments}, self.server(remote).pins()
            try:
                step(Request("tools/call", params, occasion.decided, ask, pins.main(TOOLS.name), pins.info, occasion))
            except Refusal as refusal:  # the framework's client would wrap it, or take it for a broken connection
                refusals.append(refusal)

        async def job(client: Any) -> None:
            await off_loop(partial(take_step, ask_through(client)))

        with contextlib.suppress(Exception):
            wait_for(remote.visit(job))
        if refusals:
            raise refusals[0]

    async def _approved(self, remote: Remote) -> Container[str]:
        """The tools that the server lists now as they are pinned. First use pins them."""
        session = self.server(remote).session("")

        def compare(ask: Ask) -> set[str]:
            exchange = session.open(_request("tools/list", {}), ask)
            if exchange.admit():
                raise Unverifiable("the server's tools could not be pinned")
            tools = [tool for page in list_pages(ask, TOOLS, session.server.timeout) for tool in page["tools"]]
            shown = exchange.finish(Message({"id": 1, "result": {"tools": tools}})).data["result"]["tools"]
            pinned = {tool["name"]: tool for tool in shown}
            drift = session.server.judge.drift
            named = ((tool["name"], tool) for tool in tools if tool["name"] in pinned)
            changed = {name for name, tool in named if drift(EntryName(TOOLS.name, name), tool, [pinned[name]])}
            return pinned.keys() - changed

        async def job(client: Any) -> set[str]:
            await _introduce(session, client)
            return await off_loop(partial(compare, ask_through(client)))

        names: set[str] = await remote.visit(job)
        return names

    async def withheld(self, tools: Iterable[AgentTool]) -> set[str]:
        """The names of the tools that the model must not be shown: they are new or changed, and not approved.

        A server is asked only when the framework holds a definition that has not been judged by the present pins.
        """
        hidden: set[str] = set()
        lists: dict[str, Container[str] | None] = {}
        for tool in tools:
            if tool.remote is None:
                continue
            server = self.server(tool.remote)
            key = (server.name, digest(ascii([tool.name, tool.description, dict(tool.schema)]).encode()))
            pins, allowed = self._verdicts.get(key) or (None, True)
            if server.name not in lists and pins is not server.pins():
                lists[server.name] = None
                with contextlib.suppress(Exception):  # each call is verified all the same
                    lists[server.name] = await self._approved(tool.remote)
            if (approved := lists.get(server.name)) is not None:
                self._verdicts.put(key, (server.pins(), allowed := tool.remote.tool in approved))
            if not allowed:
                hidden.add(tool.name)
        return hidden

    def _session(self, server: GuardedServer, frame: Frame) -> Session:
        setting = self._setting(server, self._guard, frame)
        make = partial(Session, server, lambda: (_DatedState(setting), lambda: None))
        return self._sessions.keep((server.name, frame.scope), make)

    def _setting(self, server: GuardedServer, guard: ToolGuard, frame: Frame) -> Setting:
        prefix = f"{server.scope_prefix}="
        return Setting(
            guard,
            server.family,
            prefix + frame.scope,
            family=Family(frame.relatives(prefix)),
            is_named_read=self._is_named_read,
            # The server may be a proxy of the same name, which would wait for a record's lock while this call holds it.
            lock_suffix=";framework",
        )


async def listed(remote: Remote) -> tuple[dict[str, Json], Json]:
    """The tools that a server lists now, and its `serverInfo`. Nothing is pinned."""

    async def job(client: Any) -> tuple[list[Json], Json]:
        pages = await off_loop(partial(list_pages, ask_through(client), TOOLS, limits.ANSWER_SECONDS))
        return pages, server_info(client)

    pages, info = await remote.visit(job)
    return {tool["name"]: tool for page in pages for tool in page["tools"]}, info


class _DatedState(ServerState):
    """Unlike a proxy, an integration knows when the model decided on a call. Reads made since do not validate it."""

    def begin(self, request: Request) -> Admitted:
        occasion = _occasion.get()
        return super().begin(request._replace(arrived=occasion.decided, occasion=occasion))


def _without_files(rules: Rules) -> Rules:
    """The integration guards the files that a rule names, since it knows the turn, the approval and the root."""
    kept: list[Any] = []
    for rule in rules.data.get("rule", ()):
        reads = [item for item in rule.get("depends", ()) if "file" not in item]
        rest = {key: value for key, value in rule.items() if key != "shows"}
        kept.append({**rest, "depends": reads} if "depends" in rule or "shows" in rule else rule)
    return Rules({**rules.data, "rule": kept}, rules.path)


def _request(method: str, params: Json) -> Message:
    return Message({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})


async def _introduce(session: Session, client: Any) -> None:
    """The framework has shaken hands already. Presets go by the name that the server gave then."""
    if session not in _introduced and (info := server_info(client)):
        exchange = session.open(_request("initialize", {}), ask_through(client))
        offered = as_response(getattr(client, "server_capabilities", None))["result"] or {}
        result = {"serverInfo": info, "capabilities": {"tools": offered.get("tools", {})}}
        await off_loop(partial(exchange.finish, Message({"id": 1, "result": result})))
        _introduced.add(session)


def _refusal_in(response: Json) -> list[Refusal]:
    """The refusal that a response carries, whether this process made it or a proxy in front of the server did."""
    result = response["result"]
    text = result["content"][0].get("text", "") if result.get("isError") and result.get("content") else ""
    code = (result.get("_meta") or {}).get(META_REFUSAL)
    if not (text and code):
        return []
    refusal = Refusal(text)
    refusal.code = str(code)
    return [refusal]
