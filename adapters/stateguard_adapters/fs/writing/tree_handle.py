"""The handle of a tree: a file handle for each path beneath it, held to what the tree's snapshot says."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

from stateguard import Misuse, Snapshot, Unverifiable
from stateguard.adapter import quoted, visible
from stateguard_adapters.fs.observing.reading import FILE, WORDS, link_reading, read_entry
from stateguard_adapters.fs.observing.selection import Extent, Selection
from stateguard_adapters.fs.observing.snapshots import snapshot_of
from stateguard_adapters.fs.observing.walk import walk
from stateguard_adapters.fs.paths import Folder, Place, StrPath, absolute, beneath, resolve, unquoted
from stateguard_adapters.fs.writing.handle import FileHandle

if TYPE_CHECKING:
    from stateguard.adapter import Verify

_WORD_OF = {hashed: word for word, hashed in WORDS.items()}


class TreeHandle:
    """What `held[tree]` gives. `held[tree]["a/b.txt"]` is a `FileHandle` that cannot reach outside the tree.

    Iterating gives the relative path of each regular file that was verified.
    """

    def __init__(self, tree: Extent, snapshot: Snapshot, verify: Verify) -> None:
        self._tree = tree
        self._snapshot = snapshot
        self._verify = verify
        self._top = os.fsdecode(snapshot.texts.get("target", b"")) or os.path.realpath(tree.path)
        self._handles: dict[str, FileHandle] = {}
        self._selection: Selection | None = None
        self._stack: contextlib.ExitStack | None = contextlib.ExitStack()
        self._mutex = threading.Lock()

    def __enter__(self) -> TreeHandle:
        return self

    def __exit__(self, *_: object) -> None:
        with self._mutex:
            stack, self._stack = self._stack, None
        if stack:
            stack.close()

    def __iter__(self) -> Iterator[str]:
        base, members = self._tree.base, self._snapshot.members
        return iter(sorted(unquoted(uri[len(base) :]) for uri in members if members[uri].get("type") == FILE))

    def __contains__(self, path: StrPath) -> bool:
        relative = beneath(absolute(path, self._tree.path), self._tree.path)
        return bool(relative) and self._snapshot.members.get(self._uri(relative or ""), {}).get("type") == FILE

    def __getitem__(self, path: StrPath) -> FileHandle:
        named = absolute(path, self._top)
        with self._mutex:
            if self._stack is None:
                raise Misuse(f"the handle of {visible(self._tree.path)} was used after its `with` block ended")
            if named not in self._handles:
                self._handles[named] = self._stack.enter_context(self._open(named))
            return self._handles[named]

    def _uri(self, relative: str) -> str:
        return self._tree.base + quoted(relative)

    def _open(self, named: str) -> FileHandle:
        try:
            with resolve(named, self._top) as place:
                if (relative := beneath(place.path, self._top)) is None:  # the tree itself has become a link
                    message = visible(f"{self._tree.path} no longer leads to the folder that was verified")
                    raise Unverifiable(message, uri=self._tree.uri, code="outside_root")
        except Unverifiable as refusal:
            self._verify(self._snapshot, refusal)
            raise
        self._require_known_links(place)
        facets = dict(self._snapshot.members.get(self._uri(relative), {}))
        if not facets:
            self._require_covered(relative)
            if not self._tree_selection().counts_folders and os.path.isdir(place.path):
                raise Misuse(visible(f"{self._tree.path}/{relative} is a folder, and this tree counts only files"))
        texts = {name: _WORD_OF[value] for name, value in facets.items() if value in _WORD_OF}
        expected = snapshot_of(self._uri(relative), place.path, (facets, texts), self._top)
        return FileHandle(named, self._top, expected, self._verify)

    def _require_known_links(self, place: Place) -> None:
        """Each step inside the tree must be the folder or the link that was verified."""
        for path, text in [*place.route, (place.path, None)]:
            if not (relative := beneath(path, self._top)):
                continue
            uri = self._uri(relative)
            known = self._snapshot.members.get(uri, {})
            if text is None and "target" not in known:
                continue
            if not known:
                self._require_covered(relative)
            if text is None:
                facets, texts = read_entry(Folder(None, os.path.dirname(path)), os.path.basename(path))
            else:
                facets, texts = link_reading(text)
            self._verify(Snapshot(uri, known, bool(known)), Snapshot(uri, facets, bool(facets), texts))

    def _require_covered(self, relative: str) -> None:
        """A path that is no member was verified as absent only if a file there would have been one."""
        if not (relative and self._tree_selection().reaches(relative, False)):
            raise Misuse(visible(f"{self._tree.path}/{relative} is left out of this tree, so it was not verified"))

    def _tree_selection(self) -> Selection:
        if self._selection is None:
            self._selection = self._tree.selection(self._top)
            if self._tree.gitignore and self._snapshot.exists:
                with resolve(self._top) as place, place.folder.child(place.name, listable=True) as top:
                    for _ in walk(top, self._selection):
                        pass
        return self._selection
