"""Take the snapshot of one path."""

from __future__ import annotations

import errno
import os
import stat

from stateguard import Snapshot, Unverifiable
from stateguard.adapter import digest, visible
from stateguard_adapters.fs.observing import databases
from stateguard_adapters.fs.observing.reading import (
    MOST_KEPT_BYTES,
    SYMLINK,
    Reading,
    read_and_close,
    read_entry,
)
from stateguard_adapters.fs.paths import beneath, resolve
from stateguard_adapters.fs.system import linux

_TRIES = 40


def observe(uri: str, path: str, root: str | None, keep: int = MOST_KEPT_BYTES) -> Snapshot:
    """Take the snapshot of a path."""
    try:
        if linux() and (root is None or beneath(path, root)) and (reading := _read_directly(path, keep)):
            return snapshot_of(uri, path, reading, root)
        for _ in range(_TRIES):
            with resolve(path, root) as place:
                reading = ({}, {}) if place.missing else read_entry(place.folder, place.name, keep)
            if reading[0].get("type") != SYMLINK:  # otherwise it became one after it was resolved
                return snapshot_of(uri, place.path, reading, root)
        raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
    except (OSError, ValueError) as error:
        raise unreadable(uri, path, error) from error


def _read_directly(path: str, keep: int) -> Reading | None:
    """The usual case in a few calls: a regular file whose path, as the kernel confirms, holds no symlink."""
    try:
        pinned = os.open(path, os.O_PATH)
    except OSError:
        return None
    try:
        status, alias = os.fstat(pinned), f"/proc/self/fd/{pinned}"
        if not stat.S_ISREG(status.st_mode) or os.readlink(alias) != path:
            return None
        fd = databases.reuse(status) or os.open(alias, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return None
    finally:
        os.close(pinned)
    return read_and_close(fd, status, keep)


def snapshot_of(uri: str, real_path: str, reading: Reading, root: str | None) -> Snapshot:
    """Complete a reading, which is used up, with where it was made."""
    facets, texts = reading
    exists = bool(facets)
    texts["target"] = target = os.fsencode(real_path)
    facets["target"] = digest(target)
    kept = (texts["content"],) if "content" in texts else ()
    return Snapshot(uri, facets, exists, texts, kept, {}, {"root": root} if root else {})


def unreadable(uri: str, path: str, error: Exception) -> Unverifiable:
    cause = getattr(error, "strerror", None) or error
    return Unverifiable(visible(f"cannot read {path}: {cause}"), uri=uri)
