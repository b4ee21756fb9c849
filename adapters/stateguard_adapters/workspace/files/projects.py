"""Which folders count as projects, and how a path that a shell names is spelled on this system."""

from __future__ import annotations

import os
import re

from stateguard_adapters.fs.git import top_of
from stateguard_adapters.workspace.files import kinds

#: Nothing in these is a person's work.
SYSTEM = ("/bin", "/boot", "/dev", "/etc", "/lib", "/proc", "/sbin", "/sys", "/usr/bin", "/usr/lib", "/usr/local/bin")
#: These are no project themselves, but may hold some. Removable drives are mounted in /run/media.
_SHARED = ("/tmp", "/run", "/var", "/var/tmp", "/usr", "/opt", "/mnt", "/srv", "/private/tmp")


def _is_too_wide(folder: str) -> bool:
    """Whether a folder is no project: the home folder, one above it, or one of the system's."""
    user = os.path.realpath(os.path.expanduser("~"))
    is_system = folder in _SHARED or kinds.is_within(folder, SYSTEM)
    return is_system or kinds.is_within(user, [folder])


def repository_of(path: str) -> str | None:
    """The project that a real path is in, if that is a repository."""
    top = top_of(path)
    return top if top and not _is_too_wide(top) else None


def project_of(folder: str) -> str | None:
    """The project of an agent that works in a folder: its repository, or else the folder."""
    if top := repository_of(folder):
        return top
    is_settings = folder.startswith(os.path.join(os.path.realpath(os.path.expanduser("~")), "."))
    return None if is_settings or _is_too_wide(folder) or not os.path.isdir(folder) else folder


def is_ours(path: str, state_folder: str) -> bool:
    """Whether a path is in stateguard's state folder, which is given as a real path."""
    return (path + os.sep).startswith(state_folder + os.sep)


def native_path(word: str) -> str:
    """On Windows, turn Git Bash's `/c/work` into `c:/work`. Any other path comes back as it is."""
    drive = re.match(r"/(?:mnt/|cygdrive/)?([a-zA-Z])(?:/|$)(.*)", word) if os.name == "nt" else None
    return f"{drive[1]}:/{drive[2]}" if drive else word
