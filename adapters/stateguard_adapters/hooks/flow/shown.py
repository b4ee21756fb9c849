"""Which lines of a file reached the model. Agents cut long results, and a command may never get as far as its `cat`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile

from stateguard import limits
from stateguard_adapters.fs.observing.reading import content_of
from stateguard_adapters.workspace.plans.plan import Cut


def file_bytes(path: str) -> bytes | None:
    """The content of the file that a path leads to. None if it is missing, unreadable or too large."""
    content = content_of(os.path.realpath(path))
    return content if content is not None and len(content) <= limits.FILE_CONTENT_BYTES else None


def file_lines(path: str) -> list[str] | None:
    """The lines of such a file, without their line feeds."""
    if (data := file_bytes(path)) is None:
        return None
    text = data.decode("utf-8-sig", errors="replace")
    return text.removesuffix("\n").split("\n") if text else []


def shown_lines(lines: Sequence[str], cuts: Sequence[Cut], output: str) -> list[slice | None]:
    """The runs at the start and the end of the lines asked for that stand in the output. None is the whole file."""
    asked = range(len(lines))
    for cut in cuts:
        asked = asked[slice(*cut)]
    wanted = lines[asked.start : asked.stop]
    if "\n".join(wanted).strip() in output:
        head = len(wanted)
    else:
        printed = _printed(output)
        found = [line.strip() in printed for line in wanted]
        for edge in (0, -1):  # the output of the next or the previous command may be on the same line
            found[edge] = wanted[edge].strip() in output
        head, tail = (sum(takewhile(bool, side)) for side in (found, found[::-1]))
    if head == len(wanted):
        return [None] if head == len(lines) else [slice(asked.start, asked.stop)] if head else []
    runs = (slice(asked.start, asked.start + head), slice(asked.stop - tail, asked.stop))
    return [run for run in runs if any(line.strip() for line in lines[run])]


@lru_cache(maxsize=1)
def _printed(output: str) -> set[str]:
    """Each line of the output, as it is and without a line number."""
    lines = {line.strip() for line in output.removeprefix("\ufeff").split("\n")}
    unnumbered = {line.lstrip("0123456789") for line in lines if line[:1].isdigit()}
    return lines | {rest.strip() for rest in unnumbered} | {rest[1:].strip() for rest in unnumbered}
