"""Turns, approvals and calls that overlap."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from stateguard import Refusal, StateChanged, Value
from stateguard.tools import Call, Depends, Shows
from tests.support.file_agent import TOOLS, Agent


def test_a_read_in_the_same_turn_does_not_validate_a_write(agent, a):
    a.write_text("theirs")
    assert [agent("read", turn="2"), agent("write", text="x", turn="2")] == ["ok", "changed"]
    assert agent("write", text="x", turn="3") == "ok"


def test_without_turns_only_reads_answered_before_the_write_arrived_count(agent, a):
    a.write_text("theirs")
    early = Call("write", {"path": "a", "text": "x"})
    agent("read")
    with pytest.raises(Refusal, match="has changed"):
        agent.guard.begin(early)
    assert agent("write", text="x") == "ok"


def test_a_read_and_an_edit_in_one_turn_are_both_known_in_the_next(agent, a):
    a.write_text(a.read_text() + "theirs\n")
    assert [agent("read", turn="2"), agent("edit", old="one", new="1", turn="2")] == ["ok", "ok"]
    assert agent("write", text="x", turn="3") == "ok"


def test_a_slow_read_does_not_undo_an_own_write(agent):
    assert agent("read", then=lambda: agent("write", text="new")) == "ok"
    assert agent("write", text="newer") == "ok"


@pytest.mark.parametrize("guarded", [False, True])
def test_two_overlapping_edits_are_both_kept(agent, a, guarded):
    has_read, may_write = threading.Event(), threading.Event()

    def slow_edit():
        text = a.read_text()
        has_read.set()
        may_write.wait()
        a.write_text(text.replace("one", "1"))

    def guarded_slow_edit():
        with agent.guard.run(Call("edit", {"path": "a", "old": "one", "new": "1"}, turn="2")):
            slow_edit()

    with ThreadPoolExecutor() as pool:
        first = pool.submit(guarded_slow_edit if guarded else slow_edit)
        has_read.wait()
        if guarded:
            assert Agent("lock_timeout = 0\n")("edit", old="five", new="5") == "busy"
            second = pool.submit(agent, "edit", old="five", new="5", turn="2")
        else:
            TOOLS["edit"](a, "five", "5")
        may_write.set()
        first.result()
    assert not guarded or second.result() == "ok"
    assert a.read_text() == "1\ntwo\nthree\nfour\n" + ("5\n" if guarded else "five\n")


def test_a_whole_file_write_does_not_overwrite_an_edit_of_the_same_turn(agent, a):
    assert [agent("edit", old="one", new="1", turn="2"), agent("write", text="x", turn="2")] == [
        "ok",
        "concurrent_write",
    ]
    assert a.read_text().startswith("1\n")


def ask(agent, call_id, **arguments):
    agent.guard.bind(Call("edit", {"path": "a", **arguments}, id=call_id))


def test_an_approval_is_bound_to_the_state_when_it_was_asked(agent, a):
    ask(agent, "7", old="one", new="1")
    a.write_text(a.read_text() + "theirs\n")
    agent("read")
    ask(agent, "7", old="one", new="1")
    assert Agent()("edit", id="7", old="one", new="1") == "changed_since_approval"
    assert agent("edit", id="8", old="one", new="1") == "ok"


def test_an_approval_binds_a_file_that_was_never_read(a):
    agent = Agent()
    agent.guard.bind(Call("run", {"path": "a"}, id="7"))
    a.write_text("swapped")
    assert agent("run", id="7") == "changed_since_approval"


@pytest.mark.parametrize("reread", [False, True])
def test_an_approval_binds_a_link_to_a_file_that_was_read_under_another_name(agent, a, reread):
    os.symlink("a", "link")
    agent.guard.bind(Call("run", {"path": "link"}, id="7"))
    a.with_name("other").write_text("swapped")
    os.unlink("link")
    os.symlink("other", "link")
    if reread:
        agent("read", "link")
    assert agent("run", "link", id="7") == "changed_since_approval"
    assert [agent("read", "link"), agent("run", "link", id="7")] == ["ok", "ok"]


def test_a_read_that_overlaps_an_own_edit_does_not_count_the_edit_twice(agent):
    assert agent("edit", old="one", new="one more", then=lambda: agent("read")) == "ok"
    assert agent("write", text="x") == "ok"


def test_asking_for_approval_never_fails_on_a_lock(agent, a):
    running = agent.guard.begin(Call("run", {"path": "a"}))
    ask(Agent("lock_timeout = 0\n"), "7", old="one", new="1")
    running.finish()
    a.write_text(a.read_text() + "theirs\n")
    assert agent("edit", id="7", old="one", new="1") == "changed_since_approval"


def test_two_approved_edits_do_not_alarm_each_other(agent):
    edits = {"1": {"old": "one", "new": "1"}, "2": {"old": "two", "new": "2"}}
    for call_id, arguments in edits.items():
        ask(agent, call_id, **arguments)
    assert [agent("edit", id=call_id, turn="2", **arguments) for call_id, arguments in edits.items()] == ["ok", "ok"]


async def test_values_are_guarded_like_files(agent):
    prices = [1]

    async def fetch():
        return prices[-1]

    price = Value("price", fetch)
    async with agent.guard.run(Call("quote", shows=[Shows(price)])):
        pass
    for _ in range(2):
        async with agent.guard.run(Call("raise_price", depends=[Depends(price)])):
            prices.append(prices[-1] + 1)
    prices.append(9)
    with pytest.raises(Refusal, match=r"-3\n\+9\n\nCall quote\."):
        async with agent.guard.run(Call("buy", depends=[Depends(price, "use", advice="Call quote")])):
            pytest.fail("the tool ran")


def test_a_dry_run_refuses_a_stale_call_and_logs_only_that(agent, a):
    call = Call("write", {"path": "a", "text": "mine"})
    agent.events.clear()
    with agent.guard.dry_run() as guard:
        guard.begin(call).abandon()
    assert agent.events == []
    a.write_text("theirs")
    with pytest.raises(StateChanged), agent.guard.dry_run() as guard:
        guard.begin(call)
    assert [(event["event"], event["code"]) for event in agent.events] == [("refusal", "changed")]


def test_a_dry_run_uses_up_no_approval(agent, a):
    call = Call("write", {"path": "a", "text": "mine"}, id="7")
    agent.guard.bind(call)
    with agent.guard.dry_run() as guard:
        guard.begin(call).abandon()
    a.write_text("theirs")
    assert (agent("read"), agent("write", text="mine", id="7")) == ("ok", "changed_since_approval")


def test_a_dry_run_lets_a_refusal_go_that_may_not_last(a):
    agent = Agent("lock_timeout = 0")
    call = Call("append", {"path": "a"})
    running = agent.guard.begin(call)
    agent.events.clear()
    with agent.guard.dry_run() as guard:
        guard.begin(call)
        pytest.fail("the lock is held")
    running.abandon()
    assert agent.events == []
