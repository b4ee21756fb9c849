"""What a call turned out to do to the files that it names, from a record that its before-hook leaves."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

from stateguard import Snapshot
from stateguard.adapter import digest
from stateguard.tools import Depends
from stateguard_adapters.fs import File
from stateguard_adapters.fs.stamps import stamp
from stateguard_adapters.hooks.flow.shown import file_bytes
from stateguard_adapters.workspace.plans.plan import Access, straightened


def pack(access: Access, known: Collection[str]) -> dict[str, Any]:
    """An access as its after-hook needs it, when globs would match other files. It holds no content."""
    data = None if access.content is None else access.content.encode(errors="replace")
    details: dict[str, Any] = {"cuts": access.cuts, "late": access.late, "to": access.to}
    details["content"] = None if data is None else digest(data)
    details["prediction"] = predict(access)
    appends = access.effect == "incidental" and (data or not os.path.lexists(access.path))
    if data is not None and appends and os.path.realpath(access.path) in known:
        details["appended"] = len(data)
    return {"path": access.path, "effect": access.effect, "signature": stamp(access.path), **details}


def rewritten(file: dict[str, Any]) -> bool:
    """Whether an earlier part of the command changed a file that it then read."""
    return bool(file["late"] and file["signature"] != stamp(file["path"]))


def written(file: dict[str, Any], opaque: bool) -> Depends | None:
    """What a command turned out to do to a file. It may have stopped before it got that far."""
    effect, path = file["effect"], file["path"]
    if effect in ("read", "use") or file["signature"] == stamp(path):
        return None
    if "appended" in file:
        return Depends(File(path), "update", settle=partial(_settle_append, file["appended"], file["content"]))
    if effect == "incidental":
        return Depends(File(path), effect)
    if effect == "move" and _arrived(file):
        return Depends(File(path), effect, to=File(file["to"]))
    settle: Callable[[Snapshot, Snapshot], Snapshot | None] = partial(_settle, effect, file["content"], opaque)
    return Depends(File(path), effect if effect in ("replace", "delete") else "update", settle=settle)


def _arrived(file: dict[str, Any]) -> bool:
    """Whether a move went where it was expected to, and not into a folder of that name that was made meanwhile."""
    same_inode = stamp(file["to"]).split()[:1] == file["signature"].split()[:1]
    return not os.path.lexists(file["path"]) and (same_inode or os.path.isfile(file["to"]))


def _settle(effect: str, content: str | None, opaque: bool, before: Snapshot, after: Snapshot) -> Snapshot | None:
    """The file counts as seen only if the command's own text accounts for all of it."""
    if not after.exists:
        return after
    if effect == "replace":
        return after if content in (None, after.facets.get("content")) else None
    return after if effect in ("update", "edit") and not opaque else None


def _settle_append(length: int, content: str, before: Snapshot, after: Snapshot) -> Snapshot | None:
    if (text := after.texts.get("content")) is None or (end := len(text) - length) < 0:
        return None
    old = before.facets.get("content") if before.exists else digest(b"")
    return after if (digest(text[:end]), digest(text[end:])) == (old, content) else None


def predict(access: Access) -> list[str] | None:
    """Before an edit: digests of the file, and of what the tool will make of it.

    Codex finds a hunk by its heading, and Claude Code removes a line with its line feed. Were such a result not
    recognised, the agent's own edit would refuse its next whole-file write.
    """
    if access.apply is None or (data := file_bytes(access.path)) is None:
        return None
    result = access.apply(_text(data))
    return None if result is None else [digest(data), _likeness(result)]


def came_true(path: str, prediction: Sequence[str] | None) -> Callable[[Snapshot, Snapshot], Snapshot | None] | None:
    """After the edit: if the file is as predicted, the `settle` that says so."""
    if not prediction or (data := file_bytes(path)) is None or _likeness(_text(data)) != prediction[1]:
        return None
    contents = [prediction[0], digest(data)]
    return lambda before, after: after if [s.facets.get("content") for s in (before, after)] == contents else None


def _text(data: bytes) -> str:
    return data.decode(errors="replace").removeprefix("\ufeff").replace("\r\n", "\n")


def _likeness(text: str) -> str:
    return digest(straightened(text).rstrip("\n").encode(errors="replace"))
