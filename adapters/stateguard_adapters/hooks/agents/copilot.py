"""GitHub Copilot CLI. To hooks whose events have Claude Code's names, it gives its tools Claude Code's names too."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, ClassVar

from stateguard_adapters.hooks.agents.event import WITH_FAILURES, Event, filled
from stateguard_adapters.hooks.agents.file_tool import FileTool

_EDITOR_COMMANDS = {"view": "Read", "create": "Write", "insert": "Insert"}


class Copilot(Event):
    agent, title = "copilot", "Copilot CLI"
    phases: ClassVar = WITH_FAILURES
    file_tools: ClassVar = {
        "Read": FileTool("read", "path", first="first", last="last"),
        "Write": FileTool("replace", "path", content="file_text"),
        "Edit": FileTool("edit", "path", old="old_str", new="new_str"),
        "Insert": FileTool("update", "path"),
        "apply_patch": FileTool("patch", content="patch"),
    }
    project_variable = "COPILOT_PROJECT_DIR"
    # Not `.github/hooks`, which is shared: where the command is missing, Copilot refuses every call.
    user_settings, project_settings = "~/.copilot/hooks/stateguard.json", ".github/copilot/settings.local.json"
    switches = (
        project_settings,
        ".github/copilot/settings.json",
        ".claude/settings.local.json",
        ".claude/settings.json",
    )
    moved_by: ClassVar = {"COPILOT_HOME": "~/.copilot"}
    entry_options: ClassVar = {"timeout": 60}
    next_step = "It skips a project's hooks in a folder that is not trusted."
    transcripts = "~/.copilot/session-state/*/events.jsonl", rb'"toolName":"(bash|view|create|edit|apply_patch)"'

    def __init__(self, payload: Mapping[str, Any]) -> None:
        super().__init__(payload)
        if isinstance(result := payload.get("tool_result"), dict):
            self.response = result.get("text_result_for_llm")
        if self.tool == "Edit" and isinstance(patch := payload.get("tool_input"), str):
            self.tool, self.arguments = "apply_patch", {"patch": patch}
        if self.tool == "Edit":  # `str_replace_editor` arrives under that name, whatever it is asked to do
            self.tool = _EDITOR_COMMANDS.get(str(self.arguments.get("command")), "Edit")
        if isinstance(lines := self.arguments.get("view_range"), list):
            self.arguments = {**self.arguments, **dict(zip(("first", "last"), lines, strict=False))}

    @classmethod
    def tools(cls) -> tuple[str, ...]:
        return tuple(tool for tool in super().tools() if tool != "Insert")

    @property
    def in_background(self) -> bool:
        ending = (self.output() or "").rpartition("\n")[2]
        return self.is_shell and "shellId" in ending and "exit code" not in ending

    def output(self) -> str | None:
        text = super().output() or ""
        return None if self.tool == "Read" and text.startswith("Viewed image file") else text

    def turn(self, mark: str | None) -> str | None:
        """The before-hooks of a reply's calls bear one time, and all run before the first of those calls."""
        return str(self.payload.get("timestamp") or "") or None

    def denial(self, reason: str) -> dict[str, Any]:
        return {"permissionDecision": "deny", "permissionDecisionReason": reason}

    def note(self, for_model: str, for_person: str) -> dict[str, Any]:
        return filled(additionalContext=for_model, systemMessage=for_person)

    def printed(self, answer: Mapping[str, Any]) -> str:
        """It shows the person only lines of progress."""
        rest = dict(answer)
        progress = [{"type": "progress", "message": rest.pop("systemMessage")}] if "systemMessage" in rest else []
        return "\n".join(map(json.dumps, [*progress, rest]))

    @classmethod
    def read_call(cls, path: str, first: int | None, last: int | None) -> str:
        lines = {"view_range": [first, last]} if first else {}
        return f"view with {json.dumps({'path': path, **lines}, ensure_ascii=False)}"
