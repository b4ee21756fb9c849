"""One path as a resource."""

from __future__ import annotations

import os
import stat

from stateguard import Snapshot
from stateguard.adapter import quoted


class File:
    """A path: its content, type, executable bit, where it leads, or its absence."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.path.join(os.getcwd(), path)
        self.uri = "file://" + quoted(self.path)

    @classmethod
    def from_uri(cls, uri: str) -> File:
        from urllib.parse import unquote

        return cls(unquote(uri.removeprefix("file://"), errors="surrogateescape"))

    def identity(self) -> str:
        return "file://" + quoted(os.path.realpath(self.path))

    def snapshot(self) -> Snapshot:
        texts = {"target": os.fsencode(os.path.realpath(self.path))}
        try:
            mode = os.stat(self.path).st_mode
        except (FileNotFoundError, NotADirectoryError):
            return Snapshot.of(self.uri, texts, exists=False)
        if not stat.S_ISREG(mode):
            return Snapshot.of(self.uri, texts | {"type": b"directory" if stat.S_ISDIR(mode) else b"special"})
        with open(self.path, "rb") as stream:
            texts |= {
                "type": b"file",
                "executable": b"yes" if mode & 0o111 else b"no",
                "content": stream.read(),
            }
        return Snapshot.of(self.uri, texts)
