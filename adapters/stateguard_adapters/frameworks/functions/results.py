"""Turn what the model was shown of a tool's result into a reply. Nothing else of a result is compared or shown."""

from __future__ import annotations

import ast
import contextlib
import json
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from stateguard import limits
from stateguard_adapters.frameworks.frame import Frame
from stateguard_adapters.frameworks.history import UNIQUE_LENGTH
from stateguard_adapters.records.memory.history import Occasion, PastCall
from stateguard_adapters.records.replies.reply import MOST_ERROR_CHARACTERS, Reply

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+>")
_LOOKS_LIKE_PYTHON = re.compile(r"[\[(]*(?:\{'|[\w.]+\(|\w+=\S)")
# A string is matched so that it is left alone. The others are not Python: an enum, and the gap between two fields.
_NOT_PYTHON = re.compile(r"""('(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")|(<[^<>]*>)|(?<!,) (?=\w+=)""")


def reply_of(shown: object) -> Reply:
    """`shown` is a text, a list of content blocks, or data that the framework sends as JSON."""
    failed = False
    if isinstance(shown, Mapping) and _are_blocks(shown.get("content")):
        failed, shown = bool(shown.get("is_error")) or shown.get("status") == "error", shown["content"]
    parts = [block.get("text", block.get("json")) for block in shown] if _are_blocks(shown) else [shown]  # type: ignore[attr-defined]
    texts = [_as_json(part) if isinstance(part, str) else json_text(part) for part in parts if part is not None]
    error = "\n".join(texts)[:MOST_ERROR_CHARACTERS] if failed else None
    return Reply({"blocks": texts}, error, sum(map(len, texts)))


def failure(cause: Exception | str) -> Reply:
    """The reply that stands for an exception, or for the text of an error."""
    text = cause if isinstance(cause, str) else f"{type(cause).__name__}: {cause}"
    return Reply({"blocks": [text]}, text[:MOST_ERROR_CHARACTERS], len(text))


def occasion_of(frame: Frame, decided: float, renamed: Callable[[str], str] = str) -> Occasion:
    """A call and its history for the guard of records. `renamed` gives that guard's name for a tool, or nothing."""
    history = frame.history

    def earlier() -> Iterator[PastCall]:
        for past in history():
            reply = partial(reply_of, past.result)
            yield PastCall(_unique(past.id, past.tool), renamed(past.tool), dict(past.arguments), reply)

    return Occasion(_unique(frame.id or "", frame.tool or ""), decided, earlier, frame.needs_approval)


def json_text(value: object) -> str:
    """JSON for any value, with a row or a plain object given by its fields."""
    from pydantic_core import to_json

    if not isinstance(value, Iterator):  # that would use it up before the model has seen it
        with contextlib.suppress(Exception):  # an object may refer to itself, or fail in any way when it is looked at
            return to_json(value, bytes_mode="base64", fallback=_fields).decode()
    return _ADDRESS.sub(">", str(value))


def _unique(call_id: str, tool: str) -> str:
    return call_id if len(call_id) >= UNIQUE_LENGTH else f"{call_id} {tool}"


def _fields(value: Any) -> object:
    if hasattr(value, "_mapping") or hasattr(value, "keys"):
        return dict(getattr(value, "_mapping", value))
    fields = {name: item for name, item in getattr(value, "__dict__", {}).items() if not name.startswith("_")}
    return fields or _ADDRESS.sub(">", str(value))


def _are_blocks(value: object) -> bool:
    def is_a_block(block: object) -> bool:
        if not isinstance(block, Mapping):
            return False
        return block.get("type") in ("text", "input_text") or block.keys() in ({"text"}, {"json"})

    return isinstance(value, list) and any(map(is_a_block, value)) and all(isinstance(b, Mapping) for b in value)


def _as_json(text: str) -> str:
    """Most frameworks show `str(result)` for a model, a dataclass or a dict with dates. That is read back as data."""
    text = _ADDRESS.sub(">", text) if " at 0x" in text else text
    if len(text) > limits.DECODED_CHARACTERS or "\n" in text or not _LOOKS_LIKE_PYTHON.match(text):
        return text
    source = _NOT_PYTHON.sub(lambda found: found[1] or (repr(found[2]) if found[2] else ", "), text)
    with contextlib.suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        with warnings.catch_warnings(action="ignore"):
            call: Any = ast.parse(f"_({source})", mode="eval").body
        data = _data(call.args[0] if isinstance(call, ast.Call) and len(call.args) == 1 and not call.keywords else call)
        if isinstance(data, dict | list):
            return json.dumps(data, ensure_ascii=False, default=repr)
    return text


def _data(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(value):
            return value
        case ast.List(items) | ast.Tuple(items):
            return list(map(_data, items))
        case ast.Dict(keys, values):
            return {str(_data(key)): _data(value) for key, value in zip(keys, values, strict=True)}
        case ast.Call(_, [], keywords) if keywords:
            return {str(keyword.arg): _data(keyword.value) for keyword in keywords}
        case ast.Call(_, [ast.Constant(value)], []):  # a Decimal or a UUID
            return value
        case ast.Call(ast.Attribute(ast.Name("datetime"), "datetime"), parts, _) if len(parts) >= 5:
            return "{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:06}".format(*(ast.literal_eval(p) for p in parts), 0, 0)
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
            return -number
    return ast.unparse(node) if node else None
