"""Give the verdict: each difference refuses the write, unless it is excused."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from stateguard_adapters.records.calls.call import ParsedCall
from stateguard_adapters.records.calls.operation import Operation
from stateguard_adapters.records.judging import conditions
from stateguard_adapters.records.judging.addresses import Addresses
from stateguard_adapters.records.judging.comparison import Case, Circumstances, Comparison
from stateguard_adapters.records.judging.declared import Dependency
from stateguard_adapters.records.judging.excuses import EXCUSES, Outcome
from stateguard_adapters.records.judging.survey import Source
from stateguard_adapters.records.replies.decoding import RAW, TEXT
from stateguard_adapters.records.replies.trees import Difference, covers, differences, steps

# One is enough to refuse, and no more than these are shown.
_MOST_AGAINST = 200


class Finding(NamedTuple):
    """One difference, with the read that shows it."""

    source: Source
    read: ParsedCall
    difference: Difference
    #: Whether it is the thing itself that has come or gone.
    is_the_thing: bool = False


@dataclass
class Verdict:
    #: What refuses the write.
    against: list[Finding] = field(default_factory=list)
    #: What the agent is told of, if the write goes ahead.
    noted: list[Finding] = field(default_factory=list)
    #: What was excused in silence.
    passed_over: list[Finding] = field(default_factory=list)
    #: What moves by itself or has been seen since, and so can be taken into the belief.
    settled: list[Finding] = field(default_factory=list)

    def __add__(self, other: Verdict) -> Verdict:
        return Verdict(
            self.against + other.against,
            self.noted + other.noted,
            self.passed_over + other.passed_over,
            self.settled + other.settled,
        )


def judge(given: Circumstances) -> Verdict:
    """The verdict on the reads that were chosen without a rule."""
    verdict = Verdict()
    lists = {
        None: verdict.against,
        Outcome.NOTE: verdict.noted,
        Outcome.SILENCE: verdict.passed_over,
        Outcome.SETTLED: verdict.settled,
    }
    for comparison in given.comparisons:
        for case in given.cases(comparison):
            if len(verdict.against) < _MOST_AGAINST:
                lists[next(filter(None, (excuse(case) for excuse in EXCUSES)), None)].append(_finding(case))
    return verdict


def is_spared_by_fields(given: Circumstances) -> bool:
    """Whether comparing only fields would let a write through."""
    return not given.by_fields and not judge(replace(given, by_fields=True)).against


def judge_declared(write: Operation, dependency: Dependency, source: Source, believed: object, now: object) -> Verdict:
    """The verdict on one dependency that a rule declares. Any change refuses, unless the rule says otherwise."""
    rule, old, new = dependency.rule, dependency.view(believed), dependency.view(now)
    read = dependency.read or source.call
    if old is None or new is None:
        return Verdict([Finding(source, read, Difference((), old, new), True)] if old != new else [])
    found = [difference for difference in differences(old, new) if _counts(difference, dependency, read, old)]
    findings = [Finding(source, read, difference) for difference in found]
    if found and "as_long_as" in rule and conditions.hold(rule["as_long_as"], new, write.call.arguments):
        return Verdict(noted=findings)
    if not found or "compare" not in rule:
        return Verdict(findings)
    comparison = Comparison(write, source, old, new)
    comparison.differences = found
    verdict = judge(Circumstances(Addresses(write, []), [comparison], by_fields=rule["compare"] == "fields"))
    return Verdict(*([finding._replace(read=read) for finding in part] for part in (verdict.against, verdict.noted)))


def _counts(difference: Difference, dependency: Dependency, read: ParsedCall, thing: object) -> bool:
    rule, within = dependency.rule, steps(dependency.rule.get("item", ""))
    # To a rule, a reply of plain text is the one part `(text)`, however it is decoded.
    paths: Sequence[tuple[str, ...]] = (
        [difference.path, (TEXT,)] if isinstance(thing, dict) and RAW in thing else [difference.path]
    )
    ignored = [*rule.get("ignore", ()), *read.rule.get("ignore", ())]
    is_wanted = "only" not in rule or any(covers(rule["only"], path, within) for path in paths)
    return is_wanted and not any(covers(ignored, path, within) for path in paths)


def _finding(case: Case) -> Finding:
    is_the_thing = case.difference.is_a_whole_row and (not case.difference.new_at or case.is_the_subject)
    return Finding(case.comparison.source, case.read, case.difference, is_the_thing)
