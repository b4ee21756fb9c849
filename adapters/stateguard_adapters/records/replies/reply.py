"""The reply to a call, whatever carried it, and what a failure says about the thing that was asked for."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from stateguard_adapters.records.replies.decoding import TEXT, Decoder, decode
from stateguard_adapters.records.values import Json

MOST_ERROR_CHARACTERS = 300
_ABSENT = re.compile(
    r"(?i)not[ _-]?found|no such|does(?: not|n't) exist|unknown (?!error|tool)|ENOENT|\b404\b|KeyError"
    r"|\bno \w+ (?:with|named|found)"
)
_UNANSWERED = re.compile(
    r"(?i)time[d ]*out|deadline exceeded|connection (?:reset|closed|lost|aborted)|hang up|\b50[24]\b"
)
_PASSING = re.compile(
    rf"{_UNANSWERED.pattern}|unavailable|rate.?limit|too many|try again|temporar|unauthori[sz]ed|forbidden"
    r"|stateguard|connection (?:refused|error|failed)|internal (?:server )?error"
    r"|(?:HTTP|status|code)\W{0,3}(?:401|403|429|5\d\d)\b"
    r"|\b(?:service|route|upstream|host|backend|endpoint) not found"
)
# Many servers give an error as an ordinary result.
_UNMARKED_ERROR = re.compile(r'(?:Error|Failed to|Exception)\b[^\n]*\Z|\{\s*"error"\s*:\s*"[^{}]*\}\Z')


class Reply(NamedTuple):
    """`body` has `blocks`, each a text or data, and may have `structured` data beside them."""

    body: Json
    #: The start of the error's text, if the call failed.
    error: str | None = None
    #: Roughly how many bytes it holds.
    size: int = 0
    #: The response as its transport gave it.
    original: Any = None

    @property
    def trouble(self) -> str | None:
        """The error, also where a short result reads as a passing one. A file may hold such a text, so no more."""
        if self.error is not None or self.size > MOST_ERROR_CHARACTERS:
            return self.error
        parts = self.body["blocks"] or [unwrapped(self.body.get("structured"))]
        text = "\n".join(part for part in parts if isinstance(part, str)).strip()
        return text if _UNMARKED_ERROR.match(text) and _PASSING.search(text) else None

    @property
    def leaves_the_outcome_open(self) -> bool:
        """Whether the server lost touch with its own back end, which may have done the work all the same."""
        return _UNANSWERED.search(self.trouble or "") is not None


def meaning(error: str, arguments: Json) -> Literal["absent", "passing", "unclear"]:
    """Whether an error says that there is no such thing, or is about the way to it and so says nothing of it."""
    for value in arguments.values():  # a record may be called "timeout"
        if isinstance(value, str) and len(value) > 3:
            error = error.replace(value, " ")
    if _PASSING.search(error):
        return "passing"
    return "absent" if _ABSENT.search(error) else "unclear"


def tree_of(body: Json, *, match: str | None = None, decoders: Sequence[Decoder] = ()) -> Any:
    """A body as one tree. `match` picks the parts of a text that count."""

    def decoded(blocks: list[Any]) -> Any:
        return decode(
            [_matches(block, match) if match and isinstance(block, str) else block for block in blocks], decoders
        )

    if "structured" not in body:
        return decoded(body["blocks"])
    data = decoded([unwrapped(body["structured"])])
    if not body.get("blocks"):
        return data
    return {
        **(data if isinstance(data, dict) and TEXT not in data else {"result": data}),
        TEXT: decoded(body["blocks"]),
    }


def unwrapped(structured: Any) -> Any:
    """Structured content had to be an object once, so SDKs wrap whatever else a tool returns."""
    if isinstance(structured, dict) and len(structured) == 1:
        [(name, inner)] = structured.items()
        if name == "result" or (name in ("content", "text") and isinstance(inner, str)):
            return inner
    return structured


def _matches(text: str, pattern: str) -> str:
    return "\n".join(found[0] for found in re.finditer(pattern, text) if found[0]) or text
