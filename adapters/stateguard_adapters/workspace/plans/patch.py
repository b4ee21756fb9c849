"""The patch format of Codex and the OpenAI Agents SDK."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import partial

from stateguard_adapters.workspace.plans.plan import Access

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
            accesses.append(Access(path, "edit", edits=_edits(body), apply=partial(_patched, body)))
    return accesses


def _sections(patch: str) -> Iterator[tuple[str, str, list[str]]]:
    """The action, the file's name and the lines of each section of a patch."""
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


def hunks_of(body: list[str]) -> Iterator[tuple[str, list[str], list[str], bool]]:
    """Each hunk's heading, its old and new lines, and whether it stands at the end of the file."""
    heading = ""
    lines: list[str] = []
    for line in [*body, "***"]:
        if not line.startswith(("@@", "***")):
            lines.append(line)
            continue
        if heading or lines:
            old, new = ([given[1:] for given in lines if not given.startswith(other)] for other in "+-")
            yield heading, old, new, line.startswith("*** End of File")
        heading, lines = line[3:] if line.startswith("@@") else "", []


def _edits(body: list[str]) -> list[tuple[str, str, bool]]:
    return [("\n".join([*old, ""]), "\n".join([*new, ""]), False) for _, old, new, _ in hunks_of(body) if old != new]


def _patched(body: list[str], text: str) -> str | None:
    """Apply an update as Codex does: each hunk after the last one and its heading, or at the end if it only adds."""
    lines = text.removesuffix("\n").split("\n") if text else []
    place: int | None = 0
    appended: list[str] = []
    for heading, old, new, at_end in hunks_of(body):
        if heading and (place := _seek(lines, [heading], place)) is not None:
            place += 1
        if not old:
            appended += new
            continue
        if (place := _seek(lines, old, max(len(lines) - len(old), 0) if at_end else place)) is None:
            return None
        lines[place : place + len(old)] = new
        place += len(new)
    return "\n".join([*lines, *appended, ""])


def _seek(lines: list[str], wanted: list[str], start: int | None) -> int | None:
    """Where some lines first stand from `start` on: exactly, or else with other spacing at their ends."""
    for form in (str, str.rstrip, str.strip) if start is not None else ():
        loose, first = [form(line) for line in wanted], form(wanted[0])
        for place in range(start or 0, len(lines)):
            if form(lines[place]) == first and [form(line) for line in lines[place : place + len(wanted)]] == loose:
                return place
    return None
