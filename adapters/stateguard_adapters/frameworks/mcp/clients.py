"""The proxy's session, for each MCP server and conversation of one integration."""

from __future__ import annotations

import contextlib
import contextvars
import copy
import threading
import weakref
from collections.abc import Callable, Container, Iterable, Iterator
from functools import partial
from typing import Any

from stateguard import Refusal, Unverifiable, limits
from stateguard.adapter import Recent, digest, off_loop
from stateguard.tools import Rules, ToolGuard
from stateguard_adapters.frameworks import family
from stateguard_adapters.frameworks.agent_tool import AgentTool
from stateguard_adapters.frameworks.frame import Frame, with_rules
from stateguard_adapters.frameworks.mcp.carrying import abandon, admit
from stateguard_adapters.frameworks.mcp.interception import Forward, ask_through, intercepted, server_info
from stateguard_adapters.frameworks.mcp.remote import Remote
from stateguard_adapters.mcp.pins.entries import INFO, TOOLS, EntryName
from stateguard_adapters.mcp.pins.listing import list_pages
from stateguard_adapters.mcp.sdk.bridge import as_response, error_response
from stateguard_adapters.mcp.session.server import GuardedServer
from stateguard_adapters.mcp.session.session import Session
from stateguard_adapters.mcp.state import open_state
from stateguard_adapters.mcp.state.interface import Admitted, Request, Setting, StateGuard
from stateguard_adapters.mcp.wire.messages import META_REFUSAL, Ask, Json, Message
from stateguard_adapters.records.memory.history import Occasion

_occasion: contextvars.ContextVar[Occasion] = contextvars.ContextVar("stateguard_occasion")
_introduced: weakref.WeakSet[Session] = weakref.WeakSet()


class Clients:
    """Safe to use from several threads and event loops."""

    def __init__(self, guard: ToolGuard, framework: str, is_named_read: Callable[[str], bool]) -> None:
        self._is_named_read = is_named_read
        self._guard = _with_own_locks(with_rules(guard, _without_files(guard.rules)))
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
            response = await _call(session, client, params, forward, occasion)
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

    async def precheck(self, frame: Frame, remote: Remote, arguments: Json, occasion: Occasion) -> None:
        """Raise the `Refusal` that a call would meet now because it is stale. Nothing is sent but the replays."""

        def verify(request: Request) -> Refusal | None:
            try:
                with self._guard.dry_run() as guard:
                    abandon(admit(self._state(self.server(remote), guard, frame), request))
            except Refusal as refusal:
                return refusal
            return None

        if refusal := await self._ahead_of_the_call(remote, arguments, occasion._replace(needs_approval=False), verify):
            raise refusal

    async def bind(self, frame: Frame, remote: Remote, arguments: Json, occasion: Occasion) -> None:
        """Hold a call to its record as that is now."""
        state = self._state(self.server(remote), self._guard, frame)
        await self._ahead_of_the_call(remote, arguments, occasion, state.bind)

    async def _ahead_of_the_call(
        self, remote: Remote, arguments: Json, occasion: Occasion, step: Callable[[Request], Any]
    ) -> Any:
        def run(ask: Ask) -> Any:
            params, pins = {"name": remote.tool, "arguments": arguments}, self.server(remote).pins()
            tools, info = pins.main(TOOLS.name), next(iter(pins.forms(INFO)), {})
            return step(Request("tools/call", params, occasion.decided, ask, tools, info, occasion))

        with contextlib.suppress(Exception):  # the call itself meets the same fault
            return await remote.visit(lambda client: off_loop(partial(run, ask_through(client))))
        return None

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

        async def errand(client: Any) -> set[str]:
            await _introduce(session, client)
            return await off_loop(partial(compare, ask_through(client)))

        names: set[str] = await remote.visit(errand)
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
        state = partial(self._state, server, self._guard, Frame(frame.guard, frame.scope, family=frame.family))
        return self._sessions.keep(
            (server.name, frame.scope), partial(Session, server, lambda: (_Backdated(state()), lambda: None))
        )

    def _state(self, server: GuardedServer, guard: ToolGuard, frame: Frame) -> StateGuard:
        prefix = f"{server.scope_prefix}="
        relatives = family.of_records(frame, prefix)
        return open_state(
            Setting(guard, server.family, prefix + frame.scope, family=relatives, is_named_read=self._is_named_read)
        )


async def listed(remote: Remote) -> tuple[dict[str, Json], Json]:
    """The tools that a server lists now, and its `serverInfo`. Nothing is pinned."""

    async def errand(client: Any) -> tuple[list[Json], Json]:
        pages = await off_loop(partial(list_pages, ask_through(client), TOOLS, limits.ANSWER_SECONDS))
        return pages, server_info(client)

    pages, info = await remote.visit(errand)
    return {tool["name"]: tool for page in pages for tool in page["tools"]}, info


class _Backdated:
    """Unlike a proxy, an integration knows when the model decided on a call. Reads made since do not validate it."""

    def __init__(self, state: StateGuard) -> None:
        self._state = state

    def concerns(self, request: Request) -> bool:
        return self._state.concerns(request)

    def is_quick(self, request: Request) -> bool:
        return self._state.is_quick(request)

    def begin(self, request: Request) -> Admitted | None:
        occasion = _occasion.get()
        return self._state.begin(request._replace(arrived=occasion.decided, occasion=occasion))

    def holds_open_files(self) -> bool:
        return False

    def bind(self, request: Request) -> None:
        self._state.bind(request)


def _without_files(rules: Rules) -> Rules:
    """The integration guards the files that a rule names, since it knows the turn, the approval and the root."""
    kept: list[Any] = []
    for rule in rules.data.get("rule", ()):
        reads = [item for item in rule.get("depends", ()) if "file" not in item]
        rest = {key: value for key, value in rule.items() if key != "shows"}
        kept.append({**rest, "depends": reads} if "depends" in rule or "shows" in rule else rule)
    return Rules({**rules.data, "rule": kept}, rules.path)


def _with_own_locks(twin: ToolGuard) -> ToolGuard:
    """The server may be a proxy of the same name, which would wait for a record's lock while this call holds it."""
    shared = twin.referee

    def lock(names: Iterable[str], call: str = "") -> Any:
        return shared.lock([f"{name};framework" if name.startswith("mcp://") else name for name in names], call)

    twin.referee = copy.copy(shared)
    vars(twin.referee)["lock"] = lock
    return twin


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


async def _call(session: Session, client: Any, params: Json, forward: Forward, occasion: Occasion) -> Json:
    await _introduce(session, client)
    _occasion.set(occasion)
    exchange = session.open(_request("tools/call", params), ask_through(client))
    try:
        if refusal := await off_loop(exchange.admit):
            return refusal.data
        try:
            response = await forward(exchange.request.params.get("arguments"))
        except Exception as error:
            if failed := error_response(error):
                amended = await off_loop(partial(exchange.finish, Message({"id": 1, **failed})))
                if "result" in amended.data:
                    return amended.data
            raise
        return (await off_loop(partial(exchange.finish, Message({"id": 1, **response})))).data
    finally:
        exchange.cancel()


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
