"""The values of a JSON Schema that are sets. One that comes from a hash table is in a new order at each start."""

from __future__ import annotations

import json
import re
from typing import Any

_SETS_OF_VALUES = ("enum", "examples", "required", "type")
_SETS_OF_SCHEMAS = ("allOf", "anyOf", "oneOf")
_SCHEMAS_BY_NAME = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_spell = json.JSONEncoder(sort_keys=True, check_circular=False).encode


def sorted_sets(schema: Any) -> Any:
    """The schema with each of its sets in one order."""
    if isinstance(schema, list):
        return [sorted_sets(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {keyword: _sorted_value(keyword, value) for keyword, value in schema.items()}


def in_order_of(pinned: Any, schema: Any, keyword: str = "") -> Any:
    """The schema with each set that the pinned one also holds in that one's order. Its keys keep their own."""
    if isinstance(schema, dict) and isinstance(pinned, dict):
        return {key: in_order_of(pinned[key], value, key) if key in pinned else value for key, value in schema.items()}
    if schema != pinned and _spell(_sorted_value(keyword, schema)) == _spell(_sorted_value(keyword, pinned)):
        return pinned
    return schema


def _sorted_value(keyword: str, value: Any) -> Any:
    if keyword == "default":
        return _sorted_default(value)
    if keyword in _SETS_OF_VALUES and isinstance(value, list):
        return sorted(value, key=_spell)
    if keyword in _SETS_OF_SCHEMAS and isinstance(value, list):
        return sorted(sorted_sets(value), key=_spell)
    if keyword in _SCHEMAS_BY_NAME and isinstance(value, dict):
        return {name: sorted_sets(inner) for name, inner in value.items()}
    if keyword == "dependentRequired" and isinstance(value, dict):
        return {name: _sorted_value("required", names) for name, names in value.items()}
    return value if keyword in ("const", *_SETS_OF_VALUES) else sorted_sets(value)


def _sorted_default(value: Any) -> Any:
    """A default counts as a set if it lists different strings: in an array, or as names between commas."""
    if isinstance(value, str):
        separator = ", " if ", " in value else ","
        names = value.split(separator)
        return separator.join(_sorted_default(names)) if all(map(_is_name, names)) else value
    if isinstance(value, list) and all(isinstance(item, str) for item in value) and len(set(value)) == len(value):
        return sorted(value)
    return value


def _is_name(text: str) -> bool:
    """Whether a text is a name, such as `status` or `custom.field_7`, and not a clause or a number."""
    return not re.search(r"[\s,]", text) and any(map(str.isalpha, text))
