"""HTTP requests to the one server. No cookie is kept, and no redirect leaves its origin."""

from __future__ import annotations

import asyncio
import contextlib
import ipaddress
import ssl
import time
from collections import deque
from collections.abc import AsyncGenerator, Iterator
from functools import partial

import httpx2

from stateguard import Misuse, __version__
from stateguard_adapters.mcp import limits
from stateguard_adapters.mcp.http.address import Address
from stateguard_adapters.mcp.http.sse import Event, EventReader
from stateguard_adapters.mcp.http.wire import EVENT_STREAM, Headers, Rejected, Reply, media_type
from stateguard_adapters.mcp.messages import SERVER_GONE, BadMessage, too_large

# A tool may take any time, and a stream may be silent for any time: whoever asks sets that limit.
_TIMEOUTS = {"timeout": {"connect": 10.0, "read": None, "write": None, "pool": None}}
# Below the five seconds after which uvicorn and Node.js close an idle connection, perhaps under a new request.
_IDLE_SECONDS = 3.0
_MOST_REDIRECTS = 3
_DEFAULTS = {"user-agent": f"stateguard/{__version__}", "accept-encoding": "identity"}
_RELAYED = ("allow", "cache-control", "content-type", "mcp-", "ratelimit", "retry-after", "www-authenticate", "x-")


class Endpoint:
    """Belongs to one event loop."""

    def __init__(self, address: Address) -> None:
        self.address = address
        try:
            self._url = httpx2.URL(address.url)
            self._proxy = _forward_proxy(self._url)
            # Loading the trusted certificates takes time, and plain HTTP needs none.
            secure = self._url.scheme == "https"
            self._tls = httpx2.create_ssl_context() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        except (httpx2.InvalidURL, ValueError, OSError) as error:
            raise Misuse(f"cannot use the URL at {address.origin}: {address.scrub(str(error))}") from None
        # One transport for each connection: the library's pool looks at all of its sockets on every request.
        self._idle: deque[tuple[float, httpx2.AsyncHTTPTransport]] = deque()
        self._sweeper: asyncio.Task[None] | None = None

    async def open(self, verb: str, headers: Headers, body: bytes = b"") -> Reply:
        """Send a request. Raises `Rejected` if no usable reply comes, as its events do if they break off."""
        sent = [(k, v.encode("latin-1")) for k, v in (_DEFAULTS | headers | self.address.headers).items()]
        url = self._url
        for _ in range(_MOST_REDIRECTS + 1):
            request = httpx2.Request(verb, url, headers=dict(sent), content=body, extensions=_TIMEOUTS)  # type: ignore[arg-type]
            reply, location = await self._exchange(request)
            if not 300 <= reply.status < 400:
                return reply
            await reply.close()
            url = self._redirected(url, reply.status, location)
        raise Rejected(502, f"{self.address.origin} redirects in a circle", SERVER_GONE)

    async def close(self) -> None:
        if self._sweeper:
            self._sweeper.cancel()
        while self._idle:
            await self._idle.pop()[1].aclose()

    async def _exchange(self, request: httpx2.Request) -> tuple[Reply, str]:
        with self._failures("cannot be reached"):
            transport = self._idle.pop()[1] if self._idle else self._transport()
            try:
                response = await transport.handle_async_request(request)
            except BaseException:
                await transport.aclose()
                raise
        named = ((name.decode().lower(), value.decode("latin-1")) for name, value in response.headers.raw)
        headers: Headers = {}
        for name, value in named:
            if name.startswith(_RELAYED):
                headers[name] = f"{headers[name]}, {value}" if name in headers else value
        reply = Reply(response.status_code if 200 <= response.status_code < 600 else 502, headers)
        if reply.status == 200 and media_type(headers.get("content-type", "")) == EVENT_STREAM:
            reply.events = events = self._events(response)
            reply.on_close = partial(self._release, transport, response, events)
            return reply, ""
        try:
            reply.body = await self._body(response)
        finally:
            await self._release(transport, response)
        if reply.status < 300:
            return reply, ""
        reply.body = self.address.scrub(reply.body.decode("latin-1")).encode("latin-1")
        reply.headers = {name: self.address.scrub(value) for name, value in headers.items()}
        return reply, response.headers.get("location", "")

    def _transport(self) -> httpx2.AsyncHTTPTransport:
        return httpx2.AsyncHTTPTransport(verify=self._tls, proxy=self._proxy)

    async def _body(self, response: httpx2.Response) -> bytes:
        body = bytearray()
        with self._failures("broke off its reply"):
            async with contextlib.aclosing(response.aiter_bytes()) as chunks:
                async for chunk in chunks:
                    body += chunk
                    if len(body) > limits.MESSAGE_BYTES:
                        raise too_large()
        return bytes(body)

    async def _events(self, response: httpx2.Response) -> AsyncGenerator[Event]:
        reader = EventReader()
        with self._failures("broke off its reply"):
            async with contextlib.aclosing(response.aiter_bytes()) as chunks:
                async for chunk in chunks:
                    for event in reader.feed(chunk):
                        yield event

    async def _release(
        self,
        transport: httpx2.AsyncHTTPTransport,
        response: httpx2.Response,
        events: AsyncGenerator[Event] | None = None,
    ) -> None:
        if events:
            await events.aclose()
        await response.aclose()
        self._idle.append((time.monotonic(), transport))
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
        except (httpx2.HTTPError, OSError, ImportError) as error:
            cause = self.address.scrub(str(error))[:200] or type(error).__name__
            raise Rejected(502, f"the server at {self.address.origin} {what}: {cause}", SERVER_GONE) from None

    def _redirected(self, url: httpx2.URL, status: int, location: str) -> httpx2.URL:
        with contextlib.suppress(httpx2.InvalidURL, ValueError):
            target = url.join(location)
            if status in (307, 308) and (target.scheme, target.netloc) == (url.scheme, url.netloc):
                return target
        text = f"{self.address.origin} redirects (HTTP {status}), and only a 307 or 308 within one origin is followed"
        raise Rejected(502, f"{text}; give the final URL", SERVER_GONE)


def _forward_proxy(url: httpx2.URL) -> str | None:
    """The proxy that the environment names for this URL. Loopback never goes through one."""
    from urllib.request import getproxies, proxy_bypass

    with contextlib.suppress(ValueError):
        if url.host == "localhost" or ipaddress.ip_address(url.host).is_loopback:
            return None
    proxies = {} if proxy_bypass(url.host) else getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    return proxy if proxy is None or "://" in proxy else f"http://{proxy}"
