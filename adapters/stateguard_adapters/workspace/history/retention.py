"""Keep the history and its copies within their limits of age and size."""

from __future__ import annotations

import contextlib
import json
import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator

from stateguard import limits
from stateguard.adapter import Copies, home, open_private
from stateguard_adapters.workspace.history.database import History
from stateguard_adapters.workspace.history.git_state import GitState
from stateguard_adapters.workspace.history.model import Change

SECONDS = 7 * 86400
LOSS_SECONDS = 30 * 86400
MOST_BYTES = limits.COPIES_BYTES
#: What one file's versions may take, beyond the present one and the one before it.
FILE_BYTES = limits.VERSIONS_OF_ONE_FILE_BYTES
_MOST_CHANGES = 100_000
_TRIM_SECONDS = 600
_BLOCK = 4096


def trim_if_due(history: History, copies: Copies) -> None:
    """Trim now and then, and by chance about once for every 16 MiB that are written, as a hook cannot count."""
    mark, written, copies.written = home("displaced", "trimmed"), copies.written, 0
    with contextlib.suppress(OSError):
        if written <= int.from_bytes(os.urandom(3)) and abs(time.time() - os.path.getmtime(mark)) < _TRIM_SECONDS:
            return
    with contextlib.suppress(OSError):
        os.close(open_private(mark))
        os.utime(mark)
        trim(history, copies)


def trim(history: History, copies: Copies) -> None:
    """Delete what is too old, and then the versions that matter least until the rest fit."""
    _drop_old_rows(history)
    changes = history.changes()[::-1]
    states = [json.loads(data)["state"] for (data,) in history.run("SELECT data FROM project")]
    _drop_copies(history, copies, changes, states)
    states += [side.digest for change in changes if change.is_git_state for side in (change.old, change.new)]
    needed = {*states, *((history.recall(state) or {}).get("refs") for state in set(states))}
    for (wanted,) in history.run("SELECT digest FROM value"):
        if wanted not in needed:
            history.run("DELETE FROM value WHERE digest = ?", wanted)


def _drop_copies(history: History, copies: Copies, newest_first: list[Change], present_states: list[str]) -> None:
    """The present versions always stay. Reported losses and other former versions each have `MOST_BYTES` of room."""
    sizes = copies.sizes()
    needed: set[str] = set()

    def hold(digests: Iterable[str], room: float = float("inf")) -> int:
        """Hold copies if they fit, and return the room that they newly take."""
        names = {name for wanted in digests for name in copies.names(wanted, sizes)} - needed
        if (cost := sum(max(sizes[name], _BLOCK) for name in names)) > room:
            return 0
        needed.update(names)
        return cost

    hold(wanted for (wanted,) in history.run("SELECT digest FROM file"))
    hold(wanted for state in present_states for wanted in _copies_of_state(history, state))
    room = MOST_BYTES
    for change in (change for change in newest_first if change.verdict):
        room -= hold(_copies_of_change(history, change), room)
    # Each file's latest version comes before any file's older ones, so a busy file cannot push out another's.
    room, taken = MOST_BYTES, Counter[str]()
    for rank, change in sorted(_ranked(newest_first), key=lambda pair: pair[0]):
        cost = hold(_copies_of_change(history, change), min(room, FILE_BYTES - taken[change.path]) if rank else room)
        room -= cost
        taken[change.path] += cost if rank else 0
    copies.sweep(sizes.keys() - needed)


def _drop_old_rows(history: History) -> None:
    old, older = time.time() - SECONDS, time.time() - LOSS_SECONDS
    history.run("DELETE FROM project WHERE scanned < ?", old)
    history.run("DELETE FROM file WHERE top NOT IN (SELECT top FROM project) AND (length(top) OR named < ?)", old)
    history.run("""DELETE FROM file WHERE named AND named < ? AND "commit" != ''""", old)
    history.run("DELETE FROM call WHERE began < ?", older)
    told = "SELECT call FROM change WHERE verdict != ''"
    history.run(f"DELETE FROM call WHERE began < ? AND number NOT IN ({told})", old)
    # The changes of a call go together with it, as half a call could not be undone.
    history.run("DELETE FROM change WHERE call AND call NOT IN (SELECT number FROM call)")
    history.run("DELETE FROM change WHERE NOT call AND time < ?", old)
    history.run(f"DELETE FROM change WHERE number < ? AND call NOT IN ({told})", history.last_number() - _MOST_CHANGES)
    history.run("DELETE FROM mark WHERE time < ?", older)
    history.run("DELETE FROM note WHERE time < ?", old)


def _ranked(newest_first: Iterable[Change]) -> Iterator[tuple[int, Change]]:
    """Pair each change with the number of later changes to the same path."""
    counts = Counter[str]()
    for change in newest_first:
        yield counts[change.path], change
        counts[change.path] += 1


def _copies_of_change(history: History, change: Change) -> list[str]:
    if change.is_git_state:
        return _copies_of_state(history, change.old.digest)
    return [wanted for wanted in (change.old.digest, change.new.digest, change.base) if wanted]


def _copies_of_state(history: History, wanted: str) -> list[str]:
    state = GitState.load(history, wanted)
    return [name for name in (state.config, *state.packs) if name]
