"""Fields that move by themselves."""

import itertools
import time
import uuid
from datetime import datetime
from email.utils import formatdate

import pytest

from tests.support.toy_server import Agent, record_server

ticks = itertools.count(1)
CLOCKS = {
    "a timestamp": lambda id, record: {"id": id, **record, "at": datetime.now().isoformat()},
    "an epoch": lambda id, record: {"id": id, **record, "meta": {"served": time.time_ns()}},
    "whole seconds": lambda id, record: {"id": id, **record, "date": formatdate(usegmt=True)},
    "a tick": lambda id, record: {"id": id, **record, "clock": next(ticks)},
    "a random id": lambda id, record: {"id": id, **record, "x": [{"y": uuid.uuid4().hex}]},
    "inside a text": lambda id, record: f"{id} = {record['value']} (as of {datetime.now()}, took {next(ticks)} ms)",
    "a block of its own": lambda id, record: (str(record["value"]), f"Fetched at {time.time()}"),
}


@pytest.mark.parametrize("rules", ["", "keep_content = false"])
@pytest.mark.parametrize("clock", CLOCKS)
def test_a_clock_is_learnt_and_a_change_beside_it_is_caught(clock, rules):
    agent = Agent(server := record_server(CLOCKS[clock]), rules)
    agent.call("read_record", id="a")
    if clock == "whole seconds":
        time.sleep(1)
    assert not agent.refusal("write_record", id="a", value="mine")
    assert len(agent.logged("learnt")) == 1
    agent.restart()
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
        lambda id, record: f"Record {id}, value: {uuid.uuid4()}",
        lambda id, record: {"id": id, **record, "version": next(ticks)},
        lambda id, record: {"id": id, **record, "ETag": uuid.uuid4().hex},
        lambda id, record: {"id": id, **record, "lastModifiedTime": time.time_ns()},
        lambda id, record: f"{record['value']}, updated at {datetime.now()}",
    ],
)
def test_what_the_write_sets_a_version_an_etag_or_a_modification_time_is_never_learnt(show):
    agent = Agent(record_server(show))
    for _ in range(4):
        agent.call("read_record", id="a")
        assert agent.refusal("write_record", id="a", value=0)
    assert not agent.logged("learnt") and not agent.logged("restless")


def test_a_time_that_someone_changed_is_not_taken_for_a_clock():
    agent = Agent(server := record_server())
    for _ in range(3):
        agent.call("read_record", id="a")
        server.records["a"]["start_time"] = datetime.now().isoformat()
        assert "start_time" in agent.refusal("write_record", id="a", value=0)


def test_a_learnt_field_counts_again_for_a_write_that_sets_it():
    agent = Agent(server := record_server(CLOCKS["a timestamp"]))

    @server.write
    def update_record(id, at):
        pass

    agent.call("read_record", id="a")
    assert not agent.refusal("write_record", id="a", value=2)
    assert agent.refusal("update_record", id="a", at="noon")


def test_a_count_that_reading_bumps_refuses_once_and_is_not_learnt():
    agent = Agent(server := record_server(lambda id, record: {"id": id, **record, "views": next(ticks)}))
    agent.call("read_record", id="a")
    assert "views" in agent.refusal("write_record", id="a", value=2)
    agent.call("read_record", id="a")
    assert not agent.refusal("write_record", id="a", value=2)
    assert not agent.refusal("write_record", id="a", value=3)
    assert agent.logged("restless") and not agent.logged("learnt")
    server.records["a"]["value"] = "theirs"
    assert "+theirs" in agent.refusal("write_record", id="a", value=4)


@pytest.mark.parametrize("shape", [dict, lambda record: "\n".join(f"{k}: {v}" for k, v in record.items())])
@pytest.mark.parametrize(("field", "counts"), [("accessed", False), ("modified", True)])
def test_a_time_of_access_never_counts_although_replays_do_not_move_it(shape, field, counts):
    agent = Agent(server := record_server(lambda id, record: shape(record)))
    server.records["a"][field] = "2026-01-02T03:04:05Z"
    agent.call("read_record", id="a")
    server.records["a"][field] = "2026-01-02T03:09:09Z"
    assert bool(agent.refusal("write_record", id="a", value="mine")) == counts
