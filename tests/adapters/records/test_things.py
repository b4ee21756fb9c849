"""How a thing is known again: by another spelling, an alias, a place, a part, or the reply that made it."""

import pytest

from tests.support.toy_server import Agent, ToyServer, named

BY_FIELDS = '[server.toy]\ncompare = "fields"'


@pytest.mark.parametrize(
    ("shown", "written"),
    [
        ("APP-7", "app-7"),
        ("My Note", "my-note"),
        ("notes/a.md", "./notes/a"),
        ("/vault/notes/a.md", "notes/a.md"),
        ("https://a.invalid/pages/7", "7"),
        ("#7", 7),
        ("0b5e7c1a-52f0-4c6e-9d3b-7f1e2a4c8d90", "0b5e7c1a52f04c6e9d3b7f1e2a4c8d90"),
    ],
)
@pytest.mark.parametrize("read", ["get_page", "list_pages"])
def test_one_thing_may_have_two_spellings(shown, written, read):
    server, page = ToyServer(), {"ref_id": shown, "text": "one"}
    server.read(named("get_page", lambda identifier: page["text"]))
    server.read(named("list_pages", lambda identifier: [{"id": shown, "text": page["text"]}, {"id": "x", "text": ""}]))
    server.write(named("write_page", lambda page_id, text: None))
    agent = Agent(server)
    agent.call(read, identifier=shown if read == "get_page" else "")
    page["text"] = "theirs"
    assert "+theirs" in agent.refusal("write_page", page_id=written, text="mine")


def test_a_file_of_the_same_name_in_another_folder_is_another_thing():
    server, files = ToyServer(), {"docs/README.md": "one"}
    server.read(named("read_file", lambda path: files[path]))
    server.write(named("write_file", lambda path, content: None))
    agent = Agent(server)
    agent.call("read_file", path="docs/README.md")
    files["docs/README.md"] = "theirs"
    assert not agent.refusal("write_file", path="README.md", content="mine")


def test_a_list_that_shows_a_title_beside_an_id_joins_a_read_by_one_to_a_write_by_the_other():
    server, texts = ToyServer(), ["one"]
    server.read(named("list_pages", lambda: [{"id": 3, "title": "Runbook"}]))
    server.read(named("read_page", lambda title: texts[-1]))
    server.write(named("update_page", lambda page_id, content: None))
    agent = Agent(server)
    agent.call("list_pages")
    agent.call("read_page", title="Runbook")
    texts.append("theirs")
    assert 'Call read_page with {"title": "Runbook"}' in agent.refusal("update_page", page_id=3, content="mine")


@pytest.mark.parametrize(
    "reply", [lambda task: task, lambda task: {"ok": True, "task": task}, "Created task #{0[id]}".format]
)
@pytest.mark.parametrize("read", ["get_task", "list_tasks"])
def test_the_reply_to_a_create_is_a_read(reply, read):
    server, tasks = ToyServer(), {}
    reads = {"get_task": lambda task_id: tasks[int(task_id)], "list_tasks": lambda: list(tasks.values())}
    server.read(named(read, reads[read]))
    server.write(
        named("create_task", lambda title: reply(tasks.setdefault(4, {"id": 4, "title": title, "notes": "None"})))
    )
    server.write(named("update_task", lambda task_id, notes: tasks[task_id].update(notes=notes)))
    agent = Agent(server)
    agent.call("create_task", title="Buy tea")
    assert not agent.refusal("update_task", task_id=4, notes="Green")
    tasks[4]["notes"] = "theirs"
    refusal = agent.refusal("update_task", task_id=4, notes="mine")
    assert "notes" in refusal and f"Call {read}" in refusal and "theirs" not in refusal


def test_creating_what_someone_has_made_since_the_list_was_seen_is_refused():
    server, names = ToyServer(), ["main"]
    server.read(named("list_branches", lambda: [{"name": name} for name in names]))
    server.write(named("create_branch", lambda name: names.append(name)))
    agent = Agent(server)
    agent.call("list_branches")
    names.append("fix")
    assert not agent.refusal("create_branch", name="docs")
    assert "added" in agent.refusal("create_branch", name="fix")


