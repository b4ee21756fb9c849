"""Load `stateguard.toml` and presets, and find the rule for a tool."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from stateguard.core.snapshot import digest
from stateguard.core.system.files import write_atomically
from stateguard.core.system.home import home, project_file, read_text

if TYPE_CHECKING:
    from stateguard.rules.schema import Rule, RulesData

VERSION = 1
FILE_NAME = "stateguard.toml"


class Rules:
    """Validated rules. `data` has the shape of the file; the first rule that matches a tool is its rule."""

    def __init__(self, data: RulesData | None = None, path: str | None = None) -> None:
        self.data: RulesData = data or {}
        self.path = path

    @classmethod
    def load(cls, path: str | os.PathLike[str] | None = None, *, folder: str | None = None) -> Rules:
        """Load a file. With no path: the one in `folder` or the working folder, the state folder's, or none."""
        if path is None:
            path = project_file(FILE_NAME, folder)
            if not os.path.lexists(path):
                return cls()
        path = os.path.abspath(path)
        text = read_text(path, "rules file")
        return cls(_cached(text, f"rules file {path}"), path)

    @classmethod
    def parse(cls, text: str, source: str = "rules") -> Rules:
        """Validate rules given as TOML text."""
        return cls(_parse(text, source))

    @classmethod
    def preset(cls, path: str | os.PathLike[str]) -> Rules:
        """Load rules that ship with an adapter. Its tests validate them, so that its users need not wait."""
        return cls(_cached(read_text(path, "preset"), f"preset {path}", trusted=True), os.fspath(path))

    def then(self, *fallbacks: Rules) -> Rules:
        """These rules and settings, followed by the rules of each fallback."""
        rules = [rule for part in (self, *fallbacks) for rule in part.data.get("rule", ())]
        return Rules({**self.data, "rule": rules}, self.path)

    def find(self, tool: str, server: str | None = None) -> Rule | None:
        """The rule for a tool. One that names a server holds only there."""
        for rule in self.data.get("rule", ()):
            if rule.get("server", server) == server and matches_tool(rule["tool"], tool):
                return rule
        return None


def matches_tool(pattern: str, tool: str) -> bool:
    """Whether a rule's `tool`, which may hold `*` and `?`, names a tool."""
    if pattern == tool or not ("*" in pattern or "?" in pattern):
        return pattern == tool
    from fnmatch import fnmatchcase

    return fnmatchcase(tool, pattern)


def select(arguments: object, path: str) -> Sequence[Any]:
    """The values at a path such as `path`, `paths[]` or `edits[].oldText`; None for each one that is missing."""
    values: list[Any] = [arguments]
    for step in path.split("."):
        name = step.removesuffix("[]")
        if name:
            values = [value.get(name) if isinstance(value, dict) else None for value in values]
        if name != step:
            values = [item for value in values for item in (value if isinstance(value, list) else [None])]
    return values


def _parse(text: str, source: str, *, trusted: bool = False) -> Any:
    from stateguard.core.validation import parse_toml, require_version, validate

    data = parse_toml(text, source)
    if not trusted:
        from stateguard.rules.schema import RulesData

        require_version({"version": VERSION, **data}, VERSION, source)
        validate(RulesData, data, source)
    return data


def _cached(text: str, source: str, *, trusted: bool = False) -> Any:
    """Parse once for each text and release: validating costs about ten interpreter starts."""
    from stateguard import __version__

    cache = home("cache", f"rules-{digest(f'{__version__} {trusted} {text}'.encode())[7:39]}.json")
    with contextlib.suppress(OSError, ValueError), open(cache, "rb") as stream:
        return json.load(stream)
    data = _parse(text, source, trusted=trusted)
    with contextlib.suppress(OSError, TypeError):
        write_atomically(cache, json.dumps(data).encode())
    return data
