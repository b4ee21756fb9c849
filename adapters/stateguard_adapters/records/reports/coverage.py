"""Say which reads are repeated, which are not and why, and which writes no read could show. Nothing is called.

Whether a write is refused is decided by values, which only real calls have. This goes by names alone.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Literal, NamedTuple

from stateguard_adapters.records.calls import roles
from stateguard_adapters.records.calls.call import QUERIES, ParsedCall
from stateguard_adapters.records.calls.catalog import Catalog
from stateguard_adapters.records.calls.operation import Operation
from stateguard_adapters.records.calls.repeating import kind_of
from stateguard_adapters.records.names import has, kinds_of, names_a_key
from stateguard_adapters.records.values import Json

_MOST_NAMED = 5


class Cover(NamedTuple):
    """One operation that writes."""

    tool: str
    #: The value of the argument that chooses it, if the tool has several.
    operation: str
    cover: Literal["guarded", "conditional", "unguarded"]
    why: str
    guarded_by: tuple[str, ...] = ()
    #: `declared`, `preset`, `inferred`, or nothing.
    source: str = ""
    #: It is unguarded, could lose something, and no rule says that this is as it should be.
    is_a_gap: bool = False

    def to_data(self) -> dict[str, str]:
        return {"tool": self.tool, "operation": self.operation, "cover": self.cover, "why": self.why}


def writes(catalog: Catalog) -> list[Cover]:
    reads = Reads(catalog)
    return [_cover(catalog, call, reads) for call in _operations(catalog) if kind_of(call).role == "write"]


def unrepeated(catalog: Catalog) -> dict[str, str]:
    """Each operation that seems to read and is not repeated, with the reason."""
    return {title(call): kind.why for call in _operations(catalog) if (kind := kind_of(call)).why}


def title(call: ParsedCall) -> str:
    return f"{call.tool}({call.selector[1]})" if call.selector else call.tool


def warning(catalog: Catalog) -> str:
    """What the person must know if some writes are unguarded; or nothing."""
    covers = writes(catalog)
    if not (gaps := [cover for cover in covers if cover.is_a_gap]):
        return ""
    tools = ", ".join(dict.fromkeys(cover.tool for cover in gaps[:3])) + (", ..." if len(gaps) > 3 else "")
    return f"{len(gaps)} of its {len(covers)} writes are unguarded ({tools}): {gaps[0].why}."


class Reads:
    """The reads that may be repeated, found by the words of their names and by their arguments."""

    def __init__(self, catalog: Catalog) -> None:
        self.by_noun: dict[str, list[ParsedCall]] = defaultdict(list)
        self.by_argument: dict[str, list[ParsedCall]] = defaultdict(list)
        #: Those that could show anything: a search, a query or a request that is passed on.
        self.general: list[ParsedCall] = []
        for read in roles.repeatable(catalog):
            for noun in read.name.nouns:
                self.by_noun[noun].append(read)
            for name in read.required:
                self.by_argument[name].append(read)
            if not read.name.nouns or any(has(name, QUERIES) for name in read.required):
                self.general.append(read)


def _operations(catalog: Catalog) -> list[ParsedCall]:
    return sorted(roles.all_operations(catalog), key=lambda call: call.tool)


def _cover(catalog: Catalog, call: ParsedCall, reads: Reads) -> Cover:
    rule, named = call.rule, (call.tool, call.selector[1] if call.selector else "")
    source = "declared" if rule and catalog.own_rules.find(call.tool, catalog.server) is rule else "preset"
    declared = tuple(dict.fromkeys(map(_describe, rule.get("depends", ()))))
    if any(depends.get("verify", True) for depends in rule.get("depends", ())):
        return Cover(*named, "guarded", "a rule says what it depends on", declared, source)
    if not roles.is_inferred(call):
        if "depends" in rule:
            return Cover(*named, "unguarded", "a rule says that it needs no guard", declared, source)
        return Cover(*named, "unguarded", "inference is off", is_a_gap=True)
    direct, others = reads_for(call, reads)
    only_adds = Operation(call).effect == "add"
    if direct and not only_adds:
        by = tuple(f"{title(read)}({', '.join(read.required)})" for read in direct)
        why = "if the agent has made this read, a change that it shows refuses the write"
        return Cover(*named, "guarded", why, by, "inferred")
    by = tuple(dict.fromkeys(map(title, [*direct, *others])))
    takes_a_query = any(has(name, QUERIES) for name in call.required)
    if catalog.repeats_queries and takes_a_query and "sql" in f"{call.tool} {call.required} {call.description}".lower():
        by += (f"{call.tool}(a plain query)",)
    if by and only_adds:
        return Cover(
            *named, "conditional", "it adds, and is refused only over its own key or what it adds to", by, "inferred"
        )
    if by:
        return Cover(*named, "conditional", "only if a reply shows what it acts on", by, "inferred")
    why = (
        "no read that may be repeated is named after what it acts on"
        if roles.repeatable(catalog)
        else "no tool may be repeated"
    )
    return Cover(*named, "unguarded", why, is_a_gap=not only_adds)


def reads_for(write: ParsedCall, reads: Reads) -> tuple[list[ParsedCall], list[ParsedCall]]:
    """The reads that ask for one thing by an argument of the write, and the others that are named like it."""
    parameters = list(write.catalog.parameters(write.tool))
    nouns = [*write.name.nouns, *(kind for name in parameters if names_a_key(name) for kind in kinds_of(name))]
    alike = [read for noun in dict.fromkeys(nouns) for read in reads.by_noun.get(noun, ())[: 4 * _MOST_NAMED]]
    telling = (name for name in write.required if name != "id" or not write.name.nouns)
    sharing = [read for name in telling for read in reads.by_argument.get(name, ())[: 4 * _MOST_NAMED]]
    found = list({title(read): read for read in (*alike, *sharing, *reads.general[:_MOST_NAMED])}.values())
    direct = [read for read in found if _asks_for_its_thing(read, write, parameters)]
    return direct[:_MOST_NAMED], [read for read in found if read not in direct][:_MOST_NAMED]


def _asks_for_its_thing(read: ParsedCall, write: ParsedCall, parameters: list[str]) -> bool:
    """Whether a read is of one thing of the write's kind, and the write has all the arguments that it needs."""
    theirs, ours = set(read.name.nouns), set(write.name.nouns)

    def is_given(name: str) -> bool:
        if name in parameters or name in read.arguments:
            return True
        if name == "id":
            return any(_is_a_key_of(other, theirs) for other in parameters)
        return "id" in parameters and _is_a_key_of(name, ours)

    kind = set(read.name.nouns[-1:])
    is_alike = not (ours and theirs) or bool(kind & ours) or any(_is_a_key_of(name, kind) for name in write.required)
    names_something = bool(read.required or theirs & ours)
    return is_alike and names_something and not read.is_a_listing and all(map(is_given, read.required))


def _is_a_key_of(name: str, kinds: set[str]) -> bool:
    return names_a_key(name) and not kinds.isdisjoint(kinds_of(name))


def _describe(depends: Json) -> str:
    if "file" in depends:
        return f"file {depends['file']}"
    what = f"item of {depends['read']}" if "item" in depends else depends["read"]
    return what if depends.get("verify", True) else f"{what} (not verified)"
