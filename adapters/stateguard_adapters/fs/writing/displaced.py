"""Where a version goes when a handle takes it off its path.

Every such version waits in `displaced/recent` in the state folder, beside a record of the digests that the
handle knew of. One with any other digest holds another program's write, and moves up into `displaced`.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import time
from typing import Any, NamedTuple

from stateguard import Misuse
from stateguard.adapter import home, lock_file, open_private, require_version, visible
from stateguard_adapters.fs.observing.reading import FILE, Facets, read_entry, write_all
from stateguard_adapters.fs.paths import Folder
from stateguard_adapters.fs.writing.leases import has_writer
from stateguard_adapters.fs.writing.renames import SPARE

VERSION = 1
RECENT_SECONDS = 60
KEPT_SECONDS = 30 * 86400
#: What a side file's name looks like, whether it is on record or not.
SIDE_NAME = re.compile(r"\.stateguard-[0-9a-f-]{16,}\.tmp(\.old)?")
_SWEEP_SECONDS = 5
# A sweep holds a record's lock only while it reads the record.
_LOCK_SECONDS = 10
_swept: dict[str, float] = {}


class Displaced(NamedTuple):
    """Another program's version of `path`, which a write took off that path at `time`. It lies at `kept`."""

    path: str
    kept: str
    time: float


class Record:
    """The note of one version. It is written before the user's folder is touched, so a crash can be tidied."""

    def __init__(self, folder: str, name: str, path: str, known: list[str], exposed: bool = False) -> None:
        self.path = path
        self.known = known
        #: Whether the side file may hold something that has had the user's name. Until then it is only ours.
        self.exposed = exposed
        self.side = f".stateguard-{name}.tmp"
        self.recent = os.path.join(folder, "recent", name)
        self.kept = os.path.join(folder, name)

    @classmethod
    def new(cls, path: str, known: list[str]) -> Record:
        return cls(home("displaced"), f"{time.time_ns()}-{os.urandom(4).hex()}", path, known)

    def write(self) -> int:
        """Store the record. It counts as in use until the descriptor that is returned is closed."""
        fd = open_private(self.recent + ".json")
        try:
            lock_file(fd, _LOCK_SECONDS)
            self.update(fd)
        except BaseException:
            os.close(fd)
            raise
        return fd

    def update(self, fd: int) -> None:
        """A record only ever grows, so one write from its start replaces it."""
        data = {"version": VERSION, "path": self.path, "known": self.known} | (
            {"exposed": True} if self.exposed else {}
        )
        os.lseek(fd, 0, os.SEEK_SET)
        write_all(fd, json.dumps(data).encode())

    def knows(self, facets: Facets) -> bool:
        return not facets or (facets.get("content") or facets.get("target")) in self.known

    def take(self, path: str) -> None:
        """Move a version to `recent`, from any file system."""
        import shutil

        shutil.move(path, self.recent, copy_function=shutil.copy)  # Wine lacks the call behind the default

    def keep(self) -> None:
        """Move the version up to those that are listed."""
        for suffix in ("", ".json"):
            with contextlib.suppress(FileNotFoundError):
                os.replace(self.recent + suffix, self.kept + suffix)

    def drop(self) -> None:
        _remove(self.recent)


def on_record() -> list[Displaced]:
    """The displaced versions that are in the state folder, oldest first."""
    folder = home("displaced")
    _sweep(folder, every=True)
    found = []
    for name in _records(folder):
        if record := _load(folder, name, os.path.join(folder, name)):
            found.append(Displaced(record.path, record.kept, _time(name)))
    return found


def is_side_file(name: str) -> bool:
    """Whether a name is on record as a handle's. The record is there before the file, and outlasts it."""
    stem = name.removeprefix(".stateguard-").removesuffix(SPARE).removesuffix(".tmp")
    return os.path.lexists(home("displaced", "recent", stem + ".json"))


def tidy(*, force: bool = False) -> None:
    """Drop what has waited long enough, and finish after writers that crashed. Skipped if it was just done."""
    folder = home("displaced")
    if force or time.monotonic() >= _swept.get(folder, 0):
        _sweep(folder, every=False)
        _swept[folder] = time.monotonic() + _SWEEP_SECONDS


def warn(record: Record) -> None:
    """Report a write that came too late for the handle to raise."""
    import logging

    message = f"another program wrote to {record.path} just as it was replaced; its version is at {record.kept}"
    logging.getLogger("stateguard").warning("%s", visible(message))


def _sweep(folder: str, *, every: bool) -> None:
    now, recent = time.time(), os.path.join(folder, "recent")
    present = set(_names(recent))
    for name in _records(recent):
        due = now - _time(name) > RECENT_SECONDS
        if due or every or name not in present:
            with contextlib.suppress(OSError, Misuse):
                _settle(folder, name, due)
    for name in _records(folder):
        if now - _time(name) > KEPT_SECONDS:
            with contextlib.suppress(OSError, Misuse):
                if _load(folder, name, os.path.join(folder, name)):
                    _remove(os.path.join(folder, name))


def _settle(folder: str, name: str, due: bool) -> None:
    stem = os.path.join(folder, "recent", name)
    with open(stem + ".json", "rb") as held:
        lock_file(held.fileno())  # fails while its writer is at work
        record = _load(folder, name, stem)
    if record is None:
        if due and not os.path.lexists(stem):
            _remove(stem)
        return
    if not os.path.lexists(record.recent):
        _fetch_abandoned(record)
    facets, _ = read_entry(Folder(None, os.path.dirname(stem)), name, 0)
    if not record.knows(facets):
        record.keep()
        warn(record)
    elif not facets or (due and not (facets["type"] == FILE and _being_written(stem))):
        record.drop()


def _fetch_abandoned(record: Record) -> None:
    """Take what a crashed writer left beside the user's file."""
    beside = Folder(None, os.path.dirname(record.path))
    for name in (record.side + SPARE, record.side):
        if status := beside.status(name):
            facets, _ = read_entry(beside, name, 0)
            second_name = facets.get("type") == FILE and status.st_nlink > 1
            if second_name or not record.exposed or os.path.lexists(record.recent):
                beside.unlink(name)
            else:
                record.take(beside.at(name))


def _being_written(path: str) -> bool:
    with open(path, "rb") as stream:
        return has_writer(stream.fileno())


def _load(folder: str, name: str, stem: str) -> Record | None:
    """A record, or None if it is gone or damaged. A newer one raises `Misuse`."""
    try:
        with open(stem + ".json", "rb") as stream:
            data: Any = json.load(stream)
    except (OSError, ValueError):
        return None
    match data:
        case {"version": int(version)} if version > VERSION:
            require_version(data, VERSION, stem + ".json")
        case {"version": 1, "path": str(path), "known": list(known)}:
            return Record(folder, name, path, known, data.get("exposed") is True)
    return None


def _names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _records(folder: str) -> list[str]:
    return sorted(n.removesuffix(".json") for n in _names(folder) if n.endswith(".json") and n[:19].isdecimal())


def _time(name: str) -> float:
    return int(name[:19]) / 1e9


def _remove(stem: str) -> None:
    for path in (stem, stem + ".json"):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
