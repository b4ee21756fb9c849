"""pi, whose events come from `plugins/pi.js`."""

from __future__ import annotations

import os
from typing import ClassVar

from stateguard_adapters.hooks.agents.event import PluginEvent
from stateguard_adapters.hooks.agents.file_tool import FileTool


class Pi(PluginEvent):
    agent, title = "pi", "pi"
    file_tools: ClassVar = {
        "read": FileTool("read", "path", first="offset", count="limit"),
        "write": FileTool("replace", "path", content="content"),
        "edit": FileTool("edit", "path", edits="edits", old="oldText", new="newText"),
    }
    shell = "bash"
    other_tools = ("powershell",)
    plugin = "pi.js"
    user_settings, project_settings = "~/.pi/agent/extensions/stateguard.js", ".pi/extensions/stateguard.js"
    moved_by: ClassVar = {"PI_CODING_AGENT_DIR": "~/.pi/agent"}
    next_step = "It skips a project's extensions until you trust the project."
    transcripts = "~/.pi/agent/sessions/*/*.jsonl", rb'"role":"toolResult"'

    def resolve(self, path: str) -> str:
        """It takes `~` and file URLs."""
        if path.startswith("file://"):
            from urllib.parse import urlsplit
            from urllib.request import url2pathname

            path = url2pathname(urlsplit(path).path)
        return os.path.normpath(super().resolve(os.path.expanduser(path) if path.startswith("~/") else path))
