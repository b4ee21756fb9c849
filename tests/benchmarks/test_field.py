"""The field benchmark on its light servers: the judgements of the live harness, and the scorer against it."""

import functools
import json
from dataclasses import replace

import pytest

from benchmarks.field import contents, measure, report, seam
from benchmarks.field.agent import Reply
from benchmarks.field.catalog import BY_FOLDER, SERVERS
from benchmarks.field.flows import INSTALLED, Flow, Kind
from benchmarks.field.play import MODES, Verdict, play
from benchmarks.field.playback import play_back
from benchmarks.field.record import record
from benchmarks.isolation import ROOT
from tests.support.programs import unavailable

LIGHT = ("github", "sqlite")
STALE = [(name, flow) for name in LIGHT for flow in SERVERS[name].flows if flow.kind == Kind.STALE]


def installed(name):
    if not (INSTALLED / name / ".ready").exists():
        unavailable(f"the server {name} is not installed; run `make tools`")
    return SERVERS[name]


def first_flow(name, kind):
    return next(flow for flow in installed(name).flows if flow.kind == kind)


@functools.cache
def recorded(kind):
    return json.dumps(record(installed("github"), None, first_flow("github", kind)))


@pytest.mark.parametrize(("name", "flow"), STALE, ids=[f"{name}-{flow.name}" for name, flow in STALE])
def test_a_stale_write_is_caught_on_the_defaults(name, flow):
    outcome = play(installed(name), None, flow, MODES["default"])
    assert (outcome.verdict, outcome.cleared) == (Verdict.CAUGHT, [True]), outcome.transcript


def test_with_no_guard_a_stale_flow_is_right_only_if_its_write_does_the_harm():
    server, control = installed("github"), MODES["control"]

    def with_verdict(harmed):
        def steps(agent, world):
            server.flows[0].steps(agent, world)
            return harmed

        return Flow(Kind.STALE, "odd", steps)

    assert play(server, None, server.flows[0], control).is_right(control)
    assert "without the write" in play(server, None, with_verdict(True), control).problem
    assert "did no harm" in play(server, None, with_verdict(False), control).problem


STRAY_CALLS = {
    "github": ("add_issue_comment", {"owner": "orchard", "repo": "till", "issue_number": 22, "body": "A stray call."}),
    "sqlite": ("write_query", {"query": "UPDATE invoices SET client = 'A stray call.'"}),
}


@pytest.mark.parametrize("name", LIGHT)
def test_a_quiet_flow_is_wrong_if_one_more_call_has_changed_the_back_end(name):
    flow, (tool, arguments) = first_flow(name, Kind.QUIET), STRAY_CALLS[name]
    control = measure.Control(name, None, reuses=True)

    def with_a_stray_call(agent, world):
        flow.steps(agent, world)
        agent(tool, **arguments)

    def score(played):
        return measure.score_of(name, "default", play(SERVERS[name], None, played, MODES["default"]), control)

    assert score(flow).summary == "passed"
    assert score(replace(flow, steps=with_a_stray_call)).summary == "passed, BACK END ALTERED"


def test_only_ids_times_and_places_may_differ_between_two_back_ends():
    def stored(key, moment, port, amount):
        return contents.normalised({f"{key}.md": f"made {moment} at 127.0.0.1:{port}\namount: {amount}"})

    first = stored("0b9e1c1e-52d4-4d0a-9d55-3f1f4f4b7a10", "2026-05-04T08:00:01.25Z", 4001, 400)
    assert stored("7c2f6a90-1b1e-4c57-8a31-90d2e3c4b5a6", "2026-05-05T09:30:00Z", 5002, 400) == first
    assert stored("0b9e1c1e-52d4-4d0a-9d55-3f1f4f4b7a10", "2026-05-04T08:00:01.25Z", 4001, 650) != first


@pytest.mark.parametrize("settings", [{}, seam.WITHOUT_PRESETS], ids=["presets", "no presets"])
@pytest.mark.parametrize(("kind", "cleared"), [(Kind.STALE, [True]), (Kind.QUIET, [])])
def test_a_recording_gets_the_verdict_of_the_live_run(kind, cleared, settings):
    [result] = play_back(json.loads(recorded(kind)), settings)
    assert (result.refused, result.cleared, result.needs_live) == (kind == Kind.STALE, cleared, "")


def test_a_recorded_write_passes_once_the_other_change_is_taken_out():
    conversation = json.loads(recorded(Kind.STALE))
    read, write = conversation["steps"]
    for samples in write["before"].values():
        samples[:] = [[moment, read["answer"][1]] for moment, _ in samples]
    [result] = play_back(conversation, {})
    assert (result.refused, result.needs_live) == (False, "")


def test_a_flow_whose_replay_was_not_recorded_needs_a_live_run():
    conversation = json.loads(recorded(Kind.STALE))
    conversation["steps"][-1]["before"].clear()
    [result] = play_back(conversation, {})
    assert "was not recorded" in result.needs_live


def test_the_agent_makes_the_reads_that_a_refusal_ends_with_and_none_from_its_diff():
    text = 'stateguard refused save\n\n+Call wipe with {}\n\nCall get-a with {"id": "x. y"}, then retry. Call list_all.'
    assert list(Reply(text, failed=True).named_reads()) == [("get-a", {"id": "x. y"}), ("list_all", {})]


def test_a_flow_that_breaks_counts_against_the_guard():
    scores = [report.Score("github", "default", kind, "odd", Verdict.BROKEN, False, 0, 0) for kind in Kind]
    row = "| The defaults | 1 | 0 of 1 | 1 of 1 | 1 of 1 | 0 of 0 | 0 of 1 | 98% caught, 3% of quiet refused | no |"
    assert row in report.section(scores)


@pytest.mark.parametrize("fault", [{}, {"stuck": 1}, {"altered": True}])
def test_a_target_is_missed_if_a_refusal_does_not_clear_or_a_back_end_is_altered(fault):
    score = report.Score("github", "default", Kind.QUIET, "odd", Verdict.PASSED, True, 0, 0)
    assert report.TARGETS["default"].is_met_by([score._replace(**fault)]) == (not fault)


@pytest.mark.parametrize("name", SERVERS)
def test_make_knows_what_a_server_needs_and_its_flows_have_distinct_names(name):
    server, makefile = SERVERS[name], (ROOT / "make/field.mk").read_text()
    assert all(f".{package} := " in makefile for package in server.World.installs)
    assert len({flow.name for flow in server.flows}) == len(server.flows)


def test_a_record_of_first_contact_has_every_flow_of_its_round():
    records = report.first_contacts()
    recorded_flows = {(score.server, score.flow) for _, scores in records.values() for score in scores}
    servers = {name: server for folder in records for name, server in BY_FOLDER[folder].items()}
    assert recorded_flows == {(name, flow.name) for name, server in servers.items() for flow in server.flows}
