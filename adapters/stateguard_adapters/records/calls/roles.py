"""What the guard does with a call, and which operations a set of tools has."""

from __future__ import annotations

from collections.abc import Iterator

from stateguard_adapters.records.calls.call import SELECTORS, ParsedCall
from stateguard_adapters.records.calls.catalog import Catalog
from stateguard_adapters.records.calls.repeating import kind_of, may_repeat
from stateguard_adapters.records.names import last_word

_MOST_OPERATIONS = 64


def is_inferred(call: ParsedCall) -> bool:
    """Whether a call is held against the agent's reads without a rule that names them."""
    is_wanted = call.rule.get("infer", call.catalog.infers and "depends" not in call.rule)
    return bool(is_wanted) and kind_of(call).role in ("write", "touch")


def is_worth_remembering(call: ParsedCall) -> bool:
    """Whether any write could come to depend on the reply to a call."""
    catalog = call.catalog
    if not may_repeat(call):
        return False
    if not catalog.tools or call.tool in catalog.declared_reads:  # a resource may be read before the tools are listed
        return True
    # The list does not show every write: another agent may have one, and a tool for queries may run one next.
    may_meet_unlisted_writes = not catalog.is_one_server or bool(call.statements or call.selector)
    return "shows" not in call.rule and ((catalog.infers and may_meet_unlisted_writes) or _has_inferred_writes(catalog))


def operations(catalog: Catalog, tool: str) -> list[ParsedCall]:
    """A call for each operation of a tool, with no argument but the one that chooses it."""
    for name, schema in catalog.parameters(tool).items():
        if last_word(name) in SELECTORS and isinstance(choices := schema.get("enum"), list):
            calls = [ParsedCall(catalog, tool, {name: choice}) for choice in choices[:_MOST_OPERATIONS]]
            if any(call.selector for call in calls):
                return calls
    return [ParsedCall(catalog, tool)]


def all_operations(catalog: Catalog) -> Iterator[ParsedCall]:
    return (call for tool in catalog.tools for call in operations(catalog, tool))


def repeatable(catalog: Catalog) -> list[ParsedCall]:
    """The operations that may be repeated."""
    return catalog.keep(repeatable, lambda: list(filter(may_repeat, all_operations(catalog))))


def has_reads(catalog: Catalog) -> bool:
    """Whether any operation may be repeated. This seldom has to look at each of a thousand tools."""
    return catalog.keep(has_reads, lambda: any(map(may_repeat, all_operations(catalog))))


def _has_inferred_writes(catalog: Catalog) -> bool:
    return catalog.keep(_has_inferred_writes, lambda: any(map(is_inferred, all_operations(catalog))))
