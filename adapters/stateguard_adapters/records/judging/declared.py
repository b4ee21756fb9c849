"""The dependencies on reads that a rule declares, applied to one call."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic

from stateguard.adapter import select
from stateguard_adapters.records.calls.call import ParsedCall
from stateguard_adapters.records.calls.catalog import Catalog
from stateguard_adapters.records.calls.schemas import PLACEHOLDER, arguments_in
from stateguard_adapters.records.judging.source import S, Source
from stateguard_adapters.records.replies.digests import is_a_name, token
from stateguard_adapters.records.replies.trees import At, objects, steps, value_at
from stateguard_adapters.records.values import Json, is_leaf, spelled

#: Finds one item in a reply.
Pick = Callable[[Any], list[At]]


class MissingArgument(ValueError):
    """The call lacks an argument that its rule names."""


@dataclass(frozen=True)
class Dependency(Generic[S]):
    """One thing that one entry of `depends` names."""

    rule: Json
    #: The values that name it.
    keys: list[Any]
    pick: Pick | None
    #: The latest reply that showed it, or that it is not there.
    source: S | None
    #: The read that shows it now, if that is known.
    read: ParsedCall | None

    @property
    def is_verified(self) -> bool:
        return bool(self.rule.get("verify", True))

    def view(self, tree: Any) -> Any:
        """The thing as a reply shows it; None if it does not."""
        if tree is None or not self.pick:
            return tree
        found = [value_at(tree, at) for at in self.pick(tree)]
        return found[0] if len(found) == 1 else found or None


def correspondence(catalog: Catalog, tool: str, rule: Json) -> dict[str, str]:
    """A rule's `args`, completed by each argument that the read requires and that the write has too."""
    given = {name.removesuffix("[]") for name in (*rule.get("args", ()), *rule.get("fixed", ()))}
    shared = [name for name in catalog.required(rule["read"]) if name in catalog.parameters(tool) and name not in given]
    return {**{name: name for name in shared}, **rule.get("args", {})}


def dependencies(write: ParsedCall, rule: Json, sources: Sequence[S]) -> Iterator[Dependency[S]]:
    """Each thing that one entry of `depends` names in a call. `sources` are newest first."""
    catalog, tool = write.catalog, rule["read"]
    args, fields = correspondence(catalog, write.tool, rule), rule.get("key", {})
    rows = _rows(
        write, rule, sorted({name for text in (*args.values(), *fields.values()) for name in arguments_in(text)})
    )
    single = {name: text for name, text in args.items() if not name.endswith("[]")}
    listed = {name[:-2]: text for name, text in args.items() if name.endswith("[]")}
    lists = {name: _distinct([_fill(text, row) for row in rows]) for name, text in listed.items()}
    is_asked_for = set(fields.values()) <= set(args.values())
    sources = [source for source in sources if source.call.tool in (tool, *rule.get("seen_in", ()))]
    sources.sort(key=lambda source: not source.was_seen)  # the agent's own reads come before the guard's
    for row in rows:
        given, wanted, members = (
            rule.get("fixed", {}) | _fill_all(single, row),
            _fill_all(fields, row),
            _fill_all(listed, row),
        )
        keys, built = list((wanted or row).values()), ParsedCall(catalog, tool, given | lists)
        pick = partial(_items, path=steps(rule["item"]), wanted=wanted) if wanted else None
        fitting = [source for source in sources if _agrees(source, tool, given) and _speaks_for(source, keys)]
        showing = (
            source
            for source in fitting
            if (pick and pick(source.tree)) or _would_show(source, tool, members, is_asked_for)
        )
        source = next(showing, None) or next((source for source in fitting if source.call.key == built.key), None)
        if source and "seen_in" not in rule:
            yield Dependency(rule, keys, pick, source, source.call)
        else:
            yield Dependency(rule, keys, pick, source, built if built.arguments.keys() >= set(built.required) else None)


def grafted(tree: Any, rule: Json, pick: Pick, other: Any) -> Any:
    """A tree in which one item is as the reply to another read shows it."""
    shown, old = [value_at(other, at) for at in pick(other)], [value_at(tree, at) for at in pick(tree)]

    def graft(value: Any, path: tuple[str, ...]) -> Any:
        if path:
            return {**value, path[0]: graft(value.get(path[0]), path[1:])} if isinstance(value, dict) else other
        items = value if isinstance(value, list) else [] if value is None else [value]
        start = next((index for index, item in enumerate(items) if item in old), len(items))
        return items[:start] + shown + [item for item in items[start:] if item not in old]

    return tree if shown == old else graft(tree, steps(rule["item"]))


def _items(tree: Any, path: tuple[str, ...], wanted: Json) -> list[At]:
    """The places of the items at a path whose fields have the wanted values. The tree may hold only digests."""

    def holds(item: Json, field: str, value: Any) -> bool:
        field = field if field in item or is_a_name(field) else token(field)
        return field in item and is_leaf(item[field]) and token(item[field]) == token(value)

    return [
        at
        for at, item in objects(tree)
        if tuple(step for step in at if isinstance(step, str) and not step.startswith("(")) == path
        and all(holds(item, field, value) for field, value in wanted.items())
    ]


def _rows(write: ParsedCall, rule: Json, used: list[str]) -> list[Json]:
    """The values of the arguments, one row for each thing that is named. Lists go together by position."""
    columns = {name: select(write.arguments, name) for name in used}
    rows = []
    for index in range(max((len(values) for name, values in columns.items() if "[]" in name), default=1)):
        row = {name: next(iter(values[index:] if "[]" in name else values), None) for name, values in columns.items()}
        if not (missing := [name for name, value in row.items() if value is None or not is_leaf(value)]):
            rows.append(row)
        elif not rule.get("optional"):
            raise MissingArgument(missing[0])
    return rows


def _agrees(source: Source, tool: str, wanted: Json) -> bool:
    """Whether a read was given these arguments of a tool, or has them by default."""
    read = source.call
    schemas = read.catalog.parameters(tool)
    return all(
        _loose(read.arguments.get(name, schemas.get(name, {}).get("default"))) == _loose(value)
        for name, value in wanted.items()
        if read.tool == tool or name in read.arguments
    )


def _would_show(source: Source, tool: str, members: Json, is_asked_for: bool) -> bool:
    """Whether a read would have shown the thing if it had been there."""
    read = source.call
    if read.tool != tool:
        return source.tree is not None and not read.catalog.parameters(read.tool)
    given = ((member, read.arguments.get(name)) for name, member in members.items())
    return is_asked_for and all(
        isinstance(items, list) and token(member) in map(token, items) for member, items in given
    )


def _speaks_for(source: Source, keys: list[Any]) -> bool:
    return not source.about or list(map(token, source.about)) == list(map(token, keys))


def _distinct(values: list[Any]) -> list[Any]:
    return list({token(value): value for value in values}.values())


def _fill_all(texts: dict[str, str], row: Json) -> Json:
    return {name: _fill(text, row) for name, text in texts.items()}


def _fill(text: str, row: Json) -> Any:
    return row[text] if text in row else re.sub(PLACEHOLDER, lambda found: spelled(row[found[1]]), text)


def _loose(value: Any) -> str:
    """A token in which `/srv/repo/` is `/srv/repo`."""
    return token(value.rstrip("/") or value if isinstance(value, str) else value)
