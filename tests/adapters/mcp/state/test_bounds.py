"""Failing replays, limits, and what is kept where."""

import json
import threading
import time
from pathlib import Path

import pytest

from stateguard import Misuse, Unverifiable
from stateguard.tools import Rules, ToolGuard
from stateguard_adapters.records.memory import belief, remembered
from stateguard_adapters.records.writing import replay
from tests.support.programs import ROOT
from tests.support.toy_server import Agent, named, record_server


def failing(server, message):
    def read_record(id):
        raise RuntimeError(message)

    server.functions["read_record"] = read_record


@pytest.mark.parametrize("message", ["the disk is on fire", "503 Service Unavailable", "host not found, try again"])
def test_a_replay_that_fails_refuses_the_write_and_says_why(message):
    agent = Agent(server := record_server())
    agent.call("read_record", id="a")
    failing(server, message)
    for _ in range(2):
        assert f"because repeating read_record failed with: {message}" in agent.refusal("write_record", id="a", value=2)
    assert "write_record" not in server.calls


@pytest.mark.parametrize(("message", "cleared"), [("Error executing tool", True), ("rate limit exceeded", False)])
def test_seeing_a_read_fail_clears_the_refusal_unless_the_failure_is_a_passing_one(message, cleared):
    agent = Agent(server := record_server())
    agent.call("read_record", id="a")
    failing(server, message)
    agent.call("read_record", id="a")
    assert (agent.refusal("write_record", id="a", value=2) is None) == cleared


def test_a_record_may_be_named_like_a_failure():
    agent = Agent(server := record_server())
    server.records["timeout"] = {"value": 1}
    agent.call("read_record", id="timeout")
    del server.records["timeout"]
    assert "removed" in agent.refusal("write_record", id="timeout", value=2)
    agent.call("read_record", id="timeout")
    assert not agent.refusal("write_record", id="timeout", value=2)


def bulk_server(count, show=lambda id, record: record):
    server = record_server(show)
    server.records.update({f"r{number}": {"value": 0} for number in range(count)})

    @server.write
    def delete_records(ids):
        pass

    agent, ids = Agent(server), [f"r{number}" for number in range(count)]
    return agent, ids


def test_quick_replays_take_no_thread(monkeypatch):
    monkeypatch.setattr(replay, "_QUICK_SECONDS", 60)
    threads = []
    agent, ids = bulk_server(4, lambda id, record: threads.append(threading.current_thread()) or record)
    for id in ids:
        agent.call("read_record", id=id)
    assert not agent.refusal("delete_records", ids=ids)
    assert len(threads) >= 8 and set(threads) == {threading.current_thread()}


def test_other_replays_run_at_the_same_time(monkeypatch):
    monkeypatch.setattr(replay, "_QUICK_SECONDS", 0)

    def meet_the_others(id, record):
        for barrier in meeting:
            barrier.wait(30)
        return record

    meeting = []
    agent, ids = bulk_server(4, meet_the_others)
    for id in ids:
        agent.call("read_record", id=id)
    meeting.append(threading.Barrier(4))
    assert not agent.refusal("delete_records", ids=ids)


def test_a_call_that_needs_too_many_replays_is_refused_without_any():
    agent, ids = bulk_server(65)
    for id in ids:
        agent.call("read_record", id=id)
    agent.server.calls.clear()
    assert "act on fewer in each call" in agent.refusal("delete_records", ids=ids)
    assert not agent.server.calls
    assert not agent.refusal("delete_records", ids=ids[1:])


@pytest.mark.parametrize("first", [("read_record", {"id": "a"}), ("list_records", {})])
def test_eviction_never_turns_a_stale_write_into_a_silent_pass(first, monkeypatch):
    monkeypatch.setattr(remembered, "MOST_CALLS", 20)
    agent = Agent(server := record_server())
    agent.call(first[0], **first[1])
    for number in range(300):
        agent.call("read_record", id=f"other {number}")
    assert len(agent.guard.referee.store.keys("reads/chat")) < 100
    server.records["a"]["value"] = "theirs"
    agent.restart()
    assert not agent.refusal("write_record", id="never read", value=1)
    for _ in range(2):
        refusal = agent.refusal("write_record", id="a", value="mine")
        assert "no record left" in refusal and f"Call {first[0]}" in refusal
        agent.call("read_record", id="b")
    agent.call(first[0], **first[1])
    assert not agent.refusal("write_record", id="a", value="mine")


