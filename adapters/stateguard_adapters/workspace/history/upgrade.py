"""Read the records of losses that release 0.2 left as files. The history takes them in when it is opened."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterator
from typing import Any

from stateguard.adapter import Copies, digest, home, make_private_folder, require_version
from stateguard_adapters.workspace.history.model import SOMEONE, CallRecord, Change, Version


def earlier_losses() -> Iterator[tuple[str, CallRecord, list[Change]]]:
    """Move that release's copies into the store, and yield each record's file with its rows. Damaged ones stay."""
    copies, records, lost = Copies(), home("displaced", "losses"), home("displaced", "lost")
    for name in os.listdir(lost) if os.path.isdir(lost) else ():
        with contextlib.suppress(FileNotFoundError):  # another hook was quicker
            os.replace(os.path.join(lost, name), os.path.join(make_private_folder(copies.folder), name))
    for name in sorted(os.listdir(records)) if os.path.isdir(records) else ():
        path = os.path.join(records, name)
        try:
            with open(path, "rb") as stream:
                data = json.load(stream)
            if data["version"] > 1:
                require_version(data, 1, path)
            call, changes = _rows(copies, name, data)
        except (FileNotFoundError, ValueError, LookupError, TypeError):
            continue
        yield path, call, changes


def _rows(copies: Copies, name: str, data: dict[str, Any]) -> tuple[CallRecord, list[Change]]:
    """A record's name is `NANOSECONDS-RANDOM-KIND.json`. Each version keeps the id that it was listed under."""
    moment, kind = int(name[:19]) / 1e9, name.removesuffix(".json").rpartition("-")[2]
    changes = []
    for file in data["files"]:
        path, content = os.path.abspath(file["path"]), str(file["digest"] or "unread:")
        size = os.path.getsize(copies.path(content)) if os.path.isfile(copies.path(content)) else 0
        old = Version(int(file["mode"]), content, size, reason=str(file["reason"]))
        change = Change(path, "", moment, old, Version(), author=SOMEONE, base=str(file["base"] or ""))
        change.verdict = "lost" if kind == "lost" else "replaced" if kind == "replaced" else ""
        change.id = digest(f"{name}\0{path}".encode(errors="backslashreplace"))[-10:]
        changes.append(change)
    call_name, scope, tool, command = (str(data.get(key, "")) for key in ("call", "scope", "tool", "command"))
    return CallRecord(call_name, scope, scope, tool, "earlier", moment, command, is_open=False), changes
