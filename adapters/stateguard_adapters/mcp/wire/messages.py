"""JSON-RPC messages as they travel: the bytes, and the one way in which the guard reads them."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import Any, NoReturn

from stateguard import Refusal, StateguardError, limits
from stateguard_adapters.mcp.wire.splice import encode, spliced

Json = dict[str, Any]
#: `ask(method, params, timeout)` sends a request of the guard's own, and returns the whole response, with its
#: `result` or `error`. Equal responses may be one object, so never change it. Raises `Unverifiable` if none comes.
Ask = Callable[[str, Json, float], Json]
#: The same in two steps: it sends the request, and returns a function that is given the timeout and waits.
BeginAsk = Callable[[str, Json], Callable[[float], Json]]

PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND = -32700, -32600, -32601
# Our own codes lie outside the range that JSON-RPC and MCP reserve.
REFUSED, SERVER_GONE, OVER_LIMIT = -31001, -31002, -31003

META_VERSION = "io.modelcontextprotocol/protocolVersion"
META_CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
META_CLIENT = "io.modelcontextprotocol/clientInfo"
META_SERVER = "io.modelcontextprotocol/serverInfo"
META_SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId"
META_REFUSAL = "stateguard/refusal"

_COUNTED_BYTES = 1 << 14  # beyond this, walking the data is quicker than counting its brackets
_ENVELOPE = frozenset(["jsonrpc", "id", "method", "params", "result", "error"])
_ADDRESSING = frozenset(["name", "arguments", "uri", "cursor", "_meta"])


class BadMessage(StateguardError):
    """Bytes that are not relayed. `reply` is the error response that tells the sender why."""

    def __init__(self, code: int, reason: str, request_id: object = None) -> None:
        super().__init__(reason)
        self.code = code
        self.reply = error_reply(request_id, code, f"stateguard: {reason}")


class Message:
    """One message. `raw` is what gets relayed, and never holds a line break."""

    __slots__ = ("_raw", "data", "id", "is_request", "method", "params", "repeats_keys")

    def __init__(self, data: Json, raw: bytes | None = None, *, repeats_keys: bool = False) -> None:
        self.data = data
        self._raw = raw
        self.repeats_keys = repeats_keys
        #: None for a notification.
        self.id: Any = data.get("id")
        #: None for a response.
        self.method: str | None = data.get("method")
        self.is_request: bool = self.method is not None and self.id is not None
        params = data.get("params")
        self.params: Json = params if isinstance(params, dict) else {}

    @property
    def raw(self) -> bytes:
        if self._raw is None:
            self._raw = encode(self.data).encode()
        return self._raw

    def edited(self, data: Json) -> Message:
        """A message with other data, in which whatever has stayed the same keeps its bytes."""
        if data is self.data:
            return self
        if self._raw is None or self.repeats_keys:
            return Message(data)
        return Message(data, spliced(self._raw.decode(), self.data, data).encode())

    def reply(self, result: Json) -> Message:
        """The response that gives this request a result, in the form of its protocol era."""
        complete = {"resultType": "complete"} if self.modern_meta else {}
        return Message({"jsonrpc": "2.0", "id": self.id, "result": {**result, **complete}})

    @property
    def modern_meta(self) -> Json:
        """What a request of the stateless era says about its client. Empty in the handshake era."""
        meta = self.params.get("_meta")
        if not isinstance(meta, dict) or META_VERSION not in meta:
            return {}
        return {key: meta[key] for key in (META_VERSION, META_CAPABILITIES, META_CLIENT) if key in meta}


def inside(value: object, *path: str) -> Any:
    """The value under some keys of nested objects, or None. It is for JSON whose shape nobody has checked."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def error_code(response: Json) -> int | None:
    code = inside(response, "error", "code")
    return code if type(code) is int else None


def id_key(request_id: object) -> str:
    """What a request and its response share. SDKs take 7, 7.0 and "7" for the same id, so the guard must too."""
    if isinstance(request_id, float) and request_id.is_integer():
        request_id = int(request_id)
    return str(request_id)


def notification(method: str, **params: object) -> Message:
    return Message({"jsonrpc": "2.0", "method": method, **({"params": params} if params else {})})


def text_content(text: str) -> Json:
    return {"type": "text", "text": text}


def error_reply(request_id: object, code: int, text: str) -> Message:
    return Message({"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": text}})


def refusal_result(refusal: Refusal) -> Json:
    """A refusal as the result of a tool call. Its `_meta` lets a program tell it from the tool's own errors."""
    return {"content": [text_content(str(refusal))], "isError": True, "_meta": {META_REFUSAL: refusal.code}}


def refusal_reply(request: Message, refusal: Refusal) -> Message:
    """A refusal in the form that reaches the model: a tool error for a call, or else a protocol error."""
    if request.method != "tools/call":
        return error_reply(request.id, REFUSED, str(refusal))
    return request.reply(refusal_result(refusal))


def from_client(raw: bytes) -> Message:
    """Read a client's message. Raises `BadMessage` for whatever a server might read differently."""
    message = _parse(raw)
    request_id = message.id if message.method else None
    if message.repeats_keys:
        raise BadMessage(INVALID_REQUEST, "a key stands twice in one object, so the message is ambiguous", request_id)
    if _respelled(message.data, _ENVELOPE) or _respelled(message.params, _ADDRESSING):
        raise BadMessage(INVALID_REQUEST, "a key differs from a protocol key only in case", request_id)
    if not message.params and message.method and message.data.get("params") not in (None, {}):
        raise BadMessage(INVALID_REQUEST, "params must be an object", request_id)
    return message


