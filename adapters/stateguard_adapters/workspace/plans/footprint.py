"""The files and projects that a call may touch, as real paths."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass, field

from stateguard_adapters.fs.privacy import is_secret_like
from stateguard_adapters.workspace.files import kinds
from stateguard_adapters.workspace.files.projects import SYSTEM, native_path, project_of, repository_of
from stateguard_adapters.workspace.files.repository import work_trees
from stateguard_adapters.workspace.plans.plan import Plan

_MOST_FOLDERS = 4
_MOST_NAMES = 2000
_LONGEST_NAME = 1024
_SEPARATORS = str.maketrans(dict.fromkeys("\"'`;|&<>(){}[],=$@", " "))


@dataclass(kw_only=True)
class Footprint:
    """The part of a plan that the history stores with a call, since the files are different once it has run."""

    #: The projects to scan.
    tops: list[str] = field(default_factory=list)
    #: The files that it is known to write, once for each write, and those whose whole new text it spells out.
    targets: list[str] = field(default_factory=list)
    spelled: list[str] = field(default_factory=list)
    #: The files and folders whose content it is known to destroy.
    destroys: list[str] = field(default_factory=list)
    #: For each path that it renames, the new one.
    moves: dict[str, str] = field(default_factory=dict)
    #: The scripts that it runs, and the other files that it gives to a program.
    scripts: list[str] = field(default_factory=list)
    named: list[str] = field(default_factory=list)
    #: These three are as in `Plan`.
    fills: list[str] = field(default_factory=list)
    merges: bool = False
    tidies: bool = False


def footprint_of(plan: Plan, folder: str, command: str = "") -> Footprint:
    """Work out the footprint of a plan that runs in a folder. A file tool has no `command`."""
    found, changing = Footprint(fills=plan.fills, merges=plan.merges, tidies=plan.tidies), plan.changing
    found.targets = [_real(path) for access in changing for path in access.paths]
    found.spelled = [_real(a.path) for a in changing if a.effect == "replace" and a.content is not None]
    replaced = [_real(a.to or a.path) for a in changing if a.effect in ("replace", "delete") or a.to]
    found.destroys = [path for path in [*replaced, *plan.discards] if path]
    found.moves = {_real(access.path): _real(access.to) for access in changing if access.to}

    used = dict.fromkeys(_real(access.path) for access in plan.accesses if access.effect == "use")
    folders = list(dict.fromkeys([folder, *plan.folders]))[:_MOST_FOLDERS]
    named = [path for start in folders for path in _named_paths(command, start)] if plan.opaque else []
    found.named = [path for path in named if path not in used and os.path.isfile(path) and not is_secret_like(path)]
    destroyed = set(found.destroys)
    found.scripts = [path for path in used if path not in destroyed]
    found.scripts += [path for path in found.named if path.endswith((".patch", ".diff", ".sed", ".awk"))]

    touched = [*map(_real, folders), *found.targets, *found.destroys, *filter(os.path.isdir, named)]
    may_change = plan.opaque or changing or plan.drops
    found.tops = _projects(folder, touched if may_change else [], plan.opaque and "worktree" in command)
    return found


def _projects(folder: str, touched: list[str], with_work_trees: bool) -> list[str]:
    """The project of the working folder, and the repositories that the touched paths are in."""
    folders = {path if os.path.isdir(path) else os.path.dirname(path): None for path in touched if path}
    tops = {top: None for top in [project_of(_real(folder)), *map(repository_of, folders)] if top}
    trees = [tree for top in tops if with_work_trees for tree in work_trees(top) if repository_of(tree)]
    return list(dict.fromkeys([*tops, *trees]))


def _named_paths(command: str, folder: str) -> list[str]:
    """The real paths of the existing files and folders that stand in a command, in whatever language it is."""
    words = dict.fromkeys(command.translate(_SEPARATORS).split())
    for quote in "'\"":
        words |= dict.fromkeys(command.split(quote)[1::2])
    names = [word for word in words if 0 < len(word) < _LONGEST_NAME and "\0" not in word]
    if len(names) > _MOST_NAMES:
        names = [name for name in names if "." in name or "/" in name or "\\" in name][-_MOST_NAMES:]
    paths = (os.path.join(folder, spelling) for name in names for spelling in _spellings(name))
    found = {os.path.realpath(path): None for path in paths if os.path.exists(path) and not _is_program(path)}
    return [path for path in found if not kinds.is_within(path, SYSTEM)]


def _is_program(path: str) -> bool:
    return os.path.basename(os.path.dirname(path)) in ("bin", ".bin") and os.access(path, os.X_OK)


def _spellings(name: str) -> Iterator[str]:
    """The paths that a word may mean. PowerShell takes either slash on every system."""
    if os.name == "nt" and name.replace("/", "\\").startswith("\\\\"):
        return  # to look at a share that a command only mentions would send credentials to its host
    yield os.path.expanduser(name) if name.startswith("~/") else native_path(name)
    if "\\" in name:
        yield name.replace("\\", "/").replace("//", "/")


def _real(path: str) -> str:
    """The real path. It is empty for a device, and for a name that no file can have."""
    try:
        real = os.path.realpath(path)
    except ValueError:  # the tool rejects it too
        return ""
    return "" if real.startswith(("/dev/", "/proc/", "/sys/")) else real
