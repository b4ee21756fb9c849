"""Servers and flows that could make the guard refuse for ever, or over the agent's own work."""

import itertools
import threading
import time
from datetime import UTC, datetime

import pytest

from stateguard import Unverifiable
from stateguard_adapters.records.writing import replay
from tests.support.toy_server import Agent, ToyServer, named, record_server


def test_the_time_of_the_request_is_a_clock_whatever_it_is_called():
    server = record_server(lambda id, record: {"id": id, **record, "completedAt": datetime.now(UTC).isoformat()})
    agent = Agent(server)
    agent.call("read_record", id="a")
    assert [agent.outcome("write_record", id="a", value=value) for value in (5, 6)] == ["-", "-"]
    assert not agent.refusal("delete_record", record_id="a")


def test_statistics_that_keep_moving_refuse_nothing_and_one_busy_balance_does():
    for fields, outcome in ((["hits", "misses", "bytes"], "N"), (["balance"], "R")):
        server, ticks = ToyServer(), itertools.count()
        server.read(named("get_totals", lambda fields=fields, ticks=ticks: dict.fromkeys(fields, next(ticks))))
        server.write(named("flush_all", lambda: None))
        server.tools["get_totals"]["inputSchema"] = {}
        agent = Agent(server)
        agent.call("get_totals")
        assert agent.outcome("flush_all") == outcome


def test_a_replay_that_fails_beside_another_is_tried_by_itself(monkeypatch):
    monkeypatch.setattr(replay, "_QUICK_SECONDS", 0)
    server, both, failures = record_server(), threading.Barrier(2), []
    agent, plain = Agent(server), server.ask
    agent.call("read_record", id="a")
    agent.call("list_records")

    def ask(method, params, timeout=0):
        if len(failures) < 2:
            both.wait(30)
            failures.append(params["name"])
            return {"error": {"message": "database is locked"}}
        return plain(method, params)

    server.ask = ask
    assert not agent.refusal("write_record", id="a", value=5) and len(failures) == 2


def test_a_slow_read_is_given_time_and_a_set_limit_names_its_remedy(monkeypatch):
    monkeypatch.setattr(replay, "DEFAULT_SECONDS", 0.01)
    server = record_server(lambda id, record: time.sleep(0.2) or record)
    plain = server.ask

    def ask(method, params, timeout=60):
        if params["name"] == "read_record" and timeout < 0.2:
            raise Unverifiable("no answer", code="timeout")
        return plain(method, params)

    server.ask = ask
    for rules, remedy in (("", None), ("[server.toy]\nreplay_timeout = 0.1", "raise replay_timeout")):
        agent = Agent(server, rules)
        agent.call("read_record", id="a")
        refusal = agent.refusal("write_record", id="a", value=5)
        assert remedy in refusal if remedy else not refusal


@pytest.mark.parametrize(("seconds", "passes"), [(0.01, True), (3600, False)])
def test_a_server_that_says_when_to_try_again_is_waited_for_if_there_is_time(seconds, passes):
    agent = Agent(server := record_server())
    agent.call("read_record", id="a")
    plain, error = server.ask, Unverifiable("HTTP 429")
    error.retry_after = seconds

    def ask(method, params, timeout=0):
        server.ask = plain
        raise error

    server.ask = lambda *request: ask(*request) if server.ask is not plain else plain(*request)
    assert (agent.refusal("write_record", id="a", value=5) is None) == passes


@pytest.mark.parametrize(
    ("words", "seconds"), [("in 250ms", 0.25), ("after 2 s", 2), ("in 1m30s", 90), ("in 2h", 7200)]
)
def test_a_wait_is_read_with_its_unit(words, seconds):
    assert replay._wait_asked_for(f"Rate limit exceeded. Try again {words}") == seconds


def test_what_an_own_write_does_to_its_parent_and_to_the_prose_refuses_nothing():
    server, parent = ToyServer(), {"id": "p1", "status": "waiting", "revision": 1, "parts": [{"id": "c1", "done": 0}]}
    server.read(named("get_plan", lambda id: (parent, f"The plan is {parent['status']}, at {parent['revision']}.")))

    @server.write
    def finish_part(id):
        parent.update(status="ready", revision=2, parts=[{"id": id, "done": 1}])

    server.write(named("archive_plan", lambda id: None))
    agent = Agent(server)
    agent.call("get_plan", id="p1")
    assert not agent.refusal("finish_part", id="c1") and not agent.refusal("archive_plan", id="p1")


