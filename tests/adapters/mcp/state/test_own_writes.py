"""After a write the guard takes in what that write did, and nothing else."""

import itertools
import json
import random
import time

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stateguard.tools import Rules, ToolGuard
from tests.support.toy_server import Agent, ToyServer, record_server

SHOW = {
    "fields": lambda id, record: {"id": id, **record},
    "wrapped": lambda id, record: {"ok": True, "record": {"id": id, **record}},
    "text": lambda id, record: f"Record {id}\n" + "\n".join(f"{name}: {value}" for name, value in record.items()),
}


@pytest.mark.parametrize("shape", SHOW)
@pytest.mark.parametrize("notes", [True, False])
@pytest.mark.parametrize(
    ("mine", "theirs"),
    [(5, {"value": 15}), ("mine", {"value": "mine and theirs"}), ("mine", {"owner": "Bo"})],
)
def test_what_someone_writes_just_after_the_agent_is_quoted_or_else_stays_unseen(shape, mine, theirs, notes):
    agent = Agent(server := record_server(SHOW[shape]), f"[server.toy]\nnotes = {json.dumps(notes)}")
    server.records["a"]["owner"] = "Ada"
    agent.call("read_record", id="a")
    server.after_write = lambda: server.records["a"].update(theirs)
    assert (str(*theirs.values()) in agent.call("write_record", id="a", value=mine)[-1]["text"]) == notes
    server.after_write = lambda: None
    if not notes:
        assert str(*theirs.values()) in agent.refusal("write_record", id="a", value="next")
        agent.call("read_record", id="a")
    assert not agent.refusal("write_record", id="a", value="next")


@pytest.mark.parametrize("shape", SHOW)
def test_what_the_server_keeps_up_to_date_beside_a_write_is_the_agents_own(shape):
    agent, versions = Agent(server := record_server(SHOW[shape])), itertools.count()
    record = server.records["a"]

    def keep_books():
        value = record["value"]
        record.update(version=next(versions), updated_at=time.time(), size=len(str(value)))
        record["value"] = value.strip() if isinstance(value, str) else value

    keep_books()
    server.after_write = keep_books
    agent.call("read_record", id="a")
    for value in ["  padded  ", 2.0, "two\nlines", "2026-01-02"] + [{"a": [1]}, [], ["x"], None, ""] * (
        shape != "text"
    ):
        assert not agent.refusal("write_record", id="a", value=value), value
    assert not agent.refusal("delete_record", record_id="a")


TEXTS = ["", " ", "a", "A b", "two\nlines", 'a "quote"', "é ü 漢", "12:00:01", "at 12:00:01", "0", "id", "-", "ID: 7"]
LEAVES = st.none() | st.booleans() | st.integers(-2, 2**70) | st.sampled_from([0.5, *TEXTS])
KEYS = st.sampled_from(["id", "value", "items", "userName", "a b", "text"])
VALUES = st.recursive(LEAVES, lambda v: st.lists(v, max_size=2) | st.dictionaries(KEYS, v, max_size=2), max_leaves=4)
STORES = {
    **SHOW,
    "bare": lambda id, record: record["value"],
    "renamed": lambda id, record: {"key": id, "data": record["value"]},
    "quoted": lambda id, record: f"{id} is {json.dumps(record['value'])}",
}


@pytest.mark.parametrize("shape", STORES)
@settings(derandomize=True, max_examples=40, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.lists(VALUES | VALUES.map(json.dumps), min_size=3, max_size=3))
def test_no_value_that_the_agent_writes_raises_an_alarm(shape, values):
    agent = Agent(server := record_server(STORES[shape]), guard=ToolGuard(Rules(), store="memory:", audit=id))
    server.records["a"]["value"] = values[0]
    agent.call("read_record", id="a")
    for value in [*values[1:], "last"]:
        assert not agent.refusal("write_record", id="a", value=value)
    server.records["a"]["value"] = "theirs"
    assert agent.refusal("write_record", id="a", value=1)


def test_a_tool_that_does_more_than_store_its_arguments_is_taken_at_its_word():
    server, event = ToyServer(), {"id": 1, "start": 9, "end": 10, "guests": ["ada"]}

    @server.read
    def get_event(id):
        return event

    @server.write
    def reschedule_event(id, new_start):
        event.update(start=new_start, end=new_start + 1)

    @server.write
    def add_event_guest(id, guest):
        event["guests"] += [guest, *gatecrashers]

    agent, gatecrashers = Agent(server), []
    agent.call("get_event", id=1)
    assert not agent.refusal("reschedule_event", id=1, new_start=11)
    assert not agent.refusal("add_event_guest", id=1, guest="bo")
    gatecrashers.append("eve")
    assert "eve" in agent.call("add_event_guest", id=1, guest="cy")[-1]["text"]
    assert not agent.refusal("reschedule_event", id=1, new_start=12)


