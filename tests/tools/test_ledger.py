import time
from pathlib import Path

import pytest

from stateguard.tools import Call, ledger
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
