"""What to watch for a file or a tree."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator

from stateguard import Unverifiable
from stateguard.adapter import quoted, visible
from stateguard_adapters.fs.observing.selection import Extent, Selection
from stateguard_adapters.fs.observing.walk import Listing, walk
from stateguard_adapters.fs.paths import Place, beneath, resolve
from stateguard_adapters.fs.writing.displaced import SIDE_NAME

_LIMITS = {
    errno.ENOSPC: "no inotify watches are left; raise fs.inotify.max_user_watches",
    errno.EMFILE: "no inotify instances or descriptors are left; raise fs.inotify.max_user_instances",
}


class Interest:
    """The paths at which something can happen to a file, or to a tree if one is given."""

    def __init__(self, uri: str, place: Place, tree: Extent | None = None) -> None:
        self.uri = uri
        self.path = place.path
        #: The real folders on the way, outermost first. Moving one takes the resource with it.
        self.folders = [path for path, text in place.route if text is None]
        #: Each symlink on the way, and the resource's own entry or the first one that is missing before it.
        self.entries = [path for path, text in place.route if text is not None]
        self.entries.append(os.path.normpath(os.path.join(place.folder.path, [*place.missing, place.name][0])))
        self.is_tree = tree is not None and os.path.isdir(place.path)
        self._base = tree.base if tree else ""
        self._selection: Selection | None = tree.selection(place.path) if tree else None

    def listings(self) -> Iterator[Listing]:
        """The folders of the tree, if it is one."""
        if self._selection and self.is_tree:
            with resolve(self.path) as place, place.folder.child(place.name, listable=True) as top:
                yield from walk(top, self._selection)

    def concerns(self, path: str, is_folder: bool) -> str | None:
        """The URI that is disturbed when an entry is written, made, moved or removed."""
        if path in self.entries or path in self.folders:
            return self.uri
        # A handle's side file comes and goes beside any file that it writes. One that stays is found by the verify.
        if not is_folder and SIDE_NAME.fullmatch(os.path.basename(path)):
            return None
        if self._selection and (relative := beneath(path, self.path)) and self._selection.reaches(relative, is_folder):
            return self._base + quoted(relative)
        return None

    def blind(self, cause: str | OSError) -> Unverifiable:
        """The refusal for when events may have been missed."""
        if isinstance(cause, OSError):
            cause = _LIMITS.get(cause.errno or 0) or cause.strerror or str(cause)
        return cannot_tell(self.uri, self.path, cause)


def cannot_tell(uri: str, path: str, cause: object) -> Unverifiable:
    message = f"cannot tell whether {path} was changed and changed back: {cause}"
    return Unverifiable(visible(message), uri=uri, code="watch_failed")
