"""Print for people and for programs. Outside text is always plain text here, never markup or escapes."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from stateguard.core.diff import shared_length
from stateguard.core.errors import Misuse
from stateguard.core.text import label, visible

if TYPE_CHECKING:
    from rich.console import Console

    from stateguard.core.compare import Change

YES = ("y", "yes")
_STYLES = {"-": "red", "+": "green", "@": "cyan"}


def console(*, stderr: bool = False) -> Console:
    """A console that interprets nothing in what it prints, and colours only a terminal."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def print_json(data: object) -> None:
    """Print the answer to `--json`."""
    print(json.dumps(data, indent=2))


def change_data(change: Change) -> dict[str, Any]:
    """A change as `--json` gives it."""
    return {"uri": change.uri, "kind": change.kind, "facets": list(change.facets), "diff": change.diff}


def print_changes(changes: Iterable[Change], *, stderr: bool = False) -> None:
    """Print each change with its diff."""
    out = console(stderr=stderr)
    for change in changes:
        out.print(f"{label(change.uri)}: {change.kind}", style="bold")
        print_diff(change.diff.split("\n") if change.diff else [], out)


def print_diff(lines: Sequence[str], out: Console) -> None:
    """Print diff lines in colour. Where one line replaces another, the part that differs stands out."""
    from rich.text import Text

    texts = [
        Text.assemble("  ", start, (differing, "bold reverse"), end, style=_STYLES.get(start[:1], ""))
        for start, differing, end in split_at_differences([visible(line) for line in lines])
    ]
    if texts:
        out.print(Text("\n").join(texts))


def split_at_differences(lines: Sequence[str]) -> list[tuple[str, str, str]]:
    """Each line of a diff in three parts. The middle one is what differs, where one line replaces another."""
    parts = [(line, "", "") for line in lines]
    for index, (old, new) in enumerate(pairwise(lines)):
        if old.startswith("-") and new.startswith("+"):
            start = 1 + shared_length(old[1:], new[1:])
            tail = shared_length(old[start:][::-1], new[start:][::-1])
            for place, line in enumerate((old, new), index):
                parts[place] = line[:start], line[start : len(line) - tail], line[len(line) - tail :]
    return parts


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print aligned columns. Nothing is cut or wrapped, so the output can be searched."""
    from rich.cells import cell_len

    table = [[visible(cell) for cell in row] for row in (headings, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    out = console()
    for index, row in enumerate(table):
        cells = (cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        out.print("  ".join(cells).rstrip(), style=None if index else "bold")


def confirm(question: str) -> bool:
    """Whether the person at the terminal says yes."""
    return ask(question) in YES


def ask(question: str) -> str:
    """Ask the person at the terminal. Without one, only `--yes` can answer."""
    if not sys.stdin.isatty():
        raise Misuse("there is no terminal to ask at; pass --yes to go ahead")
    try:
        return input(f"{visible(question)} [y/N] ").strip().lower()
    except EOFError:
        return ""
