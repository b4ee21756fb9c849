"""What the agent believes after a read or a write of its own. Nothing here touches the resource."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from stateguard.core.compare import Recall
from stateguard.core.snapshot import Snapshot, digest
from stateguard.tools import edits
from stateguard.tools.calls import Depends, Shows
from stateguard.tools.entry import LedgerEntry, Moment, View

Advance = Callable[[Snapshot], Snapshot]


def content_of(state: Snapshot, recall: Recall) -> bytes | None:
    """The text of a state, if it has one and it is at hand."""
    if "content" in state.texts:
        return state.texts["content"]
    return recall(state.facets["content"]) if "content" in state.facets else None


def with_content(state: Snapshot, content: bytes) -> Snapshot:
    """The same state with another text."""
    facets, texts = {**state.facets, "content": digest(content)}, {**state.texts, "content": content}
    return Snapshot(state.uri, facets, True, texts, hints=state.hints)


def shown_state(shows: Shows, before: Snapshot, after: Snapshot, reply: str | None, recall: Recall) -> Snapshot | None:
    """The state that a successful read showed, given snapshots from both sides of it; None if it showed none.

    When in doubt it is the earlier one: that costs a second read, where the later one could lose an edit.
    """
    if reply is None or shows.reply is None or shows.lines is not None:
        return before
    text = edits.encode(reply)
    contents = [(state, content_of(state, recall)) for state in (before, after)]
    for state, content in contents:
        if content is not None and (content == text if shows.reply == "equals" else content in text):
            return state
    first = contents[0][1]
    if first is None or first.decode(errors="replace").encode() != first:
        return before  # too large, absent or not UTF-8: the reply cannot be held against it
    if shows.reply == "equals":
        alike = (state for state, content in contents if content is not None and edits.same_text(content, text))
        return next(alike, None) or with_content(before, text)
    return None if before.matches(after) and edits.plain(first) not in edits.plain(text) else before


def view_after_read(entry: LedgerEntry, state: Snapshot, lines: slice | None, moment: Moment, recall: Recall) -> View:
    """The view that a read leaves. A partial one clears only the changes inside the lines that it showed.

    The entry is told which lines have been shown by now, so that pages add up.
    """
    now, spans = content_of(state, recall) if lines else None, []
    is_whole = lines is None or "content" not in state.facets
    if lines and now is not None:
        count = len(edits.split_lines(now))
        earlier = entry.covered[1] if entry.covered[0] == state.facets["content"] else []
        spans = edits.join_spans([*earlier, lines.indices(count)[:2]])
        entry.covered, is_whole = (state.facets["content"], spans), spans == [(0, count)] or not count
    last = entry.views[-1] if entry.views else None
    entry.partial = not is_whole and (entry.partial or last is None or last.blind)
    if is_whole or last is None:
        return View(moment, state, state)

    def revealed(known: Snapshot | None) -> Snapshot | None:
        if known is None or known.facets.get("content") == state.facets["content"]:
            return known and state
        old = content_of(known, recall) if known.exists else b""
        return known if old is None or now is None else with_content(state, edits.reveal(old, now, spans))

    return View(moment, revealed(last.seen), revealed(last.accepted))


def outcome(depends: Depends, before: Snapshot, after: Snapshot, recall: Recall) -> Snapshot | None:
    """The state that a write brought about by itself; None if the guard cannot tell.

    It is `after` only as far as the arguments explain it: someone else may have written in between.
    """
    if depends.settle:
        return depends.settle(before, after)
    if depends.effect in ("delete", "move"):
        place = {name: value for name, value in before.facets.items() if name == "target"}
        return Snapshot(after.uri, place, False, before.texts) if after.exists else after
    now = content_of(after, recall)
    if depends.effect == "replace" and depends.content is not None:
        expected: bytes | None = edits.encode(depends.content)
    elif depends.effect == "edit" and (now is not None or not after.exists):
        old = content_of(before, recall) if before.exists else b""
        if old is None:
            undone = None if now is None else edits.undo(now, depends.edits)
            return after if undone is not None and digest(undone) == before.facets.get("content") else None
        expected = edits.apply(old, depends.edits)
        if expected is None:
            return after if now is not None and edits.explains(old, depends.edits, now) else None
    else:
        return after
    assert expected is not None
    if now is not None and edits.same_text(expected, now):
        return after
    return with_content(after if after.exists else before, expected)


def advances(
    depends: Depends, before: Snapshot, after: Snapshot, result: Snapshot | None, recall: Recall
) -> tuple[Advance, Advance]:
    """How a write moves a seen state and an accepted one. One that was stale before stays stale."""

    def accepted(state: Snapshot) -> Snapshot:
        if state.matches(before):
            return result or after
        if state.matches(after):
            return state  # a read overlapped the write, and has shown its outcome already
        old = content_of(state, recall) if depends.effect == "edit" else None
        edited = None if old is None else edits.apply(old, depends.edits)
        return state if edited is None else with_content(state, edited)

    def seen(state: Snapshot) -> Snapshot:
        if result is not None or not state.matches(before):
            return accepted(state)
        if not after.exists or "content" not in state.facets:
            return state if after.exists else after  # overwriting what is gone loses nothing
        # Its own but unseen: the old text stands, so that a whole-file write needs a new read.
        return replace(after, facets={**after.facets, "content": state.facets["content"]}, texts={})

    return seen, accepted
