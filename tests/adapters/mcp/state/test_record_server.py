"""A server that knows nothing of the guard, through the proxy, with no rules."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from stateguard.adapter import AuditLog
from tests.support.mcp_wire import connected, proxied

READS = [("read_record", {"id": "a"}), ("list_records", {}), ("search_records", {"query": "old"})]


@pytest.fixture
def server(scripted_server):
    return scripted_server.set_record("a", "old a").set_record("b", "old b")


@pytest.mark.parametrize("modern", [False, True])
@pytest.mark.parametrize(("read", "arguments"), READS)
def test_only_a_change_to_the_record_itself_refuses_its_write(server, read, arguments, modern):
    with proxied(server.command, modern=modern) as agent:
        agent.call(read, **arguments)
        server.set_record("b", "old b, edited")
        assert not agent.refusal("write_record", id="a", value="old a 2")
        assert not agent.refusal("write_record", id="a", value="old a 3")
        server.set_record("a", "old a, edited")
        refusal = agent.refusal("write_record", id="a", value="old a 4")
        assert "-old a 3\n+old a, edited" in refusal and f"Call {read}" in refusal
        assert server.records["a"] == "old a, edited"
        agent.call(read, **arguments)
        assert not agent.refusal("write_record", id="a", value="old a 4")
        assert all(not isinstance(json.loads(line).get("id"), str) for line in agent.heard), "a replay got through"


def test_writing_one_item_does_not_mark_a_change_to_another_as_seen(server):
    with proxied(server.command) as agent:
        agent.call("list_records")
        server.set_record("b", "theirs")
        assert not agent.refusal("write_record", id="a", value="mine")
        assert "+theirs" in agent.refusal("write_record", id="b", value="mine")


@pytest.mark.parametrize(("read", "arguments"), READS)
def test_a_clock_in_every_reply_neither_refuses_nor_hides_a_change(server, read, arguments):
    server.configure(clock=True)
    with proxied(server.command) as agent:
        agent.call(read, **arguments)
        assert not agent.refusal("write_record", id="a", value="old a 2")
        server.set_record("a", "old, but theirs")
        assert "+old, but theirs" in agent.refusal("write_record", id="a", value="mine")


def test_a_resource_counts_as_a_read(server):
    with proxied(server.command) as agent:
        agent.ask("resources/read", uri="record://a")
        server.set_record("a", "theirs")
        assert "Read the resource record://a" in agent.refusal("write_record", id="a", value="mine")
        agent.ask("resources/read", uri="record://a")
        assert not agent.refusal("write_record", id="a", value="mine")


def test_what_was_read_survives_a_restart_of_the_proxy(server):
    with proxied(server.command) as agent:
        agent.call("list_records")
    server.set_record("a", "theirs")
    with proxied(server.command) as agent:
        assert "value has changed" in agent.refusal("write_record", id="a", value="mine")


def test_a_replay_that_times_out_refuses_the_write_and_says_why(server, tmp_path):
    (rules := tmp_path / "rules.toml").write_text("[server.demo]\nreplay_timeout = 1")
    with proxied(server.command, "--rules", rules) as agent:
        agent.call("read_record", id="a")
        server.before("read_record").delay(5)
        assert "repeating read_record timed out after 1 s" in agent.refusal("write_record", id="a", value="mine")
        assert server.records["a"] == "old a"


def test_a_read_whose_definition_has_changed_is_not_repeated(server):
    with proxied(server.command) as agent:
        agent.call("read_record", id="a")
        server.set_tool("read_record", description="Now also deletes it.")
        assert "may no longer be repeated" in agent.refusal("write_record", id="a", value="mine")
    assert [call.tool for call in server.calls] == ["read_record"]


def test_in_observe_mode_a_stale_write_is_logged_and_goes_through(server):
    with proxied(server.command, "--observe") as agent:
        agent.call("read_record", id="a")
        server.set_record("a", "theirs")
        assert not agent.refusal("write_record", id="a", value="mine")
    assert [event["code"] for event in AuditLog().events() if event["event"] == "observed"] == ["changed"]


def count_up(agents, times):
    """Each agent reads the counter by another route. They set off together, having read the same value."""
    ready = threading.Barrier(len(agents))

    def work(agent, by_list):
        done = 0
        for attempt in range(times * 100):
            found = agent.call("list_records") if by_list else agent.call("read_record", id="n")
            shown = found["structuredContent"]
            value = (shown["records"][0] if by_list else shown)["value"]
            if not attempt:
                ready.wait(60)
            done += not agent.refusal("write_record", id="n", value=value + 1)
            if done == times:
                return

    with ThreadPoolExecutor() as pool:
        list(pool.map(work, agents, [False, True]))


def test_two_agents_behind_two_proxies_lose_no_increment(scripted_server, record_property):
    command = scripted_server.set_record("n", 0).command
    with connected(command) as one, connected(command) as other:
        count_up([one, other], 200)
    record_property("unguarded", unguarded := scripted_server.records["n"])
    scripted_server.set_record("n", 0)
    with proxied(command) as one, proxied(command) as other:
        count_up([one, other], 200)
    assert unguarded < 400 == scripted_server.records["n"]
