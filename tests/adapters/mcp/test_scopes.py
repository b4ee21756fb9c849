"""Which reads count for a proxy's writes, and what a cancellation leaves behind."""

import pytest

from tests.support.mcp_wire import proxied


@pytest.fixture
def server(scripted_server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CLAUDE_CODE_SESSION_ID", raising=False)
    return scripted_server.set_record("a", "old")


@pytest.mark.parametrize(
    ("hosts", "flags", "shared"),
    [
        (("", ""), ((), ()), True),
        (("one", "one"), ((), ()), True),
        (("one", "two"), ((), ()), False),
        (("one", "two"), (("--scope", "x"), ("--scope", "x")), True),
        (("one", "one"), (("--scope", "x"), ("--scope", "y")), False),
    ],
)
def test_a_restarted_proxy_keeps_the_ledger_of_its_scope(server, monkeypatch, hosts, flags, shared):
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", hosts[0])
    with proxied(server.command, *flags[0]) as client:
        client.call("read_record", id="a")
    server.set_record("a", "theirs")
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", hosts[1])
    with proxied(server.command, *flags[1]) as client:
        client.call("write_record", id="a", value="mine")
    assert server.records["a"] == ("theirs" if shared else "mine")


def test_a_read_through_one_live_proxy_does_not_validate_a_write_through_another(server):
    with proxied(server.command) as one, proxied(server.command) as other:
        one.call("read_record", id="a")
        server.set_record("a", "theirs")
        other.call("read_record", id="a")
        assert "theirs" in one.refusal("write_record", id="a", value="mine")


def test_a_cancelled_write_gives_up_its_lock(server):
    server.before("write_record").announce("prompts").delay(120)
    with proxied(server.command) as client:
        stuck = client.request("tools/call", name="write_record", arguments={"id": "a", "value": 1})
        assert client.receive()["method"] == "notifications/prompts/list_changed"
        client.send(method="notifications/cancelled", params={"requestId": stuck})
        assert client.refusal("write_record", id="a", value=2) is None
    assert server.records["a"] == 2


def test_a_restarted_proxy_is_not_cleared_by_another_windows_read_and_is_shown_neither(server):
    with proxied(server.command) as one, proxied(server.command) as other:
        one.call("read_record", id="a")
        server.set_record("a", "theirs")
        other.call("read_record", id="a")
    with proxied(server.command) as one:
        refusal = one.refusal("write_record", id="a", value="mine")
        assert "Call read_record" in refusal and "theirs" not in refusal and "old" not in refusal
        assert server.records["a"] == "theirs"
        one.call("read_record", id="a")
        assert one.refusal("write_record", id="a", value="mine") is None


def test_a_restart_with_nothing_changed_costs_no_read(server):
    with proxied(server.command) as client:
        client.call("read_record", id="a")
    with proxied(server.command) as client:
        assert [client.refusal("write_record", id="a", value=value) for value in ("one", "two")] == [None, None]


def test_a_proxy_that_is_restarted_two_days_later_is_still_held_to_the_reads(server, tmp_path, monkeypatch):
    with proxied(server.command) as agent:
        agent.call("read_record", id="a")
    server.set_record("a", "theirs")
    (tmp_path / "sitecustomize.py").write_text(
        "import time\n"
        "now, now_ns = time.time, time.time_ns\n"
        "time.time, time.time_ns = lambda: now() + 2 * 86400, lambda: now_ns() + 2 * 86400 * 10**9\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with proxied(server.command) as agent:
        assert agent.refusal("write_record", id="a", value="mine") and server.records["a"] == "theirs"
