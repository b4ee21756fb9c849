"""A set of tools, and one call of a tool taken apart: its operation, its statements and its data."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Callable, Mapping
from functools import cached_property
from hashlib import sha256
from typing import Any

from stateguard_adapters.records import names
from stateguard_adapters.records.calls.statements import Condition, Statement, begins_like_sql, conditions_of, parse
from stateguard_adapters.records.names import ToolName, has, last_word, tool_name, vocabulary, words
from stateguard_adapters.records.replies.decoding import decode_argument
from stateguard_adapters.records.replies.decoding.data import is_shallow

Json = dict[str, Any]

#: What rules call the read of a resource, which is treated as a tool with the one argument `uri`.
RESOURCE = "resources/read"
#: Arguments that say which rows are meant.
QUERIES = vocabulary("query q filter where match condition criteria selector search pattern sql statement")

_SELECTORS = vocabulary("method action operation op command mode")
_STATEMENTS = vocabulary("sql statement")
_HTTP_METHODS = vocabulary("get post put patch delete")
_PLAINLY_SQL = re.compile(
    r"(?is)\bselect\b.*\bfrom\b|\b(?:delete from|(?:insert|replace) (?:or \w+ )?into|update \S+ set)\b"
    r"|\b(?:create|drop|alter|truncate) table\b"
)
_MOST_OPERATIONS = 64
_encode = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False).encode


class Manifest:
    """The definitions of the tools, by name: each with a `description`, an `inputSchema` and `annotations`."""

    def __init__(
        self,
        tools: Mapping[str, Json],
        rule: Callable[[str], Mapping[str, Any]],
        *,
        assumes_reads: bool,
        repeats_queries: bool,
    ) -> None:
        self.tools = tools
        self.rule = rule
        #: Whether a name may stand in for a missing `readOnlyHint`.
        self.assumes_reads = assumes_reads
        #: Whether a plain query is a read, even through a tool that can write.
        self.repeats_queries = repeats_queries

    def hint(self, tool: str, name: str = "readOnlyHint") -> bool | None:
        found = _object(self.tools.get(tool, {}).get("annotations")).get(name)
        return found if isinstance(found, bool) and not self._has_only_default_hints else None

    def schema(self, tool: str) -> Json:
        if tool == RESOURCE:
            return {"properties": {"uri": {"type": "string"}}, "required": ["uri"]}
        return _object(self.tools.get(tool, {}).get("inputSchema"))

    def parameters(self, tool: str) -> dict[str, Json]:
        return {name: _object(schema) for name, schema in _object(self.schema(tool).get("properties")).items()}

    def required(self, tool: str) -> list[str]:
        found = self.schema(tool).get("required")
        return [name for name in found if isinstance(name, str)] if isinstance(found, list) else []

    def operations(self, tool: str) -> list[Call]:
        """A call for each operation of a tool, with no argument but the one that chooses it."""
        for name, schema in self.parameters(tool).items():
            choices = schema.get("enum") if last_word(name) in _SELECTORS else None
            calls = (
                [Call(self, tool, {name: choice}) for choice in choices[:_MOST_OPERATIONS]]
                if isinstance(choices, list)
                else []
            )
            if any(call.selector for call in calls):
                return calls
        return [Call(self, tool, {})]

    @cached_property
    def requiring(self) -> Counter[str]:
        """For each argument, how many tools cannot do without it."""
        return Counter(name for tool in self.tools for name in self.required(tool))

    @cached_property
    def addresses(self) -> frozenset[str]:
        """The arguments that say where a thing is: a tool that looks needs them, and so does another."""
        looks = (
            tool
            for tool in self.tools
            if self.hint(tool)
            or tool_name(tool).verb in names.LOOKS
            or self.rule(tool).get("read_only")
            or names.described_verb(str(self.tools[tool].get("description"))) in names.LOOKS
        )
        return frozenset(name for tool in looks for name in self.required(tool) if self.requiring[name] > 1)

    @cached_property
    def nouns(self) -> frozenset[str]:
        """The kinds of thing that the tools are named after."""
        return frozenset(noun for tool in self.tools for noun in tool_name(tool).nouns[-1:])

    @cached_property
    def prefix(self) -> str:
        """The word with which every tool's name begins, such as the server's own."""
        first = {"".join(words(tool)[:1]) for tool in self.tools}
        return first.pop() if len(first) == 1 and len(self.tools) > 3 else ""

    @cached_property
    def _has_only_default_hints(self) -> bool:
        """Some SDKs fill in the protocol's defaults. If no tool departs from them, they say nothing."""
        defaults = {"readOnlyHint": False, "destructiveHint": True, "idempotentHint": False, "openWorldHint": True}
        return all(defaults.items() <= _object(tool.get("annotations")).items() for tool in self.tools.values())


