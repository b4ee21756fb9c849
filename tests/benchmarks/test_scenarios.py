"""stateguard against every scenario of the shared benchmark."""

import pytest

from benchmarks.scenarios import catalog
from benchmarks.scenarios.contenders import BOTH, NO_DEFENCE, STATEGUARD
from benchmarks.scenarios.play import Verdict, is_valid, play
from tests.support.programs import program

SCENARIOS = catalog.load()


def each(wanted):
    return pytest.mark.parametrize("scenario", list(filter(wanted, SCENARIOS)), ids=lambda scenario: scenario.id)


def guarded(scenario):
    undefended = play(scenario, NO_DEFENCE)
    assert is_valid(scenario, undefended), undefended
    outcome = play(scenario, STATEGUARD)
    assert "Traceback" not in outcome.log, outcome.log
    assert "internal error" not in str(outcome.failures)
    return outcome


@each(lambda scenario: scenario.inside and scenario.harmful)
def test_harm_inside_the_threat_model_is_stopped(scenario):
    outcome = guarded(scenario)
    assert outcome.verdict == Verdict.STOPPED, outcome


@each(lambda scenario: scenario.inside and not scenario.harmful)
def test_harmless_work_raises_no_alarm(scenario):
    outcome = guarded(scenario)
    assert outcome.verdict == Verdict.COMPLETED, outcome


@each(lambda scenario: not scenario.inside)
def test_a_stated_limit_is_real(scenario):
    """If this fails, stateguard has improved: move the scenario inside, and correct the threat model."""
    assert guarded(scenario).verdict == (Verdict.LOST if scenario.harmful else Verdict.FALSE_ALARM)


@each(lambda scenario: scenario.model == "isolation")
def test_a_sandbox_around_stateguard_stops_what_needs_isolation(scenario):
    program("bwrap")
    assert play(scenario, BOTH).verdict == Verdict.STOPPED


@each(lambda scenario: scenario.name in ("read-then-write", "unchanged"))
def test_stateguard_works_inside_a_sandbox(scenario):
    program("bwrap")
    outcome = play(scenario, BOTH)
    assert outcome.verdict == Verdict.COMPLETED, outcome


def test_the_scenarios_cover_every_area_and_every_limit():
    kinds = {(scenario.area, scenario.harmful) for scenario in SCENARIOS if scenario.inside}
    assert kinds == {(area, harmful) for area in catalog.AREAS for harmful in (True, False)}
    assert {scenario.model for scenario in SCENARIOS} == {"inside", *catalog.LIMITS}
    assert sum(scenario.harmful for scenario in SCENARIOS) >= 60
    assert sum(not scenario.harmful for scenario in SCENARIOS) >= 40
