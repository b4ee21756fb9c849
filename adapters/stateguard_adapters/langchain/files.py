"""Recognise the file and shell tools that come with LangChain and its packages, and find where they work.

None of them says where a tool keeps its files, so this looks at the middleware that made the tool.
"""

from __future__ import annotations

import inspect
import os
import re
from functools import partial
from typing import Any

from langgraph.types import Command

from stateguard_adapters.frameworks.agent_tool import Arguments, FileTool, preset
from stateguard_adapters.frameworks.releases import Release
from stateguard_adapters.fs import File

DEEP_AGENTS = Release("deepagents", "0.7.32")
_ANTHROPIC = Release("langchain-anthropic", "1.9.3")
_WINDOW = re.compile(r"^@@ lines (\d+)-(\d+)", re.MULTILINE)


def file_tool(tool: Any, arguments: Arguments) -> FileTool | None:
    """None for any other tool, whatever its name, and for one that keeps its files in the graph's state."""
    package = package_of(tool)
    if package == "deepagents" and preset("deepagents").find(tool.name):
        return _of_deepagents(tool, arguments)
    name = f"{getattr(tool, 'name', '')} {arguments.get('command')}"
    if package == "langchain_anthropic" and preset("langchain-anthropic").find(name):
        return _of_anthropic(tool, name)
    return None


def shell_folder(tool: Any) -> str | None:
    """Where the shell of LangChain or of Deep Agents starts. None for any other tool."""
    try:
        middleware = _maker(tool)
    except (AttributeError, KeyError, ValueError):
        return None
    backend = getattr(middleware, "backend", None)
    folder = getattr(middleware, "_workspace_root", None) or getattr(getattr(backend, "default", backend), "cwd", None)
    return os.fsdecode(folder) if isinstance(folder, str | os.PathLike) else None


def package_of(tool: Any) -> str:
    """The package that defines a tool's function. Its modules are private, and may move."""
    function = getattr(tool, "func", None)
    return function.__module__.partition(".")[0] if inspect.isfunction(function) else ""


def captured(function: Any, name: str) -> Any:
    """A variable of the function that defined this one."""
    return dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))[name].cell_contents


def _maker(tool: Any) -> Any:
    return captured(inspect.unwrap(tool.func), "self")


@DEEP_AGENTS.internals()
def _of_deepagents(tool: Any, arguments: Arguments) -> FileTool:
    nothing = isinstance(limit := arguments.get("limit"), int) and limit <= 0
    locate = partial(_in_backend, _maker(tool).backend)
    return FileTool("deepagents", tool.name, locate, lines=(lambda _: slice(0, 0)) if nothing else _window)


@_ANTHROPIC.internals()
def _of_anthropic(tool: Any, name: str) -> FileTool | None:
    from langchain_anthropic.middleware.anthropic_tools import _StateClaudeFileToolMiddleware

    if isinstance(middleware := _maker(tool), _StateClaudeFileToolMiddleware):
        return None
    # It reports an error as a plain text, and success as a Command.
    locate = partial(_in_root, middleware)
    return FileTool("langchain-anthropic", name, locate, succeeded=lambda result: isinstance(result, Command))


def _window(reply: str) -> slice | None:
    found = _WINDOW.search(reply)
    return slice(int(found[1]) - 1, int(found[2])) if found else None


@DEEP_AGENTS.internals()
def _in_backend(backend: Any, path: str) -> File | None:
    from deepagents.backends import CompositeBackend, FilesystemBackend
    from deepagents.backends.utils import validate_path

    try:
        path = validate_path(path)
        while isinstance(backend, CompositeBackend):
            backend, path = backend._get_backend_and_key(path)
        if not isinstance(backend, FilesystemBackend):
            return None
        backend._resolve_path(path)
    except (ValueError, OSError, RuntimeError):
        return None  # the tool rejects it too, and a refusal must not quote a file outside the root
    # Links stay unresolved, so that one which is pointed elsewhere counts as a change.
    return File(os.path.join(backend.cwd, path.lstrip("/") if backend.virtual_mode else path))


@_ANTHROPIC.internals()
def _in_root(middleware: Any, path: str) -> File | None:
    try:
        middleware._validate_and_resolve_path(path)
    except (ValueError, OSError, RuntimeError):
        return None
    return File(os.path.join(middleware.root_path, path.lstrip("/")))
