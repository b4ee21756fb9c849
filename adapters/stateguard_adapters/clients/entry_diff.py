"""Show what changes in an entry without printing its secrets."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from stateguard_adapters.masking import MASK, masked

_VALUE_TABLES = ("env", "environment", "headers", "http_headers")


def entry_diff(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    """The keys of an entry that differ, as `-` and `+` lines. The rest of the file is never shown."""
    return [
        f"{mark} {key}: {json.dumps(_masked(key, value), ensure_ascii=False, default=str)}"
        for mark, side, other in (("-", before, after), ("+", after, before))
        for key, value in side.items()
        if key not in other or other[key] != value
    ]


def _masked(key: str, value: Any) -> Any:
    if isinstance(value, dict):
        return {name: MASK if key in _VALUE_TABLES else _masked(name, item) for name, item in value.items()}
    if isinstance(value, list):
        return _masked_words([str(word) for word in value])
    return _masked_words([value])[0] if isinstance(value, str) else value


def _masked_words(words: list[str]) -> list[str]:
    triples = zip(["", *words], words, masked(words, in_doubt=True), strict=False)
    return [word if flag == "--header-env" else shown for flag, word, shown in triples]  # it holds names only
