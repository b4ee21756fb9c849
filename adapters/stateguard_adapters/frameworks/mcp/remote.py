"""A tool on an MCP server that a framework has connected to, and the name under which that server is pinned."""

from __future__ import annotations

import os
import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any

from stateguard.adapter import digest

#: Something to do with a connected `mcp.ClientSession`.
SessionJob = Callable[[Any], Awaitable[Any]]


@dataclass(frozen=True, eq=False)
class Remote:
    """`visit` runs a job on the framework's connection to the server, with the framework's credentials."""

    #: As the server names it, without the framework's prefix.
    tool: str
    visit: Callable[[SessionJob], Awaitable[Any]]
    #: The name that the user gave the server.
    given: str | None = None
    #: A mapping or an object with `command` and `args`, or with `url`.
    address: object = None
    #: What else tells the server from others, its own name first.
    marks: tuple[str | None, ...] = ()

    def pin_name(self, framework: str) -> str:
        return pin_name(framework, self.given, self.address, self.marks)

    @property
    def is_proxied(self) -> bool:
        return is_proxied(self.address)


def through_fastmcp(tool: str, client: Any, connected: AbstractAsyncContextManager[Any], given: str | None) -> Remote:
    """A tool of a FastMCP client. Entering `connected` connects the client, or joins the connection that it has."""

    async def visit(job: SessionJob) -> Any:
        async with connected:
            return await job(client.session)

    transport = client.transport
    servers = getattr(getattr(transport, "config", None), "mcpServers", {})
    if len(servers) == 1:
        [(name, address)] = servers.items()
        return Remote(tool, visit, given or name, address)
    in_process = getattr(getattr(transport, "server", None), "name", None)
    return Remote(tool, visit, given, transport, (in_process or "-".join(servers),))


def is_proxied(address: object) -> bool:
    """Whether the server's command is a stateguard proxy, which guards it already."""
    from stateguard_adapters.clients.proxy_call import ProxyCall

    return ProxyCall.parse(_command(address)) is not None


def pin_name(framework: str, given: str | None, address: object, marks: tuple[str | None, ...] = ()) -> str:
    """`NAME@FRAMEWORK-DIGEST`. Rules go by the name. The digest keeps two servers of one name from sharing pins."""
    from stateguard_adapters.mcp.pins.launch import default_name

    command, url = _command(address), str(_field(address, "url") or "")
    name = given or (default_name(command, url or None, {}) if command or url else next(filter(None, marks), "server"))
    apart = [url] if url else [os.getcwd(), *(command or marks)]
    return f"{_plain(name)}@{framework}-{digest(ascii(apart).encode())[-8:]}"


def _field(address: object, name: str) -> Any:
    return address.get(name) if isinstance(address, Mapping) else getattr(address, name, None)


def _command(address: object) -> list[str]:
    program = _field(address, "command")
    return [str(word) for word in (program, *(_field(address, "args") or ()))] if program else []


def _plain(name: str) -> str:
    return re.sub(r"[^\w.-]+", "-", name).strip(".-")[:64] or "server"
