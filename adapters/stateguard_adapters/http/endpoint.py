"""Requests to one URL, through the caller's own client."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any
from urllib.parse import urljoin, urlsplit

from stateguard import Misuse, Snapshot, StateguardError, Unverifiable
from stateguard.adapter import digest, label, on_loop, visible
from stateguard_adapters.http import states
from stateguard_adapters.retry_after import retry_after

_TIMEOUT = 30
_MOST_REDIRECTS = 5
_WHOLE_BODIES = (type(None), bytes, bytearray, str, dict, list, tuple)
# Servers weaken or alter the ETag of a compressed body, and a cache may answer with an old one.
_IDENTITY = {"Accept-Encoding": "identity"}
_READING = {**_IDENTITY, "Cache-Control": "no-cache"}


class Endpoint:
    """A URL, with the client and the headers that reach it."""

    def __init__(self, url: str, client: Any, headers: Mapping[str, str]) -> None:
        if client is not None and not callable(getattr(client, "request", None)):
            raise Misuse(f"client must be an httpx client or a requests session, not {type(client).__name__}")
        base = str(getattr(client, "base_url", ""))
        whole = url if "://" in url else f"{base.rstrip('/')}/{url.lstrip('/')}"
        try:
            parts = urlsplit(whole)
        except ValueError as error:
            raise Misuse(f"the URL cannot be read: {error}") from None
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise Misuse("a Document needs an http or https URL, or a path and a client with a base_url")
        # A password or a query may hold a secret, and the URI goes into tickets, logs and refusals.
        query = "?" + digest(parts.query.encode())[-16:] if parts.query else ""
        self.uri = f"{parts.scheme}://{parts.netloc.rpartition('@')[2].lower()}{parts.path or '/'}{query}"
        self._url, self._client, self._headers = whole, client, dict(headers)
        self._is_requests = hasattr(client, "resolve_redirects") or getattr(client, "__name__", "") == "requests"
        self._follow_option = "allow_redirects" if self._is_requests else "follow_redirects"
        #: Where the latest GET ended.
        self._found_at = whole

    def write(self, method: str, headers: Mapping[str, str], options: Mapping[str, Any]) -> tuple[Any, bool]:
        """Send a write to where the document is. Returns the response, and whether that is about the document.

        The client does not follow redirects here: some would send a GET in its place, and report success.
        """
        url, headers, options = self._url, {**_IDENTITY, **headers}, dict(options)
        follows = options.pop(self._follow_option, getattr(self._client, self._follow_option, self._is_requests))
        for _ in range(_MOST_REDIRECTS):
            response = self._send(method, url, headers, **options, **{self._follow_option: False})
            if (target := _location(url, response)) is None:
                return response, True
            status, is_near = response.status_code, _may_follow(url, target)
            has_moved = status in (307, 308) or (status != 303 and target == self._found_at != url)
            if not has_moved and (status == 303 or (status == 302 and method.upper() == "POST")):  # it is done
                return (self._send("GET", target, {}) if follows and is_near else response), False
            if not (has_moved and can_resend(options)):
                break
            if not is_near:
                if follows and status in (307, 308):  # the client knows which of its credentials may go along
                    return self._send(method, url, headers, **options, **{self._follow_option: True}), True
                break
            url = target
            options.pop("params", None)  # the new URL has its own query
        message = f"{label(self.uri)} answered the write with a redirect ({status}) that is not followed"
        raise Unverifiable(f"{message}; read it to see whether it was written", uri=self.uri, code="server_error")

    def _read(self, headers: Mapping[str, str]) -> Any:
        """GET the document, through redirects within its origin. The client may follow others, if it is set to."""
        url = self._url
        for _ in range(_MOST_REDIRECTS):
            response = self._send("GET", url, headers)
            url = str(response.url) if getattr(response, "history", None) else url
            if (target := _location(url, response)) is None or not _may_follow(self._url, target):
                break
            url = target
        self._found_at = url
        return response

    def _send(self, method: str, url: str, headers: Mapping[str, str], **options: Any) -> Any:
        client = self._client
        if client is None:
            import httpx2

            client = httpx2
        if not hasattr(client, "timeout"):  # requests would wait for ever
            options.setdefault("timeout", _TIMEOUT)
        response = client.request(method, url, headers={**self._headers, **headers}, **options)
        return on_loop(response) if inspect.isawaitable(response) else response

    def get(self, previous: Snapshot | None = None, *, body: bool = False) -> Snapshot:
        """The present state. Unless `body` is asked for, one that is still `previous` is not sent again."""
        etag = states.etag_of(previous) if previous and not body else None
        try:
            response = self._read(_READING | ({"If-None-Match": etag} if etag else {}))
        except StateguardError:
            raise
        except Exception as error:  # its text may hold the whole URL
            message = f"cannot reach {label(self.uri)}: {visible(type(error).__name__)}"
            raise Unverifiable(message, uri=self.uri) from error
        if response.status_code == 304 and previous and etag:
            return previous
        if response.status_code in (404, 410):
            return states.absent(self.uri)
        if response.status_code not in (200, 203, 204):
            message = f"{label(self.uri)} answered a GET with status {response.status_code}"
            if _location(self._url, response):
                message += ", which redirects to another origin or in a circle; give the final URL"
            failure = Unverifiable(message, uri=self.uri, code="server_error")
            failure.retry_after = retry_after(response.headers)
            raise failure
        return states.fetched(self.uri, response, previous)


def can_resend(options: Mapping[str, Any]) -> bool:
    """Whether a request's body is still there for a second attempt. A file or an iterator would be sent empty."""
    bodies = (options.get("content"), options.get("data"))
    return not options.get("files") and all(isinstance(body, _WHOLE_BODIES) for body in bodies)


def _location(url: str, response: Any) -> str | None:
    if response.status_code not in (301, 302, 303, 307, 308) or "location" not in response.headers:
        return None
    target = urlsplit(urljoin(url, response.headers["location"]))
    login, at, host = urlsplit(url).netloc.rpartition("@")
    return (target._replace(netloc=login + at + host) if target.netloc == host else target).geturl()


def _may_follow(url: str, target: str) -> bool:
    """The caller's headers may hold secrets, so they stay within the origin, or go to its HTTPS twin."""
    old, new = urlsplit(url), urlsplit(target)
    ports = [part.port or (443 if part.scheme == "https" else 80) for part in (old, new)]
    is_upgrade = (old.scheme, new.scheme, *ports) == ("http", "https", 80, 443)
    return old.hostname == new.hostname and (is_upgrade or (old.scheme, ports[0]) == (new.scheme, ports[1]))
