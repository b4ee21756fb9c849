"""Walk a tree by descriptor and hash what counts. No link is followed, so the walk cannot leave the tree."""

from __future__ import annotations

import marshal
import os
import stat
import time
from collections import deque
from collections.abc import Iterator, Mapping
from hashlib import sha256
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

from stateguard import Snapshot
from stateguard.adapter import quoted
from stateguard_adapters.fs.paths import SWAPPED, Folder
from stateguard_adapters.fs.reading import FOLDER, Reading, progress, read_entry, read_open
from stateguard_adapters.fs.selection import Selection
from stateguard_adapters.fs.system import TRUSTED_STAT, file_system

if TYPE_CHECKING:
    from concurrent.futures import Future

Members = Mapping[str, Mapping[str, str]]

#: A file that changed this recently could change again within one tick of the clock that stamps it.
SETTLE_SECONDS = 2.0
_DIFFED_FILE_BYTES = 64 << 10
_DIFFED_TREE_BYTES = 4 << 20
# Below this, handing a file to a thread costs more than hashing it.
_PARALLEL_BYTES = 256 << 10
_STATUS, _NAME = attrgetter("st_ctime_ns", "st_dev", "st_ino", "st_size", "st_mtime_ns"), attrgetter("name")
_THREADS = min(os.cpu_count() or 1, 8)


class Listing(NamedTuple):
    """One folder of a walk. It stays open until the walk goes on."""

    folder: Folder
    #: Its path in the tree, with a closing slash; empty for the top.
    prefix: str
    #: What it holds apart from folders, whether it counts or not.
    entries: list[os.DirEntry[str]]
    #: The names of its folders, which the walk enters next.
    inner: list[str]
    #: Differs whenever the .gitignore rules for these entries do.
    stamp: str


def walk(top: Folder, selection: Selection, prefix: str = "") -> Iterator[Listing]:
    """Each folder that is not left out, parents first."""
    with os.scandir(top.path if top.fd is None else top.fd) as found:
        entries = list(found)
    if inner := [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]:
        entries = [entry for entry in entries if not entry.is_dir(follow_symlinks=False)]
    has_rules = selection.gitignore and ".gitignore" in map(_NAME, entries)
    stamp = selection.learn(prefix, _rules_of(top) if has_rules else None)
    yield Listing(top, prefix, entries, inner, stamp)
    for name in inner:
        if not selection.leaves_out(prefix + name, True):
            try:
                child = top.child(name, listable=True)
            except FileNotFoundError:
                continue
            except OSError as error:  # also if it was swapped just now: what took its name would go unseen
                raise _named(error, top, name) from error
            with child:
                yield from walk(child, selection, f"{prefix}{name}/")


def _rules_of(folder: Folder) -> bytes | None:
    try:
        return read_entry(folder, ".gitignore")[1].get("content")
    except OSError as error:
        raise _named(error, folder, ".gitignore") from error


def _named(error: OSError, folder: Folder, name: str) -> OSError:
    return OSError(error.errno, error.strerror, os.path.join(folder.path, name))


class Scan:
    """One pass over a tree. `base` is the URI that its members' URIs start with."""

    def __init__(self, base: str, selection: Selection, previous: Snapshot | None, trust_stat: bool) -> None:
        self._base = base
        self._selection = selection
        self._known: Members = previous.members if previous else {}
        stats = previous.hints.get("stats") if previous and trust_stat else None
        self._known_stats: Mapping[str, str] = stats if isinstance(stats, dict) else {}
        self._trust_stat = trust_stat
        self._trusted: dict[int, bool] = {}
        self._settled_before = time.time_ns() - int(SETTLE_SECONDS * 1e9)
        self._found: dict[str, Mapping[str, str]] = {}
        self._unmoved: set[str] = set()
        self._hashing: deque[tuple[str, Future[Reading]]] = deque()
        self._room = _DIFFED_TREE_BYTES
        #: The bytes behind the digests that are new, as far as there is room, for diffs.
        self.texts: dict[str, bytes] = {}
        #: For each folder whose files may be judged by their status next time, a digest of that status.
        self.stats: dict[str, str] = {}

    def members(self, top: Folder) -> Members:
        """Walk the tree. If nothing differs, this is the very mapping that the previous snapshot has."""
        report, folders = progress.get(), 0
        for listing in walk(top, self._selection):
            folders += 1
            key = quoted(listing.prefix)
            if key and self._selection.counts_folders:
                self._add(self._base + key[:-1], ({"type": FOLDER}, {"type": b"directory"}))
            if self._trust_stat and self._is_unmoved(listing, key):
                self._unmoved.add(self._base + key)
            else:
                for entry in listing.entries:
                    if self._selection.counts(listing.prefix + entry.name, False):
                        self._read(listing.folder, entry, self._base + key + quoted(entry.name))
            if report:
                report(len(listing.entries), 0)
        self._collect(0)
        if folders == len(self._unmoved):
            return self._known
        if self._unmoved:
            for uri, facets in self._known.items():
                if facets.get("type") != FOLDER and uri[: uri.rfind("/") + 1] in self._unmoved:
                    self._found[uri] = facets
        return self._known if self._found == self._known else self._found

    def _is_unmoved(self, listing: Listing, key: str) -> bool:
        """Record the status of a folder's files, before any is read, and say whether it is as last time."""
        try:
            rows = [_STATUS(entry.stat(follow_symlinks=False)) for entry in listing.entries]
        except FileNotFoundError:
            return False
        names = "/".join([listing.stamp, *listing.inner, "", *map(_NAME, listing.entries)])
        # Format 2 has no back-references, which would make the bytes depend on which objects are shared.
        status = sha256(marshal.dumps((names, rows), 2)).hexdigest()[:32]
        unmoved = self._known_stats.get(key) == status
        if unmoved or all(ctime < self._settled_before and self._trusts(device) for ctime, device, *_ in rows):
            self.stats[key] = status
        return unmoved

    def _trusts(self, device: int) -> bool:
        if device not in self._trusted:
            self._trusted[device] = file_system(device) in TRUSTED_STAT
        return self._trusted[device]

    def _read(self, folder: Folder, entry: os.DirEntry[str], uri: str) -> None:
        try:
            fd = _open_if_regular(folder, entry)
            if fd is None:
                self._add(uri, read_entry(folder, entry.name, _DIFFED_FILE_BYTES))
                return
            status = os.fstat(fd)
            if status.st_size < _PARALLEL_BYTES or not stat.S_ISREG(status.st_mode):
                self._add(uri, _read_and_close(fd, status))
                return
        except OSError as error:
            raise _named(error, folder, entry.name) from error
        from stateguard.adapter import submit

        self._hashing.append((uri, submit(_read_and_close, fd, status)))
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


def _open_if_regular(folder: Folder, entry: os.DirEntry[str]) -> int | None:
    """The listing knows each entry's type, which spares a call. None leaves the entry to the careful way."""
    try:
        return folder.open(entry.name) if entry.is_file(follow_symlinks=False) else None
    except OSError as error:
        if error.errno in SWAPPED or isinstance(error, BlockingIOError):
            return None
        raise


def _read_and_close(fd: int, status: os.stat_result) -> Reading:
    try:
        return read_open(fd, status, _DIFFED_FILE_BYTES)
    finally:
        os.close(fd)
