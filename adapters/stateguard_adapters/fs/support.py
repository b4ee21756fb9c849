"""What this kernel and file system can guarantee, found by trying."""

from __future__ import annotations

import contextlib
import os

from stateguard_adapters.fs import paths
from stateguard_adapters.fs.paths import Folder, StrPath, absolute, resolve
from stateguard_adapters.fs.system import TRUSTED_STAT, file_system, linux
from stateguard_adapters.fs.writing import leases
from stateguard_adapters.fs.writing.renames import EXCHANGE, in_one_step


def file_support(folder: StrPath = ".") -> dict[str, bool | None]:
    """Each feature, and whether it works in a folder. None where the folder cannot be written to find out."""
    with resolve(absolute(folder)) as place, place.folder.child(place.name) as opened:
        device = os.stat(opened.path).st_dev
        exchange, lease = _try_writing(opened, device) if linux() else (False, False)
    return {
        "resolution by descriptor": paths.BY_DESCRIPTOR,
        "atomic exchange": exchange,
        "leases": lease,
        "sealed execution": linux() and _can_seal(),
        "inotify": linux() and _can_watch(),
        "stat shortcut": file_system(device) in TRUSTED_STAT,
    }


def _try_writing(folder: Folder, device: int) -> tuple[bool | None, bool | None]:
    first, second, third = (f".stateguard-{os.urandom(8).hex()}.tmp" for _ in range(3))
    try:
        with contextlib.ExitStack() as stack:
            for name in (first, second):
                os.close(folder.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL))
                stack.callback(folder.unlink, name)
            return in_one_step(folder, first, folder, second, EXCHANGE), leases.work_in(folder, third, device)
    except OSError:
        return None, None


def _can_seal() -> bool:
    from stateguard_adapters.fs.running.sealed import SealedCopy

    try:
        with SealedCopy("probe", True, b"") as copy:
            return bool(copy.pass_fds) and os.access(copy.path, os.X_OK)
    except OSError:
        return False


def _can_watch() -> bool:
    from stateguard_adapters.fs.watching.inotify import Inotify

    try:
        Inotify().close()
    except OSError:
        return False
    return True
