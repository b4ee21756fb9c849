"""Choose: what one write is compared with, what it locks, and what it names that nobody has read. No tool is called."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, Literal, NamedTuple, cast

from stateguard import Unverifiable, limits
from stateguard.adapter import digest, visible
from stateguard_adapters.records.calls.call import ParsedCall
from stateguard_adapters.records.calls.catalog import Catalog
from stateguard_adapters.records.calls.keys import Key, keys_of
from stateguard_adapters.records.calls.operation import Operation
from stateguard_adapters.records.calls.repeating import handles_secrets, kind_of, may_repeat
from stateguard_adapters.records.judging import declared
from stateguard_adapters.records.judging.choosing import Choice
from stateguard_adapters.records.judging.declared import Dependency
from stateguard_adapters.records.judging.survey import Request
from stateguard_adapters.records.memory.belief import Belief, ids_among, traces_of
from stateguard_adapters.records.memory.dropped import Dropped
from stateguard_adapters.records.memory.journal import Journal
from stateguard_adapters.records.memory.remembered import Remembered
from stateguard_adapters.records.names import WRITES, vocabulary
from stateguard_adapters.records.replies.digests import token
from stateguard_adapters.records.values import fold, spelled
from stateguard_adapters.records.writing import lookup

_MOST_LOST_READS = 4
_ALWAYS_LOOKED_INTO = 12
_RUNS = vocabulary("run execute trigger")


#: Whether a call has been approved, and if so whether this store saw that being asked for.
Approval = Literal["bound", "unbound"] | None


class Unread(NamedTuple):
    """A thing that a write acts on, and that no remembered reply shows."""

    uri: str
    #: It must be read first, if it exists.
    is_required: bool
    #: It may have been read: by these calls, or by unknown ones if there are none.
    lost: list[ParsedCall] | None
    #: The rule's dependency on it, if one declares it.
    dependency: Dependency | None = None


class _DroppedRead(NamedTuple):
    """Stands for a read whose reply is gone, as far as `Request` needs one."""

    call: ParsedCall
    keys: list[Key]


class Plan:
    """Made from the replies that the agent had when it decided on the write."""

    def __init__(
        self, catalog: Catalog, remembered: Remembered, write: Operation, arrived: float, approval: Approval = None
    ) -> None:
        self.catalog = catalog
        self.remembered = remembered
        self.write = write
        self._refuses_blind = catalog.rules.data.get("blind_writes") == "refuse"
        self._arrived = arrived
        self._approval = approval
        self._rows = keys = remembered.keys()
        self.own_journal = self.journal = Journal(remembered, catalog, keys)
        self.beliefs = remembered.beliefs(catalog, keys, arrived)
        #: The reads that are chosen without a rule, and of those the ones that show what the write is about.
        self.chosen: list[Belief] = []
        self.holding: list[Belief] = []
        self.dependencies: list[Dependency] = []
        self.unread: list[Unread] = []
        self.locks: set[str] = set()
        sources = [belief.revealed(write.call.values) for belief in self._candidates() if not belief.is_lost]
        for rule in catalog.read_dependencies(write.call.tool):
            self._declare(rule, sources)
        if catalog.is_inferred(write.call):
            self._infer([belief for belief in sources if belief.about != []])
        if approval == "unbound" and (unbound := [read for read in self.reads_to_bind if read.key not in self._held]):
            self.unread.append(Unread(catalog.uri_of(unbound[0]), False, unbound))
        verified = [dependency.read for dependency in self.dependencies if dependency.rule.get("verify", True)]
        reads = {read.key for read in (*verified, *(belief.call for belief in self.holding)) if read}
        if len(reads) > limits.REPLAYS_FOR_ONE_WRITE or len(verified) > limits.THINGS_IN_ONE_WRITE:
            cause = f"it names too many things to check ({max(len(reads), len(verified))}); act on fewer in each call"
            raise Unverifiable(cause, code="bad_arguments")
        if self.must_run_once:
            self.locks.add(self.name_of([write.call.key, remembered.journal_name]))

    @property
    def targets(self) -> list[ParsedCall]:
        """The remembered reads that show what the write is about."""
        declared = (dependency.read for dependency in self.dependencies if dependency.source and dependency.read)
        return [*(belief.call for belief in self.holding), *declared]

    @cached_property
    def must_run_once(self) -> bool:
        """Whether it would do harm to run it a second time. A call of which nothing says that it writes may."""
        write, call = self.write, self.write.call
        only_sets = write.effect == "set" or (write.effect == "replace" and not call.statements)
        if only_sets or kind_of(call).role != "write" or self.catalog.hint(call.tool, "idempotentHint"):
            return False
        says_it_writes = write.verb in WRITES - _RUNS or call.statements or self.catalog.hint(call.tool) is False
        return bool(says_it_writes or self.holding)

    @cached_property
    def reads_to_bind(self) -> list[ParsedCall]:
        """The reads that show what an approval of the write is about, apart from those that the agent has made."""
        write = self.write
        if write.effect == "add" or not self.catalog.is_inferred(write.call) or handles_secrets(write.call):
            return []
        made = {belief.call.key for belief in self.beliefs if not belief.is_lent}
        reads = lookup.reads_of_what_it_names(self.catalog, write)
        return [read for read in reads if read.key not in made and not handles_secrets(read)]

    @property
    def named(self) -> list[Any]:
        """The values by which the write may name its things."""
        return [key.value for key in self.own_keys or self.write.keys][: limits.THINGS_IN_ONE_WRITE]

    def repeats_a_relatives_act(self) -> bool:
        """Whether a relative has made this very call since the reads that the write is held to."""
        if self.write.effect != "act" or not any(belief.is_lent for belief in self.holding):
            return False
        theirs = Journal(self.remembered, self.catalog, self._borrowed[1])
        return theirs.ran_since(self.write.call, max(belief.answered for belief in self.holding))

    def read_of(self, unread: Unread) -> ParsedCall | None:
        return unread.dependency.read if unread.dependency else lookup.read_of_its_thing(self.catalog, self.write)

    @cached_property
    def own_keys(self) -> list[Key]:
        """The keys by which the write names what it acts on, going by its own names alone."""
        nouns = set(self.write.call.name.nouns)
        named = [
            key for key in self.write.keys if key.is_named and not key.leads_to and (key.is_required or key.is_an_id)
        ]
        return [key for key in named if not key.kinds or key.kinds & nouns] or named

    def name_of(self, keys: Iterable[Any]) -> str:
        """What is locked for a thing. It comes from its keys alone, so every route to it agrees."""
        tokens = sorted(token(fold(spelled(key)[-200:]).rpartition("/")[2]) for key in keys)
        return f"{self.catalog.base_uri}/{digest(' '.join(tokens).encode())[7:23]}"

    def _candidates(self) -> list[Belief]:
        """In a long conversation most reads are of other things, and looking into each would take most of the time."""
        write = self.write
        if len(self.beliefs) <= _ALWAYS_LOOKED_INTO or self.catalog.read_dependencies(write.call.tool):
            return self.beliefs
        ids, traces = ids_among(write.keys), traces_of(key for key in write.keys if key.identifies)
        older = self.beliefs[_ALWAYS_LOOKED_INTO:]
        return self.beliefs[:_ALWAYS_LOOKED_INTO] + [
            belief for belief in older if not belief.is_of_another(ids, traces)
        ]

    def _declare(self, rule: dict[str, Any], sources: list[Belief]) -> None:
        try:
            found = list(declared.dependencies(self.write.call, rule, sources))
        except declared.MissingArgument as missing:
            cause = f"its argument '{visible(str(missing))}' is missing or is not a single value"
            raise Unverifiable(cause, code="bad_arguments") from None
        for own, dependency in zip(found, self._with_loans(rule, found), strict=True):
            self.locks.add(name := self.name_of(dependency.keys))
            if dependency.source and not self.catalog.rule(rule["read"]).get("replay", True):
                continue
            if dependency.source or (dependency.read and may_repeat(dependency.read)):
                self.dependencies.append(dependency)
            if not own.source and rule.get("verify", True):
                is_required = rule.get("required") or (self._refuses_blind and rule.get("effect") != "use")
                lost = self._lost(dependency.keys[:1], [rule["read"], *rule.get("seen_in", ())])
                self.unread.append(Unread(name, is_required, lost, dependency))

    def _infer(self, sources: list[Belief]) -> None:
        write, choice = self.write, Choice(self.write, sources)
        own = choice
        if loans := self._loans(own.holding):
            choice = Choice(write, [*(source for source in sources if not source.is_lent), *loans])
        self.chosen, self.holding = choice.chosen, choice.holding
        names = [key.value for key in self.own_keys]
        # Whoever names it by its id must wait for whoever names it by its title.
        names += choice.ids_of_subjects()
        if not names or len(names) > limits.THINGS_IN_ONE_WRITE:
            names = list(write.call.name.nouns[-1:])
            # Or every user's `checkout()` would wait for every other's.
            is_read = any(name in belief.call.name.nouns for name in names for belief in choice.chosen)
            names = names if is_read else []
        self.locks.update(self.name_of([name]) for name in names)
        if write.effect in ("add", "extend") and not write.place:
            return
        ids = [key for key in self.own_keys if key.is_an_id]
        is_required = self._refuses_blind and bool(self.catalog.reads)
        missing = [key.value for key in ids or self.own_keys if not own.addresses.has_found(key)]
        if missing and (ids or not self.holding):
            lost = self._lost(missing[: limits.THINGS_IN_ONE_WRITE], None)
            self.unread.append(Unread(self.name_of(missing[:1]), is_required, lost))
        elif not self.own_keys and not self.holding:
            lost = self._lost([], None)
            if lost is not None or not self.chosen:
                self.unread.append(Unread(self.name_of(write.call.name.nouns[-1:]), is_required, lost))

    @property
    def _held(self) -> set[str]:
        return {belief.call.key for belief in self.beliefs}

    @cached_property
    def _borrowed(self) -> tuple[list[Belief], list[str]]:
        """What the relatives have. From here on, `journal` has their writes too."""
        beliefs, rows = self.remembered.borrow(self.catalog, self._rows, self._arrived)
        if rows:
            self.journal = Journal(self.remembered, self.catalog, [*self._rows, *rows])
        return [belief.revealed(self.write.call.values) for belief in beliefs], rows

    def _ranked(self, own: list[Belief]) -> list[Belief]:
        """The relatives' beliefs with those that bind the agent already, the one that counts most first."""
        theirs, works_together = self._borrowed[0], self.remembered.family.works_together
        if own and (self._approval == "bound" or not works_together):
            return own
        return sorted([*own, *theirs], key=lambda belief: belief.started, reverse=works_together)

    def _loans(self, holding: list[Belief]) -> list[Belief]:
        """The others' reads that show what the write is about, back to the latest that asked for just that."""
        made = [belief for belief in holding if not belief.is_lent]
        if not all(belief.call.is_a_listing for belief in made) or not self.named:
            return []
        own = [belief for belief in holding if belief.is_lent]
        ranked = self._ranked(own)
        if made:  # a list shows little of a thing, so a relative's later and closer look still counts
            listed = max(belief.answered for belief in made)
            closer = {belief.row for belief in ranked if belief.started > listed and not belief.call.is_a_listing}
            ranked = [belief for belief in ranked if belief in own or belief.row in closer]
        loans = Choice(self.write, [belief.lent(self.named) for belief in ranked]).holding if ranked else []
        whole = [number for number, belief in enumerate(loans) if not belief.call.is_a_listing]
        return loans[: whole[0] + 1] if whole and self.remembered.family.works_together else loans

    def _with_loans(self, rule: dict[str, Any], found: list[Dependency]) -> Iterator[Dependency]:
        """Each dependency, with a relative's read as its source where it has none of the agent's own."""
        sources = [cast(Belief | None, dependency.source) for dependency in found]
        if all(source and not source.is_lent for source in sources) or not self._borrowed[0]:
            yield from found
            return
        ranked = self._ranked([source for source in sources if source and source.is_lent])
        # A rule prefers what an agent read to what the guard read. Here only the rank counts.
        loans = declared.dependencies(self.write.call, rule, [belief.lent([]) for belief in ranked])
        for own, source, loan in zip(found, sources, loans, strict=True):
            if (source and not source.is_lent) or not loan.source:
                yield own
            else:
                yield loan._replace(source=cast(Belief, loan.source).lent(loan.keys))

    def _lost(self, keys: list[Any], tools: list[str] | None) -> list[ParsedCall] | None:
        """The reads that may have shown a thing, and whose replies are gone. None if it was never read."""
        held = {belief.call.key for belief in self.beliefs if not belief.is_lost and belief.about is None}
        calls = [(belief.call, True) for belief in self.beliefs if belief.is_lost and belief.about is None]
        wanted, found = {fold(spelled(key)) for key in keys}, []
        for call, may_have_it in (*calls, *self._dropped.calls(self.catalog, keys)):
            if not call.tool:
                return []
            if call.key in held or (tools is not None and call.tool not in tools):
                continue
            theirs = keys_of(call)
            if may_have_it or not keys or any(key.text in wanted for key in theirs):
                request = Request(self.write, cast(Belief, _DroppedRead(call, theirs)))
                is_alike = not request.others and set(call.name.nouns) & set(self.write.call.name.nouns)
                if not request.contradicted and (keys or tools or is_alike):
                    found.append(call)
                    if len(found) == _MOST_LOST_READS or not any(call is known for known, _ in calls):
                        break
        return found or ([] if self._dropped.has_gap(keys) else None)

    @cached_property
    def _dropped(self) -> Dropped:
        return self.remembered.dropped()
