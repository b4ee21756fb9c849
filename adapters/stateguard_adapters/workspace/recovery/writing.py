"""Put content on a path for `restore` and `undo`. The caller has had the present version kept."""

from __future__ import annotations

import contextlib
import os
import stat
import tempfile
from typing import NamedTuple

from stateguard import Guard, Misuse, StateChanged
from stateguard.adapter import Copies, visible
from stateguard_adapters.fs import File
from stateguard_adapters.fs.git import git
from stateguard_adapters.fs.observing.reading import content_of
from stateguard_adapters.fs.stamps import stamp
from stateguard_adapters.workspace.files.layout import is_text
from stateguard_adapters.workspace.history import sqlite_files

#: A file's content and mode. None stands for no file.
Content = tuple[bytes, int] | None


class Conflict(Exception):
    """Two changes touch the same thing."""


class Write(NamedTuple):
    """What is about to be written, and over what."""

    path: str
    #: None deletes the file.
    content: bytes | None
    mode: int
    #: The path's stamp when the write was worked out.
    stamp: str
    #: The content is the present one with the lost work merged in.
    merged: bool = False
    #: Where what has the name now is moved to, since it cannot be copied.
    aside: str = ""


def merge(present: bytes, base: bytes, other: bytes) -> bytes:
    """Apply to `present` the changes from `base` to `other`. Raises `Conflict`."""
    if not all(map(is_text, (present, base, other))):
        raise Conflict
    with tempfile.TemporaryDirectory() as folder:
        sides = {"present": present, "base": base, "other": other}
        for name, content in sides.items():
            with open(os.path.join(folder, name), "wb") as stream:
                stream.write(content)
        if (merged := git(folder, "merge-file", "-p", *sides)) is None:
            if git(folder, "--version") is None:
                raise Misuse("merging needs git, which is not on the PATH")
            raise Conflict
    return merged


def is_same(first: Content, second: Content) -> bool:
    """Whether two files are the same to git: in their bytes, their type and whether they can be run."""
    if first is None or second is None:
        return first is second
    is_same_kind = (stat.S_IFMT(first[1]), first[1] & 0o100) == (stat.S_IFMT(second[1]), second[1] & 0o100)
    return is_same_kind and first[0] == second[0]


def changed_meanwhile(path: str) -> StateChanged:
    """The error for a path that has changed while the person decided."""
    return StateChanged([], f"{visible(path)} has changed since it was compared, and was left alone; try again")


def require_unchanged(write: Write) -> None:
    """Raise that error if the path is no longer as it was when the write was worked out."""
    if stamp(write.path, follow=False) != write.stamp:
        raise changed_meanwhile(write.path)


def apply(write: Write) -> None:
    """Carry a write out. If the path has changed, it raises `StateChanged` and leaves it alone."""
    path = write.path
    present = content_of(path)
    require_unchanged(write)
    if write.aside:
        if os.path.lexists(write.aside):
            raise Misuse(f"{path} cannot be moved aside, as {write.aside} exists")
        os.rename(path, write.aside)
        present = None
    elif os.path.isdir(path) and not os.path.islink(path):
        os.rmdir(path)  # the files that were in it have been taken back
    if os.path.islink(path) or (present is not None and stat.S_ISLNK(write.mode)):
        os.unlink(path)  # a write would go through the link, to another file
        present = None
    if write.content is not None and stat.S_ISLNK(write.mode):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        os.symlink(os.fsdecode(write.content), path)
    elif write.content is not None and write.content.startswith(sqlite_files.MAGIC):
        _write_database(write, write.content, present)
    else:
        _write_file(write, present)


def _write_database(write: Write, content: bytes, present: bytes | None) -> None:
    sides = [side for side in (write.path + suffix for suffix in sqlite_files.SIDE_FILES) if os.path.lexists(side)]
    if present is not None and present.startswith(sqlite_files.MAGIC) and sides:
        sqlite_files.write_into(write.path, content, Copies().folder)
        return
    for side in sides:  # SQLite would apply another database's journal to this one
        os.rename(side, f"{side}.replaced-{os.urandom(4).hex()}")
    _write_file(write, present, in_place=True)  # a program may have it open


def _write_file(write: Write, present: bytes | None, *, in_place: bool = False) -> None:
    """Write through a file handle, which does not destroy a save that comes at the last moment."""
    if write.content is None and present is None:
        return
    guard, file, mode = Guard(), File(write.path), stat.S_IMODE(write.mode) & 0o777
    ticket = guard.check(file)
    if content_of(write.path) != present:
        raise changed_meanwhile(write.path)
    if present is not None and not os.access(write.path, os.W_OK):
        os.chmod(write.path, 0o600)
    with guard.use(ticket) as held:
        if write.content is None:
            held[file].unlink()
        elif write.content != present:
            in_place = present is not None and (in_place or os.stat(write.path).st_nlink > 1)
            held[file].write_bytes(write.content, mode=mode, in_place=in_place)
    if write.content is not None:
        os.chmod(write.path, mode)


def remove_empty_folders(path: str, top: str) -> None:
    """Remove the folders that a deleted file was the last thing in, up to its project."""
    with contextlib.suppress(OSError):
        while top and (path := os.path.dirname(path)).startswith(top + os.sep) and path != os.getcwd():
            os.rmdir(path)
