"""Resolve a path one descriptor at a time, so that nothing can redirect what is done there afterwards."""

from __future__ import annotations

import contextlib
import errno
import os
import stat

from stateguard import Misuse, Unverifiable, limits
from stateguard.adapter import quoted, visible
from stateguard_adapters.fs.system import linux

StrPath = str | os.PathLike[str]

BY_DESCRIPTOR = os.open in os.supports_dir_fd
#: Added to every open: follow no link, wait for no FIFO, adopt no terminal, translate no line ending.
CAREFULLY = sum(getattr(os, flag, 0) for flag in ("O_NOFOLLOW", "O_NONBLOCK", "O_NOCTTY", "O_BINARY"))
#: What a call fails with when the entry is no longer of the type that it had a moment ago.
SWAPPED = frozenset([errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EMLINK, errno.EINVAL, errno.ENXIO])


def absolute(path: StrPath, start: str | None = None) -> str:
    """The path as named, made absolute. An inner `..` stays: after a symlink it cannot be folded away."""
    if not isinstance(path, str | bytes | os.PathLike):
        raise Misuse(f"expected a path, not {type(path).__name__}")
    text = os.fsdecode(path)
    if os.sep != "/":
        return os.path.abspath(os.path.join(start or "", text))
    parts = _parts(text)
    if not text.startswith("/"):
        base = _parts(start or os.getcwd())
        while not start and parts[:1] == [".."]:  # the working folder's own path holds no symlink
            parts, base = parts[1:], base[:-1]
        parts = base + parts
    return "/" + "/".join(parts)


def _parts(path: str) -> list[str]:
    return [part for part in path.split("/") if part not in ("", ".")]


def file_uri(path: str) -> str:
    return "file://" + quoted(path)


def unquoted(text: str) -> str:
    if "%" not in text:
        return text
    from urllib.parse import unquote

    return unquote(text, errors="surrogateescape")


def real_uri(path: str) -> str:
    """The URI that all aliases of a path share. A path that cannot be resolved stands for itself."""
    try:
        return file_uri(os.path.realpath(path))
    except (OSError, ValueError):
        return file_uri(path)


def beneath(path: str, folder: str) -> str | None:
    """The rest of a path after a folder, with forward slashes; None if it lies elsewhere."""
    prefix = os.path.join(folder, "")
    if path.startswith(prefix):
        return path[len(prefix) :].replace(os.sep, "/")
    return "" if path == folder else None


class Folder:
    """An open folder. Where the system cannot open one, `fd` is None and its path is used."""

    __slots__ = ("fd", "path")

    def __init__(self, fd: int | None, path: str) -> None:
        self.fd = fd
        self.path = path

    def at(self, name: str) -> str:
        """The path argument that goes with `dir_fd=self.fd`."""
        return name if self.fd is not None else os.path.join(self.path, name)

    def status(self, name: str) -> os.stat_result | None:
        """The status of an entry itself, not of what it links to; None if there is no such entry."""
        try:
            return os.stat(self.at(name), dir_fd=self.fd, follow_symlinks=False)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def has(self, name: str, inode: os.stat_result) -> bool:
        """Whether a name leads to this very inode."""
        status = self.status(name)
        return status is not None and os.path.samestat(status, inode)

    def open(self, name: str, flags: int = os.O_RDONLY, mode: int = 0o600) -> int:
        return os.open(self.at(name), flags | CAREFULLY, mode, dir_fd=self.fd)

    def link_text(self, name: str) -> str:
        return os.readlink(self.at(name), dir_fd=self.fd)

    def unlink(self, name: str) -> None:
        os.unlink(self.at(name), dir_fd=self.fd)

    def child(self, name: str, *, listable: bool = False) -> Folder:
        """Open a folder inside this one, never through a symlink."""
        path = self.path if name == "." else self.path.rstrip(os.sep) + os.sep + name
        if not BY_DESCRIPTOR:
            return Folder(None, path)
        access = os.O_PATH if not listable and linux() else os.O_RDONLY
        try:
            return Folder(self.open(name, access | os.O_DIRECTORY), path)
        except PermissionError:
            if listable or linux():
                raise
            return Folder(None, path)  # one may pass through a folder that one may not read

    def sync(self) -> None:
        """Make a rename durable, where the file system and the folder's mode allow it."""
        with contextlib.suppress(OSError), self.child(".", listable=True) as opened:
            if opened.fd is not None:
                os.fsync(opened.fd)

    def close(self) -> None:
        if self.fd is not None:
            os.close(self.fd)

    def __enter__(self) -> Folder:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Place:
    """Where a path leads: an entry, existing or not, of an open folder."""

    def __init__(self, folder: Folder, rest: list[str], route: list[tuple[str, str | None]]) -> None:
        self.folder = folder
        #: The folders that do not exist between `folder` and `name`.
        self.missing = rest[:-1]
        self.name = rest[-1] if rest else "."
        #: The real path.
        self.path = os.path.join(folder.path, *rest)
        #: The real path of each folder and symlink on the way, the latter with its text.
        self.route = route

    def make_folders(self) -> None:
        while self.missing:
            name = self.missing.pop(0)
            with contextlib.suppress(FileExistsError):
                os.mkdir(self.folder.at(name), dir_fd=self.folder.fd)
            parent, self.folder = self.folder, self.folder.child(name)
            with parent:
                parent.sync()

    def __enter__(self) -> Place:
        return self

    def __exit__(self, *_: object) -> None:
        self.folder.close()


