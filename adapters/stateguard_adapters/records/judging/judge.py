"""Give the verdict: each difference refuses the write, unless it is excused."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from stateguard_adapters.records.calls.call import ParsedCall
from stateguard_adapters.records.calls.operation import Operation
from stateguard_adapters.records.calls.repeating import handles_secrets
from stateguard_adapters.records.judging import conditions
from stateguard_adapters.records.judging.addresses import Addresses
from stateguard_adapters.records.judging.case import Case, ReadCases, WriteContext
from stateguard_adapters.records.judging.comparison import Comparison
from stateguard_adapters.records.judging.declared import Dependency
from stateguard_adapters.records.judging.excuses import Outcome, excuse_for
from stateguard_adapters.records.judging.source import S, Source
from stateguard_adapters.records.replies.decoding import RAW, TEXT
from stateguard_adapters.records.replies.differences import Difference, differences
from stateguard_adapters.records.replies.trees import covers, steps
from stateguard_adapters.records.values import Json

# One is enough to refuse, and no more than these are shown.
_MOST_AGAINST = 200


class Finding(NamedTuple):
    """One difference, with the read that shows it and the two trees that it is between."""

    source: Source | None
    read: ParsedCall
    difference: Difference
    old: Any
    new: Any
    #: Whether it is the thing itself that has come or gone.
    is_the_thing: bool = False

    @property
    def is_concealed(self) -> bool:
        """Whether the model may not see its values: the read holds secrets, or was not made for this agent."""
        return (
            self.source is None or not self.source.was_seen or any(map(handles_secrets, (self.read, self.source.call)))
        )


@dataclass(frozen=True)
class Verdict:
    #: What refuses the write.
    against: list[Finding] = field(default_factory=list)
    #: What the agent is told of, if the write goes ahead.
    noted: list[Finding] = field(default_factory=list)
    #: What was excused in silence.
    passed_over: list[Finding] = field(default_factory=list)
    #: What moves by itself or has been seen since, and so can be taken into the belief.
    settled: list[Finding] = field(default_factory=list)
    #: The reads for which a rule's condition could not be evaluated, each with the cause.
    undecided: list[tuple[ParsedCall, str]] = field(default_factory=list)
    #: Whether comparing only fields would have let the write through.
    is_spared_by_fields: bool = False

    def __add__(self, other: Verdict) -> Verdict:
        return Verdict(
            self.against + other.against,
            self.noted + other.noted,
            self.passed_over + other.passed_over,
            self.settled + other.settled,
            self.undecided + other.undecided,
        )


def judge(context: WriteContext) -> Verdict:
    """The verdict on the reads that were chosen without a rule."""
    found: dict[Outcome | None, list[Finding]] = {outcome: [] for outcome in (None, *Outcome)}
    for comparison in context.comparisons:
        for case in ReadCases(context, comparison).cases:
            if len(found[None]) < _MOST_AGAINST:
                found[excuse_for(case)].append(_finding(case))
    return Verdict(found[None], found[Outcome.NOTE], found[Outcome.SILENCE], found[Outcome.SETTLED])


def judge_declared(write: Operation, dependency: Dependency[S], source: S, believed: Any, now: Any) -> Verdict:
    """The verdict on one dependency that a rule declares. Any change refuses, unless the rule says otherwise."""
    rule, old, new = dependency.rule, dependency.view(believed), dependency.view(now)
    read = dependency.read or source.call
    if old is None or new is None:
        return Verdict([Finding(source, read, Difference((), old, new), old, new, True)] if old != new else [])
    found = [difference for difference in differences(old, new) if _counts(difference, rule, read, old)]
    findings = [Finding(source, read, difference, old, new) for difference in found]
    try:
        if found and "as_long_as" in rule and conditions.hold(rule["as_long_as"], new, write.call.arguments):
            return Verdict(noted=findings)
    except conditions.Undecidable as cause:
        return Verdict(undecided=[(read, str(cause))])
    if not found or "compare" not in rule:
        return Verdict(findings)
    comparison = Comparison(write, source, old, new)
    comparison.differences = found
    verdict = judge(WriteContext(Addresses(write, []), [comparison], by_fields=rule["compare"] == "fields"))
    against, noted = ([finding._replace(read=read) for finding in part] for part in (verdict.against, verdict.noted))
    return Verdict(against, noted)


def _counts(difference: Difference, rule: Json, read: ParsedCall, thing: object) -> bool:
    """Whether a rule's `only` and `ignore` leave a difference in."""
    within = steps(rule.get("item", ""))
    # To a rule, a reply of plain text is the one part `(text)`, however it is decoded.
    paths = [difference.path, (TEXT,)] if isinstance(thing, dict) and RAW in thing else [difference.path]
    ignored = [*rule.get("ignore", ()), *read.rule.get("ignore", ())]
    is_wanted = "only" not in rule or any(covers(rule["only"], path, within) for path in paths)
    return is_wanted and not any(covers(ignored, path, within) for path in paths)


def _finding(case: Case) -> Finding:
    is_the_thing = case.difference.is_a_whole_row and (not case.difference.new_at or case.is_the_subject)
    comparison = case.comparison
    return Finding(comparison.source, case.read, case.difference, comparison.old, comparison.new, is_the_thing)
