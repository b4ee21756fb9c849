"""After a write: repeat the reads once more, take in what changed, and tell the model what it would not expect."""

from __future__ import annotations

import contextlib
from functools import partial
from itertools import islice
from typing import Any, cast

from stateguard import Unverifiable
from stateguard.adapter import ordered_time
from stateguard_adapters.records import names
from stateguard_adapters.records.calls.repeating import kind_of
from stateguard_adapters.records.judging.excuses import is_bookkeeping
from stateguard_adapters.records.judging.judge import Finding, Verdict
from stateguard_adapters.records.judging.moving import is_a_count_of, is_only_a_stamp
from stateguard_adapters.records.judging.own_changes import CompletedWrite, catch_up, ids_in, renumbered, take_in
from stateguard_adapters.records.judging.survey import Request, Source
from stateguard_adapters.records.memory.journal import Journal, Rows
from stateguard_adapters.records.replies.reply import Reply
from stateguard_adapters.records.replies.trees import At, Difference, alike, blend, differences, rows_gained, text_of
from stateguard_adapters.records.values import (
    fold,
    is_leaf,
    leaves,
    number,
    spelled,
    words_in,
)
from stateguard_adapters.records.writing import lookup, wording
from stateguard_adapters.records.writing.checks import Check, shown_by
from stateguard_adapters.records.writing.plan import Plan
from stateguard_adapters.records.writing.replay import Replays

_MOST_TRIED_READS = 2
_MOST_QUOTED = 100


