"""Hash what counts in a tree."""

from __future__ import annotations

import os
import stat
from collections import deque
from collections.abc import Mapping
from typing import TYPE_CHECKING

from stateguard import Snapshot
from stateguard.adapter import quoted, submit
from stateguard_adapters.fs.observing import databases
from stateguard_adapters.fs.observing.reading import FOLDER, Reading, progress, read_and_close, read_entry
from stateguard_adapters.fs.observing.selection import Selection
from stateguard_adapters.fs.observing.shortcut import Shortcut
from stateguard_adapters.fs.observing.walk import Listing, named, walk
from stateguard_adapters.fs.paths import SWAPPED, Folder

if TYPE_CHECKING:
    from concurrent.futures import Future

Members = Mapping[str, Mapping[str, str]]

#: A file that changed this recently could change again within one tick of the clock that stamps it.
SETTLE_SECONDS = 2.0
_DIFFED_FILE_BYTES = 64 << 10
_DIFFED_TREE_BYTES = 4 << 20
# Below this, handing a file to a thread costs more than hashing it.
_PARALLEL_BYTES = 256 << 10
_THREADS = min(os.cpu_count() or 1, 8)


class Scan:
    """One pass over a tree. `base` is the URI that its members' URIs start with."""

    def __init__(self, base: str, selection: Selection, previous: Snapshot | None, trust_stat: bool) -> None:
        self._base = base
        self._selection = selection
        self._known: Members = previous.members if previous else {}
        self._shortcut = Shortcut(previous.hints if previous else {}, SETTLE_SECONDS) if trust_stat else None
        self._found: dict[str, Mapping[str, str]] = {}
        self._unmoved: set[str] = set()
        self._hashing: deque[tuple[str, Future[Reading]]] = deque()
        self._room = _DIFFED_TREE_BYTES
        #: The bytes behind the digests that are new, as far as there is room, for diffs.
        self.texts: dict[str, bytes] = {}

    @property
    def hints(self) -> dict[str, dict[str, str]]:
        """What the next pass needs for the stat shortcut."""
        return self._shortcut.hints if self._shortcut else {}

    def members(self, top: Folder) -> Members:
        """Walk the tree. If nothing differs, this is the very mapping that the previous snapshot has."""
        report, folders = progress.get(), 0
        for listing in walk(top, self._selection, self._shortcut.list_folder if self._shortcut else None):
            folders += 1
            self._read_folder(listing)
            if report:
                report(len(listing.names), 0)
        self._collect(0)
        if folders == len(self._unmoved):
            return self._known
        if self._unmoved:
            for uri, facets in self._known.items():
                if facets.get("type") != FOLDER and uri[: uri.rfind("/") + 1] in self._unmoved:
                    self._found[uri] = facets
        return self._known if self._found == self._known else self._found

    def _read_folder(self, listing: Listing) -> None:
        key, selection = quoted(listing.prefix), self._selection
        if key and selection.counts_folders and not selection.leads_to_state(listing.prefix):
            self._add(self._base + key[:-1], ({"type": FOLDER}, {"type": b"directory"}))
        if self._shortcut and self._shortcut.is_unmoved(listing, key):
            self._unmoved.add(self._base + key)
            return
        for name in listing.names:
            if selection.counts(listing.prefix + name, False):
                self._read(listing, name, self._base + key + quoted(name))

    def _read(self, listing: Listing, name: str, uri: str) -> None:
        folder = listing.folder
        if name.startswith(".stateguard-"):
            from stateguard_adapters.fs.writing.displaced import is_side_file

            if is_side_file(name):
                return
        try:
            fd = _open_if_regular(listing, name)
            if fd is None:
                self._add(uri, read_entry(folder, name, _DIFFED_FILE_BYTES))
                return
            status = os.fstat(fd)
            if status.st_size < _PARALLEL_BYTES or not stat.S_ISREG(status.st_mode):
                self._add(uri, read_and_close(fd, status, _DIFFED_FILE_BYTES))
                return
        except OSError as error:
            raise named(error, folder, name) from error
        self._hashing.append((uri, submit(read_and_close, fd, status, _DIFFED_FILE_BYTES)))
        self._collect(_THREADS)

    def _collect(self, most_left: int) -> None:
        while len(self._hashing) > most_left:
            uri, future = self._hashing.popleft()
            self._add(uri, future.result())

    def _add(self, uri: str, reading: Reading) -> None:
        facets, texts = reading
        if facets == (known := self._known.get(uri)):
            self._found[uri] = known
        elif facets:
            self._found[uri] = facets
            for name, text in texts.items():
                if len(text) <= self._room and facets[name] not in self.texts and b"\0" not in text:
                    self.texts[facets[name]] = text
                    self._room -= len(text)


def _open_if_regular(listing: Listing, name: str) -> int | None:
    """The listing knows each entry's type, which spares a call. None leaves the entry to the careful way."""
    try:
        return (
            None if name in listing.special or databases.is_parked(listing.folder, name) else listing.folder.open(name)
        )
    except OSError as error:
        if error.errno in SWAPPED or isinstance(error, BlockingIOError):
            return None
        raise