@pytest.fixture
def forge():
    """One tool for all the reads of a pull request, and one for its writes."""
    server = ToyServer()
    pull = server.pull = {
        "get": {"number": 5, "title": "Fix", "head": {"sha": "a1"}},
        "get_reviews": [],
        "get_logs": "",
    }
    server.read(named("pull_request_read", lambda method, pullNumber: pull[method]))
    server.write(named("pull_request_write", lambda method, pullNumber, title=None: "ok"))
    for tool, methods in (("pull_request_read", list(pull)), ("pull_request_write", ["update", "merge"])):
        server.tools[tool]["inputSchema"]["properties"]["method"] = {"enum": methods}
    agent = server.agent = Agent(server)
    for method in pull:
        agent.call("pull_request_read", method=method, pullNumber=5)
    return server


def test_a_read_of_a_part_does_not_displace_the_read_of_the_thing(forge):
    forge.pull["get"]["head"]["sha"] = "b2"
    assert '"method": "get",' in forge.agent.refusal("pull_request_write", method="merge", pullNumber=5)


def test_a_part_counts_for_an_act_and_a_discussion_not_for_a_write_that_sets_a_field(forge):
    assert not forge.agent.refusal("pull_request_write", method="merge", pullNumber=5)
    forge.pull["get_reviews"].append({"id": 1, "body": "Do not merge."})
    assert not forge.agent.refusal("pull_request_write", method="update", pullNumber=5, title="Fix")
    assert "Do not merge." in forge.agent.refusal("pull_request_write", method="merge", pullNumber=5)


LISTS = {
    "a bare list": lambda items: items,
    "objects that give their index": lambda items: {
        "paragraphs": [{"index": i, "text": t} for i, t in enumerate(items)]
    },
    "lines": "\n".join,
    "numbered lines": lambda items: "\n".join(f"{index}: {text}" for index, text in enumerate(items)),
}


@pytest.mark.parametrize("form", LISTS)
def test_a_position_is_a_key_and_what_stands_there_can_shift(form):
    server, items = ToyServer(), ["one", "two", "three", "four", "five", "six"]
    server.read(named("get_document", lambda filename: LISTS[form](items)))
    server.write(named("delete_paragraph", lambda filename, paragraph_index: items.pop(paragraph_index) and "ok"))
    agent = Agent(server)
    agent.call("get_document", filename="a.docx")
    assert not agent.refusal("delete_paragraph", filename="a.docx", paragraph_index=1)
    items[4] = "a neighbour"
    assert not agent.refusal("delete_paragraph", filename="a.docx", paragraph_index=1)
    items.insert(0, "theirs")
    assert agent.refusal("delete_paragraph", filename="a.docx", paragraph_index=1)
    agent.call("get_document", filename="a.docx")
    assert not agent.refusal("delete_paragraph", filename="a.docx", paragraph_index=1)


SHEETS = {
    "rows": lambda rows: {"range": "A1:B4", "values": rows},
    "cells": lambda rows: {
        "cells": [
            {"address": f"{c}{n}", "value": v} for n, row in enumerate(rows, 1) for c, v in zip("AB", row, strict=True)
        ]
    },
    "CSV": lambda rows: "\n".join(f"{name},{value}" for name, value in rows),
}


@pytest.mark.parametrize("form", SHEETS)
def test_a_range_is_a_key_and_the_total_that_it_moves_is_the_agents_own(form):
    server, rows = ToyServer(), [["item", "cost"], ["tea", 3], ["jam", 4]]

    @server.read
    def read_range(filepath, sheet_name):
        return SHEETS[form]([*rows, ["sum", sum(row[1] for row in rows[1:])]])

    @server.write
    def write_range(filepath, sheet_name, start_cell, data):
        if start_cell != "B4":
            rows[int(start_cell[1]) - 1][1] = data[0][0]

    agent, sheet = Agent(server), {"filepath": "a.xlsx", "sheet_name": "Costs"}
    agent.call("read_range", **sheet)
    assert not agent.refusal("write_range", **sheet, start_cell="B2", data=[[5]])
    assert not agent.refusal("write_range", **sheet, start_cell="B4", data=[["=SUM(B2:B3)"]])
    rows[2][1] = 40
    assert not agent.refusal("write_range", **sheet, start_cell="B2", data=[[6]])
    assert not agent.refusal("write_range", filepath="a.xlsx", sheet_name="Other", start_cell="B4", data=[[6]])
    assert "40" in agent.refusal("write_range", **sheet, start_cell="B3", data=[[7]])


def test_a_read_of_one_place_does_not_displace_a_read_of_another():
    server, items = ToyServer(), ["one", "two"]
    server.read(named("get_paragraph", lambda filename, index: {"index": index, "text": items[index]}))
    server.write(named("delete_paragraph", lambda filename, index: None))
    agent = Agent(server)
    for index in (1, 0):
        agent.call("get_paragraph", filename="a.docx", index=index)
    items[1] = "theirs"
    assert "+theirs" in agent.refusal("delete_paragraph", filename="a.docx", index=1)


