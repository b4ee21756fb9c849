"""Which row of a list is which row of the same list at a later time."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Hashable
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Any

from stateguard_adapters.records.names import POSITIONS, has
from stateguard_adapters.records.replies.trees import AIDS, Path, identity, own_keys
from stateguard_adapters.records.values import is_leaf, leaves, spelled, steady

#: Positions in the old list and in the new. A row that has come or gone has None on one side.
Pairs = list[tuple[int | None, int | None]]

# difflib can take cubic time on repetitive rows, so it only gets this many.
_MOST_ALIGNED = 400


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
    olds = sorted(set(range(len(old))) - set(old_keys.values()))
    news = sorted(set(range(len(new))) - set(new_keys.values()))
    unkeyed = _by_order([old[i] for i in olds], [new[j] for j in news])
    partners = {news[j]: olds[i] for i, j in unkeyed if i is not None and j is not None}
    partners |= {j: old_keys[key] for key, j in new_keys.items() if key in old_keys}
    return _by_key(list(range(len(old))), [partners.get(j, -1) for j in range(len(new))])


def common_ends(old: list[Any], new: list[Any]) -> tuple[int, int]:
    """How many rows two lists share at their start, and how many of the rest at their end."""
    shorter = min(len(old), len(new))
    start = next((index for index in range(shorter) if old[index] != new[index]), shorter)
    return start, next((back for back in range(shorter - start) if old[-1 - back] != new[-1 - back]), shorter - start)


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
    before = dict(zip(old_keys, map(_without_key, old), strict=True))
    after = dict(zip(new_keys, map(_without_key, new), strict=True))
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
    start, end = common_ends(old, new)
    rests = old[start : len(old) - end], new[start : len(new) - end]
    blocks = [(0, len(rests[0]), 0, len(rests[1]))]
    if max(map(len, rests)) <= _MOST_ALIGNED:
        matcher = SequenceMatcher(None, list(map(content, rests[0])), list(map(content, rests[1])))
        blocks = [code[1:] for code in matcher.get_opcodes()]
    pairs: Pairs = [(index, index) for index in range(start)]
    for old_start, old_end, new_start, new_end in blocks:
        olds, news = range(start + old_start, start + old_end), range(start + new_start, start + new_end)
        pairs += _pair_up(old, new, olds, news)
    return pairs + [(len(old) - back, len(new) - back) for back in range(end, 0, -1)]


def _facts(row: Any) -> set[tuple[Path, str]]:
    return {(path, spelled(leaf)) for path, leaf in leaves(row)}


def _pair_up(old: list[Any], new: list[Any], olds: range, news: range) -> Pairs:
    """Where some rows came or went among those that differ, pair the ones that have most in common."""
    if len(olds) == len(news) or len(olds) * len(news) > _MOST_ALIGNED:
        return list(zip_longest(olds, news))
    old_facts, new_facts = {i: _facts(old[i]) for i in olds}, {j: _facts(new[j]) for j in news}
    partners: dict[int, int] = {}
    for _, i, j in sorted((-len(old_facts[i] & new_facts[j]), i, j) for i in olds for j in news):
        if j not in partners and i not in partners.values():
            partners[j] = i
    return [*((partners.get(j), j) for j in news), *((i, None) for i in olds if i not in partners.values())]
