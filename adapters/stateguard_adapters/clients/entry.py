"""The servers in a config, whichever way its client spells a command."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from stateguard import Misuse
from stateguard.adapter import visible
from stateguard_adapters.clients.catalog import CLAUDE_CODE, CODEX, OTHER, Client, Location, recognise
from stateguard_adapters.clients.editing.document import Document, KeyPath, dotted
from stateguard_adapters.clients.editing.json_document import JsonDocument
from stateguard_adapters.clients.editing.toml_document import TomlDocument


class LeftAlone(Exception):
    """An entry cannot be changed safely. The message gives the reason."""


@dataclass(frozen=True)
class ServerEntry:
    """One server. Its command line is an array, a `command` with `args`, or Zed's nested `path` with `args`."""

    location: Location
    client: Client
    document: Document
    path: KeyPath

    @property
    def name(self) -> str:
        """The server's key in the config."""
        return str(self.path[-1])

    @property
    def label(self) -> str:
        """The name, with its project where one file holds several."""
        return f"{self.name} (in {self.project})" if self._is_under_a_project else self.name

    @property
    def project(self) -> str | None:
        """The folder that the entry is for. None if it is for all."""
        return str(self.path[1]) if self._is_under_a_project else self.location.project

    @property
    def data(self) -> dict[str, Any]:
        """A copy of the entry as it is now."""
        return dict(self.document.get(self.path))

    @property
    def disabled(self) -> bool:
        """Whether the entry itself tells the client not to start it."""
        data = self.data
        return data.get("disabled") is True or data.get("enabled") is False

    @property
    def env_path(self) -> KeyPath:
        """Where the server's environment is, or would be."""
        return (*self._holder, self.client.env_key)

    @property
    def args_path(self) -> KeyPath:
        """Where the array with the arguments is, or would be."""
        return (*self._holder, "args") if self._program_path else self.at("command")

    def at(self, *steps: str | int) -> KeyPath:
        """A path inside the entry."""
        return (*self.path, *steps)

    def argv(self) -> list[str]:
        """The command line, which is empty for an entry that has none."""
        if self.document.get(self.at("command")) in (None, "", []):
            return []
        words = self.document.get(self.args_path, [])
        if isinstance(words, list) and (program := self._program_path):
            words = [self.document.get(program), *words]
        if not isinstance(words, list) or not all(isinstance(word, str) for word in words):
            raise LeftAlone("its command and arguments are not all strings")
        return words

    def word_path(self, index: int) -> KeyPath:
        """Where a word of `argv` after the first is."""
        return (*self.args_path, index - 1 if self._program_path else index)

    def prepend(self, words: Sequence[str]) -> None:
        """Put words before the command line. The old ones keep their spelling."""
        added: list[object] = list(words)
        if program := self._program_path:
            added = [*words[1:], self.document.spelled(program)]
            self.document.set(program, words[0])
        for word in reversed(added):
            self.document.insert((*self.args_path, 0), word)

    def drop(self, count: int) -> None:
        """Undo `prepend`."""
        if program := self._program_path:
            self.document.set(program, self.document.spelled(self.word_path(count)))
        for _ in range(count):
            self.document.remove((*self.args_path, 0))

    def remove_if_empty(self, path: KeyPath) -> None:
        """Remove an array or object that `wrap` added, unless it has gained an item or a comment."""
        if self.document.get(path) in ([], {}) and not self.document.spelled(path).text[1:-1].strip():
            self.document.remove(path)

    @property
    def _is_under_a_project(self) -> bool:
        return self.path[0] == "projects" and len(self.path) > 1

    @property
    def _holder(self) -> KeyPath:
        return self.at("command") if isinstance(self.document.get(self.at("command")), dict) else self.path

    @property
    def _program_path(self) -> KeyPath | None:
        command = self.document.get(self.at("command"))
        if isinstance(command, list):
            return None
        return self.at("command", "path") if isinstance(command, dict) else self.at("command")


class Servers:
    """A config's text, parsed, with the entries in it."""

    def __init__(self, location: Location, text: str) -> None:
        self._location = location
        self.document: Document = (TomlDocument if location.client is CODEX else JsonDocument)(text, location.path)
        self.client = location.client or recognise(self.document)
        self.entries = [
            self._entry((*section, name))
            for pattern in self.client.sections
            for section in self._sections(pattern)
            for name in self.document.keys(section)
            if self._is_server((*section, name))
        ]
        if self.client in (CLAUDE_CODE, OTHER) and location.project and "mcpServers" not in self.document.keys(()):
            self.entries += filter(_is_bare_server, (self._entry((name,)) for name in self.document.keys(())))

    def _entry(self, path: KeyPath) -> ServerEntry:
        return ServerEntry(self._location, self.client, self.document, path)

    def _sections(self, pattern: KeyPath) -> Iterator[KeyPath]:
        if "*" in pattern:
            before, after = pattern[: pattern.index("*")], pattern[pattern.index("*") + 1 :]
            for key in self.document.keys(before):
                yield from self._sections((*before, key, *after)) if key != "*" else ()
        elif self.document.keys(pattern):
            yield pattern
        elif self.document.get(pattern):
            raise Misuse(
                f"{self._location.path}: {visible(dotted(pattern))} should map each server's name to its settings"
            )

    def _is_server(self, path: KeyPath) -> bool:
        data = self.document.get(path)
        if path[:-1] == ("mcp",):  # opencode's newer format keeps other settings at this level
            return isinstance(data, dict) and isinstance(data.get("type"), str)
        return isinstance(data, dict)


def _is_bare_server(entry: ServerEntry) -> bool:
    """A plug-in's `.mcp.json` may have its servers at the top level, where other files have their settings."""
    return any(isinstance(entry.document.get(entry.at(key)), str) for key in ("command", *entry.client.url_keys))