def from_server(raw: bytes) -> Message:
    """Read a server's message. One whose envelope is ambiguous is spelled anew, as the guard read it.

    Bytes that are not UTF-8 are replaced, as the TypeScript client does, and the client gets what the guard has read.
    """
    message = _parse(raw if raw.isascii() else raw.decode(errors="replace").encode())
    if isinstance(message.data, _Repeats) or _respelled(message.data, _ENVELOPE):
        return Message({key: value for key, value in message.data.items() if not _respelled({key: 0}, _ENVELOPE)})
    return message


def _respelled(data: Json, known: frozenset[str]) -> bool:
    """Go's decoder, for one, matches keys whatever their case."""
    return not known.issuperset(data) and any(key not in known and key.casefold() in known for key in data)


class _Repeats(dict[str, Any]):
    """An object in which a key stood twice."""


class _KeyRepeated(Exception):
    pass


def _unique(pairs: list[tuple[str, Any]]) -> Json:
    if len(found := dict(pairs)) < len(pairs):
        raise _KeyRepeated
    return found


def _marked(pairs: list[tuple[str, Any]]) -> Json:
    return found if len(found := dict(pairs)) == len(pairs) else _Repeats(found)


_decode = json.JSONDecoder(object_pairs_hook=_unique).raw_decode
_decode_marking = json.JSONDecoder(object_pairs_hook=_marked).decode


def _parse(raw: bytes) -> Message:
    """Every message passes through here, so the usual one costs a decode and a few scans."""
    if len(raw) > limits.MESSAGE_BYTES:
        raise too_large()
    if not raw.startswith(b"{") or not raw.endswith(b"}"):
        raw = raw.removeprefix(b"\xef\xbb\xbf").strip(b" \t\r\n")
    try:
        text, repeats = raw.decode(), False
        try:
            data, end = _decode(text)
            if end < len(text):
                raise ValueError("more follows its end")
        except _KeyRepeated:
            data, repeats = _decode_marking(text), True
    except RecursionError:
        _too_deep(guess_id(raw))
    except ValueError as error:
        raise BadMessage(PARSE_ERROR, f"the message is not JSON in UTF-8: {str(error)[:100]}") from None
    _check_envelope(data)
    may_be_deep = len(raw) > _COUNTED_BYTES or text.count("{") + text.count("[") > limits.NESTING
    if may_be_deep and _deeper_than(data, limits.NESTING):
        _too_deep(data.get("id"))
    if "\r" in text or "\n" in text:  # only white space here, but a line reader would start a new message at it
        raw = raw.replace(b"\r", b" ").replace(b"\n", b" ")
    return Message(data, raw, repeats_keys=repeats)


def _check_envelope(data: object) -> None:
    if not isinstance(data, dict):
        batch = "batches are not relayed; send one message at a time"
        raise BadMessage(INVALID_REQUEST, batch if isinstance(data, list) else "a message must be a JSON object")
    request_id = data.get("id")
    if request_id is not None and type(request_id) not in (str, int, float):
        raise BadMessage(INVALID_REQUEST, "an id must be a string or a number")
    answers = "result" in data or "error" in data
    method = data.get("method")
    if not (method is None if answers else isinstance(method, str) and method):
        raise BadMessage(INVALID_REQUEST, "a message has either a method, or a result or error", request_id)


def _deeper_than(data: object, most: int) -> bool:
    level: list[Any] = [data]
    for _ in range(most):
        inner = (item for value in level for item in (value.values() if isinstance(value, dict) else value))
        if not (level := [item for item in inner if isinstance(item, (dict, list))]):
            return False
    return True


def _too_deep(request_id: object) -> NoReturn:
    raise BadMessage(OVER_LIMIT, f"the message is nested more than {limits.NESTING} deep", request_id) from None


def too_large(request_id: object = None) -> BadMessage:
    return BadMessage(OVER_LIMIT, f"the message is larger than {limits.MESSAGE_BYTES >> 20} MiB", request_id)


def dropped_response(raw: bytes, fault: BadMessage) -> Message | None:
    """The error that answers in place of a server's unreadable message, if that was meant as a response."""
    request_id = guess_id(raw) if fault.reply.id is None else fault.reply.id
    if request_id is None or b'"jsonrpc"' not in raw or b'"method"' in raw[:200]:
        return None
    return error_reply(request_id, fault.code, f"stateguard dropped the server's response: {fault}")


def guess_id(raw: bytes) -> object:
    """The id of a message that cannot be parsed, if it stands first or last. Good only for addressing an error."""
    value = rb'"id"\s*:\s*(-?\d{1,30}|"[\w .:/-]{0,200}")\s*'
    plain = rb'(?:"(?:jsonrpc|method)"\s*:\s*"[\w./]*"\s*,\s*)*'
    found = re.match(rb"\s*\{\s*" + plain + value, raw[:500]) or re.search(
        value + rb'(?:,\s*"jsonrpc"\s*:\s*"2.0"\s*)?\}\s*$', raw[-500:]
    )
    try:
        return json.loads(found[1]) if found else None
    except ValueError:
        return None
