"""Refuse once a write to an outside server that rests on reads which its proxy never saw.

The proxy knows nothing of the transcript, so it cannot rebuild the reads of a session that began on another machine.
The id of each call that goes to a proxy is noted in the proxy's store, as `sent/ID` in the space `scope/SCOPE`.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from stateguard import Refusal, Unverifiable
from stateguard.adapter import Recent, call_order, off_loop, quoted, refused
from stateguard.tools import ToolGuard
from stateguard_adapters.claude_agent_sdk.built_in import denial
from stateguard_adapters.claude_agent_sdk.sessions import earlier_calls, full_name, scope_of
from stateguard_adapters.frameworks.history import Answered
from stateguard_adapters.mcp.pins.entries import TOOLS
from stateguard_adapters.mcp.session.server import GuardedServer
from stateguard_adapters.records.calls.call import ParsedCall
from stateguard_adapters.records.calls.catalog import Catalog
from stateguard_adapters.records.calls.keys import keys_of
from stateguard_adapters.records.calls.repeating import kind_of, may_repeat

_SECONDS = 30 * 86400
_MOST_ORDERS = 8


class LostReads:
    """Watches the calls to one server. `pins` is the name that its proxy was given."""

    def __init__(self, guard: ToolGuard, server: str, pins: str) -> None:
        self.prefix = full_name(server, "")
        self._guard = ToolGuard(guard.rules, mode=guard.referee.mode)  # the proxy uses the state folder
        self._server = GuardedServer(pins, self._guard)
        #: By scope, the calls in the transcript that the store has not heard of, newest first.
        self._unseen: Recent[str, list[Answered]] = Recent(64)

    async def before_tool(self, payload: Any, *_: object) -> dict[str, Any]:
        """The `PreToolUse` hook."""
        try:
            await off_loop(partial(self._verify, payload))
        except Refusal as refusal:
            return denial(str(refusal))
        return {}

    def _verify(self, payload: Mapping[str, Any]) -> None:
        scope, referee = scope_of(payload), self._guard.referee
        call, lost = None, []
        with contextlib.suppress(Unverifiable):  # the proxy meets the same store, and refuses
            if unseen := self._unseen.keep(scope, partial(self._find_unseen, payload)):
                catalog = self._catalog([payload["tool_name"], *(past.tool for past in unseen)])
                call = self._call(catalog, payload["tool_name"], payload["tool_input"])
                lost = [
                    past for past in unseen if _bears_on(past, self._call(catalog, past.tool, past.arguments), call)
                ]
                unseen[:] = [past for past in unseen if past not in lost]
            self._note_sent(scope, [payload["tool_use_id"], *(past.id for past in lost)])
        if lost and call and kind_of(call).role == "write":
            orders = list(dict.fromkeys(call_order(past.tool, past.arguments) for past in lost))[:_MOST_ORDERS]
            reason = "the reads that it rests on were made on another machine, and cannot be compared here"
            referee.refuse(refused(call.tool, reason, code="forgotten", reads=orders), scope=scope, tool=call.tool)

    def _find_unseen(self, payload: Mapping[str, Any]) -> list[Answered]:
        calls = [past for past in earlier_calls(payload) if past.tool.startswith(self.prefix)]
        sent = set(self._guard.referee.store.keys("scope/" + quoted(scope_of(payload)), "sent/"))
        return [past for past in calls if "sent/" + quoted(past.id) not in sent]

    def _note_sent(self, scope: str, ids: Iterable[str]) -> None:
        rows = {"sent/" + quoted(name): b"" for name in ids}
        self._guard.referee.store.put("scope/" + quoted(scope), rows, _SECONDS)

    def _catalog(self, names: Iterable[str]) -> Catalog:
        """A tool that has no pin here is judged by its name."""
        tools: dict[str, Any] = {name.removeprefix(self.prefix): {} for name in names}
        tools |= self._server.pins().main(TOOLS.name)
        return Catalog(self._guard.rules, self._server.family, tools, {})

    def _call(self, catalog: Catalog, name: str, arguments: Mapping[str, Any]) -> ParsedCall:
        return ParsedCall(catalog, name.removeprefix(self.prefix), dict(arguments))


def _bears_on(past: Answered, read: ParsedCall, call: ParsedCall) -> bool:
    """Whether a call repeats an earlier read, or is a write to what that read may have shown."""
    if not may_repeat(read) or kind_of(call).role != "write":
        return may_repeat(read) and read.key == call.key
    shown, keys = f"{past.arguments} {past.result}", keys_of(call)
    return not (past.arguments and keys) or any(str(key.value) in shown for key in keys)
