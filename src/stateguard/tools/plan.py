"""Apply the rules to a call: which files it shows, and which it depends on."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from stateguard.core.errors import Unverifiable
from stateguard.core.resource import Resource, rebuild
from stateguard.core.text import quoted, visible
from stateguard.rules import Rules, select
from stateguard.tools.calls import Call, Depends, Edit, Shows

if TYPE_CHECKING:
    from stateguard.rules.schema import DependsRule, ShowsRule


def plan(rules: Rules, call: Call) -> Call:
    """The call with its rule's files added. Dependencies on reads are the MCP adapter's to add."""
    shows, depends = list(call.shows), list(call.depends)
    rule = rules.find(call.tool, call.server)
    if rule and not ("unless" in rule and _first(call.arguments, rule["unless"]) is True):
        for shown in rule.get("shows", ()):
            shows += _shows(shown, call)
        for needed in rule.get("depends", ()):
            if "file" in needed:
                depends += _depends(needed, call)
    # A move overwrites its destination.
    replaced = {d.resource.uri for d in depends if d.effect == "replace"}
    depends += [Depends(d.to, "replace") for d in depends if d.effect == "move" and d.to and d.to.uri not in replaced]
    return replace(call, shows=shows, depends=depends)


def _first(arguments: Mapping[str, Any], path: str | None) -> Any:
    return next(iter(select(arguments, path)), None) if path else None


def _locate(call: Call, path: object) -> Resource | None:
    if isinstance(path, os.PathLike):
        path = os.fspath(path)
    if not isinstance(path, str) or not path or "\0" in path:
        raise ValueError
    if call.locate:
        return call.locate(path)
    return rebuild("file://" + quoted(os.path.join(os.getcwd(), os.path.expanduser(path))))


def _shows(rule: ShowsRule, call: Call) -> Iterator[Shows]:
    for path in select(call.arguments, rule["file"]):
        try:
            resource, lines = _locate(call, path), _lines(rule, call.arguments)
        except (ValueError, TypeError, OverflowError):
            continue  # the tool will reject these arguments, and show nothing
        if resource:
            yield Shows(resource, lines=lines, reply=rule.get("reply"))


def _lines(rule: ShowsRule, arguments: Mapping[str, Any]) -> slice | None:
    def number(key: str) -> int | None:
        value = _first(arguments, rule.get(key))  # type: ignore[arg-type]
        return None if value is None else int(value)

    if head := number("head"):
        return slice(0, max(head, 0))
    if tail := number("tail"):
        return slice(-tail, None) if tail > 0 else slice(0, 0)
    base = rule.get("first_line", 1)
    start = max((number("offset") or 0) - base, 0)
    if (last := number("last")) is not None and last >= 0:
        return slice(start, max(last - base + 1, 0))
    limit = number("limit") or rule.get("default_limit")
    return slice(start, start + max(limit, 0) if limit else None) if start or limit else None


def _depends(rule: DependsRule, call: Call) -> Iterator[Depends]:
    def locate(name: str, path: object) -> Resource | None:
        try:
            return None if path is None and rule.get("optional") else _locate(call, path)
        except ValueError:
            message = f"its argument '{visible(name)}' is missing or is not a path"
            raise Unverifiable(message, code="bad_arguments") from None

    paths = select(call.arguments, rule["file"])
    edits = _edits(rule, call.arguments) if "old" in rule else []
    # As in `changes[].path` with `changes[].old`: each item edits a file of its own.
    paired = bool(edits) and _list_of(rule["file"]) == _list_of(rule["old"])
    for index, path in enumerate(paths):
        values = {}
        for key in ("content", "to"):  # lists of paths and of contents go together by position
            found = select(call.arguments, str(rule.get(key))) if key in rule else []
            values[key] = found[index] if len(found) == len(paths) else None
        to = locate(rule["to"], values["to"]) if "to" in rule else None
        if resource := locate(rule["file"], path):
            yield Depends(
                resource,
                rule.get("effect", "update"),
                content=values["content"] if isinstance(values["content"], str | bytes) else None,
                edits=edits[index : index + 1] if paired else edits,
                to=to,
                required=rule.get("required", False),
                advice=_advice(call, path),
            )
        if to:
            yield Depends(to, "replace", advice=_advice(call, values["to"]))


def _list_of(path: str) -> str:
    return path.rpartition("[]")[0]


def _advice(call: Call, path: object) -> str:
    """A tool with paths of its own knows the file only by the name that the call gave."""
    return f"Read all of {visible(str(path))}" if call.locate else ""


def _edits(rule: DependsRule, arguments: Mapping[str, Any]) -> list[Edit]:
    olds, news = select(arguments, rule["old"]), select(arguments, rule["new"])
    if len(olds) != len(news) or not all(isinstance(text, str) for text in (*olds, *news)):
        return []  # with no anchors, any change refuses the call
    every = list(select(arguments, rule["all"])) if "all" in rule else []
    every = every if len(every) == len(olds) else [False] * len(olds)
    return [Edit(old, new, bool(flag)) for old, new, flag in zip(olds, news, every, strict=True)]
