import time
from pathlib import Path

import pytest

from stateguard.tools import Call, ledger
from stateguard_adapters.fs import File
from tests.support.file_agent import Agent
from tests.support.processes import python


def test_scopes_share_nothing(a):
    one, two = Agent(scope="1"), Agent(scope="2/é\0")
    assert [one("read"), two("read"), one("write", text="first")] == ["ok"] * 3
    assert [two("write", text="second"), two("write", "new", text="second")] == ["changed", "ok"]
    assert a.read_text() == "first"


def test_the_ledger_is_bounded_and_eviction_never_lets_a_stale_write_pass(a):
    agent = Agent("ledger_size = 10\n")
    agent("read")
    for number in range(40):
        assert agent("write", f"file{number}", text="x") == "ok"
    assert len(agent.guard.shown()) <= 11
    a.write_text("theirs")
    assert agent("write", text="mine") == "forgotten"
    assert [agent("read"), agent("write", text="mine")] == ["ok", "ok"]
    Path("unread").write_text("x")
    assert agent("write", "unread", text="y") == "unread"


def test_an_expired_entry_never_lets_a_stale_write_pass(agent, a, monkeypatch):
    a.write_text("theirs")
    later = time.time() + ledger.ENTRY_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: later)
    assert agent.guard.shown() == []
    assert [agent("write", text="mine"), agent("write", "new", text="mine")] == ["forgotten", "ok"]


def test_new_scopes_sweep_the_store_only_now_and_then(a, monkeypatch):
    agent, sweeps = Agent("keep_content = false\n"), []
    monkeypatch.setattr(agent.guard.referee.store, "trim", lambda *_: sweeps.append(1))
    for number in range(64):
        agent.guard.scope = str(number)
        agent("read")
    assert len(sweeps) == 1


def test_a_damaged_entry_refuses_until_the_next_read(agent):
    agent.guard.referee.store.put("ledger/default", {agent.guard.shown()[0]: b'{"version":1'}, 60)
    assert [agent("write", text="x"), agent("read"), agent("write", text="x")] == ["forgotten", "ok", "ok"]


def test_with_a_broken_store_reads_get_through_and_writes_do_not(a, tmp_path):
    (tmp_path / "state.db").write_text("not a database" * 100)
    agent = Agent(store=tmp_path / "state.db")
    assert [agent("read"), agent("write", text="x")] == ["ok", "store_unavailable"]


def test_a_read_that_could_not_be_recorded_does_not_make_the_next_write_blind(a, tmp_path):
    (tmp_path / "state.db").write_text("not a database" * 100)
    agent = Agent(store=tmp_path / "state.db")
    assert agent("read") == "ok"
    (tmp_path / "state.db").unlink()
    a.write_text("theirs")
    assert [agent("write", text="x"), agent("read"), agent("write", text="x")] == ["forgotten", "ok", "ok"]


def test_an_approval_that_the_store_missed_is_refused(a, tmp_path):
    (tmp_path / "state.db").write_text("not a database" * 100)
    agent = Agent(store=tmp_path / "state.db")
    agent.guard.bind(Call("run", {"path": "a"}, id="7"))
    (tmp_path / "state.db").unlink()
    a.write_text("swapped")
    assert [agent("run", id="7"), agent("run", id="8")] == ["store_unavailable", "ok"]


CONNECTION = """
    from stateguard import Value
    from stateguard.tools import Call, ToolGuard
    guard = ToolGuard()
    scope, release = guard.claim_scope("proxy/")
    guard.show(Value("v", int), scope=scope)
    print(scope)
    input()
"""


@pytest.mark.parametrize("predecessor", ["dead", "alive"])
def test_only_the_scope_of_a_dead_process_has_ended(a, predecessor):
    with python(CONNECTION) as first:
        scope = first.stdout.readline().strip()
        if predecessor == "dead":
            first.kill()
            first.wait()
        assert Agent().guard.ended_scopes("proxy/") == [scope] * (predecessor == "dead")


def test_what_the_store_missed_outlives_the_guard_that_missed_it(a, tmp_path):
    (store := tmp_path / "state.db").write_text("not a database" * 100)
    assert Agent(store=store)("read") == "ok"
    Agent(store=store).guard.bind(Call("run", {"path": "a"}, id="7"))
    store.unlink()
    a.write_text("theirs")
    assert Agent(store=tmp_path / "other.db")("append", text="x") == "ok"
    agent = Agent(store=store)
    assert [agent("append", text="x"), agent("run", id="7")] == ["forgotten", "store_unavailable"]
    assert [agent("read"), agent("append", text="x"), agent("run", id="7")] == ["ok"] * 3


def test_an_approval_stays_bound_however_many_wait_beside_it(agent, a):
    for number in range(100):
        agent.guard.bind(Call("run", {"path": "a"}, id=str(number)))
    a.write_text("swapped")
    assert [agent("read"), agent("run", id="0")] == ["ok", "changed_since_approval"]


def test_a_file_counts_as_read_in_part_until_its_pages_add_up(a):
    agent, in_part = Agent(), []
    for page in ({"limit": 2}, {"offset": 2, "limit": 2}, {"offset": 4}, {"limit": 1}):
        agent("read", **page)
        in_part.append(agent.guard.has_read_only_part(File(a)))
    assert in_part == [True, True, False, False]


def test_a_whole_write_after_a_partial_read_is_refused_until_the_rest_is_read(a):
    agent = Agent()
    assert [agent("read", limit=2), agent("edit", old="one", new="1"), agent("move", to="b")] == ["ok"] * 3
    assert agent("write", "b", text="1\ntwo\n") == "unread" and "you have not read all of" in str(agent.refusal)
    assert "five" in Path("b").read_text()
    assert [agent("read", "b", limit=3), agent("read", "b", offset=4), agent("write", "b", text="x")] == ["ok"] * 3


def test_where_that_write_is_only_logged_the_file_is_then_known_whole(a):
    agent = Agent('blind_writes = "log"\n')
    assert [agent("read", limit=2), agent("write", text="mine")] == ["ok", "ok"]
    assert agent.events[-1]["event"] == "blind_write" and not agent.guard.has_read_only_part(File(a))
