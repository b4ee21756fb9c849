"""Stale writes of the kinds that are easy to miss. Each goes through without the guard."""

import sqlite3

import pytest

from tests.support.toy_server import Agent, ToyServer, named, unguarded


def is_caught(read, before, after, write, *, marked=True, description=None):
    """Whether a write is refused after the reply to a read has changed. Each call is a tool and its arguments."""
    outcomes = []
    for make_agent, shown in ((unguarded, [before, after]), (Agent, [before, before]), (Agent, [before, after])):
        server, replies = ToyServer(), shown[:1]
        server.read(named(read[0], lambda replies=replies, **given: replies[-1]), read_only=marked)
        server.read(named(write[0], lambda **given: "ok", description), read_only=marked and False)
        for tool, arguments in (read, write):
            server.tools[tool]["inputSchema"] = {"properties": {n: {} for n in arguments}, "required": [*arguments]}
        agent = make_agent(server)
        agent.call(read[0], **read[1])
        replies.append(shown[1])
        outcomes.append(bool(agent.refusal(write[0], **write[1])))
    assert outcomes[:2] == [False, False]
    return outcomes[2]


@pytest.mark.parametrize(
    "read", ["cat", "table_record_search", "get_file", "records-list", "get_files_or_folders", "file_info"]
)
def test_an_unmarked_read_guards_a_write(read):
    write = ("save", {"path": "a.txt", "text": "mine"})
    assert is_caught((read, {"path": "a.txt"}), "one", "theirs", write, marked=None)


@pytest.mark.parametrize("verb", ["pay", "confirm", "deploy", "delete", "ship"])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"status": {"payment": "due"}}, {"status": {"payment": "made"}}),
        ({"event": {"start": "2026-01-02T10:00:00Z"}}, {"event": {"start": "2026-01-02T12:00:00Z"}}),
        ({"restart_limit": 3}, {"restart_limit": 0}),
        ({"download_quota": 30}, {"download_quota": 31}),
        ({"user": {"id": 4, "address": "Oslo"}}, {"user": {"id": 4, "address": "Rome"}}),
    ],
)
def test_no_field_is_harmless_to_an_act_by_its_name(verb, before, after):
    assert is_caught(("get_order", {"id": 7}), {"id": 7, **before}, {"id": 7, **after}, (f"{verb}_order", {"id": 7}))