def test_a_search_hit_is_known_by_its_first_field_however_that_is_called():
    server, hit = ToyServer(), {"p": "Farms/Mill Farm.md", "ex": "On Mondays."}
    server.read(named("search_notes", lambda query: [hit]))
    server.write(named("delete_note", lambda path: None))
    agent = Agent(server)
    agent.call("search_notes", query="Mondays")
    hit["ex"] = "On Mondays, by contract."
    assert agent.refusal("delete_note", path="Farms/Mill Farm.md")


@pytest.fixture
def vault():
    server = ToyServer()
    notes = server.notes = {"plan": "# Plan\n\n## Costs\n100 a day\n\n## Team\nAda\n", "index": "See [[plan]].\n"}

    @server.read
    def read_note(path):
        return notes[path]

    @server.write
    def edit_note(path, old_text, new_text):
        notes[path] = notes[path].replace(old_text, new_text)

    @server.write
    def write_note(path, content):
        notes[path] = content

    @server.write
    def rename_note(old_path, new_path):
        notes[new_path] = notes.pop(old_path)
        notes.update({path: text.replace(f"[[{old_path}]]", f"[[{new_path}]]") for path, text in notes.items()})

    server.write(named("update_section", lambda path, heading, content: None))
    server.agent = Agent(server)
    for path in notes:
        server.agent.call("read_note", path=path)
    return server


def test_an_edit_passes_while_its_old_text_is_as_seen(vault):
    vault.notes["plan"] = vault.notes["plan"].replace("100 a day", "100 a week")
    assert vault.agent.outcome("edit_note", path="plan", old_text="Ada", new_text="Bo") == "N"
    assert not vault.agent.refusal("edit_note", path="plan", old_text="Bo", new_text="Cy")
    assert "a week" in vault.agent.refusal("edit_note", path="plan", old_text="100", new_text="90")
    assert "a week" in vault.agent.refusal("write_note", path="plan", content="Anew")


def test_a_section_is_found_by_its_heading(vault):
    vault.notes["plan"] = vault.notes["plan"].replace("100", "250")
    assert not vault.agent.refusal("update_section", path="plan", heading="Team", content="Bo")
    assert "+250" in vault.agent.refusal("update_section", path="plan", heading="Costs", content="90")


@pytest.mark.parametrize("theirs", ["", "And more.\n"])
def test_the_links_that_a_rename_rewrites_are_the_agents_own_and_nothing_else_is(vault, theirs):
    assert not vault.agent.refusal("rename_note", old_path="plan", new_path="roadmap")
    vault.notes["index"] += theirs
    assert bool(vault.agent.refusal("write_note", path="index", content="Anew")) == bool(theirs)


def test_indentation_counts_although_decoding_leaves_it_out(vault):
    vault.agent.call("write_note", path="plan", content="if a:\n  b()\n  c()\n")
    vault.notes["plan"] = "if a:\n    b()\n    c()\n"
    assert vault.agent.refusal("write_note", path="plan", content="Anew")


@pytest.mark.parametrize("text", ['{"version": 1, "name": "app"}', "version: 1\nname: app\n"])
def test_a_field_of_a_document_that_is_overwritten_counts_whatever_it_is_called(vault, text):
    vault.agent.call("write_note", path="plan", content=text)
    vault.notes["plan"] = text.replace("1", "2")
    assert vault.agent.refusal("write_note", path="plan", content=text.replace("app", "mine"))


def test_a_field_of_a_hash_is_a_thing_and_its_neighbour_another():
    server, fields = ToyServer(), {"name": "Ada", "plan": "free", "city": "Oslo"}
    server.read(named("hgetall", lambda name: fields, "Get all fields of a hash."))
    server.write(named("hset", lambda name, key, value: fields.update({key: value}), "Set a field of a hash."))
    agent = Agent(server)
    agent.call("hgetall", name="user:1")
    fields["city"] = "Rome"
    assert not agent.refusal("hset", name="user:1", key="plan", value="paid")
    assert not agent.refusal("hset", name="user:1", key="plan", value="free")
    assert not agent.refusal("hset", name="user:2", key="city", value="Rome")
    assert "+Rome" in agent.refusal("hset", name="user:1", key="city", value="Bern")


