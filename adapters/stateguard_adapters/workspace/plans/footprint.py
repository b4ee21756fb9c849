"""What a call may touch, as real paths."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from stateguard_adapters.fs.privacy import is_secret_like
from stateguard_adapters.workspace.files.repository import work_trees
from stateguard_adapters.workspace.history.listing import project_of, repository_of
from stateguard_adapters.workspace.plans.plan import Plan

_MOST_FOLDERS = 4
_MOST_NAMES = 2000
_LONGEST_NAME = 1024
_SYSTEM = ("/bin/", "/dev/", "/etc/", "/lib/", "/proc/", "/sbin/", "/sys/", "/usr/bin/", "/usr/lib/", "/usr/local/bin/")
_SEPARATORS = str.maketrans(dict.fromkeys("\"'`;|&<>(){}[],=$@", " "))


class Reach:
    """Taken from a plan before that is narrowed. A file tool has no `command`."""

    def __init__(self, plan: Plan, folder: str, command: str | None) -> None:
        changing = [access for access in plan.accesses if access.effect not in ("read", "use")]
        #: The files that it is known to write, once for each write, and those whose new text it spells out.
        self.targets = [_real(path) for access in changing for path in (access.path, access.to) if path]
        self.spelled = [_real(a.path) for a in changing if a.effect == "replace" and a.content is not None]
        #: The files and folders whose content it is known to destroy.
        self.destroys = [_real(a.to or a.path) for a in changing if a.effect in ("replace", "delete") or a.to]
        self.destroys = [path for path in [*self.destroys, *plan.discards] if path]
        self.moves = {_real(access.path): _real(access.to) for access in changing if access.to}
        used = [_real(access.path) for access in plan.accesses if access.effect == "use"]
        self.scripts = [path for path in used if path not in self.destroys]
        places = list(dict.fromkeys([folder, *plan.folders]))[:_MOST_FOLDERS]
        named = [path for place in places for path in named_paths(command, place)] if command and plan.opaque else []
        #: The other files that a program is given.
        self.named = [path for path in named if path not in used and os.path.isfile(path) and not is_secret_like(path)]
        self.scripts += [path for path in self.named if path.endswith((".patch", ".diff", ".sed", ".awk"))]
        may_change = plan.opaque or changing or plan.drops
        touched = [*map(_real, places), *self.targets, *self.destroys, *filter(os.path.isdir, named)]
        #: The projects to look at.
        self.tops = _projects(folder, touched if may_change else [], plan.opaque and "worktree" in (command or ""))


def _projects(folder: str, touched: list[str], with_work_trees: bool) -> list[str]:
    folders = {path if os.path.isdir(path) else os.path.dirname(path): None for path in touched if path}
    tops = {top: None for top in [project_of(_real(folder)), *map(repository_of, folders)] if top}
    trees = [tree for top in tops if with_work_trees for tree in work_trees(top) if repository_of(tree)]
    return list(dict.fromkeys([*tops, *trees]))


def named_paths(command: str, folder: str) -> list[str]:
    """The real paths of the existing files and folders that stand in a command, in whatever language it is."""
    words = dict.fromkeys(command.translate(_SEPARATORS).split())
    for quote in "'\"":
        words |= dict.fromkeys(command.split(quote)[1::2])
    names = [word for word in words if 0 < len(word) < _LONGEST_NAME and "\0" not in word]
    if len(names) > _MOST_NAMES:
        names = [name for name in names if "." in name or "/" in name or "\\" in name][-_MOST_NAMES:]
    paths = (os.path.join(folder, spelling) for name in names for spelling in _spellings(name))
    found = {os.path.realpath(path): None for path in paths if os.path.exists(path) and not _is_program(path)}
    return [path for path in found if not path.startswith(_SYSTEM)]


def _is_program(path: str) -> bool:
    return os.path.basename(os.path.dirname(path)) in ("bin", ".bin") and os.access(path, os.X_OK)


def _spellings(name: str) -> Iterator[str]:
    """PowerShell takes either slash on every system, and Git Bash has `/c/` for `C:\\`."""
    if os.name == "nt" and name.replace("/", "\\").startswith("\\\\"):
        return  # to look at a share that a command only mentions would send credentials to its host
    yield os.path.expanduser(name) if name.startswith("~/") else name
    if "\\" in name:
        yield name.replace("\\", "/").replace("//", "/")
    if os.name == "nt" and (drive := re.match(r"/(?:mnt/|cygdrive/)?([a-zA-Z])/(.*)", name)):
        yield f"{drive[1]}:/{drive[2]}"


def _real(path: str) -> str:
    try:
        real = os.path.realpath(path)
    except ValueError:  # the tool rejects it too
        return ""
    return "" if real.startswith(("/dev/", "/proc/", "/sys/")) else real
