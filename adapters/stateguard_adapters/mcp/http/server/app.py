"""The routes, readiness, and the checks that keep web pages from reaching a proxy on the person's own machine."""

from __future__ import annotations

import asyncio
import contextlib
import math
import re
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import NamedTuple

from starlette.applications import Starlette
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from stateguard import Misuse, StateguardError
from stateguard.adapter import Store, off_loop
from stateguard_adapters.mcp.http.client.address import ip_address, is_loopback
from stateguard_adapters.mcp.http.client.posting import OAUTH_ADVICE
from stateguard_adapters.mcp.http.replies import JSON, SESSION, Rejected
from stateguard_adapters.mcp.http.server.backend import Backend
from stateguard_adapters.mcp.http.server.gateway import Gateway
from stateguard_adapters.mcp.wire.stderr import tell, tell_seldom

_AUTHORITY = re.compile(r"([\w.-]+|\[[0-9a-f:.]+\])(?::(\d{1,5}))?", re.ASCII)
_ORIGIN = re.compile(r"([a-z][a-z0-9+.-]*)://([^/]+)")
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}
_FRESH_SECONDS = 1.0
_PATIENCE_SECONDS = 5.0


def host_name(authority: str) -> str | None:
    """The name in `NAME` or `NAME:PORT`, if the text is nothing else."""
    found = _AUTHORITY.fullmatch(authority.lower())
    return found[1].removesuffix(".") if found else None


class Admission(NamedTuple):
    """The names by which the proxy may be addressed, and the pages that may call it, besides the local ones."""

    hosts: frozenset[str]
    origins: frozenset[str]

    @classmethod
    def of(cls, hosts: Iterable[str], origins: Iterable[str]) -> Admission:
        names, spelled = set(), set()
        for host in hosts:
            if (name := host_name(host)) is None:
                raise Misuse(f"--allow-host takes a name such as mcp.example.com, not {host!r}")
            names.add(name)
        for origin in origins:
            found = _ORIGIN.fullmatch(origin.lower().removesuffix("/"))
            if not (found and host_name(found[2])):
                raise Misuse(f"--allow-origin takes an origin such as https://app.example.com, not {origin!r}")
            spelled.add(found[0].removesuffix(_DEFAULT_PORTS.get(found[1], "")))
        return cls(frozenset(names), frozenset(spelled))

    def allows_host(self, host: str) -> bool:
        """Rebinding needs a name, so an address is always safe."""
        name = host_name(host)
        return name is not None and (name == "localhost" or name in self.hosts or ip_address(name) is not None)

    def allows_origin(self, origin: str) -> bool:
        found = _ORIGIN.fullmatch(origin.lower())
        if found is None:
            return False
        return found[0] in self.origins or (found[1] in _DEFAULT_PORTS and is_loopback(host_name(found[2]) or ""))


class Probe:
    """One condition of readiness. Anyone may ask, so requests share one attempt, and its result is kept a moment."""

    def __init__(self, what: str, attempt: Callable[[], Awaitable[object]], *, reuse: bool = True) -> None:
        self.what = what
        self._attempt = attempt
        self._fresh_seconds = _FRESH_SECONDS if reuse else 0.0
        self._running: asyncio.Task[None] | None = None
        self._ended = -math.inf
        self._problem: str | None = None

    async def passes(self) -> bool:
        """Whether the condition holds. An attempt that takes too long counts as failed, and goes on for later."""
        if self._running is None and time.monotonic() - self._ended >= self._fresh_seconds:
            self._running = asyncio.create_task(self._run())
        if self._running:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(asyncio.shield(self._running), _PATIENCE_SECONDS)
                return self._problem is None
            return False
        return self._problem is None

    async def _run(self) -> None:
        try:
            await self._attempt()
            self._problem = None
        except (StateguardError, OSError) as error:
            if self._problem != str(error):  # the route is open to all, so only the log names the cause
                tell(f"not ready: {error}")
            self._problem = str(error)
        finally:
            self._running, self._ended = None, time.monotonic()


def application(gateway: Gateway, admission: Admission, store: Store, backend: Backend) -> ASGIApp:
    probes = (
        Probe("store", lambda: off_loop(lambda: store.get("health", "probe")), reuse=False),
        Probe("server", backend.probe),
    )

    async def health(_: Request) -> Response:
        if gateway.stopping:
            return JSONResponse({"status": "stopping"}, 503)
        for probe in probes:
            if not await probe.passes():
                return JSONResponse({"status": f"{probe.what} unavailable"}, 503)
        return JSONResponse({"status": "ok"})

    async def sign_in(_: Request) -> Response:
        tell_seldom(f"a client is looking for a way to sign in. {OAUTH_ADVICE}")
        return JSONResponse({"error": "invalid_request", "error_description": f"stateguard: {OAUTH_ADVICE}"}, 404)

    async def elsewhere(_: Request, __: Exception) -> Response:
        return _response(Rejected(404, "MCP is served at /mcp"))

    paths = ("/.well-known/oauth-{rest:path}", "/.well-known/openid-{rest:path}", "/register", "/authorize")
    routes = [Route("/mcp", gateway), Route("/mcp/", gateway), Route("/health", health)]
    routes += [Route(path, sign_in, methods=["GET", "POST"]) for path in paths]
    app: ASGIApp = Starlette(routes=routes, exception_handlers={404: elsewhere})
    if admission.origins:
        app = CORSMiddleware(
            app,
            allow_origins=sorted(admission.origins),
            allow_methods=["GET", "POST", "DELETE"],
            allow_headers=["*"],
            expose_headers=[SESSION, "www-authenticate"],
        )
    return _checked(app, admission)


def _checked(app: ASGIApp, admission: Admission) -> ASGIApp:
    checks: dict[bytes, Callable[[str], bool]] = {b"host": admission.allows_host, b"origin": admission.allows_origin}

    async def checked(scope: Scope, receive: Receive, send: Send) -> None:
        # A load balancer's probe uses whatever name it likes, and learns nothing but up or down.
        for name, value in scope["headers"] if scope["path"] != "/health" else ():
            if name in checks and not checks[name](value.decode("latin-1")):
                text = f"this {name.decode().title()} is not allowed; --allow-{name.decode()} would let it in"
                return await _response(Rejected(403, text))(scope, receive, send)
        return await app(scope, receive, send)

    return checked


def _response(failure: Rejected) -> Response:
    return Response(failure.reply().body, failure.status, media_type=JSON)
