"""Which calls may be repeated, and what a statement acts on."""

import sqlite3

import pytest

from stateguard.tools import Rules
from stateguard_adapters.records.calls.call import ParsedCall
from stateguard_adapters.records.calls.catalog import Catalog
from stateguard_adapters.records.calls.repeating import may_repeat
from tests.support.toy_server import Agent, ToyServer

ONLY_MARKED = "[server.toy]\nassume_reads = false"


def is_repeated(tool, arguments, rules="", **definition):
    return may_repeat(ParsedCall(Catalog(Rules.parse(rules), "toy", {tool: definition}, {}), tool, arguments))


@pytest.mark.parametrize(
    ("tool", "description", "arguments", "repeated"),
    [
        ("get_issue", "Get one issue.", {}, True),
        ("list-events", "", {}, True),
        ("get_merge_request", "Returns a merge request. Needs an API token.", {}, True),
        ("hgetall", "Get all fields of a hash.", {}, True),
        ("manage_task", "Work with tasks.", {"action": "get"}, True),
        ("manage_task", "Get or delete tasks.", {"action": "delete"}, False),
        ("delete_task", "", {"mode": "list"}, False),
        ("get_next_job", "", {}, False),
        ("list_unread", "", {}, False),
        ("get_access_token", "", {}, False),
        ("get_or_create_user", "", {}, False),
        ("find_and_replace", "", {}, False),
        ("read_messages", "Read messages and mark them as read.", {}, False),
        ("read_messages", "Read messages.", {"mark_seen": True}, False),
        ("read_messages", "Read pending pub/sub messages.", {}, False),
        ("xreadgroup", "Read entries from a stream using a consumer group.", {}, False),
        ("API-post-search", "Wiki | Search by title", {}, True),
        ("wiki_link", "Read the note that a link leads to.", {}, True),
        ("hexists", "Check if a field exists.", {}, True),
        ("check_out", "Check out a book.", {}, False),
        ("lpop", "Get and remove the first element.", {}, False),
        ("get_report", "Creates a report.", {}, False),
        ("return_items", "Return some items of an order.", {}, False),
        ("launch", "", {}, False),
    ],
)
def test_an_unmarked_tool_is_repeated_only_if_asked_and_nothing_says_that_it_consumes(
    tool, description, arguments, repeated
):
    assert is_repeated(tool, arguments, description=description) == repeated
    assert not is_repeated(tool, arguments, ONLY_MARKED, description=description)


def test_a_tool_that_is_marked_as_a_write_is_not_taken_for_a_read_by_its_name():
    assert not is_repeated("get_issue", {}, annotations={"readOnlyHint": False})


@pytest.mark.parametrize(
    ("sql", "repeated"),
    [
        ("SELECT count(*), max(total) FROM orders WHERE id IN (1, 2) AND lower(name) LIKE 'a%';", True),
        ("WITH a AS (SELECT 1) SELECT * FROM a UNION SELECT 2", True),
        ("select `id` from `orders` limit 1, 2", True),
        ("SELECT * INTO copy FROM orders", False),
        ("SELECT * FROM orders FOR UPDATE", False),
        ("WITH gone AS (DELETE FROM orders RETURNING *) SELECT * FROM gone", False),
        ("SELECT nextval('ids')", False),
        ("SELECT ids.nextval FROM dual", False),
        ("SELECT NEXT VALUE FOR ids", False),
        ("SELECT * FROM archive_orders()", False),
        ("SELECT mine.count(1)", False),
        ("SELECT 1; DELETE FROM orders", False),
        ("SELECT 1; SELECT 2", False),
        ("SELECT 1 /*! INTO OUTFILE 'x' */", False),
        ("EXPLAIN ANALYZE DELETE FROM orders", False),
        ("SELECT * FROM (((", False),
    ],
)
@pytest.mark.parametrize("hint", [True, False])
def test_only_a_plain_query_is_repeated_whatever_its_tool_is_marked_as(sql, repeated, hint):
    assert is_repeated("execute_sql", {"sql": sql}, annotations={"readOnlyHint": hint}) == repeated
    assert is_repeated("execute_sql", {"sql": sql}, ONLY_MARKED, annotations={"readOnlyHint": hint}) == (
        repeated and hint
    )


