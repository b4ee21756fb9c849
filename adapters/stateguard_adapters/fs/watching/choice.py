"""Choose the watcher for a file or a tree."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from stateguard_adapters.fs.paths import resolve
from stateguard_adapters.fs.system import linux
from stateguard_adapters.fs.watching.interest import Interest, cannot_tell

if TYPE_CHECKING:
    from stateguard.adapter import Watcher
    from stateguard_adapters.fs.observing.selection import Extent


def watch(uri: str, path: str, tree: Extent | None, wake: Callable[[], None], reverts: bool) -> Watcher:
    """Start watching a path, and all that counts beneath it if it is a `tree`."""
    try:
        with resolve(path) as place:
            interest = Interest(uri, place, tree)
    except (OSError, ValueError) as error:
        raise cannot_tell(uri, path, error) from error
    try:
        if reverts and linux():  # a verdict rests on silence, so it needs the kernel's queue itself
            from stateguard_adapters.fs.watching.inotify_watcher import InotifyWatcher

            return InotifyWatcher(interest, wake)
        from stateguard_adapters.fs.watching.watchdog_watcher import WatchdogWatcher

        return WatchdogWatcher(interest, wake, reverts)
    except OSError as error:
        raise interest.blind(error) from error
