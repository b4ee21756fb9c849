"""What recovery remembers between calls: each watched file's version, and the calls that may change files."""

from __future__ import annotations

import json
import os
import re
import stat
from collections.abc import Collection, Iterator, Mapping
from typing import Any, Literal

from stateguard import Misuse
from stateguard.adapter import Store, home, quoted

VERSION = 1
#: The signature of anything but a regular file or a link.
NO_FILE = "other"
_SECONDS = 30 * 86400
CLOCK_TICK = 0.02  # file times come from a coarser clock
_MOST_NAMES = 2000
_LONGEST_NAME = 1024
_SYSTEM = ("/bin/", "/dev/", "/lib/", "/proc/", "/sbin/", "/sys/", "/usr/bin/", "/usr/lib/", "/usr/local/bin/")
_SEPARATORS = str.maketrans(dict.fromkeys("\"'`;|&<>(){}[],=$@", " "))
_CACHES = frozenset(
    ["__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".venv", "node_modules"]
)
_SOURCES = """c cc cpp cs css dart ex go h hpp hs java js jsx kt lua md mjs php pl proto py pyi r rb rs rst scala scss
    sh sql svelte swift tf toml ts tsx vue yaml yml zig"""
_SCRATCH = (".pyc", ".swp", ".swx", ".coverage", ".DS_Store", ".eslintcache", ".tsbuildinfo")


def signature(path: str) -> str:
    """A text that differs once a file has been written: its mode, inode, size and times. Empty if it is absent."""
    try:
        status = os.lstat(path)
    except (OSError, ValueError):
        return ""
    if not stat.S_ISREG(status.st_mode) and not stat.S_ISLNK(status.st_mode):
        return NO_FILE
    return f"{status.st_mode} {status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


class Version:
    """One state of one file."""

    def __init__(
        self,
        signature: str,
        foreign: bool = False,
        digest: str | None = None,
        commit: str = "",
        clean: str = "",
        work: str | None = None,
        unrecorded: str | None = None,
        seen: bool = False,
    ) -> None:
        self.signature = signature
        #: It holds work that none of the agent's calls made. The ledger says whether the agent has seen that.
        self.foreign = foreign
        #: None until it is hashed.
        self.digest = digest
        #: The repository's commit when that work was found.
        self.commit = commit
        #: A commit that has the file as it is, if one is known.
        self.clean = clean
        #: The digest of the version that someone else left, where the agent has changed other lines since.
        self.work = work
        #: After an own change that the ledger does not have yet, the digest from before it. Empty if it was absent.
        self.unrecorded = unrecorded
        #: The ledger was found to have it. This spares a command that changes thousands of files a look-up for each.
        self.seen = seen

    @property
    def is_file(self) -> bool:
        """Whether it is a regular file or a link."""
        return self.signature not in ("", NO_FILE)

    @property
    def mode(self) -> int:
        """As `lstat` has it, for a file."""
        return int(self.signature.split()[0])

    @property
    def size(self) -> int:
        """In bytes, for a file."""
        return int(self.signature.split()[2])

    @property
    def written(self) -> float:
        """When it was last modified, for a file."""
        return int(self.signature.split()[3]) / 1e9

    def inherit(self, old: Version, work: str | None) -> None:
        """This version still holds the work that someone else put into an older one."""
        self.foreign, self.work = True, work
        if not self.clean:
            self.commit = old.commit

    def fields(self) -> list[Any]:
        """The stored form."""
        about_work = [self.commit, self.clean, self.work, self.unrecorded, self.seen]
        return [self.signature, self.foreign, self.digest, *about_work]


class Cause:
    """A call that may be behind a change. Besides the `targets` that it is known to write, it may change:

    - as a `program`, any file;
    - as a `check`, such as a test run, its own reports;
    - as a `command` that is understood, nothing, though a file that goes while it runs is reported;
    - as a file `tool`, nothing. An `edit` spells out what it replaces, and so loses nothing.
    """

    def __init__(
        self,
        tool: str,
        call: str,
        kind: Literal["program", "check", "command", "tool", "edit"],
        began: float,
        *,
        since: float | None = None,
        until: float | None = None,
        targets: Collection[str] = (),
        moves: Mapping[str, str] | None = None,
        command: str = "",
    ) -> None:
        self.tool, self.call, self.kind, self.command = tool, call, kind, command
        #: When it was let through, when it really started if that is known, and when a background job stops counting.
        self.began, self.since, self.until = began, since, until
        self.targets = set(targets)
        self.moves = moves or {}

    def was_running(self, moment: float) -> bool:
        """Whether it may have made a change that was found since it began."""
        return (self.since or moment) - CLOCK_TICK <= moment <= (self.until or moment)


def changed_at(path: str) -> float:
    """When a file last changed, or when something last left the folder that it was in."""
    while True:
        try:
            status = os.lstat(path)
            return status.st_ctime if os.name == "posix" else status.st_mtime
        except OSError:
            if path == (path := os.path.dirname(path)):
                return 0


class Inventory:
    """One row of the store for each agent of a conversation. It holds paths and digests, and no content."""

    def __init__(self, store: Store, conversation: str, scope: str) -> None:
        self._store, self._space, self._key = store, "recovery/" + quoted(conversation), quoted(scope)
        self._stored = store.get(self._space, self._key)
        data = _decode(self._stored)
        self.files = {path: Version(*fields) for path, fields in data.get("files", {}).items()}
        #: Someone else's unseen work that the agent has put into a stash.
        self.stashed = {path: Version(*fields) for path, fields in data.get("stashed", {}).items()}
        #: The commit of each repository at the last look.
        self.commits: dict[str, str] = data.get("commits", {})
        #: From when until when the agent's latest programs ran.
        self.runs: list[list[float]] = data.get("runs", [])
        #: The digests of versions that the agent knew whole when one of its programs replaced them.
        self.replaced: list[str] = data.get("replaced", [])
        #: What has been said of files that could not be kept, so that it is said once.
        self.said: list[str] = data.get("said", [])
        #: What waits to be told, each for the model and for the person.
        self.notes: list[list[str]] = data.get("notes", [])

    def save(self) -> None:
        """Write the row, if anything has changed."""
        data: dict[str, Any] = {"version": VERSION, "commits": self.commits, "said": self.said[-_MOST_NAMES:]}
        data |= {"runs": self.runs[-200:], "replaced": self.replaced[-200:], "notes": self.notes[-20:]}
        for name, versions in (("files", self.files), ("stashed", self.stashed)):
            data[name] = {path: version.fields() for path, version in versions.items()}
        if (encoded := json.dumps(data, separators=(",", ":")).encode()) != self._stored:
            self._store.put(self._space, {self._key: encoded}, _SECONDS)
            self._stored = encoded

    def made_by_other_agents(self) -> set[str]:
        """The signatures of the versions that the conversation's other agents have written."""
        rows = (self._store.get(self._space, key) for key in self._store.keys(self._space) if key != self._key)
        return {fields[0] for row in rows for fields in _decode(row).get("files", {}).values() if not fields[1]}

    def ran_at(self, moment: float) -> bool:
        """Whether one of the agent's programs was running."""
        return any(start <= moment <= end for start, end in self.runs)


def _decode(row: bytes | None) -> dict[str, Any]:
    """A damaged row counts as missing."""
    try:
        data: dict[str, Any] = json.loads(row or "")
        if data["version"] > VERSION:
            raise Misuse(f"the list of kept files has format version {data['version']}; upgrade stateguard")
        return data
    except (ValueError, LookupError, TypeError):
        return {}


def is_disposable(path: str) -> bool:
    """Whether a file is a cache or an editor's scratch file, which a project may have forgotten to ignore."""
    return path.endswith(_SCRATCH) or not _CACHES.isdisjoint(path.split(os.sep))


def is_source(path: str) -> bool:
    """Whether a file is, by its suffix, of a kind that people write and formatters lay out."""
    return path.rpartition(".")[2].lower() in _SOURCES.split()


def named_paths(command: str, folder: str) -> list[str]:
    """The real paths of the existing files and folders that stand in a command, in whatever language it is."""
    words = dict.fromkeys(command.translate(_SEPARATORS).split())
    for quote in "'\"":
        words |= dict.fromkeys(command.split(quote)[1::2])
    names = [word for word in words if 0 < len(word) < _LONGEST_NAME and "\0" not in word]
    if len(names) > _MOST_NAMES:
        names = [name for name in names if "." in name or "/" in name or "\\" in name][-_MOST_NAMES:]
    paths = (os.path.join(folder, spelling) for name in names for spelling in _spellings(name))
    ours = os.path.join(os.path.realpath(home("displaced")), "")
    found = {os.path.realpath(path): None for path in paths if os.path.exists(path)}
    return [path for path in found if not path.startswith((*_SYSTEM, ours))]


def _spellings(name: str) -> Iterator[str]:
    """PowerShell takes either slash on every system, and Git Bash has `/c/` for `C:\\`."""
    if os.name == "nt" and name.replace("/", "\\").startswith("\\\\"):
        return  # to look at a share that a command only mentions would send credentials to its host
    yield os.path.expanduser(name) if name.startswith("~/") else name
    if "\\" in name:
        yield name.replace("\\", "/").replace("//", "/")
    if os.name == "nt" and (drive := re.match(r"/(?:mnt/|cygdrive/)?([a-zA-Z])/(.*)", name)):
        yield f"{drive[1]}:/{drive[2]}"
