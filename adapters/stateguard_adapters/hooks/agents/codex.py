"""Codex. Its default model calls tools from a cell of JavaScript; the hooks fire for each call that the cell makes."""

from __future__ import annotations

import contextlib
import json
import os
import re
from functools import cached_property
from typing import Any, ClassVar

from stateguard_adapters.hooks.agents.event import Event
from stateguard_adapters.hooks.agents.file_tool import FileTool
from stateguard_adapters.workspace.plans.plan import Access

_TAIL_BYTES = 1 << 20
_MOST_RELAYED_BYTES = 16 << 20
_CALLS = (b'"type":"custom_tool_call"', b'"type":"function_call"')
_RESULT = b'_call_output"'


class Codex(Event):
    agent, title = "codex", "Codex"
    file_tools: ClassVar = {"apply_patch": FileTool("patch", content="command")}
    prompt_field = "turn_id"
    user_settings, project_settings = "~/.codex/hooks.json", ".codex/hooks.json"
    moved_by: ClassVar = {"CODEX_HOME": "~/.codex"}
    transcripts = "~/.codex/sessions/*/*/*/*.jsonl", rb'"type":"(CommandExecution|FileChange)"|"name":"exec_command"'

    @property
    def failed(self) -> bool:
        output = self.output()
        return self.tool == "apply_patch" and output.startswith("Exit code: ") and output[11:12] != "0"

    def output(self) -> str:
        return self.response if isinstance(self.response, str) else ""

    def _accesses(self, tool: FileTool) -> list[Access]:
        return [] if self.payload.get("tool_target_is_remote") else super()._accesses(tool)

    def turn(self, mark: str | None) -> str | None:
        """No event parts two replies. In the transcript, a reply's calls all stand before the first of its results."""
        start, tail = self._transcript
        own = tail.find(_named(self.payload.get("parent_tool_use_id") or self.call))
        if own < 0:  # a cell made it, and cells are answered in order
            latest = max(tail.rfind(call) for call in _CALLS)
            is_waiting = latest >= 0 and tail.count(_named(self._call_at(latest)), latest) <= 1
            own = latest if is_waiting else len(tail)
        result = tail.rfind(_RESULT, 0, own)
        return f"{self.payload.get('turn_id')} {start + result}" if result >= 0 else None

    def relay_mark(self) -> int | None:
        start, tail = self._transcript
        is_in_cell = b'"name":"exec"' in tail and _named(self.call) not in tail
        return start + tail.rfind(b"\n") + 1 if is_in_cell else None

    def relayed(self, mark: int) -> str:
        texts = []
        with contextlib.suppress(OSError), open(str(self.payload.get("transcript_path")), "rb") as stream:
            stream.seek(mark)
            for line in stream.read(_MOST_RELAYED_BYTES).split(b"\n"):
                with contextlib.suppress(ValueError, LookupError, TypeError):
                    texts += _texts(json.loads(line)["payload"]["output"]) if _RESULT in line else []
        return "\n".join(texts)

    def still_running(self, call: str) -> bool:
        tail = self._transcript[1]
        result = tail.rfind(_named(call) + b',"output":')
        return result < 0 or b"Process running" in tail[result : result + 200 + len(call)]

    @cached_property
    def _transcript(self) -> tuple[int, bytes]:
        """The offset at which the transcript's last part starts, and that part."""
        path = self.payload.get("transcript_path")
        if not isinstance(path, str) or not os.path.isfile(path) or not os.access(path, os.R_OK):
            return 0, b""
        with open(path, "rb") as stream:
            return stream.seek(max(os.fstat(stream.fileno()).st_size - _TAIL_BYTES, 0)), stream.read()

    def _call_at(self, offset: int) -> object:
        """The id of the call on the line that holds an offset into the transcript's end."""
        tail = self._transcript[1]
        with contextlib.suppress(ValueError, LookupError, TypeError):
            return json.loads(tail[tail.rfind(b"\n", 0, offset) + 1 : tail.find(b"\n", offset)])["payload"]["call_id"]
        return None


def _named(call: object) -> bytes:
    return f'"call_id":{json.dumps(call, ensure_ascii=False)}'.encode(errors="replace")


def _texts(output: Any) -> list[str]:
    """The texts of a result. A cell that prints an object prints it as JSON, so the strings in those count too."""
    texts = [output] if isinstance(output, str) else [part["text"] for part in output if "text" in part]
    for text in list(texts):
        # The closing quote may have been cut off.
        for string in re.findall(r'(?<=[:,\[ ])"((?:[^"\\\n]|\\["\\/bfnrt]|\\u[0-9a-f]{4})*)', text):
            texts.append(json.loads(f'"{string}"', strict=False))
    return texts
