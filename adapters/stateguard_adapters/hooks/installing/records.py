"""Which files have the hook, and what each held before, as far as removal needs to know."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterator, Mapping
from typing import Any

from stateguard.adapter import digest, home, require_version, write_atomically

VERSION = 1


def _path(settings: str) -> str:
    """Where the record for a settings file is."""
    return home("hook-installs", digest(os.fsencode(settings))[-16:] + ".json")


def load(settings: str) -> dict[str, Any]:
    """The record for a settings file. Empty if there is none."""
    try:
        with open(_path(settings), "rb") as stream:
            record: dict[str, Any] = json.load(stream)
    except (OSError, ValueError):
        return {}
    require_version(record, VERSION, _path(settings))
    return record


def save(agent: str, settings: str, record: Mapping[str, Any]) -> None:
    """Write a record, if that can be done: without it, removal only tidies up more than it should."""
    with contextlib.suppress(OSError):
        data = {**record, "version": VERSION, "agent": agent, "settings": settings}
        write_atomically(_path(settings), json.dumps(data).encode())


def delete(settings: str) -> None:
    """Delete the record for a settings file, if there is one."""
    with contextlib.suppress(FileNotFoundError):
        os.unlink(_path(settings))


def places() -> Iterator[tuple[str, str]]:
    """The agent and the settings file of each record."""
    with contextlib.suppress(OSError):
        for name in sorted(os.listdir(home("hook-installs"))):
            with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
                with open(home("hook-installs", name), "rb") as stream:
                    record = json.load(stream)
                yield str(record["agent"]), str(record["settings"])


def in_comment(text: str, mark: str, path: str) -> dict[str, Any] | None:
    """The record in a file that is wholly ours: a line of JSON after a comment's mark. None if there is none."""
    for line in text.splitlines():
        if line.startswith(mark):
            with contextlib.suppress(json.JSONDecodeError):
                if isinstance(record := json.loads(line.removeprefix(mark)), dict):
                    require_version(record, VERSION, path)
                    return record
    return None
