"""Where the values of a write stand in one read: among its arguments, and in its reply."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from stateguard_adapters.records import names
from stateguard_adapters.records.calls.call import ParsedCall
from stateguard_adapters.records.calls.keys import Key
from stateguard_adapters.records.calls.operation import Operation
from stateguard_adapters.records.calls.places import STRETCHES
from stateguard_adapters.records.calls.statements import Condition
from stateguard_adapters.records.names import has, kinds_of, last_word, names_an_id, same_name
from stateguard_adapters.records.replies.decoding import ITEMS, KEYS, PLACE, RAW, TEXT
from stateguard_adapters.records.replies.digests import is_a_name
from stateguard_adapters.records.replies.trees import At, identity, objects, own_keys, text_keys, text_of
from stateguard_adapters.records.values import could_be_a_key, fold, is_leaf, look_of, spelled, words_in

#: What the rows that meet a write's filter are known by.
MATCHING_ROWS = Key("", None, "(rows)", is_named=True)

_NOTHING = re.compile(r"(?i)(?<![\w.-])(?:no|none|nothing|empty|0)(?![\w.-])")
_MOST_SEARCHED_KEYS = 64


class Source(Protocol):
    """A read, and what the agent believes that it shows."""

    call: ParsedCall
    #: When the agent was given the reply.
    answered: float
    #: The keys of the only things that it speaks for, if the guard made it and the agent never saw it.
    about: list[Any] | None

    @property
    def keys(self) -> list[Key]:
        """Those of its call."""

    @property
    def tree(self) -> Any:
        """None if the read found nothing."""

    def may_hold(self, key: Key) -> bool:
        """A quick look, which decodes nothing: false if the reply does not have this value."""


class Hit(NamedTuple):
    """One place where a value of the write stands."""

    at: At
    key: Key
    #: Whether it is the key of what stands there. Otherwise that only mentions it, as a foreign key does.
    is_own: bool = True
    #: False if the names say that this is a thing of another kind, as user 7 is to `issue_id=7`.
    fits: bool = True
    #: Whether what stands there is one of several: an item of a list, or an entry of a map.
    is_row: bool = False


class Request:
    """How the arguments of a read compare with those of a write."""

    def __init__(self, write: Operation, source: Source) -> None:
        self.write = write
        self.source = source
        self.read = source.call
        #: The write's values that the read was asked for, each with the read's own key.
        self.asked: list[tuple[Hit, Key]] = []
        matched = set()
        for key in source.keys:
            if not (key.is_required or key.identifies or key.text in write.aliases):
                continue
            found = write.index.find_above(key) if key.leads_to else write.index.find(key.value)
            if not found and key.text in write.aliases:
                self.asked.append((Hit((), write.aliases[key.text]), key))
                matched.add(key.name)
            for ours in found:
                if (
                    same_name(ours.name, key.name)
                    or ours.is_rare
                    or (ours.is_named and key.identifies)
                    or not write.names_anything
                ):
                    fits = same_name(ours.name, key.name) and bool(key.kinds) and not key.leads_to
                    kinds = key.kinds or frozenset(() if self.read.is_a_listing else self.read.name.nouns)
                    self.asked.append((Hit((), ours, fits=fits or _fits(write, ours, kinds)), key))
                    matched.add(key.name)
        #: The keys that the read was asked for and that the write does not hold.
        self.others = [key for key in source.keys if key.name not in matched and not key.leads_to and _selects(key)]

    @cached_property
    def contradicted(self) -> list[Key]:
        """The keys of the write for which the read was given another value: another repository, or another issue."""
        write, found = self.write, []
        for key in self.others:
            rivals = [ours for ours in write.required_keys if _is_the_same_argument(write.call, ours, self.read, key)]
            if rivals and all(is_surely_another(ours, spelled(key.value)) for ours in rivals):
                found += rivals
        return found

    @property
    def is_of_other_rows(self) -> bool:
        """Whether no row that the read selects can be one that the write does."""
        if self.is_of_another_table and not self.conditions:
            return True
        return any(ours.excludes(theirs) for ours in self.conditions for theirs in self.read.conditions)

    @cached_property
    def is_asked_for_its_holder(self) -> bool:
        """Whether it shares a key with the write, and not only a small number by chance."""
        return any(hit.fits and not (hit.key.is_listed and hit.key.text.isdigit()) for hit, _ in self.asked)

    @cached_property
    def is_of_another_table(self) -> bool:
        ours, theirs = self.write.call.tables, self.read.tables
        # A query of the database's catalogue names a table as a value.
        described = (str(value).lower() for test in self.read.conditions for value in test.values)
        return bool(ours and theirs) and ours.isdisjoint([*theirs, *described])

    @cached_property
    def conditions(self) -> tuple[Condition, ...]:
        """Those of the write, for the rows of this read. A deletion concerns the rows that refer to what it deletes."""
        write = self.write.call
        if not self.is_of_another_table:
            return write.conditions
        keys = (test for test in write.conditions if test.operator == "=" and names.names_a_key(test.column))
        return tuple(
            test._replace(column=column)
            for test in (keys if self.write.effect == "delete" else ())
            for table in write.tables
            for column in (f"{last_word(table)}_{test.column}", *[test.column] * (test.column not in ("id", "name")))
        )

    @property
    def asks_for_what_refers_to_it(self) -> bool:
        return any(ours.column == theirs.column for ours in self.conditions for theirs in self.read.conditions)


class Survey:
    """Where the write's values stand in one reply to a read."""

    def __init__(self, request: Request, tree: Any) -> None:
        self.request = request
        self.tree = tree
        self._write, self._read = request.write, request.read
        #: Whether the reply is a collection of things, and not one thing with its parts.
        self.is_a_listing = self._read.is_a_listing or (
            isinstance(tree, list) and all(isinstance(row, dict) and RAW not in row for row in tree)
        )
        self.hits: list[Hit] = []
        self._in_prose: set[Hit] = set()
        #: The places of the texts in which the write's own id stands, as a block's may in its document.
        self.texts_with_its_id: set[At] = set()
        self._rare_ids = [spelled(key.value) for key in self._write.required_keys[:8] if key.is_an_id and key.is_rare]
        #: The places of the rows that fail the write's filter.
        self.excluded: set[At] = set()
        #: Other names of the things that the write names, as the reply shows them side by side.
        self.aliases: list[tuple[Any, Key]] = []
        is_a_record = bool(request.asked) and not self.is_a_listing
        if tree is not None and (self._write.index or self._write.call.conditions):
            self._walk(tree, (), (), frozenset(self._read.name.nouns), in_a_record=is_a_record, in_a_thing=False)
        # `get_bug(status="new")` is a listing if the write's bug is one of its rows.
        self.is_a_listing |= not any(map(self._is_its_own_id, request.source.keys)) and any(
            hit.is_own and self._is_its_own_id(hit.key) and any(isinstance(step, int) for step in hit.at)
            for hit in self.hits
            if set(self._write.call.name.nouns[-1:]) & set(self._read.name.nouns[-1:])
        )
        # Where data shows a small number as a key, the same number in the prose around it is a count.
        in_data = {hit.key.text for hit in self.hits if hit.is_own and hit.is_row and hit not in self._in_prose}
        self.hits = [hit for hit in self.hits if hit not in self._in_prose or hit.key.text not in in_data]
        # What a read was given several of, or searched for, is one of its rows.
        rows = {hit.key.text for hit in self.hits if hit.is_own and hit.is_row}
        self.asked = [
            hit
            for hit, key in request.asked
            if hit.key.text not in rows or not (key.is_listed or self._is_a_search_term(key))
        ]

    def _is_its_own_id(self, key: Key) -> bool:
        return key.is_an_id and key.kinds <= set(self._read.name.nouns)

    @cached_property
    def found_nothing(self) -> bool:
        """Whether it is a list or a search without a single result."""
        said = text_of(self.tree) if self._read.is_a_listing else "?"
        return (
            len(said) < 120
            and (not said.strip() or bool(_NOTHING.search(said)))
            and not any(identity(row) for _, row in objects(self.tree))
        )

    def _is_a_search_term(self, key: Key) -> bool:
        is_an_alias = self.is_a_listing and key.text in self._write.aliases
        return is_an_alias or not (key.is_named or key.is_required)

    @cached_property
    def is_of_something_else(self) -> bool:
        """Whether the arguments of the read rule out the write's thing, and its reply does not show it after all."""
        request = self.request
        if request.is_of_other_rows or request.is_of_another_table or not request.contradicted:
            return request.is_of_other_rows
        asked, may_move = {hit.key.text for hit in self.asked}, self._write.verb in ("move", "")
        for hit in self.hits:
            if hit.is_own and hit.fits and hit.key is not MATCHING_ROWS:
                is_a_path = "/" in hit.key.text or "." in hit.key.text
                is_disputed = any(key.text == hit.key.text for key in request.contradicted)
                if hit.is_row and (is_disputed or may_move) and hit.key.text not in asked:
                    return False
                if not is_a_path and (
                    (hit.key.is_rare and hit.key.is_an_id and hit.is_row)
                    or (not hit.is_row and len(hit.at) < 2 and hit.key.is_an_id and hit.key.text not in asked)
                ):
                    return False
        return True

    def _walk(
        self, value: Any, at: At, row_at: At, kinds: frozenset[str], *, in_a_record: bool, in_a_thing: bool
    ) -> None:
        """`row_at` is the nearest row. A record is a thing that the write names, and a thing is any with a key."""
        if isinstance(value, dict):
            self._walk_object(value, at, row_at, kinds, in_a_record, in_a_thing)
        elif isinstance(value, list):
            if at and at == row_at and all(map(is_leaf, value)):
                self._apply_filter_to_cells(value, at)
            for index, row in enumerate(value):
                place = (*at, index)
                if not is_leaf(row):
                    self._walk(row, place, place, kinds, in_a_record=in_a_record, in_a_thing=in_a_thing)
                elif in_a_thing or in_a_record or (at and isinstance(at[-1], int) and index):
                    self._note_mentions(str(at[-1]) if at else "", row, row_at)
                else:  # a list of names, or the first cell of a row
                    self._note_own(row, at if at and isinstance(at[-1], int) else place, kinds, False, is_row=True)
        elif isinstance(value, str):
            self._search_text(value, at, is_own=True)

    def _walk_object(
        self, item: dict[str, Any], at: At, row_at: At, kinds: frozenset[str], in_a_record: bool, in_a_thing: bool
    ) -> None:
        is_row, own = bool(at) and at == row_at, own_keys(item)
        count = len(self.hits)
        for field, value in self._key_fields(item, own, is_row):
            self._note_own(
                value, at, kinds | kinds_of(field) - {KEYS, PLACE}, in_a_record, is_row=is_row, field=field, item=item
            )
        named = [hit.key for hit in self.hits[count:] if hit.is_own and hit.at == at]
        self.aliases += [(value, key) for key in named if not key.leads_to for value in own.values()]
        if is_row and self.request.conditions and isinstance(item.get(TEXT), str):  # a table that could not be decoded
            self._apply_filter_to_cells([cell.strip() for cell in re.split(r"[,|\t]", item[TEXT])], at)
        elif is_row and self.request.conditions:
            self._apply_filter(item, at)
        in_a_record, in_a_thing = in_a_record or bool(named), in_a_thing or any(map(names_an_id, own))
        is_a_map = not any(map(names_an_id, own)) and (TEXT not in item or self.is_a_listing)
        for name, value in item.items():
            place = (*at, name)
            is_an_entry = is_a_map and self._note_entry(name, place, item, in_a_record)
            if name == RAW and isinstance(value, str):
                self._search_text(value, (), is_own=False)
            elif is_leaf(value):
                self._note_mentions(name, value, row_at)
                if not (row_at or in_a_thing) and isinstance(value, str) and "\n" in value:
                    self._search_text(value, place, is_own=True)
                elif isinstance(value, str) and len(value) > 40:
                    self.texts_with_its_id.update(place for key in self._rare_ids if key in value)
            elif name != KEYS:
                inner = (
                    kinds if name == ITEMS else frozenset(names.words(name)) | (frozenset() if in_a_thing else kinds)
                )
                is_one_of_many = is_an_entry or (
                    is_a_map and isinstance(value, dict) and _is_an_entry(name, value, item)
                )
                self._walk(
                    value,
                    place,
                    place if is_one_of_many else row_at,
                    kinds if is_one_of_many else inner,
                    in_a_record=in_a_record or is_an_entry,
                    in_a_thing=in_a_thing,
                )

    def _key_fields(self, item: dict[str, Any], own: dict[str, Any], is_row: bool) -> Iterator[tuple[str, Any]]:
        """The fields by which a write could name an object."""
        yield from own.items()
        yield from ((KEYS, key) for key in text_keys(item))
        # Beside the id that a thing was asked for by, or a plain `id`, any other is that of something else.
        asked_by = {key.name for key in self.request.others if not is_row}
        has_a_plain_id = any(names_an_id(name) and (name in asked_by or not kinds_of(name)) for name in own)
        for index, (name, value) in enumerate(item.items()):
            if name in own or not could_be_a_key(value) or name == RAW:
                continue
            is_named_alike = any(key.is_named and same_name(key.name, name) for key in self._write.index.find(value))
            is_of_the_read = bool(kinds_of(name)) and kinds_of(name) <= set(self._read.name.nouns[-1:])
            is_its_first_field = is_row and not index and not any(map(names_an_id, own))
            is_its_number = name == PLACE and not self._write.place and not own
            if (is_named_alike and (is_of_the_read or not has_a_plain_id)) or is_its_first_field or is_its_number:
                yield name, value

    def _note_own(
        self,
        value: Any,
        at: At,
        kinds: frozenset[str],
        in_a_record: bool,
        *,
        is_row: bool,
        field: str = "",
        item: Any = (),
    ) -> None:
        for key in self._write.index.find(value):
            if not key.identifies or (self._write.place and has(key.name, names.POSITIONS)):
                continue
            if (
                not key.is_rare
                and last_word(field) != last_word(key.name)
                and any(names.words(name) == (last_word(key.name),) for name in item)
            ):
                continue  # its `number` is asked for, and this is its `id`
            may_narrow = not is_row or self._may_pick_a_row(key, in_a_record, is_text=field in (KEYS, TEXT, PLACE))
            self.hits.append(Hit(at, key, may_narrow, _fits(self._write, key, kinds), is_row))
            if field == KEYS and key.text.isdigit() and not key.is_rare:
                self._in_prose.add(self.hits[-1])

    def _note_entry(self, name: str, at: At, holder: dict[str, Any], in_a_record: bool) -> bool:
        """Note an entry of a map whose key the write holds."""
        is_like_the_rest = isinstance(holder[name], dict) and _is_an_entry(name, holder[name], holder)
        keys = [
            key
            for key in self._write.index.find(name)
            if key.identifies and (is_like_the_rest or key.is_rare or key.is_an_id or not is_a_name(name))
        ]
        self.hits += [Hit(at, key, self._may_pick_a_row(key, in_a_record, is_text=False), True, True) for key in keys]
        return bool(keys)

    def _note_mentions(self, field: str, value: Any, row_at: At) -> None:
        for key in self._write.index.find(value):
            if key.is_rare or (key.is_named and same_name(key.name, field)) or not self._write.names_anything:
                self.hits.append(Hit(row_at, key, is_own=False, is_row=bool(row_at)))

    def _search_text(self, text: str, at: At, *, is_own: bool) -> None:
        """Look for the write's keys among the words of a text that has no rows."""
        keys = [key for key in self._write.keys if key.identifies and not key.leads_to][:_MOST_SEARCHED_KEYS]
        for key in keys if is_own or not self.is_a_listing else ():
            word = spelled(key.value).rpartition("/")[2]
            if word and (is_own or not word.isdigit()) and re.search(rf"(?i)(?<!\w){re.escape(word)}(?!\w)", text):
                self.hits.append(Hit(at, key, is_own))

    def _apply_filter(self, row: dict[str, Any], at: At) -> None:
        if any(not statement.has_plain_columns for statement in self._read.statements):
            return
        shown = {name.casefold(): value for name, value in row.items()}
        held = [test.may_hold(shown[test.column]) for test in self.request.conditions if test.column in shown]
        if held and all(held):
            self.hits.append(Hit(at, MATCHING_ROWS, is_row=True))
        elif held and not any(isinstance(value, list) and not all(map(is_leaf, value)) for value in row.values()):
            self.excluded.add(at)

    def _apply_filter_to_cells(self, cells: list[Any], at: At) -> None:
        """A row that has every column, but not their names, fails a filter whose value is in none of its cells."""
        if self._read.statements and all(statement.has_every_column for statement in self._read.statements):
            equalities = (test for test in self._write.call.conditions if test.operator == "=")
            if len(cells) > 1 and not all(test.may_hold(cells) for test in equalities):
                self.excluded.add(at)

    def _may_pick_a_row(self, key: Key, in_a_record: bool, *, is_text: bool) -> bool:
        """Whether a key singles out a row from its neighbours. It does not if the write may replace them all."""
        write = self._write
        if write.sets_the_members and self.request.is_asked_for_its_holder:
            return False
        if in_a_record:
            if has(key.name, names.HEADINGS):
                return True
            if write.effect == "replace" or (key.is_listed and write.effect != "delete"):
                return False
            return key.is_an_id or bool(key.leads_to) or (not is_text and last_word(key.name) != "title")
        if not key.is_listed or not self.request.is_asked_for_its_holder or write.effect in ("delete", "add"):
            return True
        if key.is_rare and key.is_an_id and key.kinds:
            return True
        is_its_kind = not key.kinds and bool(set(write.call.name.nouns[-1:]) & set(self._read.name.nouns))
        return write.verb not in ("set", "") and (
            is_its_kind or (write.effect != "set" and key.is_an_id) or "/" in key.text or "." in key.text
        )