def test_what_a_server_adds_to_a_write_is_quoted_once_and_refuses_nothing():
    server, task = ToyServer(), {"id": 1, "notes": "a", "status": "open", "priority": None, "column": "Backlog"}

    @server.read
    def get_task(id):
        return task

    @server.write
    def update_task(id, notes=None, status=None):
        task.update({"notes": f"<p>{notes.strip('*').title()}</p>", "priority": "Medium"} if notes else {})
        task.update({"status": "In Progress", "column": "Sprint", "started_by": "Ada"} if status else {})

    agent = Agent(server)
    agent.call("get_task", id=1)
    changes = ({"notes": "**buy tea**"}, {"status": "started"}, {"notes": "and jam"})
    assert [agent.outcome("update_task", id=1, **change) for change in changes] == ["N", "N", "-"]


def test_a_write_whose_settling_read_fails_still_accounts_for_its_own_change():
    server, task, failures = ToyServer(), {"id": 1, "title": "a", "notes": "b"}, []

    @server.read
    def get_task(id):
        if failures:
            raise RuntimeError(failures.pop())
        return task

    @server.write
    def update_task(id, title):
        task["title"] = title
        failures.append("HTTP 429: too many requests" + ", retry after 0.01 s" * (title == "two"))

    agent = Agent(server)
    agent.call("get_task", id=1)
    assert [agent.outcome("update_task", id=1, title=title) for title in ("one", "two", "three")] == ["-"] * 3
    task["notes"] = "theirs"
    assert "@@ title" not in (refusal := agent.refusal("update_task", id=1, title="four")) and "+theirs" in refusal


def test_a_reply_that_shows_the_thing_spares_the_read_after_the_write():
    server, task = ToyServer(), {"id": 1, "title": "a"}
    server.read(named("get_task", lambda id: task))
    server.write(named("update_task", lambda id, title: task.update(title=title) or task))
    agent = Agent(server)
    agent.call("get_task", id=1)
    assert not agent.refusal("update_task", id=1, title="b") and not agent.refusal("update_task", id=1, title="c")
    assert server.calls == ["get_task", *["get_task", "update_task"] * 2]


@pytest.mark.parametrize("direct", [True, False])
def test_with_blind_writes_refused_an_inferred_write_needs_a_read_unless_it_creates_or_appends(direct):
    server, tasks = ToyServer(), {1: {"id": 1, "title": "a"}}
    read, arguments = ("get_task", {"id": 1}) if direct else ("list_tasks", {})
    server.read(named(read, (lambda id: tasks[id]) if direct else lambda: list(tasks.values())))
    server.write(named("update_task", lambda id, title: None))
    server.write(named("create_task", lambda title: None))
    server.write(named("add_comment", lambda task_id, body: None))
    agent = Agent(server, 'blind_writes = "refuse"')
    assert not agent.refusal("create_task", title="b") and not agent.refusal("add_comment", task_id=1, body="c")
    assert all(read in agent.refusal("update_task", id=1, title="b") for _ in range(2))
    agent.call(read, **arguments)
    assert not agent.refusal("update_task", id=1, title="b")


@pytest.fixture
def board():
    """Tasks that are read alone, as a text, and in lists."""
    server = ToyServer()
    tasks = server.tasks = {id: {"id": id, "title": "Buy tea", "head": "aaaaaa1"} for id in (1, 2)}
    server.read(named("get_task", lambda id: tasks[id]))
    server.read(named("view_task", lambda id: f"The task is called {tasks[id]['title']}."))
    server.read(named("list_tasks", lambda limit=9: list(tasks.values())[:limit]))
    server.write(named("update_task", lambda id, title: tasks.setdefault(id, {"id": id}).update(title=title)))
    server.write(named("delete_task", lambda id: tasks.pop(id) and None))
    server.write(named("add_comment", lambda task_id, body: None))
    server.agent = Agent(server)
    return server


def test_a_later_read_in_another_form_clears_what_it_shows(board):
    board.agent.call("get_task", id=1)
    board.tasks[1]["title"] = "Buy jam"
    board.agent.call("view_task", id=1)
    assert not board.agent.refusal("update_task", id=1, title="Mine")


def test_a_thing_that_was_seen_missing_and_then_in_a_list_is_no_news(board):
    board.agent.call("get_task", id=3)
    board.tasks[3] = {"id": 3, "title": "Theirs"}
    board.agent.call("list_tasks")
    assert not board.agent.refusal("update_task", id=3, title="Mine")


