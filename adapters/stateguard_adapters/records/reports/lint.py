"""Check rules against a server's manifest. A rule with a typo guards nothing, and nothing else would say so."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from stateguard.adapter import matches_tool, suggestion, visible
from stateguard_adapters.records.calls.call import ParsedCall
from stateguard_adapters.records.calls.catalog import RESOURCE, Catalog
from stateguard_adapters.records.calls.repeating import kind_of
from stateguard_adapters.records.calls.schemas import SINGLE_VALUE, Schema, argument_faults
from stateguard_adapters.records.judging import conditions
from stateguard_adapters.records.judging.declared import correspondence
from stateguard_adapters.records.replies.decoding import TEXT
from stateguard_adapters.records.replies.trees import covers, steps

Rule = Mapping[str, Any]
#: A code, a message, and whether the rule cannot work at all.
_Fault = tuple[str, str, bool]


class Finding(NamedTuple):
    code: str
    #: The rule or the tool that it is about.
    place: str
    message: str
    #: The proxy does not start.
    fatal: bool = False

    def __str__(self) -> str:
        return visible(f"{self.place}: {self.message}")


def check(catalog: Catalog) -> list[Finding]:
    """What is wrong with the user's rules for this server."""
    rules = catalog.own_rules.data.get("rule", [])
    found = [
        Finding(code, f"rule #{index + 1} ({rule['tool']})", message, fatal)
        for index, rule in enumerate(rules)
        for code, message, fatal in _check_rule(catalog, rule)
    ]
    for name in catalog.own_rules.data.get("server", ()):
        if hint := _is_near(name, catalog.server):
            found.append(Finding("unknown_server", f"[server.{name}]", f"this is not the server's name{hint}"))
    return list(dict.fromkeys(found))


def _is_near(name: str, server: str) -> str:
    is_near = name != server and suggestion(unicodedata.normalize("NFKC", name).casefold(), [server.casefold()])
    return f"; did you mean '{server}'?" if is_near else ""


def _check_rule(catalog: Catalog, rule: Rule) -> Iterator[_Fault]:
    tools = [tool for tool in (*catalog.tools, RESOURCE) if _matches(rule["tool"], tool)]
    if rule.get("server", catalog.server) != catalog.server:
        if tools and (hint := _is_near(rule["server"], catalog.server)):
            yield "unknown_server", f"'{rule['server']}' is not this server's name{hint}", False
        return
    if not tools:
        # One file serves several servers and frameworks, so a rule is only known to be meant for this one
        # if it says so, or depends on one of its reads.
        meant = "server" in rule or any(depends.get("read") in catalog.tools for depends in rule.get("depends", ()))
        hint = suggestion(rule["tool"], catalog.tools) or ("" if meant else "; if it is for another, set 'server'")
        yield "unknown_tool", f"the server has no such tool{hint}", meant
    elif not (own := [tool for tool in tools if catalog.rule(tool) is rule]):
        earlier = catalog.rule(tools[0])["tool"]
        yield "shadowed", f"it never applies: the earlier rule for '{earlier}' comes first", False
    else:
        for tool in own:
            yield from ((*fault, True) for fault in argument_faults(catalog.schema(tool), rule))
            yield from _check_role(catalog, tool, rule)
            for depends in catalog.read_dependencies(tool):
                yield from _check_dependency(catalog, tool, depends)


def _matches(pattern: str, tool: str) -> bool:
    return pattern == tool or (tool != RESOURCE and matches_tool(pattern, tool))


def _check_role(catalog: Catalog, tool: str, rule: Rule) -> Iterator[_Fault]:
    if rule.get("read_only") and catalog.hint(tool) is False:
        yield "not_read_only", f"the server says that {tool} is not read-only, yet this rule lets it be repeated", False
    for key in ("ignore", "match", "baseline"):
        if key in rule and kind_of(ParsedCall(catalog, tool)).role in ("write", "touch"):
            yield "not_read_only", f"'{key}' is for a read, and {tool} is not known to be read-only", True
    for other in rule.get("baseline", ()):
        yield from _check_read(catalog, other)
        if missing := set(catalog.required(other)) - set(catalog.parameters(tool)):
            yield "unknown_argument", f"the baseline {other} needs '{min(missing)}', which {tool} does not take", True
    yield from _check_parts(catalog.reply_schema(tool), rule, ())
    for preset in catalog.presets:
        hidden: Rule = preset.find(tool, catalog.server) or {}
        lost = [key for key in ("shows", "depends", "match", "baseline") if hidden.get(key) and key not in rule]
        if lost:
            yield "shadowed", f"it replaces the preset's rule for {tool}, whose '{lost[0]}' no longer applies", False


