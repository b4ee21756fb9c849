"""Bind, serve, and stop without cutting off the calls that are in flight."""

from __future__ import annotations

import argparse
import asyncio
import contextlib
import signal
import socket
from collections.abc import Iterator

import uvicorn

from stateguard import Misuse
from stateguard_adapters.mcp.http.client.address import Address, is_loopback
from stateguard_adapters.mcp.http.client.endpoint import Endpoint
from stateguard_adapters.mcp.http.server.app import Admission, application, host_name
from stateguard_adapters.mcp.http.server.backend import Backend, Passthrough
from stateguard_adapters.mcp.http.server.children import Children
from stateguard_adapters.mcp.http.server.gateway import Gateway
from stateguard_adapters.mcp.http.server.identity import Identifier
from stateguard_adapters.mcp.http.server.system import allow_descriptors, bind, report_loop_error, steady_the_heap
from stateguard_adapters.mcp.session.server import GuardedServer
from stateguard_adapters.mcp.stdio.serve import stop_signals
from stateguard_adapters.mcp.wire.stderr import tell

# Longer than load balancers keep an idle connection, so that they are the ones to close it.
_KEEP_ALIVE_SECONDS = 75
# After the grace, for the errors of the calls that were cut off to reach their clients.
_LAST_WORDS_SECONDS = 1.0


def listen(server: GuardedServer, address: Address | None, args: argparse.Namespace) -> None:
    """Serve the server at `address`, or else copies of its command."""
    host, port = parse_listen(args.listen)
    admission = Admission.of([host, *args.allow_host], args.allow_origin)
    identifier = Identifier(args.scope, args.pass_header, args.caller_header)
    endpoint = Endpoint(address) if address else None
    allow_descriptors()
    steady_the_heap()

    async def serve(bound: socket.socket) -> None:
        asyncio.get_running_loop().set_exception_handler(report_loop_error)
        backend: Backend = Passthrough(endpoint) if endpoint else Children(server, args.max_children, args.idle_timeout)
        gateway = Gateway(server, backend, identifier)
        config = uvicorn.Config(
            application(gateway, admission, server.guard.referee.store, backend),
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=args.grace + 3,
        )
        service = _Service(config, gateway, args.grace)
        with service.signals():
            tell(f"listening on http://{host}:{bound.getsockname()[1]}/mcp")
            try:
                await service.serve([bound])
            finally:
                await gateway.close()

    with bind(host, port) as bound:
        if not is_loopback(host) and (address is None or address.headers):
            tell("whoever can reach this address can use the server: the proxy itself asks for no credentials")
        asyncio.run(serve(bound))


def parse_listen(text: str) -> tuple[str, int]:
    """The host and port in `PORT`, `:PORT`, `HOST:PORT` or `[IPV6]:PORT`."""
    host, _, port = text.rpartition(":")
    name = host_name(f"{host or '127.0.0.1'}:{port}")
    if not (name and port.isdecimal()) or int(port) > 65535:
        raise Misuse(f"--listen takes PORT or HOST:PORT, such as 127.0.0.1:8080 or [::1]:8080, not {text!r}")
    return name, int(port)


class _Service(uvicorn.Server):
    """A server that stops in our own way: standing streams end at once, and calls get their grace."""

    def __init__(self, config: uvicorn.Config, gateway: Gateway, grace: float) -> None:
        super().__init__(config)
        self._gateway = gateway
        self._grace = grace

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """uvicorn would raise the signal again when it is done, before the children have been stopped."""
        yield

    @contextlib.contextmanager
    def signals(self) -> Iterator[None]:
        loop = asyncio.get_running_loop()
        before = {
            number: signal.signal(number, lambda *_: loop.call_soon_threadsafe(self._stop)) for number in stop_signals()
        }
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def _stop(self) -> None:
        """A second signal cuts the grace short."""
        grace = 0 if self.should_exit else self._grace
        self._gateway.stop(grace)
        self.should_exit = True
        asyncio.get_running_loop().call_later(grace + _LAST_WORDS_SECONDS, self._hang_up)

    def _hang_up(self) -> None:
        """A client that has stalled in sending its request, or in reading the reply, would hold up the stop."""
        for connection in list(self.server_state.connections):
            connection.transport.abort()
