"""What differs between two decoded replies, and a tree that has some of those differences."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from stateguard_adapters.records.replies.alignment import Pairs, align
from stateguard_adapters.records.replies.decoding import ITEMS, KEYS, RAW, TEXT
from stateguard_adapters.records.replies.digests import is_a_name
from stateguard_adapters.records.replies.trees import At, Path, identity, text_of
from stateguard_adapters.records.values import is_empty, is_leaf, spelled


class Difference(NamedTuple):
    """One value that differs. It is None on the side that lacks it, and may be a whole row."""

    path: Path
    old: Any
    new: Any
    old_at: At = ()
    new_at: At = ()
    #: A list has the same rows in another order. `old` and `new` are then their keys.
    is_reordered: bool = False

    @property
    def name(self) -> str:
        """Its field, in a form that holds no data."""
        return ".".join(step if is_a_name(step) else "*" for step in self.path) or TEXT

    @property
    def texts(self) -> tuple[str, str]:
        return text_of(self.old), text_of(self.new)

    @property
    def is_a_whole_row(self) -> bool:
        """Whether a row, or the whole reply, has come or gone."""
        if not self.new_at:
            return None in (self.old, self.new) or "" in (self.old, self.new)
        return None in (self.old, self.new) and (isinstance(self.new_at[-1], int) or not is_leaf(self.old or self.new))


def alike(old: Any, new: Any) -> tuple[Any, Any]:
    """Two replies in one shape. A server that gives a block for each row gives no list when there is one row."""
    if isinstance(old, dict) and isinstance(new, dict) and TEXT in old and TEXT in new:
        texts = alike(old[TEXT], new[TEXT])
        return {**old, TEXT: texts[0]}, {**new, TEXT: texts[1]}
    if isinstance(old, list) and isinstance(new, dict):
        return old, [new]
    return ([old], new) if isinstance(old, dict) and isinstance(new, list) else (old, new)


def differences(old: Any, new: Any) -> list[Difference]:
    found: list[Difference] = []

    def note(difference: Difference) -> bool:
        found.append(difference)
        return False

    blend(old, new, note)
    return found


def rows_gained(found: Iterable[Difference]) -> int:
    """How many more rows came than went. A text beside the data would count each twice."""
    rows = (row for row in found if row.is_a_whole_row and row.path[:1] != (TEXT,))
    return sum((row.new is not None) - (row.old is not None) for row in rows)


def blend(old: Any, new: Any, takes: Callable[[Difference], bool]) -> Any:
    """The old tree, with the new value for each difference that `takes` accepts."""
    return _blend(Difference((), old, new), takes)


def _blend(pair: Difference, takes: Callable[[Difference], bool]) -> Any:
    old, new = pair.old, pair.new
    if old == new or (pair.path and is_empty(old) and is_empty(new)):
        return new
    if isinstance(old, dict) and isinstance(new, dict):
        return _blend_objects(pair, takes)
    if all(isinstance(side, list) or (side is None and pair.path) for side in (old, new)):
        return _blend_lists(pair._replace(old=old or [], new=new or []), takes)
    is_respelled = is_leaf(old) and is_leaf(new) and spelled(old) == spelled(new)
    return new if is_respelled or takes(pair) else old


def _blend_objects(pair: Difference, takes: Callable[[Difference], bool]) -> dict[str, Any]:
    old, new, blended = pair.old, pair.new, {}
    outcomes: list[bool] = []

    def watched(difference: Difference) -> bool:
        outcomes.append(takes(difference))
        return outcomes[-1]

    for key in {**new, **old}:
        if key not in (KEYS, RAW):
            path = pair.path if key == ITEMS else (*pair.path, key)
            inner = Difference(path, old.get(key), new.get(key), (*pair.old_at, key), (*pair.new_at, key))
            value = _blend(inner, watched if RAW in old or RAW in new else takes)
            if not is_empty(value) or (key in new and (value is not None or new[key] is None)):
                blended[key] = value
    if KEYS in (keyed := new if blended.get(TEXT) == new.get(TEXT) else old):
        blended[KEYS] = keyed[KEYS]
    if not outcomes and old.get(RAW) != new.get(RAW):  # what decoding leaves out, such as indentation, still counts
        watched(Difference((*pair.path, TEXT), old.get(RAW), new.get(RAW), (*pair.old_at, RAW), (*pair.new_at, RAW)))
    if RAW in (written := new if all(outcomes) else old):
        blended[RAW] = written[RAW]
    return blended


def _blend_lists(pair: Difference, takes: Callable[[Difference], bool]) -> list[Any]:
    old, new = pair.old, pair.new
    is_a_row_of_cells = bool(pair.new_at) and isinstance(pair.new_at[-1], int) and len(old) == len(new)
    pairs: Pairs = [(index, index) for index in range(len(old))] if is_a_row_of_cells else align(old, new)
    kept = [(i, j) for i, j in pairs if i is not None and j is not None]
    if kept != sorted(kept):
        keys = [identity(old[i]) or text_of(old[i]) for i, _ in kept]
        earlier = [key for _, key in sorted(zip(kept, keys, strict=True))]
        if not takes(pair._replace(old=earlier, new=keys, is_reordered=True)):
            pairs.sort(key=lambda both: len(old) if both[0] is None else both[0])
    rows = []
    for i, j in pairs:
        old_at, new_at = (*pair.old_at, -1 if i is None else i), (*pair.new_at, -1 if j is None else j)
        row = Difference(pair.path, None if i is None else old[i], None if j is None else new[j], old_at, new_at)
        if i is not None and j is not None:
            rows.append(_blend(row, takes))
        elif i is None:
            rows += [row.new] if takes(row) else []
        elif not takes(row):
            rows.append(row.old)
    return rows
