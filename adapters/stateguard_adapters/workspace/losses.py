"""The record of the versions that calls took off their paths: one file for each call, in `displaced/losses`."""

from __future__ import annotations

import contextlib
import json
import os
import re
import time
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from stateguard.adapter import digest, home, require_version
from stateguard_adapters.workspace import copies
from stateguard_adapters.workspace.copies import Copies, write_whole

VERSION = 1
SECONDS = 30 * 86400
_MOST_RECORDS = 1000
_LONGEST_COMMAND = 200
_FIELDS = ("path", "digest", "mode", "base", "reason")

#: `lost`: someone else's unseen work, which was reported. `displaced`: the same, taken off its path by a file handle.
#: `replaced`: what `restore` wrote over. `changed`: any other version that was kept before a call changed it.
Kind = Literal["lost", "displaced", "replaced", "changed"]


class Former(NamedTuple):
    """A version that a path once had."""

    path: str
    digest: str | None
    mode: int
    #: The digest of the version that the lost work started from.
    base: str | None = None
    #: Why no copy was made.
    reason: str = ""
    kind: Kind = "lost"
    id: str = ""
    time: float = 0.0
    tool: str = ""
    call: str = ""
    scope: str = ""
    command: str = ""
    #: Where the copy is, while there is one.
    copy: str | None = None


def held() -> Copies:
    """The copies of what was lost or replaced. Those that are made before each call never push one of these out."""
    return Copies("lost")


def record(kind: Kind, versions: Sequence[Former], **call: str) -> Iterator[Former]:
    """Store what one call took away, and return it as it will be listed. Raises `OSError`."""
    kept, lost = Copies(), held()
    for version in versions if kind != "changed" else ():
        for wanted in filter(None, (version.digest, version.base)):
            if kept.has(wanted):
                lost.take(wanted, kept)
    name = f"{time.time_ns()}-{os.urandom(4).hex()}-{kind}.json"
    files = [{field: getattr(version, field) for field in _FIELDS} for version in versions]
    data = {"version": VERSION, **call, "command": call.get("command", "")[:_LONGEST_COMMAND], "files": files}
    write_whole(home("displaced", "losses", name), json.dumps(data).encode())
    if kind != "changed":
        lost.trim(SECONDS)
    _trim(kind)
    return _formers(name, data)


def recorded() -> list[Former]:
    """Every version on record, oldest first. A damaged record is skipped, and a newer one raises `Misuse`."""
    found: list[Former] = []
    for name in _names():
        path = home("displaced", "losses", name)
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError), open(path, "rb") as stream:
            data = json.load(stream)
            if data["version"] > VERSION:
                require_version(data, VERSION, path)
            found += list(_formers(name, data)) if not _is_expired(name) else []
    return found


def delete_all() -> int:
    """Delete the copies and their records, and return how many copies there were. Displaced versions stay."""
    deleted = set()
    for folder in (Copies().folder, held().folder, home("displaced", "losses")):
        for name in os.listdir(folder) if os.path.isdir(folder) else ():
            with contextlib.suppress(FileNotFoundError):
                os.unlink(os.path.join(folder, name))
                deleted.add(name)
    return sum(_digest("sha256:" + name) is not None for name in deleted)


def short_id(*parts: str) -> str:
    """What a person types to choose a version."""
    return digest("\0".join(parts).encode(errors="backslashreplace"))[-10:]


def _formers(name: str, data: Any) -> Iterator[Former]:
    call: dict[str, Any] = {field: str(data.get(field, "")) for field in ("tool", "call", "scope", "command")}
    kind: Any = name.removesuffix(".json").rpartition("-")[2]
    folders = (held(), Copies())
    for file in data["files"]:
        path, content, base = os.path.abspath(file["path"]), _digest(file["digest"]), _digest(file["base"])
        copy = next((folder.path(content) for folder in folders if content and folder.has(content)), None)
        about = (str(file["reason"]), kind, short_id(name, path), int(name[:19]) / 1e9)
        yield Former(path, content, int(file["mode"]), base, *about, **call, copy=copy)


def _digest(value: object) -> str | None:
    return value if isinstance(value, str) and re.fullmatch(r"sha256:[0-9a-f]{64}", value) else None


def _names() -> list[str]:
    try:
        names = os.listdir(home("displaced", "losses"))
    except OSError:
        return []
    return sorted(name for name in names if name.endswith(".json") and name[:19].isdecimal())


def _is_expired(name: str) -> bool:
    return time.time() - int(name[:19]) / 1e9 > (copies.SECONDS if name.endswith("-changed.json") else SECONDS)


def _trim(kind: Kind) -> None:
    names = _names()
    surplus = set([name for name in names if name.endswith(f"-{kind}.json")][:-_MOST_RECORDS])
    for name in names:
        if name in surplus or _is_expired(name):
            with contextlib.suppress(OSError):
                os.unlink(home("displaced", "losses", name))
