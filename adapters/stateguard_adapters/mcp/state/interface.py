"""What a session needs from the guard of the state behind a server."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from stateguard_adapters.mcp.wire.messages import Ask, Json, refusal_result
from stateguard_adapters.records.memory.family import ALONE, Family

if TYPE_CHECKING:
    from stateguard import Refusal
    from stateguard.tools import ToolGuard
    from stateguard_adapters.records.memory.history import Occasion


class Setting(NamedTuple):
    """What stays the same for all the calls of a session."""

    guard: ToolGuard
    #: The server as rules and record locks name it: `github` for the pins `github` and `github@cursor`.
    server: str
    scope: str
    #: The command, if the server is a child of this process and so shares its working folder.
    command: Sequence[str] = ()
    #: Given a request's params, the scope for the files that it reads and writes, if that is not `scope`.
    file_scope: Callable[[Json], str | None] | None = None
    family: Family = ALONE
    #: Whether the user has named a tool as a read in code.
    is_named_read: Callable[[str], bool] | None = None
    #: Ends the name of each record's lock, for a guard that may stand before a proxy of the same server.
    lock_suffix: str = ""


class Request(NamedTuple):
    """A `tools/call` or `resources/read` that the pins allow."""

    method: str
    params: Json
    #: `ordered_time()` when it reached the guard.
    arrived: float
    #: Asks the server as this request's caller, with that caller's credentials and `_meta`.
    ask: Ask
    #: The pinned definitions of the tools that may be called now. The same object until they change.
    tools: Mapping[str, Json]
    #: The server's `serverInfo`, or nothing.
    server_info: Json
    #: What a framework knows of the call.
    occasion: Occasion | None = None


#: Called once with the response, which may be an `input_required` round or the result of a task. It may block and ask.
#: The client gets the response when it returns.
#: It gets None if the request was sent but no response will be awaited: it was cancelled, or the server is gone.
Finish = Callable[[Json | None], None]


class Admitted(NamedTuple):
    """A request that may go to the server. Exactly one of the two is called, from any thread."""

    finish: Finish
    #: The request was never sent.
    abandon: Callable[[], None]
    #: False if `finish` never asks the server, and so may run on the thread that reads the server's answers.
    asks: bool = True
    #: Gives what the model is told after the result: changes that were no reason to refuse, and those of the write.
    note: Callable[[], str] = str
    #: The arguments to send in place of the request's own, where a precondition has been filled in.
    arguments: Json | None = None
    #: Given the response, the refusal to give in its place if the server found that precondition false; or nothing.
    conflict: Callable[[Json], Refusal | None] | None = None
    #: Whether the tool's output schema allows one more member in the structured content.
    is_open_to_a_note: bool = False

    def amended(self, response: Json) -> Json:
        """The response as the client gets it: the same object, unless there is a note or a conflict. Never waits."""
        if self.conflict and (refusal := self.conflict(response)):
            result = response.get("result")
            kept = {key: result[key] for key in ("resultType", "_meta") if isinstance(result, dict) and key in result}
            shown = refusal_result(refusal)
            shown = {**kept, **shown, "_meta": {**kept.get("_meta", {}), **shown["_meta"]}}
            return {**{key: value for key, value in response.items() if key != "error"}, "result": shown}
        result, note = response.get("result"), self.note()
        if not (note and isinstance(result, dict) and isinstance(result.get("content"), list)):
            return response
        result = {**result, "content": [*result["content"], {"type": "text", "text": note}]}
        # Where there is structured content, some clients show the model nothing else.
        if self.is_open_to_a_note and isinstance(structured := result.get("structuredContent"), dict):
            result["structuredContent"] = {**structured, "stateguard_note": note}
        return {**response, "result": result}


class StateGuard(Protocol):
    """One for each session. Its methods are called from several threads at once."""

    def concerns(self, request: Request) -> bool:
        """Whether `begin` has anything to do. This runs on the reading thread: it never waits, and never asks."""

    def is_quick(self, request: Request) -> bool:
        """Whether `begin` will neither wait nor ask, so that it too may run on the reading thread."""

    def begin(self, request: Request) -> Admitted | None:
        """Lock and verify. Raises a `Refusal`, worded for the model."""

    def holds_open_files(self) -> bool:
        """Whether it knows of files that the server has open. Nothing else is lost if it is replaced."""

    def bind(self, request: Request) -> None:
        """Hold a call that has an `occasion` to the present state, as a person is about to be asked."""
