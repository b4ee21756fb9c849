"""Get the content of a version, from its copy or from git."""

from __future__ import annotations

import stat
from collections.abc import Iterable

from stateguard.adapter import Copies
from stateguard_adapters.workspace.files.layout import is_text
from stateguard_adapters.workspace.files.repository import blobs, name_in
from stateguard_adapters.workspace.history import sqlite_files
from stateguard_adapters.workspace.history.database import History
from stateguard_adapters.workspace.history.model import Version

_LARGEST_TEXT = 4 << 20


class Versions:
    """It remembers what git has answered, so it serves one hook and no more."""

    def __init__(self, history: History, copies: Copies) -> None:
        self.history, self.copies = history, copies
        self._blobs: dict[tuple[str, str], bytes | None] = {}

    def fetch(self, wanted: Iterable[tuple[str, str, str]]) -> None:
        """Ask git at once for many files, each given by its project, a commit and its path."""
        asked: dict[str, list[tuple[str, str]]] = {}
        for top, commit, path in dict.fromkeys(wanted):
            if commit and (commit, path) not in self._blobs:
                asked.setdefault(top, []).append((commit, path))
        for top, keys in asked.items():
            found = blobs(top, [f"{commit}:{name_in(top, path)}" for commit, path in keys])
            self._blobs |= zip(keys, found, strict=True)

    def committed(self, top: str, commit: str, path: str) -> bytes | None:
        """A file as a commit has it. None if it has none."""
        self.fetch([(top, commit, path)])
        return self._blobs.get((commit, path))

    def content(self, top: str, path: str, version: Version) -> bytes | None:
        """The bytes of a version. They are empty for a free path, and None if there is no copy."""
        if version.digest and (data := self.copies.read(version.digest)) is not None:
            return data
        if version.commit or not version.digest:
            return self.committed(top, version.commit, path) or b""
        return None

    def exists(self, top: str, path: str, version: Version) -> bool:
        """Whether there was a file in that version."""
        return bool(version.digest) or self.committed(top, version.commit, path) is not None

    def text(self, top: str, path: str, version: Version) -> bytes | None:
        """The content as lines that can be compared. None for what has no lines, or no copy."""
        return None if stat.S_ISLNK(version.mode) else as_text(self.content(top, path, version))


def as_text(content: bytes | None) -> bytes | None:
    """The lines of a text, or the rows of a database. None for anything else."""
    if content is not None and content.startswith(sqlite_files.MAGIC):
        return sqlite_files.rows_as_lines(content)
    return content if content is not None and len(content) <= _LARGEST_TEXT and is_text(content) else None