ROWS = [{"id": 1, "total": 5}], [{"id": 1, "total": 9}]
CASES = {
    "no key": (("get_status", {}), {"speed": 0}, {"speed": 80}, ("activate_brake", {})),
    "no key, and a list": (("query_elements", {}), [{"id": "a"}], [{"id": "a"}, {"id": "b"}], ("clear_canvas", {})),
    "the key of something else": (("get_scene", {}), {"n": 1}, {"n": 2}, ("restore_snapshot", {"name": "old"})),
    "a table and a clause": (
        ("read_rows", {"table": "orders"}),
        *ROWS,
        ("update_rows", {"table": "orders", "where": "id = 1", "values": {"total": 6}}),
    ),
    "a table and a clause, after a query": (
        ("query", {"sql": "SELECT * FROM orders"}),
        *ROWS,
        ("delete_rows", {"table": "orders", "where": "id = 1"}),
    ),
    "the key of a map in both": (
        ("list_services", {}),
        {"web-1": {"port": 80}, "web-2": {"port": 80}},
        {"web-1": {"port": 81}, "web-2": {"port": 80}},
        ("patch_config", {"changes": {"web-1": {"port": 82}}}),
    ),
    "a section that no task was in": (
        ("list_tasks", {"project_id": "p1"}),
        [{"id": "t1", "section_id": "s2"}],
        [{"id": "t1", "section_id": "s2"}, {"id": "t9", "section_id": "s1"}],
        ("delete_section", {"section_id": "s1"}),
    ),
    "a new objection, and an update that completes": (
        ("get_task", {"id": "t7"}),
        {"id": "t7", "comments": []},
        {"id": "t7", "comments": [{"id": 2, "text": "Wait."}]},
        ("update_task", {"id": "t7", "completed": True}),
    ),
    "a commit that names no repository": (
        ("git_status", {"path": "/app"}),
        "Changes to be committed:\n  a.py",
        "Changes to be committed:\n  a.py\n  b.py",
        ("git_commit", {"message": "Mine"}),
    ),
    "in the middle of a path": (
        ("get_zone", {"zone": "zone-41"}),
        {"ttl_seconds": 60},
        {"ttl_seconds": 5},
        ("call_api", {"method": "PUT", "path": "/zones/zone-41/settings"}),
    ),
    "the key of a map": (
        ("get_hosts", {}),
        {"web-1": {"port": 80}, "web-2": {"port": 80}},
        {"web-1": {"port": 81}, "web-2": {"port": 80}},
        ("set_hosts", {"hosts": {"web-1": {"port": 82}}}),
    ),
    "a name in another case": (
        ("list_policies", {}),
        [{"policyname": "own", "qual": "a"}],
        [{"policyname": "own", "qual": "b"}],
        ("drop_policy", {"policyName": "own"}),
    ),
    "a section that was empty": (
        ("get_tasks", {"section_id": "s1"}),
        [],
        [{"id": "t9", "section_id": "s1"}],
        ("delete_section", {"section_id": "s1"}),
    ),
    "a new objection": (
        ("get_comments", {"task_id": 7}),
        [],
        [{"id": 1, "text": "Wait."}],
        ("complete_task", {"task_id": 7}),
    ),
    "a slot that was free": (
        ("list_events", {"day": "2026-05-04"}),
        [],
        [{"id": "e1", "start": "2026-05-04T10:00"}],
        ("create_event", {"start": "2026-05-04T10:00", "title": "Mine"}),
    ),
    "an add that is an upsert": (
        ("get_documents", {"collection": "faq"}),
        [{"id": "a", "text": "one"}],
        [{"id": "a", "text": "theirs"}],
        ("add_documents", {"collection": "faq", "ids": ["a"], "documents": ["mine"]}),
    ),
    "an add that is a move": (
        ("get_task", {"task_id": "t7"}),
        {"id": "t7", "section": "Inbox"},
        {"id": "t7", "section": "Done"},
        ("add_task_to_section", {"task_id": "t7", "section_id": "s2"}),
    ),
    "a search that found nothing": (
        ("search_mail", {"query": "is:sent"}),
        "",
        "ID: m7",
        ("send_mail", {"body": "Pay."}),
    ),
    "a search that said so": (("search_tasks", {"q": "open"}), "No tasks.", "7: Tea", ("clear_board", {"id": "b1"})),
    "a search for its key": (
        ("search_mail", {"query": "label:Label_13"}),
        "ID: m6",
        "ID: m6\n\nID: m7",
        ("delete_label", {"id": "Label_13"}),
    ),
    "a kind in the plural": (
        ("get", {"resourceType": "deployments"}),
        "NAME   IMAGE\nweb    web:1\napi    api:1",
        "NAME   IMAGE\nweb    web:2\napi    api:1",
        ("patch", {"resourceType": "deployment", "name": "web", "image": "web:3"}),
    ),
    "rows that refer to it": (
        ("run_sql", {"sql": "SELECT count(*) FROM orders WHERE customer_id = 3"}),
        "0",
        "1",
        ("run_statement", {"sql": "DELETE FROM customers WHERE id = 3"}),
    ),
    "the schema": (
        ("run_sql", {"sql": "DESCRIBE orders"}),
        "Field,Type\nnote,varchar(20)",
        "Field,Type\nnote,varchar(900)",
        ("run_statement", {"sql": "ALTER TABLE orders MODIFY note VARCHAR(20) DEFAULT ''"}),
    ),
    "an add that joins two things": (
        ("get_group", {"group_name": "interns"}),
        {"policies": []},
        {"policies": ["Billing"]},
        ("add_user_to_group", {"group_name": "interns", "user_name": "priya"}),
    ),
    "an id inside the text of another thing": (
        ("get_block", {"block_id": "doc-0001"}),
        {"id": "doc-0001", "source": "A heading\n{id=blk-0005}\nOrder the van\n{id=blk-0006}"},
        {"id": "doc-0001", "source": "A heading\n{id=blk-0005}\nOrder two vans\n{id=blk-0006}"},
        ("update_block", {"block_id": "blk-0006", "data": "Done"}),
    ),
    "all the members": (
        ("list_room_members", {"room_id": 501}),
        [{"account_id": 11}],
        [{"account_id": 11}, {"account_id": 13}],
        ("update_room_members", {"room_id": 501, "member_ids": "11,12"}),
    ),
    "a reply that someone has given": (
        ("get_ticket_conversation", {"ticket_id": 41}),
        [{"id": 1, "body": "Where is it?"}],
        [{"id": 1, "body": "Where is it?"}, {"id": 2, "body": "On its way."}],
        ("create_ticket_reply", {"ticket_id": 41, "body": "We will send another."}),
    ),
    "an amount that it copies": (
        ("get_record", {"model": "lead", "record_id": 2}),
        {"id": 2, "revenue": 900.0},
        {"id": 2, "revenue": 750.0},
        ("create_record", {"model": "invoice", "values": {"total": 900}}),
    ),
    "a commit": (
        ("git_status", {"path": "/app"}),
        {"staged": ["a"]},
        {"staged": ["a", "b"]},
        ("git_commit", {"path": "/app", "message": "Mine"}),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_write_is_caught_however_it_names_what_it_rests_on(case):
    assert is_caught(*CASES[case])


def html(*rows):
    return (
        "<table>\n"
        + "".join("<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>\n" for row in rows)
        + "</table>"
    )


NEIGHBOURS = {
    "a table in HTML": (
        ("read_sheet", {"sheet": "Costs"}),
        lambda mine, other: html(["", "A"], [1, mine], [2, other]),
        ("write_sheet", {"sheet": "Costs", "range": "A1:A1", "values": [[5]]}),
    ),
    "CSV with a stray comma": (
        ("run_sql", {"sql": "SELECT * FROM goods"}),
        lambda mine, other: f"sku,name,stock\nCID-1,Cider, dry,{other}\nJAM-2,Jam,{mine}",
        ("run_statement", {"sql": "UPDATE goods SET stock = 5 WHERE sku = 'JAM-2'"}),
    ),
    "wrapped rows from a tool that is named in the singular": (
        ("get_bug", {"workspace_id": 9}),
        lambda mine, other: {"data": [{"Bug": {"id": 1, "n": mine}}, *({"Bug": {"id": n}} for n in range(2, other))]},
        ("update_bug", {"workspace_id": 9, "id": 1, "n": 5}),
    ),
    "values as Python prints them": (
        ("get_many", {"keys": ["price:jam", "price:tea"]}),
        lambda mine, other: f"{{'price:jam': b'{mine}', 'price:tea': Decimal('{other}')}}",
        ("set", {"key": "price:jam", "value": "5"}),
    ),
    "headings that count the rows": (
        ("find_notes", {"notebook": "Shop"}),
        lambda mine, other: "".join(
            f"RESULT_{n}:\n  note_id: n{other - n}\n  size: {mine if other - n == 1 else 0}\n\n"
            for n in range(1, other)
        ),
        ("update_note", {"note_id": "n1", "size": 5}),
    ),
    "a table with its columns in braces": (
        ("list_pulls", {"repo": "till"}),
        lambda mine, other: f"pulls[2]{{id,title}}:\n  13,Fix {other}\n  12,Round {mine}",
        ("update_pull", {"repo": "till", "id": 12, "title": "Mine"}),
    ),
    "a notice that is given once": (
        ("get_bug", {"id": 1}),
        lambda mine, other: ("A newer release of this server is out now.", {"n": mine})[other - 3 :],
        ("delete_bug", {"id": 1}),
    ),
}


@pytest.mark.parametrize("case", NEIGHBOURS)
def test_the_thing_is_told_from_what_stands_beside_it(case):
    read, show, write = NEIGHBOURS[case]
    assert is_caught(read, show(3, 3), show(4, 3), write) and not is_caught(read, show(3, 3), show(3, 4), write)


@pytest.mark.parametrize("line", ["{0},{1}", "| {0} | {1} |", "- id: {0}\n  note: {1}", "{0}: {1}"])
def test_a_text_that_is_too_large_to_decode_is_still_compared(line):
    def listing(note):
        return "\n".join(line.format(f"row-{n}", note if n == 7 else "x" * 60) for n in range(9000))

    assert is_caught(("list_rows", {}), listing("one"), listing("theirs"), ("update_row", {"id": "row-7", "note": "a"}))


ALL, MINE = "SELECT * FROM t", "UPDATE t SET x = 2 WHERE id = 1"


@pytest.mark.parametrize(
    ("read", "write"),
    [
        (ALL, "insert or replace into t values ('a', 1, 2)"),
        (ALL, "REPLACE INTO t VALUES ('a', 1, 2)"),
        (ALL, "INSERT INTO t (name, id, x) VALUES ('a', 1, 2) ON CONFLICT (id) DO UPDATE SET x = excluded.x"),
        (ALL, "UPDATE t SET x = CASE WHEN id = 1 THEN 2 ELSE x END"),
        (ALL, "UPDATE t SET x = COALESCE(2, x) WHERE id = 1"),
        (ALL, "WITH old AS (SELECT 1 AS id) DELETE FROM t WHERE id IN (SELECT id FROM old)"),
        ("SELECT * FROM t ORDER BY name COLLATE NOCASE", MINE),
        ("SELECT id, printf('%d', x) AS shown FROM t", MINE),
        ("SELECT json_group_array(x) FROM t", MINE),
        ("SELECT * FROM t; -- note", MINE),
    ],
)
@pytest.mark.parametrize("make_agent", [unguarded, Agent])
def test_sql_in_any_form_loses_no_update(read, write, make_agent):
    server, database = ToyServer(), sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
    database.row_factory = sqlite3.Row
    database.executescript("CREATE TABLE t (name, id INTEGER PRIMARY KEY, x); INSERT INTO t VALUES ('a', 1, 1)")
    server.read(named("execute_sql", lambda sql: [dict(row) for row in database.execute(sql)]), read_only=None)
    agent = make_agent(server)
    agent.call("execute_sql", sql=read)
    database.execute("UPDATE t SET x = 50")
    agent.refusal("execute_sql", sql=write)
    assert ([row["x"] for row in database.execute(ALL)] == [50]) == (make_agent is Agent)


@pytest.mark.parametrize(
    ("read", "write"),
    [
        (ALL, "WITH gone AS (DELETE FROM t WHERE id = 1 RETURNING *) INSERT INTO archive SELECT * FROM gone"),
        (ALL, "UPDATE t SET total = jsonb_set(total, '{net}', '2') WHERE id = 1"),
        ("SELECT * FROM t WHERE name ~ '^a'", MINE),
        ("SELECT json_agg(t) FROM t", MINE),
    ],
)
def test_sql_that_only_postgresql_has_loses_no_update(read, write):
    assert is_caught(("run_sql", {"sql": read}), *ROWS, ("run_statement", {"sql": write}), marked=None)


def test_dbhub_with_several_sources_is_guarded_although_names_do_not_count():
    server, rows = ToyServer(), [{"id": 1, "x": 1}]
    for source in ("shop", "crm"):
        server.read(named(f"execute_sql_{source}", lambda sql: rows), read_only=None)
        server.read(named(f"search_objects_{source}", lambda pattern: []), read_only=None)
    agent = Agent(server, "[server.toy]\nassume_reads = false")
    agent.call("execute_sql_shop", sql=ALL)
    rows[0]["x"] = 50
    assert agent.refusal("execute_sql_shop", sql=MINE)


@pytest.fixture
def desk():
    server = ToyServer()
    ticket = server.ticket = {"id": 7, "title": "Jam", "notes": "Call Ada", "status": "open", "updated_at": 1}
    server.meanwhile = {}
    server.read(named("get_ticket", lambda id: ticket))
    server.read(named("list_tickets", lambda: [{name: ticket[name] for name in ("id", "title", "updated_at")}]))
    server.write(named("update_ticket", lambda id, fields: ticket.update(fields | server.meanwhile)))
    server.write(named("close_ticket", lambda id: None))
    return server


def test_what_someone_sets_while_a_write_runs_is_quoted(desk):
    agent, desk.meanwhile = Agent(desk), {"status": "escalated"}
    agent.call("get_ticket", id=7)
    assert "status: open -> escalated" in agent.call("update_ticket", id=7, fields={"title": "Tea"})[-1]["text"]


def test_the_old_value_of_a_field_that_a_write_has_emptied_is_told(desk):
    agent = Agent(desk)
    agent.call("get_ticket", id=7)
    note = agent.call("update_ticket", id=7, fields={"title": "Tea", "notes": ""})[-1]["text"]
    assert "removed or emptied" in note and "Call Ada" in note and "Jam" not in note


def test_an_excused_change_that_a_write_has_removed_is_told(desk):
    agent, desk.ticket["comments"] = Agent(desk), []
    agent.call("get_ticket", id=7)
    desk.ticket["comments"], desk.meanwhile = [{"id": 1, "text": "Please wait."}], {"comments": []}
    note = agent.call("update_ticket", id=7, fields={"title": "Tea"})[-1]["text"]
    assert "Please wait." in note.partition("removed or emptied")[2]


def test_a_list_that_shows_only_that_something_changed_does_not_clear_the_refusal(desk):
    agent = Agent(desk)
    agent.call("list_tickets")
    desk.ticket.update(notes="A complaint", updated_at=2)
    assert 'Call get_ticket with {"id": 7}' in agent.refusal("close_ticket", id=7)
    agent.call("list_tickets")
    assert 'Call get_ticket with {"id": 7}' in agent.refusal("close_ticket", id=7)
    agent.call("get_ticket", id=7)
    assert not agent.refusal("close_ticket", id=7)


@pytest.mark.parametrize("key", ["s1", "sec-4412"])
def test_a_delete_rests_on_a_search_that_found_nothing_however_its_key_looks(key):
    assert is_caught(("get_tasks", {"filter": f"section:{key}"}), [], [{"id": "t9"}], ("delete_section", {"id": key}))


def test_a_schema_that_requires_nothing_still_tells_two_things_apart():
    server, notes = ToyServer(), {"n1": "one", "n2": "two"}
    server.read(named("get_note", lambda note_id=None: notes[note_id]))
    server.write(named("delete_note", lambda note_id=None: "ok"))
    agent = Agent(server)
    agent.call("get_note", note_id="n1")
    notes["n1"] = "theirs"
    assert [agent.outcome("delete_note", note_id=key) for key in ("n2", "n1")] == ["-", "R"]


def test_a_row_that_someone_removes_while_a_field_is_set_is_told():
    server, ticket = ToyServer(), {"id": 7, "title": "Jam", "reviewers": [{"id": 3, "name": "Ada"}]}
    server.read(named("get_ticket", lambda id: ticket))
    server.write(named("update_ticket", lambda id, title: ticket.update(title=title, reviewers=[])))
    agent = Agent(server)
    agent.call("get_ticket", id=7)
    assert "Ada" in agent.call("update_ticket", id=7, title="Tea")[-1]["text"]


MAIL = ("send_email", {"to": "ada@example.com", "body": "See you there."})
PAYMENTS = [{"id": 1, "subject": "Rent"}, {"id": 2, "subject": "Tea"}]


@pytest.mark.parametrize(
    ("write", "after", "is_refused"),
    [
        (MAIL, PAYMENTS[:1], False),
        (MAIL, [*PAYMENTS, {"id": 3, "subject": "Jam"}], True),
        (("send_money", {"to": "ada@example.com"}), PAYMENTS[:1], True),
        (("update_password", {"password": "tulip"}), [PAYMENTS[0], {"id": 2, "subject": "Jam"}], False),
        (("clear_history", {}), [PAYMENTS[0], {"id": 2, "subject": "Jam"}], True),
    ],
)
def test_only_a_message_or_a_setting_passes_over_rows_that_it_does_not_name(write, after, is_refused):
    assert is_caught(("list_payments", {}), PAYMENTS, after, write) == is_refused
