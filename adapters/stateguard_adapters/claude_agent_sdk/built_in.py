"""Claude Code's own tools, guarded by the same hook as in a terminal.

It is started from the SDK's callbacks, since the `settings` option is the user's and takes only one file.
"""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from claude_agent_sdk import HookMatcher

from stateguard import Refusal
from stateguard.adapter import TELL_THE_USER, home, make_private_folder, off_loop, read_text, unverified
from stateguard_adapters.frameworks.agent_tool import AgentTool
from stateguard_adapters.hooks.installing.settings import install

_BLOCK = 2


def hooks_and_variables(options: Any) -> tuple[dict[str, list[Any]], dict[str, str]]:
    """The hooks by event, and the variables that Claude Code needs to verify a command after its approval."""
    make_private_folder(folder := home("claude-agent-sdk"))
    with contextlib.suppress(Refusal):  # another process has just written the same
        install("claude-code", path := os.path.join(folder, "settings.json"))
    settings = json.loads(read_text(path, "hook settings"))
    variables = settings.get("env", {})
    environment = {"CLAUDE_PROJECT_DIR": os.path.abspath(options.cwd or ""), **variables, **options.env}
    hooks = {
        event: [
            HookMatcher(
                group.get("matcher"),
                [partial(_run, group["hooks"][0]["command"], environment)],
                on_failure="block" if event == "PreToolUse" else None,
            )
            for group in groups
        ]
        for event, groups in settings["hooks"].items()
    }
    return hooks, variables


def file_tools(options: Any) -> Iterator[AgentTool]:
    """Those of Claude Code's tools that touch files. Its others are not the user's to declare."""
    for name in ("Bash", "Edit", "NotebookEdit", "Read", "Write"):
        if name not in options.disallowed_tools and (not isinstance(options.tools, list) or name in options.tools):
            yield AgentTool(name, built_in="the Claude Code hook", read_only=name == "Read")


async def _run(command: str, environment: Mapping[str, str], payload: Any, *_: object) -> Any:
    done = await off_loop(
        lambda: subprocess.run(
            command,
            shell=True,  # as Claude Code would; the line is our own
            input=json.dumps(payload).encode(),
            capture_output=True,
            cwd=payload["cwd"] if os.path.isdir(payload["cwd"]) else None,
            env={**os.environ, **environment},
        )
    )
    if done.returncode == 0:
        return json.loads(done.stdout or b"{}")
    reason = done.stderr.decode(errors="replace").strip()
    if payload["hook_event_name"] == "PreToolUse":
        return denial(reason or str(unverified("this call", "its hook failed", advice=TELL_THE_USER)))
    return {"decision": "block", "reason": reason} if done.returncode == _BLOCK else {"systemMessage": reason}


def denial(reason: str) -> dict[str, Any]:
    """The answer of a `PreToolUse` hook that stops the call."""
    decision = {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason}
    return {"hookSpecificOutput": decision}
