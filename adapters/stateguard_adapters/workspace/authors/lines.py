"""Whose words the lines of a file are, and whether a change discards them. No I/O.

A line belongs to those who typed its words. So it keeps its author when it is wrapped, or a name in it is changed.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from stateguard_adapters.workspace.history.model import SOMEONE

Words = frozenset[bytes]
_WORD = re.compile(rb"[\w\x80-\xff]+")
_LETTERS = re.compile(rb"[a-z\x80-\xff]+")
_SHORTEST_KEY = 6


def words_of(text: bytes) -> Words:
    """The distinct words of a text."""
    return frozenset(_WORD.findall(text))


def lines_of(text: bytes) -> list[bytes]:
    """The lines of a text that are not blank, without their spacing."""
    return [b" ".join(parts) for line in text.split(b"\n") if (parts := line.split())]


class Difference:
    """The lines that a change removed and added. Each run of them is filed under the unchanged line before it."""

    def __init__(self, old: bytes, new: bytes) -> None:
        self._texts = old, new
        before, after = lines_of(old), lines_of(new)
        had, has = Counter(before), Counter(after)
        self.removed, self.added = had - has, has - had
        self.line_count = len(before)
        self._places = {line: place for place, run in _runs(before, self.removed).items() for line in run}
        self._added_runs = _runs(after, self.added)
        self._pools = {place: words_of(b" ".join(run)) for place, run in self._added_runs.items()}

    def new_words(self) -> Words:
        """The words in the added lines that were not in the removed ones."""
        return words_of(b" ".join(self.added)) - words_of(b" ".join(self.removed))

    def has_new_line(self) -> bool:
        """Whether most words of some added line were in no removed one. Formatters respell numbers and change case."""
        before = set(_LETTERS.findall(b" ".join(self.removed).lower()))
        lines = (set(_LETTERS.findall(line.lower())) for line in self.added)
        return any(2 * len(words & before) < len(words) for words in lines)

    def is_mostly_replaced(self) -> bool:
        old, new = (Counter(_WORD.findall(text.lower())) for text in self._texts)
        return 2 * (old & new).total() < old.total()

    def revises(self, line: bytes, typed: Words) -> bool:
        """Whether a removed line lives on in added ones, with half of its words and half of those `typed`."""
        everything, here = words_of(line), self._pools.get(self._places.get(line, b""))
        pools = self._pools.values() if len(self._pools) < 100 else [here or frozenset()]
        return any(
            2 * len(typed & pool) >= len(typed) and 2 * len(everything & pool) >= len(everything) for pool in pools
        )

    def in_its_place(self, line: bytes) -> list[bytes]:
        """The added lines that stand where a removed one stood."""
        return self._added_runs.get(self._places.get(line, b""), [])


def _runs(lines: Iterable[bytes], changed: Collection[bytes]) -> dict[bytes, list[bytes]]:
    """Group the changed lines by the unchanged line that comes before them."""
    runs: dict[bytes, list[bytes]] = {}
    place = b""
    for line in lines:
        if line in changed:
            runs.setdefault(place, []).append(line)
        else:
            place = line
    return runs


@dataclass(slots=True)
class Work:
    """What others have done to a file since its commit, and is still in it."""

    #: For each line, its author and the words that they typed.
    lines: dict[bytes, tuple[str, Words]] = field(default_factory=dict)
    #: The commit's lines that they have removed, each with who did.
    cuts: dict[bytes, str] = field(default_factory=dict)
    #: Who has changed it in a way that lines do not show, as in a binary file.
    whole: set[str] = field(default_factory=set)

    def __bool__(self) -> bool:
        return bool(self.lines or self.cuts or self.whole)

    @property
    def authors(self) -> set[str]:
        return {author for author, _ in self.lines.values()} | set(self.cuts.values()) | self.whole

    def missing_from(self, text: bytes) -> Work:
        """The part of the work that a text does not have."""
        present = set(lines_of(text))
        lines = {line: claim for line, claim in self.lines.items() if line not in present}
        return Work(lines, {line: author for line, author in self.cuts.items() if line in present}, self.whole)


class Authorship:
    """Follows a file through its changes. A line that comes back, as from a stash, has the authors that it had."""

    def __init__(self) -> None:
        #: For each line that has been seen, the words that each author typed in it.
        self._claims: dict[bytes, dict[str, Words]] = {}
        #: For each line that has been removed, who removed it.
        self._cuts: dict[bytes, str] = {}
        #: Who has changed only the order or the spacing of lines since the last commit.
        self._rearranged: set[str] = set()
        #: The lines that have words from the author of an earlier one.
        self._inherited: set[bytes] = set()

    def commit(self, text: bytes) -> None:
        """Take note of a version that git has, whose lines are nobody's unless they have an author already."""
        self._rearranged.clear()
        for line in lines_of(text):
            self._claims.setdefault(line, {})

    def change(self, old: bytes, new: bytes, author: str, *, typed: bool = False, layout: bool = False) -> None:
        """Take note of a change. With `typed` its author wrote the added lines anew, with `layout` a formatter did."""
        difference = Difference(old, new)
        owners: dict[bytes, str | None] = dict.fromkeys(words_of(b" ".join(difference.removed)))
        for line in difference.removed:
            for owner, words in self._claims.get(line, {}).items():
                if difference.revises(line, words):
                    owners |= dict.fromkeys(words, owner)
            if not layout and (typed or line not in self._cuts):
                self._cuts[line] = author
        for line in difference.added:
            if typed or line not in self._claims:
                self._claim(line, author, owners)
        if not (layout or difference.added or difference.removed or old == new):
            self._rearranged.add(author)

    def _claim(self, line: bytes, author: str, owners: Mapping[bytes, str | None]) -> None:
        """Share out a new line's words. `owners` has those of the lines that it replaces, with None for a commit's."""
        claims: dict[str, set[bytes]] = {}
        for word in words_of(line):
            if (owner := owners.get(word, author)) is not None:
                claims.setdefault(owner, set()).add(word)
        self._claims[line] = {owner: frozenset(words) for owner, words in claims.items()}
        if claims.keys() - {author}:
            self._inherited.add(line)

    def work(self, text: bytes, committed: bytes, besides: str) -> Work:
        """The work in a version, of all authors but one. A line of unknown origin is someone's."""
        work, difference = Work(), Difference(committed, text)
        replaced = words_of(b" ".join(difference.removed))
        for line in difference.added:
            claims = self._claims.get(line, {SOMEONE: words_of(line)})
            # What they typed and have since committed is no longer at stake when the line is revised.
            held = replaced if line in self._inherited else frozenset()
            if others := [
                (owner, words - held) for owner, words in claims.items() if owner != besides and words - held
            ]:
                work.lines[line] = max(others, key=lambda claim: len(claim[1]))
        cuts = {line: self._cuts.get(line, besides) for line in difference.removed if _WORD.search(line)}
        work.cuts = {line: author for line, author in cuts.items() if author != besides}
        if not (difference.added or difference.removed or text == committed):
            work.whole = self._rearranged - {besides}
        return work


def discarded(work: Work, difference: Difference, *, renamed: Words = frozenset(), has_keys: bool = False) -> Work:
    """The part of the work that a change has deleted, put back or replaced. A line that it only revised is not.

    `renamed` are words that the change was told to replace. In a file that `has_keys`, any other long word may be all
    that matters.
    """
    gone = {line: claim for line, claim in work.lines.items() if line in difference.removed}
    if gone and not difference.is_mostly_replaced():
        excused = renamed if difference.added.total() >= difference.removed.total() else frozenset()
        present = words_of(b" ".join(difference.added))

        def lives_on(line: bytes, typed: Words) -> bool:
            if has_keys and any(len(word) >= _SHORTEST_KEY for word in typed - excused - present):
                return False
            return difference.revises(line, typed - excused) or bool(typed <= excused and difference.in_its_place(line))

        gone = {line: claim for line, claim in gone.items() if not lives_on(line, claim[1])}
    back = {line: author for line, author in work.cuts.items() if line in difference.added}
    # One common line that is added again, such as `return None`, does not undo the removal of a block.
    return Work(gone, back if 2 * len(back) > len(work.cuts) else {})
