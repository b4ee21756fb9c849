"""The files of this machine that a local server's calls name, where no read that may be repeated shows them.

`open_document(path)` must not be repeated, so the file's digest is noted instead, and a later save to that path is
verified against it. No content is kept or shown: the agent has seen only what the server made of the file.
"""

from __future__ import annotations

import contextlib
import os
from dataclasses import replace

from stateguard import Snapshot, Unverifiable
from stateguard.adapter import visible
from stateguard.tools import Depends, ToolGuard
from stateguard_adapters.fs import File
from stateguard_adapters.records import names
from stateguard_adapters.records.calls import lookup
from stateguard_adapters.records.calls.call import ParsedCall
from stateguard_adapters.records.calls.operation import Operation
from stateguard_adapters.records.names import has, last_word, vocabulary
from stateguard_adapters.records.writing import wording

_PATHS = vocabulary("path filepath file filename document destination dest output target source to")
_DESTINATIONS = vocabulary("output out dest destination save local export to new target")
_SAVES = vocabulary("save write export download pull overwrite create render convert copy move")
_FETCHES = vocabulary("download pull export render convert copy move")
_MOST_WATCHED = 8


class UnshownFile:
    """A file of which the guard knows only the digest."""

    def __init__(self, path: str) -> None:
        self._file = File(path)
        self.path, self.uri = self._file.path, self._file.uri

    def identity(self) -> str:
        return self._file.identity()

    def snapshot(self) -> Snapshot:
        return replace(self._file.snapshot(), texts={}, kept=())


class LocalFiles:
    """One session's. `scope` is its own, since to have opened a file in a server is not to have read it."""

    def __init__(self, guard: ToolGuard, scope: str) -> None:
        self._guard = guard
        self._scope = scope
        #: The files that were last opened, which a later call may change without naming them.
        self._open: dict[str, UnshownFile] = {}

    def knows(self, file: UnshownFile) -> bool:
        return self._guard.belief(file, scope=self._scope) is not None

    def note_opened(self, file: UnshownFile, state: Snapshot) -> None:
        self._guard.show(file, state, scope=self._scope)
        self._open = dict([*self._open.items(), (file.path, file)][-_MOST_WATCHED:])

    def note_changed(self, file: UnshownFile, before: Snapshot, after: Snapshot) -> None:
        """Take in a change that the server made, unless someone else's came before it."""
        known = self._guard.belief(file, scope=self._scope)
        if known is None or (known.seen and known.seen.matches(before)):
            self._guard.show(file, after, scope=self._scope)

    @property
    def open_files(self) -> list[UnshownFile]:
        return list(self._open.values())


class LocalCall:
    """`is_shown` says that a remembered read shows what the call acts on, so that the read guards it."""

    def __init__(self, files: LocalFiles, call: ParsedCall, is_shown: bool) -> None:
        self._files = files
        self._write = Operation(call)
        verbs = set(names.words(call.tool)) | set(call.name.verbs)
        self._opens = not names.OPENS.isdisjoint(verbs) or not names.LOOKS.isdisjoint(call.name.verbs[:1])
        self._named = {name: UnshownFile(os.path.expanduser(path)) for name, path in _paths_in(call).items()}
        self._before: dict[UnshownFile, Snapshot] = {}
        is_an_edit = self._write.effect == "extend" or self._write.place or self._write.anchors
        saved = {} if is_shown or is_an_edit or _SAVES.isdisjoint(verbs) else self._named
        if len(self._named) > 1 or not _FETCHES.isdisjoint(verbs):  # one of its paths is where it takes from
            saved = {name: file for name, file in saved.items() if has(name, _DESTINATIONS)}
        # A relative path may be meant for another folder or another machine, unless it has been seen to lead here.
        known = {name: files.knows(file) for name, file in saved.items()}
        self.depends = [
            Depends(file, "replace", advice=self._advice(file, known[name]))
            for name, file in saved.items()
            if known[name] or (os.path.isabs(call.arguments[name]) and not os.path.isdir(file.path))
        ]

    def look(self) -> None:
        """Call this just before the call is sent."""
        verified = {depends.resource.uri for depends in self.depends}
        for file in {file.uri: file for file in (*self._files.open_files, *self._named.values())}.values():
            if file.uri not in verified and not os.path.isdir(file.path):
                with contextlib.suppress(Unverifiable):
                    self._before[file] = file.snapshot()

    def record(self) -> None:
        """Call this when it has succeeded."""
        named = {file.uri for file in self._named.values()}
        for file, before in self._before.items():
            with contextlib.suppress(Unverifiable):
                after = file.snapshot()
                is_opened = self._opens and file.uri in named and after.exists
                if is_opened and not (before.matches(after) and self._only_looks(file)):
                    # If it moved while it was being opened, the earlier state is the safe one.
                    self._files.note_opened(file, after if not before.exists or self._fetches else before)
                elif not before.matches(after):
                    self._files.note_changed(file, before, after)

    @property
    def _fetches(self) -> bool:
        return has(self._write.call.tool, _FETCHES)

    def _only_looks(self, file: UnshownFile) -> bool:
        """A look at a file that is open already does not bring the server's copy of it up to date."""
        return not has(self._write.call.tool, names.OPENS) and self._files.knows(file)

    def _advice(self, file: UnshownFile, is_known: bool) -> str:
        is_open = is_known and any(known.path == file.path for known in self._files.open_files)
        if not is_open and (read := lookup.read_of_its_thing(self._write)):
            return wording.order(read)
        elsewhere = f"Save to another path than {visible(file.path)}, or ask the user"
        return f"{elsewhere}. Opening it again would discard your edits"


def _paths_in(call: ParsedCall) -> dict[str, str]:
    """The arguments that may name a file, by their names."""
    texts = ((name, value) for name, value in call.arguments.items() if isinstance(value, str) and name != call.route)
    paths = ((name, value) for name, value in texts if last_word(name) in _PATHS and 0 < len(value) < 4096)
    return {name: value for name, value in paths if not any(mark in value for mark in ("\n", "\0", "://"))}
