"""How the arguments of a read compare with those of a write."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

from stateguard_adapters.records import names
from stateguard_adapters.records.calls.call import ParsedCall
from stateguard_adapters.records.calls.keys import Key, keys_of
from stateguard_adapters.records.calls.operation import Operation
from stateguard_adapters.records.calls.statements import Condition
from stateguard_adapters.records.names import last_word, same_name
from stateguard_adapters.records.replies.trees import At
from stateguard_adapters.records.values import fold, look_of, spelled, words_in


class Match(NamedTuple):
    """One place where a value of the write stands. The arguments of a read count as the top of its reply."""

    at: At
    key: Key
    #: Whether it is the key of what stands there. Otherwise that only mentions it, as a foreign key does.
    is_own: bool = True
    #: False if the names say that this is a thing of another kind, as user 7 is to `issue_id=7`.
    fits: bool = True
    #: Whether what stands there is one of several: an item of a list, or an entry of a map.
    is_row: bool = False


class Request:
    """One read's arguments, as one write sees them."""

    def __init__(self, write: Operation, read: ParsedCall) -> None:
        self.write = write
        self.read = read
        self.keys = keys_of(read)
        #: The write's values that the read was asked for, each with the read's own key.
        self.asked = [(match, key) for key in self.keys for match in self._matches(key)]
        matched = {key.name for _, key in self.asked}
        #: The keys that the read was asked for and that the write does not hold.
        self.others = [key for key in self.keys if key.name not in matched and key.selects]

    def _matches(self, key: Key) -> list[Match]:
        write, alias = self.write, self.write.aliases.get(key.text)
        if not (key.is_required or key.identifies or alias):
            return []
        found = write.index.find_above(key) if key.leads_to else write.index.find(key.value)
        if alias and not found:
            return [Match((), alias)]
        matches = []
        kinds = key.kinds or frozenset(() if self.read.is_a_listing else self.read.name.nouns)
        for ours in found:
            is_named_alike = same_name(ours.name, key.name)
            if is_named_alike or ours.is_rare or (ours.is_named and key.identifies) or not write.names_anything:
                is_of_one_kind = is_named_alike and bool(key.kinds) and not key.leads_to
                matches.append(Match((), ours, fits=is_of_one_kind or fits(write, ours, kinds)))
        return matches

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
        return any(match.fits and not (match.key.is_listed and match.key.text.isdigit()) for match, _ in self.asked)

    @cached_property
    def is_of_another_table(self) -> bool:
        """Whether both are statements, and have no table in common."""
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
        referring = []
        for test in keys if self.write.effect == "delete" else ():
            referring += [test._replace(column=f"{last_word(table)}_{test.column}") for table in write.tables]
            if test.column not in ("id", "name"):  # another table has those for rows of its own
                referring.append(test)
        return tuple(referring)

    @property
    def asks_for_what_refers_to_it(self) -> bool:
        """Whether the read selects its rows by a column that the write's conditions name."""
        return any(ours.column == theirs.column for ours in self.conditions for theirs in self.read.conditions)


def fits(write: Operation, key: Key, kinds: frozenset[str]) -> bool:
    """Whether a key of the write may be that of a thing of these kinds."""
    ours = key.kinds or frozenset(write.call.name.nouns)
    return key.is_rare or not ours or not kinds or not ours.isdisjoint(kinds)


def is_surely_another(key: Key, text: str) -> bool:
    """Whether a value cannot be another spelling of a key, as `TASK-1` may be of `1`, and a path of a number."""
    if key.text.isdigit() and text.isdigit():
        return key.text != text
    if spelled(key.value) == text or look_of(spelled(key.value)) != look_of(text):
        return False
    short, long = sorted((key.text, fold(text)), key=len)
    if last_word(key.name) in ("type", "kind", "resource") and long.startswith(short.removesuffix("y")):
        return False  # as `deploy` is short for `deployments`
    ours, theirs = words_in(spelled(key.value)), words_in(text)
    is_deeper = last_word(key.name) == "path" and "/" in text.removeprefix("./") and text[0] not in "/~"
    return not (ours < theirs or theirs < ours) or "/" in key.text or is_deeper


def _is_the_same_argument(write: ParsedCall, ours: Key, read: ParsedCall, theirs: Key) -> bool:
    if ours.is_an_id and theirs.is_an_id and last_word(ours.name) == last_word(theirs.name):
        if not (ours.kinds or theirs.kinds):
            return not read.is_a_listing  # a list is asked for by the id of what holds it
        if (ours.kinds or set(write.name.nouns[-1:])) == (theirs.kinds or set(read.name.nouns[-1:])):
            return True
    return same_name(ours.name, theirs.name)