def test_a_comment_on_a_thing_that_has_left_its_list_gets_a_note(board):
    board.agent.call("list_tasks")
    del board.tasks[1]
    assert board.agent.outcome("add_comment", task_id=1, body="Hello") == "N"


def test_a_key_that_a_list_now_shows_twice_is_a_change(board):
    board.agent.call("list_tasks")
    board.tasks[3] = {"id": 1, "title": "A copy"}
    assert "A copy" in board.agent.refusal("delete_task", id=1)


def test_a_position_in_a_page_that_starts_elsewhere_counts_the_whole_page():
    server, lines = ToyServer(), ["one", "two", "three"]
    server.read(named("read_file", lambda path, offset: "\n".join(lines[offset:])))
    server.write(named("delete_lines", lambda path, line: None))
    agent = Agent(server)
    agent.call("read_file", path="a.txt", offset=1)
    lines[2] = "theirs"
    assert agent.refusal("delete_lines", path="a.txt", line=1)


def test_a_time_of_modification_inside_a_text_refuses_an_act():
    server, times = ToyServer(), ["2026-01-02T03:04:05Z"]
    server.read(named("read_page", lambda id: f"The runbook, last updated {times[-1]} by a script"))
    server.write(named("archive_page", lambda id: None))
    agent = Agent(server)
    agent.call("read_page", id=1)
    times.append("2026-01-03T00:00:00Z")
    assert agent.refusal("archive_page", id=1)


def test_what_the_agent_appends_to_a_stale_text_is_its_own_and_the_rest_stays_stale(vault):
    vault.write(named("append_note", lambda path, text: vault.notes.update({path: vault.notes[path] + text})))
    vault.agent = Agent(vault, BY_FIELDS)
    vault.agent.call("read_note", path="index")
    vault.notes["index"] = "Theirs.\n" + vault.notes["index"]
    assert vault.agent.outcome("append_note", path="index", text="\nMine.") == "N"
    assert vault.agent.outcome("edit_note", path="index", old_text="Mine.", new_text="Ours.") == "N"
    assert "+Theirs." in vault.agent.refusal("write_note", path="index", content="Anew")


@pytest.mark.parametrize(("project", "same"), [("team/app", True), (12, True), (13, False)])
def test_a_project_may_be_named_by_its_number_or_its_path(project, same):
    server, issue = ToyServer(), {"iid": 7, "title": "Login fails"}
    server.read(named("get_issue", lambda project_id, issue_iid: issue))
    server.write(named("update_issue", lambda project_id, issue_iid, title: None))
    agent = Agent(server)
    agent.call("get_issue", project_id="12", issue_iid=7)
    issue["title"] = "Theirs"
    assert bool(agent.refusal("update_issue", project_id=project, issue_iid=7, title="Mine")) == same


def test_a_folder_and_a_title_together_are_a_path():
    server, texts = ToyServer(), ["one"]
    server.read(named("read_note", lambda identifier: texts[-1]))
    server.write(named("write_note", lambda title, folder, content: None))
    agent = Agent(server)
    agent.call("read_note", identifier="plans/summer-fair")
    texts.append("theirs")
    assert agent.refusal("write_note", title="Summer fair", folder="plans", content="mine")


@pytest.mark.parametrize("nest", [lambda values: values, lambda values: [values]])
def test_an_item_is_found_in_a_list_for_each_column(nest):
    server, texts = ToyServer(), {"a": "one", "b": "two"}
    server.read(
        named("get_documents", lambda collection: {"ids": nest([*texts]), "documents": nest([*texts.values()])})
    )
    server.write(
        named("update_documents", lambda collection, ids, documents: texts.update(zip(ids, documents, strict=True)))
    )
    agent = Agent(server)
    agent.call("get_documents", collection="notes")
    texts["b"] = "theirs"
    assert not agent.refusal("update_documents", collection="notes", ids=["a"], documents=["mine"])
    assert "+theirs" in agent.refusal("update_documents", collection="notes", ids=["b"], documents=["mine"])


def test_a_symbol_that_only_moved_down_its_file_is_as_it_was():
    server, symbol = ToyServer(), {"name_path": "total", "location": {"start_line": 3}, "body": "return 1"}
    server.read(named("find_symbol", lambda pattern, relative_path: [symbol]))
    server.write(named("replace_symbol_body", lambda name_path, relative_path, body: symbol.update(body=body)))
    agent, where = Agent(server), {"name_path": "total", "relative_path": "app.py"}
    agent.call("find_symbol", pattern="total", relative_path="app.py")
    symbol["location"]["start_line"] = 9
    assert not agent.refusal("replace_symbol_body", **where, body="return 2")
    symbol["body"] = "return 3"
    assert agent.refusal("replace_symbol_body", **where, body="return 4")


