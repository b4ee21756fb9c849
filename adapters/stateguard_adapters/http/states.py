"""A document's snapshots, made from responses. No I/O.

With a strong ETag the facet is the ETag's digest, so the state after a write is known from the write's response alone.
Otherwise it is the digest of the body.
"""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from stateguard import Snapshot
from stateguard.adapter import canonical, digest

_STRONG = re.compile(r'"[\x21\x23-\x7e]{0,1000}"')


def absent(uri: str) -> Snapshot:
    """There is no such document."""
    return Snapshot(uri, {}, False, kept=(None,))


def etag_of(state: Snapshot) -> str | None:
    """The strong ETag of a state. A ticket may have been edited, so the hint is checked before it goes in a header."""
    return _strong(state.hints.get("etag"))


def weak_condition(state: Snapshot) -> dict[str, str]:
    """`If-Match` with the weak ETag of a state that has just been fetched, if it has one."""
    return {"If-Match": state.hints["weak"]} if "weak" in state.hints else {}


def fetched(uri: str, response: Any, previous: Snapshot | None) -> Snapshot:
    """The state in a successful response to a GET."""
    value: object = response.content
    text = response.content
    if re.match(r"[^;]*[/+]json\s*(;|$)", response.headers.get("content-type", ""), re.IGNORECASE):
        with contextlib.suppress(ValueError, RecursionError):
            value = json.loads(response.content)
            text = canonical(value)
    body, etag = digest(text), _strong(response.headers.get("etag"))
    hints = {"body": body, "etag": etag} if etag else {"body": body}
    if (weak := response.headers.get("etag", "")).startswith("W/") and _strong(weak[2:]):
        hints["weak"] = weak
    state = Snapshot(uri, {"value": _facet(uri, etag) if etag else body}, True, {"value": text}, (value,), hints=hints)
    if previous and previous.exists and (previous.hints.get("body") == body or (etag and etag == etag_of(previous))):
        return replace(state, facets=previous.facets)  # a new ETag on the same body is no change
    return state


def written(uri: str, response: Any, sent: Mapping[str, Any]) -> Snapshot | None:
    """The state after a successful write, if its response names one. `sent` holds a PUT's body, for later diffs."""
    if not (etag := _strong(response.headers.get("etag"))):
        return None
    if response.headers.get("content-encoding", "identity") != "identity":  # that ETag is not the one a GET will give
        return None
    body = canonical(sent["json"]) if sent.get("json") is not None else sent.get("content", sent.get("data"))
    body = body.encode() if isinstance(body, str) else body
    texts = {"value": body} if isinstance(body, bytes) else {}
    return Snapshot(uri, {"value": _facet(uri, etag)}, True, texts, hints={"etag": etag})


def _strong(etag: object) -> str | None:
    return etag if isinstance(etag, str) and _STRONG.fullmatch(etag) else None


def _facet(uri: str, etag: str) -> str:
    return digest(canonical([uri, etag]))
