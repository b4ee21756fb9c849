"""Reduce a plan to the accesses that can be verified, with one write for each file."""

from __future__ import annotations

import os
import stat
from collections import Counter
from collections.abc import Collection, Iterator

from stateguard import limits
from stateguard_adapters.workspace.plans.plan import WRITES, Access, Plan

#: Each file that a call depends on takes a lock, and so a file descriptor.
MOST_LOCKED = 128
_MOST_READS = 1000


def narrow(plan: Plan, known: Collection[str], ignored: Collection[str] = ()) -> None:
    """Change the plan in place. `known` and `ignored` hold real paths."""
    by_file: dict[str, list[Access]] = {}
    for access in _without_doubtful_moves(plan, known):
        if os.path.realpath(access.path) not in ignored and _is_observable(access, known):
            by_file.setdefault(os.path.realpath(access.path), []).append(access)
    if len(by_file) <= MOST_LOCKED:
        plan.accesses = [access for accesses in by_file.values() for access in _merged(accesses, plan.opaque)]
        return
    # So many files are only verified, and their changes are then taken in as those of any program are.
    reads = [access for accesses in by_file.values() for access in accesses if access.effect == "read"]
    effects = {path: {access.effect for access in accesses} - {"read"} for path, accesses in by_file.items()}
    verified = [Access(path, "use") for path in effects if path in known and effects[path] - {"incidental"}]
    plan.opaque |= any(effects.values())
    plan.accesses = reads[:_MOST_READS] + verified


def _without_doubtful_moves(plan: Plan, known: Collection[str]) -> Iterator[Access]:
    """What the agent knows moves with a file only if nothing else in the call can touch either end."""
    touches = Counter(os.path.realpath(path) for access in plan.changing for path in access.paths)
    for access in plan.accesses:
        if access.to is None:
            yield access
        elif os.path.isdir(access.path) and (plan.opaque or _reaches_into(plan, access)):
            plan.opaque = True
            folder = os.path.join(os.path.realpath(access.path), "")
            yield from (Access(path, "use") for path in known if path.startswith(folder))
        elif plan.opaque or touches[os.path.realpath(access.path)] + touches[os.path.realpath(access.to)] > 2:
            yield from (Access(access.path, "delete"), Access(access.to, "replace"))
        else:
            yield access


def _reaches_into(plan: Plan, move: Access) -> bool:
    """Whether another part of the call changes a folder's files in their new place."""
    folder = os.path.join(os.path.realpath(move.to or ""), "")
    paths = [path for a in plan.accesses if a is not move and a.effect != "read" for path in a.paths]
    return any(os.path.join(os.path.realpath(path), "").startswith(folder) for path in paths)


def _is_observable(access: Access, known: Collection[str]) -> bool:
    """A file that the agent has read is always verified. Of others, only those that a read could clear."""
    if os.path.realpath(access.path) in known:
        return True
    if access.path.startswith(("/dev/fd/", "/dev/std", "/proc/", "/sys/")):
        return False
    try:
        status = os.stat(access.path)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    if stat.S_ISDIR(status.st_mode):
        return access.effect == "move"
    is_small = status.st_size <= limits.FILE_CONTENT_BYTES
    return stat.S_ISREG(status.st_mode) and is_small and os.access(access.path, os.R_OK)


def _merged(accesses: list[Access], opaque: bool) -> list[Access]:
    """Reduce the accesses of one file to its reads and one write that stands for all the others."""
    reads = [access for access in accesses if access.effect == "read"]
    writes = [access for access in accesses if access.effect in WRITES]
    others = {access.effect: access for access in accesses if access.effect in ("use", "incidental")}
    if not writes:
        if "incidental" in others:
            others["incidental"].content = _appended(accesses, "")
        return [*reads, *others.values()]
    write = writes[-1]
    if len(writes) > 1 or ("incidental" in others and write.effect == "replace"):
        effects = {access.effect for access in writes}
        # Without a foreign program in it, whatever the command leaves in the file is its own text.
        content = next((access.content for access in reversed(writes) if opaque and access.effect == "replace"), None)
        effect = "replace" if "replace" in effects else write.effect if write.effect == "delete" else "update"
        if write.effect == "replace" and opaque:
            content = _appended(accesses[accesses.index(write) :], content) or content
        write = Access(write.path, effect, content=content, streamed=write.streamed)
    if write.effect == "delete" and len(writes) == 1 and not os.path.lexists(write.path):
        return [*reads, Access(write.path, "read")]  # it loses nothing, and the agent learns that the file is gone
    if write.effect == "edit" and "use" in others:  # an edit alone lets a change elsewhere in the file pass
        return [*reads, others["use"], write]
    return [*reads, write]


def _appended(accesses: list[Access], start: str | None) -> str | None:
    """A text with all that these accesses append to it, if that is known."""
    texts = [start, *(access.content for access in accesses if access.effect == "incidental")]
    return None if None in texts else "".join(filter(None, texts))
