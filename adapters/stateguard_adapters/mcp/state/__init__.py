"""Guard the state behind an MCP server by repeating the reads that a write depends on."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stateguard.tools import ToolGuard
    from stateguard_adapters.mcp.state.interface import Setting, StateGuard
    from stateguard_adapters.mcp.wire.messages import Json


def open_state(setting: Setting) -> StateGuard:
    """The guard for one session."""
    from stateguard_adapters.mcp.state.guard import ServerState

    return ServerState(setting)


def check_rules(guard: ToolGuard, server: str, tools: Mapping[str, Json], server_info: Json) -> None:
    """Raise `Misuse` if a rule cannot work with these tools."""
    from stateguard import Misuse
    from stateguard_adapters.records.calls.catalog import Catalog
    from stateguard_adapters.records.reports.lint import check

    faults = [finding for finding in check(Catalog(guard.rules, server, tools, server_info)) if finding.fatal]
    if faults:
        source = f"rules file {guard.rules.path}" if guard.rules.path else "rules"
        raise Misuse("\n".join(f"{source}: {fault}" for fault in faults))