def by_place(hits: list[Hit]) -> tuple[dict[At, list[Hit]], dict[At, list[Hit]]]:
    """The hits at each place, and those below each place."""
    here: dict[At, list[Hit]] = defaultdict(list)
    below: dict[At, list[Hit]] = defaultdict(list)
    for hit in hits:
        here[hit.at].append(hit)
        for depth in range(len(hit.at)):
            below[hit.at[:depth]].append(hit)
    return dict(here), dict(below)


def is_surely_another(key: Key, text: str) -> bool:
    """Whether a value cannot be another spelling of a key, as `TASK-1` may be of `1`, and a path of a number."""
    if key.text.isdigit() and text.isdigit():
        return key.text != text
    ours, theirs = words_in(spelled(key.value)), words_in(text)
    is_deeper = last_word(key.name) == "path" and "/" in text.removeprefix("./") and text[0] not in "/~"
    is_a_part = (ours < theirs or theirs < ours) and "/" not in key.text and not is_deeper
    short, long = sorted((key.text, fold(text)), key=len)
    is_shortened = last_word(key.name) in ("type", "kind", "resource") and long.startswith(
        short.removesuffix("y")
    )  # `deploy`, `deployments`
    return (
        look_of(spelled(key.value)) == look_of(text) and not (is_a_part or is_shortened) and spelled(key.value) != text
    )


