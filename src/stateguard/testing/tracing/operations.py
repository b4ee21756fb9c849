"""Operations: which functions make them, and which paths a call names."""

from __future__ import annotations

import contextlib
import io
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from stateguard.testing.tracing.source import Source

Kind = Literal[
    "stat",
    "open",
    "read",
    "write",
    "list",
    "create",
    "remove",
    "rename",
    "chmod",
    "lock",
    "launch",
    "sql",
    "call",
    "any",
]
KINDS: tuple[Kind, ...] = get_args(Kind)

_OS_FUNCTIONS: dict[Kind, str] = {
    "stat": "stat lstat fstat access readlink getxattr listxattr",
    "open": "open",
    "read": "read pread readv preadv",
    "write": "write pwrite writev pwritev truncate ftruncate sendfile",
    "list": "listdir scandir",
    "create": "mkdir mkfifo link symlink",
    "remove": "remove unlink rmdir",
    "rename": "rename replace",
    "chmod": "chmod fchmod chown fchown lchown utime setxattr removexattr",
}
FILE_METHODS: dict[str, Kind] = {
    **dict.fromkeys(("read", "read1", "readall", "readinto", "readline", "readlines"), "read"),
    **dict.fromkeys(("write", "writelines", "truncate"), "write"),
}
_UNKNOWN_SOURCE = Source()
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC


@dataclass(frozen=True, slots=True)
class Operation:
    """One look at, or change to, the file system, a SQLite database or a scripted server."""

    kind: Kind
    #: Absolute. Empty for a launch, and where the call's arguments could not be seen.
    paths: tuple[str, ...]
    source: Source = _UNKNOWN_SOURCE
    #: Whether it opens its last path for writing, or puts another file there.
    writes: bool = False
    command: str = ""
    #: The `sqlite3.Connection` of a statement. It is dropped before the operation is recorded.
    connection: Any = field(default=None, repr=False)

    def is_a(self, kind: Kind, path: str | None = None) -> bool:
        if kind == "write" and self.writes:
            return path in (None, self.paths[-1])
        return (kind == self.kind or (kind == "any" and self.kind != "sql")) and (path is None or path in self.paths)

    def describe(self, folder: str) -> str:
        names = " to ".join(os.path.relpath(path, folder) if within(path, folder) else path for path in self.paths)
        if self.kind in ("sql", "call"):
            return f"{self.command} on {names}" if self.kind == "sql" else f"call {self.command}"
        purpose = " for writing" if self.writes and self.kind == "open" else ""
        return f"{self.kind} {names or self.command}".rstrip() + purpose


def file_functions() -> dict[Any, Kind]:
    """The built-in functions that touch files, from the modules that nobody mocks."""
    native = sys.modules[os.name]
    found: dict[Any, Kind] = {sys.modules["_io"].open: "open"}
    for kind, names in _OS_FUNCTIONS.items():
        found |= {getattr(native, name): kind for name in names.split() if hasattr(native, name)}
    if sys.platform != "win32":
        import fcntl

        found |= dict.fromkeys((fcntl.flock, fcntl.lockf, fcntl.fcntl), "lock")
    return found


def of_function(name: str, kind: Kind, args: Sequence[Any], options: Mapping[str, Any]) -> Operation:
    def argument(index: int, *names: str) -> Any:
        return args[index] if index < len(args) else next((options[n] for n in names if n in options), None)

    if name in ("rename", "replace", "link"):
        source = locate(argument(0, "src"), options.get("src_dir_fd"))
        return Operation(kind, (source, locate(argument(1, "dst"), options.get("dst_dir_fd"))), writes=True)
    target = argument(1, "dst") if name == "symlink" else argument(0, "path", "file", "fd", "out_fd")
    paths = (locate(target, options.get("dir_fd")),)
    if kind != "open":
        return Operation(kind, paths)
    mode = argument(1, "flags", "mode") or 0
    return Operation(kind, paths, writes=bool(set(mode) & set("wax+") if isinstance(mode, str) else mode & _WRITING))


def _launch(command: Any) -> Operation:
    words = command if isinstance(command, list | tuple) else [command]
    return Operation("launch", (), command=" ".join(map(os.fsdecode, words)))


def _folder(descriptor: int) -> int | None:
    return None if descriptor < 0 else descriptor


# Audit events cover what no replaced function can: launches, `io.FileIO`, and calls made from C.
AUDIT_EVENTS: dict[str, Any] = {
    "open": lambda path, _, flags: Operation("open", (locate(path),), writes=bool(flags & _WRITING)),
    "os.listdir": lambda path: Operation("list", (locate(path),)),
    "os.scandir": lambda path: Operation("list", (locate(path),)),
    "os.remove": lambda path, at: Operation("remove", (locate(path, _folder(at)),)),
    "os.rename": lambda old, new, a, b: Operation(
        "rename", (locate(old, _folder(a)), locate(new, _folder(b))), writes=True
    ),
    "sqlite3.connect": lambda path: Operation("open", (locate(path),)),
    "subprocess.Popen": lambda _, command, *rest: _launch(command),
    "os.posix_spawn": lambda _, command, *rest: _launch(command),
    "os.system": _launch,
}


def locate(target: Any, dir_fd: int | None = None) -> str:
    """The absolute path of a name, descriptor or file object. A link in the last place is not followed."""
    if isinstance(target, io.IOBase):
        name = getattr(target, "name", None)
        return locate(target.fileno()) or (locate(name) if isinstance(name, str) else "")
    if isinstance(target, int):
        return _descriptor_path(target)
    path = os.fsdecode("." if target is None else target)
    if dir_fd is not None and os.sep not in path:  # the kernel has resolved the folder already
        return os.path.normpath(os.path.join(_descriptor_path(dir_fd), path))
    if dir_fd is not None:
        path = os.path.join(_descriptor_path(dir_fd), path)
    parent, name = os.path.split(path.rstrip(os.sep) or path)
    if parent in ("/proc/self/fd", "/dev/fd") and name.isdecimal():
        return _descriptor_path(int(name))
    return os.path.normpath(os.path.join(os.path.realpath(parent), name))


def _descriptor_path(descriptor: int) -> str:
    with contextlib.suppress(OSError):
        if sys.platform == "darwin":
            import fcntl

            return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
        return os.readlink(f"/proc/self/fd/{descriptor}").removesuffix(" (deleted)")
    return ""


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(os.path.join(folder, ""))
