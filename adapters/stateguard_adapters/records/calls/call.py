"""One call of a tool taken apart: its operation, its statements and its data."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from functools import cached_property
from hashlib import sha256
from typing import Any

from stateguard.adapter import quoted
from stateguard_adapters.records import names
from stateguard_adapters.records.calls.catalog import RESOURCE, Catalog
from stateguard_adapters.records.calls.statements import Condition, Statement, begins_like_sql, conditions_of, parse
from stateguard_adapters.records.names import ToolName, has, last_word, tool_name, vocabulary, words
from stateguard_adapters.records.replies.decoding import decode_argument
from stateguard_adapters.records.replies.decoding.data import is_shallow
from stateguard_adapters.records.values import Json

#: Arguments that say which rows are meant.
QUERIES = vocabulary("query q filter where match condition criteria selector search pattern sql statement")
#: Arguments that choose one of several operations of a tool.
SELECTORS = vocabulary("method action operation op command mode")

_STATEMENTS = vocabulary("sql statement")
_HTTP_METHODS = vocabulary("get post put patch delete")
_PLAINLY_SQL = re.compile(
    r"(?is)\bselect\b.*\bfrom\b|\b(?:delete from|(?:insert|replace) (?:or \w+ )?into|update \S+ set)\b"
    r"|\b(?:create|drop|alter|truncate) table\b"
)
_encode = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False).encode


class ParsedCall:
    """A read or a write. Each fact about it is worked out when it is first needed, so never change its arguments."""

    def __init__(self, catalog: Catalog, tool: str, arguments: Json | None = None) -> None:
        self.catalog = catalog
        self.tool = tool
        self.arguments = arguments or {}

    @cached_property
    def key(self) -> str:
        """A digest of the tool and the arguments, by which the same call is known again."""
        return sha256(_encode([self.tool, self.arguments]).encode()).hexdigest()[:24]

    @property
    def uri(self) -> str:
        """Its name in the audit log, which must hold no argument's value."""
        return f"{self.catalog.base_uri}/{quoted(self.tool)}/{self.key[:16]}"

    @property
    def rule(self) -> Mapping[str, Any]:
        return self.catalog.rule(self.tool)

    @property
    def description(self) -> str:
        return str(self.catalog.tools.get(self.tool, {}).get("description") or "")

    @cached_property
    def required(self) -> list[str]:
        return self.catalog.required(self.tool)

    @cached_property
    def selector(self) -> tuple[str, str] | None:
        """The argument that chooses the operation, and its value."""
        for name, value in self.arguments.items():
            if value is True and last_word(name) in ("append", "prepend"):
                return name, last_word(name)
            is_a_word = isinstance(value, str) and re.fullmatch(r"[A-Za-z_-]{1,40}", value)
            chooses = last_word(name) in SELECTORS and (last_word(name) != "method" or len(words(name)) == 1)
            if is_a_word and chooses and tool_name(value).verb:
                return name, value
        return None

    @cached_property
    def route(self) -> str | None:
        """The argument that holds the route, if the tool passes any request on to a REST API."""
        method = self.selector[1].lower() if self.selector and self.selector[0] == "method" else ""
        if not method and f"{self.tool[: -len(last_word(self.tool))]}post" in self.catalog.tools:
            method = last_word(self.tool)
        routes = (name for name in ("path", "endpoint", "url") if isinstance(self.arguments.get(name), str))
        return next(routes, None) if method in _HTTP_METHODS else None

    @cached_property
    def name(self) -> ToolName:
        """What it does, and to what. The verb of a chosen operation comes first."""
        if self.tool == RESOURCE:
            return _name_of_route("get", str(self.arguments.get("uri")).replace("://", "/"))
        own = tool_name(self.tool)
        own = own._replace(nouns=tuple(noun for noun in own.nouns if noun != self.catalog.prefix))
        chosen = tool_name(self.selector[1]) if self.selector else ToolName((), (), False)
        if self.route:
            return _name_of_route(chosen.verb or last_word(self.tool), self.values[self.route])
        is_plural = chosen.is_plural if chosen.nouns else own.is_plural
        return ToolName(chosen.verbs + own.verbs, own.nouns + chosen.nouns, is_plural)

    @property
    def is_a_listing(self) -> bool:
        """Whether it asks for a collection of things, going by its name."""
        return not names.LISTS.isdisjoint(self.name.verbs[:1]) or self.name.is_plural or bool(self.statements)

    @cached_property
    def statements(self) -> tuple[Statement, ...]:
        """The SQL that it is given to run."""
        for name, text in self.arguments.items():
            if isinstance(text, str) and has(name, QUERIES) and self._is_sql(name, text):
                return parse(text)
        return ()

    def _is_sql(self, name: str, text: str) -> bool:
        """Whether an argument holds SQL. The text "select a plan" is a search, unless the tool is for statements."""
        if has(name, _STATEMENTS):
            return True
        if not begins_like_sql(text):
            return False
        about = f"{self.tool} {self.description} {self.catalog.parameters(self.tool).get(name)}"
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
