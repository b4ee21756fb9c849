"""The rules format, version 1. Imported only to validate a file, as it brings in pydantic."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, NotRequired

from pydantic import AfterValidator, Field
from typing_extensions import TypedDict

Name = Annotated[str, Field(min_length=1)]


def _check_pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"should be a regular expression ({error})") from None
    return pattern


Pattern = Annotated[Name, AfterValidator(_check_pattern)]


class ReadDependsRule(TypedDict, total=False):
    """The keys of a dependency on a read."""

    read: Name
    args: dict[Name, Name]
    fixed: dict[Name, Any]
    item: Name
    key: Annotated[dict[Name, Name], Field(min_length=1)]
    seen_in: list[Name]
    only: list[Name]
    ignore: list[Name]
    verify: bool
    compare: Literal["record", "fields"]
    as_long_as: Annotated[list[Name], Field(min_length=1)]


def _check_read_dependency(rule: Mapping[str, Any]) -> None:
    """Raise `ValueError` for keys that do not go together."""
    if "read" not in rule:
        for key in sorted(rule.keys() & ReadDependsRule.__optional_keys__):
            raise ValueError(f"'{key}' goes with 'read'")
        return
    if rule.get("effect", "update") not in ("use", "update", "delete"):
        raise ValueError("the effect on a read is 'use', 'update' or 'delete'")
    for key, needed in (("item", "key"), ("key", "item"), ("seen_in", "item")):
        if key in rule and needed not in rule:
            raise ValueError(f"'{key}' needs '{needed}'")
    if rule.get("required") and not rule.get("verify", True):
        raise ValueError("'required' does not go with verify = false")
    if not all(map(_is_json, rule.get("fixed", {}).values())):
        raise ValueError("a date or time in 'fixed' must be written in quotes")


def _is_json(value: object) -> bool:
    if isinstance(value, dict | list):
        return all(map(_is_json, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str | int | float)


class ShowsRule(TypedDict):
    """A file that the tool shows. Each text but `reply` names an argument."""

    file: Name
    head: NotRequired[Name]
    tail: NotRequired[Name]
    offset: NotRequired[Name]
    limit: NotRequired[Name]
    last: NotRequired[Name]
    first_line: NotRequired[Literal[0, 1]]
    default_limit: NotRequired[Annotated[int, Field(gt=0)]]
    reply: NotRequired[Literal["equals", "contains"]]


class DependsRule(ReadDependsRule, total=False):
    """A `file` or a `read` that must be as the agent saw it."""

    file: Name
    effect: Literal["use", "update", "replace", "edit", "delete", "move"]
    content: Name
    old: Name
    new: Name
    all: Name
    to: Name
    required: bool
    optional: bool


_NEEDS = {"edit": {"old", "new"}, "move": {"to"}}
_ONLY_WITH = {"content": "replace", "old": "edit", "new": "edit", "all": "edit", "to": "move"}


def _check_dependency(rule: DependsRule) -> DependsRule:
    if ("file" in rule) == ("read" in rule):
        raise ValueError("a dependency names either a 'file' or a 'read'")
    effect = rule.get("effect", "update")
    for key in sorted(_NEEDS.get(effect, set()) - rule.keys()):
        raise ValueError(f"effect '{effect}' needs '{key}'")
    for key, wanted in _ONLY_WITH.items():
        if key in rule and effect != wanted:
            raise ValueError(f"'{key}' goes with effect = '{wanted}'")
    _check_read_dependency(rule)
    return rule


class Rule(TypedDict):
    """What one tool shows and depends on."""

    tool: Name
    server: NotRequired[Name]
    shows: NotRequired[list[ShowsRule]]
    depends: NotRequired[list[Annotated[DependsRule, AfterValidator(_check_dependency)]]]
    unless: NotRequired[Name]
    read_only: NotRequired[bool]
    replay: NotRequired[bool]
    # For an MCP tool that only reads:
    ignore: NotRequired[list[Name]]
    match: NotRequired[Pattern]
    baseline: NotRequired[list[Name]]
    # For one that writes:
    infer: NotRequired[bool]
    effect: NotRequired[Literal["set", "replace", "delete", "act", "append", "create"]]
    precondition: NotRequired[dict[Name, Name]]


def _check_argument(text: str) -> str:
    if not re.match(r"[0-9]{1,6}(=|\Z)", text):
        raise ValueError("should be INDEX or INDEX=PATTERN, such as '2=--root=*'")
    return text


class UnpinnedValue(TypedDict):
    """A top-level field of an entry that may change, or with `pattern` the parts of its text that may."""

    entry: str
    field: str
    pattern: NotRequired[Pattern]


class ServerSettings(TypedDict, total=False):
    """A `[server.NAME]` table."""

    preset: str
    infer: bool
    assume_reads: bool
    compare: Literal["record", "fields"]
    notes: bool
    replay_timeout: Annotated[float, Field(gt=0, le=3600)]
    new_version: Literal["report", "refuse"]
    unpinned: list[UnpinnedValue]
    unpinned_args: list[Annotated[str, AfterValidator(_check_argument)]]


class PresetSettings(TypedDict, total=False):
    """The `[preset]` table, by which a preset knows its server."""

    names: list[str]
    tools: list[str]
    queries: bool


class RulesData(TypedDict, total=False):
    """A whole rules file or preset."""

    version: int
    mode: Literal["enforce", "observe"]
    blind_writes: Literal["log", "refuse"]
    lock_timeout: Annotated[float, Field(ge=0, allow_inf_nan=False)]
    keep_content: bool
    ledger_size: Annotated[int, Field(gt=0)]
    preset: PresetSettings
    rule: list[Rule]
    server: dict[str, ServerSettings]
