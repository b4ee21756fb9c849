"""The config files of MCP clients: find them, and put the proxy in front of their servers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stateguard_adapters.clients.listing import ClientServer, list_servers

__all__ = ["ClientServer", "list_servers"]


def __getattr__(name: str) -> Any:
    """Import on first use: the hooks need only the editors of this package."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from stateguard_adapters.clients import listing

    return getattr(listing, name)
