"""Whether an agent has been using tools without running the hook, going by the agent's own records."""

from __future__ import annotations

import contextlib
import glob
import json
import os
import re
import time
from collections.abc import Iterator
from datetime import datetime

from stateguard_adapters.hooks.agents import Event
from stateguard_adapters.hooks.agents.last_run import last_run

#: An agent may note a call a little after the hooks for it have run.
_SLACK_SECONDS = 10
_MOST_TRANSCRIPTS = 20
_PART_BYTES = 1 << 20


def problem(kind: type[Event], path: str) -> str | None:
    """Say so if the agent has made a call, where this settings file applies, since the hook last ran."""
    ending = os.sep + os.path.normpath(kind.project_settings)
    is_for_user = path == kind.place(kind.user_settings)
    if (ran := last_run(kind.agent)) is None or not (is_for_user or path.endswith(ending)):
        return None
    project, since = None if is_for_user else path.removesuffix(ending), ran + _SLACK_SECONDS
    calls = _opencode_calls(kind, project) if kind.agent == "opencode" else _transcript_calls(kind, project, since)
    if (latest := max(calls, default=0)) <= since:
        return None
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(latest))
    advice = f"Restart {kind.title}, and check that it is up to date and has hooks on. {kind.next_step}"
    return f"it is not firing: {kind.title} used a tool at {when} without running it. {advice.rstrip('. ')}"


def transcripts(kind: type[Event]) -> list[str]:
    """The agent's latest transcripts, newest first."""
    if kind.transcripts is None:
        return []
    fixed, star, rest = kind.transcripts[0].partition("/*")
    written = {}
    for file in glob.glob(glob.escape(kind.place(fixed + "/.")) + star + rest):
        with contextlib.suppress(OSError):
            written[file] = os.stat(file).st_mtime
    return sorted(written, key=written.__getitem__, reverse=True)[:_MOST_TRANSCRIPTS]


def _transcript_calls(kind: type[Event], project: str | None, since: float) -> Iterator[float]:
    for file in transcripts(kind):
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            if kind.transcripts and os.stat(file).st_mtime > since:
                yield _last_call(file, kind.transcripts[1], project)


def _last_call(file: str, pattern: bytes, project: str | None) -> float:
    """The time of the last line of a transcript that matches. It is 0 if the transcript is of another project."""
    with open(file, "rb") as stream:
        head = stream.read(_PART_BYTES)
        stream.seek(max(os.fstat(stream.fileno()).st_size - _PART_BYTES, 0))
        tail = stream.read()
    if project and json.dumps(project, ensure_ascii=False)[1:-1].encode(errors="replace") not in head:
        return 0
    line = next((line for line in reversed(tail.split(b"\n")) if re.search(pattern, line)), None)
    return datetime.fromisoformat(json.loads(line)["timestamp"]).timestamp() if line else 0


def _opencode_calls(kind: type[Event], project: str | None) -> Iterator[float]:
    """It keeps its sessions in a database. Each request to its model runs the hook, so any message will do."""
    import sqlite3
    from pathlib import Path

    query = """SELECT max(message.time_created) FROM message JOIN session ON session.id = message.session_id
               WHERE ?1 IS NULL OR session.directory = ?1"""
    address = Path(kind.place("~/.local/share/opencode/opencode.db")).as_uri() + "?mode=ro"
    with (
        contextlib.suppress(sqlite3.Error, TypeError),
        contextlib.closing(sqlite3.connect(address, uri=True, timeout=1)) as database,
    ):
        yield database.execute(query, (project,)).fetchone()[0] / 1000
