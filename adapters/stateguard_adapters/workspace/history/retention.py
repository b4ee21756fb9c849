"""Keep the history and its copies within their limits, say how much room they take, and delete them."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from stateguard import limits
from stateguard.adapter import digest, home, require_version
from stateguard_adapters.workspace.files.repository import State
from stateguard_adapters.workspace.history.copies import Kept
from stateguard_adapters.workspace.history.database import History
from stateguard_adapters.workspace.history.model import SOMEONE, Call, Change, Version

SECONDS = 7 * 86400
LOSS_SECONDS = 30 * 86400
MOST_BYTES = limits.COPIES_BYTES
#: What one file's versions may take, beyond the present one and the one before it.
FILE_BYTES = limits.VERSIONS_OF_ONE_FILE_BYTES
_MOST_CHANGES = 100_000
_TRIM_SECONDS = 600
_BLOCK = 4096


def trim_if_due(history: History, kept: Kept) -> None:
    """Trim now and then, and by chance about once for every 16 MiB that are written, as a hook cannot count."""
    mark, written, kept.written = home("displaced", "trimmed"), kept.written, 0
    with contextlib.suppress(OSError):
        if written <= int.from_bytes(os.urandom(3)) and abs(time.time() - os.path.getmtime(mark)) < _TRIM_SECONDS:
            return
    with contextlib.suppress(OSError):
        os.close(os.open(mark, os.O_CREAT | os.O_WRONLY, 0o600))
        os.utime(mark)
        take_in_earlier(history, kept)
        trim(history, kept)


def trim(history: History, kept: Kept) -> None:
    """Delete what is too old, and then the versions that matter least until the rest fit."""
    _drop_old_rows(history)
    sizes = kept.sizes()
    needed: set[str] = set()

    def hold(digests: Iterable[str], room: float = float("inf")) -> int:
        """Hold copies if they fit, and return the room that they newly take."""
        names = {name for wanted in digests for name in kept.names(wanted, sizes)} - needed
        if (cost := sum(max(sizes[name], _BLOCK) for name in names)) > room:
            return 0
        needed.update(names)
        return cost

    hold(wanted for (wanted,) in history.run("SELECT digest FROM file"))
    states = [json.loads(data)["state"] for (data,) in history.run("SELECT data FROM project")]
    hold(wanted for state in states for wanted in _of_state(history, state))
    changes = history.changes()[::-1]
    room = MOST_BYTES
    for change in (change for change in changes if change.verdict):
        room -= hold(_of_change(history, change), room)
    # Each file's latest version comes before any file's older ones, so a busy file cannot push out another's.
    room, taken = MOST_BYTES, Counter[str]()
    for rank, change in sorted(_ranked(changes), key=lambda pair: pair[0]):
        cost = hold(_of_change(history, change), min(room, FILE_BYTES - taken[change.path]) if rank else room)
        room -= cost
        taken[change.path] += cost if rank else 0
    kept.sweep(sizes.keys() - needed)
    states += [side.digest for change in changes if change.is_of_git for side in (change.old, change.new)]
    values = {*states, *((history.recall(state) or {}).get("refs") for state in set(states))}
    for (wanted,) in history.run("SELECT digest FROM value"):
        if wanted not in values:
            history.run("DELETE FROM value WHERE digest = ?", wanted)


def _drop_old_rows(history: History) -> None:
    old, older = time.time() - SECONDS, time.time() - LOSS_SECONDS
    history.run("DELETE FROM project WHERE looked < ?", old)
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
    counts = Counter[str]()
    for change in newest_first:
        yield counts[change.path], change
        counts[change.path] += 1


def _of_change(history: History, change: Change) -> list[str]:
    if change.is_of_git:
        return _of_state(history, change.old.digest)
    return [wanted for wanted in (change.old.digest, change.new.digest, change.base) if wanted]


def _of_state(history: History, wanted: str) -> list[str]:
    state = State.load(history, wanted)
    return [name for name in (state.config, *state.packs) if name]


def disk_in_use() -> int:
    """The bytes that the history and all kept versions take."""
    total = 0
    for folder, _, names in os.walk(home("displaced")):
        for name in names:
            with contextlib.suppress(OSError):
                total += os.lstat(os.path.join(folder, name)).st_size
    return total


def delete_all() -> int:
    """Delete the history and every kept version, and return how many of those there were."""
    kept = [names for folder, _, names in os.walk(home("displaced")) if folder != home("displaced")]
    count = len({name for names in kept for name in names if "." not in name})
    if os.path.isdir(home("displaced")):
        shutil.rmtree(home("displaced"))
    return count


def take_in_earlier(history: History, kept: Kept) -> None:
    """Move the losses and copies of release 0.2 into the history. A damaged record is skipped."""
    records, lost = home("displaced", "losses"), home("displaced", "lost")
    for name in os.listdir(lost) if os.path.isdir(lost) else ():
        os.makedirs(kept.folder, 0o700, exist_ok=True)
        os.replace(os.path.join(lost, name), os.path.join(kept.folder, name))
    for name in sorted(os.listdir(records)) if os.path.isdir(records) else ():
        path = os.path.join(records, name)
        if history.is_marked("earlier", name):  # in an earlier transaction, so it is safe to let go now
            os.unlink(path)
            continue
        with contextlib.suppress(ValueError, LookupError, TypeError), open(path, "rb") as stream:
            data = json.load(stream)
            require_version(data, 1, path) if data["version"] > 1 else _take_record(history, kept, name, data)
            history.mark("earlier", [name])


def _take_record(history: History, kept: Kept, name: str, data: dict[str, Any]) -> None:
    moment, kind = int(name[:19]) / 1e9, name.removesuffix(".json").rpartition("-")[2]
    changes = []
    for file in data["files"]:
        path, content = os.path.abspath(file["path"]), str(file["digest"] or "unread:")
        size = os.path.getsize(kept.path(content)) if os.path.isfile(kept.path(content)) else 0
        old = Version(int(file["mode"]), content, size, reason=str(file["reason"]))
        change = Change(path, "", moment, old, Version(), author=SOMEONE, base=str(file["base"] or ""))
        change.verdict = "lost" if kind == "lost" else "replaced" if kind == "replaced" else ""
        change.id = digest(f"{name}\0{path}".encode(errors="backslashreplace"))[-10:]
        changes.append(change)
    call_name, scope, tool, command = (str(data.get(field, "")) for field in ("call", "scope", "tool", "command"))
    call = history.save_call(Call(call_name, scope, scope, tool, "earlier", moment, command, is_open=False))
    for change in changes:
        change.call = call.number
        history.save(change)
