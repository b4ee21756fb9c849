"""Name the reads that clear a refusal, each small enough for the agent to show uncut."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence

from stateguard.adapter import visible
from stateguard_adapters.hooks.agents import Event
from stateguard_adapters.hooks.flow.shown import file_lines
from stateguard_adapters.workspace.guarding.messages import shell_word

Span = tuple[int, int]

_PAGE_BYTES = 14_000
_PAGE_LINES = 1000
_MOST_PAGES = 6
_CONTEXT = 3


def reads_to_make(agent: type[Event], path: str, spans: Sequence[Span] | None, *, again: bool) -> tuple[str, bool]:
    """Return the order to the model, and whether its reads will show all of `spans`, or with None of the file.

    If they will not, as for a binary file, the caller must take the read on trust, or nothing could clear the refusal.
    `again` says that the agent has read the file before.
    """
    lines = file_lines(path)
    glance = f"Run `head -c 2000 {shell_word(path)}`"
    if lines is None:
        return (glance, False) if os.path.isfile(path) else (_order(agent, path, [None], again), True)
    whole = _pages(lines, [(0, len(lines))])
    pages = whole if not spans or len(whole) < 2 else _pages(lines, spans)
    shown = [line for start, end in pages[:_MOST_PAGES] for line in lines[start:end]]
    if any("\0" in line or len(line.encode()) > agent.widest_line for line in shown):
        return glance, False
    complete = len(pages) <= _MOST_PAGES
    plain = all("\ufffd" not in line and line.rstrip("\r").replace("\t", "").isprintable() for line in shown)
    asked: Sequence[Span | None] = [None] if len(whole) < 2 else pages if complete else pages[:1]
    return _order(agent, path, asked, again), complete and plain


def _pages(lines: Sequence[str], spans: Sequence[Span]) -> list[Span]:
    """Cover the spans, with a little context, by runs of lines that are each small enough to be shown uncut."""
    pages: list[Span] = []
    size = done = 0
    for first, last in sorted(spans):
        first = max(first - _CONTEXT, done)
        near = pages and first - done < 40  # one read with a few lines to spare is better than two
        for index in range(done if near else first, min(last + _CONTEXT, len(lines))):
            length = len(lines[index].encode()) + 1
            size += length
            if pages and index == done and size <= _PAGE_BYTES and index - pages[-1][0] < _PAGE_LINES:
                pages[-1] = (pages[-1][0], index + 1)
            else:
                pages.append((index, index + 1))
                size = length
            done = index + 1
    return pages


def _order(agent: type[Event], path: str, pages: Sequence[Span | None], again: bool) -> str:
    """Word the reads of these pages. None stands for the whole file."""
    quoted = shell_word(path)
    commands = [f"`sed -n '{page[0] + 1},{page[1]}p' {quoted}`" if page else f"`cat {quoted}`" for page in pages]
    lines = [(page[0] + 1, page[1]) if page else (None, None) for page in pages]
    calls = [agent.read_call(path, first, last) for first, last in lines]
    run = " and ".join(commands) + (", each as a call of its own" if len(pages) > 1 else "")
    if not calls[0]:
        return f"Run {run}"
    order = f"Call {_escaped(' and '.join(map(str, calls)))}"
    # The reading tools turn down a file that they deem unchanged. One that was never read may be under a deny rule.
    return f"{order} (if that shows nothing, run {run})" if again else order


def _escaped(call: str) -> str:
    """Spell out in a JSON text the characters that a terminal would act on, or not show."""
    return "".join(character if visible(character) == character else json.dumps(character)[1:-1] for character in call)
