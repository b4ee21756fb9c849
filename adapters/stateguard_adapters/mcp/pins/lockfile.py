"""`stateguard.lock`: sorted, indented JSON that holds the approved definitions, for review in git."""

from __future__ import annotations

import contextlib
import json
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from stateguard import Misuse, StateChanged, Unverifiable
from stateguard.adapter import (
    decode_text,
    digest,
    home,
    lock_file,
    make_private_folder,
    open_private,
    parse_json,
    project_file,
    read_text,
    require_version,
    suggestion,
    visible,
)
from stateguard_adapters.fs import File
from stateguard_adapters.fs.stamps import stamp_of
from stateguard_adapters.mcp.pins.pinned import Pins
from stateguard_adapters.mcp.wire.messages import Json

VERSION = 1
FILE_NAME = "stateguard.lock"
_WAIT_SECONDS = 30
_TRIES_WHILE_OPEN = 40

# A tuple stands for an object with any keys, a list for an array, and a dict for an object with only those keys.
_DEFINITIONS = (dict,)
_LAUNCH = {"command": [str], "url": str, "script": str, "folder": str}
_RECORD = {
    "server": {"launch": _LAUNCH, "info": dict, "instructions": dict},
    "tools": _DEFINITIONS,
    "prompts": _DEFINITIONS,
    "templates": _DEFINITIONS,
    "variants": ([dict],),
    "clients": [str],
}
_SHAPE = {"version": int, "servers": (_RECORD,)}
_TYPE_NAMES = {dict: "an object", list: "an array", str: "a string", int: "a whole number"}


def check_name(name: str) -> str:
    """A server's name goes into URIs, store keys and commands that people paste, so it is kept plain."""
    if not re.fullmatch(r"\w[\w.@-]{0,99}", name):
        raise Misuse(f"'{visible(name)}' cannot name a server: use up to 100 letters, digits and . _ - @")
    return name


class Lockfile:
    """A lockfile. The default is the one in the working folder if there is one, or else the state folder's."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.path = os.path.abspath(path) if path else project_file(FILE_NAME)
        self._source = f"lockfile {self.path}"
        self._loaded: tuple[object, dict[str, Pins]] = ((), {})

    def servers(self) -> dict[str, Pins]:
        """The pins as they are now. While the file stays the same this costs one `stat`, and gives one object."""
        try:
            stamp = stamp_of(os.stat(self.path))
        except OSError as error:
            if not isinstance(error, FileNotFoundError) or os.path.islink(self.path):
                raise Misuse(f"{self._source}: {error.strerror}") from None
            stamp = ""
        loaded = self._loaded
        if stamp != loaded[0]:
            records = self._parse(read_text(self.path, "lockfile")) if stamp else {}
            loaded = self._loaded = (stamp, {name: Pins(record) for name, record in records.items()})
        return loaded[1]

    def pins(self, name: str) -> Pins:
        """The pins of a server that must have some."""
        if not (pins := self.servers().get(name)):
            hint = suggestion(name, self.servers())
            raise Misuse(f"{self._source}: no server named '{visible(name)}' is pinned{hint}")
        return pins

    def update(self, name: str, change: Callable[[Pins], object]) -> None:
        """Change one server's pins as they are now, whoever else is writing. Empty pins are removed."""
        if self.path.startswith(home("")):
            make_private_folder(os.path.dirname(self.path))
        deadline = time.monotonic() + _WAIT_SECONDS
        try:
            with _one_writer(os.path.dirname(os.path.realpath(self.path))):
                while not self._swap_when_closed(name, change):
                    if time.monotonic() > deadline:
                        raise Unverifiable(f"{self._source} keeps changing; nothing was pinned", code="busy")
        except OSError as error:
            raise Unverifiable(f"cannot write the {self._source}: {error.strerror or error}") from error
        finally:
            self._loaded = ((), {})

    def _swap_when_closed(self, name: str, change: Callable[[Pins], object]) -> bool:
        """Windows denies the rename while any program has the file open, if only to look at its time."""
        for _ in range(_TRIES_WHILE_OPEN if sys.platform == "win32" else 0):
            try:
                return self._swap(name, change)
            except PermissionError:
                time.sleep(0.05)
        return self._swap(name, change)

    def _swap(self, name: str, change: Callable[[Pins], object]) -> bool:
        """Try the change once. It fails if a writer that takes no lock, such as git or an editor, got in between."""
        from stateguard import Guard

        guard, file = Guard(audit=lambda _: None), File(self.path)
        try:
            with guard.use(guard.check(file)) as held:
                handle = held[file]
                records = self._parse(decode_text(handle.read_bytes(), self._source)) if handle.exists else {}
                before = _text(records)
                change(Pins(records.setdefault(name, {})))
                if (after := _text({name: record for name, record in records.items() if record})) != before:
                    handle.write_bytes(after)
        except StateChanged:
            return False
        return True

    def _parse(self, text: str) -> dict[str, Json]:
        data = parse_json(text, self._source)
        require_version(data, VERSION, self._source)
        for fault in _faults(data, _SHAPE, "the top level") if "servers" in data else ["'servers' is missing"]:
            raise Misuse(f"{self._source}: {visible(fault)}")
        servers: dict[str, Json] = data["servers"]
        for name, record in servers.items():
            if "launch" not in record.get("server", {}):
                raise Misuse(f"{self._source}: the server '{visible(name)}' has no launch pin")
        return servers


def _faults(value: Any, shape: Any, place: str) -> Iterator[str]:
    """Where a value departs from a shape. Importing pydantic for this would double the proxy's start-up."""
    wanted: Any = shape if isinstance(shape, type) else list if isinstance(shape, list) else dict
    if not isinstance(value, wanted):
        yield f"{place} must be {_TYPE_NAMES[wanted]}"
    elif isinstance(shape, list):
        for item in value:
            yield from _faults(item, shape[0], f"each item of {place}")
    elif not isinstance(shape, type):
        for key, item in value.items():
            if isinstance(shape, dict) and key not in shape:
                yield f"unknown key '{key}' in {place}{suggestion(key, shape)}"
            else:
                yield from _faults(item, shape[key if isinstance(shape, dict) else 0], f"'{key}'")


def _text(records: dict[str, Json]) -> bytes:
    """The file's bytes. Any language stays readable, but invisible characters are escaped for a review to see."""
    text = json.dumps({"servers": records, "version": VERSION}, indent=2, sort_keys=True, ensure_ascii=False)
    shown = re.sub(r"[^\n -~]", lambda c: c[0] if visible(c[0]) == c[0] else json.dumps(c[0])[1:-1], text)
    return shown.encode() + b"\n"


@contextlib.contextmanager
def _one_writer(folder: str) -> Iterator[None]:
    """Lock the folder: the file itself is replaced, and proxies that share it need not share a store."""
    if sys.platform == "win32":  # it locks no folders, so a file elsewhere stands for this one
        import tempfile

        name = f"stateguard-{digest(os.fsencode(os.path.normcase(folder)))[7:39]}.lock"
        fd = open_private(os.path.join(tempfile.gettempdir(), name))
    else:
        fd = os.open(folder, os.O_RDONLY)
    try:
        try:
            lock_file(fd, _WAIT_SECONDS)
        except BlockingIOError:
            raise TimeoutError("another process has kept its folder locked") from None
        except OSError:
            pass  # some network file systems lock no folders; the swap still guards the write
        yield
    finally:
        os.close(fd)
