"""What the look of a value says: whether two spell one key, and which parts of a text move by themselves."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Literal
from urllib.parse import unquote

Json = dict[str, Any]

#: What a clock or a random id looks like.
STAMP = re.compile(
    r"""(?<![\w.])(?:
        (?:\d{4}-\d\d-\d\d[T\ ])?\d\d?:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?
      | [12]\d{9}(?:\d{3}){0,3}(?:\.\d+)?
      | [0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}
      | [0-9a-f]{16,64}
      | \d{1,9}(?:\.\d+)?\ ?ms
    )(?!\w)""",
    re.VERBOSE,
)
_UNITS = r"(?:second|sec|minute|min|hour|day|week|month|year)s?"
DURATION = re.compile(rf"(?i)\b(?:(?:\d{{1,9}}[smhdy])+|(?:\d{{1,9}}|an?) {_UNITS})\b")
# An age, or the signature of a link.
_DRIFT = re.compile(
    rf"(?i){DURATION.pattern[4:]} ago|\bup {DURATION.pattern[4:]}|\bjust now"
    r"|(?<=[?&])[\w-]{0,30}(?:sig|expir|token|date|cred|jwt)[\w-]*=[^\s&\"')]*"
)
# Chinese and Japanese put no spaces between words, so each character counts as one.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+")
_NEAR_SECONDS = 3
_MOST_SEARCHED = 1 << 18
MOST_KEY_CHARACTERS = 2048


def is_leaf(value: Any) -> bool:
    return not isinstance(value, (dict, list))


def is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, (str, list, dict)) and not value)


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def leaves(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each leaf with the keys that lead to it. Lists are passed through without a step."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from leaves(inner, (*path, key))
    elif isinstance(value, list):
        for inner in value:
            yield from leaves(inner, path)
    else:
        yield path, value


def spelled(leaf: Any) -> str:
    """A leaf as text. Servers and models mix up 7, 7.0 and "7", so those are spelled alike."""
    if isinstance(leaf, str):
        return leaf
    if type(leaf) is int:
        return str(leaf)
    return json.dumps(int(leaf) if isinstance(leaf, float) and leaf.is_integer() else leaf)


def typed(leaf: Any, wanted: object) -> Any:
    """A leaf as the type that a JSON Schema wants. One that was found in a text has lost its own."""
    if wanted == "string":
        return spelled(leaf)
    return int(leaf) if wanted in ("integer", "number") and spelled(leaf).isdecimal() else leaf


def number(leaf: Any) -> float | None:
    return float(text) if re.fullmatch(r"-?\d{1,15}(\.\d+)?", text := spelled(leaf).strip()) else None


def words_in(text: str) -> set[str]:
    """The words of a text, without its markup."""
    return set(_WORD.findall(re.sub(r"</?\w[^<>]{0,200}>|&\w{2,8};|\\[nrt]", " ", text).casefold()))


def could_be_a_key(leaf: Any) -> bool:
    if isinstance(leaf, str):
        return 0 < len(leaf) <= MOST_KEY_CHARACTERS and "\n" not in leaf
    return type(leaf) in (int, float)


@lru_cache(maxsize=4096)
def fold(key: str) -> str:
    """One spelling for a key: `My Note.md`, `./my-note` and `my_note` are one, as is a UUID without its dashes."""
    key = unquote(key).strip().casefold().removeprefix("./").removeprefix("#").removesuffix(".md")
    if 32 <= len(key) <= 36 and re.fullmatch(r"[0-9a-f-]+", key):
        return key.replace("-", "")
    return (key.rstrip("/") or key).replace(" ", "-").replace("_", "-")


def is_rare(text: str) -> bool:
    """Whether no other kind of thing would have this key: `APP-7`, `a.md` or `65601`, but not `7` or `web`."""
    if not 4 <= len(text) <= MOST_KEY_CHARACTERS or re.match(r"\d{4}-\d\d-\d\d|\d\d?:\d\d|-?\d+\.\d+$", text):
        return False
    if " " in text:
        return bool(re.search(r"\w\.[A-Za-z]\w{0,4}\Z", text))
    return len(text) > 4 if text.isdigit() else bool(re.search(r"\d|\w[@./]\w|[a-z][A-Z].*[a-z][A-Z]", text))


def look_of(text: str) -> Literal["number", "code", "words"]:
    """Keys that look different may be two names of one thing, as the number and the path of a project are."""
    if text.replace(".", "").isdigit():
        return "number"
    return "code" if re.search(r"\d", text) and not re.search(r"[ /]|\.[A-Za-z]", text) else "words"


def steady(text: str) -> str:
    """A text without its ages and the signatures of its links."""
    return _DRIFT.sub("", text) if len(text) <= _MOST_SEARCHED else text


def unstamped(text: str) -> str:
    return STAMP.sub("", text) if len(text) <= _MOST_SEARCHED else text


def without_numbers(text: str) -> str:
    return re.sub(r"-?\d+(?:\.\d+)?", "", unstamped(text))


def is_a_token(text: str) -> bool:
    """Whether a text looks random: a long mix of letters and digits, or a measurement with many decimals."""
    return bool(re.fullmatch(r"(?=.*\d)(?=.*[A-Za-z])[\w+/=.-]{8,2000}|-?\d+\.\d{4,}(?:e-?\d+)?", text))


def tells_the_time(text: str, moment: float) -> bool:
    """Whether a text holds a time of about this second, in whatever time zone."""
    for stamp in STAMP.findall(text[:_MOST_SEARCHED]):
        if clock := re.search(r"\d:(\d\d):(\d\d)", stamp):
            # Zones differ by whole quarters of an hour.
            if (moment - int(clock[1]) * 60 - int(clock[2]) + _NEAR_SECONDS) % 900 <= 2 * _NEAR_SECONDS:
                return True
        elif stamp[:10].isdecimal() and abs(int(stamp[:10]) - moment) <= _NEAR_SECONDS:
            return True
    return False