SPLICES = {
    "append": ({"text": "three", "mode": "append"}, "one\ntwo\n\nthree"),
    "prepend": ({"text": "zero", "prepend": True}, "zero\none\ntwo"),
    "replace": ({"old_text": "two", "new_text": "2"}, "one\n2"),
}


@pytest.mark.parametrize("how", SPLICES)
@pytest.mark.parametrize("theirs", ["", "\ntheirs"])
def test_a_text_that_is_added_to_or_edited_is_the_agents_own_as_far_as_the_arguments_say(how, theirs):
    server, page = ToyServer(), {"id": 1, "text": "one\ntwo"}
    arguments, outcome = SPLICES[how]

    @server.read
    def get_page(id):
        return page

    @server.write
    def update_page(id, text=None, mode=None, prepend=None, old_text=None, new_text=None):
        page["text"] = outcome + theirs

    agent = Agent(server)
    agent.call("get_page", id=1)
    assert agent.outcome("update_page", id=1, **arguments) == ("N" if theirs else "-")


@pytest.mark.parametrize(
    ("read", "arguments"), [("read_file", {}), ("read_file", {"lines": 1}), ("get_file_info", {}), ("get_outline", {})]
)
def test_a_read_of_a_part_or_of_facts_about_a_thing_follows_the_agents_own_write(read, arguments):
    server, files = ToyServer(), {"a": "one"}

    @server.read
    def read_file(path, lines=1000):
        whole = files[path].splitlines()
        return "\n".join(whole[:lines]) + "\n[cut short]" * (len(whole) > lines)

    @server.read
    def get_file_info(path):
        return f"size: {len(files[path])}"

    @server.read
    def get_outline(path):
        return {"total": len(files[path].split())}

    @server.write
    def write_file(path, content):
        files[path] = content

    agent = Agent(server)
    agent.call(read, path="a", **arguments)
    for content in ("one\nand two", "a line\n" * 1200, "one"):
        assert not agent.refusal("write_file", path="a", content=content)
    files["a"] = "theirs, longer"
    assert agent.refusal("write_file", path="a", content="mine")


def test_a_write_to_a_part_under_other_names_is_taken_at_its_word():
    server, cells = ToyServer(), {"A1": 1}

    @server.read
    def read_range(path):
        return {"range": f"A1:{max(cells)}", "values": list(cells.values())}

    @server.write
    def write_range(path, at, rows):
        cells[at] = rows[0]

    agent = Agent(server)
    agent.call("read_range", path="a.xlsx")
    assert not agent.refusal("write_range", path="a.xlsx", at="A2", rows=[2])
    assert not agent.refusal("write_range", path="a.xlsx", at="A3", rows=[3])
    cells["A1"] = 77
    assert "+77" in agent.refusal("write_range", path="a.xlsx", at="A1", rows=[4])


def test_what_the_writes_own_reply_shows_is_seen():
    server, page = ToyServer(), {"id": 1, "body": "<p>a</p>"}

    @server.read
    def get_page(id):
        return page

    @server.write
    def update_page(id, body):
        page["body"] = f"<p>{body}</p>"
        return page

    agent = Agent(server)
    agent.call("get_page", id=1)
    assert not agent.refusal("update_page", id=1, body="b")
    assert not agent.refusal("update_page", id=1, body="c")


def test_writing_a_part_keeps_the_whole_up_to_date():
    server, board = ToyServer(), {"id": 1, "name": "b", "cards": [{"id": 5, "title": "t"}]}

    @server.read
    def get_board(id):
        return board

    @server.write
    def update_card(id, title):
        board["cards"][0]["title"] = title

    @server.write
    def delete_board(id):
        pass

    agent = Agent(server)
    agent.call("get_board", id=1)
    assert not agent.refusal("update_card", id=5, title="mine")
    assert not agent.refusal("delete_board", id=1)
    board["cards"][0]["title"] = "theirs"
    assert agent.refusal("update_card", id=5, title="mine") and agent.refusal("delete_board", id=1)


@pytest.mark.parametrize("rules", ["", "keep_content = false"])
@pytest.mark.parametrize("seed", range(12))
def test_in_a_random_run_exactly_the_stale_writes_are_refused(seed, rules):
    choose, fresh = random.Random(seed), itertools.count(100)
    agent = Agent(server := record_server(SHOW["wrapped" if seed % 2 else "fields"]), rules)
    believed = {}
    for step in range(150):
        id, action = choose.choice("ab"), choose.choice(["read", "list", "write", "write", "change", "restart"])
        if action == "read":
            agent.call("read_record", id=id)
            believed[id] = server.records[id]["value"]
        elif action == "list":
            agent.call("list_records", limit=choose.choice([2, 3]))
            believed = {id: record["value"] for id, record in server.records.items()}
        elif action == "change":
            server.records[id]["value"] = next(fresh)
        elif action == "restart":
            agent.restart()
        else:
            stale = believed.get(id, server.records[id]["value"]) != server.records[id]["value"]
            value = next(fresh)
            assert bool(agent.refusal("write_record", id=id, value=value)) == stale, step
            if not stale:
                believed[id] = value
