"""Replies of which only digests are kept: under `keep_content = false`, and those that the agent never saw."""

from __future__ import annotations

import re
from hashlib import sha256
from typing import Any

from stateguard_adapters.records.names import names_a_key
from stateguard_adapters.records.values import STAMP, leaves, spelled, steady

_NAME = re.compile(r"(?:[A-Za-z_$@][A-Za-z0-9_-]{0,47}|\(\w+\))\Z")
_HIDDEN = "sha256:"
_LENGTH = len(_HIDDEN) + 64
_MOST_SPLIT = 1 << 18
#: Stands for a stamp of which only a digest was kept.
UNKNOWN_STAMP = "0" * 16


def token(leaf: Any) -> str:
    """The digest of a leaf, whether or not it is hidden."""
    return leaf[:_LENGTH] if is_hidden(leaf) else _digest(spelled(leaf).encode(errors="surrogatepass"))


def is_hidden(leaf: Any) -> bool:
    return isinstance(leaf, str) and leaf.startswith(_HIDDEN) and len(leaf.partition(" ")[0]) == _LENGTH


def is_a_name(key: str) -> bool:
    """False for a key of an object that is data, such as an address, and so must not be stored or logged."""
    return bool(_NAME.match(key) or (key.count(" ") == 1 and names_a_key(key)))


def hide(value: Any) -> Any:
    """The same shape with digests for values. A text with stamps or ages in it also gets the digest of the rest."""
    if isinstance(value, dict):
        return {key if is_a_name(key) else token(key): hide(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [hide(inner) for inner in value]
    return token(value) + _digest_of_the_rest(value)


def reveal(hidden: Any, *known: Any) -> Any:
    """Put back each hidden value that one of the known trees holds. What has changed since stays a digest."""
    found = [part for tree in reversed(known) for path, leaf in leaves(tree) for part in (leaf, *path)]
    by_digest = {token(leaf): leaf for leaf in (None, "", *found)}
    by_rest = {rest: leaf for leaf in found if (rest := _digest_of_the_rest(leaf))}

    def put_back(value: Any) -> Any:
        if isinstance(value, dict):
            return {spelled(put_back(key)): put_back(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [put_back(inner) for inner in value]
        if not is_hidden(value):
            return value
        if value[:_LENGTH] in by_digest:
            return by_digest[value[:_LENGTH]]
        if value[_LENGTH:] in by_rest:  # only its stamps differ, and what they were is not known
            return STAMP.sub(UNKNOWN_STAMP, spelled(by_rest[value[_LENGTH:]]))
        return value

    return put_back(hidden)


def _digest_of_the_rest(leaf: Any) -> str:
    if is_hidden(leaf):
        return str(leaf[_LENGTH:])
    text = steady(spelled(leaf))
    parts = STAMP.split(text) if len(text) <= _MOST_SPLIT else []
    if len(parts) > 1 or (parts and text != spelled(leaf)):
        return " =" + _digest(b"\xff".join(part.encode(errors="surrogatepass") for part in parts))
    return ""


def _digest(data: bytes) -> str:
    return _HIDDEN + sha256(data).hexdigest()