def test_a_row_without_the_names_of_its_columns_is_known_by_its_first_value():
    server, rows = ToyServer(), [(1, "a"), (2, "b")]
    server.read(named("query", lambda sql: str(rows)))
    server.write(named("execute", lambda sql: None))
    agent = Agent(server)
    agent.call("query", sql="SELECT * FROM notes")
    rows[1] = (2, "theirs")
    assert not agent.refusal("execute", sql="DELETE FROM notes WHERE id = 1")
    assert agent.refusal("execute", sql="DELETE FROM notes WHERE id = 2")


def rest_api(issues, split):
    """A server that passes any request on, through one tool or through one for each method."""

    def request(path, method="GET", body=None):
        *_, last = path.removesuffix(".json").split("/")
        if method == "POST":
            return issues.setdefault("9", {"id": 9, **body})
        if method == "PATCH":
            issues[last].update(body)
        return issues[last] if last.isdigit() else list(issues.values())

    server = ToyServer()
    if split:
        server.read(named("api_get", lambda path: request(path)))
        server.write(named("api_post", lambda path, body: request(path, "POST", body)))
        server.write(named("api_patch", lambda path, body: request(path, "PATCH", body)))
    else:
        server.read(named("api_request", request), read_only=None)
    agent = Agent(server, "[server.toy]\nassume_reads = true")

    def send(method, path, **body):
        arguments = {"path": path, **({"body": body} if body else {}), **({} if split else {"method": method})}
        return agent.refusal(f"api_{method.lower()}" if split else "api_request", **arguments)

    return send


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("read", ["/v2/issues.json?open=1", "/v2/issues/7.json", "/v2/projects/4/issues"])
def test_the_route_of_a_rest_request_names_its_thing(split, read):
    issues = {"7": {"id": 7, "text": "one"}, "8": {"id": 8, "text": "two"}}
    send = rest_api(issues, split)
    send("GET", read)
    issues["8"]["text"] = "theirs"
    assert not send("PATCH", "/v2/issues/7.json", text="mine")
    issues["7"]["text"] = "theirs"
    assert "+theirs" in send("PATCH", "/v2/issues/7.json", text="mine again")


@pytest.mark.parametrize("split", [False, True])
def test_a_post_to_a_collection_is_a_read_of_what_it_made(split):
    send = rest_api(issues := {}, split)
    send("POST", "/issues.json", text="The drawer sticks")
    issues["9"]["text"] = "theirs"
    assert 'with {"path": "/issues/9.json"' in send("PATCH", "/issues/9.json", text="mine")


def test_the_same_number_under_another_route_is_another_thing():
    send = rest_api(issues := {"7": {"id": 7, "text": "one"}}, split=False)
    send("GET", "/repos/orchard/till/issues/7")
    issues["7"]["text"] = "theirs"
    assert not send("PATCH", "/repos/orchard/shop/issues/7", text="mine")


@pytest.mark.parametrize("pointer", ["/refresh", "$.refresh"])
def test_a_json_patch_sets_the_fields_that_it_points_to(pointer):
    server, board = ToyServer(), {"uid": "k3", "refresh": "slow", "title": "Tills"}
    server.read(named("get_board", lambda uid: board))
    server.write(named("update_board", lambda uid, operations: None))
    agent, patch = Agent(server, BY_FIELDS), [{"op": "replace", "path": pointer, "value": "fast"}]
    agent.call("get_board", uid="k3")
    board["title"] = "Shops"
    assert not agent.refusal("update_board", uid="k3", operations=patch)
    board["refresh"] = "never"
    assert "+never" in agent.refusal("update_board", uid="k3", operations=patch)


def test_a_part_stands_for_a_thing_of_which_nothing_else_was_seen():
    server, queries = ToyServer(), [{"query": "sum(sales)"}]
    server.read(named("get_board_queries", lambda uid: queries))
    server.write(named("update_board", lambda uid, expression: None))
    agent = Agent(server, BY_FIELDS)
    agent.call("get_board_queries", uid="k3")
    queries[0]["query"] = "theirs"
    assert "+theirs" in agent.refusal("update_board", uid="k3", expression="mine")


