"""Verify a Claude Code command again after its approval prompt, from `CLAUDE_CODE_SHELL_PREFIX`.

The before-hook leaves a note of what the command relies on. It is a file and no binding in the ledger, since the prefix
may run inside the agent's sandbox, where it can read the state folder but cannot open a database there. The note holds
digests: neither the command nor any content.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import time
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from stateguard import Snapshot, StateguardError, Unverifiable
from stateguard.adapter import digest, home, refused, require_version, write_atomically
from stateguard_adapters.fs import File
from stateguard_adapters.fs.stamps import stamp
from stateguard_adapters.hooks.agents import Event
from stateguard_adapters.workspace.plans.plan import WRITES, Plan

if TYPE_CHECKING:
    from stateguard.tools import ToolGuard
    from stateguard_adapters.workspace.plans.footprint import Footprint
    from stateguard_adapters.workspace.watching.watcher import Watcher

VERSION = 1
REFUSED = "this command after its approval"

_STARTED = ".started"
_QUOTING = str.maketrans("", "", "'\"\\ \t\r\n")
_BACKGROUND_SECONDS = 10
#: A command that starts later than this after its before-hook has waited for a person.
_PROMPT_SECONDS = 1.0
_MOST_WATCHED = 200
_ABANDONED_SECONDS = 7 * 86400


def is_in_use(event: Event) -> bool:
    """Whether the call is a command that will be started through the prefix."""
    return event.is_shell and event.has_shell_prefix and "CLAUDE_CODE_SHELL_PREFIX" in os.environ


def states_to_approve(plan: Plan) -> list[Snapshot] | None:
    """The present state of what a command relies on, read or not. None if it needs no note."""
    paths = {path for access in plan.accesses if access.effect in ("use", *WRITES) for path in access.paths}
    return [File(path).snapshot() for path in paths] if paths or plan.opaque else None


def leave_note(
    event: Event,
    states: Sequence[Snapshot],
    plan: Plan,
    footprint: Footprint,
    known: Collection[str],
    about: Mapping[str, object],
) -> None:
    """Write the note for a command. If one of the files that it watches changes, the scan is repeated."""
    bare, scripts = _bare(event.command), set(footprint.scripts)
    watched = [*known, *footprint.targets, *footprint.named][-_MOST_WATCHED:]
    note = {
        "version": VERSION,
        "scope": event.scope,
        "call": event.call,
        **about,
        "length": len(bare),
        "command": _short(bare),
        "snapshots": [state.to_data() for state in states],
        "used": [File(access.path).uri for access in plan.accesses if os.path.realpath(access.path) in scripts],
        "watched": {path: stamp(path) for path in watched},
    }
    write_atomically(_note_path(event), json.dumps(note).encode())


def verify_approved(session: str, line: str, watcher: Watcher | None) -> None:
    """Raise a `Refusal` if the command in a shell line relies on something that changed while the person decided."""
    if not (found := _note_for(session, line)):
        return  # a hook, a server, a command that the person typed, or one that relies on nothing
    left, path, note = found
    try:
        _compare(note)
        # Without a watcher a scan is dear, so it is spared where nothing suggests that anyone was asked.
        has_waited = time.time() - left > _PROMPT_SECONDS
        is_due = watcher or has_waited or any(stamp(file) != was for file, was in note.get("watched", {}).items())
        if is_due and "conversation" in note:
            _scan_again(note, watcher)
    finally:
        with contextlib.suppress(OSError):
            os.replace(path, path + _STARTED)


def was_refused(event: Event) -> bool:
    """Whether the prefix stopped the command of this after-hook. Only its text leaves that process."""
    return event.is_shell and event.failed and f"stateguard refused {REFUSED}" in (event.output() or "")[:500]


def collect_note(event: Event) -> float | None:
    """Remove a command's note, and return when the prefix let the command start, if it could say so."""
    path = _note_path(event)
    with contextlib.suppress(OSError):
        started = os.stat(path + _STARTED).st_ctime
        os.unlink(path + _STARTED)
        return started
    with contextlib.suppress(OSError):
        (os.utime if event.in_background else os.unlink)(path)  # such a command's after-hook can overtake its prefix
    return None


