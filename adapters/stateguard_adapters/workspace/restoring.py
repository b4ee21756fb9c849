"""Find a former version of a file, and put it back. Whatever that replaces is kept first."""

from __future__ import annotations

import contextlib
import os
import stat
import subprocess
import tempfile
from collections.abc import Sequence
from typing import NamedTuple

from stateguard import Guard, Misuse, StateChanged
from stateguard.adapter import digest, visible
from stateguard_adapters.fs import File, displaced_versions
from stateguard_adapters.workspace import losses
from stateguard_adapters.workspace.copies import Copies, content_of
from stateguard_adapters.workspace.inventory import signature
from stateguard_adapters.workspace.likeness import is_text
from stateguard_adapters.workspace.losses import Former

REPORTED = ("lost", "displaced")


class Conflict(Exception):
    """The lost work and the present file change the same lines."""


class Restoration(NamedTuple):
    """What is about to be written, and over what."""

    version: Former
    content: bytes
    #: The present content. None if the path is free, or holds a folder or something else that cannot be copied.
    present: bytes | None
    signature: str
    merged: bool

    @property
    def aside(self) -> str | None:
        """Where what has the name now is moved to, if it cannot be copied."""
        return f"{self.version.path}.replaced-{self.version.id}" if self.signature and self.present is None else None

    @property
    def is_needless(self) -> bool:
        """Whether the path holds this already."""
        if self.present != self.content:
            return False
        mode = int(self.signature.split()[0])
        return self.merged or (stat.S_IFMT(mode), mode & 0o100) == (
            stat.S_IFMT(self.version.mode),
            self.version.mode & 0o100,
        )


def former_versions() -> list[Former]:
    """What calls destroyed or changed, what file handles displaced and what `restore` replaced, oldest first."""
    found = losses.recorded()
    for path, kept, time in displaced_versions():
        with contextlib.suppress(OSError):
            name = losses.short_id(os.path.basename(kept))
            found.append(Former(path, None, os.lstat(kept).st_mode, None, "", "displaced", name, time, copy=kept))
    return sorted(found, key=lambda version: version.time)


def choose(versions: Sequence[Former], name: str) -> list[Former]:
    """For an id, that version. For a file, its latest reported loss, and for a folder that of each file in it."""
    if by_id := [version for version in versions if version.id == name]:
        return by_id
    given = os.path.abspath(name)
    beside = os.path.join(os.path.realpath(os.path.dirname(given)), os.path.basename(given))
    for kinds in (REPORTED, ("changed",)):
        for path in (given, beside, os.path.realpath(given)):
            if exact := [version for version in versions if version.path == path and version.kind in kinds]:
                return exact[-1:]
    folder = os.path.join(os.path.realpath(given), "")
    if inside := {v.path: v for v in versions if v.path.startswith(folder) and v.kind in REPORTED}:
        return list(inside.values())
    raise Misuse(f"no lost version of {name} is on record; `stateguard restore --list --all` shows what there is")


def prepare(version: Former, *, merge: bool) -> Restoration:
    """Work out what to write, and touch nothing. Raises `Misuse`, or `Conflict`."""
    path = version.path
    if version.copy is None:
        raise Misuse(f"there is no copy of {path}: {version.reason or 'it has expired, or was deleted'}")
    content = content_of(version.copy)
    if content is None or (version.digest and digest(content) != version.digest):
        raise Misuse(f"the copy of {path} is damaged, too large or cannot be read: {version.copy}")
    before, present = signature(path), content_of(path)
    merge &= present is not None and present != content
    if merge:
        assert present is not None
        if os.path.islink(path) or stat.S_ISLNK(version.mode) or not (is_text(content) and is_text(present)):
            raise Misuse(f"{path} is not text, so it cannot be merged; restore it without --merge")
        base = losses.held().read(version.base) or Copies().read(version.base) or b""
        content = _merged(present, base, content)
    return Restoration(version, content, present, before, merge)


def apply(restoration: Restoration) -> Former | None:
    """Write it, and return the version that it replaced. Raises `StateChanged` if that is not the one shown."""
    version, present, replaced = restoration.version, restoration.present, None
    path = version.path
    if signature(path) != restoration.signature:
        raise StateChanged([], f"{path} has changed since it was compared, and was left alone; try again")
    if aside := restoration.aside:
        if os.path.lexists(aside):
            raise Misuse(f"{path} cannot be moved aside, as {aside} exists")
        os.rename(path, aside)
    if present is not None:
        losses.held().add(digest(present), present)
        former = Former(path, digest(present), int(restoration.signature.split()[0]))
        (replaced,) = losses.record("replaced", [former], tool="restore")
    if os.path.islink(path) or (present is not None and stat.S_ISLNK(version.mode)):
        os.unlink(path)  # a write would go through the link, to another file
        present = None
    if stat.S_ISLNK(version.mode):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        os.symlink(os.fsdecode(restoration.content), path)
    else:
        _write(File(path), present, restoration.content, stat.S_IMODE(version.mode) & 0o777)
        if not restoration.merged:
            os.chmod(path, stat.S_IMODE(version.mode) & 0o777)
    return replaced


def _write(file: File, present: bytes | None, content: bytes, mode: int) -> None:
    guard = Guard()
    ticket = guard.check(file)
    if content_of(file.path) != present:
        raise StateChanged([], f"{visible(file.path)} has changed since it was compared, and was left alone; try again")
    with guard.use(ticket) as held:
        held[file].write_bytes(content, mode=mode, in_place=present is not None and os.stat(file.path).st_nlink > 1)


def _merged(present: bytes, base: bytes, lost: bytes) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        sides = {"present": present, "base": base, "lost": lost}
        for name, content in sides.items():
            with open(os.path.join(folder, name), "wb") as stream:
                stream.write(content)
        try:
            done = subprocess.run(["git", "merge-file", "-p", *sides], cwd=folder, capture_output=True)
        except FileNotFoundError:
            raise Misuse("--merge needs git, which is not on the PATH") from None
    if not 0 <= done.returncode < 128:
        raise Misuse(f"git could not merge: {done.stderr.decode(errors='replace').strip()}")
    if done.returncode:
        raise Conflict
    return done.stdout