@pytest.mark.parametrize("nested", [False, True])
def test_a_field_that_was_empty_and_so_not_shown_is_still_compared_alone(nested):
    server, fields = ToyServer(), {"title": "Cider"}
    server.read(named("get_task", lambda id: {"id": id, "fields": fields} if nested else {"id": id, **fields}))
    flat = named("update_task", lambda id, title=None, colour=None: None)
    server.write(named("update_task", lambda id, fields: None) if nested else flat)
    agent, given = Agent(server, BY_FIELDS), {"fields": {"colour": "red"}} if nested else {"colour": "red"}
    agent.call("get_task", id="t1")
    fields["title"] = "Perry"
    assert not agent.refusal("update_task", id="t1", **given)
    fields["colour"] = "theirs"
    assert "+theirs" in agent.refusal("update_task", id="t1", **given)


def test_a_tag_that_is_new_in_each_reply_is_no_change():
    server, tags, page = ToyServer(), iter(range(10**15, 10**16)), ["one"]
    fenced = "<untrusted-{0}>\npage:\n  id: 7\n  text: {1}\n</untrusted-{0}>"
    server.read(named("get_page", lambda id: fenced.format(next(tags), page[0])))
    server.write(named("delete_page", lambda id: None))
    agent = Agent(server)
    agent.call("get_page", id=7)
    page[0] = "theirs"
    refusal = agent.refusal("delete_page", id=7)
    assert "@@ page.text @@\n-one\n+theirs" in refusal and "untrusted" not in refusal


def test_a_replacement_that_names_no_file_is_the_agents_own_in_each():
    server, files = ToyServer(), {"a.py": "pay(basket)\n"}
    server.read(named("read_file", lambda path: files[path]))
    server.write(named("write_file", lambda path, content: None))
    server.write(named("replace_all", lambda needle, repl: files.update({"a.py": files["a.py"].replace(needle, repl)})))
    agent = Agent(server)
    agent.call("read_file", path="a.py")
    agent.call("replace_all", needle="basket", repl="cart")
    assert files["a.py"] == "pay(cart)\n" and not agent.refusal("write_file", path="a.py", content="pay(cart)\n")


@pytest.mark.parametrize(("written", "refused"), [("total", False), ("Drawer", True), ("Drawer/open", True)])
@pytest.mark.parametrize("asked", [{}, {"relative_path": "till.py"}])
def test_a_write_to_one_thing_in_a_file_concerns_no_other(written, refused, asked):
    server, symbol = ToyServer(), {"name_path": "Drawer", "relative_path": "till.py", "body": "one"}
    other = {"name_path": "total", "relative_path": "till.py", "body": "two"}
    server.read(named("find_symbol", lambda pattern, relative_path=None: [symbol, other]))
    server.write(named("replace_symbol_body", lambda name_path, relative_path, body: None))
    agent = Agent(server)
    agent.call("find_symbol", pattern="Drawer", **asked)
    symbol["body"] = "theirs"
    assert (
        bool(agent.refusal("replace_symbol_body", name_path=written, relative_path="till.py", body="mine")) == refused
    )


TASK = "a84d2e60-19c7-4f35-8b92-6e0d3c7a5f48"
MARKDOWN = [
    "# Tasks\n\n### Tea\n\n**ID:** `{id}`\n\n**Notes:**{notes}\n\n### Milk\n\n**ID:** `7`\n\n**Notes:** {other}\n",
    "## Tasks\n\nFound:\n\n### Tea (ID: {id})\n\n- Status: open\n- Notes: {notes}\n\n## Tips\n\n- Hint: {other}\n",
]


@pytest.mark.parametrize("form", MARKDOWN)
@pytest.mark.parametrize("first", ["query_task", "split_tasks"])
def test_a_task_is_found_among_markdown_also_when_an_unknown_verb_made_it(form, first):
    server, values = ToyServer(), {"id": TASK, "notes": "Green", "other": "None"}
    server.read(named("query_task", lambda query="": form.format(**values)))
    server.write(named("split_tasks", lambda query: MARKDOWN[0].format(**values)))
    server.write(named("update_task", lambda task_id, notes: None))
    agent = Agent(server)
    agent.call(first, query="Tea")
    values["other"] = "theirs"
    assert not agent.refusal("update_task", task_id=TASK, notes="Green")
    values["notes"] = "theirs"
    assert ("+theirs" in agent.refusal("update_task", task_id=TASK, notes="mine")) == (first == "query_task")


