"""One session's guard: it takes MCP requests to the guard of records, and to the file core."""

from __future__ import annotations

import contextlib
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from stateguard import Refusal, Unverifiable
from stateguard.adapter import Recent, Referee, as_ordered, ordered_time
from stateguard.tools import Call, Running
from stateguard_adapters.mcp.state import reply
from stateguard_adapters.mcp.state.interface import Admitted, Request, Setting
from stateguard_adapters.mcp.wire.messages import Ask, Json
from stateguard_adapters.mcp.wire.stderr import tell
from stateguard_adapters.records.calls import roles
from stateguard_adapters.records.calls.call import ParsedCall
from stateguard_adapters.records.calls.catalog import RESOURCE, Catalog
from stateguard_adapters.records.calls.repeating import may_repeat
from stateguard_adapters.records.conversation import Conversation
from stateguard_adapters.records.replies.reply import Reply
from stateguard_adapters.records.writing.replay import Replays

if TYPE_CHECKING:
    from stateguard_adapters.mcp.state.files import FileCall, Folders
    from stateguard_adapters.mcp.state.local_files import LocalCall, LocalFiles
    from stateguard_adapters.records.writing.write import Write

_MOST_CHECKED = 4 << 20
_MOST_REPORTED = 256
_reported: set[tuple[object, ...]] = set()
_catalogs: Recent[object, Catalog] = Recent(8)
_WORK = ("shows", "depends", "baseline")


class _Verified(NamedTuple):
    """A call that holds its locks, with each part of the guard that has to hear of its end."""

    running: Running
    write: Write | None
    served: FileCall | None
    local: LocalCall | None


