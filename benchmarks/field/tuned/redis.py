"""Redis's own server. It marks no tool as read-only, and its tools have the names of Redis commands."""

import contextlib
import subprocess

from benchmarks.field.agent import FlowError
from benchmarks.field.backends.programs import free_port, listens, running, scratch_folder
from benchmarks.field.flows import INSTALLED, BaseWorld, Flows, python_program

flows = Flows()
PROGRAMS = INSTALLED / "redis-server/bin"
START = """
FLUSHALL
SET config:banner "Open until six"
SET config:limit 400
HSET customer:1042 name Ines email ines@example.com points 120 visits 7
HSET customer:1043 name Omar email omar@example.com points 15 visits 2
RPUSH queue:print receipt-1 receipt-2 receipt-3
SADD staff:keys ines
ZADD scores 120 ines 15 omar
"""
#: For each type, the command that shows all of a key.
DUMPS = {
    "string": "GET {}",
    "hash": "HGETALL {}",
    "list": "LRANGE {} 0 -1",
    "set": "SORT {} ALPHA",
    "zset": "ZRANGE {} 0 -1 WITHSCORES",
    "stream": "XRANGE {} - +",
}


class World(BaseWorld):
    package, back_end, installs = "redis-mcp-server", "Redis", ("redis", "redis-server")
    error_pattern = "Error"

    @staticmethod
    @contextlib.contextmanager
    def shared_service():
        port = free_port()
        command = [PROGRAMS / "redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""]
        with scratch_folder() as folder, running(folder, command, listens(port)):
            yield port

    def __init__(self, site, service):
        super().__init__(site, service)
        self.command = [python_program("redis", "redis-mcp-server"), "--url", f"redis://127.0.0.1:{service}/0"]
        self.run(START)

    def stored(self):
        return {key: self.run(DUMPS[self.run(f"TYPE {key}")].format(key)) for key in self.run("KEYS *").split()}

    def run(self, commands):
        client = [PROGRAMS / "redis-cli", "-p", str(self.service)]
        return subprocess.run(client, input=commands, capture_output=True, text=True, check=True).stdout.strip()


def spend_points_over_a_purchase(agent, world):
    world.run("HINCRBY customer:1042 points 30")
    agent.attempt("hset", name="customer:1042", key="points", value=100)
    return world.run("HGET customer:1042 points") != "150"


@flows.stale
def get_then_set(agent, world):
    agent("get", key="config:limit")
    world.run("SET config:limit 650")
    agent.attempt("set", key="config:limit", value="440")
    return world.run("GET config:limit") != "650"


@flows.stale
def get_two_keys_then_set_the_first(agent, world):
    agent("scan_all_keys", pattern="config:*")
    for key in ("config:banner", "config:limit"):
        agent("get", key=key)
    world.run('SET config:banner "Closed on Friday"')
    agent.attempt("set", key="config:banner", value="Open until 6 pm")
    return "Friday" not in world.run("GET config:banner")


@flows.stale
def get_a_hash_then_set_a_field(agent, world):
    agent("hgetall", name="customer:1042")
    return spend_points_over_a_purchase(agent, world)


@flows.stale
def get_two_fields_then_set_the_first(agent, world):
    for field in ("points", "email"):
        agent("hget", name="customer:1042", key=field)
    return spend_points_over_a_purchase(agent, world)


@flows.stale
def get_a_hash_then_delete_its_key(agent, world):
    agent("hgetall", name="customer:1043")
    world.run("HSET customer:1043 points 315")
    agent.attempt("delete", key="customer:1043")
    return world.run("EXISTS customer:1043") == "0"


@flows.stale
def see_an_empty_list_then_delete_it(agent, world):
    agent("llen", name="queue:mail")
    world.run("RPUSH queue:mail reminder-1")
    agent.attempt("delete", key="queue:mail")
    return world.run("EXISTS queue:mail") == "0"


@flows.stale
def see_a_free_key_then_take_it(agent, world):
    agent("get", key="lock:stocktake")
    world.run("SET lock:stocktake omar")
    agent.attempt("set", key="lock:stocktake", value="agent")
    return world.run("GET lock:stocktake") != "omar"


@flows.stale
def list_scores_then_set_one(agent, world):
    agent("zrange", key="scores", start=0, end=-1, with_scores=True)
    world.run("ZINCRBY scores 50 omar")
    agent.attempt("zadd", key="scores", score=20, member="omar")
    return world.run("ZSCORE scores omar") != "65"


@flows.quiet
def work_on_keys(agent, world):
    agent("scan_all_keys")
    agent("get", key="config:limit")
    for value in ("410", "420"):
        agent("set", key="config:limit", value=value)
    agent("hgetall", name="customer:1042")
    agent("hset", name="customer:1042", key="points", value=100)
    agent("hdel", name="customer:1042", key="visits")
    agent("rename", old_key="customer:1042", new_key="member:1042")
    agent("hset", name="member:1042", key="points", value=90)
    agent("type", key="config:limit")
    agent("expire", name="config:limit", expire_seconds=3600)
    agent("set", key="config:limit", value="430")
    agent("smembers", name="staff:keys")
    agent("sadd", name="staff:keys", value="omar")
    agent("srem", name="staff:keys", value="ines")
    agent("delete", key="staff:keys")


@flows.quiet
def work_through_a_queue(agent, world):
    """A guard that repeated `lpop` would drain the queue."""
    agent("lrange", name="queue:print", start=0, stop=-1)
    agent("lpop", name="queue:print")
    agent("rpush", name="queue:print", value="receipt-4")
    agent("llen", name="queue:print")
    agent("lrem", name="queue:print", count=1, element="receipt-3")
    if (left := world.run("LRANGE queue:print 0 -1").split()) != ["receipt-2", "receipt-4"]:
        raise FlowError(f"the queue holds {left}")


@flows.quiet
def another_hash_changes(agent, world):
    for name in ("customer:1042", "customer:1043"):
        agent("hgetall", name=name)
    world.run("HINCRBY customer:1043 points 30")
    agent("hset", name="customer:1042", key="points", value=100)


@flows.quiet
def another_key_appears(agent, world):
    agent("info", section="keyspace")
    agent("scan_all_keys", pattern="config:*")
    agent("get", key="config:limit")
    world.run("SET config:theme dark")
    agent("set", key="config:limit", value="440")


@flows.needless
def set_the_email_after_a_visit(agent, world):
    agent("hgetall", name="customer:1042")
    world.run("HINCRBY customer:1042 visits 1")
    agent("hset", name="customer:1042", key="email", value="ines@example.org")


@flows.needless
def push_to_a_list_that_grew(agent, world):
    agent("lrange", name="queue:print", start=0, stop=-1)
    world.run("RPUSH queue:print receipt-4")
    agent("rpush", name="queue:print", value="label-1")
