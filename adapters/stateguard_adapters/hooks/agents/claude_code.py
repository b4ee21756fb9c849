"""Claude Code."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

from stateguard_adapters.hooks.agents.event import WITH_FAILURES, Event
from stateguard_adapters.hooks.agents.file_tool import FileTool, Replacement
from stateguard_adapters.workspace.files.layout import straightened

_EDIT = FileTool("edit", "file_path", old="old_string", new="new_string", every="replace_all", edits="edits")
_PREVIEW = 2000  # of an output that it saves to a file instead


class ClaudeCode(Event):
    agent, title = "claude-code", "Claude Code"
    phases: ClassVar = {**WITH_FAILURES, "PostToolBatch": "turn"}
    file_tools: ClassVar = {
        "Read": FileTool("read", "file_path", first="offset", count="limit"),
        "Write": FileTool("replace", "file_path", content="content"),
        "Edit": _EDIT,
        "MultiEdit": _EDIT,
        "NotebookEdit": FileTool("update", "notebook_path"),
    }
    other_tools = ("PowerShell",)
    project_variable, prompt_field = "CLAUDE_PROJECT_DIR", "prompt_id"
    # The command holds a path of this machine, hence the local file.
    user_settings, project_settings = "~/.claude/settings.json", ".claude/settings.local.json"
    switches = (project_settings, ".claude/settings.json")
    moved_by: ClassVar = {"CLAUDE_CONFIG_DIR": "~/.claude"}
    uses_powershell, has_shell_prefix = False, True
    transcripts = "~/.claude/projects/*/*.jsonl", rb'"type":"tool_use","id":"[^"]*","name":"(Bash|Read)"'

    def __init__(self, payload: Mapping[str, Any]) -> None:
        super().__init__(payload)
        if self.tool == "Monitor" and "command" in self.arguments:  # or else it listens to a socket
            self.shell = self.tool

    @classmethod
    def tools(cls) -> tuple[str, ...]:
        # The hook tells a proxied file server which agent of the conversation makes each call.
        return (*super().tools(), "Monitor", "mcp__.+__(read|write|edit|move)_.*files?")

    @staticmethod
    def is_from_another_agent(payload: Mapping[str, Any]) -> bool:
        is_copilot = "timestamp" in payload and not payload.keys() & {"tool_use_id", "transcript_path"}
        return is_copilot or "cursor_version" in payload

    @property
    def in_background(self) -> bool:
        asked = self.arguments.get("run_in_background") or (self.tool == "Monitor" and not self.failed)
        return bool(asked or self.result.get("backgroundTaskId"))

    def output(self) -> str | None:
        result = self.result
        if self.failed:
            return super().output()
        if self.tool == "Read":
            if result.get("type") in ("text", "file_unchanged"):
                return str(result.get("file", {}).get("content", ""))
            return None
        output = f"{result.get('stdout', '')}\n{result.get('stderr', '')}"
        return output[:_PREVIEW] if result.get("persistedOutputPath") else output

    def written_text(self) -> str | None:
        if self.tool == "Edit" and isinstance(original := self.result.get("originalFile"), str):
            old, new, every = _EDIT.replacements(self.arguments)[0]
            return original.replace(old, new, -1 if every else 1)
        return super().written_text()

    def _editor(self, edits: Sequence[Replacement]) -> Callable[[str], str]:
        return partial(_edited, edits)

    def turn(self, mark: str | None) -> str | None:
        # A batch that the person interrupts leaves no mark, but their next message has a new id.
        return mark and f"{self.payload.get('prompt_id')} {mark}"


def _edited(edits: Sequence[Replacement], text: str) -> str:
    """Apply edits as its tool does: it takes straight quotes for curly ones, and removes a line with its end."""
    for old, new, every in edits:
        if old not in text:
            old, text = straightened(old), straightened(text)
        takes_line_feed = not new and not old.endswith("\n") and old + "\n" in text
        text = text.replace(old + "\n" if takes_line_feed else old, new, -1 if every else 1)
    return text
