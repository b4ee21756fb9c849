"""A server's tools with the rules, the preset and the settings that apply to them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

from stateguard import Misuse
from stateguard.adapter import matches_tool, quoted, suggestion, visible
from stateguard.tools import Rules
from stateguard_adapters.records.calls.call import RESOURCE, Call, Json, Manifest
from stateguard_adapters.records.calls.presets import NO_PRESET, decoders, presets
from stateguard_adapters.records.calls.repeating import HANDLES, kind_of, may_repeat
from stateguard_adapters.records.calls.schemas import Schema, argument_faults
from stateguard_adapters.records.names import has, tool_name, words
from stateguard_adapters.records.replies.reply import tree_of


class Catalog(Manifest):
    """What is worked out once for a manifest. The user's rules come before the preset's."""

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

        An application's own functions are no server: other agents may have more, and they need not be related.
        """
        self._is_named_read = is_named_read
        self.is_one_server = is_one_server
        self.server = server
        #: The start of the name of all that is locked. A guard `inside` the server has locks of its own: the
        #: call that it guards may hold those of a proxy.
        self.base_uri = f"mcp://{quoted(server)}" + ";inside" * inside
        self.own_rules = rules
        settings: Mapping[str, Any] = rules.data.get("server", {}).get(server, {})
        self.preset: str = settings.get("preset") or _recognise(tools, server_info.get("name"))
        if self.preset not in (*presets(), NO_PRESET):
            hint = (
                suggestion(self.preset, [*presets(), NO_PRESET])
                or f"; there are {', '.join(presets())} and {NO_PRESET}"
            )
            raise Misuse(f"rules file {rules.path}: there is no preset '{visible(self.preset)}'{hint}")
        self.presets = [] if self.preset == NO_PRESET else [presets()[self.preset]]
        self.rules = rules.then(*self.presets)
        self.infers: bool = settings.get("infer", not _drive_a_screen(tools))
        self.by_fields: bool = settings.get("compare") == "fields"
        self.gives_notes: bool = settings.get("notes", True)
        self.replay_seconds: float | None = settings.get("replay_timeout")
        self._rules: dict[str, Mapping[str, Any]] = {}
        queries = any(preset.data.get("preset", {}).get("queries", False) for preset in self.presets)
        assumes_reads = settings.get("assume_reads", True)
        super().__init__(tools, self._rule, assumes_reads=assumes_reads, repeats_queries=assumes_reads or queries)

    def _rule(self, tool: str) -> Mapping[str, Any]:
        if tool not in self._rules:
            found = self.rules.find(tool, self.server)
            # A pattern such as `*` is about tools.
            self._rules[tool] = found if found and (tool != RESOURCE or found["tool"] == tool) else {}
            if tool != RESOURCE and self._is_named_read and self._is_named_read(tool):
                self._rules[tool] = {"tool": tool, **self._rules[tool], "read_only": True}
        return self._rules[tool]

    def call(self, tool: str, arguments: Json | None = None) -> Call:
        return Call(self, tool, arguments or {})

    def is_inferred(self, call: Call) -> bool:
        """Whether a call is held against the agent's reads without a rule that names them."""
        is_wanted = call.rule.get("infer", self.infers and "depends" not in call.rule)
        return bool(is_wanted) and kind_of(call).role in ("write", "touch")

    def is_worth_remembering(self, call: Call) -> bool:
        """Whether any write could come to depend on the reply to a call."""
        if not may_repeat(call):
            return False
        if call.tool == RESOURCE and not self.tools:
            return True  # they have not been listed yet
        # A tool that has run a query may run a write next, whatever it is called.
        may_guard = self._any_inferred or (self.infers and bool(call.statements or call.selector))
        return call.tool in self._declared_reads or (may_guard and "shows" not in call.rule)

    def read_dependencies(self, tool: str) -> list[Json]:
        return [depends for depends in self.rule(tool).get("depends", ()) if "read" in depends]

    def tree_of(self, tool: str, body: Json) -> Any:
        """The body of a tool's reply as data."""
        return tree_of(body, match=self.rule(tool).get("match"), decoders=decoders())

    def reply_schema(self, tool: str) -> Schema:
        return Schema.of_reply(self.tools.get(tool, {}).get("outputSchema"))

    def uri_of(self, read: Call) -> str:
        """A read's name in the audit log, which must hold no argument's value."""
        return f"{self.base_uri}/{quoted(read.tool)}/{read.key[:16]}"

    @cached_property
    def reads(self) -> list[Call]:
        """The operations that may be repeated."""
        return [call for tool in self.tools for call in self.operations(tool) if may_repeat(call)]

    @cached_property
    def has_reads(self) -> bool:
        return any(may_repeat(call) for tool in self.tools for call in self.operations(tool))

    @cached_property
    def takes_handles(self) -> bool:
        """Whether some tool needs a session or the like, which a read may then hand out."""
        return any(has(name, HANDLES) for name in self.requiring)

    @cached_property
    def _declared_reads(self) -> set[str]:
        rules = (depends for tool in self.tools for depends in self.read_dependencies(tool))
        return {read for depends in rules for read in (depends["read"], *depends.get("seen_in", ()))}

    @cached_property
    def _any_inferred(self) -> bool:
        return (self.infers and not self.is_one_server) or any(
            self.is_inferred(call) for tool in self.tools for call in self.operations(tool)
        )


def _recognise(tools: Mapping[str, Json], name: object) -> str:
    for preset, rules in presets().items():
        about = rules.data.get("preset", {})
        present = [
            any(matches_tool(pattern, tool) for tool in tools) if "*" in pattern else pattern in tools
            for pattern in about.get("tools", ())
        ]
        # Its name keeps a server's preset while some of its tools wait for approval.
        if any(present) and (all(present) or name in about.get("names", ())):
            ruled = [rule for rule in rules.data.get("rule", ()) if rule["tool"] in tools]
            if not any(
                any(argument_faults(tools[rule["tool"]].get("inputSchema"), rule, reads=False)) for rule in ruled
            ):
                return preset
    return NO_PRESET


def _drive_a_screen(tools: Mapping[str, Json]) -> bool:
    """Whether tools work a browser or the like, where any action may change anything and nothing is a record."""
    clicks = any("click" in words(tool) and not tool_name(tool).verb for tool in tools)
    return clicks and any(word in ("navigate", "screenshot") for tool in tools for word in words(tool))
