"""Make in a belief the changes that the agent has come to know of, and leave what was stale as it was."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from stateguard_adapters.records.calls.operation import Operation
from stateguard_adapters.records.names import kinds_of, names_an_id
from stateguard_adapters.records.replies.alignment import common_ends
from stateguard_adapters.records.replies.decoding import PLACE, RAW, TEXT
from stateguard_adapters.records.replies.differences import Difference, alike, blend, differences
from stateguard_adapters.records.replies.trees import At, identity, text_of, value_at
from stateguard_adapters.records.values import is_empty, steady, unstamped

_NUMBERED = re.compile(r"\W{0,3}(\d+)\b(.*)")


def renumbered(write: Operation, found: Sequence[Difference], before: Any) -> set[At]:
    """The places of the numbers that another row had before. The agent still goes by the old ones."""
    return set() if write.place else {difference.new_at for difference in found if _is_a_new_number(difference, before)}


def with_changes(believed: Any, before: Any, after: Any, taken: Sequence[Difference]) -> Any:
    """What the agent believes once it knows of these differences between two replays. What was stale stays stale."""
    by_place: dict[At, list[Difference]] = {}
    for difference in taken:
        by_place.setdefault(difference.new_at, []).append(difference)
    spliced: list[tuple[At, str]] = []

    def takes(difference: Difference) -> bool:
        own = by_place.get(difference.new_at, ())
        if any(_is_as_it_was(difference, other) for other in own):
            return True
        if own and all(isinstance(text, str) for text in (difference.old, own[0].old, difference.new)):
            spliced.append((difference.new_at, _spliced(difference.old, own[0].old, difference.new)))
        return False

    blended = blend(*alike(believed, after), takes)
    are_texts = all(isinstance(tree, dict) and RAW in tree for tree in (blended, before, after))
    if are_texts and blended[RAW] != after[RAW] and len(taken) == len(differences(before, after)):
        spliced.append(((RAW,), _spliced(blended[RAW], before[RAW], after[RAW])))
    for at, text in spliced:
        blended = _with_text(blended, at, text)
    return blended


def _is_a_new_number(difference: Difference, before: Any) -> bool:
    at = difference.old_at
    if difference.old is None or difference.new is None or len(at) < 2 or not isinstance(at[-2], int):
        return False
    name, rows = str(at[-1]), value_at(before, at[:-2])
    if not (name in (TEXT, PLACE) or (names_an_id(name) and not kinds_of(name))):
        return False
    old, new = (_NUMBERED.fullmatch(text) for text in difference.texts)
    if not (old and new and old[1] != new[1] and old[2] == new[2]):
        return False
    others = (_NUMBERED.fullmatch(text_of(row.get(name))) for row in rows if isinstance(row, dict))
    return any(other and other[1] == new[1] for other in others)


def _is_as_it_was(believed: Difference, own: Difference) -> bool:
    """Whether a value was not stale before the write. A clock or an age inside a text does not make it so."""
    if believed.old == own.old or believed.is_reordered or (is_empty(believed.new) and not believed.new_at):
        return True
    if believed.new is None:  # what is gone is stale no longer
        return not believed.is_a_whole_row or (
            identity(own.old) is not None and identity(believed.old) == identity(own.old)
        )
    texts = [unstamped(steady(text)) for text in (believed.old, own.old) if isinstance(text, str)]
    return len(texts) == 2 and texts[0] == texts[1] != ""


def _with_text(tree: Any, at: At, text: str) -> Any:
    if not at:
        return text if isinstance(tree, str) else tree
    if isinstance(tree, dict) and at[0] in tree:
        return {**tree, at[0]: _with_text(tree[at[0]], at[1:], text)}
    return tree  # a row may have moved, so a text inside a list stays as it was


def _spliced(believed: str, before: str, after: str) -> str:
    """A stale text with the write's change made in it, if the place for that is plain."""
    stale, old, new = (text.split("\n") for text in (believed, before, after))
    start, end = common_ends(old, new)
    went, came = old[start : len(old) - end], new[start : len(new) - end]
    if not went and not end:
        return "\n".join(stale + came)
    if not went:  # an insertion is found by the line below it
        went, came = old[start : start + 1], came + old[start : start + 1]
    places = [index for index, line in enumerate(stale) if line == went[0] and stale[index : index + len(went)] == went]
    return "\n".join(stale[: places[0]] + came + stale[places[0] + len(went) :]) if len(places) == 1 else believed
