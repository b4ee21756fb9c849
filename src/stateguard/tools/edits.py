"""Reasoning about texts: what an edit makes of one, and what a partial read reveals of a change."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from stateguard.core.diff import Hunk, hunks
from stateguard.tools.calls import Edit

Span = tuple[int, int]


def encode(text: str | bytes) -> bytes:
    """The bytes that a tool writes for a text."""
    return text if isinstance(text, bytes) else text.encode(errors="replace")


def _unix(text: str | bytes) -> bytes:
    return encode(text).replace(b"\r\n", b"\n")


def plain(text: bytes) -> bytes:
    """Without what tools change as they read and save: line endings, a byte-order mark, the last line feed."""
    return _unix(text).replace(b"\r", b"\n").removeprefix(b"\xef\xbb\xbf").rstrip(b"\n")


def same_text(text: bytes, other: bytes) -> bool:
    """Equal but for what `plain` leaves out."""
    return plain(text) == plain(other)


def apply(text: bytes, edits: Sequence[Edit]) -> bytes | None:
    """The text after the edits; None if tools could disagree, as when an anchor is missing or ambiguous."""
    crlf = b"\r\n" in text
    text = _unix(text)
    for edit in edits:
        old, new = _unix(edit.old), _unix(edit.new)
        if not old and not text:
            text = new
        elif old and (text.count(old) == 1 or (edit.every and old in text)):
            text = text.replace(old, new)
        else:
            return None
    return None if not edits else text.replace(b"\n", b"\r\n") if crlf else text


def explains(before: bytes, edits: Sequence[Edit], after: bytes) -> bool:
    """Whether a tool that takes the first match, and may be loose about indentation, could have made `after`."""

    def squeezed(text: str | bytes) -> bytes:
        return b"".join(encode(text).split())

    def makes(form: Callable[[str | bytes], bytes]) -> bool:
        text = form(before)
        for edit in edits:
            text = text.replace(form(edit.old), form(edit.new), -1 if edit.every else 1)
        return text == form(after)

    return bool(edits) and (makes(_unix) or makes(squeezed))


def undo(text: bytes, edits: Sequence[Edit]) -> bytes | None:
    """The text before the edits, where it can be worked out."""
    return apply(text, [Edit(edit.new, edit.old, edit.every) for edit in reversed(edits)])


def miss_the_change(seen: bytes | None, now: bytes, edits: Sequence[Edit]) -> bool:
    """Whether every line that the edits touch is as the agent saw it.

    Without the text that was seen, only an anchor of whole lines that stands once proves this.
    """
    now, seen = _unix(now), None if seen is None else _unix(seen)
    for edit in edits:
        old, new, count = _unix(edit.old), _unix(edit.new), -1 if edit.every else 1
        touched = _lines_around(now, old) if old else []
        if not touched or touched != ([old.strip(b"\n")] if seen is None else _lines_around(seen, old)):
            return False
        now, seen = now.replace(old, new, count), None if seen is None else seen.replace(old, new, count)
    return bool(edits)


def _lines_around(text: bytes, anchor: bytes) -> list[bytes]:
    """For each run of lines in which the anchor stands, those lines whole."""
    found = []
    start = text.find(anchor)
    while start >= 0:
        end = text.find(b"\n", start + len(anchor) - 1)
        end = len(text) if end < 0 else end
        found.append(text[text.rfind(b"\n", 0, start + 1) + 1 : end])
        start = text.find(anchor, end + 1)
    return found


def split_lines(text: bytes) -> list[bytes]:
    """Lines as line-numbering tools count them: ended by a line feed alone."""
    *whole, rest = text.split(b"\n")
    return [line + b"\n" for line in whole] + ([rest] if rest else [])


def join_spans(spans: Sequence[Span]) -> list[Span]:
    """Sort spans of lines, and join those that touch."""
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        elif start < end:
            joined.append((start, end))
    return joined


def _must_show(hunk: Hunk, count: int) -> Span:
    """Lines that are gone show only as a seam, so the lines on both sides of it must be in view."""
    _, _, start, end = hunk
    return (start, end) if start < end else (max(start - 1, 0), min(start + 1, count))


def unseen_spans(seen: bytes, now: bytes) -> list[Span]:
    """The lines of `now` that reveal every change."""
    new = split_lines(now)
    return join_spans([_must_show(hunk, len(new)) for hunk in hunks(split_lines(seen), new)])


def reveal(seen: bytes, now: bytes, shown: Sequence[Span]) -> bytes:
    """What the agent believes after seeing some lines of `now`: `seen`, plus the changes inside those lines."""
    old, new = split_lines(seen), split_lines(now)
    for hunk in reversed(hunks(old, new)):
        first, last = _must_show(hunk, len(new))
        if any(start <= first and last <= end for start, end in shown):
            old[hunk[0] : hunk[1]] = new[hunk[2] : hunk[3]]
    return b"".join(old)
