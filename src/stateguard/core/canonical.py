"""One spelling for each JSON value, so that equal values hash alike.

This is not RFC 8785, which has no room for integers beyond 2**53: ids and schema bounds often are.
"""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Mapping, Set
from enum import Enum
from typing import Any

from stateguard.core.errors import Misuse

_encode = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False).encode
_SPELLED = {"datetime", "decimal", "fractions", "ipaddress", "pathlib", "uuid"}


def canonical(value: object) -> bytes:
    """Compact ASCII JSON with sorted keys, in which 1.0 is 1."""
    try:
        return _encode(_plain(value)).encode()
    except RecursionError:
        raise Misuse("the value is nested too deeply to hash, or contains itself") from None


def _plain(value: Any) -> Any:
    """The value as JSON data."""
    if isinstance(value, Enum):
        return _plain(value.value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    if isinstance(value, dict | Mapping) and all(isinstance(key, str) for key in value):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return _stand_in(value)


def _stand_in(value: Any) -> Any:
    """JSON data for a value of a type that JSON lacks."""
    if isinstance(value, Mapping):
        return {"$map": sorted(([_plain(key), _plain(item)] for key, item in value.items()), key=_encode)}
    if isinstance(value, Set):
        return {"$set": sorted(map(_plain, value), key=_encode)}
    if isinstance(value, bytes | bytearray | memoryview):
        return {"$bytes": value.hex()}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: _plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if hasattr(value, "model_dump"):
        return _plain(value.model_dump())
    if type(value).__module__.partition(".")[0] in _SPELLED:
        return str(value)
    # A repr may leave state out, or hold an address, so it is never a fallback.
    raise Misuse(f"cannot hash a value of type {type(value).__name__}: use JSON data, bytes or a dataclass")
