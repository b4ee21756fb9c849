"""The headers that repeat parts of the body for routers. The guard decides on the body, so they must agree with it."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Iterator

from stateguard import limits
from stateguard_adapters.mcp.http.replies import TOKEN, VERSION, Headers, Rejected
from stateguard_adapters.mcp.pins.profile import MODERN
from stateguard_adapters.mcp.wire.messages import META_CAPABILITIES, META_VERSION, Json, Message, inside

INVALID_PARAMS, HEADER_MISMATCH = -32602, -32020
METHOD, NAME, PARAM = "mcp-method", "mcp-name", "mcp-param-"

_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_NAMED_BY |= dict.fromkeys(("tasks/get", "tasks/update", "tasks/cancel"), "taskId")
_WRAPPED = re.compile(r"=\?base64\?(.*)\?=", re.DOTALL)


def encode(text: str) -> str:
    """Text as a header value: as it is if that is safe, or else in the protocol's base64 wrapping."""
    if text.isascii() and text.isprintable() and text == text.strip() and not _WRAPPED.fullmatch(text):
        return text
    return f"=?base64?{base64.b64encode(text.encode(errors='surrogatepass')).decode()}?="


def decode(value: str) -> str | None:
    """The text of a header value. None if readers could disagree about it."""
    if not (wrapped := _WRAPPED.fullmatch(value)):
        return value if value.isascii() else None
    try:
        data = base64.b64decode(wrapped[1], validate=True)
        return data.decode() if base64.b64encode(data).decode() == wrapped[1] else None
    except ValueError:
        return None


def is_modern(headers: Headers, message: Message | None) -> bool:
    """Whether a request belongs to the era without sessions."""
    if message and message.modern_meta:
        return True
    return headers.get(VERSION, "") >= MODERN and not (message and message.method == "initialize")


def routing_headers(message: Message) -> Headers:
    """The method and name headers that go with a message of the modern era."""
    if message.method is None:
        return {}
    headers = {METHOD: encode(message.method)}
    if isinstance(name := _name(message), str):
        headers[NAME] = encode(name)
    return headers


def check(headers: Headers, message: Message) -> None:
    """Raise `Rejected` unless the version, method and name in the headers are those of the body."""
    required = message.is_request and is_modern(headers, message)
    if required:
        meta = message.modern_meta
        if META_CAPABILITIES not in meta:
            raise Rejected(400, f"params._meta must hold {META_VERSION} and {META_CAPABILITIES}", INVALID_PARAMS)
        if VERSION not in headers or headers[VERSION] != meta[META_VERSION]:
            raise _mismatch(VERSION)
    if (required or METHOD in headers) and headers.get(METHOD) != message.method:
        raise _mismatch(METHOD)
    name = _name(message)
    if name is not None and (decode(headers[NAME]) != name if NAME in headers else required):
        raise _mismatch(NAME)


def _name(message: Message) -> object:
    return message.params.get(_NAMED_BY[message.method]) if message.method in _NAMED_BY else None


def _mismatch(header: str) -> Rejected:
    return Rejected(400, f"the header {header.title()} does not match the body", HEADER_MISMATCH)


class Mirrors:
    """Which arguments of which tools are repeated in headers, as the guard's list before each call says."""

    def __init__(self) -> None:
        self._paths: dict[str, dict[str, tuple[str, ...]]] = {}
        self._latest: Json | None = None

    def learn(self, response: Json) -> None:
        """Take note of a response, if it is a page of tools."""
        if response is self._latest or not isinstance(tools := inside(response, "result", "tools"), list):
            return
        for tool in tools:
            if isinstance(name := inside(tool, "name"), str):
                paths = dict(_marked(tool.get("inputSchema"), ()))
                if paths and (name in self._paths or len(self._paths) < limits.LIST_ENTRIES):
                    self._paths[name] = paths
                else:
                    self._paths.pop(name, None)
        self._latest = response

    def headers(self, message: Message) -> Headers:
        """The argument headers that go with a message."""
        return {name: encode(_spelled(value)) for name, value in self._values(message) if value is not None}

    def check(self, headers: Headers, message: Message) -> None:
        """Raise `Rejected` unless each mirrored argument and its header are equal, or both absent."""
        for name, value in self._values(message):
            if not (_agrees(decode(headers[name]), value) if name in headers else value is None):
                raise _mismatch(name)

    def _values(self, message: Message) -> Iterator[tuple[str, object]]:
        tool = message.params.get("name")
        if message.method != "tools/call" or not isinstance(tool, str):
            return
        for name, path in self._paths.get(tool, {}).items():
            value = inside(message.params, "arguments", *path)
            yield name, None if isinstance(value, dict | list) else value


def _marked(schema: object, path: tuple[str, ...]) -> Iterator[tuple[str, tuple[str, ...]]]:
    if not isinstance(schema, dict):
        return
    if path and isinstance(name := schema.get("x-mcp-header"), str) and TOKEN.fullmatch(name):
        yield PARAM + name.lower(), path
    if isinstance(properties := schema.get("properties"), dict):
        for key, inner in properties.items():
            yield from _marked(inner, (*path, key))


def _spelled(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, str) else json.dumps(value)


def _agrees(text: str | None, value: object) -> bool:
    if text is None or value is None:
        return False
    return _spelled(value) == (re.sub(r"\.0+\Z", "", text) if type(value) in (int, float) else text)
