"""Take the names of tools, arguments and fields apart. Words are lower-case and singular."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple


def vocabulary(text: str) -> frozenset[str]:
    return frozenset(text.split())


LISTS = vocabulary("list search find query browse grep ls aggregate")
LOOKS = LISTS | vocabulary(
    "get read fetch show view describe retrieve lookup look count inspect preview display cat head tail peek "
    "obtener obter listar buscar consultar leer ler lire lister rechercher lesen suchen anzeigen abrufen"
)
ADDS = vocabulary("create add new make insert append prepend increment decrement duplicate clone fork")
SETS = vocabulary("set update patch edit modify change rename move assign unassign scale resize reschedule format")
REPLACES = vocabulary("write put save store replace upsert overwrite rewrite upload copy")
DELETES = vocabulary("delete remove drop destroy erase purge trash clear truncate discard uninstall del")
#: Acts that only take the thing that they name to another state.
STEPS = vocabulary(
    "merge approve reject close reopen complete finish resolve transition archive cancel publish start stop restart "
    "pause resume kill accept decline acknowledge mark toggle"
)
#: Acts that make something new out of their arguments.
SENDS = vocabulary("send post reply forward invite book reserve schedule")
#: Calls that change what later calls work on.
OPENS = vocabulary("open load pull switch download checkout connect activate use import sync")
OTHER_ACTS = vocabulary(
    "pay refund charge transfer buy sell ship deploy submit confirm commit push apply restore revert reset run execute "
    "trigger return exchange"
)
WRITES = ADDS | SETS | REPLACES | DELETES | STEPS | SENDS | OPENS | OTHER_ACTS

#: The last word of a name that holds an id, and of one that holds some other key.
IDS = vocabulary("id uuid guid uid gid oid iid key number num pk sku arn identifier")
LABELS = vocabulary("name slug title path filepath filename file url uri permalink email login username handle code")
#: Arguments that hold what is said, and so identify nothing.
TEXTS = vocabulary("content body text value data description message comment markdown html (text)")
HANDLES = vocabulary("session handle lease lock")
HEADINGS = vocabulary("heading header section symbol")
POSITIONS = vocabulary("index idx position pos line row paragraph slide")

_PREPOSITIONS = vocabulary("by for in of to from on with at per into as after before")
_FILLERS = vocabulary("a an the my current or and api tool mcp batch bulk many multiple all single one manage")
_ROLES = vocabulary("old new source src target destination dest from to relative absolute")
_NOT_IDS = (("page", "number"), ("page", "num"), ("phone", "number"), ("sort", "key"), ("idempotency", "key"))
#: Plurals that stand for one thing.
_ASPECTS = vocabulary("detail content property setting option preference attribute status")
_PREAMBLE = re.compile(
    r"(?i)^(?:(?:use|call) this(?: \w+)? to|this (?:tool|function|endpoint)|(?:a )?tool (?:to|that)) +"
)
_REPORTS = re.compile(r"(?i)(?:checks? (?:if|whether)|returns?|gives?|provides?|prints?)\b")
# These scripts put no spaces between words.
_LOOKS_IN_OTHER_SCRIPTS = ("获取", "查询", "列出", "搜索", "读取", "查看", "取得", "検索", "조회", "검색")


class ToolName(NamedTuple):
    """`get_project_tasks_by_owner` has the verb `get` and the nouns `project task`, which are plural."""

    #: Every word that is a known verb, in order.
    verbs: tuple[str, ...]
    nouns: tuple[str, ...]
    is_plural: bool

    @property
    def verb(self) -> str:
        return self.verbs[0] if self.verbs else ""


@lru_cache(maxsize=8192)
def words(name: str) -> tuple[str, ...]:
    """The words of a name in any spelling."""
    return (name,) if name.startswith("(") else tuple(map(_singular, _split(name)))


@lru_cache(maxsize=8192)
def last_word(name: str) -> str:
    return "".join(words(name)[-1:])


def has(name: str, known: frozenset[str]) -> bool:
    return not known.isdisjoint(words(name))


def same_name(one: str, other: str) -> bool:
    """Whether two names differ at most in case and punctuation, as `policyName` and `policyname` do."""
    return "".join(words(one)) == "".join(words(other))


@lru_cache(maxsize=8192)
def names_an_id(name: str) -> bool:
    parts = words(name) if len(name) <= 48 else ()
    return bool(parts) and (parts[-1] in IDS or parts[0] == "id") and parts[-2:] not in _NOT_IDS


@lru_cache(maxsize=8192)
def names_a_key(name: str) -> bool:
    """Whether a field or an argument of this name may identify something."""
    return names_an_id(name) or (len(name) <= 48 and (last_word(name) in LABELS or name.endswith("name")))


@lru_cache(maxsize=8192)
def kinds_of(name: str) -> frozenset[str]:
    """What kind of thing a key's name says that it identifies: `issue` for `issue_id`, and none for `id`."""
    return frozenset(words(name)) - IDS - LABELS - _ROLES