class Aftermath:
    """Call `take_in` while the write's locks are still held, and store what it and `rows` give."""

    def __init__(self, plan: Plan, replays: Replays, reply: Reply, *, can_quote: bool) -> None:
        self._plan = plan
        self._remembered = plan.remembered
        self._write = write = plan.write
        self._catalog = plan.catalog
        self._replays = replays
        self._can_quote = can_quote
        self.completed = CompletedWrite(write, self._catalog.tree_of(write.call.tool, reply.body))
        #: The words of the reply and of all that is taken in, and the reads that were repeated.
        self.shown = words_in(text_of(self.completed.reply))
        self.checked: frozenset[str] = frozenset()
        self._quoted: list[tuple[Finding, Any, Any, bool]] = []
        self._lost: list[tuple[Finding, Any, Any, bool]] = []
        self._changed: list[tuple[Check, Any, int, bool]] = []
        self._looked = self._arrived = 0.0

    @property
    def notes(self) -> list[tuple[str, list[wording.Group]]]:
        tool = self._write.call.tool
        return [
            (
                f"{tool} has removed or emptied this, which you may not have meant.",
                wording.grouped(self._lost[:_MOST_QUOTED]),
            ),
            (f"This also changed while {tool} ran, through it or through someone else.", wording.grouped(self._quoted)),
        ]

    def take_in(self, checks: list[Check], verdict: Verdict, looked: float, arrived: float) -> Rows:
        """Returns the row of the guard's own read of what the write made, if it made one."""
        self._looked, self._arrived = looked, arrived
        checks = [
            check
            for check in checks
            if check.is_inferred or any(found.rule.get("effect") != "use" for found in check.dependencies)
        ]
        covered = {
            check: after
            for check in checks
            if check.reads == [check.call] and (after := self.completed.shown_in_its_reply(check.now))
        }
        repeated = [check for check in checks if check not in covered and not self._is_apart(check, covered)]
        own_reads = self._reads_of_what_was_made(checks)
        answers = self._replays.together(
            [*(read for check in repeated for read in check.reads), *(read for read, _ in own_reads[:1])]
        )
        afters = dict(covered)
        for check in repeated:
            with contextlib.suppress(Unverifiable):  # it is held against the journal when it is next needed
                afters[check] = check.tree(self._catalog, answers, check.now, may_be_absent=True)
        self.checked = frozenset(check.call.key for check in afters)
        excused = [*verdict.noted, *verdict.passed_over]
        for check in (check for check in checks if check in afters):
            if settled := {finding.difference.new_at for finding in verdict.settled if finding.source is check.belief}:
                check.believed = blend(*alike(check.believed, check.now), partial(_is_among, settled))
            answer = answers.get(check.call.key)
            self._take_in(check, afters[check], excused, answer.size if isinstance(answer, Reply) else 0)
        for own in own_reads:
            read = own.read
            answers = answers if read.key in answers else self._replays.together([read])
            with contextlib.suppress(Unverifiable):
                tree = shown_by(self._catalog, read, answers, None, may_be_absent=True)
                if tree is not None and self._shows_what_was_made(tree, own):
                    content = self._remembered.content_of(read, tree, hidden=True)
                    return self._remembered.row(
                        read,
                        {"started": ordered_time(), "took": 0},
                        content,
                        arrived,
                        own.keys,
                        cast(Reply, answers[read.key]).size,
                    )
        return {}

    def rows(self, absorbed: str | None) -> Rows:
        """The beliefs that have moved. `absorbed` is the write's row in the journal."""
        rows: Rows = {}
        for check, believed, size, is_settled in self._changed:
            belief = check.belief
            head = {
                "started": self._looked,
                "took": round(belief.took, 3) if belief else 0,
                "absorbed": absorbed if is_settled else None,
            }
            content = self._remembered.content_of(check.call, believed, hidden=check.is_concealed)
            about = belief.about if belief else check.dependencies[0].keys
            rows |= {belief.row: None} if belief else {}
            rows |= self._remembered.row(
                check.call, head, content, belief.answered if belief else self._arrived, about, size
            )
        return rows

    def _is_apart(self, check: Check, covered: dict[Check, Any]) -> bool:
        """Whether the reply shows the write's thing, and this read is of another that neither refers to."""
        if not covered or check.belief is None or check.dependencies:
            return False
        request = Request(self._write, check.belief)
        if not request.contradicted:
            return False
        theirs = {key.text for key in request.others}
        is_referred_to = any(
            _refers_to(tree, theirs) for other, after in covered.items() for tree in (other.now, after)
        )
        return not is_referred_to and not _refers_to(check.now, {key.text for key in self._plan.own_keys})

    def _take_in(self, check: Check, shown: Any, excused: list[Finding], size: int) -> None:
        before, after = alike(check.now, shown)
        found = differences(before, after)
        source = cast(Source, check.belief)
        is_trusted = check.belief is None or (
            not check.is_inferred and not any(dependency.rule.get("verify", True) for dependency in check.dependencies)
        )
        kept_keys = renumbered(self._write, found, before)
        rows = rows_gained(found)
        taken: list[Difference] = []
        rest: list[Difference] = []
        for difference in found:
            if difference.new_at not in kept_keys:
                (taken if is_trusted or self._is_expected(difference, rows) else rest).append(difference)
        if rest:
            taken += self._explained_by_other_writes(check, before, after, rest) or self._quote(
                check, before, after, rest
            )
        if not is_trusted:
            lost = [difference for difference in found if self._is_a_loss(check, difference, excused)]
            self._lost += [
                (Finding(source, check.call, difference), before, after, check.is_concealed) for difference in lost
            ]
        if not check.is_concealed:
            self.shown.update(word for difference in taken for word in words_in(difference.texts[1]))
        if len(taken) == len(found) and check.believed == check.now:
            believed = shown if taken else check.believed
        else:
            believed = take_in(check.believed, before, after, taken) if taken else check.believed
        if taken or check.has_caught_up or check.belief is None:
            self._changed.append((check, believed, size, bool(taken) and believed in (after, shown)))

    def _is_expected(self, difference: Difference, rows: int) -> bool:
        is_a_count = is_a_count_of(rows, difference)
        return is_a_count or self.completed.accounts_for(difference) or is_bookkeeping(difference)

    def _explained_by_other_writes(
        self, check: Check, before: Any, after: Any, rest: list[Difference]
    ) -> list[Difference]:
        """All of them, if the agent's writes that ran at the same time account for them."""
        keys = self._remembered.keys("j/")
        writes = Journal(
            self._remembered, self._catalog, [key for key in keys if f"/{self._write.call.key}/" not in key]
        ).since(self._looked)
        left = (
            differences(catch_up(check.call, check.belief.keys if check.belief else [], before, after, writes), after)
            if writes
            else rest
        )
        return [] if {found.new_at for found in left} & {found.new_at for found in rest} else rest

    def _quote(self, check: Check, before: Any, after: Any, rest: list[Difference]) -> list[Difference]:
        """Those that the model is told of, and so has seen."""
        told = []
        for difference in rest[:_MOST_QUOTED] if self._can_quote else ():
            entry = (Finding(cast(Source, check.belief), check.call, difference), before, after, check.is_concealed)
            if sum(map(len, difference.texts)) < 1 << 18 and wording.fits_in_a_note(
                wording.grouped([*self._quoted, entry])
            ):
                self._quoted.append(entry)
                told.append(difference)
        if len(told) == len(rest):
            return told
        # Too much has changed to quote, but a sort or a shift brings no word that the agent has not seen.
        known = words_in(text_of(before)) | self.completed.known
        return (
            rest
            if len(rest) > len(told) + 1 and all(words_in(difference.texts[1]) <= known for difference in rest)
            else told
        )

    def _is_a_loss(self, check: Check, difference: Difference, excused: list[Finding]) -> bool:
        """Whether the write has emptied a text, or removed a change that had been excused."""
        if difference.is_reordered or is_only_a_stamp(difference) or is_bookkeeping(difference):
            return False
        is_emptied = isinstance(difference.old, str) and not difference.texts[1] and not difference.is_a_whole_row
        sets_fields = self._write.effect in ("set", "replace", "extend") and not self._write.place
        if is_emptied and sets_fields and check.belief in self._plan.holding:
            return bool(difference.old.strip())
        return any(_undoes(difference, finding.difference) for finding in excused if finding.source is check.belief)

    def _reads_of_what_was_made(self, checks: list[Check]) -> list[lookup.OwnRead]:
        write, holding = self._write, self._plan.holding
        is_new = not any(
            check.belief in holding and check.now is not None and not check.call.is_a_listing for check in checks
        )
        may_make = (
            write.verb in names.SENDS
            or (not holding and (not write.verb or write.effect == "extend"))
            or (write.effect == "replace" and is_new and not write.anchors)
        )
        if (
            not (write.effect == "add" or may_make)
            or kind_of(write.call).role != "write"
            or write.call.statements
            or write.place
        ):
            return []
        found = lookup.reads_of_what_was_made(self._catalog, write, ids_in(self.completed.reply))
        tried = list({own.read.key: own for own in islice(found, _MOST_TRIED_READS)}.values())
        made_by_the_agent = {check.call.key for check in checks if check.belief and check.belief.about is None}
        is_known = any(own.read.key in made_by_the_agent for own in tried) or (
            write.effect == "replace"
            and any(belief.about is None for belief in holding if belief.call.name.verb not in names.LISTS)
        )
        return [] if is_known or not self._catalog.is_inferred(write.call) else tried

    def _shows_what_was_made(self, tree: Any, own: lookup.OwnRead) -> bool:
        """Whether a reply has a text that was written, and so is not of some other thing with that key."""
        shown = words_in(text_of(tree))
        texts = [
            words_in(leaf)
            for _, leaf in leaves(self._write.call.values)
            if isinstance(leaf, str) and leaf not in own.read.arguments.values()
        ]
        has_its_text = any(words and 2 * len(words & shown) > len(words) for words in texts)
        has_its_key = any(words_in(spelled(key)) <= shown for key in own.keys)
        return (has_its_text or not any(texts)) and (has_its_key or not own.read.is_a_listing)


def _undoes(own: Difference, theirs: Difference) -> bool:
    """Whether the write's change has removed what someone else's had brought."""
    if theirs.new is None or theirs.is_reordered or theirs.new_at[: len(own.old_at)] != own.old_at:
        return False
    if number(theirs.texts[1]) is not None and own.new is not None:  # the write may have counted on from it
        return bool(own.new == theirs.old)
    missing = words_in(theirs.texts[1]) - words_in(theirs.texts[0]) - words_in(own.texts[1])
    return any(own.new is None or not word.isdigit() for word in missing)


def _is_among(places: set[At], difference: Difference) -> bool:
    return difference.new_at in places and difference.new is not None


def _refers_to(tree: Any, keys: set[str]) -> bool:
    return any(
        is_leaf(leaf) and leaf is not None and fold(spelled(leaf)[:200]) in keys
        for path, leaf in leaves(tree)
        if path and path[-1] not in ("id", "number")
    )