def _check_read(catalog: Catalog, read: str) -> Iterator[_Fault]:
    if read != RESOURCE and read not in catalog.tools:
        yield "unknown_tool", f"the server has no read '{read}'{suggestion(read, [*catalog.tools, RESOURCE])}", True
    elif catalog.rule(read).get("replay") is False:
        yield "not_read_only", f"{read} would be repeated, and its rule has replay = false", True
    elif (kind := kind_of(ParsedCall(catalog, read))).role != "read":
        objection = f"but {kind.why}" if kind.why else "and is not known to be read-only"
        remedy = "if it is, give it a rule with read_only = true"
        yield "not_read_only", f"{read} would be repeated, {objection}; {remedy}", True


def _check_dependency(catalog: Catalog, tool: str, depends: Rule) -> Iterator[_Fault]:
    read = depends["read"]
    if faults := [fault for tool in (read, *depends.get("seen_in", ())) for fault in _check_read(catalog, tool)]:
        yield from faults
        return
    args, schema = correspondence(catalog, tool, dict(depends)), Schema(catalog.schema(read))
    for name, types in (*((name, SINGLE_VALUE) for name in args), *((name, ()) for name in depends.get("fixed", ()))):
        if problem := ("only a top-level argument can be given" if "." in name else schema.fault(name, types)):
            yield "unknown_argument", f"'{name}' does not fit {read}: {problem}", True
    given = {name.removesuffix("[]") for name in (*args, *depends.get("fixed", ()))}
    if missing := [name for name in catalog.required(read) if name not in given]:
        if "seen_in" in depends:
            yield "unknown_argument", f"'seen_in' needs 'args' to give {read} its '{missing[0]}'", True
        elif "item" not in depends and not args:
            yield "unmatched", f"nothing says which call of {read} is meant; give its '{missing[0]}' in 'args'", False
    yield from _check_keys(catalog, depends)
    yield from _check_parts(catalog.reply_schema(read), depends, steps(depends.get("item", "")))
    for condition in depends.get("as_long_as", ()):
        yield from _check_condition(catalog, tool, depends, condition)


def _check_keys(catalog: Catalog, depends: Rule) -> Iterator[_Fault]:
    for read in (depends["read"], *depends.get("seen_in", ())):
        shown, within = catalog.reply_schema(read), steps(depends.get("item", ""))
        for field in depends.get("key", ()):
            if problem := shown.fault_in_reply((*within, field)):
                yield "unknown_field", f"the reply of {read} does not fit 'item' and 'key': {problem}", True


def _check_condition(catalog: Catalog, tool: str, depends: Rule, condition: str) -> Iterator[_Fault]:
    try:
        names = list(filter(conditions.is_a_name, conditions.parse(condition)[::2]))
    except conditions.Undecidable as cause:
        yield "bad_condition", str(cause), True
        return
    shown, within = catalog.reply_schema(depends["read"]), steps(depends.get("item", ""))
    fields = (name for name in names if not name.startswith(conditions.ARGUMENT))
    in_reply = [name for name in fields if not shown.fault_in_reply((*within, *steps(name)))]
    for name in names:
        problem = Schema(catalog.schema(tool)).fault(name.removeprefix(conditions.ARGUMENT), ())
        if problem and name not in in_reply:
            yield "bad_condition", f"'{name}' in '{condition}' is not in the reply, and {problem}", True
    if not in_reply:
        yield "bad_condition", f"'{condition}' names no field of the reply, so no change could break it", True


def _check_parts(shown: Schema, rule: Rule, within: tuple[str, ...]) -> Iterator[_Fault]:
    """Check `only` and `ignore` against what the reply is declared to hold."""
    fields = shown.fields(within)
    # A rule about a read also applies to each item in its reply.
    tails = [".".join(steps(name)[start:]) for name in fields for start in range(1 if "read" in rule else 8)]
    for key in ("only", "ignore") if fields else ():
        for path in rule.get(key, ()):
            if not (any(covers([path], steps(name), within) for name in tails) or shown.is_open(within, path)):
                yield (
                    "unknown_field",
                    f"'{path}' in '{key}' is not in the reply{suggestion(path, tails)}",
                    key == "only",
                )
    if _ignores_everything(rule, fields, within):
        yield "ignores_everything", "no part of the reply is left to count, so a change could never be seen", False


def _ignores_everything(rule: Rule, fields: list[str], within: tuple[str, ...]) -> bool:
    ignore, only = rule.get("ignore", ()), rule.get("only")
    if fields:
        content = (name for name in fields if name not in rule.get("key", ()))
        counted = [name for name in content if only is None or covers(only, steps(name), within)]
        return bool(ignore or only == []) and all(covers(ignore, steps(name), within) for name in counted)
    if only is not None and all(covers(ignore, steps(path), within) for path in only):
        return True
    has_a_bare_star = any(set("".join(steps(path))) <= {"*"} and len(steps(path)) < 2 for path in ignore)
    return has_a_bare_star or TEXT in ignore or (bool(within) and covers(ignore, ("",), within))
