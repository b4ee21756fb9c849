"""HTTP requests to the one server. No cookie is kept, and no redirect leaves its origin."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import AsyncGenerator, Iterator
from functools import partial

import httpcore2
import httpx2
from httpcore2 import AsyncConnectionInterface as Connection

from stateguard import Misuse, __version__, limits
from stateguard.adapter import process_mark
from stateguard_adapters.mcp.http.client.address import Address, is_loopback
from stateguard_adapters.mcp.http.replies import EVENT_STREAM, VIA, Headers, Rejected, Reply, media_type
from stateguard_adapters.mcp.http.sign_in.account import Need, NoToken
from stateguard_adapters.mcp.http.sign_in.bearer import Bearer
from stateguard_adapters.mcp.http.sse import Event, EventReader
from stateguard_adapters.mcp.wire.messages import SERVER_GONE, BadMessage, too_large
from stateguard_adapters.retry_after import retry_after

# Only connecting has a time limit. A tool may take any time, and whoever asks decides how long to wait.
_TIME_LIMITS = {"timeout": {"connect": 10.0}}
_NETWORK_ERRORS = (
    OSError,
    httpcore2.TimeoutException,
    httpcore2.NetworkError,
    httpcore2.ProtocolError,
    httpcore2.ProxyError,
)
# Below the five seconds after which uvicorn and Node.js close an idle connection, perhaps under a new request.
_IDLE_SECONDS = 3.0
_MOST_REDIRECTS = 3
_DEFAULTS = {"user-agent": f"stateguard/{__version__}", "accept-encoding": "identity"}
_RELAYED = ("allow", "cache-control", "content-type", "mcp-", "ratelimit", "retry-after", "www-authenticate", "x-")


class Endpoint:
    """The connections to one server. It belongs to one event loop."""

    def __init__(self, address: Address) -> None:
        self.address = address
        try:
            self._url = httpx2.URL(address.url)
            # Loading the trusted certificates takes time, and plain HTTP needs none.
            tls = httpx2.create_ssl_context() if self._url.scheme == "https" else None
            self._maker = httpcore2.AsyncConnectionPool(tls, _forward_proxy(self._url))
        except (httpx2.InvalidURL, ValueError, OSError) as error:
            raise Misuse(f"cannot use the URL at {address.origin}: {address.scrub(str(error))}") from None
        self._target = _target(self._url)
        self._usual = _DEFAULTS | {"host": self._url.netloc.decode()}
        if is_loopback(self._url.host):
            self._usual[VIA] = process_mark()
        # The library's pool looks at each of its connections on every request, so here it only makes them.
        self._idle: deque[tuple[float, Connection]] = deque()
        self._sweeper: asyncio.Task[None] | None = None
        self._bearer = Bearer(address.account) if address.account else None

    async def open(self, verb: str, headers: Headers, body: bytes = b"", need: Need = Need.BACKGROUND) -> Reply:
        """Send a request. Raises `Rejected` if no usable reply comes, as its events do if they break off."""
        send = partial(self._send, verb, headers, body)
        try:
            return await (self._bearer.send(send, need) if self._bearer else send(None))
        except NoToken as failure:
            text = f"the server at {self.address.origin} {failure}"
            raise Rejected(failure.status, text, SERVER_GONE) from None

    async def _send(self, verb: str, headers: Headers, body: bytes, token: str | None) -> Reply:
        headers = self._usual | headers | self.address.headers | ({"content-length": str(len(body))} if body else {})
        if token:
            headers["authorization"] = f"Bearer {token}"
        sent = [(name.encode(), value.encode("latin-1")) for name, value in headers.items()]
        url, target = self._url, self._target
        for _ in range(_MOST_REDIRECTS + 1):
            request = httpcore2.Request(verb, target, headers=sent, content=body, extensions=_TIME_LIMITS)
            reply, location = await self._exchange(request, token)
            if not 300 <= reply.status < 400:
                return reply
            url = self._redirected(url, reply.status, location)
            target = _target(url)
        raise Rejected(502, f"{self.address.origin} redirects in a circle", SERVER_GONE)

    async def close(self) -> None:
        if self._bearer:
            await self._bearer.close()
        if self._sweeper:
            self._sweeper.cancel()
        while self._idle:
            await self._idle.pop()[1].aclose()

    async def _exchange(self, request: httpcore2.Request, token: str | None) -> tuple[Reply, str]:
        """The reply, and where it redirects to."""
        with self._failures("cannot be reached"):
            connection = await self._connection()
            try:
                response = await connection.handle_async_request(request)
            except BaseException:
                await connection.aclose()
                raise
        received: Headers = {}
        for raw_name, raw_value in response.headers:
            name, value = raw_name.decode().lower(), raw_value.decode("latin-1")
            received[name] = f"{received[name]}, {value}" if name in received else value
        if received.get("content-encoding", "identity") != "identity":
            await connection.aclose()
            raise Rejected(502, "the server compressed its reply, though it was asked not to", SERVER_GONE)
        headers = {name: value for name, value in received.items() if name.startswith(_RELAYED)}
        reply = Reply(response.status if 200 <= response.status < 600 else 502, headers)
        if reply.status == 200 and media_type(headers.get("content-type", "")) == EVENT_STREAM:
            reply.events = events = self._events(response)
            reply.on_close = partial(self._release, connection, response, events)
            return reply, ""
        try:
            reply.body = await self._body(response)
        finally:
            await self._release(connection, response)
        if reply.status >= 300:
            reply.retry_after = retry_after(received)
            reply.body = self.address.scrub(reply.body.decode("latin-1"), token).encode("latin-1")
            reply.headers = {name: self.address.scrub(value, token) for name, value in headers.items()}
        return reply, received.get("location", "")

    async def _connection(self) -> Connection:
        while self._idle:
            _, connection = self._idle.pop()
            if not connection.has_expired():
                return connection
            await connection.aclose()
        return self._maker.create_connection(self._target.origin)

    async def _body(self, response: httpcore2.Response) -> bytes:
        body = bytearray()
        with self._failures("broke off its reply"):
            async for chunk in response.aiter_stream():
                body += chunk
                if len(body) > limits.MESSAGE_BYTES:
                    raise too_large()
        return bytes(body)

    async def _events(self, response: httpcore2.Response) -> AsyncGenerator[Event]:
        reader = EventReader()
        with self._failures("broke off its reply"):
            async for chunk in response.aiter_stream():
                for event in reader.feed(chunk):
                    yield event

    async def _release(
        self, connection: Connection, response: httpcore2.Response, events: AsyncGenerator[Event] | None = None
    ) -> None:
        """A connection whose reply was not read to its end is closed, which tells the server to stop."""
        if events:
            await events.aclose()
        await response.aclose()
        if connection.is_available():
            self._idle.append((time.monotonic(), connection))
            if self._sweeper is None or self._sweeper.done():
                self._sweeper = asyncio.create_task(self._sweep())

    async def _sweep(self) -> None:
        while self._idle:
            if (left := self._idle[0][0] + _IDLE_SECONDS - time.monotonic()) > 0:
                await asyncio.sleep(left)
            else:
                await self._idle.popleft()[1].aclose()

    @contextlib.contextmanager
    def _failures(self, what: str) -> Iterator[None]:
        try:
            yield
        except BadMessage as fault:
            raise Rejected(502, f"the server's reply was dropped: {fault}", fault.code) from None
        except _NETWORK_ERRORS as error:
            cause = self.address.scrub(str(error))[:200] or type(error).__name__
            raise Rejected(502, f"the server at {self.address.origin} {what}: {cause}", SERVER_GONE) from None

    def _redirected(self, url: httpx2.URL, status: int, location: str) -> httpx2.URL:
        with contextlib.suppress(httpx2.InvalidURL, ValueError):
            target = url.join(location)
            if status in (307, 308) and (target.scheme, target.netloc) == (url.scheme, url.netloc):
                return target
        text = f"{self.address.origin} redirects (HTTP {status}), and only a 307 or 308 within one origin is followed"
        raise Rejected(502, f"{text}; give the final URL", SERVER_GONE)


def _target(url: httpx2.URL) -> httpcore2.URL:
    return httpcore2.URL(scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path)


def _forward_proxy(url: httpx2.URL) -> httpcore2.Proxy | None:
    """The proxy that the environment names for this URL. Loopback never goes through one."""
    from urllib.request import getproxies, proxy_bypass

    if is_loopback(url.host):
        return None
    proxies = {} if proxy_bypass(url.host) else getproxies()
    if not (named := proxies.get(url.scheme) or proxies.get("all")):
        return None
    with contextlib.suppress(httpx2.InvalidURL, ValueError):
        proxy = httpx2.Proxy(named if "://" in named else f"http://{named}")
        if proxy.url.scheme in ("http", "https"):
            return httpcore2.Proxy(_target(proxy.url), auth=proxy.raw_auth)
    raise Misuse("the proxy that the environment names must be an http:// or https:// URL")
