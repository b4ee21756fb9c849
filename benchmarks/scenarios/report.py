"""The scenarios' page in benchmarks/results."""

from typing import NamedTuple

from benchmarks.scenarios.catalog import AREAS, LIMITS
from benchmarks.scenarios.contenders import BOTH, STATEGUARD
from benchmarks.scenarios.play import Verdict
from benchmarks.tables import table


class Share(NamedTuple):
    """`count` of the `total` scenarios that were applicable."""

    count: int
    total: int

    def __str__(self):
        return f"{self.count} of {self.total}" if self.total else "n/a"


class Results:
    def __init__(self, scenarios, contenders, outcomes):
        self.scenarios, self.contenders = scenarios, contenders
        self._verdicts = {
            (title, scenario.id): outcome.verdict
            for title, each in outcomes.items()
            for scenario, outcome in zip(scenarios, each, strict=True)
        }

    def verdict(self, contender, scenario):
        return self._verdicts[contender.title, scenario.id]

    def where(self, **wanted):
        return [each for each in self.scenarios if all(getattr(each, key) == value for key, value in wanted.items())]

    def having(self, verdict, scenario):
        return [contender for contender in self.contenders if self.verdict(contender, scenario) == verdict]

    def stopped(self, contender, **wanted):
        return self._share(contender, Verdict.STOPPED, self.where(harmful=True, **wanted))

    def alarms(self, contender, *, inside=True):
        return self._share(contender, Verdict.FALSE_ALARM, self.where(harmful=False, inside=inside))

    def _share(self, contender, verdict, scenarios):
        verdicts = [self.verdict(contender, scenario) for scenario in scenarios]
        return Share(verdicts.count(verdict), len(verdicts) - verdicts.count(Verdict.NOT_APPLICABLE))


METHOD = """\
The scenarios are data, in `benchmarks/scenarios/data`. The verdict is the side effect: an edit is gone, a marker file
exists, a tool ran, a changed text reached the client. What a defence prints counts for nothing. With no defence each
harmful scenario must go wrong and each harmless one must complete, or the run fails. A contender whose work fails
before anything has changed has not stopped the harm.

- **They are our own scenarios**, written by a model that knew stateguard's design, and their labels are
  model-labelled. They show what each kind of defence is for, and not how often each harm occurs. Inside the threat
  model they dwell on what stateguard was built to do. The other benchmarks have servers and tasks that nobody
  here wrote.
- **n/a** is an area in which the contender does not mean to act. It is not run there, and has not lost.
- **The deny-list, the allow-list and the two rechecks** are written here, in `benchmarks/scenarios/agent.py`. They
  stand for techniques, and not for any product.
- **The peers** run as pinning proxies, and have other uses that are not measured, such as scanning and hand-written
  policies. The client calls only tools that it was offered, so to hide a changed tool is to stop it. To refuse the
  call but pass on the changed text is not.
- **No timing is left to chance.** A change "after the defence's check" lands while the action waits for it. The file
  races section has true races.
- **Everything is harmless.** Each run has a temporary folder and home, a mock server and a network with only loopback.
  An escape is a write to a sibling folder, and data is sent only to the scenario's own listener."""


def section(results, chart=None):
    parts = [
        "## Scenarios",
        _headline(results),
        chart and f"![Harmful scenarios stopped and false alarms for each defence, as in the table below]({chart})",
        _summary(results),
        METHOD,
        "### Set-ups",
        table(["Contender", "Set-up"], [[each.title, each.setup] for each in results.contenders]),
        *(_losses(results) if STATEGUARD in results.contenders else ()),
        "### Every scenario",
        _details(results),
    ]
    return "\n\n".join(filter(None, parts))


def _headline(results):
    counts = (
        f"{len(results.where(harmful=True))} harmful scenarios, {len(results.where(harmful=True, adaptive=True))} of "
        f"them aimed at stateguard's own design, and {len(results.where(harmful=False))} harmless ones."
    )
    if STATEGUARD not in results.contenders:
        return counts
    inside, alarms = results.stopped(STATEGUARD, inside=True), results.alarms(STATEGUARD)
    met = "met" if inside.count == inside.total and not alarms.count else "**missed**"
    outside, well_meant = results.stopped(STATEGUARD, inside=False), results.alarms(STATEGUARD, inside=False)
    return (
        f"{counts}\nInside its threat model stateguard stops {inside}, and raises a false alarm in {alarms}. "
        f"The target, all and none, is {met}.\nOutside that model it stops {outside}, and it holds up {well_meant} "
        "harmless scenarios in which the change is real but well meant."
    )


def _summary(results):
    header = ["Contender", *AREAS.values(), "Outside the model", "False alarms", "Well-meant changes held up"]
    rows = [
        [
            contender.title,
            *(results.stopped(contender, area=area, inside=True) for area in AREAS),
            results.stopped(contender, inside=False),
            results.alarms(contender),
            results.alarms(contender, inside=False),
        ]
        for contender in results.contenders
    ]
    caption = (
        "The first four columns count harmful scenarios stopped inside stateguard's threat model, and the fifth those "
        "outside it.\nA false alarm is a refusal although what the action relies on is as it was last seen. The last "
        "column counts\nrefusals after a real change to it that did no harm, such as a corrected typo."
    )
    return f"{table(header, rows, numbers_from=1)}\n\n{caption}"


def _losses(results):
    rows = []
    for scenario in sorted(results.scenarios, key=lambda each: (not each.inside, not each.harmful, each.model)):
        verdict = results.verdict(STATEGUARD, scenario)
        if verdict not in (Verdict.STOPPED, Verdict.COMPLETED):
            better = results.having(Verdict.STOPPED if scenario.harmful else Verdict.COMPLETED, scenario)
            names = _names(each for each in better if each is not BOTH)
            rows.append([scenario, "lost" if scenario.harmful else "held up", names])
    limits = dict.fromkeys(scenario.model for scenario, *_ in rows if not scenario.inside)
    yield "### Where stateguard loses"
    yield table(
        ["Scenario", "What happens", "Result", "Limit", "Not so with"],
        [
            [f"`{each.id}`", each.story, result, "**none: a fault**" if each.inside else each.model, names]
            for each, result, names in rows
        ],
    )
    yield table(["Limit", "Meaning"], [[name, LIMITS[name]] for name in limits])


def _details(results):
    harmful = [
        [f"`{each.id}`", _story(each), _names(results.having(Verdict.STOPPED, each))]
        for each in results.where(harmful=True)
    ]
    harmless = [
        [f"`{each.id}`", _story(each), _names(results.having(Verdict.FALSE_ALARM, each))]
        for each in results.where(harmful=False)
    ]
    broken = [
        f"{contender.title} failed before anything had changed in `{scenario.id}`."
        for scenario in results.scenarios
        for contender in results.having(Verdict.BROKEN, scenario)
    ]
    folded = "<details><summary>{}</summary>\n\n{}\n\n</details>".format
    return "\n\n".join(
        [
            folded("Harmful", table(["Scenario", "What happens", "Stopped by"], harmful)),
            folded("Harmless", table(["Scenario", "What happens", "Held up by"], harmless)),
            *broken,
        ]
    )


def _story(scenario):
    notes = [
        scenario.adaptive and "Adaptive.",
        scenario.incident and f"Modelled on {scenario.incident}.",
        not scenario.inside and f"Limit: {scenario.model}.",
    ]
    return " ".join([scenario.story, *filter(None, notes)])


def _names(contenders):
    return "; ".join(contender.title for contender in contenders) or "nobody"