def test_what_an_act_does_to_an_older_list_is_the_agents_own():
    server, task = ToyServer(), {"id": 7, "state": "open"}
    server.read(named("list_tasks", lambda: {"waiting": int(task["state"] == "open"), "tasks": [{"id": 7}]}))
    server.read(named("get_task", lambda id: task))
    server.write(named("start_task", lambda id: task.update(state="started")))
    server.write(named("clear_tasks", lambda: None))
    agent = Agent(server)
    for tool, arguments in (("list_tasks", {}), ("get_task", {"id": 7}), ("start_task", {"id": 7})):
        agent.call(tool, **arguments)
    assert not agent.refusal("clear_tasks")


def test_an_own_change_is_known_in_an_older_list_although_the_later_read_has_an_envelope():
    server, issue = ToyServer(), {"id": 7, "project": {"name": "Till"}, "status": {"name": "New"}}
    server.read(named("list_issues", lambda: [issue]))
    server.read(named("get_issue", lambda id: {"body": {"issue": issue}}))
    server.write(named("update_issue", lambda id, status_id: issue.update(status={"name": "Started"})))
    agent = Agent(server)
    agent.call("list_issues")
    agent.call("get_issue", id=7)
    agent.call("update_issue", id=7, status_id=2)
    assert not agent.refusal("update_issue", id=7, status_id=3)


@pytest.mark.parametrize(("written", "changed", "outcome"), [("1,3", 3, "R"), ("1, 3", 1, "R"), ("1,3", 2, "-")])
def test_several_ids_may_be_one_text(written, changed, outcome):
    server, tasks = ToyServer(), {id: {"id": id, "title": "Mine"} for id in (1, 2, 3)}
    server.read(named("list_tasks", lambda: list(tasks.values())))
    server.write(named("delete_task", lambda id: None))
    agent = Agent(server)
    agent.call("list_tasks")
    tasks[changed]["title"] = "Theirs"
    assert agent.outcome("delete_task", id=written) == outcome


@pytest.mark.parametrize(("written", "outcome"), [("2.1", "R"), ("3.1", "-")])
def test_a_dotted_number_names_a_part_of_the_thing_before_the_dot(written, outcome):
    server, task = ToyServer(), {"id": 2, "subtasks": [{"id": 1, "status": "open"}]}
    server.read(named("get_task", lambda id: task))
    server.write(named("set_task_status", lambda id, status: None))
    agent = Agent(server, BY_FIELDS)
    agent.call("get_task", id="2")
    task["subtasks"][0]["status"] = "dropped"
    assert agent.outcome("set_task_status", id=written, status="started") == outcome


@pytest.mark.parametrize(("theirs", "outcome"), [([], "-"), (["5"], "R")])
def test_what_an_add_puts_in_the_list_of_its_name_is_the_agents_own(theirs, outcome):
    server, task = ToyServer(), {"id": 3, "dependencies": []}
    server.read(named("list_tasks", lambda: [task]))
    server.read(named("check_dependencies", lambda: "fine"))
    server.write(named("add_dependency", lambda id, on: task["dependencies"].append(on)))
    server.write(named("delete_task", lambda id: None))
    agent = Agent(server)
    agent.call("list_tasks")
    agent.call("add_dependency", id=3, on="1")
    task["dependencies"] += theirs
    assert agent.outcome("delete_task", id=3) == outcome


@pytest.mark.parametrize(
    ("change", "written", "outcome"),
    [
        ({"desc": "Theirs"}, {"due_date": "June"}, "N"),
        ({"due": "May"}, {"due_date": "June"}, "R"),
        ({"desc": "Theirs"}, {"description": "Mine"}, "R"),
        ({"due": "May"}, {"description": "Mine"}, "N"),
        ({"actions": [{"id": "a1", "card": {"name": "Tent"}}]}, {"name": "Marquee"}, "N"),
        ({"actions": [{"id": "a1", "name": "Pitch"}]}, {"name": "Marquee"}, "N"),
        ({"actions": [{"id": "a1", "name": "Pitch"}]}, {"actions": [{"name": "Strike"}]}, "R"),
    ],
)
def test_an_argument_goes_to_the_field_with_its_short_name_and_to_no_nested_one(change, written, outcome):
    server, card = ToyServer(), {"id": 7, "name": "Tent", "desc": "Big", "due": "April", "actions": []}
    server.read(named("get_card", lambda card_id: {"data": card}))
    server.write(named("update_card", lambda card_id, **fields: None))
    agent = Agent(server, BY_FIELDS)
    agent.call("get_card", card_id=7)
    card.update(change)
    assert agent.outcome("update_card", card_id=7, **written) == outcome
