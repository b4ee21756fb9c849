"""Gemini CLI."""

from __future__ import annotations

import contextlib
import os
import re
from typing import Any, ClassVar

from stateguard_adapters.hooks.agents.event import Event
from stateguard_adapters.hooks.agents.file_tool import FileTool

# It shortens results after the hook has seen them: a command's in the middle, a file's at the end.
_HEAD, _TAIL, _MOST_READ = 8000, 32_000, 65_000
_FOLDERS_SEARCHED = 50


class Gemini(Event):
    agent, title = "gemini", "Gemini CLI"
    phases: ClassVar = {"BeforeTool": "before", "AfterTool": "after", "BeforeModel": "turn"}
    file_tools: ClassVar = {
        "read_file": FileTool("read", "file_path", first="start_line", last="end_line"),
        "write_file": FileTool("replace", "file_path", content="content"),
        "replace": FileTool("edit", "file_path", old="old_string", new="new_string", every="allow_multiple"),
    }
    shell, shell_folder = "run_shell_command", "dir_path"
    widest_line = 1900
    project_variable = "GEMINI_PROJECT_DIR"
    user_settings, project_settings = "~/.gemini/settings.json", ".gemini/settings.json"
    moved_by: ClassVar = {"GEMINI_CLI_HOME": "~"}
    next_step = "It warns once about a new hook in a project's settings, and skips it in a folder that is not trusted."
    transcripts = "~/.gemini/tmp/*/chats/*.jsonl", rb'"name":"(run_shell_command|read_file|write_file|replace)"'

    def resolve(self, path: str) -> str:
        """It drops the `@` of a mention, decodes `%20` and the like, and looks for a file to edit further down."""
        path = path.replace("\0", "")
        first = path.replace("\\", "/").partition("/")[0]
        if path.startswith("@") and not os.path.exists(os.path.join(self.folder, path if first == "@" else first)):
            path = path[1:].lstrip("/\\") or path
        full = os.path.normpath(os.path.join(self.folder, path))
        if "%" in full:
            full = _decoded(full)
        if self.tool == "replace" and not os.path.isabs(path) and not os.path.exists(full):
            return _only_match(self.folder, path) or full
        return full

    def _identifying_arguments(self) -> object:
        # The person may change a write's text while approving it, but not its path.
        return self.arguments.get("file_path") if self.tool in ("write_file", "replace") else self.arguments

    @property
    def failed(self) -> bool:
        return bool(self.result.get("error"))

    @property
    def in_background(self) -> bool:
        return bool(self.arguments.get("is_background")) or "moved to background" in (self.output() or "")[:80]

    def output(self) -> str | None:
        if not isinstance(text := self.result.get("llmContent", ""), str):
            return None if self.tool == "read_file" else ""
        if self.tool == "read_file":
            return text[:_MOST_READ]
        return text if len(text) <= _HEAD + _TAIL else f"{text[:_HEAD]}\0\n\0{text[-_TAIL:]}"

    def written_text(self) -> str | None:
        display = self.result.get("returnDisplay")
        return str(display["newContent"]) if isinstance(display, dict) and "newContent" in display else None

    def denial(self, reason: str) -> dict[str, Any]:
        return {"decision": "deny", "reason": reason}


def _decoded(path: str) -> str:
    """Decode as JavaScript's `decodeURIComponent` does: with one bad escape, nothing is decoded."""
    from urllib.parse import unquote

    if not re.search("%(?![0-9a-fA-F]{2})", path):
        with contextlib.suppress(UnicodeDecodeError):
            return os.path.normpath(unquote(path, errors="strict"))
    return path


def _only_match(root: str, ending: str) -> str | None:
    """The one file in the folders nearest to `root` whose path ends so."""
    folders, found = [root], []
    for searched, folder in enumerate(folders):
        if searched == _FOLDERS_SEARCHED:
            break
        with contextlib.suppress(OSError):
            for child in sorted(os.scandir(folder), key=lambda child: child.name):
                if child.is_dir(follow_symlinks=False):
                    if child.name not in (".git", "node_modules", ".venv"):
                        folders.append(child.path)
                elif child.name == os.path.basename(ending) and child.path.replace(os.sep, "/").endswith(ending):
                    found.append(child.path)
    return found[0] if len(found) == 1 else None
