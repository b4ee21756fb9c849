"""Stage 1: what a write is compared with, what it locks, and what it names that nobody has read. No tool is called."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from stateguard import Unverifiable, limits
from stateguard.adapter import digest, visible
from stateguard_adapters.records.calls import lookup, roles
from stateguard_adapters.records.calls.call import ParsedCall
from stateguard_adapters.records.calls.keys import keys_of
from stateguard_adapters.records.calls.operation import Operation
from stateguard_adapters.records.calls.repeating import kind_of, may_repeat
from stateguard_adapters.records.judging import declared
from stateguard_adapters.records.judging.choosing import Choice
from stateguard_adapters.records.judging.declared import Dependency
from stateguard_adapters.records.judging.request import Request
from stateguard_adapters.records.memory.belief import Belief
from stateguard_adapters.records.memory.dropped import Dropped
from stateguard_adapters.records.memory.journal import Journal
from stateguard_adapters.records.memory.remembered import Remembered
from stateguard_adapters.records.names import WRITES, vocabulary
from stateguard_adapters.records.replies.digests import token
from stateguard_adapters.records.values import Json, fold, spelled
from stateguard_adapters.records.writing.approval import Approval, reads_to_bind
from stateguard_adapters.records.writing.loans import Loans

_MOST_LOST_READS = 4
_RUNS = vocabulary("run execute trigger")


class Unread(NamedTuple):
    """A thing that a write acts on, and that no remembered reply shows."""

    uri: str
    #: It must be read first, if it exists.
    is_required: bool
    #: None if it was never read. Otherwise it may have been: by these calls, or by unknown ones if there are none.
    lost: list[ParsedCall] | None
    #: The rule's dependency on it, if one declares it.
    dependency: Dependency[Belief] | None = None

    def read_for(self, write: Operation) -> ParsedCall | None:
        """The read that would show it."""
        return self.dependency.read if self.dependency else lookup.read_of_its_thing(write)


@dataclass(frozen=True)
class Plan:
    """Made from the replies that the agent had when it decided on the write."""

    write: Operation
    remembered: Remembered
    #: The `ordered_time` of that decision.
    decided: float
    #: The scope's rows as they were listed, with those of its relatives' journals if it borrows from them.
    rows: list[str]
    beliefs: list[Belief]
    #: The reads that are chosen without a rule, and of those the ones that show what the write is about.
    chosen: list[Belief]
    holding: list[Belief]
    dependencies: list[Dependency[Belief]]
    unread: list[Unread]
    locks: list[str]
    #: The agent's own earlier writes, and the same with its relatives'.
    own_journal: Journal
    journal: Journal
    #: Whether it would do harm to run the write a second time, and whether this very call has just run.
    must_run_once: bool
    has_just_run: bool

    @property
    def targets(self) -> list[ParsedCall]:
        """The remembered reads that show what the write is about."""
        ruled = (dependency.read for dependency in self.dependencies if dependency.source and dependency.read)
        return [*(belief.call for belief in self.holding), *ruled]


def make_plan(write: Operation, remembered: Remembered, decided: float, approval: Approval) -> Plan:
    """Raises `Unverifiable` if the store is down, or the write's arguments cannot be checked."""
    call, catalog = write.call, write.call.catalog
    rows = remembered.rows()
    beliefs = remembered.beliefs(catalog, rows, decided)
    loans = Loans(write, remembered, rows, decided, approval)
    planner = _Planner(write, remembered, beliefs, loans)
    for rule in catalog.read_dependencies(call.tool):
        planner.declare(rule)
    if roles.is_inferred(call):
        planner.infer()
    if approval == "unbound":
        planner.require_what_was_approved()
    planner.check_limits()
    own_journal = Journal(remembered, catalog, rows)
    journal = Journal(remembered, catalog, rows + loans.rows) if loans.rows else own_journal
    must_run_once = _must_run_once(write, planner.holding)
    if must_run_once:
        planner.lock([call.key, remembered.journal_name])
    return Plan(
        write=write,
        remembered=remembered,
        decided=decided,
        rows=rows + loans.rows,
        beliefs=beliefs,
        chosen=planner.chosen,
        holding=planner.holding,
        dependencies=planner.dependencies,
        unread=planner.unread,
        locks=sorted(planner.locks),
        own_journal=own_journal,
        journal=journal,
        must_run_once=must_run_once,
        has_just_run=must_run_once and (journal.ran_since(call, decided) or loans.has_acted_since(planner.holding)),
    )


def _must_run_once(write: Operation, holding: list[Belief]) -> bool:
    """A call may run twice if it only sets, or if nothing says that it writes at all."""
    call, catalog = write.call, write.call.catalog
    only_sets = write.effect == "set" or (write.effect == "replace" and not call.statements)
    if only_sets or kind_of(call).role != "write" or catalog.hint(call.tool, "idempotentHint"):
        return False
    return bool(write.verb in WRITES - _RUNS or call.statements or catalog.hint(call.tool) is False or holding)


