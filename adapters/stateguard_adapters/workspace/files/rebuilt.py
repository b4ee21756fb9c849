"""Which files tools can make again, and which may hold secrets, going by the disk and by what git ignores."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence

from stateguard_adapters.fs.git import top_of
from stateguard_adapters.fs.privacy import is_secret_like
from stateguard_adapters.workspace.files import kinds
from stateguard_adapters.workspace.files.repository import ignored_among


def has_tag(folder: str) -> bool:
    """Whether a tool has marked a folder as one that it can make again."""
    return any(os.path.lexists(os.path.join(folder, tag)) for tag in kinds.TAGS)


class Classifier:
    """Sorts many files with one question to git. It remembers the answers, so it serves one hook and no more."""

    def __init__(self) -> None:
        self._tagged: dict[str, bool] = {}
        self._ignored: dict[str, bool] = {}

    def outputs(self, files: Collection[tuple[str, str]]) -> set[str]:
        """Those of the files, each given by its project and path, that are nobody's work as tools make them again."""
        found, doubtful = set(), dict[str, list[str]]()
        for top, path in files:
            name = path[len(top) + 1 :] if top else os.path.join(*path.split(os.sep)[-3:])
            if kinds.is_scratch(name) or kinds.is_log(path) or self.is_tagged(os.path.dirname(path), top):
                found.add(path)
            elif kinds.is_output(name):  # a source may have such a name too, but git would not ignore it
                doubtful.setdefault(top, []).append(path)
        return found.union(*(self._ignored_among(top, paths) for top, paths in doubtful.items()))

    def private(self, paths: Collection[str]) -> set[str]:
        """Those of the files that may hold secrets, by the rule of `File.is_private`."""
        tops = {folder: top_of(folder) for folder in set(map(os.path.dirname, paths))}
        by_top: dict[str, list[str]] = {}
        for path in paths:
            if top := tops[os.path.dirname(path)]:
                by_top.setdefault(top, []).append(path)
        return set(filter(is_secret_like, paths)).union(*(self._ignored_among(*group) for group in by_top.items()))

    def is_tagged(self, folder: str, top: str) -> bool:
        """Whether a folder below a project's top lies in one that a tool has marked as its own."""
        if folder not in self._tagged:
            is_inside = len(folder) > len(top) and folder != (parent := os.path.dirname(folder))
            self._tagged[folder] = is_inside and (has_tag(folder) or self.is_tagged(parent, top))
        return self._tagged[folder]

    def _ignored_among(self, top: str, paths: Sequence[str]) -> set[str]:
        """Outside a repository nothing says that a file is a source, so all count as ignored."""
        if asked := [path for path in paths if path not in self._ignored]:
            found = ignored_among(top, asked) if top and os.path.lexists(os.path.join(top, ".git")) else set(asked)
            self._ignored |= {path: path in found for path in asked}
        return {path for path in paths if self._ignored[path]}
