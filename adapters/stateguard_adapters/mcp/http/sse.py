"""Server-sent events. Each is written anew from what was read, so a client reads just what the guard did.

The parsers of httpx2 and the SDK are for a final reader: they drop the comments that keep a stream alive, and fill in
the fields that an event did not have.
"""

from __future__ import annotations

from typing import NamedTuple

from stateguard import limits
from stateguard_adapters.mcp.wire.messages import guess_id, too_large

_FIELD_ROOM = 1 << 16


class Event(NamedTuple):
    """An event, or a comment. What the stream did not give is None; empty `data` primes a stream for resumption."""

    data: bytes | None = None
    id: bytes | None = None
    retry: bytes | None = None
    name: bytes | None = None
    comment: bytes | None = None

    def encode(self) -> bytes:
        fields = [(b"", self.comment), (b"id", self.id), (b"retry", self.retry), (b"event", self.name)]
        if self.data is not None:
            fields += [(b"data", line) for line in self.data.split(b"\n")]
        return b"".join(b"%s: %s\n" % (name, value) for name, value in fields if value is not None) + b"\n"


class EventReader:
    """Turns the chunks of one stream into events, wherever the chunks were cut."""

    def __init__(self) -> None:
        self._line = bytearray()
        self._data: bytearray | None = None
        self._fields: dict[bytes, bytes] = {}
        self._first_line = True
        self._after_return = False

    def feed(self, chunk: bytes) -> list[Event]:
        """The events that this chunk completes. Raises `BadMessage` once one has grown past the limit."""
        if not chunk:
            return []
        rest = chunk.removeprefix(b"\n") if self._after_return else chunk
        self._after_return = chunk.endswith(b"\r")
        events = []
        for piece in rest.splitlines(keepends=True):
            self._line += piece
            if len(self._line) + len(self._data or b"") > limits.MESSAGE_BYTES + _FIELD_ROOM:
                raise too_large(guess_id(bytes(self._data or self._line.removeprefix(b"data:"))))
            if piece.endswith((b"\n", b"\r")):
                line, self._line = bytes(self._line).rstrip(b"\r\n"), bytearray()
                if event := self._read(line):
                    events.append(event)
        return events

    def _read(self, line: bytes) -> Event | None:
        if self._first_line:
            line, self._first_line = line.removeprefix(b"\xef\xbb\xbf"), False
        if not line:
            return self._dispatch()
        name, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if not name:
            return Event(comment=value)
        if name == b"data":
            self._data = self._data or bytearray()
            self._data += value + b"\n"
        elif name == b"event" or (name == b"id" and b"\0" not in value) or (name == b"retry" and value.isdigit()):
            self._fields[name] = value
        return None

    def _dispatch(self) -> Event | None:
        data, fields = self._data, self._fields
        self._data, self._fields = None, {}
        if data is None and not fields:
            return None
        return Event(bytes(data[:-1]) if data else None, *map(fields.get, (b"id", b"retry", b"event")))