class _Planner:
    """Gathers the parts of a plan: first what the rules declare, and then what is inferred."""

    def __init__(self, write: Operation, remembered: Remembered, beliefs: list[Belief], loans: Loans) -> None:
        self._write = write
        self._catalog = write.call.catalog
        self._remembered = remembered
        self._beliefs = beliefs
        self._loans = loans
        self._sources = [belief.revealed(write.call.values) for belief in beliefs if not belief.is_lost]
        self._refuses_blind_writes = self._catalog.rules.data.get("blind_writes") == "refuse"
        self.chosen: list[Belief] = []
        self.holding: list[Belief] = []
        self.dependencies: list[Dependency[Belief]] = []
        self.unread: list[Unread] = []
        self.locks: set[str] = set()

    def declare(self, rule: Json) -> None:
        try:
            found = list(declared.dependencies(self._write.call, rule, self._sources))
        except declared.MissingArgument as missing:
            cause = f"its argument '{visible(str(missing))}' is missing or is not a single value"
            raise Unverifiable(cause, code="bad_arguments") from None
        may_replay = self._catalog.rule(rule["read"]).get("replay", True)
        is_required = rule.get("required") or (self._refuses_blind_writes and rule.get("effect") != "use")
        for own, dependency in zip(found, self._loans.for_rule(rule, found), strict=True):
            self.lock(dependency.keys)
            if dependency.source and not may_replay:
                continue
            if dependency.source or (dependency.read and may_repeat(dependency.read)):
                self.dependencies.append(dependency)
            if not own.source and dependency.is_verified:
                lost = self._lost(dependency.keys[:1], [rule["read"], *rule.get("seen_in", ())])
                self.unread.append(Unread(self._name_of(dependency.keys), is_required, lost, dependency))

    def infer(self) -> None:
        write = self._write
        sources = [source for source in self._sources if not source.is_a_baseline]
        choice = own_choice = Choice(write, sources)
        if lent := self._loans.for_inference(own_choice.holding):
            choice = Choice(write, [*(source for source in sources if not source.is_lent), *lent])
        self.chosen, self.holding = choice.chosen, choice.holding
        self._lock_its_things(choice)
        if write.effect not in ("add", "extend") or write.place:
            self._note_what_is_unread(own_choice)

    def require_what_was_approved(self) -> None:
        """For an approval that was asked for elsewhere: nothing here says what the person approved of."""
        held = {belief.call.key for belief in self._beliefs}
        if unbound := [read for read in reads_to_bind(self._write) if read.key not in held]:
            self.unread.append(Unread(unbound[0].uri, False, unbound))

    def check_limits(self) -> None:
        verified = [dependency.read for dependency in self.dependencies if dependency.is_verified]
        reads = {read.key for read in (*verified, *(belief.call for belief in self.holding)) if read}
        if len(reads) > limits.REPLAYS_FOR_ONE_WRITE or len(verified) > limits.THINGS_IN_ONE_WRITE:
            cause = f"it names too many things to check ({max(len(reads), len(verified))}); act on fewer in each call"
            raise Unverifiable(cause, code="bad_arguments")

    def lock(self, keys: Iterable[Any]) -> None:
        self.locks.add(self._name_of(keys))

    def _name_of(self, keys: Iterable[Any]) -> str:
        """What is locked for a thing. It comes from its keys alone, so every route to it agrees."""
        tokens = sorted(token(fold(spelled(key)[-200:]).rpartition("/")[2]) for key in keys)
        return f"{self._catalog.base_uri}/{digest(' '.join(tokens).encode())[7:23]}"

    def _lock_its_things(self, choice: Choice[Belief]) -> None:
        # Whoever names a thing by its id must wait for whoever names it by its title.
        names = [*(key.value for key in self._write.own_keys), *choice.ids_of_subjects()]
        if not names or len(names) > limits.THINGS_IN_ONE_WRITE:
            # The whole kind is locked only if it was read, or every user's `checkout()` would wait for every other's.
            kinds_read = {noun for belief in choice.chosen for noun in belief.call.name.nouns}
            names = [noun for noun in self._write.call.name.nouns[-1:] if noun in kinds_read]
        for name in names:
            self.lock([name])

    def _note_what_is_unread(self, own_choice: Choice[Belief]) -> None:
        write = self._write
        is_required = self._refuses_blind_writes and roles.has_reads(self._catalog)
        ids = [key for key in write.own_keys if key.is_an_id]
        missing = [key.value for key in ids or write.own_keys if not own_choice.addresses.has_found(key)]
        if missing and (ids or not self.holding):
            lost = self._lost(missing[: limits.THINGS_IN_ONE_WRITE])
            self.unread.append(Unread(self._name_of(missing[:1]), is_required, lost))
        elif not write.own_keys and not self.holding:
            lost = self._lost([])
            if lost is not None or not self.chosen:
                self.unread.append(Unread(self._name_of(write.call.name.nouns[-1:]), is_required, lost))

    def _lost(self, keys: list[Any], tools: list[str] | None = None) -> list[ParsedCall] | None:
        """The reads of these tools that may have shown a thing, and whose replies are gone. None if there was none."""
        seen = [belief for belief in self._beliefs if belief.was_seen]
        held = {belief.call.key for belief in seen if not belief.is_lost}

        def matters(read: ParsedCall, may_have_a_key: bool) -> bool:
            is_wanted = read.key not in held and (tools is None or read.tool in tools)
            return is_wanted and self._may_have_shown(read, keys, may_have_a_key, is_declared=bool(tools))

        too_large = [belief.call for belief in seen if belief.is_lost]
        if not all(read.tool for read in too_large):
            return []  # a row is damaged, and could have been of anything
        found = [read for read in too_large if matters(read, True)]
        found += islice((read for read, marked in self._dropped.calls(self._catalog, keys) if matters(read, marked)), 1)
        return found[:_MOST_LOST_READS] or ([] if self._dropped.has_gap(keys) else None)

    def _may_have_shown(self, read: ParsedCall, keys: list[Any], may_have_a_key: bool, *, is_declared: bool) -> bool:
        wanted = {fold(spelled(key)) for key in keys}
        if keys and not may_have_a_key and wanted.isdisjoint(key.text for key in keys_of(read)):
            return False
        request = Request(self._write, read)
        is_alike = not request.others and not set(read.name.nouns).isdisjoint(self._write.call.name.nouns)
        return not request.contradicted and (bool(keys) or is_declared or is_alike)

    @cached_property
    def _dropped(self) -> Dropped:
        return self._remembered.dropped()
