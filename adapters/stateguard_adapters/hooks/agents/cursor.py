"""Cursor, as the source of its SDK has it. An edit arrives as a whole-file write."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Mapping
from typing import Any, ClassVar

from stateguard_adapters.hooks.agents.event import Event
from stateguard_adapters.hooks.agents.file_tool import FileTool

#: It comes once the file has been read, and is the only event with the text.
_READ = "beforeReadFile"
_LONGEST_CONTEXT = 10_000


class Cursor(Event):
    agent, title = "cursor", "Cursor"
    phases: ClassVar = {"preToolUse": "before", _READ: "after", "postToolUse": "after", "postToolUseFailure": "after"}
    file_tools: ClassVar = {
        "Read": FileTool("read", "file_path"),
        "Write": FileTool("replace", "file_path", content="content"),
        "Delete": FileTool("delete", "file_path"),
    }
    shell, shell_folder = "Shell", "cwd"
    project_variable, prompt_field = "CURSOR_PROJECT_DIR", "generation_id"
    user_settings, project_settings = "~/.cursor/hooks.json", ".cursor/hooks.json"
    flat_settings, settings_start = True, '{\n  "version": 1\n}\n'
    silence = "{}"

    def __init__(self, payload: Mapping[str, Any]) -> None:
        roots = payload.get("workspace_roots")
        root = roots[0] if isinstance(roots, list) and roots else os.environ.get(self.project_variable)
        fields = {"session_id": payload.get("conversation_id"), "cwd": root or payload.get("cwd") or os.sep}
        if payload.get("hook_event_name") == _READ:
            fields |= {"tool_name": "Read", "tool_input": {"file_path": payload.get("file_path")}}
        super().__init__({**payload, **fields})
        self.takes_notes = payload.get("hook_event_name") != _READ

    def output(self) -> str | None:
        if self.payload["hook_event_name"] == _READ:
            return str(self.payload.get("content") or "") or None  # an image has no text
        with contextlib.suppress(ValueError, LookupError, TypeError):
            return str(json.loads(self.payload["tool_output"])["output"])
        return str(self.payload.get("error_message") or "")

    def denial(self, reason: str) -> dict[str, Any]:
        """The SDK gives the model the user's message, and Cursor's manual the agent's."""
        return {"permission": "deny", "user_message": reason, "agent_message": reason}

    def note(self, for_model: str, for_person: str) -> dict[str, Any]:
        """No answer after a tool reaches the person, and a longer context would be dropped whole."""
        return {"additional_context": (for_model or for_person)[:_LONGEST_CONTEXT]}

    def printed(self, answer: Mapping[str, Any]) -> str:
        return json.dumps({name: value for name, value in answer.items() if name != "systemMessage"})
