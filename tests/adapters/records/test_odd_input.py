"""Whatever a server replies and an agent sends, the guard gives a verdict, and an agent alone is never refused."""

import json
import random

import pytest

from stateguard.tools import Rules, ToolGuard
from tests.support.toy_server import Agent, ToyServer

NAMES = (
    "id name path key index line range at old_text new_text content filter sql status items data metadata comments "
    "method heading user_id item_ids price (text) (raw) (items) (keys) $set $in _id a.b 7"
)
LEAVES = [
    *(None, True, 0, 1, -1, 7, 2.5, 10**30, float("inf"), "", " ", "7", "a", "A1", "B2:A1", "APP-7", "a/b.md", "get"),
    *("x\ny", "a: 1\nb: 2", "a,b\n1,2", "# T\n1. x\n  y", '{"id": 7}', "\ud800", "é", "sha256:" + "0" * 64, "12:00:01"),
    *("SELECT * FROM t WHERE id = 7", "DELETE FROM t WHERE id = 7", "INSERT INTO t VALUES (7)", "k:\n  id: 7\n"),
]
READS = ["get_item", "list_items", "search", "read_range", "get_item_comments"]
WRITES = ["update_item", "write_range", "delete_items", "create_item", "add_comment", "close", "move_item", "run"]


def value(choose, depth):
    shape = choose.random() if depth else 0
    if shape < 0.5:
        return choose.choice(LEAVES)
    if shape < 0.7:
        return [value(choose, depth - 1) for _ in range(choose.randrange(4))]
    return mapping(choose, depth - 1)


def mapping(choose, depth):
    return {choose.choice(NAMES.split()): value(choose, depth) for _ in range(choose.randrange(5))}


@pytest.mark.parametrize("moving", [False, True])
@pytest.mark.parametrize("rules", ["", 'keep_content = false\nblind_writes = "refuse"'])
def test_no_call_and_no_reply_breaks_the_guard(rules, moving):
    for seed in range(40):
        choose, server, replies = random.Random(seed), ToyServer(), {}

        def answer(method, params, timeout=0, choose=choose, replies=replies):
            call = json.dumps(params)
            if call not in replies or (moving and choose.random() < 0.4):
                reply = value(choose, 3)
                if choose.random() < 0.5:
                    reply = [{**mapping(choose, 1), **params["arguments"]}, reply][:: choose.choice([1, -1])]
                replies[call] = reply if isinstance(reply, str) else json.dumps(reply)
            return {"result": {"content": [{"type": "text", "text": replies[call]}]}}

        server.ask = answer
        server.tools = {name: {"annotations": {"readOnlyHint": name in READS}} for name in READS + WRITES}
        agent = Agent(server, guard=ToolGuard(Rules.parse(rules), store="memory:", audit=id))
        shared = mapping(choose, 1)
        for _ in range(12):
            tool = choose.choice(choose.choice([READS, WRITES]))
            refusal = agent.refusal(tool, **(shared | mapping(choose, choose.choice([0, 2]))))
            assert moving or not refusal or "you have not read" in refusal, (seed, refusal)
