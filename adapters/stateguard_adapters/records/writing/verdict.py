"""Stage 3: judge the differences that the replays show.

The judge does no I/O. Where it cannot tell whether a value moves by itself, this stage finds out by one more replay,
and asks it again.
"""

from __future__ import annotations

import contextlib
import time
from dataclasses import replace

from stateguard import Unverifiable
from stateguard_adapters.records.judging.addresses import Addresses
from stateguard_adapters.records.judging.case import BUSY, WriteContext
from stateguard_adapters.records.judging.comparison import Comparison
from stateguard_adapters.records.judging.judge import Finding, Verdict, judge, judge_declared
from stateguard_adapters.records.judging.moving import clock_name, may_be_a_clock
from stateguard_adapters.records.replies.differences import differences
from stateguard_adapters.records.replies.trees import At
from stateguard_adapters.records.values import number, tells_the_time
from stateguard_adapters.records.writing.plan import Plan
from stateguard_adapters.records.writing.repetition import Repetition
from stateguard_adapters.records.writing.replay import Replays, shown_by

#: For each tool, the names of the times and tokens that have been seen to move.
Clocks = dict[str, set[str]]
#: By the key of a read, the places that differ between two of its replays.
_Moved = dict[str, set[At]]

_MOST_CLOCKS = 64


def verdict_on(plan: Plan, repetition: Repetition, replays: Replays, clocks: Clocks, *, is_a_retry: bool) -> Verdict:
    """Adds to `clocks` what it learns."""
    verdict = _on_inferred_reads(plan, repetition, replays, clocks, is_a_retry)
    for read in repetition.reads:
        for dependency in read.planned.dependencies:
            if read.planned.belief and dependency.is_verified:
                verdict += judge_declared(plan.write, dependency, read.planned.belief, read.believed, read.now)
    return verdict


def comparisons_of(plan: Plan, repetition: Repetition) -> list[Comparison]:
    """Those of the reads that were chosen without a rule."""
    return [
        Comparison(plan.write, read.planned.belief, read.believed, read.now)
        for read in repetition.reads
        if read.planned.is_inferred and read.planned.belief
    ]


def addresses_in(plan: Plan, comparisons: list[Comparison]) -> Addresses:
    """What the write is about, going by both sides of each comparison."""
    return Addresses(plan.write, (survey for comparison in comparisons for survey in comparison.surveys))


def _on_inferred_reads(
    plan: Plan, repetition: Repetition, replays: Replays, clocks: Clocks, is_a_retry: bool
) -> Verdict:
    if all(read.believed is read.now for read in repetition.reads):
        return Verdict()
    comparisons = comparisons_of(plan, repetition)
    if not any(comparison.differences for comparison in comparisons):
        return Verdict()
    addresses = addresses_in(plan, comparisons)
    context = WriteContext(addresses, comparisons, plan.write.call.catalog.by_fields, is_a_retry, clocks)
    verdict = judge(context)
    if moved := _find_moved(verdict, context, replays, repetition.started):
        _learn(plan, clocks, [finding for finding in verdict.against + verdict.noted if _has_moved(finding, moved)])
        context = replace(context, moved=moved)
        verdict = judge(context)
    if verdict.against and not context.by_fields and not plan.dependencies:
        return replace(verdict, is_spared_by_fields=not judge(replace(context, by_fields=True)).against)
    return verdict


def _find_moved(verdict: Verdict, context: WriteContext, replays: Replays, looked: float) -> _Moved:
    """Repeat the reads in which something may be a clock. On a retry, or among many numbers, anything may be."""
    doubtful = [finding for finding in verdict.against + verdict.noted if may_be_a_clock(finding.difference)]
    numbers = sum(number(finding.difference.texts[1]) is not None for finding in verdict.against + verdict.settled)
    if context.is_a_retry or numbers >= BUSY:
        doubtful += verdict.against
    if not doubtful:
        return {}
    moved = _repeat(doubtful, context, replays)
    tells_only_the_time = all(tells_the_time(finding.difference.texts[1], looked) for finding in verdict.against)
    if tells_only_the_time and not all(_has_moved(finding, moved) for finding in verdict.against):
        time.sleep(1.1 - time.time() % 1)  # a clock that shows whole seconds has to be given time to move
        moved = _repeat(doubtful, context, replays)
    return moved


def _repeat(findings: list[Finding], context: WriteContext, replays: Replays) -> _Moved:
    answers, moved = replays.together(finding.read for finding in findings), {}
    for comparison in context.comparisons:
        if (read := comparison.source.call).key in answers:
            with contextlib.suppress(Unverifiable):
                again = shown_by(read, answers[read.key], may_be_absent=True)
                moved[read.key] = {difference.old_at for difference in differences(comparison.new, again)}
    return moved


def _has_moved(finding: Finding, moved: _Moved) -> bool:
    return finding.difference.new_at in moved.get(finding.read.key, ())


def _learn(plan: Plan, clocks: Clocks, moving: list[Finding]) -> None:
    remembered = plan.remembered
    for finding in moving:
        known, name = clocks.setdefault(finding.read.tool, set()), clock_name(finding.difference)
        if may_be_a_clock(finding.difference) and name not in known and len(known) < _MOST_CLOCKS:
            known.add(name)
            tool, fields = plan.write.call.tool, [finding.difference.name]
            remembered.referee.note("learnt", scope=remembered.scope, tool=tool, read=finding.read.tool, fields=fields)