def _is_an_entry(name: str, value: dict[str, Any], holder: dict[str, Any]) -> bool:
    """Whether an object is one of several alike under keys that are data, and not a field of what holds it."""
    if name in value.values() or re.search(r"\d", name):
        return True
    others = (other for other in holder.values() if other is not value)
    return (
        all(
            isinstance(other, dict) and other.keys() == value.keys() for _, other in zip(range(3), others, strict=False)
        )
        and len(holder) > 1
    )


def _selects(key: Key) -> bool:
    """Whether an argument of a read says which thing is meant, and not how much of it."""
    if has(key.name, STRETCHES) and not (key.is_an_id or has(key.name, names.LABELS)):
        return False
    return not re.match(r"\d{4}-\d\d-\d\d", key.text) and (
        key.is_named or (key.is_required and (key.is_rare or has(key.name, names.POSITIONS)))
    )


def _fits(write: Operation, key: Key, kinds: frozenset[str]) -> bool:
    ours = key.kinds or frozenset(write.call.name.nouns)
    return key.is_rare or not ours or not kinds or not ours.isdisjoint(kinds)


def _is_the_same_argument(write: ParsedCall, ours: Key, read: ParsedCall, theirs: Key) -> bool:
    if ours.is_an_id and theirs.is_an_id and last_word(ours.name) == last_word(theirs.name):
        if not (ours.kinds or theirs.kinds):
            return not read.is_a_listing  # a list is asked for by the id of what holds it
        if (ours.kinds or set(write.name.nouns[-1:])) == (theirs.kinds or set(read.name.nouns[-1:])):
            return True
    return same_name(ours.name, theirs.name)
