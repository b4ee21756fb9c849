"""What the names of tools, arguments and fields say. Inference knows English and nothing about any server."""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple


def vocabulary(text: str) -> frozenset[str]:
    return frozenset(text.split())


#: Reads whose reply is a choice among things.
LISTS = vocabulary("list search find query browse filter")
READS = LISTS | vocabulary("get read fetch show view describe retrieve lookup")
#: Writes that store their argument as it is.
OVERWRITES = vocabulary("write set put save store replace upsert overwrite")
#: Writes that store some fields, and leave the rest alone.
SETS = OVERWRITES | vocabulary("update patch edit modify change rename")
#: Writes that make something new. What else they name is only where it goes.
CREATES = vocabulary("create add insert new send post append submit publish invite upload reply")
DELETES = vocabulary("delete remove drop destroy erase purge trash cancel")
MOVES = vocabulary("move rename")
_VERBS = (
    READS
    | SETS
    | CREATES
    | DELETES
    | vocabulary(
        "load open check inspect move copy close reopen archive restore assign merge approve reject mark complete "
        "share reserve reschedule increment decrement toggle"
    )
)

_BEYOND_READING = (_VERBS - READS) | vocabulary("and or")

#: The last word of a name that surely identifies something, and of one that does where nothing better is given.
SURE_KEYS = vocabulary("id uuid guid uid gid key number num path filepath uri url sku arn pk")
LIKELY_KEYS = vocabulary("name slug filename username handle code title source")
#: What many things share.
CONTAINERS = vocabulary(
    "owner org organization organisation project repo repository workspace team tenant namespace bucket database db "
    "schema table collection branch ref region cluster board space site folder parent index"
)
#: Words that can stand for any kind of thing.
ANYTHING = vocabulary(
    "item entry result object thing node edge row hit match data page element resource all payload value children"
)

_PARTS = vocabulary("offset limit length start end head tail range line page cursor section field")
_PREPOSITIONS = vocabulary("by for in of to from on with at per into as")
_ABOUT = vocabulary("info information metadata status summary")
_ASPECTS = _ABOUT | vocabulary("detail content value state text body full raw")
_FILLERS = vocabulary("a an the my current or and api tool mcp batch bulk many multiple single one recent latest")


class ToolName(NamedTuple):
    """`get_project_tasks_by_owner` has the verb `get`, the nouns `project task`, and also mentions `owner`."""

    verb: str
    nouns: tuple[str, ...]
    mentions: frozenset[str]
    plural: bool


def words_in(text: str) -> tuple[str, ...]:
    """The words of a text in any spelling, lower-cased and singular."""
    return tuple(map(_singular, _split(text)))


#: The same for names, which recur. Values do not, and would only fill the cache.
words = lru_cache(maxsize=8192)(words_in)


@lru_cache(maxsize=4096)
def tool_name(name: str) -> ToolName:
    """Take a tool's name apart. Words before the verb are a prefix, unless no noun follows it."""
    raw, parts = _split(name), words(name)
    at = next((index for index, word in enumerate(parts) if word in _VERBS), None)
    if at is None:
        verb, places = "", range(len(parts))
    else:
        verb, places = parts[at], range(at + 1, len(parts)) or range(at)
    nouns: list[int] = []
    for index in places:
        if parts[index] in _PREPOSITIONS:
            if nouns:
                break
        elif parts[index] not in _FILLERS and parts[index] not in _ASPECTS and parts[index] not in _VERBS:
            nouns.append(index)
    mentions = frozenset(parts[index] for index in places) - _PREPOSITIONS - _FILLERS
    plural = bool(nouns) and raw[nouns[-1]] != parts[nouns[-1]]
    return ToolName(verb, tuple(parts[index] for index in nouns), mentions, plural)


def sounds_like_a_read(tool: str) -> bool:
    """True for `get_issue`, and false for `find_and_close` or `list_add_item`."""
    return tool_name(tool).verb in READS and _BEYOND_READING.isdisjoint(words(tool))


def drive_a_screen(tools: Collection[str]) -> bool:
    """Whether tools work a browser or the like, where any action may change anything and nothing is a record."""
    clicks = any("click" in words(tool) and not tool_name(tool).verb for tool in tools)
    return clicks and any(word in ("navigate", "screenshot") for tool in tools for word in words(tool))


def is_counterpart(read: str, write: str) -> bool:
    """Whether a read shows what a write stores: `read_file` for `write_file`, but not `get_file_info`."""
    ours, theirs = tool_name(read), tool_name(write)
    is_about = not _ABOUT.isdisjoint(ours.mentions - theirs.mentions)
    return not is_about and (not ours.nouns or not theirs.nouns or ours.nouns[-1] == theirs.nouns[-1])


class KeyName(NamedTuple):
    """`parent_issue_id` surely identifies something of the kind `issue`. A plain `id` has no kind."""

    sure: bool
    kind: str


@lru_cache(maxsize=8192)
def key_name(name: str) -> KeyName | None:
    """What a name identifies, if it looks like a key."""
    parts = words(name) if re.fullmatch(r"[A-Za-z_$@][A-Za-z0-9_ -]{0,47}", name) and name.count(" ") < 2 else ()
    if not parts or parts[0] in ("new", "max", "min", "next", "idempotency", "api", "request", "sort", "phone"):
        return None
    if parts[-1] not in SURE_KEYS and parts[-1] not in LIKELY_KEYS:
        return None
    return KeyName(parts[-1] in SURE_KEYS, parts[-2] if len(parts) > 1 else "")


def is_container(name: str) -> bool:
    """Whether an argument such as `repo` or `project_id` says where a thing is."""
    key = key_name(name)
    return (key.kind if key else "".join(words(name)[-1:])) in CONTAINERS


def picks_a_part(name: str) -> bool:
    """Whether an argument such as `offset` or `start_line` asks for only some of a thing."""
    return not _PARTS.isdisjoint(words(name))


def _split(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+|[^\W\d_A-Za-z]+", name[:200])]


def _singular(word: str) -> str:
    """A stem that the singular and the plural share. It need not be a word."""
    if word.endswith("ies") and len(word) > 4:
        return word[:-3] + "y"
    if word.endswith(("sses", "xes", "nches", "tches", "rches", "shes", "tuses")):
        return word[:-2]
    if word.endswith("ie") and len(word) > 3:
        return word[:-2] + "y"
    return word[:-1] if word.endswith("s") and len(word) > 2 and not word.endswith(("ss", "tus")) else word
