"""What the response to an MCP call holds. No I/O."""

from __future__ import annotations

import json
from typing import Any

from stateguard_adapters.mcp.wire.messages import Json
from stateguard_adapters.records.names import vocabulary
from stateguard_adapters.records.replies.reply import MOST_ERROR_CHARACTERS, Reply, unwrapped

#: What Claude Code and Codex put in a call's `_meta`. Where there is structured content, they show the model only that.
_PREFER_STRUCTURE = ("claudecode/toolUseId", "x-codex-turn-metadata")
_MAY_FORBID_MEMBERS = vocabulary(
    "$ref $dynamicRef allOf anyOf oneOf not if const enum dependentSchemas "
    "maxProperties patternProperties propertyNames unevaluatedProperties"
)


def reply_of(response: Json) -> Reply:
    """A response as the guard of records takes it."""
    return Reply(_body_of(response), failure(response), size_of(response), original=response)


def is_final(response: Json) -> bool:
    """False for a request for more input, or for the handle of a task that has only begun."""
    result = response.get("result")
    if not isinstance(result, dict):
        return True
    return result.get("resultType", "complete") == "complete" and not ("task" in result and "content" not in result)


def failure(response: Json) -> str | None:
    """The start of the error's text, if the call failed."""
    result = response.get("result")
    if isinstance(result, dict):
        return text_of(response)[:MOST_ERROR_CHARACTERS] if result.get("isError") else None
    error = response.get("error")
    return str(error.get("message") if isinstance(error, dict) else error)[:MOST_ERROR_CHARACTERS]


def text_of(response: Json) -> str:
    """All the text of a response."""
    texts = (block.get("text") for block in _blocks(response))
    return "\n".join(text for text in texts if isinstance(text, str))


def size_of(response: Json) -> int:
    """Roughly how many bytes a response holds, found without encoding it."""
    bodies = (block.get(name) for block in _blocks(response) for name in ("text", "data", "blob"))
    return sum(len(body) for body in bodies if isinstance(body, str))


def shows_its_text(response: Json, params: Json) -> bool:
    """Whether the client that sent a request gives the model the text blocks of its response."""
    result, meta = response.get("result"), params.get("_meta")
    is_structured = isinstance(result, dict) and result.get("structuredContent") is not None
    return not (is_structured and isinstance(meta, dict) and any(key in meta for key in _PREFER_STRUCTURE))


def is_open_to_a_note(output_schema: object) -> bool:
    """Whether structured content with one more member, a text, surely still fits a tool's output schema."""
    if not isinstance(output_schema, dict):
        return True
    others = output_schema.get("additionalProperties", True)
    return others in (True, {}, {"type": "string"}) and _MAY_FORBID_MEMBERS.isdisjoint(output_schema)


def _body_of(response: Json) -> Json:
    """What a response shows: its structured content, and its blocks unless they only repeat that."""
    result = response.get("result")
    blocks = [block["text"] if "text" in block else _without_meta(block) for block in _blocks(response)]
    if not isinstance(result, dict) or (structured := result.get("structuredContent")) is None:
        return {"blocks": blocks}
    return {"structured": structured, "blocks": [] if _repeats(blocks, structured) else blocks}


def _repeats(blocks: list[Any], structured: Any) -> bool:
    inner = unwrapped(structured)
    if blocks == [inner] or blocks == inner:
        return True
    try:
        values = [json.loads(block) for block in blocks]
    except (ValueError, TypeError, RecursionError):
        return False
    is_wrapped = isinstance(structured, dict) and len(structured) == 1
    return values in ([inner], inner, [structured]) or (is_wrapped and values == list(structured.values()))


def _blocks(response: Json) -> list[Json]:
    result = response.get("result")
    found = result.get("content", result.get("contents")) if isinstance(result, dict) else None
    return [
        block["resource"] if isinstance(block.get("resource"), dict) else block
        for block in (found if isinstance(found, list) else ())
        if isinstance(block, dict)
    ]


def _without_meta(block: Json) -> Json:
    return {name: value for name, value in block.items() if name not in ("_meta", "annotations")}
