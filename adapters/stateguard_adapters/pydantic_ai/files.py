"""Recognise the file tools of Pydantic AI Harness, and find the files behind their paths."""

from __future__ import annotations

import os
import re
from functools import partial
from typing import Any

from pydantic_ai import ModelRetry

from stateguard_adapters.frameworks.functions.declarations import Arguments
from stateguard_adapters.frameworks.invocation import FileTool, preset
from stateguard_adapters.frameworks.releases import internals_of, unsupported
from stateguard_adapters.fs import File

_PACKAGE = "pydantic_ai_harness.filesystem"
_NUMBERED = re.compile(r"^ *(\d+)\t", re.MULTILINE)
_SUCCESS = {"write_file": "Wrote ", "edit_file": "Edited "}


def file_tool(function: Any, name: str, arguments: Arguments) -> FileTool | None:
    """`name` is the one that the toolset gave the tool, before any prefix. None for any other tool."""
    toolset = getattr(function, "__self__", None)
    if not any(kind.__module__.startswith(_PACKAGE) for kind in type(toolset).__mro__):
        if str(getattr(function, "__module__", "")).startswith(_PACKAGE) and preset("pydantic-ai-harness").find(name):
            raise unsupported("pydantic-ai-harness", f"{name} is not a method of its toolset")
        return None
    one = [{"old_text": arguments.get("old_text"), "new_text": arguments.get("new_text")}]
    return FileTool(
        "pydantic-ai-harness",
        name,
        partial(_locate, toolset),
        {"replacements": arguments.get("replacements") or one},
        lines=_lines,
        # A listener's veto comes back as an ordinary reply.
        succeeded=lambda reply: str(reply).startswith(_SUCCESS.get(name, "")),
    )


def _lines(reply: str) -> slice | None:
    if numbers := _NUMBERED.findall(reply):
        return slice(int(numbers[0]) - 1, int(numbers[-1]))
    return slice(0, 0) if "does not fit the read window" in reply else None


@internals_of("pydantic-ai-harness")
def _locate(toolset: Any, path: str) -> File | None:
    try:
        toolset._safe_resolve(path)
    except (ModelRetry, ValueError, OSError):
        return None  # the tool rejects it too, and a refusal must not quote a file that is denied
    return File(os.path.join(toolset._cwd, path))
