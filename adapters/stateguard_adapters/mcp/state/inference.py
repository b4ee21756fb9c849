"""The dependencies of a write that has no rule: the reads that showed what it names."""

from __future__ import annotations

import time

from stateguard_adapters.mcp.state import names
from stateguard_adapters.mcp.state.fields import TEXT, token
from stateguard_adapters.mcp.state.items import WHOLE
from stateguard_adapters.mcp.state.record import Record, contents
from stateguard_adapters.mcp.state.replay import RESOURCE, Read
from stateguard_adapters.mcp.state.sightings import Search, Sighting, agree, is_about_one_thing
from stateguard_adapters.mcp.state.targets import Target, sole_reads, targets
from stateguard_adapters.mcp.state.write import Write

_MOST_READS_OF_ONE_THING = 4
# Where an item stands among the hits of a search changes with the other items.
_RANKING = ("score", "_score", "rank", "relevance", "similarity", "distance", "highlight*")


def infer(write: Write) -> None:
    """Add what a write depends on, and what it locks."""
    found = targets(write.catalog, write.tool, write.arguments)
    sole = sole_reads(write.catalog, write.tool)
    write.address = {target.argument for target in found if target.acted_on and not sole}
    write.address |= set(filter(names.is_container, write.arguments)) & set(write.catalog.required(write.tool))
    records = [record for target in found for record in _records(write, target, quiet=bool(sole))]
    if sole:
        records += _sole_records(write, sole)
    # Where two targets lead to one record, it is verified if either asks for that.
    for record in {record.uri: record for record in sorted(records, key=lambda one: one.verify)}.values():
        record.depend()


def _records(write: Write, target: Target, *, quiet: bool) -> list[Record]:
    catalog, name = write.catalog, write.name_of([target.token])
    search = Search(catalog, write.tool, write.arguments, target)
    sightings = _sightings(write, target, search)
    usable = [one for one in sightings if catalog.may_repeat(one.reply.read.tool)]
    if target.acted_on:
        write.locks.add(name)
        # Whoever names the item by its id must wait for whoever names it by its title.
        aliases = [write.name_of([one.locator.keys[0][1]]) for one in usable if len(one.locator.keys) == 1]
        write.verified.update([name, *aliases] if usable else [])
        if not usable and not quiet:
            _without_a_sighting(write, target, search, bool(sightings))
    records = _choose(write, usable, target.acted_on)
    if records:
        write.refreshes[_wrote(target)] = [record.read.key for record in records]
    # The item may be part of something that was read whole, which then changes with it.
    wholes = [one for one in usable if one.locator != WHOLE and is_about_one_thing(catalog, one.reply)]
    kept_up = [Record(write, one.reply.read, shown=one.reply, verify=False, inferred=True) for one in wholes]
    return records + kept_up[:_MOST_READS_OF_ONE_THING]


def _sightings(write: Write, target: Target, search: Search) -> list[Sighting]:
    """The latest sighting by each tool, newest first. One that showed a part stands for that part alone."""
    replies = list(write.recent.naming(target.token))
    wrote, kept = (replies and write.remembered.note(_wrote(target))) or (0, ())
    found: dict[tuple[str, ...], Sighting] = {}
    for reply in replies:
        # An earlier write of its own has made stale every reply but those that were brought up to date.
        outdated = reply.started < wrote <= time.time() and reply.read.key not in kept
        if not (outdated or reply.baseline or (reply.read.tool,) in found) and (sighting := search.in_reply(reply)):
            part = _part(reply.read, target) if sighting.locator == WHOLE else []
            found.setdefault((reply.read.tool, *part), sighting)
    return list(found.values())


def _part(read: Read, target: Target) -> list[str]:
    """The arguments by which a read asked for only some of a thing."""
    given = ((name, token(value)) for name, value in read.arguments.items() if value is not None)
    return sorted(name + value for name, value in given if names.picks_a_part(name) and value != target.token)


def _wrote(target: Target) -> str:
    return f"wrote {sorted(target.kinds)} {target.token}"


def _without_a_sighting(write: Write, target: Target, search: Search, withheld: bool) -> None:
    name = write.name_of([target.token])
    tools = list(filter(search.could_show, [*write.catalog.reads, RESOURCE]))
    creates, key = write.effects.verb in names.CREATES, names.key_name(target.argument)
    if withheld:
        write.refuse_once(name, "the read that showed you what it changes may no longer be repeated")
    elif creates and not (key and key.sure):
        return  # the title of a new thing
    elif write.without_a_reply(name, [target.token], tools) and not creates:
        write.unread.append(name)


def _choose(write: Write, sightings: list[Sighting], verify: bool) -> list[Record]:
    """The latest sighting, and each earlier one that showed more: a summary does not vouch for the details."""
    records: list[Record] = []
    since: set[tuple[tuple[str, ...], str]] = set()
    any_direct = any(one.locator == WHOLE for one in sightings)
    for reply, locator, inside in sightings:
        record = Record(write, reply.read, locator, shown=reply, verify=verify, inferred=True)
        shown = contents(record.as_shown())
        # The line of a plain listing has no fields to tell apart, so any later sighting stands for it.
        is_covered = shown <= since or (bool(records) and TEXT + "[]" in record.as_shown())
        if len(records) == _MOST_READS_OF_ONE_THING or (locator != WHOLE and is_covered):
            continue
        is_search = locator != WHOLE and names.tool_name(reply.read.tool).verb in ("search", "find", "query")
        record.only = [".".join(inside)] if inside else None
        record.ignore = [name for name in _RANKING if is_search and name not in write.arguments]
        record.superseded_by = set(since) if records else None
        record.dispensable = (locator != WHOLE and (any_direct or bool(records))) or (bool(records) and not since)
        records.append(record)
        since |= shown
    return records


def _sole_records(write: Write, tools: list[str]) -> list[Record]:
    shared = {name for tool in tools for name in write.catalog.required(tool)} & write.arguments.keys()
    write.address |= shared
    name = write.name_of([*names.tool_name(write.tool).nouns, *(token(write.arguments[name]) for name in shared)])
    write.locks.add(name)
    for reply in write.recent.to(tools):
        if not reply.baseline and agree(write.catalog, reply.read, write.tool, write.arguments, direct=True):
            write.verified.add(name)
            return [Record(write, reply.read, shown=reply, inferred=True)]
    if write.without_a_reply(name, [], tools):
        write.unread.append(name)
    return []
