"""What the user gave an integration, and what it keeps from one call to the next."""

from __future__ import annotations

import inspect
import os
import warnings
from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict

from stateguard import Misuse
from stateguard.adapter import Recent, ordered_time
from stateguard.tools import ToolGuard
from stateguard_adapters.frameworks.agent_tool import AgentTool, Locate
from stateguard_adapters.frameworks.branches import Branches
from stateguard_adapters.frameworks.frame import Frame
from stateguard_adapters.frameworks.functions.declarations import declared_on
from stateguard_adapters.frameworks.history import UNIQUE_LENGTH
from stateguard_adapters.frameworks.named_reads import NamedReads, Reads
from stateguard_adapters.fs import File

if TYPE_CHECKING:
    from stateguard_adapters.frameworks.mcp.clients import Clients
    from stateguard_adapters.records.calls.catalog import Catalog
    from stateguard_adapters.records.conversation import Conversation

Root = str | os.PathLike[str] | None
StoreUrl = str | os.PathLike[str] | None
Rule = Mapping[str, Any]

#: What rules, locks and the audit log call the plain tools together.
PLAIN_TOOLS = "python"


class Options(TypedDict, total=False):
    """The keywords that every `StateGuard` and `protect` takes."""

    #: The tools that only read, where their names do not say so: names, patterns or functions.
    reads: Reads
    #: The URL of another store.
    store: StoreUrl
    #: The folder in which the relative paths of tools with a rule start.
    root: Root
    #: False leaves the pins and the state of MCP servers to a proxy.
    mcp: bool


class Framework(NamedTuple):
    """`name` is what scopes and pins carry."""

    name: str
    #: The starts of its modules' names. The tools defined there plan, hand over or work in a sandbox, and are not
    #: about the application's records.
    modules: tuple[str, ...] = ()


class FoundAgent(NamedTuple):
    """One agent with all of its tools, as each framework's `agents_in` lists them."""

    name: str
    integration: Integration | None
    tools: list[AgentTool]


