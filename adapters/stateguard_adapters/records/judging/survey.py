"""Where the values of a write stand in the reply to one read."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from stateguard_adapters.records import names
from stateguard_adapters.records.calls.keys import Key
from stateguard_adapters.records.judging.request import Match, Request, fits
from stateguard_adapters.records.names import has, kinds_of, last_word, names_an_id, same_name
from stateguard_adapters.records.replies.decoding import ITEMS, KEYS, PLACE, RAW, TEXT
from stateguard_adapters.records.replies.digests import is_a_name
from stateguard_adapters.records.replies.trees import At, identity, objects, own_keys, text_keys, text_of
from stateguard_adapters.records.values import Json, could_be_a_key, is_leaf, spelled

#: What the rows that meet a write's filter are known by.
MATCHING_ROWS = Key("", None, "(rows)", is_named=True)

_NOTHING = re.compile(r"(?i)(?<![\w.-])(?:no|none|nothing|empty|0)(?![\w.-])")
_MOST_SEARCHED_KEYS = 64


class _Position(NamedTuple):
    """Where a walk through a reply has got to."""

    at: At
    #: The nearest row at or above it.
    row_at: At
    #: What kind of thing the names on the way say that it is.
    kinds: frozenset[str]
    #: Whether it is inside a thing that the write names, and inside any thing that has an id.
    in_a_named_thing: bool
    in_a_thing: bool = False

    @property
    def is_row(self) -> bool:
        return bool(self.at) and self.at == self.row_at


class Survey:
    """One walk through one reply. `tree` is None if the read found nothing, or if only its arguments matter."""

    def __init__(self, request: Request, tree: Any) -> None:
        self.request = request
        self.tree = tree
        self._write, self._read = request.write, request.read
        is_a_list_of_data = isinstance(tree, list) and all(isinstance(row, dict) and RAW not in row for row in tree)
        #: Whether the reply is a collection of things, and not one thing with its parts.
        self.is_a_listing = self._read.is_a_listing or is_a_list_of_data
        self.matches: list[Match] = []
        #: The places of the texts in which the write's own id stands, as a block's may in its document.
        self.texts_with_its_id: set[At] = set()
        #: The places of the rows that fail the write's filter.
        self.excluded: set[At] = set()
        #: Other names of the things that the write names, as the reply shows them side by side.
        self.aliases: list[tuple[Any, Key]] = []
        self._numbers_in_prose: set[Match] = set()
        self._rare_ids = [spelled(key.value) for key in self._write.required_keys[:8] if key.is_an_id and key.is_rare]
        if tree is not None and (self._write.index or self._write.call.conditions):
            is_named = bool(request.asked) and not self.is_a_listing
            self._walk(tree, _Position((), (), frozenset(self._read.name.nouns), is_named))
        self.is_a_listing = self.is_a_listing or self._lists_the_writes_thing()
        if self._numbers_in_prose:
            self._drop_counts()
        rows = {match.key.text for match in self.matches if match.is_own and match.is_row}
        #: The write's values that the read was asked for. One of several, or a search term, is a row instead.
        self.asked = [
            match
            for match, key in request.asked
            if match.key.text not in rows or not (key.is_listed or self._is_a_search_term(key))
        ]

    @cached_property
    def found_nothing(self) -> bool:
        """Whether it is a list or a search without a single result."""
        if not self._read.is_a_listing or len(said := text_of(self.tree)) >= 120:
            return False
        says_so = not said.strip() or bool(_NOTHING.search(said))
        return says_so and not any(identity(row) for _, row in objects(self.tree))

    @cached_property
    def is_of_something_else(self) -> bool:
        """Whether the arguments of the read rule out the write's thing, and its reply does not show it after all."""
        request = self.request
        if request.is_of_other_rows or request.is_of_another_table or not request.contradicted:
            return request.is_of_other_rows
        shown = (match for match in self.matches if match.is_own and match.fits and match.key is not MATCHING_ROWS)
        return not any(map(self._shows_it_after_all, shown))

    @property
    def is_relevant(self) -> bool:
        """Whether it may show what the write acts on."""
        return not (self.is_of_something_else or self.request.is_of_another_table)

    def _shows_it_after_all(self, match: Match) -> bool:
        key = match.key
        was_asked = any(asked.key.text == key.text for asked in self.asked)
        is_an_id = key.is_an_id and not _is_a_path(key)
        if not match.is_row:
            return is_an_id and len(match.at) < 2 and not was_asked
        is_disputed = any(other.text == key.text for other in self.request.contradicted)
        may_have_moved = is_disputed or self._write.verb in ("move", "")
        return (may_have_moved and not was_asked) or (is_an_id and key.is_rare)

    def _lists_the_writes_thing(self) -> bool:
        """`get_bug(status="new")` is a listing if the write's bug is one of its rows."""
        nouns = self._read.name.nouns

        def is_its_id(key: Key) -> bool:
            return key.is_an_id and key.kinds <= set(nouns)

        if not nouns or nouns[-1:] != self._write.call.name.nouns[-1:] or any(map(is_its_id, self.request.keys)):
            return False
        in_lists = (match for match in self.matches if any(isinstance(step, int) for step in match.at))
        return any(match.is_own and is_its_id(match.key) for match in in_lists)

    def _drop_counts(self) -> None:
        """Where data shows a small number as a key, the same number in the prose around it is a count."""
        in_prose = self._numbers_in_prose
        keys = {match.key.text for match in self.matches if match.is_own and match.is_row and match not in in_prose}
        self.matches = [match for match in self.matches if match not in in_prose or match.key.text not in keys]

    def _is_a_search_term(self, key: Key) -> bool:
        is_an_alias = self.is_a_listing and key.text in self._write.aliases
        return is_an_alias or not (key.is_named or key.is_required)

    def _walk(self, value: Any, here: _Position) -> None:
        if isinstance(value, dict):
            self._walk_object(value, here)
        elif isinstance(value, list):
            self._walk_list(value, here)
        elif isinstance(value, str):
            self._search_text(value, here.at, is_own=True)

    def _walk_list(self, rows: list[Any], here: _Position) -> None:
        at = here.at
        are_cells = bool(at) and isinstance(at[-1], int)
        if here.is_row and all(map(is_leaf, rows)):
            self._apply_filter_to_cells(rows, at)
        for index, row in enumerate(rows):
            place = (*at, index)
            if not is_leaf(row):
                self._walk(row, _Position(place, place, *here[2:]))
            elif here.in_a_thing or here.in_a_named_thing or (are_cells and index):
                self._note_mentions(str(at[-1]) if at else "", row, here.row_at)
            else:  # a list of names, or the first cell of a row
                place = at if are_cells else place
                self._note_own("", row, {}, _Position(place, place, *here[2:]))

    def _walk_object(self, item: Json, here: _Position) -> None:
        own = own_keys(item)
        named = [
            key for name, value in self._key_fields(item, own, here) for key in self._note_own(name, value, item, here)
        ]
        self.aliases += [(value, key) for key in named if not key.leads_to for value in own.values()]
        if here.is_row and self.request.conditions:
            self._apply_filter(item, here.at)
        has_an_id = any(map(names_an_id, own))
        here = _Position(*here[:3], here.in_a_named_thing or bool(named), here.in_a_thing or has_an_id)
        is_a_map = not has_an_id and (TEXT not in item or self.is_a_listing)
        for name, value in item.items():
            is_named = is_a_map and self._note_entry(name, item, here)
            if is_leaf(value):
                self._look_at_leaf(name, value, here)
            elif name != KEYS:
                is_an_entry = is_named or (is_a_map and _is_an_entry(name, item))
                self._walk(value, _below(here, name, is_an_entry=is_an_entry, is_named=is_named))

    def _look_at_leaf(self, name: str, value: Any, here: _Position) -> None:
        if name == RAW and isinstance(value, str):
            self._search_text(value, (), is_own=False)
            return
        self._note_mentions(name, value, here.row_at)
        if not isinstance(value, str):
            return
        if "\n" in value and not (here.row_at or here.in_a_thing):
            self._search_text(value, (*here.at, name), is_own=True)
        elif len(value) > 40 and any(key in value for key in self._rare_ids):
            self.texts_with_its_id.add((*here.at, name))

    def _key_fields(self, item: Json, own: Json, here: _Position) -> Iterator[tuple[str, Any]]:
        """The fields by which a write could name an object, of those that hold one of its values."""
        yield from own.items()
        yield from ((KEYS, key) for key in text_keys(item))
        for index, (name, value) in enumerate(item.items()):
            if name in own or name == RAW or not (could_be_a_key(value) and (keys := self._write.index.find(value))):
                continue
            is_named_alike = any(key.is_named and same_name(key.name, name) for key in keys)
            is_its_first_field = here.is_row and not index and not any(map(names_an_id, own))
            is_its_number = name == PLACE and not self._write.place and not own
            if is_its_first_field or is_its_number or (is_named_alike and not self._is_foreign(name, own, here)):
                yield name, value

    def _is_foreign(self, field: str, own: Json, here: _Position) -> bool:
        """Beside the id that a thing was asked for by, or a plain `id`, any other key is that of something else."""
        if kinds_of(field) and kinds_of(field) <= set(self._read.name.nouns[-1:]):
            return False
        asked_by = () if here.is_row else [key.name for key in self.request.others]
        return any(names_an_id(name) and (name in asked_by or not kinds_of(name)) for name in own)

    def _note_own(self, field: str, value: Any, item: Json, here: _Position) -> list[Key]:
        """Note the write's keys that a key field of an item spells. Returns those that single the item out."""
        named = []
        for key in self._write.index.find(value):
            word = last_word(key.name)
            if not key.identifies or (self._write.place and has(key.name, names.POSITIONS)):
                continue
            if not key.is_rare and last_word(field) != word and any(names.words(name) == (word,) for name in item):
                continue  # its `number` is asked for, and this is its `id`
            is_own = not here.is_row or self._may_pick_a_row(key, here, is_text=field in (KEYS, TEXT, PLACE))
            kinds = here.kinds | kinds_of(field) - {KEYS, PLACE}
            self.matches.append(match := Match(here.at, key, is_own, fits(self._write, key, kinds), here.is_row))
            if field == KEYS and key.text.isdigit() and not key.is_rare:
                self._numbers_in_prose.add(match)
            if is_own:
                named.append(key)
        return named

    def _note_entry(self, name: str, holder: Json, here: _Position) -> bool:
        """Note an entry of a map whose key the write holds, and say whether this is one."""
        keys = [
            key
            for key in self._write.index.find(name)
            if key.identifies and (key.is_rare or key.is_an_id or not is_a_name(name) or _is_an_entry(name, holder))
        ]
        for key in keys:
            self.matches.append(Match((*here.at, name), key, self._may_pick_a_row(key, here), is_row=True))
        return bool(keys)

    def _note_mentions(self, field: str, value: Any, row_at: At) -> None:
        for key in self._write.index.find(value):
            if key.is_rare or (key.is_named and same_name(key.name, field)) or not self._write.names_anything:
                self.matches.append(Match(row_at, key, is_own=False, is_row=bool(row_at)))

    def _search_text(self, text: str, at: At, *, is_own: bool) -> None:
        """Look for the write's keys among the words of a text that has no rows."""
        if self.is_a_listing and not is_own:
            return
        for key in islice(
            (key for key in self._write.keys if key.identifies and not key.leads_to), _MOST_SEARCHED_KEYS
        ):
            word = spelled(key.value).rpartition("/")[2]
            if word and (is_own or not word.isdigit()) and re.search(rf"(?i)(?<!\w){re.escape(word)}(?!\w)", text):
                self.matches.append(Match(at, key, is_own))

    def _apply_filter(self, row: Json, at: At) -> None:
        """Note whether a row meets the write's conditions, or surely fails them."""
        if isinstance(row.get(TEXT), str):  # a line of a table that could not be decoded
            self._apply_filter_to_cells([cell.strip() for cell in re.split(r"[,|\t]", row[TEXT])], at)
            return
        if not all(statement.has_plain_columns for statement in self._read.statements):
            return
        shown = {name.casefold(): value for name, value in row.items()}
        held = [test.may_hold(shown[test.column]) for test in self.request.conditions if test.column in shown]
        if held and all(held):
            self.matches.append(Match(at, MATCHING_ROWS, is_row=True))
        elif held and not any(isinstance(value, list) and not all(map(is_leaf, value)) for value in row.values()):
            self.excluded.add(at)

    def _apply_filter_to_cells(self, cells: list[Any], at: At) -> None:
        """A row that has every column, but not their names, fails a filter whose value is in none of its cells."""
        if self._read.statements and all(statement.has_every_column for statement in self._read.statements):
            equalities = (test for test in self._write.call.conditions if test.operator == "=")
            if len(cells) > 1 and not all(test.may_hold(cells) for test in equalities):
                self.excluded.add(at)

    def _may_pick_a_row(self, key: Key, here: _Position, *, is_text: bool = False) -> bool:
        """Whether a key singles out a row from its neighbours. It does not if the write may replace them all."""
        write, names_their_holder = self._write, self.request.is_asked_for_its_holder
        if write.sets_the_members and names_their_holder:
            return False
        if here.in_a_named_thing:
            if has(key.name, names.HEADINGS):
                return True
            if write.effect == "replace" or (key.is_listed and write.effect != "delete"):
                return False
            return key.is_an_id or bool(key.leads_to) or (not is_text and last_word(key.name) != "title")
        # A list of keys beside the key of their holder may be all that the holder is to keep.
        may_be_the_whole_list = key.is_listed and names_their_holder and write.effect not in ("delete", "add")
        if not may_be_the_whole_list or (key.is_rare and key.is_an_id and key.kinds):
            return True
        is_its_kind = not key.kinds and not set(write.call.name.nouns[-1:]).isdisjoint(self._read.name.nouns)
        return write.verb not in ("set", "") and (is_its_kind or (write.effect != "set" and key.is_an_id))


def _below(here: _Position, name: str, *, is_an_entry: bool, is_named: bool) -> _Position:
    """The position of an object's member. An entry of a map is a row, and a field says what kind of thing it holds."""
    at, kinds = (*here.at, name), here.kinds
    if not is_an_entry and name != ITEMS:
        kinds = frozenset(names.words(name)) | (frozenset() if here.in_a_thing else kinds)
    return _Position(at, at if is_an_entry else here.row_at, kinds, here.in_a_named_thing or is_named, here.in_a_thing)


def _is_an_entry(name: str, holder: Json) -> bool:
    """Whether an object is one of several alike under keys that are data, and not a field of what holds it."""
    if not isinstance(value := holder[name], dict):
        return False
    if name in value.values() or re.search(r"\d", name):
        return True
    others = list(islice((other for other in holder.values() if other is not value), 3))
    return len(holder) > 1 and all(isinstance(other, dict) and other.keys() == value.keys() for other in others)


def _is_a_path(key: Key) -> bool:
    return "/" in key.text or "." in key.text
