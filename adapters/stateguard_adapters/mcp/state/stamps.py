"""Tell a clock or a random id, which may be left out, from a version or a modification time, which may not."""

from __future__ import annotations

import re
import time

from stateguard_adapters.mcp.state.fields import STAMP, Field, steps
from stateguard_adapters.mcp.state.names import vocabulary, words

_CHANGE_WORDS = vocabulary(
    "version revision rev etag tag generation sequence seq sha hash checksum digest commit mtime modified "
    "modification updated update changed edited written saved"
)
_CLOCK_WORDS = vocabulary(
    "now time timestamp ts clock tick fetched retrieved generated served accessed elapsed took latency duration "
    "uptime ttl age nonce request trace span correlation"
)
_ACCESS_WORDS = vocabulary("accessed atime")
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+/=.-]{12,200}")
_NEAR_SECONDS = 3


def marks_a_change(name: str, field: Field) -> bool:
    """Whether a field is there to show that its item has changed."""
    return not _CHANGE_WORDS.isdisjoint(_words(name, field))


def is_named_like_a_clock(name: str, field: Field) -> bool:
    return not _CLOCK_WORDS.isdisjoint(_words(name, field))


def is_a_time_of_access(name: str, field: Field) -> bool:
    """Reads move it, but not every read, so replays cannot show that it moves by itself."""
    return not _ACCESS_WORDS.isdisjoint(_words(name, field)) and all(map(STAMP.fullmatch, field.values))


def looks_like_a_stamp(field: Field) -> bool:
    return all(STAMP.fullmatch(value) or _RANDOM.fullmatch(value) for value in field.values)


def is_now(field: Field) -> bool:
    """Whether a field tells about the present second, in whatever time zone."""
    return bool(field.values) and all(map(_is_now, field.values))


def _is_now(value: str) -> bool:
    if not STAMP.fullmatch(value):
        return False
    if found := re.search(r"\d:(\d\d):(\d\d)", value):
        # Zones differ by whole quarters of an hour.
        return (time.time() - int(found[1]) * 60 - int(found[2]) + _NEAR_SECONDS) % 900 <= 2 * _NEAR_SECONDS
    return value[:10].isdecimal() and abs(int(value[:10]) - time.time()) <= _NEAR_SECONDS


def _words(name: str, field: Field) -> list[str]:
    return [*words("".join(steps(name)[-1:])), *words(field.label)]