class Integration:
    """One `StateGuard()` or `protect(...)`. It is safe to use from several threads."""

    def __init__(
        self,
        framework: Framework,
        guard: ToolGuard | None = None,
        *,
        reads: Reads = (),
        store: StoreUrl = None,
        root: Root = None,
        mcp: bool = True,
    ) -> None:
        if not isinstance(mcp, bool):
            raise Misuse(f"mcp must be True or False, not {mcp!r}")
        self.framework = framework
        self.guard = require_guard(guard, store)
        self.locate = _beneath(root)
        self.mcp = mcp
        self.reads = NamedReads(reads)
        #: The plain tools of all the agents that it guards, where it knows them. One may write what another has read.
        self.shared_tools: dict[str, AgentTool] = {}
        #: By scope and family, the conversations with the plain tools.
        self.conversations: Recent[tuple[str, str | None], Conversation] = Recent()
        self.branches = Branches()
        self._is_set_up = False
        self._catalogs: Recent[object, Catalog] = Recent(64)
        self._turns: Recent[tuple[str, str | None], tuple[str, float]] = Recent()

    @cached_property
    def clients(self) -> Clients:
        """The guards of the MCP servers."""
        from stateguard_adapters.frameworks.mcp.clients import Clients

        return Clients(self.guard, self.framework.name, self.reads)

    def set_up(self, tools: Iterable[AgentTool], *, are_all: bool = True) -> None:
        """Learn some tools. Once they `are_all`, check `reads` against them, and warn if no write can be guarded."""
        if self._is_set_up:
            return
        if not are_all:
            self.reads.match(list(tools))
            return
        self.reads.require_among(known := list(tools))
        self._is_set_up = True
        if gaps := self._unguardable_writes(known):
            warnings.warn(
                f"stateguard guards none of this agent's writes ({', '.join(gaps)}), as it has no "
                "tool that is known to only read and may be repeated. Name such tools with reads=[...]",
                RuntimeWarning,
                stacklevel=2,
            )

    async def look_for_reads(self, agents: Callable[[], Awaitable[Iterable[FoundAgent]]]) -> None:
        """Where other agents have tools that only a run lists: ask for those if a name in `reads` has no match yet."""
        if not self.reads.unmatched:
            return
        try:
            tools = [tool for agent in await agents() for tool in agent.tools]
        except Exception:  # a server may be connected only when its agent's turn comes, and is then asked again
            return
        self.reads.require_among(tools)

    async def withheld(self, tools: Iterable[AgentTool]) -> set[str]:
        """The names of the MCP tools that differ from their pins, and that the model is not to be offered."""
        remote = [tool for tool in tools if self.guards_server_of(tool)]
        return await self.clients.withheld(remote) if remote else set()

    def decided(self, frame: Frame) -> float:
        """When the call's turn was first heard of. What was read since then, the model has not seen."""
        if not (turn := frame.turn):
            return ordered_time()
        # Where ids are counters, a later turn can have the name of an earlier one.
        key = (frame.scope, turn if len(frame.id or "") >= UNIQUE_LENGTH else None)
        known = self._turns.keep(key, lambda: (turn, ordered_time()))
        return known[1] if known[0] == turn else self._turns.put(key, (turn, ordered_time()))[1]

    def guards_server_of(self, tool: AgentTool) -> bool:
        """Whether this is an MCP tool whose server is not left to a proxy."""
        return bool(self.mcp and tool.remote and not tool.remote.is_proxied)

    def rule(self, tool: AgentTool) -> tuple[str, str | None, Rule]:
        """The name and the server by which the rules know a tool, and its rule, which may be empty."""
        names: list[tuple[str, str | None]] = [(tool.name, tool.server)]
        if tool.remote and self.guard.rules.data.get("rule"):
            names.append((tool.remote.tool, tool.remote.pin_name(self.framework.name).partition("@")[0]))
        for name, server in names:
            if rule := self.guard.rules.find(name, server):
                return name, server, rule
        return tool.name, tool.server, {}

    def shows_resources(self, tool: AgentTool) -> bool:
        """Whether a tool's decorators or its rule say what it shows, so that calling it can clear a refusal."""
        declared = declared_on(tool.functions)
        return bool(declared.shows if declared else self.rule(tool)[2].get("shows"))

    def plain(self, tools: Iterable[AgentTool]) -> dict[str, AgentTool]:
        """The application's Python tools that nothing else describes. What they depend on is inferred."""
        return {
            tool.name: tool
            for tool in tools
            if tool.function and not self._is_described(tool)
            if not str(getattr(tool.function, "__module__", "")).startswith(self.framework.modules)
            or self.reads(tool.name)
        }

    def catalog(self, tools: Mapping[str, AgentTool]) -> Catalog:
        """Plain tools as the guard of records takes them. It is kept, since making their schemas is slow."""

        def make() -> Catalog:
            from stateguard_adapters.records.calls.catalog import Catalog

            definitions = {name: _definition(tool) for name, tool in tools.items()}
            return Catalog(
                self.guard.rules, PLAIN_TOOLS, definitions, {}, is_named_read=self.reads, is_one_server=False
            )

        key = frozenset((name, tool.description, tool.needs_approval) for name, tool in tools.items())
        return self._catalogs.keep(key, make)

    def _is_described(self, tool: AgentTool) -> bool:
        return bool(tool.remote or tool.built_in or declared_on(tool.functions) or names_files(self.rule(tool)[2]))

    def _unguardable_writes(self, tools: list[AgentTool]) -> list[str]:
        """The plain tools that write, if nothing among all the tools could guard any of them."""
        if not (plain := self.plain(tools)) or any(map(self._is_described, tools)):
            return []
        from stateguard_adapters.records.calls.roles import has_reads
        from stateguard_adapters.records.reports.coverage import writes

        covers = () if has_reads(catalog := self.catalog(plain)) else writes(catalog)
        return list(dict.fromkeys(cover.tool for cover in covers if cover.is_a_gap))


def names_files(rule: Rule) -> bool:
    """Whether a rule says which files its tool shows or depends on."""
    return bool(rule.get("shows") or any("file" in item for item in rule.get("depends", ())))


def require_guard(guard: object, store: StoreUrl = None) -> ToolGuard:
    """The guard that the user passed, or the default one."""
    if guard is None:
        return ToolGuard(store=store)
    if store is not None:
        raise Misuse("give `store` or `guard`, not both: a ToolGuard takes a store itself")
    if not isinstance(guard, ToolGuard):
        raise Misuse(f"expected a stateguard.tools.ToolGuard, not {type(guard).__name__}")
    return guard


def _beneath(root: Root) -> Locate | None:
    """Find relative paths in a folder, in place of the working folder."""
    if root is None:
        return None
    if not isinstance(root, str | os.PathLike):
        raise Misuse(f"root must be the path of a folder, not {root!r}")
    folder = os.path.abspath(root)
    return lambda path: File(os.path.join(folder, os.path.expanduser(path)))


def _definition(tool: AgentTool) -> dict[str, Any]:
    try:
        schema = dict(tool.schema())
    except Exception:  # the framework has its own way to offer a tool whose types have no schema
        schema = {}
    streams = inspect.isgeneratorfunction(tool.function) or inspect.isasyncgenfunction(tool.function)
    return {
        "description": tool.description or "",
        "inputSchema": schema,
        "annotations": {"readOnlyHint": not streams} if tool.read_only or streams else {},
        "_meta": {"approval": tool.needs_approval},
    }
