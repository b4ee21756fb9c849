"""One path as a resource."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from stateguard import Misuse, Snapshot
from stateguard.adapter import visible
from stateguard_adapters.fs.observing.snapshots import observe
from stateguard_adapters.fs.paths import StrPath, absolute, file_uri, real_uri, unquoted

if TYPE_CHECKING:
    from stateguard.adapter import Verify, Watcher
    from stateguard_adapters.fs.writing.handle import FileHandle


class File:
    """A path: its content, type, executable bit, where it leads, or its absence.

    With `root`, a relative path starts there, and a path that leads out of it is refused.
    """

    __slots__ = ("path", "root", "uri")

    def __init__(self, path: StrPath, *, root: StrPath | None = None) -> None:
        self.root = None if root is None else absolute(root)
        self.path = absolute(path, self.root)
        self.uri = file_uri(self.path)

    def __repr__(self) -> str:
        return f"File({self.path!r}, root={self.root!r})" if self.root else f"File({self.path!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, File) and (self.path, self.root) == (other.path, other.root)

    def __hash__(self) -> int:
        return hash(self.path)

    @classmethod
    def from_uri(cls, uri: str) -> File:
        """The file that a `file://` URI names. Its root, if it had one, comes back with its snapshot."""
        path = unquoted(uri.removeprefix("file://"))
        if not os.path.isabs(path):
            raise Misuse(f"{visible(uri)} does not name an absolute path on this machine")
        return cls(path)

    def identity(self) -> str:
        """The URI of the real path."""
        return real_uri(self.path)

    def is_private(self) -> bool:
        """Whether the file may hold secrets: its name says so, or git ignores it."""
        from stateguard_adapters.fs.privacy import is_private

        return is_private(self.path)

    def snapshot(self) -> Snapshot:
        """Read and hash the file. Content of up to 16 MiB is kept."""
        return observe(self.uri, self.path, self.root)

    def resnapshot(self, previous: Snapshot) -> Snapshot:
        """The same, beneath the root that the earlier snapshot had."""
        return observe(self.uri, self.path, self._root(previous))

    def hold(self, snapshot: Snapshot, verify: Verify) -> FileHandle:
        """The handle that `Guard.use` gives out."""
        from stateguard_adapters.fs.writing.handle import FileHandle

        return FileHandle(self.path, self._root(snapshot), snapshot, verify)

    def watch(self, wake: Callable[[], None], reverts: bool) -> Watcher:
        """The watcher behind `Guard.watch`."""
        from stateguard_adapters.fs.watching.choice import watch

        return watch(self.uri, self.path, None, wake, reverts)

    def _root(self, snapshot: Snapshot) -> str | None:
        if self.root or not snapshot.hints:
            return self.root
        root = snapshot.hints.get("root")
        if root is not None and not (isinstance(root, str) and os.path.isabs(root)):
            raise Misuse(f"the root recorded for {visible(self.path)} is not an absolute path")
        return root
