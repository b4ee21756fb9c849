"""Line diffs that stay quick, short and printable, whatever the input."""

from __future__ import annotations

import json
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import AnyStr

from stateguard import limits
from stateguard.core.text import visible

Hunk = tuple[int, int, int, int]

_CONTEXT = 2
_WIDTH = 160
_LEAD = 30
# difflib can take cubic time on repetitive text, so it only gets spans of this many lines.
_MOST_MATCHED = 300
# And it gets a budget for all the spans together, which grows with the text. Then cuts at unique lines must do.
_STEPS_PER_LINE = 5


def hunks(old: Sequence[AnyStr], new: Sequence[AnyStr]) -> list[Hunk]:
    """Where two lists of lines differ, in order, as (old start, old end, new start, new end)."""
    found: list[Hunk] = []
    anchors: list[tuple[int, int]]
    spans = [((0, len(old), 0, len(new)), 0)]
    steps = limits.DIFF_STEPS + _STEPS_PER_LINE * (len(old) + len(new))
    while spans:
        (a, b, c, d), depth = spans.pop()
        while a < b and c < d and old[a] == new[c]:
            a, c = a + 1, c + 1
        while a < b and c < d and old[b - 1] == new[d - 1]:
            b, d = b - 1, d - 1
        if a == b or c == d:
            if a < b or c < d:
                found.append((a, b, c, d))
        elif steps > 0 and max(b - a, d - c) <= _MOST_MATCHED:
            matched, steps = _match(old[a:b], new[c:d], steps)
            found += [(a + i, a + j, c + k, c + m) for i, j, k, m in matched]
        elif depth < 24 and (anchors := _anchors(old[a:b], new[c:d])):
            cuts = [(-1, -1), *anchors, (b - a, d - c)]
            gaps = ((i + 1, j, k + 1, m) for (i, k), (j, m) in pairwise(cuts) if j > i + 1 or m > k + 1)
            spans += [((a + i, a + j, c + k, c + m), depth + 1) for i, j, k, m in gaps]
        else:
            found.append((a, b, c, d))
    return sorted(found)


def _match(old: Sequence[AnyStr], new: Sequence[AnyStr], steps: int) -> tuple[list[Hunk], int]:
    """Cut at the longest common run, again and again, while the steps last. Also returns the steps that are left."""
    from difflib import SequenceMatcher

    matcher, counts = SequenceMatcher(None, old, new, autojunk=len(old) > 100), Counter(new)
    costs = [1 + counts[line] for line in old]
    found, spans = [], [(0, len(old), 0, len(new))]
    while spans:
        a, b, c, d = span = spans.pop()
        size = 0
        if a < b and c < d and (steps := steps - sum(costs[a:b])) > 0:
            i, k, size = matcher.find_longest_match(*span)
        if size:
            spans += [(a, i, c, k), (i + size, b, k + size, d)]
        elif a < b or c < d:
            found.append(span)
    return found, steps


def _anchors(old: Sequence[AnyStr], new: Sequence[AnyStr]) -> list[tuple[int, int]]:
    """Safe places to cut: the most lines that stand exactly once on each side, and in the same order on both."""

    def unique(lines: Sequence[AnyStr]) -> dict[AnyStr, int]:
        places: dict[AnyStr, int] = {}
        for index, line in enumerate(lines):
            places[line] = -1 if line in places else index
        return places

    right = unique(new)
    pairs = [(i, right[line]) for line, i in unique(old).items() if i >= 0 and right.get(line, -1) >= 0]
    # For each length, the lowest line of `new` at which a chain of pairs ends, and that chain's last pair.
    ends: list[int] = []
    last: list[int] = []
    before: list[int] = []
    for index, (_, place) in enumerate(pairs):
        length = len(ends) if not ends or place > ends[-1] else bisect_left(ends, place)
        before.append(last[length - 1] if length else -1)
        ends[length : length + 1], last[length : length + 1] = [place], [index]
    chain, index = [], last[-1] if last else -1
    while index >= 0:
        chain.append(pairs[index])
        index = before[index]
    return chain[::-1]


def diff(old: bytes, new: bytes, *, short: bool = True) -> list[str]:
    """Lines marked `-`, `+` or space. With `short`, a long line is cut down to where it differs."""
    if b"\0" in old[:8192] or b"\0" in new[:8192]:
        return [f"binary data: {len(old)} bytes before, {len(new)} now"]
    before, after = _sides(old, new)
    found = hunks(before, after)
    lines: list[str] = []
    done = 0

    def add(mark: str, line: str, other: str = "") -> None:
        lines.append(mark + visible(_cut(line, other) if short else line))

    for index, (a, b, c, d) in enumerate(found):
        start = max(done, a - _CONTEXT)
        if start > done:
            lines.append(f"@@ line {c - (a - start) + 1} @@")
        for line in before[start:a]:
            add(" ", line)
        for i in range(a, b):
            add("-", before[i], after[c + i - a] if c + i - a < d else "")
        for k in range(c, d):
            add("+", after[k], before[a + k - c] if a + k - c < b else "")
        done = min(b + _CONTEXT, found[index + 1][0] if index + 1 < len(found) else len(before))
        for line in before[b:done]:
            add(" ", line)
    return lines


def _sides(old: bytes, new: bytes) -> tuple[list[str], list[str]]:
    """Split both into lines, in the most readable form that still shows a difference."""
    before, after = old.decode(errors="surrogateescape"), new.decode(errors="surrogateescape")
    if (laid_out := (_lay_out(before), _lay_out(after)))[0] != laid_out[1]:
        before, after = laid_out
    if all(text.count("\r\n") == text.count("\n") for text in (before, after)):
        before, after = before.replace("\r\n", "\n"), after.replace("\r\n", "\n")
    if all(text.endswith("\n") or not text for text in (before, after)):
        return before.split("\n")[:-1], after.split("\n")[:-1]
    return before.split("\n") if before else [], after.split("\n") if after else []


def _lay_out(text: str) -> str:
    """Spread one line of JSON over many, so that a diff can point at a field."""
    if not text.startswith(("{", "[", '"')) or "\n" in text:
        return text
    try:
        value = json.loads(text)
        return value if isinstance(value, str) else json.dumps(value, indent=1, ensure_ascii=False)
    except (ValueError, RecursionError):
        return text


def shared_length(text: str, other: str) -> int:
    """How many characters two texts share at their start."""
    differing = (index for index, (x, y) in enumerate(zip(text, other, strict=False)) if x != y)
    return next(differing, min(len(text), len(other)))


def _cut(line: str, other: str) -> str:
    if len(line) <= _WIDTH:
        return line
    start = max(0, shared_length(line, other) - _LEAD)
    end = start + _WIDTH
    return ("..." if start else "") + line[start:end] + ("..." if end < len(line) else "")
