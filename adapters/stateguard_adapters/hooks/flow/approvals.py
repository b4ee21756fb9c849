"""Verify a Claude Code command again after its approval prompt, from `CLAUDE_CODE_SHELL_PREFIX`.

The before-hook leaves a note of what the command relies on. It is a file, not a row of the store, since the prefix
may run inside the agent's sandbox, where it can read the state folder but not write to it.
"""

from __future__ import annotations

import contextlib
import json
import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from stateguard import Misuse
from stateguard.adapter import digest, home, write_atomically
from stateguard_adapters.fs.stamps import stamp

VERSION = 1
REFUSED = "this command after its approval"

_STARTED = ".started"
_QUOTING = str.maketrans("", "", "'\"\\ \t\r\n")
_BACKGROUND_SECONDS = 10
#: A command that starts later than this after its before-hook has waited for a person.
_PROMPT_SECONDS = 1.0
_MOST_WATCHED = 200
_ABANDONED_SECONDS = 7 * 86400


def _short(text: str) -> str:
    return digest(text.encode(errors="replace"))[-16:]


def _bare(command: str) -> str:
    """A command without what the agent adds to put it into a shell line, whose format is no stable interface."""
    return command.translate(_QUOTING).replace("</dev/null", "")


def _notes() -> list[str]:
    try:
        return [home("approvals", name) for name in os.listdir(home("approvals"))]
    except FileNotFoundError:
        return []


class Note:
    """The note for one call. It holds digests: neither the command nor any content."""

    def __init__(self, session: str, scope: str, call: str) -> None:
        self._path = home("approvals", "-".join(map(_short, (session, scope, call))))

    def leave(self, command: str, snapshots: Iterable[Mapping[str, Any]], watched: Sequence[str], **about: Any) -> None:
        """Write the note. If one of the `watched` files changes, the copies are made again after the approval."""
        bare = _bare(command)
        signatures = {path: stamp(path) for path in watched[-_MOST_WATCHED:]}
        data = {"length": len(bare), "command": _short(bare), "watched": signatures, **about}
        write_atomically(self._path, json.dumps({"version": VERSION, **data, "snapshots": list(snapshots)}).encode())

    def collect(self, *, in_background: bool) -> float | None:
        """Remove the note, and return when the prefix let the command start, if it could say so."""
        with contextlib.suppress(OSError):
            started = os.stat(self._path + _STARTED).st_ctime
            os.unlink(self._path + _STARTED)
            return started
        with contextlib.suppress(OSError):
            # A background command's after-hook can overtake its prefix.
            (os.utime if in_background else os.unlink)(self._path)
        return None


def discard_notes(scope: str) -> None:
    """At the end of a turn, remove the notes of commands that the person turned down."""
    for path in _notes():
        with contextlib.suppress(OSError):
            own = f"-{_short(scope)}-" in os.path.basename(path)
            if time.time() - os.stat(path).st_mtime > (_BACKGROUND_SECONDS if own else _ABANDONED_SECONDS):
                os.unlink(path)


def verify_approved(session: str, line: str, keep_again: Callable[[Mapping[str, Any]], None], *, always: bool) -> None:
    """Raise a `Refusal` if the command in a shell line relies on something that changed while the person decided.

    Unless `always`, `keep_again` is spared where nothing suggests that anyone was asked.
    """
    commands = _bare(line)
    matches = []
    for path in _notes():
        if os.path.basename(path).startswith(_short(session)) and "." not in os.path.basename(path):
            with contextlib.suppress(FileNotFoundError), open(path, "rb") as stream:
                note = json.load(stream)
                if note["version"] > VERSION:
                    raise Misuse(f"{path}: format version {note['version']} is newer; upgrade stateguard")
                if _is_in(commands, note):
                    matches.append((note["length"], os.fstat(stream.fileno()).st_mtime, path, note))
    if not matches:
        return  # a hook, a server, a command that the person typed, or one that relies on nothing
    _, left, path, note = max(matches, key=lambda match: match[:3])
    try:
        if note["snapshots"]:
            _compare(note)
        saved = any(stamp(file) != was for file, was in note.get("watched", {}).items())
        if "call" in note and (always or saved or time.time() - left > _PROMPT_SECONDS):
            keep_again(note)
    finally:
        with contextlib.suppress(OSError):
            os.replace(path, path + _STARTED)


def _is_in(line: str, note: Mapping[str, Any]) -> bool:
    start = 0
    while start := line.find("eval", start) + 1:
        end = start + len("val") + note["length"]
        if line[end : end + 2] in ("", "&&") and _short(line[start + len("val") : end]) == note["command"]:
            return True
    return False


def _compare(note: Mapping[str, Any]) -> None:
    from stateguard import Snapshot
    from stateguard_adapters.fs import File

    pairs = [(Snapshot.from_data(data), File.from_uri(data["uri"]).snapshot()) for data in note["snapshots"]]
    pairs = [(before, now) for before, now in pairs if not before.matches(now)]
    # A key that was pasted while the prompt was open is there to be used.
    pairs = [
        pair for pair in pairs if not (pair[1].uri in note.get("used", ()) and File.from_uri(pair[1].uri).is_private())
    ]
    if not pairs:
        return
    from stateguard import Change, Unverifiable
    from stateguard.adapter import refused
    from stateguard.tools import Rules, ToolGuard

    guard, changes = ToolGuard(note["rules"] or Rules(), scope=note["scope"]), []
    for before, now in pairs:
        try:
            changes += guard.explain(File.from_uri(now.uri), before, now)
        except Unverifiable:  # inside a sandbox the ledger may be out of reach, and with it what the agent has read
            changes.append(Change(now.uri, "changed" if now.exists else "removed"))
    reason, advice = "what it acts on has changed since approval was asked", "Decide again, keeping that change."
    refusal = refused(REFUSED, reason, code="changed_since_approval", changes=changes, advice=advice)
    guard.referee.refuse(refusal, scope=note["scope"], tool="Bash")
