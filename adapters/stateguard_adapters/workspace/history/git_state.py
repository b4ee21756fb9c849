"""What only a `.git` folder has: branches, stashes and staged versions, and the objects that no remote has."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace

from stateguard import limits
from stateguard.adapter import Copies
from stateguard_adapters.fs.git import git, lines, words
from stateguard_adapters.workspace.history.database import History

REMOTES = "refs/remotes/"
_MOST_PACKS = 200


@dataclass(slots=True)
class GitState:
    """Git's own state at one moment. One with no `common` folder stands for no repository."""

    head: str = ""
    #: Empty on a detached commit.
    branch: str = ""
    refs: dict[str, str] = field(default_factory=dict)
    #: The commit and the message of each, newest first.
    stashes: list[list[str]] = field(default_factory=list)
    #: For each name whose index entries are not those of `head`, each entry as "MODE BLOB STAGE".
    staged: dict[str, list[str]] = field(default_factory=dict)
    #: The merge or the like that is under way.
    operation: str = ""
    #: The folder with the objects, which linked work trees share.
    common: str = ""
    #: The digests of the kept settings file, and of the packs that hold what no remote has.
    config: str = field(default="", compare=False)
    packs: list[str] = field(default_factory=list, compare=False)
    #: Why those could not be kept.
    reason: str = field(default="", compare=False)

    def tips(self, *, remotes: bool = True) -> list[str]:
        """The commits that keep others reachable, apart from stashes."""
        named = [commit for name, commit in self.refs.items() if remotes or not name.startswith(REMOTES)]
        return list(dict.fromkeys(filter(None, [self.head, *named])))

    def local(self) -> GitState:
        """The same state without the refs that only mirror a remote."""
        return replace(self, refs={name: commit for name, commit in self.refs.items() if not name.startswith(REMOTES)})

    def pushed(self) -> list[str]:
        """The commits that the remotes' branches were last seen at."""
        return [commit for name, commit in self.refs.items() if name.startswith(REMOTES)]

    def store(self, history: History) -> str:
        """Put it into the history and return its digest. The refs may be many and seldom change, so they go apart."""
        return history.remember(asdict(self) | {"refs": history.remember(self.refs)}) if self.common else ""

    @classmethod
    def load(cls, history: History, wanted: str) -> GitState:
        """The state with this digest. For an empty or unknown digest, that of no repository."""
        data = history.recall(wanted) if wanted else None
        return cls(**data | {"refs": history.recall(data["refs"]) or {}}) if data else cls()


def keep_objects(top: str, state: GitState, earlier: GitState, copies: Copies) -> None:
    """Pack what no remote has, so that neither `git gc` nor the loss of the folder is the end of it."""
    state.packs, state.reason = list(earlier.packs), earlier.reason
    packed = _unpushed(earlier) if len(earlier.packs) < _MOST_PACKS and not earlier.reason.startswith("/") else []
    try:
        with open(os.path.join(state.common, "config"), "rb") as stream:
            state.config = copies.add(stream.read(1 << 20))
        if not (wanted := [name for name in _unpushed(state) if name not in packed]):
            return
        if not (packed and _pack(top, wanted, [*state.pushed(), *packed], state, copies)):
            state.packs, state.reason = [], ""
            if not _pack(top, _unpushed(state), state.pushed(), state, copies):
                state.reason = "git could not pack it"
    except OSError as error:
        state.reason = f"{copies.folder}: {error.strerror}"


def _unpushed(state: GitState) -> list[str]:
    """The commits and staged blobs that may be in no remote."""
    entries = [entry.split() for entries in state.staged.values() for entry in entries]
    blobs = [blob for mode, blob, _ in entries if mode != "160000"]
    pushed = set(state.pushed())
    tips = [commit for commit in state.tips(remotes=False) if commit not in pushed]
    return [*tips, *(commit for commit, _ in state.stashes), *blobs]


def _pack(top: str, wanted: Sequence[str], held: Sequence[str], state: GitState, copies: Copies) -> bool:
    """Keep one pack of what `wanted` needs beyond `held`. Returns False if git fails, as when an object is gone."""
    request = lines([*wanted, *("^" + name for name in held)])
    if not (size := words(git(top, "rev-list", "--objects", "--disk-usage", "--stdin", stdin=request))):
        return not wanted
    if int(size[0]) > limits.COPIED_FILE_BYTES:
        state.reason = f"what no remote has of it is larger than {limits.COPIED_FILE_BYTES >> 20} MiB"
    elif int(size[0]):
        if (pack := git(top, "pack-objects", "--revs", "--stdout", "-q", "--window=0", stdin=request)) is None:
            return False
        state.packs.append(copies.add(pack))
    return True
