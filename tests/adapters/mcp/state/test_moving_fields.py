"""Fields that move by themselves."""

import itertools
import time
import uuid
from datetime import datetime
from email.utils import formatdate

import pytest

from tests.support.toy_server import Agent, named, record_server

ticks = itertools.count(1)
CLOCKS = {
    "a timestamp": lambda id, record: {"id": id, **record, "at": datetime.now().isoformat()},
    "an epoch": lambda id, record: {"id": id, **record, "meta": {"served": time.time_ns()}},
    "whole seconds": lambda id, record: {"id": id, **record, "date": formatdate(usegmt=True)},
    "an age": lambda id, record: {"id": id, **record, "age": f"{next(ticks)}m"},
    "an age in words": lambda id, record: f"{id} = {record['value']}, opened {next(ticks)} minutes ago",
    "a time since a start": lambda id, record: {"id": id, **record, "status": f"Up {next(ticks)} minutes"},
    "a signed link": lambda id, record: {"id": id, **record, "file": f"https://a.invalid/f?Expires={next(ticks)}"},
    "a view count": lambda id, record: {"id": id, **record, "view_count": next(ticks)},
    "a tick": lambda id, record: {"id": id, **record, "clock": next(ticks)},
    "a random id": lambda id, record: {"id": id, **record, "x": [{"y": uuid.uuid4().hex}]},
    "inside a text": lambda id, record: f"{id} = {record['value']} (as of {datetime.now()}, took {next(ticks)} ms)",
    "a block of its own": lambda id, record: (str(record["value"]), f"Fetched at {time.time()}"),
}


@pytest.mark.parametrize("rules", ["", "keep_content = false"])
@pytest.mark.parametrize("clock", CLOCKS)
def test_a_clock_is_left_out_and_a_change_beside_it_is_caught(clock, rules):
    agent = Agent(server := record_server(CLOCKS[clock]), rules)
    agent.call("read_record", id="a")
    if clock == "whole seconds":
        time.sleep(1)
    assert not agent.refusal("write_record", id="a", value="mine")
    server.calls.clear()
    assert not agent.refusal("write_record", id="a", value="mine again")
    assert server.calls == ["read_record", "write_record", "read_record"]
    server.records["a"]["value"] = "theirs"
    assert agent.refusal("write_record", id="a", value="mine")
    agent.call("read_record", id="a")
    assert not agent.refusal("write_record", id="a", value="mine")


def test_the_diff_leaves_the_clock_out():
    agent = Agent(server := record_server(CLOCKS["a timestamp"]))
    agent.call("read_record", id="a")
    server.records["a"]["value"] = 2
    assert "changed\n@@ value @@\n-1\n+2\n\n" in agent.refusal("write_record", id="a", value=3)


@pytest.mark.parametrize(
    "show",
    [
        lambda id, record: {"id": id, "value": next(ticks)},
        lambda id, record: {"id": id, "value": time.time_ns()},
        lambda id, record: {"id": id, "data": uuid.uuid4().hex},
        lambda id, record: str(time.time_ns()),
        lambda id, record: f"Record {id}\nvalue: {uuid.uuid4()}",
    ],
)
def test_what_the_write_overwrites_counts_however_it_moves(show):
    agent = Agent(record_server(show))
    for _ in range(4):
        agent.call("read_record", id="a")
        assert agent.refusal("write_record", id="a", value=0)


@pytest.mark.parametrize("field", ["version", "ETag", "lastModifiedTime"])
def test_a_version_decides_only_where_the_write_would_destroy_what_no_read_showed(field):
    agent = Agent(server := record_server())
    server.write(named("update_record", lambda id, notes=None, value=None: None))
    server.records["a"][field] = 1
    agent.call("read_record", id="a")
    server.records["a"][field] = 2
    assert field in agent.refusal("update_record", id="a", notes="mine")
    assert agent.outcome("update_record", id="a", value=0) == "N"


def test_a_time_that_someone_changed_is_not_taken_for_a_clock():
    agent = Agent(server := record_server())
    for _ in range(3):
        agent.call("read_record", id="a")
        server.records["a"]["start_time"] = datetime.now().isoformat()
        assert "start_time" in agent.refusal("write_record", id="a", value=0)


def test_a_field_that_moves_by_itself_counts_again_for_a_write_that_sets_it():
    agent = Agent(server := record_server(CLOCKS["a timestamp"]))
    server.write(named("update_record", lambda id, at: None))
    agent.call("read_record", id="a")
    assert not agent.refusal("write_record", id="a", value=2)
    assert agent.refusal("update_record", id="a", at="noon")


def test_a_busy_balance_is_never_taken_for_a_clock_and_is_no_trap():
    agent = Agent(server := record_server(lambda id, record: {"id": id, **record, "balance": next(ticks)}))
    agent.call("read_record", id="a")
    for value in (2, 3):
        assert "balance" in agent.refusal("write_record", id="a", value=value)
        agent.call("read_record", id="a")
        assert agent.outcome("write_record", id="a", value=value) == "N"
    server.records["a"]["value"] = "theirs"
    assert "+theirs" in agent.refusal("write_record", id="a", value=4)


def test_a_number_that_rises_again_before_the_retry_refuses_again():
    agent = Agent(server := record_server())
    server.write(named("refund_record", lambda id: None))
    server.records["a"]["refunded_cents"] = 0
    agent.call("read_record", id="a")
    server.records["a"]["note"] = "The customer has called."
    assert agent.refusal("refund_record", id="a")
    agent.call("read_record", id="a")
    server.records["a"]["refunded_cents"] = 500
    assert "+500" in agent.refusal("refund_record", id="a")


@pytest.mark.parametrize("shape", [dict, lambda record: "\n".join(f"{k}: {v}" for k, v in record.items())])
def test_a_time_of_access_gets_a_note_although_replays_do_not_move_it(shape):
    agent = Agent(server := record_server(lambda id, record: shape(record)))
    server.records["a"]["accessed"] = "2026-01-02T03:04:05Z"
    agent.call("read_record", id="a")
    server.records["a"]["accessed"] = "2026-01-02T03:09:09Z"
    assert agent.outcome("write_record", id="a", value="mine") == "N"
