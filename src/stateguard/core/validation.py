"""Check what people write against a schema, and word the faults for them."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from typing import Any

from stateguard.core.errors import Misuse
from stateguard.core.text import visible

_MOST_FAULTS = 5


def suggestion(word: str, known: Iterable[str]) -> str:
    """A closing phrase that offers the nearest known word, or nothing."""
    from difflib import get_close_matches

    near = get_close_matches(word, list(known), n=1)
    return f"; did you mean '{visible(near[0])}'?" if near else ""


def parse_json(text: str | bytes, source: str) -> Any:
    """Parse a stored JSON file. A repeated key, which a bad merge leaves behind, is an error."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(result := dict(pairs)) < len(pairs):
            keys = [key for key, _ in pairs]
            repeated = next(key for index, key in enumerate(keys) if key in keys[:index])
            raise ValueError(f"the key '{visible(repeated)}' stands twice")
        return result

    try:
        return json.loads(text, object_pairs_hook=unique)
    except (ValueError, RecursionError) as error:
        raise Misuse(f"{source}: not valid JSON: {error if text.strip() else 'it is empty'}") from None


def require_version(data: object, newest: int, source: str) -> None:
    """Refuse a format that a later release wrote, before its unknown keys are reported as mistakes."""
    version = data.get("version") if isinstance(data, dict) else None
    if type(version) is not int or version < 1:
        raise Misuse(f"{source}: 'version' must be a whole number, such as {newest}")
    if version > newest:
        raise Misuse(f"{source}: format version {version} is newer than {newest}; upgrade stateguard to read it")


def validate(schema: Any, data: object, source: str) -> None:
    """Raise `Misuse` unless the data fits a TypedDict exactly, with no unknown key and no coercion."""
    from pydantic import TypeAdapter, ValidationError

    adapter = TypeAdapter(schema)
    try:
        adapter.validate_python(data, strict=True, extra="forbid")
    except ValidationError as error:
        keys = set(_keys(adapter.json_schema()))
        faults = [_fault(fault, keys) for fault in error.errors()[:_MOST_FAULTS]]
        raise Misuse("\n".join(f"{source}: {visible(fault)}" for fault in faults)) from None


def _keys(schema: Any) -> Iterator[str]:
    for definition in (schema, *schema.get("$defs", {}).values()):
        yield from definition.get("properties", ())


def _fault(fault: Any, keys: set[str]) -> str:
    path = list(fault["loc"])
    if fault["type"] == "extra_forbidden":
        key = str(path.pop())
        problem = f"unknown key '{key}'{suggestion(key, keys - {key})}"
    elif fault["type"] == "missing":
        problem = f"'{path.pop()}' is missing"
    else:
        message = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
        found = fault["input"]
        problem = message if isinstance(found, dict | list) else f"{message}, not {repr(found)[:60]}"
    place = "".join(f" #{part + 1}" if isinstance(part, int) else f", {part}" for part in path)[2:]
    return f"{place}: {problem}" if place else problem
