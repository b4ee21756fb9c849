"""The one comparison. Files, manifests, records and values are all judged here."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from stateguard import limits
from stateguard.core.diff import diff
from stateguard.core.snapshot import Snapshot
from stateguard.core.text import label, visible

Kind = Literal["added", "removed", "changed", "retargeted", "reverted"]
Recall = Callable[[str], bytes | None]

SHORT_DIFF = 40
_MOST_DIFFS = limits.DIFFS_IN_ONE_REFUSAL
_MOST_LISTED = 10


@dataclass(frozen=True, slots=True)
class Change:
    """One thing that differs. `diff` is safe to print: hidden characters in it are spelled out."""

    uri: str
    kind: Kind
    diff: str = ""
    #: The digest before and after of each facet that differs; None where the facet is missing.
    facets: Mapping[str, tuple[str | None, str | None]] = field(default_factory=dict, hash=False)


def compare(
    before: Snapshot, after: Snapshot, recall: Recall | None = None, *, max_lines: int | None = SHORT_DIFF
) -> list[Change]:
    """List what differs. `recall` finds the bytes of a digest that neither snapshot carries."""
    if before.matches(after):
        return []
    found = [_change(after.uri, before.facets, before.exists, after.facets, after.exists)]
    for uri in sorted(before.members.keys() | after.members.keys()):
        old, new = before.members.get(uri), after.members.get(uri)
        if old != new:
            found.append(_change(uri, old or {}, old is not None, new or {}, new is not None))
    changes, find = [change for change in found if change], finder(before, after, recall)
    described = [replace(change, diff=describe(change, find, max_lines)) for change in changes[:_MOST_DIFFS]]
    return described + changes[_MOST_DIFFS:]


def finder(before: Snapshot, after: Snapshot, recall: Recall | None) -> Recall:
    """Looks for the bytes of a digest in two snapshots, and then asks `recall`."""
    at_hand = before.texts_by_digest() | after.texts_by_digest()
    return lambda wanted: at_hand[wanted] if wanted in at_hand else recall(wanted) if recall else None


def _change(uri: str, old: Mapping[str, str], existed: bool, new: Mapping[str, str], exists: bool) -> Change | None:
    pairs = {name: (old.get(name), new.get(name)) for name in sorted(old.keys() | new.keys())}
    facets = {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}
    if existed != exists:
        return Change(uri, "added" if exists else "removed", facets=facets)
    if not facets:
        return None
    return Change(uri, "retargeted" if "target" in facets else "changed", facets=facets)


def describe(change: Change, find: Recall, max_lines: int | None = SHORT_DIFF) -> str:
    """Make the diff of a change from whatever bytes `find` still has."""
    names = list(change.facets)
    if change.kind in ("added", "removed") and "content" in names:
        names = ["content"]  # that a new file also has a type is no news
    lines: list[str] = []
    for name in names:
        old, new = (b"" if side is None else find(side) for side in change.facets[name])
        if old is None or new is None:
            lines.append(f"@@ {visible(name)} @@ differs; the text was not kept")
        else:
            lines += [f"@@ {visible(name)} @@", *diff(old, new, short=max_lines is not None)]
    if max_lines is not None and len(lines) > max_lines:
        lines[max_lines:] = [f"... {len(lines) - max_lines} more lines"]
    return "\n".join(lines)


def summary(changes: Sequence[Change]) -> str:
    """The first few changes as text, each with its diff."""
    parts = [f"{label(change.uri)}: {change.kind}\n{change.diff}".rstrip("\n") for change in changes[:_MOST_LISTED]]
    if len(changes) > _MOST_LISTED:
        parts.append(f"... and {len(changes) - _MOST_LISTED} more")
    return "\n".join(parts)