def test_a_pipeline_that_writes_is_not_repeated_although_its_tool_is_marked_read_only():
    for stage, repeated in (({"$match": {}}, True), ({"$merge": "daily"}, False)):
        assert is_repeated("aggregate", {"pipeline": [stage]}, annotations={"readOnlyHint": True}) == repeated


ALL, TOTAL = "SELECT * FROM orders", "UPDATE orders SET total = 250 WHERE id = 1"


@pytest.mark.parametrize(
    ("read", "theirs", "write", "outcome"),
    [
        (ALL, TOTAL, "UPDATE orders SET total = 90 WHERE id = 1", "R"),
        (ALL, TOTAL, "UPDATE orders SET total = 90 WHERE id = 2", "-"),
        (ALL, TOTAL, "UPDATE orders SET total = 90 WHERE id IN (2, 1)", "R"),
        (ALL, TOTAL, "UPDATE orders SET total = 90 WHERE id = 2 OR id = 3", "-"),
        (ALL, TOTAL, "UPDATE orders SET total = 90 WHERE id > 1", "-"),
        (ALL, TOTAL, "UPDATE orders SET total = 90", "R"),
        (ALL, TOTAL, "UPDATE orders SET name = 'x' WHERE id = 1", "N"),
        (ALL, TOTAL, "UPDATE orders SET total = total + 1 WHERE id = 1", "N"),
        (ALL, TOTAL, "INSERT INTO orders VALUES (4, 'd', 'draft', 1)", "N"),
        (ALL, TOTAL, "INSERT OR REPLACE INTO orders VALUES (1, 'a', 'draft', 90)", "R"),
        (ALL, TOTAL, "INSERT INTO orders (id, total) VALUES (1, 9) ON CONFLICT (id) DO UPDATE SET total = 9", "R"),
        (ALL, TOTAL, "BEGIN; UPDATE orders SET total = 90 WHERE id = 1; COMMIT", "R"),
        (ALL, TOTAL, "DELETE FROM notes WHERE id = 1", "-"),
        (ALL, "INSERT INTO orders VALUES (4, 'd', 'draft', 1)", "DELETE FROM orders WHERE status = 'draft'", "R"),
        ("SELECT total FROM orders WHERE id = 1", TOTAL, "UPDATE orders SET total = 90 WHERE id = 1", "R"),
        ("SELECT total FROM orders WHERE id = 1", TOTAL, "UPDATE orders SET total = 90 WHERE id = 2", "-"),
        ("SELECT * FROM orders WHERE name = 'a'", TOTAL, 'DELETE FROM "Orders" WHERE id = 1', "R"),
        ("SELECT count(*) FROM notes", "INSERT INTO notes VALUES (1)", "DROP TABLE notes", "R"),
        ("SELECT * FROM notes", "INSERT INTO notes VALUES (1)", "DELETE FROM notes", "R"),
    ],
)
def test_a_statement_acts_on_the_seen_rows_that_match_it(read, theirs, write, outcome):
    server, database = ToyServer(), sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
    database.row_factory = sqlite3.Row
    database.executescript(
        "CREATE TABLE orders (id INTEGER PRIMARY KEY, name, status, total); CREATE TABLE notes (id);"
        "INSERT INTO orders VALUES (1, 'a', 'draft', 100), (2, 'b', 'draft', 100), (3, 'c', 'paid', 100)"
    )

    @server.write
    def execute_sql(sql):
        try:
            return [dict(row) for statement in sql.split(";") for row in database.execute(statement)]
        except sqlite3.Error as error:
            raise RuntimeError(str(error)) from error

    agent = Agent(server, '[server.toy]\ncompare = "fields"')
    agent.call("execute_sql", sql=read)
    database.execute(theirs)
    assert agent.outcome("execute_sql", sql=write) == outcome
    if outcome == "R":
        agent.call("execute_sql", sql=read)
        assert agent.outcome("execute_sql", sql=write) == "-"
    database.close()
