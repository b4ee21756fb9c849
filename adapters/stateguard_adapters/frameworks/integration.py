"""What the user gave an integration, and what it keeps from one call to the next."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from stateguard import Misuse
from stateguard.adapter import Recent, ordered_time
from stateguard.tools import ToolGuard
from stateguard_adapters.frameworks.agent_tool import AgentTool
from stateguard_adapters.frameworks.checks.touches import Locate
from stateguard_adapters.frameworks.frame import Frame, StoreUrl, require_guard
from stateguard_adapters.frameworks.functions.declarations import declared_on
from stateguard_adapters.frameworks.lineage import UNIQUE_LENGTH
from stateguard_adapters.frameworks.named_reads import NamedReads, Reads
from stateguard_adapters.fs import File

if TYPE_CHECKING:
    from stateguard_adapters.frameworks.checks.records import Functions
    from stateguard_adapters.frameworks.mcp.clients import Clients

Root = str | os.PathLike[str] | None
#: Gives all the tools of an agent. It is called only where they matter.
Siblings = Callable[[], Iterable[AgentTool]]
#: Their own tools plan, hand over or work in a sandbox, and are not about the application's records.
_FRAMEWORKS = (
    "agents.",
    "crewai.",
    "deepagents.",
    "google.adk.",
    "langchain.",
    "langchain_anthropic.",
    "langgraph",
    "pydantic_ai",
    "strands.",
)


class Integration:
    """`framework` is the name that scopes and pins carry."""

    def __init__(
        self, framework: str, guard: ToolGuard | None, root: Root, mcp: bool, reads: Reads = (), store: StoreUrl = None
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
        self.is_set_up = False
        self._turns: Recent[tuple[str, str | None], tuple[str, float]] = Recent()

    @cached_property
    def clients(self) -> Clients:
        from stateguard_adapters.frameworks.mcp.clients import Clients

        return Clients(self.guard, self.framework, self.reads)

    @cached_property
    def functions(self) -> Functions:
        from stateguard_adapters.frameworks.checks.records import Functions

        return Functions(self.guard, self.reads)

    def set_up(self, tools: Iterable[AgentTool], *, are_all: bool = True) -> None:
        """Check `reads` against the tools, and warn if no write can be guarded. That waits until they `are_all`."""
        if self.is_set_up:
            return
        self.reads.match(known := list(tools), are_all=are_all)
        self.is_set_up = are_all
        plain = self.plain(known)
        is_described = (declared_on(t.functions) or t.remote or t.built_in or self.names_files(t) for t in known)
        if are_all and plain and not any(is_described):
            from stateguard_adapters.records.calls.roles import has_reads
            from stateguard_adapters.records.reports.coverage import writes

            catalog = self.functions.catalog(plain)
            if not has_reads(catalog) and (gaps := [cover.tool for cover in writes(catalog) if cover.is_a_gap]):
                warnings.warn(
                    f"stateguard guards none of this agent's writes ({', '.join(dict.fromkeys(gaps))}), as it has no "
                    "tool that is known to only read and may be repeated. Name such tools with reads=[...]",
                    RuntimeWarning,
                    stacklevel=2,
                )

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

    async def withheld(self, tools: Iterable[AgentTool]) -> set[str]:
        """The names of the MCP tools that differ from their pins, and that the model is not to be offered."""
        remote = [tool for tool in tools if self.guards_server_of(tool)]
        return await self.clients.withheld(remote) if remote else set()

    def rule(self, tool: AgentTool) -> tuple[str, str | None, Mapping[str, Any] | None]:
        """The name and the server by which the rules know a tool, and its rule."""
        names: list[tuple[str, str | None]] = [(tool.name, tool.server)]
        if tool.remote and self.guard.rules.data.get("rule"):
            names.append((tool.remote.tool, tool.remote.pin_name(self.framework).partition("@")[0]))
        for name, server in names:
            if rule := self.guard.rules.find(name, server):
                return name, server, rule
        return tool.name, tool.server, None

    def names_files(self, tool: AgentTool) -> bool:
        """Whether the tool's rule says which files it shows or depends on."""
        rule = self.rule(tool)[2]
        return bool(rule and (rule.get("shows") or any("file" in item for item in rule.get("depends", ()))))

    def only_reads(self, tool: AgentTool) -> bool:
        """Whether a Python tool has been named as a read."""
        rule = self.rule(tool)[2]
        return bool(rule.get("read_only", tool.read_only) if rule else tool.read_only) or self.reads(tool.name)

    def plain(self, tools: Iterable[AgentTool]) -> dict[str, AgentTool]:
        """The application's Python tools that nothing else describes. What they depend on is inferred."""
        return {
            tool.name: tool
            for tool in tools
            if tool.function and not (tool.remote or tool.built_in or declared_on(tool.functions))
            if not self.names_files(tool)
            if not str(getattr(tool.function, "__module__", "")).startswith(_FRAMEWORKS) or self.reads(tool.name)
        }


def _beneath(root: Root) -> Locate | None:
    """Find relative paths in a folder, in place of the working folder."""
    if root is None:
        return None
    if not isinstance(root, str | os.PathLike):
        raise Misuse(f"root must be the path of a folder, not {root!r}")
    folder = os.path.abspath(root)
    return lambda path: File(os.path.join(folder, os.path.expanduser(path)))
