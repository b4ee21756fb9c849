"""The text of the explorer's failures."""

from __future__ import annotations

import os
import stat
from collections.abc import Collection, Iterator, Sequence

from stateguard.core.diff import shared_length
from stateguard.core.text import visible
from stateguard.testing.exploring.folder import FolderEntry
from stateguard.testing.exploring.trial import Trial
from stateguard.testing.findings import Outcome, Window
from stateguard.testing.tracing.operations import Operation, within

_CONTEXT = 4
_MOST_LISTED = 5
_WIDTH = 70


def race(
    folder: str,
    change: str,
    runs: int,
    windows: Sequence[Window],
    losing: Trial,
    orders: Sequence[Trial],
    reproduced: Sequence[bool],
) -> str:
    """The first window in full, then the others in a line each. `orders` are the two acceptable endings."""
    first, *others = windows
    endings = [("This run", losing), *zip(("Change first", "Change last"), orders, strict=False)]
    lines = [
        f"Race found: {_count(len(windows), 'window')} in {_count(runs, 'run')}.",
        "",
        f"  When {change} lands {_span(first)}, {visible(losing.fault)}.",
        "",
        *_trace(folder, change, losing, first),
        "",
        *_endings(folder, endings),
        "",
    ]
    if reproduced:
        lines.append(f"  Reproduced {sum(reproduced)} of {len(reproduced)} times.")
        lines.append(f"  To run this case alone and keep its files, pass replay={first.replay}.")
    else:
        lines.append(f"  The files are as this run left them, in {visible(folder)}")
    lines += [f"  Also loses {_span(window)} (replay={window.replay})." for window in others[:_MOST_LISTED]]
    return "\n".join(lines)


def unseen(things: Collection[str], opening: str) -> str:
    """What the explorer could not see, if anything."""
    lines = [_cut(visible(thing), 2 * _WIDTH) for thing in list(things)[:_MOST_LISTED]]
    if len(things) > _MOST_LISTED:
        lines.append(f"and {len(things) - _MOST_LISTED} more")
    return "\n    ".join([f"{opening} explorer could not see:", *lines]) if things else ""


def unrepeatable(folder: str, first: Trial, second: Trial) -> str:
    """Why a function cannot be explored without an invariant."""
    lines = [
        "the function ends differently each time, even with no change injected:",
        *_endings(folder, [("First run", first), ("Second run", second)]),
        "Say what must hold with invariant=, leave files out with ignore=, or reset other state with setup=",
    ]
    return "\n".join(lines)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _span(window: Window) -> str:
    start = f"the {window.check.kind} at {window.check.source}" if window.check else "the start"
    end = f"the {window.use.kind} at {window.use.source}" if window.use else "the end"
    return f"between {start} and {end}"


def _trace(folder: str, change: str, trial: Trial, window: Window) -> Iterator[str]:
    operations, position = trial.operations, trial.position
    use = next((index for index, each in enumerate(operations) if each is window.use), position)
    shown = {*range(position - _CONTEXT, position + _CONTEXT), use}
    width = max(len(str(each.source)) for each in operations)
    previous: Operation | None = None
    for index in range(len(operations) + 1):
        if index == position:
            yield f"  OUTSIDE > {change}"
            previous = None
        if index == len(operations):
            break
        operation = operations[index]
        if index not in shown:
            if index == 0 or index - 1 in shown:
                yield "          | ..."
            continue
        role = "check" if operation is window.check else "use" if operation is window.use else ""
        if role or not previous or previous.source != operation.source:
            yield f"  {role:7} | {operation.source!s:{width}}  {operation.source.text}".rstrip()
        inside = f" in {operation.source.function}" if operation.source.function else ""
        yield f"          |   [{visible(operation.describe(folder))}]{inside}"
        previous = operation


def _endings(folder: str, endings: Sequence[tuple[str, Trial]]) -> Iterator[str]:
    """How each run ended, with only the files in which they differ."""
    contents = [trial.contents for _, trial in endings]
    paths = sorted({path for each in contents for path in each})
    differing = [path for path in paths if any(each.get(path) != contents[0].get(path) for each in contents)]
    for title, trial in endings:
        yield f"  {title + ':':14}{_outcome(trial.outcome)}"
        for path in differing[:_MOST_LISTED]:
            rivals = [each[path] for each in contents if path in each]
            name = os.path.relpath(path, folder) if within(path, folder) else os.path.basename(path)
            yield f"  {'':14}{visible(name)} {_entry(trial.contents.get(path), rivals)}"


def _outcome(outcome: Outcome) -> str:
    if outcome.error:
        return f"raised {type(outcome.error).__name__}: {_cut(visible(str(outcome.error)), 2 * _WIDTH)}"
    return f"returned {_cut(visible(repr(outcome.result)), 2 * _WIDTH)}"


def _entry(entry: FolderEntry | None, rivals: Sequence[FolderEntry]) -> str:
    if entry is None:
        return "is missing"
    if stat.S_ISLNK(entry.mode):
        return f"links to {visible(os.fsdecode(entry.data))}"
    mode = f" ({stat.filemode(entry.mode)})" if any(rival.mode != entry.mode for rival in rivals) else ""
    if not stat.S_ISREG(entry.mode):
        return f"exists{mode}"
    if entry.image:
        rows = [set(each.data.decode(errors="replace").split("\n")) for each in (entry, *rivals)]
        own = sorted(row.removeprefix("INSERT INTO ") for row in rows[0] - set.intersection(*rows))
        return f"holds {_cut(visible(' '.join(own)), 2 * _WIDTH)}{mode}" if own else f"lacks what the others hold{mode}"
    text, *texts = (each.data.decode(errors="backslashreplace") for each in (entry, *rivals))
    start = max(0, min(shared_length(text, other) for other in texts) - _WIDTH // 2) if len(set(texts)) > 1 else 0
    return f"holds {'...' if start else ''}{_cut(visible(repr(text[start : start + _WIDTH])), _WIDTH)}{mode}"


def _cut(text: str, width: int) -> str:
    return text if len(text) <= width else text[:width] + "..."
