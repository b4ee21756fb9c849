"""A server's tools with the rules, the preset and the settings that apply to them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

from stateguard.adapter import quoted
from stateguard.tools import Rules
from stateguard_adapters.records import names
from stateguard_adapters.records.calls.call import RESOURCE, SELECTORS, ParsedCall
from stateguard_adapters.records.calls.presets import NO_PRESET, decoders, preset_for, presets
from stateguard_adapters.records.calls.repeating import HANDLES, kind_of, may_repeat
from stateguard_adapters.records.calls.schemas import Schema
from stateguard_adapters.records.names import has, last_word, tool_name, words
from stateguard_adapters.records.replies.reply import tree_of
from stateguard_adapters.records.values import Json

_MOST_OPERATIONS = 64
_DEFAULT_HINTS = {"readOnlyHint": False, "destructiveHint": True, "idempotentHint": False, "openWorldHint": True}


class Catalog:
    """What is worked out once for a set of tools. The user's rules come before the preset's.

    `tools` has their definitions by name, each with a `description`, an `inputSchema` and `annotations`.
    """

    def __init__(
        self,
        rules: Rules,
        server: str,
        tools: Mapping[str, Json],
        server_info: Json,
        *,
        inside: bool = False,
        is_named_read: Callable[[str], bool] | None = None,
        is_one_server: bool = True,
    ) -> None:
        """`is_named_read` says which tools the user has named as reads in code.

        An application's own functions are not one server: other agents may have more, and they need not be related.
        """
        settings: Mapping[str, Any] = rules.data.get("server", {}).get(server, {})
        self.server = server
        self.tools = tools
        self.is_one_server = is_one_server
        #: The start of the name of all that is locked. A guard `inside` the server has locks of its own: the
        #: call that it guards may hold those of a proxy.
        self.base_uri = f"mcp://{quoted(server)}" + (";inside" if inside else "")
        self.own_rules = rules
        self.preset = preset_for(rules, settings.get("preset"), tools, server_info.get("name"))
        self.presets = [] if self.preset == NO_PRESET else [presets()[self.preset]]
        self.rules = rules.then(*self.presets)
        self.infers: bool = settings.get("infer", not _drive_a_screen(tools))
        self.by_fields: bool = settings.get("compare") == "fields"
        self.gives_notes: bool = settings.get("notes", True)
        self.replay_seconds: float | None = settings.get("replay_timeout")
        #: Whether a name may stand in for a missing `readOnlyHint`.
        self.assumes_reads: bool = settings.get("assume_reads", True)
        #: Whether a plain query is a read, even through a tool that can write.
        self.repeats_queries = self.assumes_reads or any(
            preset.data.get("preset", {}).get("queries") for preset in self.presets
        )
        self._is_named_read = is_named_read
        self._rules: dict[str, Mapping[str, Any]] = {}

    def call(self, tool: str, arguments: Json | None = None) -> ParsedCall:
        return ParsedCall(self, tool, arguments or {})

    # What is known of one tool.

    def rule(self, tool: str) -> Mapping[str, Any]:
        if tool not in self._rules:
            found: Mapping[str, Any] = self.rules.find(tool, self.server) or {}
            if tool == RESOURCE and found.get("tool") != RESOURCE:  # a pattern such as `*` is about tools
                found = {}
            elif tool != RESOURCE and self._is_named_read and self._is_named_read(tool):
                found = {"tool": tool, **found, "read_only": True}
            self._rules[tool] = found
        return self._rules[tool]

    def hint(self, tool: str, name: str = "readOnlyHint") -> bool | None:
        found = _object(self.tools.get(tool, {}).get("annotations")).get(name)
        return found if isinstance(found, bool) and not self._has_only_default_hints else None

    def schema(self, tool: str) -> Json:
        if tool == RESOURCE:
            return {"properties": {"uri": {"type": "string"}}, "required": ["uri"]}
        return _object(self.tools.get(tool, {}).get("inputSchema"))

    def reply_schema(self, tool: str) -> Schema:
        return Schema.of_reply(self.tools.get(tool, {}).get("outputSchema"))

    def parameters(self, tool: str) -> dict[str, Json]:
        return {name: _object(schema) for name, schema in _object(self.schema(tool).get("properties")).items()}

    def required(self, tool: str) -> list[str]:
        found = self.schema(tool).get("required")
        return [name for name in found if isinstance(name, str)] if isinstance(found, list) else []

    def operations(self, tool: str) -> list[ParsedCall]:
        """A call for each operation of a tool, with no argument but the one that chooses it."""
        for name, schema in self.parameters(tool).items():
            if last_word(name) in SELECTORS and isinstance(choices := schema.get("enum"), list):
                calls = [self.call(tool, {name: choice}) for choice in choices[:_MOST_OPERATIONS]]
                if any(call.selector for call in calls):
                    return calls
        return [self.call(tool)]

    def read_dependencies(self, tool: str) -> list[Json]:
        return [depends for depends in self.rule(tool).get("depends", ()) if "read" in depends]

    def tree_of(self, tool: str, body: Json) -> Any:
        """The body of a tool's reply as data."""
        return tree_of(body, match=self.rule(tool).get("match"), decoders=decoders())

    # What the guard does with one call.

    def is_inferred(self, call: ParsedCall) -> bool:
        """Whether a call is held against the agent's reads without a rule that names them."""
        is_wanted = call.rule.get("infer", self.infers and "depends" not in call.rule)
        return bool(is_wanted) and kind_of(call).role in ("write", "touch")

    def is_worth_remembering(self, call: ParsedCall) -> bool:
        """Whether any write could come to depend on the reply to a call."""
        if not may_repeat(call):
            return False
        if not self.tools or call.tool in self._declared_reads:  # a resource may be read before the tools are listed
            return True
        # The list does not show every write: another agent may have one, and a tool for queries may run one next.
        may_meet_unlisted_writes = not self.is_one_server or bool(call.statements or call.selector)
        return "shows" not in call.rule and ((self.infers and may_meet_unlisted_writes) or self._has_inferred_writes)

    def uri_of(self, read: ParsedCall) -> str:
        """A read's name in the audit log, which must hold no argument's value."""
        return f"{self.base_uri}/{quoted(read.tool)}/{read.key[:16]}"

    # What is known of the tools together.

    def all_operations(self) -> Iterator[ParsedCall]:
        return (call for tool in self.tools for call in self.operations(tool))

    @cached_property
    def reads(self) -> list[ParsedCall]:
        """The operations that may be repeated."""
        return list(filter(may_repeat, self.all_operations()))

    @cached_property
    def has_reads(self) -> bool:
        """The same as `bool(reads)`, without a look at each of a thousand tools."""
        return any(map(may_repeat, self.all_operations()))

    @cached_property
    def requiring(self) -> Counter[str]:
        """For each argument, how many tools cannot do without it."""
        return Counter(name for tool in self.tools for name in self.required(tool))

    @cached_property
    def addresses(self) -> frozenset[str]:
        """The arguments that say where a thing is: a tool that looks needs them, and so does another."""
        looking = filter(self._seems_to_look, self.tools)
        return frozenset(name for tool in looking for name in self.required(tool) if self.requiring[name] > 1)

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
    def takes_handles(self) -> bool:
        """Whether some tool needs a session or the like, which a read may then hand out."""
        return any(has(name, HANDLES) for name in self.requiring)

    def _seems_to_look(self, tool: str) -> bool:
        if self.hint(tool) or self.rule(tool).get("read_only") or tool_name(tool).verb in names.LOOKS:
            return True
        return names.described_verb(str(self.tools[tool].get("description"))) in names.LOOKS

    @cached_property
    def _has_only_default_hints(self) -> bool:
        """Some SDKs fill in the protocol's defaults. If no tool departs from them, they say nothing."""
        return all(_DEFAULT_HINTS.items() <= _object(tool.get("annotations")).items() for tool in self.tools.values())

    @cached_property
    def _declared_reads(self) -> set[str]:
        rules = (depends for tool in self.tools for depends in self.read_dependencies(tool))
        return {read for depends in rules for read in (depends["read"], *depends.get("seen_in", ()))}

    @cached_property
    def _has_inferred_writes(self) -> bool:
        return any(map(self.is_inferred, self.all_operations()))


def _object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def _drive_a_screen(tools: Mapping[str, Json]) -> bool:
    """Whether tools work a browser or the like, where any action may change anything and nothing is a record."""
    clicks = any("click" in words(tool) and not tool_name(tool).verb for tool in tools)
    return clicks and any(word in ("navigate", "screenshot") for tool in tools for word in words(tool))
