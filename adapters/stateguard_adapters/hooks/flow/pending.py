"""What a before-hook leaves for its after-hook, and what the call then turns out to have done to the files it names."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from stateguard import Snapshot
from stateguard.adapter import digest
from stateguard.tools import Depends
from stateguard_adapters.fs import File
from stateguard_adapters.fs.stamps import stamp
from stateguard_adapters.hooks.flow.shown import file_bytes
from stateguard_adapters.workspace.files.layout import straightened
from stateguard_adapters.workspace.plans.plan import Access, Cut, Effect, Plan

#: Given a file's snapshots before and after a write, the state that the write itself brought about. See `Depends`.
Settle = Callable[[Snapshot, Snapshot], Snapshot | None]


class PendingAccess(NamedTuple):
    """An access as it was planned. By the after-hook, globs would match other files. It holds no content."""

    path: str
    effect: Effect
    #: The file's stamp before the call.
    signature: str
    #: These three are as in `Access`.
    cuts: Sequence[Cut] = ()
    late: bool = False
    to: str | None = None
    #: The digest of the text that is written or appended, and for an append its length.
    content: str | None = None
    appended: int | None = None
    #: For an edit, the digests of the file and of what the tool will make of it.
    prediction: list[str] | None = None

    @classmethod
    def of(cls, access: Access, known: Collection[str]) -> PendingAccess:
        path, data = access.path, None if access.content is None else access.content.encode(errors="replace")
        pending = cls(
            path, access.effect, stamp(path), access.cuts, access.late, access.to, prediction=_predict(access)
        )
        if data is None:
            return pending
        appends = access.effect == "incidental" and (data or not os.path.lexists(path))
        is_followed = appends and os.path.realpath(path) in known
        return pending._replace(content=digest(data), appended=len(data) if is_followed else None)

    def was_rewritten(self) -> bool:
        """Whether an earlier part of the command changed a file that it then read."""
        return self.late and self.signature != stamp(self.path)

    def written(self, opaque: bool) -> Depends | None:
        """What a command turned out to do to the file. It may have stopped before it got that far."""
        effect, file = self.effect, File(self.path)
        if effect in ("read", "use") or self.signature == stamp(self.path):
            return None
        if self.appended is not None:
            return Depends(file, "update", settle=partial(self._settle_append, self.appended))
        if effect == "incidental":
            return Depends(file, effect)
        if effect == "move" and self.to and self._has_arrived(self.to):
            return Depends(file, effect, to=File(self.to))
        settle = partial(self._settle, opaque)
        return Depends(file, effect if effect in ("replace", "delete") else "update", settle=settle)

    def _has_arrived(self, to: str) -> bool:
        """Whether a move went where it was expected to, and not into a folder of that name that was made meanwhile."""
        is_same_inode = stamp(to).split()[:1] == self.signature.split()[:1]
        return not os.path.lexists(self.path) and (is_same_inode or os.path.isfile(to))

    def _settle(self, opaque: bool, before: Snapshot, after: Snapshot) -> Snapshot | None:
        """The file counts as seen only if the command's own text accounts for all of it."""
        if not after.exists:
            return after
        if self.effect == "replace":
            return after if self.content in (None, after.facets.get("content")) else None
        return after if self.effect in ("update", "edit") and not opaque else None

    def _settle_append(self, length: int, before: Snapshot, after: Snapshot) -> Snapshot | None:
        if (text := after.texts.get("content")) is None or (end := len(text) - length) < 0:
            return None
        old = before.facets.get("content") if before.exists else digest(b"")
        return after if (digest(text[:end]), digest(text[end:])) == (old, self.content) else None


class PendingCall(NamedTuple):
    """A call between its two hooks. `opaque`, `background` and `shows_branch` are as in its `Plan`."""

    files: list[PendingAccess]
    opaque: bool
    background: bool
    #: The real paths that take a program's output for as long as it runs.
    logs: list[str]
    #: The branch that each repository was on, if the call may switch it.
    branches: dict[str, str]
    shows_branch: list[str]

    @classmethod
    def of(cls, plan: Plan, known: Collection[str], branches: dict[str, str]) -> PendingCall:
        files = [PendingAccess.of(access, known) for access in plan.accesses]
        logs = [os.path.realpath(access.path) for access in plan.accesses if access.streamed]
        return cls(files, plan.opaque, plan.background, logs, branches, plan.shows_branch)

    def to_row(self) -> dict[str, object]:
        return self._asdict() | {"files": [file._asdict() for file in self.files]}

    @classmethod
    def from_row(cls, row: Mapping[str, Any] | None) -> PendingCall:
        """Load a session's row. A missing row is a call that does nothing, and earlier releases had other fields."""
        fields: dict[str, Any] = cls([], False, False, [], {}, [])._asdict()
        fields |= {name: value for name, value in (row or {}).items() if name in fields}
        files = [{name: file[name] for name in PendingAccess._fields if name in file} for file in fields["files"]]
        return cls(**fields)._replace(files=[PendingAccess(**file) for file in files])


def _predict(access: Access) -> list[str] | None:
    """Codex finds a hunk by its heading, and Claude Code removes a line with its line feed. Were such a result not
    recognised, the agent's own edit would refuse its next whole-file write."""
    if access.apply is None or (data := file_bytes(access.path)) is None:
        return None
    result = access.apply(_text(data))
    return None if result is None else [digest(data), _loose_digest(result)]


def came_true(path: str, prediction: Sequence[str] | None) -> Settle | None:
    """If an edit has left a file as was predicted, the function that says so to the guard."""
    if not prediction or (data := file_bytes(path)) is None or _loose_digest(_text(data)) != prediction[1]:
        return None
    contents = [prediction[0], digest(data)]
    return lambda before, after: after if [s.facets.get("content") for s in (before, after)] == contents else None


def _text(data: bytes) -> str:
    return data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")


def _loose_digest(text: str) -> str:
    """A digest that ignores what editing tools take liberties with: the kind of quotes, and the last line feed."""
    return digest(straightened(text).rstrip("\n").encode(errors="replace"))