@lru_cache(maxsize=4096)
def tool_name(name: str) -> ToolName:
    # A search is often sent as a POST, and a tool that is made from an API is named after both.
    name = re.sub(r"(?i)post[-_ ]?(?=search|query)", "", name)
    raw, parts = _split(name), words(name)
    places = [index for index, word in enumerate(raw) if word in LOOKS or word in WRITES]
    verbs = tuple(raw[index] for index in places) or (("get",) if name.startswith(_LOOKS_IN_OTHER_SCRIPTS) else ())
    start = places[0] if places else -1
    joined = [index for index in places[1:] if raw[index - 1] in ("or", "and")]
    after = [index for index in range(start + 1, len(parts)) if index not in joined]
    nouns = _nouns(parts, after) or _nouns(parts, list(range(max(start, 0))))
    # In `pods_get` the plural names the family of tools.
    last = nouns[-1] if nouns else -1
    is_plural = last > start and raw[last] != parts[last] and parts[last] not in _ASPECTS
    return ToolName(verbs, tuple(parts[index] for index in nouns), is_plural)


@lru_cache(maxsize=4096)
def described_verb(description: str) -> str:
    """The known verb with which a description begins, after any label such as `[beta]`, `Wiki |` or `Description:`."""
    text = re.split(r"(?i)\bdescription:", description[:1000], maxsplit=1)[-1]
    text = re.sub(r"^\s*(?:\[[^\]]*\]|\w+ [|:-]|\w+:)?\s*", "", text)
    text = _PREAMBLE.sub("", text)
    if text.startswith(_LOOKS_IN_OTHER_SCRIPTS) or _REPORTS.match(text):
        return "get"
    first = last_word(text.partition(" ")[0])
    return first if first in LOOKS or first in WRITES else ""


def affirmed(description: str) -> str:
    """A description in lower case, without what it denies."""
    return re.sub(r"\b(?:not|never|no|without|unless|refuses?|fails?|\w+n't)\b[^.;]*", "", description.lower())


def _nouns(parts: tuple[str, ...], places: list[int]) -> list[int]:
    nouns: list[int] = []
    for index in places:
        if parts[index] in _PREPOSITIONS and nouns:
            break
        if parts[index] not in _FILLERS and parts[index] not in _PREPOSITIONS:
            nouns.append(index)
    return nouns


def _split(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[Ee]Tag|[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+|[^\W\d_A-Za-z]+", name[:200])]


def _singular(word: str) -> str:
    if word == "indices":
        return "index"
    if word.endswith("ies") and len(word) > 4:
        return word[:-3] + "y"
    if word.endswith(("sses", "xes", "nches", "tches", "rches", "shes", "tuses")):
        return word[:-2]
    if word.endswith("ie") and len(word) > 3:
        return word[:-2] + "y"
    return word[:-1] if word.endswith("s") and len(word) > 2 and not word.endswith(("ss", "tus")) else word