def discard_notes(scope: str) -> None:
    """At the end of a turn, remove the notes of commands that the person turned down."""
    for name in _note_names():
        with contextlib.suppress(OSError):
            age = time.time() - os.path.getmtime(path := home("approvals", name))
            if age > (_BACKGROUND_SECONDS if f"-{_short(scope)}-" in name else _ABANDONED_SECONDS):
                os.unlink(path)


def _short(text: str) -> str:
    return digest(text.encode(errors="replace"))[-16:]


def _bare(command: str) -> str:
    """A command without what the agent adds to put it into a shell line, whose format is no stable interface."""
    return command.translate(_QUOTING).replace("</dev/null", "")


def _note_path(event: Event) -> str:
    return home("approvals", "-".join(map(_short, (event.session, event.scope, event.call))))


def _note_names() -> list[str]:
    return os.listdir(home("approvals")) if os.path.isdir(home("approvals")) else []


def _note_for(session: str, line: str) -> tuple[float, str, dict[str, Any]] | None:
    """The time, the path and the content of the note for the longest command that stands in a line."""
    bare, matches = _bare(line), []
    for name in _note_names():
        if name.startswith(_short(session)) and "." not in name:
            with contextlib.suppress(FileNotFoundError), open(path := home("approvals", name), "rb") as stream:
                require_version(note := json.load(stream), VERSION, path)
                if _is_in(bare, note):
                    matches.append((os.fstat(stream.fileno()).st_mtime, path, note))
    return max(matches, key=lambda match: (match[2]["length"], *match[:2]), default=None)


def _is_in(line: str, note: Mapping[str, Any]) -> bool:
    """Whether a note's command follows an `eval` in a bare line, and runs to the line's end or to an `&&`."""
    for found in re.finditer("eval", line):
        end = found.end() + note["length"]
        if line[end : end + 2] in ("", "&&") and _short(line[found.end() : end]) == note["command"]:
            return True
    return False


def _compare(note: Mapping[str, Any]) -> None:
    changed = []
    for data in note["snapshots"]:
        file, before = File.from_uri(data["uri"]), Snapshot.from_data(data)
        # A key that was pasted while the prompt was open is there to be used.
        if not before.matches(now := file.snapshot()) and not (now.uri in note.get("used", ()) and file.is_private()):
            changed.append((file, before, now))
    if not changed:
        return
    from stateguard import Change

    guard, changes = _guard(note), []
    for file, before, now in changed:
        try:
            changes += guard.explain(file, before, now)
        except Unverifiable:  # inside a sandbox the ledger may be out of reach, and with it what the agent has read
            changes.append(Change(now.uri, "changed" if now.exists else "removed"))
    reason, advice = "what it acts on has changed since approval was asked", "Decide again, keeping that change."
    refusal = refused(REFUSED, reason, code="changed_since_approval", changes=changes, advice=advice)
    guard.referee.refuse(refusal, scope=note["scope"], tool="Bash")


def _scan_again(note: Mapping[str, Any], watcher: Watcher | None) -> None:
    """Keep what was saved during the prompt. Inside the sandbox that fails, and the before-hook's copies stand."""
    from stateguard_adapters.workspace.guarding.workspace import Workspace

    with (
        contextlib.suppress(StateguardError, OSError),
        contextlib.closing(_guard(note)) as guard,
        contextlib.closing(Workspace(guard, conversation=note["conversation"], watcher=watcher)) as workspace,
    ):
        workspace.scan_after_approval(note["call"])


def _guard(note: Mapping[str, Any]) -> ToolGuard:
    from stateguard.tools import Rules, ToolGuard  # most approvals need none

    return ToolGuard(note["rules"] or Rules(), scope=note["scope"])
