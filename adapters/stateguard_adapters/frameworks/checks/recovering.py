"""Recover what a declared read showed, where the messages hold that read and the ledger does not."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from stateguard import Resource, Unverifiable
from stateguard.adapter import Recent
from stateguard_adapters.frameworks.agent_tool import AgentTool
from stateguard_adapters.frameworks.frame import Answered, Frame
from stateguard_adapters.frameworks.functions.arguments import foresee
from stateguard_adapters.frameworks.functions.declarations import declared_on
from stateguard_adapters.frameworks.functions.readers import Reader
from stateguard_adapters.frameworks.functions.results import reply_of

_SECONDS = 10.0
_shown_uris: Recent[tuple[str, str, str], set[str]] = Recent(10_000)


def recover(frame: Frame, needed: Sequence[Resource], tools: Callable[[], Iterable[AgentTool]], writer: Reader) -> None:
    """Make the latest read of each thing again. It stands if it gives what the model was given, and else is lost."""
    guard = frame.guard
    unknown = {thing.uri: thing for thing in needed if guard.belief(thing, scope=frame.scope) is None}
    readers = {tool.name: writer._replace(tool=tool) for tool in (tools() if unknown else ())}
    for past in frame.history() if unknown else ():
        shown = [unknown.pop(uri) for uri in _uris(frame, readers, past) if uri in unknown]
        if shown and not _shows_the_same(frame, readers[past.tool], past):
            for thing in shown:
                guard.mark_lost(thing, scope=frame.scope)
        if not unknown:
            return


def _uris(frame: Frame, readers: Mapping[str, Reader], past: Answered) -> set[str]:
    reader = readers.get(past.tool)
    if reader is None or (found := declared_on(reader.tool.functions)) is None:
        return set()

    def work_out() -> set[str]:
        try:
            arguments = foresee(*found, past.arguments, reader.context, reader.injected)
            return {shows.resource.uri for shows in found[1].shown(arguments)}
        except Exception:  # with these arguments the tool has not run either
            return set()

    return _shown_uris.keep((frame.scope, past.id, ascii([past.tool, past.arguments])), work_out)


def _shows_the_same(frame: Frame, reader: Reader, past: Answered) -> bool:
    """The read is made aside first, so that the ledger never holds a state that the model has not seen."""
    found = declared_on(reader.tool.functions)
    if reader.tool.needs_approval or (found and found[1].depends):
        return False
    frames = (frame.aside(), replace(frame.aside(), scope=frame.scope, tool=past.tool))
    replies = (reader.read(each, past.arguments, _SECONDS, threading.get_ident()) for each in frames)
    try:
        return all(reply.body == reply_of(past.result).body for reply in replies)
    except Unverifiable:
        return False