def resolve(path: str, root: str | None = None, *, follow: bool = True) -> Place:
    """Find an absolute path, and refuse it if it leads out of `root`. `follow` concerns its last part."""
    if root is None:
        return _walk(path, follow)
    with _walk(root, True) as top:
        place = _walk(path, follow)
    if beneath(place.path, top.path) is None:
        place.folder.close()
        message = f"{path} leads to {place.path}, outside the root {root}"
        raise Unverifiable(visible(message), uri=file_uri(path), code="outside_root")
    return place


def _walk(path: str, follow: bool) -> Place:
    if not BY_DESCRIPTOR:
        return _by_name(path, follow)
    with contextlib.closing(_Walk(path, follow)) as walk:
        while walk.pending:
            walk.step()
        return Place(walk.folders.pop(), walk.rest, walk.route)


class _Walk:
    """A path that is being resolved, one name at a time."""

    def __init__(self, path: str, follow: bool) -> None:
        self._path = path
        self._follow = follow
        self._detours = 0
        #: The names that are still to come, last first.
        self.pending = _parts(path)[::-1]
        #: The open folders from the top down, and the names after them that are no folders.
        self.folders = [Folder(None, "/").child(".")]
        self.rest: list[str] = []
        self.route: list[tuple[str, str | None]] = []

    def step(self) -> None:
        name = self.pending.pop()
        if name != ".." and self.rest:
            self.rest.append(name)
        elif name != "..":
            self._enter(name)
        elif self.rest:
            self.rest.pop()
        elif len(self.folders) > 1:
            self.folders.pop().close()
        if self._detours > limits.SYMLINKS:
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), self._path)

    def _enter(self, name: str) -> None:
        folder = self.folders[-1]
        status = folder.status(name)
        try:
            if status and stat.S_ISLNK(status.st_mode) and (self.pending or self._follow):
                self._take_link(os.path.join(folder.path, name), folder.link_text(name))
            elif status and stat.S_ISDIR(status.st_mode) and self.pending:
                self.folders.append(folder.child(name))
                self.route.append((self.folders[-1].path, None))
            else:
                self.rest.append(name)
        except OSError as error:
            if error.errno not in SWAPPED:
                raise
            self.pending.append(name)
            self._detours += 1

    def _take_link(self, path: str, text: str) -> None:
        self.route.append((path, text))
        self.pending += _parts(text)[::-1]
        self._detours += 1
        while text.startswith("/") and len(self.folders) > 1:
            self.folders.pop().close()

    def close(self) -> None:
        for folder in self.folders:
            folder.close()


def _by_name(path: str, follow: bool) -> Place:
    parent, name = os.path.split(os.path.realpath(path) if follow else path)
    parent, rest = os.path.realpath(parent), [name] if name else []
    while not os.path.isdir(parent) and os.path.basename(parent):
        parent, name = os.path.split(parent)
        rest.insert(0, name)
    return Place(Folder(None, parent), rest, [])
