"""All the content that stateguard keeps. It goes in with `add`, comes out by its digest with `read`, and is deleted
together by `forget_content`.

It lies in two places, for one reason each. `Texts`, from which diffs are made, are rows of the store, since they must
reach every replica and stay apart by scope. `Copies` of files are large and belong to one machine, so they are on disk.
Beside those, in the same folder, lie the files that a handle took off their paths. They have no digest for a name,
because another program may still have one open and go on writing to it.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Collection, Iterable
from hashlib import sha256

from stateguard import limits
from stateguard.core.errors import Unverifiable
from stateguard.core.snapshot import Snapshot, digest
from stateguard.core.system.files import write_atomically
from stateguard.core.system.home import home
from stateguard.core.text import quoted
from stateguard.stores.interface import Store

_FOLDER = "displaced"
_SPACES = "content/"
_TEXT_SECONDS = 7 * 86400
_PARTS = ".parts"


class Texts:
    """The texts that one scope keeps for diffs. They are a convenience, so a store that fails is no error here."""

    def __init__(self, store: Store, scope: str) -> None:
        self._store = store
        self._space = _SPACES + quoted(scope)

    def add(self, *snapshots: Snapshot) -> None:
        """Keep the bytes behind the facets of some snapshots."""
        texts = {
            wanted: text
            for snapshot in snapshots
            for wanted, text in snapshot.texts_by_digest().items()
            if len(text) <= limits.DIFFED_TEXT_BYTES
        }
        if not texts:
            return
        with contextlib.suppress(Unverifiable):
            self._store.put(self._space, texts, _TEXT_SECONDS)
            # By chance, about once per megabyte: a hook is a new process each time and cannot count.
            if int.from_bytes(os.urandom(3)) >> 4 < 1024 + sum(map(len, texts.values())):
                self._store.trim(_SPACES, limits.KEPT_TEXTS_BYTES)

    def read(self, wanted: str) -> bytes | None:
        """The bytes of a digest, if they are still there."""
        try:
            return self._store.get(self._space, wanted)
        except Unverifiable:
            return None


class Copies:
    """Versions of files, each stored once. They stay until whoever knows which are still needed calls `sweep`.

    A large file is stored in parts, so that a small write to it costs one part and not another copy.
    """

    PART_BYTES = 1 << 18

    def __init__(self, *, copying: bool = True) -> None:
        self.folder = home(_FOLDER, "copies")
        #: Without it, content is only hashed.
        self.copying = copying
        #: The bytes that this object has written.
        self.written = 0

    def add(self, data: bytes) -> str:
        """Store content in one piece, and return its digest. Raises `OSError`."""
        found = digest(data)
        if self.copying and _bytes_of(self.path(found)) != data:
            self._write(self.path(found), data)
        return found

    def add_parts(self, parts: Iterable[bytes]) -> tuple[str, int]:
        """Store content that comes `PART_BYTES` at a time, and return its digest and size. Raises `OSError`."""
        whole, size, names = sha256(), 0, []
        for part in parts:
            whole.update(part)
            size += len(part)
            names.append(self.add(part))
        found = "sha256:" + whole.hexdigest() if names else self.add(b"")
        if self.copying and len(names) > 1:
            self._write(self.path(found) + _PARTS, " ".join(names).encode())
        return found, size

    def read(self, wanted: str) -> bytes | None:
        """The bytes of a digest. None if its copy is missing or damaged."""
        if not wanted.startswith("sha256:"):
            return None
        data = _bytes_of(self.path(wanted))
        if data is None and (parts := self._parts(wanted)):
            data = b"".join(_bytes_of(self.path(part)) or b"" for part in parts)
        return data if data is not None and digest(data) == wanted else None

    def has(self, wanted: str, size: int) -> bool:
        """Whether there is a copy that looks whole."""
        if _size(self.path(wanted)) == size:
            return True
        parts = self._parts(wanted) if size > self.PART_BYTES else []
        return bool(parts) and sum(max(_size(self.path(part)), 0) for part in parts) == size

    def path(self, wanted: str) -> str:
        """Where the copy of a digest lies, if it is stored in one piece."""
        return self.folder + os.sep + wanted.removeprefix("sha256:")

    def pin(self, wanted: str) -> str | None:
        """The path of a copy in one piece, which a person can open. None if there is no copy."""
        if not os.path.isfile(self.path(wanted)) and (data := self.read(wanted)) is not None:
            with contextlib.suppress(OSError):
                self.add(data)
        return self.path(wanted) if os.path.isfile(self.path(wanted)) else None

    def sizes(self) -> dict[str, int]:
        """The size of each file in the folder, by name."""
        try:
            with os.scandir(self.folder) as listing:
                return {entry.name: _size(entry.path) for entry in listing}
        except OSError:
            return {}

    def names(self, wanted: str, present: Collection[str]) -> list[str]:
        """Those of the folder's files that hold a digest."""
        whole = wanted.removeprefix("sha256:")
        parts = self._parts(wanted) if whole + _PARTS in present else []
        names = [whole, whole + _PARTS, *(part.removeprefix("sha256:") for part in parts)]
        return [name for name in names if name in present]

    def sweep(self, names: Iterable[str]) -> None:
        """Delete files of the folder."""
        for name in names:
            with contextlib.suppress(OSError):
                os.unlink(os.path.join(self.folder, name))

    def _parts(self, wanted: str) -> list[str]:
        listed = (_bytes_of(self.path(wanted) + _PARTS) or b"").decode(errors="replace").split()
        return [name for name in listed if name.removeprefix("sha256:").isalnum()]

    def _write(self, path: str, data: bytes) -> None:
        write_atomically(path, data)
        self.written += len(data)


def bytes_on_disk() -> int:
    """The room that all kept versions take, with the history of them."""
    return sum(max(_size(path), 0) for path in _files())


def forget_content(store: Store) -> int:
    """Delete every text, every version and the history of them. Returns how many versions there were."""
    import shutil

    count = sum("." not in os.path.basename(path) for path in _files() if os.path.dirname(path) != home(_FOLDER))
    if os.path.isdir(home(_FOLDER)):
        shutil.rmtree(home(_FOLDER))
    store.drop(_SPACES)
    return count


def _files() -> list[str]:
    return [os.path.join(folder, name) for folder, _, names in os.walk(home(_FOLDER)) for name in names]


def _bytes_of(path: str) -> bytes | None:
    with contextlib.suppress(OSError), open(path, "rb") as stream:
        return stream.read()
    return None


def _size(path: str) -> int:
    try:
        return os.lstat(path).st_size
    except OSError:
        return -1
