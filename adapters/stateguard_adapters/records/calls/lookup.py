"""Make up the read that would show one thing: what a write acts on, or what it has just made."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple
from urllib.parse import quote

from stateguard_adapters.records.calls import roles
from stateguard_adapters.records.calls.call import ParsedCall
from stateguard_adapters.records.calls.operation import DISCUSSION, Operation
from stateguard_adapters.records.calls.repeating import handles_secrets, may_repeat
from stateguard_adapters.records.names import kinds_of, last_word, names_a_key, names_an_id, vocabulary
from stateguard_adapters.records.values import Json, as_list, is_leaf, spelled, typed

#: Nouns with which a read is still a read of the thing itself.
_WHOLE = vocabulary("detail content text")


class OwnRead(NamedTuple):
    read: ParsedCall
    #: The keys of the things that it speaks for.
    keys: list[Any]


def read_of_its_thing(write: Operation) -> ParsedCall | None:
    """The read of the thing that a write acts on, if the write gives all that it needs."""
    call = write.call
    if call.route:
        return _get(call, call.arguments[call.route])
    keys = _given_keys(write)
    for read in _reads_like(call, lists=False):
        if not keys and (filled := _filled(read, call, {})):
            return filled
        if found := _with_key(read, call, keys):
            return found.read
    return None


def reads_of_what_it_names(write: Operation) -> list[ParsedCall]:
    """The read of its thing; or else, as for `refund(order_id)`, the likeliest read for each key that it gives."""
    if read := read_of_its_thing(write):
        return [read]
    call, found = write.call, list[ParsedCall]()
    for name, value in call.arguments.items():
        if names_a_key(name) and is_leaf(value) and value is not None:
            kinds = kinds_of(name)
            reads = [read for read in roles.repeatable(call.catalog) if not read.is_a_listing and not read.route]
            reads.sort(key=lambda read: (len(set(read.name.nouns) - _WHOLE ^ kinds), len(read.required)))
            asked = (
                _filled(read, call, {taker: typed(value, schema.get("type"))})
                for read in reads
                for taker, schema in call.catalog.parameters(read.tool).items()
                if taker == name or (taker == last_word(name) and kinds.intersection(read.name.nouns))
            )
            found += islice(filter(None, asked), 1)
    return found


def lists_of_its_kind(write: Operation) -> list[ParsedCall]:
    """The list that would show what a write makes or acts on, if the write gives all that it needs."""
    lists = (_filled(read, write.call, {}) for read in _reads_like(write.call, lists=True))
    return list(islice(filter(None, lists), 1))


def reads_of_what_was_made(write: Operation, ids: Mapping[str, Any]) -> Iterator[OwnRead]:
    """Each read that may show what a write has made, likeliest first. `ids` are those of its reply, by name."""
    call, given = write.call, _given_keys(write)
    if handles_secrets(call) or DISCUSSION.intersection(call.name.nouns[-1:]):
        return
    if call.route:
        path = str(call.arguments[call.route]).partition("?")[0].rstrip("/")
        stem, dot, ending = path.rpartition(".") if path.endswith((".json", ".xml")) else (path, "", "")
        if ids and write.effect == "add":
            key = next(iter(ids.values()))
            if read := _get(call, f"{stem}/{quote(spelled(key), '')}{dot}{ending}"):
                yield OwnRead(read, [key])
        return
    for read in (*_reads_like(call, lists=False), *_reads_like(call, lists=True)):
        if not handles_secrets(read) and (found := _with_key(read, call, given) or _with_key(read, call, ids)):
            yield found
    keys = [key for value in (*given.values(), *ids.values()) for key in as_list(value)]
    yield from (OwnRead(read, keys) for read in lists_of_its_kind(write) if keys and not handles_secrets(read))


def _given_keys(write: Operation) -> Json:
    """The arguments by which a write names a thing of its own kind."""
    call = write.call
    named = {name: value for name, value in call.arguments.items() if names_a_key(name) and name in call.required}
    plain = {name: value for name, value in named.items() if all(map(is_leaf, as_list(value)))}
    return {name: value for name, value in plain.items() if kinds_of(name) <= set(call.name.nouns)}


def _reads_like(write: ParsedCall, *, lists: bool) -> list[ParsedCall]:
    """The reads that are named after the write's kind of thing, and after nothing else."""
    nouns = set(write.name.nouns)
    alike = (
        read
        for read in roles.repeatable(write.catalog)
        if read.is_a_listing == lists and set(read.name.nouns) - _WHOLE <= nouns
    )
    named = [read for read in alike if nouns.intersection(read.name.nouns) or not (nouns or lists)]
    return sorted(named, key=lambda read: (write.name.nouns[-1:] != read.name.nouns[-1:], len(read.name.nouns)))


def _with_key(read: ParsedCall, write: ParsedCall, keys: Mapping[str, Any]) -> OwnRead | None:
    """The read, asked for the thing that has one of these keys."""
    parameters, nouns = read.catalog.parameters(read.tool), set(write.name.nouns)
    takers = sorted(
        (name for name in parameters if names_a_key(name) and kinds_of(name) <= nouns),
        key=lambda name: name not in read.required,
    )
    pairs = [(taker, name) for taker in takers for name in keys if last_word(taker) == last_word(name)]
    pairs += [
        (taker, name)
        for taker in takers
        for name in keys
        if names_an_id(taker) and (names_an_id(name) or taker == "identifier")
    ]
    for taker, name in pairs:
        value, wanted = keys[name], parameters[taker].get("type")
        takes_a_list = taker.endswith("s") or wanted == "array"
        if isinstance(value, list) == takes_a_list and (filled := _filled(read, write, {taker: typed(value, wanted)})):
            return OwnRead(filled, as_list(value))
    return None


def _filled(read: ParsedCall, write: ParsedCall, given: Json) -> ParsedCall | None:
    """The read with those arguments of the write that it needs, or that say where the thing is."""
    catalog = read.catalog
    places = {name for name in write.required if catalog.requiring[name] > 1 and last_word(name) != "title"}
    shared = {
        name: value
        for name in catalog.parameters(read.tool)
        for ours, value in write.arguments.items()
        if name.casefold() == ours.casefold() and is_leaf(value) and (name in read.required or ours in places)
    }
    call = ParsedCall(catalog, read.tool, shared | given | read.arguments)
    return call if call.arguments.keys() >= set(read.required) and may_repeat(call) else None


def _get(write: ParsedCall, path: str) -> ParsedCall | None:
    """The GET of a route, through the tool that passes requests on."""
    given = {str(write.route): path}
    if write.selector:
        call = ParsedCall(
            write.catalog, write.tool, given | {"method": "GET" if write.selector[1].isupper() else "get"}
        )
    else:
        call = ParsedCall(write.catalog, f"{write.tool[: -len(last_word(write.tool))]}get", given)
    return call if may_repeat(call) else None
