"""A server's tools with the rules, the preset and the settings that apply to them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, TypeVar, cast

from stateguard.adapter import quoted
from stateguard.tools import Rules
from stateguard_adapters.records import names
from stateguard_adapters.records.calls.presets import NO_PRESET, decoders, preset_for, presets
from stateguard_adapters.records.calls.schemas import Schema
from stateguard_adapters.records.names import has, tool_name, words
from stateguard_adapters.records.replies.reply import tree_of
from stateguard_adapters.records.values import Json

T = TypeVar("T")

#: What rules call the read of a resource, which is treated as a tool with the one argument `uri`.
RESOURCE = "resources/read"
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
        self._kept: dict[object, Any] = {}

    def keep(self, name: object, work_out: Callable[[], T]) -> T:
        """What another module works out from these tools alone, and so needs to do only once."""
        if name not in self._kept:
            self._kept[name] = work_out()
        return cast(T, self._kept[name])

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

    def read_dependencies(self, tool: str) -> list[Json]:
        return [depends for depends in self.rule(tool).get("depends", ()) if "read" in depends]

    def tree_of(self, tool: str, body: Json) -> Any:
        """The body of a tool's reply as data."""
        return tree_of(body, match=self.rule(tool).get("match"), decoders=decoders())

    # What is known of the tools together.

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
        return any(has(name, names.HANDLES) for name in self.requiring)

    @cached_property
    def declared_reads(self) -> set[str]:
        """The tools that rules depend on."""
        rules = (depends for tool in self.tools for depends in self.read_dependencies(tool))
        return {read for depends in rules for read in (depends["read"], *depends.get("seen_in", ()))}

    def _seems_to_look(self, tool: str) -> bool:
        if self.hint(tool) or self.rule(tool).get("read_only") or tool_name(tool).verb in names.LOOKS:
            return True
        return names.described_verb(str(self.tools[tool].get("description"))) in names.LOOKS

    @cached_property
    def _has_only_default_hints(self) -> bool:
        """Some SDKs fill in the protocol's defaults. If no tool departs from them, they say nothing."""
        return all(_DEFAULT_HINTS.items() <= _object(tool.get("annotations")).items() for tool in self.tools.values())


def _object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def _drive_a_screen(tools: Mapping[str, Json]) -> bool:
    """Whether tools work a browser or the like, where any action may change anything and nothing is a record."""
    clicks = any("click" in words(tool) and not tool_name(tool).verb for tool in tools)
    return clicks and any(word in ("navigate", "screenshot") for tool in tools for word in words(tool))
