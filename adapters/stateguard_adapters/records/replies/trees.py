"""Decoded replies: what identifies an object in one, and what differs between two."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from difflib import SequenceMatcher
from fnmatch import fnmatchcase
from itertools import zip_longest
from typing import Any, NamedTuple

from stateguard_adapters.records.names import POSITIONS, has, kinds_of, last_word, names_a_key, names_an_id
from stateguard_adapters.records.replies.decoding import ITEMS, KEYS, PLACE, RAW, TEXT
from stateguard_adapters.records.replies.digests import is_a_name
from stateguard_adapters.records.values import is_empty, is_leaf, leaves, spelled, steady

#: The way to one value of a tree: keys and positions. The position is -1 on the side that lacks a row.
At = tuple[str | int, ...]
Path = tuple[str, ...]
Pairs = list[tuple[int | None, int | None]]

#: What a decoder adds to find things by. They repeat what other fields say.
AIDS = (KEYS, PLACE, RAW)
# difflib can take cubic time on repetitive rows, so it only gets this many.
_MOST_ALIGNED = 400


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
        is_one_sided = None in (self.old, self.new) or (not self.new_at and "" in (self.old, self.new))
        return is_one_sided and (
            not self.new_at or isinstance(self.new_at[-1], int) or not is_leaf(self.old or self.new)
        )


def fields_of(value: Any, path: Path = ()) -> dict[Path, list[Any]]:
    """The values of each field that has any."""
    found: dict[Path, list[Any]] = {}
    for way, leaf in leaves(value, path):
        if not is_empty(leaf) and not (way and way[-1] in AIDS):
            found.setdefault(tuple(step for step in way if step != ITEMS), []).append(leaf)
    return found


def paths_of(value: Any) -> set[Path]:
    """The fields of a value, empty ones too. Of a long list, the first few elements stand for all."""
    if isinstance(value, dict) and value:
        named = (name for name in value if name not in AIDS)
        return {(name,) * (name != ITEMS) + path for name in named for path in paths_of(value[name])}
    return {path for row in value[:20] for path in paths_of(row)} if isinstance(value, list) and value else {()}


def text_of(value: Any) -> str:
    """All that a value says, one leaf to a line."""
    if is_leaf(value):
        return "" if value is None else spelled(value)
    return "\n".join(
        spelled(leaf) for path, leaf in leaves(value) if leaf is not None and not (path and path[-1] in AIDS)
    )


def value_at(tree: Any, at: At) -> Any:
    for step in at:
        tree = tree[step]
    return tree


def way_to(tree: Any, at: At) -> Iterator[tuple[At, Any]]:
    """Each value from the top of a tree down to a place, as far as the tree has them."""
    yield (), tree
    for depth, step in enumerate(at, 1):
        is_a_row = isinstance(tree, list) and isinstance(step, int) and 0 <= step < len(tree)
        if not (is_a_row or (isinstance(tree, dict) and step in tree)):
            return
        tree = tree[step]
        yield at[:depth], tree


def objects(value: Any, at: At = ()) -> Iterator[tuple[At, dict[str, Any]]]:
    """Every object of a tree, each before those inside it."""
    if isinstance(value, dict):
        yield at, value
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for step, inner in children:
        if isinstance(inner, (dict, list)):
            yield from objects(inner, (*at, step))


def own_keys(item: dict[str, Any]) -> dict[str, Any]:
    """The fields that identify an object itself, ids first. Beside an `id`, `author_id` identifies something else."""
    found: dict[str, Any] = {}
    for name, value in item.items():
        if isinstance(value, dict):
            if is_metadata(name):
                found |= own_keys(value)
            elif len(value) == 1 and names_an_id(name) and is_leaf(inner := next(iter(value.values()))):
                found[name] = inner  # as in {"_id": {"$oid": "..."}}
        elif type(value) in (str, int) and value != "" and names_a_key(name):
            found[name] = value
    ids = [name for name in found if names_an_id(name)]
    own_ids = [name for name in ids if not kinds_of(name)] or ids[:1]
    labels = [name for name in found if name not in ids]
    own_labels = [name for name in labels if not kinds_of(name)] or labels[: not own_ids]
    return {name: found[name] for name in (*own_ids, *own_labels)}


def text_keys(item: dict[str, Any]) -> list[str]:
    """What could be the key of a line of text. Data may have a field of that name, with anything in it."""
    return [key for key in keys if isinstance(key, str)] if isinstance(keys := item.get(KEYS), list) else []


def is_metadata(name: str) -> bool:
    """Whether an object under this name holds the keys of what it stands in."""
    return last_word(name) in ("metadata", "meta")


def identity(row: Any) -> str | None:
    """What a row is known by from one reply to the next."""
    if not isinstance(row, dict):
        return None
    if "id" in row and is_leaf(row["id"]):  # the usual case, without a look at every field
        return spelled(row["id"])
    if len(row) == 1 and isinstance(inner := next(iter(row.values())), dict):  # as in {"Bug": {"id": 7}}
        return identity(inner)
    return next(map(spelled, own_keys(row).values()), None)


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
        elif takes(row) == (i is None):
            rows.append(row.new if i is None else row.old)
    return rows


def align(old: list[Any], new: list[Any]) -> Pairs:
    """Pair the rows of two lists: by key where they have one, and otherwise by their order."""
    if all(map(is_leaf, old)) and Counter(map(repr, old)) == Counter(map(repr, new)):
        return _by_key(*(_numbered_repeats(side) for side in (old, new)))
    old_keys, new_keys = _unique_keys(old), _unique_keys(new)
    if len(old_keys) == len(old) and len(new_keys) == len(new) and _are_renumbered(old, new, [*old_keys], [*new_keys]):
        return _by_order(old, new, content=_without_key)
    if not (old_keys or new_keys):
        return _by_order(old, new)
    # The rows that have no key, such as a heading above the others, are paired among themselves.
    olds, news = (
        [index for index in range(len(rows)) if index not in keyed]
        for rows, keyed in ((old, set(old_keys.values())), (new, set(new_keys.values())))
    )
    unkeyed = _by_order([old[i] for i in olds], [new[j] for j in news])
    partners = {news[j]: olds[i] for i, j in unkeyed if i is not None and j is not None}
    partners |= {j: old_keys[key] for key, j in new_keys.items() if key in old_keys}
    return _by_key(list(range(len(old))), [partners.get(j, -1) for j in range(len(new))])


def _unique_keys(rows: list[Any]) -> dict[str, int]:
    """The position of each row that has a key, and shares it with no other."""
    keys = list(map(identity, rows))
    counts = Counter(keys)
    return {key: index for index, key in enumerate(keys) if key is not None and counts[key] == 1}


def _numbered_repeats(values: list[Any]) -> list[Hashable]:
    counts: Counter[str] = Counter()
    numbered: list[Hashable] = []
    for text in map(repr, values):
        counts[text] += 1
        numbered.append((text, counts[text]))
    return numbered


def _by_key(old: list[Any], new: list[Any]) -> Pairs:
    places = {key: index for index, key in enumerate(old)}
    pairs: Pairs = [(places.pop(key, None), index) for index, key in enumerate(new)]
    for index in places.values():
        pairs.insert(min(index, len(pairs)), (index, None))
    return pairs


def _are_renumbered(old: list[Any], new: list[Any], old_keys: list[Any], new_keys: list[Any]) -> bool:
    """Whether a row now has the number that another row had, as in a list that counts its rows anew each time."""
    if max(len(old), len(new)) > _MOST_ALIGNED or not all(key.isdigit() for key in (*old_keys, *new_keys)):
        return False
    before, after = (
        dict(zip(keys, map(_without_key, rows), strict=True)) for keys, rows in ((old_keys, old), (new_keys, new))
    )
    had = {content: key for key, content in before.items()}
    return any(
        key in before and before[key] != content and after.get(had.get(content, key)) != content
        for key, content in after.items()
    )


def _without_key(row: Any) -> str:
    key = next(iter(own_keys(row)), None)
    return _content({name: value for name, value in row.items() if name != key})


def _content(row: Any) -> str:
    """A row without what moves when its neighbours do."""
    if isinstance(row, dict):
        row = {name: value for name, value in row.items() if name not in AIDS and not has(name, POSITIONS)}
    return steady(json.dumps(row, sort_keys=True))


def _by_order(old: list[Any], new: list[Any], content: Callable[[Any], str] = _content) -> Pairs:
    shorter = min(len(old), len(new))
    start = next((index for index in range(shorter) if old[index] != new[index]), shorter)
    end = next((back for back in range(shorter - start) if old[-1 - back] != new[-1 - back]), shorter - start)
    rests = old[start : len(old) - end], new[start : len(new) - end]
    blocks = [(0, len(rests[0]), 0, len(rests[1]))]
    if max(map(len, rests)) <= _MOST_ALIGNED:
        matcher = SequenceMatcher(None, list(map(content, rests[0])), list(map(content, rests[1])))
        blocks = [code[1:] for code in matcher.get_opcodes()]
    pairs: Pairs = [(index, index) for index in range(start)]
    for old_start, old_end, new_start, new_end in blocks:
        pairs += _pair_up(
            old, new, range(start + old_start, start + old_end), range(start + new_start, start + new_end)
        )
    return pairs + [(len(old) - back, len(new) - back) for back in range(end, 0, -1)]


def _pair_up(old: list[Any], new: list[Any], olds: range, news: range) -> Pairs:
    """Where some rows came or went among those that differ, pair the ones that have most in common."""
    if len(olds) == len(news) or len(olds) * len(news) > _MOST_ALIGNED:
        return list(zip_longest(olds, news))
    old_facts, new_facts = (
        {i: {(path, spelled(leaf)) for path, leaf in leaves(side[i])} for i in places}
        for side, places in ((old, olds), (new, news))
    )
    partners: dict[int, int] = {}
    for _, i, j in sorted((-len(old_facts[i] & new_facts[j]), i, j) for i in olds for j in news):
        if j not in partners and i not in partners.values():
            partners[j] = i
    return [*((partners.get(j), j) for j in news), *((i, None) for i in olds if i not in partners.values())]


def steps(pattern: str) -> Path:
    """The keys along a path of a rule, such as `rows[].price`."""
    return tuple(filter(None, pattern.replace("[]", "").split(".")))


def covers(patterns: Collection[str], path: Path, within: Path = ()) -> bool:
    """Whether a pattern names this field or one above it, counted from the item or from the top of the reply."""
    return any(
        len(wanted) <= len(full) and all(map(fnmatchcase, full, wanted))
        for wanted in map(steps, patterns)
        for full in (path or (TEXT,), within + path)
    )
