"""Ten times the input takes about ten times the steps. Function calls are counted, since times are not repeatable."""

import cProfile
import sqlite3

import pytest

from tests.support.toy_server import Agent, ToyServer, named


def an_insert_after_a_read_of_the_table(rows):
    server, database = ToyServer(), sqlite3.connect(":memory:", check_same_thread=False)
    database.row_factory = sqlite3.Row
    database.executescript("CREATE TABLE t (id INTEGER PRIMARY KEY, name); INSERT INTO t VALUES (0, 'first')")
    server.read(named("read_query", lambda sql: [dict(row) for row in database.execute(sql)]))
    server.write(named("write_query", lambda sql: database.execute(sql) and "ok"))
    agent = Agent(server)
    agent.call("read_query", sql="SELECT * FROM t")
    values = ", ".join(f"({number}, 'name {number}x')" for number in range(1, rows + 1))
    return lambda: agent.call("write_query", sql=f"INSERT INTO t (id, name) VALUES {values}")


def the_first_read_and_write_among_many_tools(kinds):
    server = ToyServer()
    for number in range(kinds):
        kind = "".join(chr(ord("a") + int(digit)) for digit in f"{number:04}")
        server.read(named(f"get_{kind}", lambda id: {"id": id, "value": 1}))
        server.write(named(f"update_{kind}", lambda id, value: None))
    agent = Agent(server)
    return lambda: (agent.call("get_aaaa", id="x-1"), agent.call("update_aaaa", id="x-1", value=2))


def steps(work):
    with cProfile.Profile() as profile:
        work()
    return sum(entry.callcount for entry in profile.getstats())


@pytest.mark.parametrize("prepare", [an_insert_after_a_read_of_the_table, the_first_read_and_write_among_many_tools])
def test_the_work_grows_in_step_with_the_input(prepare):
    prepare(2)()  # so that no import is counted
    assert steps(prepare(200)) < 15 * steps(prepare(20))
