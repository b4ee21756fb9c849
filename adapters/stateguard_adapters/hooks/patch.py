"""Codex's patch format."""

from __future__ import annotations

import os
from collections.abc import Iterator

from stateguard_adapters.hooks.access import Access

_HEADINGS = ("*** Add File: ", "*** Update File: ", "*** Delete File: ")
_MOVE = "*** Move to: "


def patch_accesses(patch: str, folder: str) -> list[Access]:
    """What a patch does. One that is malformed yields what can be made out; Codex rejects it anyway."""
    accesses = []
    for action, name, body in _sections(patch):
        if "\0" in name + "".join(body[:1]):
            continue
        path = os.path.join(folder, name)
        target = body[0].removeprefix(_MOVE).strip() if body and body[0].startswith(_MOVE) else name
        destination = os.path.join(folder, target)
        if action == "Add":
            content = "".join(line[1:] + "\n" for line in body if line.startswith("+"))
            accesses.append(Access(path, "replace", content=content))
        elif action == "Delete":
            accesses.append(Access(path, "delete"))
        elif os.path.normpath(destination) != os.path.normpath(path):
            accesses += [Access(path, "delete"), Access(destination, "replace")]
        else:
            accesses.append(Access(path, "edit", edits=_edits(body)))
    return accesses


def _sections(patch: str) -> Iterator[tuple[str, str, list[str]]]:
    action, name = "", ""
    body: list[str] = []
    for line in patch.replace("\r\n", "\n").rstrip().split("\n"):
        # Codex allows space before a heading, except inside an update, where it marks a line of context.
        heading = line if action == "Update" else line.lstrip()
        if heading.startswith(_HEADINGS):
            if name:
                yield action, name, body
            action, name, body = heading.split()[1], heading.partition(": ")[2].strip(), []
        else:
            body.append(line)
    if name:
        yield action, name, body


def _edits(body: list[str]) -> list[tuple[str, str, bool]]:
    hunks: list[list[str]] = [[]]
    for line in body:
        if line.startswith(("@@", "***")):
            hunks.append([])
        else:
            hunks[-1].append(line)

    def side(hunk: list[str], other: str) -> str:
        return "".join(line[1:] + "\n" for line in hunk if not line.startswith(other))

    return [(side(hunk, "+"), side(hunk, "-"), False) for hunk in hunks if side(hunk, "+") != side(hunk, "-")]
