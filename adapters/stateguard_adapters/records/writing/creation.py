"""After a write has made a thing, the guard reads it by itself, so that a later change to it is caught."""

from __future__ import annotations

import contextlib
from itertools import islice
from typing import Any

from stateguard import Unverifiable
from stateguard.adapter import ordered_time
from stateguard_adapters.records import names
from stateguard_adapters.records.calls import lookup, roles
from stateguard_adapters.records.calls.lookup import OwnRead
from stateguard_adapters.records.calls.repeating import kind_of
from stateguard_adapters.records.judging.own_changes import CompletedWrite
from stateguard_adapters.records.memory.belief import Rows
from stateguard_adapters.records.replies.reply import Reply
from stateguard_adapters.records.replies.trees import text_of
from stateguard_adapters.records.values import leaves, spelled, words_in
from stateguard_adapters.records.writing.plan import Plan
from stateguard_adapters.records.writing.repetition import RepeatedRead
from stateguard_adapters.records.writing.replay import Answers, Replays, shown_by

_MOST_TRIED_READS = 2


def reads_to_try(plan: Plan, repeated: list[RepeatedRead], completed: CompletedWrite) -> list[OwnRead]:
    """The reads that may show what a write has made, likeliest first. There are none if the agent has made one."""
    if not _may_have_made_something(plan, repeated):
        return []
    found = lookup.reads_of_what_was_made(plan.write, completed.ids)
    tried = {own.read.key: own for own in islice(found, _MOST_TRIED_READS)}
    made = {read.planned.call.key for read in repeated if read.planned.belief and read.planned.belief.was_seen}
    return list(tried.values()) if made.isdisjoint(tried) else []


def row_of_what_was_made(plan: Plan, tried: list[OwnRead], answers: Answers, replays: Replays) -> Rows:
    """The row of the first of those reads that does show it. `answers` has those that were made already."""
    for read, keys in tried:
        with contextlib.suppress(Unverifiable):
            reply = answers.get(read.key) or replays.now(read)
            tree = shown_by(read, reply, may_be_absent=True)
            if isinstance(reply, Reply) and tree is not None and _shows_it(plan, tree, OwnRead(read, keys)):
                head = {"started": ordered_time(), "took": 0, "about": keys}
                return plan.remembered.row_of_tree(read, tree, head, plan.decided, reply.size)
    return {}


def _may_have_made_something(plan: Plan, repeated: list[RepeatedRead]) -> bool:
    write, call, holding = plan.write, plan.write.call, plan.holding
    if write.effect == "replace":
        was_there = any(
            read.planned.belief in holding and read.now is not None and not read.planned.call.is_a_listing
            for read in repeated
        )
        if any(belief.was_seen and belief.call.name.verb not in names.LISTS for belief in holding):
            return False
        may_make = not (was_there or write.anchors)
    else:
        may_make = write.effect == "add"
    may_make |= write.verb in names.SENDS or (not holding and (not write.verb or write.effect == "extend"))
    is_plain = not (call.statements or write.place)
    return may_make and is_plain and kind_of(call).role == "write" and roles.is_inferred(call)


def _shows_it(plan: Plan, tree: Any, own: OwnRead) -> bool:
    """Whether a reply has a text that was written, and so is not of some other thing with that key."""
    shown, asked = words_in(text_of(tree)), own.read.arguments.values()
    texts = [
        words_in(leaf) for _, leaf in leaves(plan.write.call.values) if isinstance(leaf, str) and leaf not in asked
    ]
    has_its_text = any(2 * len(words & shown) > len(words) for words in texts)
    has_its_key = any(words_in(spelled(key)) <= shown for key in own.keys)
    return (has_its_text or not any(texts)) and (has_its_key or not own.read.is_a_listing)
