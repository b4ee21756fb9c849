"""Which conversations are held to each other's reads. A read is never shown to, or counted for, another."""

from __future__ import annotations

import base64
import contextlib
import json
from collections.abc import Callable, Iterable, Sequence
from hashlib import sha256

from stateguard.tools import ToolGuard
from stateguard_adapters.records.memory.family import Family, after, pooled

#: The headers by which callers are told apart, unless the user names more.
CREDENTIALS = ("authorization", "api-key", "x-api-key")


def open_scope(
    guard: ToolGuard, prefix: str, name: str | None, pools: Sequence[str], unnamed: str = "~/"
) -> tuple[str, Family, Callable[[], None]]:
    """A conversation's scope and family, and the function that gives the scope up.

    One with no name may be a restart of any that has ended, so those are its family.
    """
    if name is not None:
        return f"{prefix}={name}", pooled([f"{prefix}+{pool}" for pool in pools]), lambda: None
    relatives = after(guard.ended_scopes(prefix + unnamed))
    scope, release = guard.claim_scope(prefix + unnamed)
    return scope, relatives, release


def pools_of(
    caller: object, tokens: Iterable[str | None], named: str | None, conversation: str | None
) -> tuple[str, ...]:
    """The families of a request. `named` is its explicit scope, and `conversation` whatever else tells it from others.

    Tokens are renewed, so where a `caller` is known only by its `tokens`, a family must reach across them.
    """
    held = list(filter(None, tokens))
    if named:
        return (_name("named", named, None if held else caller),)
    subject = next(filter(None, map(_subject, held)), None)
    if subject or not (held and conversation):
        return (_name("caller", subject or caller),)
    return _name("caller", caller), _name("conversation", conversation)


def _subject(credential: str) -> list[object] | None:
    """Whom a JWT is about. It is not verified: the server decides what may be read, and a family can only oblige."""
    with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
        _, payload, _ = credential.rpartition(" ")[2].split(".")
        claims = json.loads(base64.urlsafe_b64decode(payload + "=="))
        return [claims["sub"], claims.get("iss")]
    return None


def _name(*parts: object) -> str:
    return sha256(ascii(parts).encode()).hexdigest()[:32]