def test_a_thousand_pages_cause_no_refusal_of_what_none_of_them_showed():
    server = record_server()
    server.read(named("list_records", lambda page: [{"id": f"r{page}-{row}"} for row in range(100)]))
    agent = Agent(server)
    for page in range(1000):
        agent.call("list_records", page=page)
    assert not any(agent.refusal("delete_record", record_id=f"unseen-{number}") for number in range(20))
    assert 'Call list_records with {"page": 3}' in agent.refusal("delete_record", record_id="r3-7")


def test_a_clock_that_is_set_back_leaves_no_refusal_that_a_read_cannot_clear(monkeypatch):
    agent, start = Agent(server := record_server()), time.time
    agent.call("read_record", id="a")
    assert not agent.refusal("write_record", id="a", value="mine")
    monkeypatch.setattr(time, "time", lambda: start() - 3600)
    for theirs in ("theirs", "theirs again"):
        server.records["a"]["value"] = theirs
        assert agent.refusal("write_record", id="a", value="mine")
        agent.call("read_record", id="a")
        assert not agent.refusal("write_record", id="a", value="mine")


def test_being_told_once_does_not_let_a_later_eviction_pass(monkeypatch):
    monkeypatch.setattr(remembered, "MOST_CALLS", 5)
    agent = Agent(record_server())
    agent.call("read_record", id="a")
    for _ in range(2):
        for number in range(150):
            agent.call("read_record", id=number)
        assert agent.refusal("write_record", id="a", value=1)
        agent.call("read_record", id="a")
        assert not agent.refusal("write_record", id="a", value=1)


@pytest.mark.parametrize("idle", [False, True])
def test_an_old_read_is_missed_and_a_scope_in_daily_use_raises_no_other_alarm(monkeypatch, idle):
    agent, start = Agent(record_server()), time.time
    agent.call("read_record", id="a")
    for day in [20] if idle else range(1, 21):
        monkeypatch.setattr(time, "time", lambda day=day: start() + day * 86400)
        agent.call("read_record", id="b")
    assert "no record left" in agent.refusal("write_record", id="a", value=1)
    assert bool(agent.refusal("write_record", id="never read", value=1)) == idle


def test_a_bulk_write_of_things_that_were_never_read_goes_through():
    agent, ids = bulk_server(2000)
    assert not agent.refusal("delete_records", ids=ids)


def test_repeating_one_read_evicts_no_other(monkeypatch):
    monkeypatch.setattr(remembered, "MOST_CALLS", 5)
    agent = Agent(server := record_server())
    agent.call("read_record", id="a")
    for _ in range(300):
        agent.call("read_record", id="b")
    server.records["a"]["value"] = "theirs"
    assert "+theirs" in agent.refusal("write_record", id="a", value="mine")


def test_a_small_ledger_loses_no_change():
    agent, ids = bulk_server(40)
    agent = Agent(server := agent.server, "ledger_size = 4")
    agent.call("list_records")
    for id in ids:
        assert not agent.refusal("write_record", id=id, value="mine")
    server.records["r0"]["value"] = "theirs"
    assert agent.refusal("write_record", id="r0", value="mine")
    agent.call("list_records")
    assert not agent.refusal("write_record", id="r0", value="mine")


def test_a_large_reply_stays_out_of_the_store_and_its_loss_is_noticed(monkeypatch):
    agent = Agent(server := record_server())
    server.records["b"]["value"] = "x" * (2 << 20)
    agent.call("list_records")
    store = agent.guard.referee.store
    assert sum(len(store.get("reads/chat", key)) for key in store.keys("reads/chat")) < 1000
    server.records["a"]["value"] = "theirs"
    assert "+theirs" in agent.refusal("write_record", id="a", value="mine")
    for row in store.keys("reads/chat"):
        belief.held_replies.pop(row)
    agent.restart()
    assert "no record left" in agent.refusal("write_record", id="a", value="mine")


