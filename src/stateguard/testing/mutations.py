"""Ready changes. Each function only describes one; it is made when it is injected, or called."""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from stateguard.core.errors import Misuse

StrPath = str | os.PathLike[str]


@dataclass(frozen=True, slots=True)
class Mutation:
    """A change to one path."""

    name: str
    path: Path
    make: Callable[[Path], object] = field(repr=False)

    def __call__(self) -> None:
        self.make(self.path)


def rewrite(path: StrPath, data: str | bytes) -> Mutation:
    """Write over the file in place, or create it."""
    content = _encoded(data)
    return Mutation("rewrite", Path(path).absolute(), lambda file: file.write_bytes(content))


def rewrite_same_size(path: StrPath, data: str | bytes | None = None) -> Mutation:
    """Change the content, and keep the size, inode and modification time. By default one bit is flipped."""
    content = None if data is None else _encoded(data)

    def make(file: Path) -> None:
        with file.open("r+b") as stream:
            status, old = os.fstat(stream.fileno()), stream.read()
            new = bytes([old[0] ^ 1]) + old[1:] if content is None and old else content
            if not new or len(new) != len(old):
                raise Misuse(f"{file} has {len(old)} bytes, so it cannot be given other content of {len(new or b'')}")
            stream.seek(0)
            stream.write(new)
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))

    return Mutation("rewrite_same_size", Path(path).absolute(), make)


def save_by_rename(path: StrPath, data: str | bytes) -> Mutation:
    """Save as most editors do: write a new file, and rename it over the old."""
    content = _encoded(data)

    def make(file: Path) -> None:
        saved = _beside(file, "saving")
        saved.write_bytes(content)
        if file.exists():
            shutil.copymode(file, saved)
        saved.replace(file)

    return Mutation("save_by_rename", Path(path).absolute(), make)


def delete(path: StrPath) -> Mutation:
    """Remove the file, link or empty folder."""
    return Mutation("delete", Path(path).absolute(), _delete)


def recreate(path: StrPath, data: str | bytes | None = None) -> Mutation:
    """Delete the file and create it again, with the same mode and by default the same content."""
    content = None if data is None else _encoded(data)

    def make(file: Path) -> None:
        mode, old = stat.S_IMODE(file.stat().st_mode), file.read_bytes()
        file.unlink()
        file.write_bytes(old if content is None else content)
        file.chmod(mode)

    return Mutation("recreate", Path(path).absolute(), make)


def swap_symlink(path: StrPath, target: StrPath) -> Mutation:
    """Put a symlink to `target` in the place of the file or link, in one step."""

    def make(file: Path) -> None:
        link = _beside(file, "link")
        link.symlink_to(target)
        link.replace(file)

    return Mutation("swap_symlink", Path(path).absolute(), make)


def swap_parent(path: StrPath, target: StrPath) -> Mutation:
    """Rename the file's folder to `.NAME.moved`, and put a symlink to the folder `target` in its place."""

    def make(file: Path) -> None:
        file.parent.rename(_beside(file.parent, "moved"))
        file.parent.symlink_to(target, target_is_directory=True)

    return Mutation("swap_parent", Path(path).absolute(), make)


def change_and_revert(path: StrPath, data: str | bytes = b"changed for a moment\n") -> Mutation:
    """Rewrite the file, then put back its content and modification time."""
    content = _encoded(data)

    def make(file: Path) -> None:
        with file.open("r+b", buffering=0) as stream:
            status, old = os.fstat(stream.fileno()), stream.readall()
            for version in (content, old):
                stream.seek(0)
                stream.write(version)
                stream.truncate()
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))

    return Mutation("change_and_revert", Path(path).absolute(), make)


def _delete(path: Path) -> None:
    (path.rmdir if stat.S_ISDIR(path.lstat().st_mode) else path.unlink)()


def _beside(path: Path, purpose: str) -> Path:
    return path.with_name(f".{path.name}.{purpose}")


def _encoded(data: str | bytes) -> bytes:
    if not isinstance(data, str | bytes):
        raise Misuse(f"a file's content is str or bytes, not {type(data).__name__}")
    return data.encode() if isinstance(data, str) else data
