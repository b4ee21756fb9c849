"""The demo's third race: an agent's program destroys an edit, in a way that no reading of the command foresees."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

FILE = "plan.md"
_SEEN = "# Launch\nbudget: 100\nowner: Ops\n"
_PROGRAM = f"open('{FILE}', 'w', newline='').write({_SEEN + 'date: Friday' + chr(10)!r})"


def lose_an_edit(say: Callable[[str, str], None], *, guarded: bool) -> str:
    """Play it in the working folder, with the hooks that Claude Code would run. Returns what the person is told."""
    plan, session = Path(FILE), f"demo-{os.urandom(4).hex()}"

    def call(tool: str, arguments: dict[str, str], run: Callable[[], object]) -> str:
        event = {"session_id": session, "cwd": os.getcwd(), "tool_name": tool, "tool_input": arguments}
        if not guarded:
            run()
            return ""
        hook = partial(_hook, {**event, "tool_use_id": tool})
        hook(hook_event_name="PreToolUse")
        return hook(hook_event_name="PostToolUse", tool_response=run())

    def run_program() -> object:
        subprocess.run([sys.executable, "-I", "-c", _PROGRAM], check=True)
        return {"stdout": ""}

    plan.write_bytes(_SEEN.encode())
    call("Read", {"file_path": str(plan.absolute())}, lambda: {"type": "text", "file": {"content": _SEEN}})
    say("agent", f"reads {FILE}: {' | '.join(_SEEN.splitlines())}")
    plan.write_bytes(_SEEN.replace("100", "250").encode())
    say("you", "raise the budget to 250 in your editor")
    say("agent", "writes what it read, plus a date, from python -c")
    return call("Bash", {"command": f'python -c "{_PROGRAM}"'}, run_program)


def _hook(call: dict[str, object], **fields: object) -> str:
    command = [sys.executable, "-m", "stateguard", "hook", "claude-code"]
    variables = os.environ | {"STATEGUARD_WATCHER": "0"}  # a demo leaves no process behind
    done = subprocess.run(command, input=json.dumps(call | fields).encode(), capture_output=True, env=variables)
    return str(json.loads(done.stdout or "{}").get("systemMessage", ""))
