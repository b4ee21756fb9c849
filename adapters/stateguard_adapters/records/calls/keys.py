"""The values of a call by which it may name things, and how they are known again in a reply or another call."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from stateguard_adapters.records import names
from stateguard_adapters.records.calls.call import QUERIES, ParsedCall
from stateguard_adapters.records.calls.places import STRETCHES
from stateguard_adapters.records.names import has, kinds_of, last_word, names_a_key, names_an_id
from stateguard_adapters.records.values import MOST_KEY_CHARACTERS, could_be_a_key, fold, is_rare, spelled

_SEVERAL = re.compile(r"[\w.-]+(?:, ?[\w.-]+)+")
_DOTTED = re.compile(r"\d+(?:\.\d+)+")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_MOST_STEPS = 32
_known: WeakKeyDictionary[ParsedCall, list[Key]] = WeakKeyDictionary()


class Key(NamedTuple):
    """One value of a call."""

    #: The argument or the field that holds it.
    name: str
    value: Any
    #: Its folded spelling.
    text: str
    #: What kind of thing its name says that it is. Empty for a plain `id`.
    kinds: frozenset[str] = frozenset()
    #: Whether its name says that it identifies something.
    is_named: bool = False
    is_rare: bool = False
    #: Whether it is one of several in a list.
    is_listed: bool = False
    is_required: bool = False
    #: For a step on the way of a path or of an id such as `2.1`, the text of the whole.
    leads_to: str = ""

    @property
    def is_an_id(self) -> bool:
        return names_an_id(self.name)

    @property
    def identifies(self) -> bool:
        return self.is_named or self.is_rare

    @property
    def selects(self) -> bool:
        """Whether, in a read, it says which thing is meant, and not how much of it."""
        if self.leads_to or _names_a_stretch(self.name) or _DATE.match(self.text):
            return False
        return self.is_named or (self.is_required and (self.is_rare or has(self.name, names.POSITIONS)))


def keys_of(call: ParsedCall) -> list[Key]:
    """Every value of a call that is short enough to be a key, at any depth, and the tables of its statements."""
    if (keys := _known.get(call)) is None:
        keys = _known[call] = _keys_of(call)
    return keys


def _keys_of(call: ParsedCall) -> list[Key]:
    of_a_table = frozenset(["table"])
    found = [
        Key("table", name, fold(name), of_a_table, is_named=True, is_required=True) for name in sorted(call.tables)
    ]
    for name, value in call.values.items():
        # Some schemas require nothing. The id of its own kind of thing is then no less what the call is about.
        is_its_id = not call.required and names_an_id(name) and kinds_of(name) <= set(call.name.nouns[-1:])
        is_required = name in call.required or name == call.route or is_its_id
        for inner, leaf, is_listed in _leaves(name, value, False):
            found += _keys(call, inner, leaf, is_listed, is_required and not has(name, QUERIES))
    for column, leaf in (pair for statement in call.statements for pair in statement.written):
        if could_be_a_key(leaf):
            found += _keys(call, column, leaf, is_listed=True, is_required=False)
    return found


def _leaves(name: str, value: Any, is_listed: bool) -> Iterator[tuple[str, Any, bool]]:
    if isinstance(value, dict):
        for inner, child in value.items():
            yield from _leaves(name if inner.startswith("$") else inner, child, is_listed)
    elif isinstance(value, list):
        for child in value:
            yield from _leaves(name, child, True)
    elif could_be_a_key(value):
        yield name, value, is_listed


def _keys(call: ParsedCall, name: str, value: Any, is_listed: bool, is_required: bool) -> Iterator[Key]:
    text, word = spelled(value), last_word(name)
    if word in names.TEXTS:
        yield Key(name, value, fold(text), is_listed=is_listed)
        return
    kinds = frozenset(call.name.nouns[-1:]) if name == call.route else kinds_of(name)
    key = Key(name, value, fold(text), kinds, _identifies(call, name), is_rare(text), is_listed, is_required)
    if names_an_id(name) and _SEVERAL.fullmatch(text):
        for part in text.replace(" ", "").split(","):
            yield from _keys(call, name, part, True, is_required)
        return
    yield key
    separator = "." if names_an_id(name) and _DOTTED.fullmatch(text) else "/"
    parts = key.text.split(separator)
    for end in range(1, min(len(parts), _MOST_STEPS)):
        if way := separator.join(parts[:end]).rstrip(":/"):
            yield key._replace(value=way, text=way, is_named=True, is_rare=is_rare(way), leads_to=key.text)


def _identifies(call: ParsedCall, name: str) -> bool:
    """Whether an argument says which thing is meant: by its name, or because other tools need it too."""
    catalog, word = call.catalog, last_word(name)
    if has(name, QUERIES):
        return False
    if names_a_key(name) or word in catalog.nouns or word in names.HEADINGS or name == call.route:
        return True
    return (
        name in catalog.addresses
        and name in call.required
        and not catalog.parameters(call.tool).get(name, {}).get("enum")
    )


@lru_cache(maxsize=1024)
def _names_a_stretch(name: str) -> bool:
    return has(name, STRETCHES) and not (names_an_id(name) or has(name, names.LABELS))


class KeyIndex:
    """Finds which keys of a write a value spells. A full path or a URL spells what its last steps do."""

    def __init__(self, keys: Iterable[Key]) -> None:
        self._exact: dict[str, list[Key]] = {}
        self._endings: dict[str, list[Key]] = {}
        for key in keys:
            _add(self._exact, key.text, key)
            for ending in _endings(key):
                _add(self._endings, ending.text, ending._replace(text=key.text))

    def __bool__(self) -> bool:
        return bool(self._exact)

    def find(self, leaf: Any) -> list[Key]:
        if type(leaf) is str and len(leaf) <= MOST_KEY_CHARACTERS:
            text = fold(leaf)
        elif type(leaf) in (int, float):
            text = spelled(leaf)
        else:
            return []
        if found := self._exact.get(text) or self._endings.get(text):
            return found
        if "/" in text and (text.startswith("/") or "://" in text):
            parts = text.split("/")[-_MOST_STEPS:]
            for start in range(1, len(parts)):
                ending = self._exact.get("/".join(parts[start:]), ())
                if found := [key for key in ending if key.identifies and not key.leads_to]:
                    return found
        return []

    def find_above(self, key: Key) -> list[Key]:
        """The keys that a step of a path spells, as `7` is one of `/issues/7/comments`."""
        last = key.text.rpartition("/")[2]
        found = self._exact.get(key.text) or (self._exact.get(last, []) if re.search(r"\d", last) else [])
        return [known for known in found if not known.leads_to and known.identifies]


def _endings(key: Key) -> Iterator[Key]:
    """The shorter spellings of a path: `b/c` and `c` for `a/b/c`. Of a folder on its way, only an id has one."""
    separator = "/" if "/" in key.text else "." if key.is_an_id and _DOTTED.fullmatch(key.text) else ""
    parts = key.text.split(separator)[-_MOST_STEPS:] if separator else []
    if key.leads_to and not (parts and re.search(r"\d", parts[-1])):
        return
    for start in range(len(parts) - 1 if key.leads_to else 1, len(parts)):
        if text := separator.join(parts[start:]):
            # The step before an id says what it is of.
            kinds = kinds_of(parts[-2]) if separator == "/" and text.isdigit() else frozenset()
            yield key._replace(text=text, kinds=kinds, is_named=True, is_rare=is_rare(text) or separator in text)


def _add(index: dict[str, list[Key]], text: str, key: Key) -> None:
    known = index.setdefault(text, [])
    if not any((other.name, other.text) == (key.name, key.text) for other in known):
        known.append(key)
