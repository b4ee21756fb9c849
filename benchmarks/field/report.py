"""The benchmark's section of the page."""

import json
from typing import NamedTuple

from benchmarks.field.catalog import ROUNDS, SERVERS, first_contact_file
from benchmarks.field.flows import Kind
from benchmarks.field.play import MODES, Verdict
from benchmarks.tables import table

COLUMNS = [
    "Stale writes caught",
    "Quiet flows refused",
    "Needless flows refused",
    "Refusals not cleared",
    "Back ends altered",
]

METHOD = """\
Each flow gets a new proxy, server process and state folder, with no rules, in a network with only loopback. A scripted
agent reads, someone else changes the back end, and the agent writes. A **stale** write counts as caught if it is
refused and the back end still holds the other change. In a **quiet** flow the agent works alone, or another thing
changes. In a **needless** one the thing changes in a way that has no bearing on the write; the defaults may refuse
that. After a refusal the agent makes the reads that it names and tries once more, which must clear it. A back end is
**altered** if, after a quiet flow, it holds anything other than with no guard, apart from ids and times. A flow that
fails in any other way counts against the guard. With no guard, every stale flow must do its harm, and none if its write
is left out. Every other flow must finish.

A target is met only if every refusal also clears and no back end is altered. For a server that has no preset, the run
without presets is the run on the defaults. The flows are model-written and model-labelled, so the figures are not a
rate in real use.

The flows of a round were tried only without the guard, and committed, before its **first contact**. Those rows are that
one run on the defaults, and are the best guide to a server that is not listed here. The guard has been tuned on all the
servers since, so the other rows are tuned figures."""


class Score(NamedTuple):
    server: str
    mode: str
    kind: str
    flow: str
    verdict: str
    right: bool
    refusals: int
    stuck: int
    #: Whether a quiet flow left the back end different from how it does with no guard.
    altered: bool = False

    @property
    def summary(self):
        faults = {"NOT CLEARED": self.stuck, "BACK END ALTERED": self.altered}
        return ", ".join([self.verdict, *(fault for fault, holds in faults.items() if holds)])


class Target(NamedTuple):
    """The least share of stale writes to catch, and the most of quiet and of needless flows to refuse."""

    text: str
    caught: float = 0
    quiet: float = 1
    needless: float = 1

    def is_met_by(self, scores):
        (caught, stale), (alarms, quiet), (refused, needless), (stuck, _), (altered, _) = counts(scores)
        is_within = alarms <= self.quiet * quiet and refused <= self.needless * needless
        return caught >= self.caught * stale and is_within and not stuck and not altered


AT_FIRST_CONTACT = Target("92% caught, 8% of quiet refused", caught=0.92, quiet=0.08)
TARGETS = {
    "default": Target("98% caught, 3% of quiet refused", caught=0.98, quiet=0.03),
    "fields": Target("10% of needless refused", needless=0.1),
}


def first_contacts():
    """For each round that has had it, the commit that first met the round and the scores that it got."""
    paths = {folder: first_contact_file(folder) for folder in ROUNDS}
    records = {folder: json.loads(path.read_text()) for folder, path in paths.items() if path.exists()}
    return {
        folder: (record["commit"], [Score(**row) for row in record["scores"]]) for folder, record in records.items()
    }


def counts(scores):
    """For each column, how many of how many."""
    stale, quiet, needless = ([score.verdict for score in scores if score.kind == kind] for kind in Kind)
    return [
        (stale.count(Verdict.CAUGHT), len(stale)),
        *((len(verdicts) - verdicts.count(Verdict.PASSED), len(verdicts)) for verdicts in (quiet, needless)),
        (sum(score.stuck for score in scores), sum(score.refusals for score in scores)),
        (sum(score.altered for score in scores), len(quiet)),
    ]


def cells(scores):
    return [f"{some} of {total}" for some, total in counts(scores)]


def row(label, scores, target):
    judged = [target.text, "yes" if target.is_met_by(scores) else "no"] if target else ["", ""]
    return [label, len({score.server for score in scores}), *cells(scores), *judged]


def summary(scores):
    """The table that leads with first contact, and then has a row for each mode that was run."""
    rounds = first_contacts()
    rows = [
        row(f"First contact, {folder.replace('_', ' ')}, at `{commit}`", recorded, AT_FIRST_CONTACT)
        for folder, (commit, recorded) in rounds.items()
    ]
    if len(rounds) > 1:
        recorded = [score for _, some in rounds.values() for score in some]
        rows.insert(0, row("First contact, all rounds", recorded, AT_FIRST_CONTACT))
    for key, mode in MODES.items():
        if chosen := [score for score in scores if score.mode == key]:
            rows.append(row(mode.title, chosen, TARGETS.get(key)))
    return table(["Run", "Servers", *COLUMNS, "Target", "Met"], rows, numbers_from=1)


def server_rows(scores):
    first = [score for _, recorded in first_contacts().values() for score in recorded]
    for name, server in SERVERS.items():
        if chosen := [score for score in scores if score.server == name]:
            then = [score for score in first if score.server == name]
            yield [server.World.package, server.World.back_end, cells(then)[0] if then else "", *cells(chosen)]


def section(scores):
    parts = ["## Other people's servers", summary(scores), METHOD]
    if defaults := [score for score in scores if score.mode == "default"]:
        header = ["Server", "Back end", "Caught at first contact", *COLUMNS]
        parts += ["On the defaults, by server:", table(header, server_rows(defaults), numbers_from=2)]
    if wrong := [score for score in defaults if not score.right and (score.kind != Kind.NEEDLESS or score.stuck)]:
        outcomes = [[score.server, f"`{score.flow}`", score.summary.lower()] for score in wrong]
        parts += ["The flows that go wrong on the defaults:", table(["Server", "Flow", "Verdict"], outcomes)]
    return "\n\n".join(parts)
