"""A folder and everything beneath it, as one resource."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from stateguard import Misuse, Snapshot
from stateguard.adapter import digest, quoted, register_scheme, visible
from stateguard_adapters.fs.observing.reading import FOLDER, read_entry
from stateguard_adapters.fs.observing.scan import Scan
from stateguard_adapters.fs.observing.selection import Extent, Selection, pattern_list
from stateguard_adapters.fs.observing.snapshots import unreadable
from stateguard_adapters.fs.paths import StrPath, absolute, file_uri, real_uri, resolve, unquoted

if TYPE_CHECKING:
    from stateguard.adapter import Verify, Watcher
    from stateguard_adapters.fs.writing.tree_handle import TreeHandle


class Tree:
    """The files, symlinks and folders beneath a folder. Patterns are written as in .gitignore.

    With `trust_stat`, old files on ext4 are not read again while their status is the same. That misses a
    write through a shared memory mapping.
    """

    def __init__(
        self,
        path: StrPath,
        *,
        include: str | Iterable[str] = (),
        exclude: str | Iterable[str] = (),
        gitignore: bool = False,
        trust_stat: bool = False,
        root: StrPath | None = None,
    ) -> None:
        self.root = None if root is None else absolute(root)
        self.path = absolute(path, self.root)
        self.include = pattern_list(include, "include")
        self.exclude = pattern_list(exclude, "exclude")
        self.gitignore = bool(gitignore)
        self.trust_stat = bool(trust_stat)
        # The options are part of the name: other patterns make another resource.
        options = [
            *(f"include={quoted(pattern)}" for pattern in self.include),
            *(f"exclude={quoted(pattern)}" for pattern in self.exclude),
            *(flag for flag in ("gitignore", "trust_stat") if getattr(self, flag)),
            *([f"root={quoted(self.root)}"] if self.root else []),
        ]
        self.uri = f"tree://{quoted(self.path)}?{'&'.join(options)}".removesuffix("?")

    def __repr__(self) -> str:
        return f"<Tree {visible(unquoted(self.uri.removeprefix('tree://')))}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tree) and self.uri == other.uri

    def __hash__(self) -> int:
        return hash(self.uri)

    @classmethod
    def from_uri(cls, uri: str) -> Tree:
        """The tree, with its options, that a `tree://` URI names."""
        path, _, query = uri.removeprefix("tree://").partition("?")
        options: dict[str, Any] = {"include": [], "exclude": []}
        for option in filter(None, query.split("&")):
            name, _, value = option.partition("=")
            if name in ("include", "exclude"):
                options[name].append(unquoted(value))
            elif option in ("gitignore", "trust_stat"):
                options[name] = True
            elif name == "root" and os.path.isabs(unquoted(value)):
                options[name] = unquoted(value)
            else:
                raise Misuse(visible(f"{uri}: unknown option '{option}'; was it written by a newer stateguard?"))
        if not os.path.isabs(unquoted(path)):
            raise Misuse(f"{visible(uri)} does not name an absolute path on this machine")
        return cls(unquoted(path), **options)

    def identity(self) -> str:
        """The URI of the real folder. Its lock does not cover the files beneath it."""
        return real_uri(self.path)

    def snapshot(self) -> Snapshot:
        """Walk the tree and hash every file that counts."""
        return self._observe(None)

    def resnapshot(self, previous: Snapshot) -> Snapshot:
        """The same, keeping texts only of what differs from the earlier snapshot."""
        return self._observe(previous)

    def hold(self, snapshot: Snapshot, verify: Verify) -> TreeHandle:
        """The handle that `Guard.use` gives out."""
        from stateguard_adapters.fs.writing.tree_handle import TreeHandle

        return TreeHandle(self._extent(), snapshot, verify)

    def watch(self, wake: Callable[[], None], reverts: bool) -> Watcher:
        """The watcher behind `Guard.watch`."""
        from stateguard_adapters.fs.watching.choice import watch

        return watch(self.uri, self.path, self._extent(), wake, reverts)

    @property
    def _base(self) -> str:
        """What the URI of each member starts with."""
        return file_uri(self.path).rstrip("/") + "/"

    def _extent(self) -> Extent:
        return Extent(self.uri, self.path, self._base, self.gitignore, self._selection)

    def _selection(self, real_path: str) -> Selection:
        return Selection(real_path, self.include, self.exclude, self.gitignore)

    def _observe(self, previous: Snapshot | None) -> Snapshot:
        try:
            with resolve(self.path, self.root) as place:
                facets, texts = ({}, {}) if place.missing else read_entry(place.folder, place.name)
                exists, texts["target"] = bool(facets), os.fsencode(place.path)
                facets["target"] = digest(texts["target"])
                if facets.get("type") != FOLDER:
                    return Snapshot(self.uri, facets, exists, texts)
                scan = Scan(self._base, self._selection(place.path), previous, self.trust_stat)
                with place.folder.child(place.name, listable=True) as top:
                    members = scan.members(top)
        except (OSError, ValueError) as error:
            culprit = str(getattr(error, "filename", ""))
            raise unreadable(self.uri, culprit if os.path.isabs(culprit) else self.path, error) from error
        return Snapshot(self.uri, facets, True, texts | scan.texts, members=members, hints=scan.hints)


register_scheme("tree", Tree)
