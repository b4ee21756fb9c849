"""OpenCode, whose events come from `plugins/opencode.js`."""

from __future__ import annotations

from typing import ClassVar

from stateguard_adapters.hooks.agents.event import PluginEvent
from stateguard_adapters.hooks.agents.file_tool import FileTool


class OpenCode(PluginEvent):
    agent, title = "opencode", "OpenCode"
    file_tools: ClassVar = {
        "read": FileTool("read", "filePath", first="offset", count="limit"),
        "write": FileTool("replace", "filePath", content="content"),
        "edit": FileTool("edit", "filePath", old="oldString", new="newString", every="replaceAll"),
        "apply_patch": FileTool("patch", content="patchText"),
    }
    shell, shell_folder = "bash", "workdir"
    widest_line = 1900
    plugin = "opencode.js"
    user_settings, project_settings = "~/.config/opencode/plugins/stateguard.js", ".opencode/plugins/stateguard.js"
    moved_by: ClassVar = {"XDG_CONFIG_HOME": "~/.config", "XDG_DATA_HOME": "~/.local/share"}
