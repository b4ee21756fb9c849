"""The append-only file that a test and its server processes share.

Every process applies the same entries in the same order, so they agree on the state without a lock, and one that
is killed holds nobody up.
"""

from __future__ import annotations

import json
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

VERSION = 1
FILE = f"journal-v{VERSION}.jsonl"


class Journal:
    """One reader's and writer's place in the file."""

    def __init__(self, folder: str) -> None:
        self._path = os.path.join(folder, FILE)
        self._offset = 0

    def append(self, entry: dict[str, Any]) -> None:
        # The first newline ends whatever a killed writer left unfinished.
        data = f"\n{json.dumps(entry)}\n".encode()
        descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            if os.write(descriptor, data) != len(data):
                raise OSError(f"{self._path}: the disk took only part of an entry")
        finally:
            os.close(descriptor)

    def unread(self) -> Iterator[dict[str, Any]]:
        """The entries that this reader has not been given yet."""
        if not os.path.exists(self._path):
            return
        with open(self._path, "rb") as stream:
            stream.seek(self._offset)
            for line in stream:
                if not line.endswith(b"\n"):
                    return
                self._offset += len(line)
                if line == b"\n":
                    continue
                try:
                    entry = json.loads(line)
                except ValueError:
                    continue
                yield entry
