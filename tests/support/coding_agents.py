"""What the real coding agents and their simulations share: a home, a project, and each one's tool calls."""

import json
import os
from unittest import mock

from stateguard_adapters.hooks import client
from tests.support.programs import stateguard

TWINS = "def a():\n    return 1\n\ndef b():\n    return 1\n"
#: Hunks that are more than a search and replace, and what Codex makes of `TWINS` with them.
HUNKS = {
    "@@ def b():\n-    return 1\n+    return 2": "def a():\n    return 1\n\ndef b():\n    return 2\n",
    "@@\n-    return 1\n+    pass\n*** End of File": "def a():\n    return 1\n\ndef b():\n    pass\n",
    "@@\n def b():\n+    b\n@@\n-    return 1\n+    c": "def a():\n    return 1\n\ndef b():\n    b\n    c\n",
    "@@\n-return 1 \n+    pass": "def a():\n    pass\n\ndef b():\n    return 1\n",
    "@@\n+a()": TWINS + "a()\n",
}


class Agent:
    """`play` takes a generator that yields tool calls and gets their results, as `ScriptedModel` describes."""

    def __init__(self, root):
        self.home, self.folder = root / "home", root / "project"
        for folder in (self.home, self.folder, root / "tmp"):
            folder.mkdir()
        self.environment = {
            "HOME": str(self.home),
            "PATH": os.defpath,
            "SHELL": "/bin/bash",
            "STATEGUARD_WATCHER": "0",
            "TMPDIR": str(root / "tmp"),
        }
        self.environment["PYTHONPYCACHEPREFIX"] = str(root.parent / "bytecode")
        self.guarded = False

    def guard(self, *options):
        done = stateguard("hook", "install", self.name, *options, env=self.environment, cwd=self.folder)
        assert done.returncode == 0, done.stderr
        self.guarded = True

    def ask_watcher(self, request):
        """Its answer, if one runs. It keeps the saves that have been made before it answers."""
        with mock.patch.dict(os.environ, self.environment, clear=True):
            return client.ask(request)

    def on_approval(self, arguments):
        """Called while a permission prompt is open. The answer is yes, unless this returns False."""


class ClaudeCodeTools:
    name, settings_file, after = "claude-code", ".claude/settings.json", "PostToolUse"

    def read(self, name, **options):
        return "Read", {"file_path": str(self.folder / name), **options}

    def write(self, name, content):
        return "Write", {"file_path": str(self.folder / name), "content": content}

    def edit(self, name, old, new):
        return "Edit", {"file_path": str(self.folder / name), "old_string": old, "new_string": new}

    def shell(self, command, **options):
        return "Bash", {"command": command, **options}

    def background(self, command):
        return self.shell(command, run_in_background=True)


class PatchTools:
    patch_argument = None

    def write(self, name, content):
        return self.patch(f"*** Add File: {name}", *("+" + line for line in content.splitlines()))

    def edit(self, name, old, new):
        return self.patch(f"*** Update File: {name}", "@@", f"-{old}", f"+{new}")

    def patch(self, *lines):
        text = "\n".join(["*** Begin Patch", *lines, "*** End Patch\n"])
        return "apply_patch", {self.patch_argument: text} if self.patch_argument else text


class CodexTools(PatchTools):
    name, settings_file, after = "codex", ".codex/hooks.json", "PostToolUse"

    def read(self, name):
        return self.shell(f"cat {name}")

    def shell(self, command, **options):
        return "exec_command", {"cmd": command, **options}

    def background(self, command):
        return self.shell(command, yield_time_ms=250)


class GeminiTools:
    name, settings_file, after = "gemini", ".gemini/settings.json", "AfterTool"

    def read(self, name, **options):
        return "read_file", {"file_path": name, **options}

    def write(self, name, content):
        return "write_file", {"file_path": name, "content": content}

    def edit(self, name, old, new):
        return "replace", {"file_path": name, "old_string": old, "new_string": new, "instruction": "edit"}

    def shell(self, command, **options):
        return "run_shell_command", {"command": command, **options}

    def background(self, command):
        return self.shell(command, is_background=True)


class CodexCellTools(CodexTools):
    """Codex's default model has one tool, which runs JavaScript that calls the others."""

    def cell(self, *calls):
        shown = {"exec_command": "text((await tools.{}({})).output);", "apply_patch": "text(await tools.{}({}));"}
        return "exec", "\n".join(shown[tool].format(tool, json.dumps(arguments)) for tool, arguments in calls)

    def patch(self, *lines):
        return self.cell(super().patch(*lines))

    def shell(self, command, **options):
        return self.cell(super().shell(command, **options))


class OpenCodeTools:
    name, settings_file = "opencode", ".config/opencode/plugins/stateguard.js"

    def read(self, name, **options):
        return "read", {"filePath": str(self.folder / name), **options}

    def write(self, name, content):
        return "write", {"filePath": str(self.folder / name), "content": content}

    def edit(self, name, old, new):
        return "edit", {"filePath": str(self.folder / name), "oldString": old, "newString": new}

    def shell(self, command, **options):
        return "bash", {"command": command, "description": "run", **options}

    def background(self, command):
        return self.shell(f"{command} 2>&1 &")


class PiTools:
    name, settings_file = "pi", ".pi/agent/extensions/stateguard.js"

    def read(self, name, **options):
        return "read", {"path": name, **options}

    def write(self, name, content):
        return "write", {"path": name, "content": content}

    def edit(self, name, old, new):
        return "edit", {"path": name, "edits": [{"oldText": old, "newText": new}]}

    def shell(self, command, **options):
        return "bash", {"command": command, **options}

    def background(self, command):
        return self.shell(f"{command} 2>&1 &")


class CopilotTools:
    name, settings_file = "copilot", ".copilot/hooks/stateguard.json"

    def read(self, name, **options):
        return "view", {"path": str(self.folder / name), **options}

    def write(self, name, content):
        if (self.folder / name).exists():  # its tools only create
            return self.shell(f"cat > {name} <<'END'\n{content}END")
        return self.create(name, content)

    def create(self, name, content):
        return "create", {"path": str(self.folder / name), "file_text": content}

    def edit(self, name, old, new):
        return "edit", {"path": str(self.folder / name), "old_str": old, "new_str": new}

    def shell(self, command, **options):
        return "bash", {"command": command, "description": "run", **options}

    def background(self, command):
        return self.shell(command, mode="async")