class ServerState:
    """Implements `StateGuard`."""

    def __init__(self, setting: Setting, *, inside: bool = False) -> None:
        self._setting = setting
        self._inside = inside
        self._conversation = Conversation(setting.guard.referee, setting.scope, setting.family)
        self._guard = setting.guard
        self._known: Catalog | None = None
        self._folders: Folders | None = None
        self._local_files: LocalFiles | None = None
        self._last: tuple[Json, ParsedCall] | None = None

    def concerns(self, request: Request) -> bool:
        catalog, call = self._call(request)
        if any(map(call.rule.get, _WORK)) or roles.is_worth_remembering(call):
            return True
        return roles.is_inferred(call) or self._may_name_a_local_file(catalog, call)

    def is_quick(self, request: Request) -> bool:
        call = self._call(request)[1]
        return may_repeat(call) and call.rule.keys().isdisjoint(_WORK)

    def begin(self, request: Request) -> Admitted:
        catalog, call = self._call(request)
        verified = None if self.is_quick(request) else self._verify(catalog, call, request)
        started = ordered_time()

        def finish(response: Json | None) -> None:
            if verified:
                self._finish(request, verified, response, started)
            if response is not None and reply.is_final(response) and may_repeat(call):
                self._conversation.remember(call, reply.reply_of(response), started, request.occasion)

        if not verified:
            return Admitted(finish, lambda: None, asks=False)
        if not (write := verified.write):
            return Admitted(finish, verified.running.abandon)

        def abandon() -> None:
            write.abandon()
            verified.running.abandon()

        def conflict(response: Json) -> Refusal | None:
            return write.conflict(reply.failure(response))

        return Admitted(finish, abandon, True, write.note, write.arguments, conflict, _is_open_to_a_note(request))

    def holds_open_files(self) -> bool:
        return bool(self._local_files and self._local_files.open_files)

    def bind(self, request: Request) -> None:
        catalog, call = self._call(request)
        if request.occasion:
            self._conversation.bind(call, Replays(partial(_ask, request.ask), catalog.replay_seconds), request.occasion)

    def _call(self, request: Request) -> tuple[Catalog, ParsedCall]:
        """A request taken apart. The last one is kept, since a session asks three questions about each."""
        catalog, guard = self._known, self._setting.guard
        if catalog is None or catalog.tools is not request.tools:
            catalog = _catalog_for(self._setting, request, self._inside)
            self._guard, self._known = guard.with_presets(*catalog.presets), catalog
            self._report(catalog)
        last = self._last
        if not last or last[0] is not request.params or last[1].catalog is not catalog:
            tool, given = str(request.params.get("name")), request.params.get("arguments")
            if request.method == RESOURCE:
                tool, given = RESOURCE, {"uri": request.params.get("uri")}
            last = self._last = request.params, ParsedCall(catalog, tool, given if isinstance(given, dict) else {})
        return catalog, last[1]

    def _report(self, catalog: Catalog) -> None:
        """Say once that nothing can guard the writes, and log the setting that `status` cannot know otherwise."""
        mark = (catalog.server, catalog.assumes_reads, hash(tuple(catalog.tools)))
        if catalog.tools and mark not in _reported and not self._inside and len(_reported) < _MOST_REPORTED:
            _reported.add(mark)
            if not roles.has_reads(catalog):
                from stateguard_adapters.records.reports.coverage import warning

                if text := warning(catalog):
                    tell(f"{catalog.server}: warning: {text}")
            if not all(map(catalog.hint, catalog.tools)):
                self._guard.referee.note("coverage", scope=self._setting.scope, assume_reads=catalog.assumes_reads)

    @Referee.timed()
    def _verify(self, catalog: Catalog, call: ParsedCall, request: Request) -> _Verified | None:
        replays = Replays(partial(_ask, request.ask), catalog.replay_seconds)
        self._conversation.take_baselines(call, replays)
        write = self._conversation.write(call, replays, as_ordered(request.arrived), request.occasion)
        local = self._local_call(catalog, call, write)
        if not (write or local or call.rule.get("shows") or call.rule.get("depends")):
            return None
        served = self._served_call(catalog, replays, call)
        running = self._guard.begin(
            Call(
                call.tool,
                call.arguments,
                scope=self._setting.scope if local else self._file_scope(request),
                server=catalog.server,
                depends=local.depends if local else (),
                locks=[name + self._setting.lock_suffix for name in write.locks] if write else (),
                locate=served.locate if served else None,
                relatives=None if self._setting.family.pools else self._setting.family.relatives,
                arrived=request.arrived,
            )
        )
        try:
            if write:
                write.verify()
            if local:
                local.look()
        except BaseException:
            running.abandon()
            raise
        return _Verified(running, write, served, local)

    def _file_scope(self, request: Request) -> str:
        setting = self._setting
        return (setting.file_scope and setting.file_scope(request.params)) or setting.scope

    def _may_name_a_local_file(self, catalog: Catalog, call: ParsedCall) -> bool:
        is_left_to_inference = catalog.infers and call.rule.keys().isdisjoint(_WORK) and call.rule.get("infer", True)
        return (
            bool(self._setting.command and is_left_to_inference)
            and not may_repeat(call)
            and any(isinstance(value, str) and "." in value[-8:] for value in call.arguments.values())
        )

    def _local_call(self, catalog: Catalog, call: ParsedCall, write: Write | None) -> LocalCall | None:
        may_change_an_open_file = write and not call.rule and self._local_files and self._local_files.open_files
        if not (may_change_an_open_file or self._may_name_a_local_file(catalog, call)):
            return None
        from stateguard_adapters.mcp.state.local_files import LocalCall, LocalFiles

        files = self._local_files = self._local_files or LocalFiles(self._guard, self._setting.scope)
        return LocalCall(files, call, write is not None and write.is_shown_by_a_read)

    def _served_call(self, catalog: Catalog, replays: Replays, call: ParsedCall) -> FileCall | None:
        if catalog.preset != "filesystem":
            return None
        from stateguard_adapters.mcp.state.files import FileCall, Folders

        folders = self._folders = self._folders or Folders()
        return FileCall(folders, catalog, replays, call.tool, call.arguments)

    def _finish(self, request: Request, verified: _Verified, response: Json | None, started: float) -> None:
        running, write, served, local = verified
        if write and response is not None and not reply.is_final(response):
            write.abandon()  # the server wants more input, and the call will come again
        response = response if response is not None and reply.is_final(response) else None
        ok = response is not None and reply.failure(response) is None
        try:
            if write and response is not None:
                is_note_seen = reply.shows_its_text(response, request.params) or _is_open_to_a_note(request)
                with contextlib.suppress(Unverifiable):  # the belief stays as it was, which can only cause a refusal
                    write.finish(reply.reply_of(response), is_note_seen=is_note_seen)
            # Holding a large text against the file would cost more than the read did.
            text = reply.text_of(response) if response and ok and reply.size_of(response) <= _MOST_CHECKED else None
            if served and response is not None:
                served.response = response
            running.finish(ok=ok, text=text)
            if local and ok:
                local.record()
            if served and response is not None:
                for file, state in served.unrecorded(response):
                    self._guard.show(file, state, scope=self._file_scope(request), during=(started, ordered_time()))
        finally:
            running.abandon()


def _catalog_for(setting: Setting, request: Request, inside: bool) -> Catalog:
    """The sessions of one server share theirs. It holds on to the rules and the tools, so their ids stay theirs."""
    rules, tools, info, named = setting.guard.rules, request.tools, request.server_info, setting.is_named_read
    key = (id(rules), id(tools), setting.server, str(info.get("name")), inside, named)
    return _catalogs.keep(key, lambda: Catalog(rules, setting.server, tools, info, inside=inside, is_named_read=named))


def _is_open_to_a_note(request: Request) -> bool:
    return reply.is_open_to_a_note(request.tools.get(str(request.params.get("name")), {}).get("outputSchema"))


def _ask(ask: Ask, read: ParsedCall, seconds: float) -> Reply:
    if read.tool == RESOURCE:
        response = ask(RESOURCE, read.arguments, seconds)
    else:
        response = ask("tools/call", {"name": read.tool, "arguments": read.arguments}, seconds)
    if not reply.is_final(response):
        raise Unverifiable("the server wants more input", code="needs_input")
    return reply.reply_of(response)