def test_a_read_that_the_store_missed_is_owned_up_to(monkeypatch):
    agent = Agent(record_server())

    def down(*_):
        raise Unverifiable("the store is down", code="store_unavailable")

    with monkeypatch.context() as patch:
        patch.setattr(agent.guard.referee.store, "put", down)
        agent.call("read_record", id="a")
        assert "the store is down" in agent.refusal("write_record", id="a", value=2)
    assert "no record left" in agent.refusal("write_record", id="a", value=2)


def test_a_read_that_the_store_missed_is_known_to_a_guard_that_starts_later(monkeypatch, tmp_path):
    def down(*_):
        raise Unverifiable("the store is down", code="store_unavailable")

    first = Agent(server := record_server(), store=tmp_path / "state.db")
    monkeypatch.setattr(first.guard.referee.store, "put", down)
    first.call("read_record", id="a")
    assert "no record left" in Agent(server, store=tmp_path / "state.db").refusal("write_record", id="a", value=2)


def test_any_process_on_the_store_can_take_the_write(store_url):
    server = record_server()
    one, other = (Agent(server, store=store_url) for _ in range(2))
    if store_url.startswith("memory"):
        other = Agent(server, guard=one.guard)
    one.call("list_records")
    assert not other.refusal("write_record", id="a", value=5)
    assert not one.refusal("write_record", id="a", value=6)
    server.records["a"]["value"] = 7
    assert "-6\n+7" in other.refusal("write_record", id="a", value=8)
    one.guard.close(), other.guard.close()


def test_the_lock_is_on_the_record_whichever_read_and_tool_lead_to_it():
    server, guard = record_server(), ToolGuard(Rules.parse("lock_timeout = 0.05"), store="memory:")
    one, other = (Agent(server, guard=guard, scope=scope) for scope in ("one", "other"))
    one.call("read_record", id="a")
    other.call("list_records")
    send, finish = one.begin("tools/call", {"name": "write_record", "arguments": {"id": "a", "value": 1}})
    assert "still locked" in other.refusal("delete_record", record_id="a")
    assert not other.refusal("delete_record", record_id="b")
    finish(send())


@pytest.mark.parametrize("keep", [True, False])
def test_the_audit_log_holds_no_values_and_the_store_no_content_if_so_asked(tmp_path, keep):
    server = record_server()
    server.records["secret-id"] = {"value": "secret text", "owners": {"secret@example.com": 1}}
    agent = Agent(server, f"keep_content = {str(keep).lower()}", store=tmp_path / "state.db")
    agent.call("list_records")
    agent.call("read_record", id="secret-id")
    server.records["secret-id"] = {"value": "secret text 2", "owners": {"secret@example.com": 2}}
    assert agent.refusal("write_record", id="secret-id", value="secret text 3")
    assert agent.logged("refusal") and "secret" not in json.dumps(agent.events)
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("state.db*") if path.is_file())
    assert (b"secret text" in stored) == (b"secret@" in stored) == keep
    agent.guard.close()


def load_fixture(agent, **changes):
    rows = json.loads(Path(ROOT, "tests/fixtures/formats/remembered-reads-v1.json").read_text())
    rows = {key: json.dumps({**row, **changes}).encode() for key, row in rows.items()}
    agent.guard.referee.store.put("reads/chat", rows, 60)


def test_remembered_reads_of_format_1_are_understood():
    agent = Agent(server := record_server())
    load_fixture(agent)
    assert not agent.refusal("write_record", id="b", value=2)
    server.records.update(a={"value": 5}, b={"value": 5}, gone={"value": 5})
    assert all(agent.refusal("write_record", id=id, value=0) for id in ("a", "b", "gone"))


def test_a_newer_format_is_refused_and_a_damaged_row_is_noticed():
    load_fixture(agent := Agent(record_server()), version=2)
    with pytest.raises(Misuse, match="format version 2"):
        agent.call("write_record", id="a", value=0)
    load_fixture(agent, arguments=None)
    assert "no record left" in agent.refusal("write_record", id="a", value=0)