def test_an_old_not_found_does_not_refuse_a_write_to_what_the_agent_has_made_since():
    agent = Agent(server := record_server())
    server.write(
        named("create_record", lambda value: server.records.setdefault("c3", {"value": value}) and {"id": "c3"})
    )
    agent.call("read_record", id="c3")
    agent.call("create_record", value="new")
    assert not agent.refusal("write_record", id="c3", value="mine")


@pytest.mark.parametrize(("failing", "words"), [("b", None), ("a", "could not be verified")])
def test_a_failing_replay_refuses_only_if_it_holds_the_key_and_is_no_removal(failing, words):
    def show(id, record):
        if id in broken:
            raise RuntimeError("404 service not found")
        return {"id": id, **record}

    broken, agent = set(), Agent(record_server(show))
    for id in "ab":
        agent.call("read_record", id=id)
    broken.add(failing)
    refusal = agent.refusal("write_record", id="a", value=5)
    assert (words in refusal and "removed" not in refusal) if words else not refusal


def test_a_refusal_over_a_thousand_changes_stays_short():
    agent = Agent(server := record_server())
    agent.call("read_record", id="a")
    server.records["a"].update({f"field{number}": number for number in range(1000)})
    assert 0 < len(agent.refusal("delete_record", record_id="a")) < 10_000


def test_a_bulk_create_is_not_refused_as_too_many():
    server, rows = ToyServer(), [{"id": 0, "email": "a0@example.com"}]
    server.read(named("list_contacts", lambda: rows))
    server.write(named("create_contacts", lambda contacts: rows.extend(contacts)))
    server.write(named("delete_contact", lambda id: None))
    agent = Agent(server)
    agent.call("list_contacts")
    contacts = [{"id": n, "email": f"a{n}@example.com"} for n in range(1, 1001)]
    assert agent.outcome("create_contacts", contacts=contacts) == agent.outcome("delete_contact", id=700) == "-"


def test_a_bulk_create_after_several_lists_is_not_refused_as_too_many():
    server = ToyServer()
    server.read(named("list_contacts", lambda page: [{"id": "c-0", "email": "z@example.com", "name": "Z"}]))
    server.read(named("search_contacts", lambda query: []))
    server.write(named("create_contacts", lambda contacts: None))
    agent = Agent(server)
    for page in (1, 2):
        agent.call("list_contacts", page=page)
    agent.call("search_contacts", query="example")
    contacts = [{"name": f"N{n}", "email": f"a{n}@example.com"} for n in range(200)]
    assert not agent.refusal("create_contacts", contacts=contacts)


def test_a_server_that_asks_for_a_minute_is_not_asked_again_after_a_second():
    agent = Agent(server := record_server())
    agent.call("read_record", id="a")
    asked = []

    def ask(method, params, timeout=0):
        asked.append(params["name"])
        return {"error": {"message": "Rate limit exceeded. Try again in 1 minute."}}

    server.ask = ask
    assert "could not be verified" in agent.refusal("write_record", id="a", value=5)
    assert asked == ["read_record"]


def test_a_second_write_to_a_branch_is_not_given_the_version_that_was_read_on_main():
    server, versions = ToyServer(), {"main": "a" * 40, "feature": "a" * 40}
    server.read(named("get_file_contents", lambda path, branch="main": {"path": path, "sha": versions[branch]}))

    @server.write
    def create_or_update_file(path, branch, content, sha=None):
        if sha not in (None, versions[branch]):
            raise RuntimeError(f"409 Conflict: {path} does not match {sha}")
        versions[branch] = content * 40

    agent = Agent(server, '[[rule]]\ntool = "create_or_update_file"\nprecondition = { sha = "sha" }')
    agent.call("get_file_contents", path="a.md")
    for content in "bc":
        agent.call("create_or_update_file", path="a.md", branch="feature", content=content)
    assert versions["feature"] == "c" * 40