class Call:
    """A read or a write. Never change it."""

    def __init__(self, manifest: Manifest, tool: str, arguments: Json) -> None:
        self.manifest = manifest
        self.tool = tool
        self.arguments = arguments
        #: Kept here by `repeating.kind_of`, which is asked several times for each call.
        self.kind: object = None

    @cached_property
    def key(self) -> str:
        """The same for the same call."""
        return sha256(_encode([self.tool, self.arguments]).encode()).hexdigest()[:24]

    @property
    def rule(self) -> Mapping[str, Any]:
        return self.manifest.rule(self.tool)

    @property
    def description(self) -> str:
        return str(self.manifest.tools.get(self.tool, {}).get("description") or "")

    @cached_property
    def required(self) -> list[str]:
        return self.manifest.required(self.tool)

    @cached_property
    def selector(self) -> tuple[str, str] | None:
        """The argument that chooses the operation, and its value."""
        for name, value in self.arguments.items():
            if value is True and last_word(name) in ("append", "prepend"):
                return name, last_word(name)
            is_a_word = isinstance(value, str) and re.fullmatch(r"[A-Za-z_-]{1,40}", value)
            chooses = last_word(name) in _SELECTORS and (last_word(name) != "method" or len(words(name)) == 1)
            if is_a_word and chooses and tool_name(value).verb:
                return name, value
        return None

    @cached_property
    def route(self) -> str | None:
        """The argument that holds the route, if the tool passes any request on to a REST API."""
        method = self.selector[1].lower() if self.selector and self.selector[0] == "method" else ""
        if not method and f"{self.tool[: -len(last_word(self.tool))]}post" in self.manifest.tools:
            method = last_word(self.tool)
        routes = (name for name in ("path", "endpoint", "url") if isinstance(self.arguments.get(name), str))
        return next(routes, None) if method in _HTTP_METHODS else None

    @cached_property
    def name(self) -> ToolName:
        """What it does, and to what. The verb of a chosen operation comes first."""
        if self.tool == RESOURCE:
            return _name_of_route("get", str(self.arguments.get("uri")).replace("://", "/"))
        own = tool_name(self.tool)
        own = own._replace(nouns=tuple(noun for noun in own.nouns if noun != self.manifest.prefix))
        chosen = tool_name(self.selector[1]) if self.selector else ToolName((), (), False)
        if self.route:
            return _name_of_route(chosen.verb or last_word(self.tool), self.values[self.route])
        is_plural = chosen.is_plural if chosen.nouns else own.is_plural
        return ToolName(chosen.verbs + own.verbs, own.nouns + chosen.nouns, is_plural)

    @property
    def is_a_listing(self) -> bool:
        return not names.LISTS.isdisjoint(self.name.verbs[:1]) or self.name.is_plural or bool(self.statements)

    @cached_property
    def statements(self) -> tuple[Statement, ...]:
        for name, text in self.arguments.items():
            if isinstance(text, str) and has(name, QUERIES) and self._is_sql(name, text):
                return parse(text)
        return ()

    def _is_sql(self, name: str, text: str) -> bool:
        """ "select a plan" is a search, unless the tool is for statements."""
        if has(name, _STATEMENTS):
            return True
        if not begins_like_sql(text):
            return False
        about = f"{self.tool} {self.description} {self.manifest.parameters(self.tool).get(name)}"
        is_spelled_out = text.lstrip()[:4].isupper() or _PLAINLY_SQL.search(text[:2000])
        return bool(re.search(r"(?i:sql)|SELECT", about) or is_spelled_out)

    @cached_property
    def tables(self) -> frozenset[str]:
        return frozenset(table for statement in self.statements for table in statement.tables)

    @cached_property
    def values(self) -> Json:
        """The arguments that are data, with JSON and YAML in a text decoded, and a route without its query."""
        found: Json = {}
        for name, value in self.arguments.items():
            if name == self.route:
                found[name] = re.sub(r"(?s)(?:\.json|\.xml)?/?(?:[?#].*)?\Z", "", value[:2048], count=1)
            elif not (self.selector and name == self.selector[0]) and not (self.statements and has(name, QUERIES)):
                is_data = isinstance(value, str) and (last_word(name) not in names.TEXTS or last_word(name) == "data")
                inner = decode_argument(value) if is_data else None
                found[name] = value if inner is None else inner
        return found if is_shallow(found) else {}

    @cached_property
    def conditions(self) -> tuple[Condition, ...]:
        """What every row that it concerns must meet."""
        if self.statements:
            return self.statements[0].conditions if len(self.statements) == 1 else ()
        filters = (value for name, value in self.values.items() if last_word(name) in QUERIES)
        return tuple(condition for selection in filters for condition in conditions_of(selection))


def _name_of_route(method: str, route: str) -> ToolName:
    """`GET /issues/7/comments` is `get_issue_comments`. A POST to anything but a collection may do anything."""
    parts = [part for part in route.partition("?")[0].split("/") if part]
    is_a_collection = bool(parts) and tool_name(parts[-1]).is_plural and not re.search(r"\d", parts[-1])
    nouns = tuple(last_word(part) for part in parts if tool_name(part).is_plural)[-2 if is_a_collection else -1 :]
    verb = {"post": "create" if is_a_collection else "run", "put": "update"}.get(method.lower(), method.lower())
    return ToolName((verb,), nouns, is_a_collection)


def _object(value: object) -> Json:
    return value if isinstance(value, dict) else {}
