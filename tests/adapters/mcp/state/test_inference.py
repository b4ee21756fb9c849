"""Which reads a write without a rule is taken to depend on."""

import json

import pytest

from stateguard.adapter import ordered_time
from tests.support.toy_server import Agent, ToyServer, named, record_server


@pytest.fixture(params=["", "keep_content = false"])
def rules(request):
    return request.param


SHAPES = {
    "a bare list": lambda rows: rows,
    "an envelope": lambda rows: {"total": len(rows), "data": {"items": rows}},
    "an envelope of its own": lambda rows: {"backlog": rows},
    "a connection": lambda rows: {"tasks": {"edges": [{"cursor": "c", "node": row} for row in rows]}},
    "a block each": tuple,
    "lines of JSON": lambda rows: "\n".join(map(json.dumps, rows)),
    "JSON in prose": lambda rows: f"Found {len(rows)}:\n```json\n{json.dumps(rows, indent=2)}\n```\nThat is all.",
    "printed by Python": str,
    "a map": lambda rows: {str(row["id"]): {"title": row["title"]} for row in rows},
    "columns of a sheet": lambda rows: [{"Task ID": row["id"], "title": row["title"]} for row in rows],
    "prefixed keys": lambda rows: [{"taskId": row["id"], "projectId": 2, "title": row["title"]} for row in rows],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_named_item_is_found_in_a_reply_of_any_shape(shape, rules):
    server, titles = ToyServer(), {1: "one", 2: "two"}

    @server.read
    def searchTasks(query, page=1):
        return SHAPES[shape]([{"id": id, "title": title} for id, title in titles.items()])

    @server.write
    def updateTask(task_id, title):
        titles[int(task_id)] = title

    agent = Agent(server, rules)
    agent.call("searchTasks", query="o")
    titles[1], titles[3] = "a sibling changed", "a new sibling"
    assert not agent.refusal("updateTask", task_id="2", title="mine")
    assert not agent.refusal("updateTask", task_id=2, title="mine again")
    titles[2] = "theirs"
    refusal = agent.refusal("updateTask", task_id=2, title="mine")
    assert ("text was not kept" if rules else "-mine again\n+theirs") in refusal
    agent.call("searchTasks", query="o")
    assert not agent.refusal("updateTask", task_id=2, title="mine")


@pytest.fixture
def forge():
    """Issues, users and repositories, in which the same small numbers mean many things."""
    server = ToyServer()
    state = server.state = {
        "issues": {(repo, number): {"title": "t", "body": "b"} for repo in ("app", "lib") for number in (1, 2)},
        "users": {1: "Ada", 2: "Bo"},
        "quota": 0,
        "comments": [],
    }

    def issue(repo, number):
        return {"id": 3 - number, "number": number, "author": {"id": 1}, **state["issues"][repo, number]}

    @server.read
    def forge_get_issue(owner, repo, issue_number, format="json"):
        return issue(repo, issue_number) if format == "json" else f"# {issue(repo, issue_number)['title']}"

    @server.read
    def forge_list_issues(owner, repo, page=1, state="open"):
        return [{**issue(repo, number), "body": None} for number in (1, 2)]

    @server.read
    def forge_get_issue_comments(owner, repo, issue_number):
        return [{"id": 1, "issue_number": issue_number, "text": text} for text in state["comments"]]

    @server.read
    def forge_get_repo(owner, repo):
        return {"name": repo, "quota": state["quota"], "issues": len(state["issues"])}

    @server.read
    def forge_get_user(id):
        return {"id": id, "name": state["users"][id]}

    @server.read
    def forge_list_users(page_number=1):
        return [{"id": id, "name": name} for id, name in state["users"].items()]

    @server.write
    def forge_update_issue(owner, repo, issue_number, assignee_id=None, state=None, **fields):
        server.state["issues"][repo, issue_number].update(fields)

    server.tools["forge_update_issue"]["inputSchema"]["required"].remove("fields")

    @server.write
    def forge_create_issue(owner, repo, title):
        state["issues"][repo, len(state["issues"])] = {"title": title}

    @server.write
    def forge_update_repo(owner, repo, description):
        pass

    return server


APP = {"owner": "me", "repo": "app"}
UPDATE = {**APP, "issue_number": 1, "title": "mine", "assignee_id": 2, "state": "closed"}


@pytest.mark.parametrize(
    ("read", "arguments"),
    [
        ("forge_get_user", {"id": 1}),
        ("forge_list_users", {"page_number": 1}),
        ("forge_get_repo", APP),
        ("forge_get_issue", {**APP, "issue_number": 2}),
        ("forge_get_issue", {**APP, "repo": "lib", "issue_number": 1}),
        ("forge_list_issues", {**APP, "repo": "lib"}),
        ("forge_list_issues", {**APP, "page": 1}),
        ("forge_get_issue_comments", {**APP, "issue_number": 1}),
    ],
)
def test_a_read_of_something_else_causes_no_refusal(forge, read, arguments, rules):
    agent, state = Agent(forge, rules), forge.state
    agent.call("forge_get_issue", **APP, issue_number=1)
    before = agent.call(read, **arguments)
    state.update(users={1: "x", 2: "y"}, quota=5, comments=["new"])
    state["issues"].update({key: {"title": "theirs"} for key in state["issues"] if key != ("app", 1)})
    assert forge.ask("tools/call", {"name": read, "arguments": arguments})["result"]["content"] != before
    assert not agent.refusal("forge_create_issue", **APP, title="new")
    assert not agent.refusal(
        "forge_update_issue", **{**APP, "issue_number": 1, "title": "mine"} if "comments" in read else UPDATE
    )


@pytest.mark.parametrize(
    ("read", "arguments"),
    [
        ("forge_get_issue", {"issue_number": 1}),
        ("forge_get_issue", {"issue_number": 1, "format": "markdown"}),
        ("forge_list_issues", {"page": 1, "state": "open"}),
    ],
)
def test_a_read_of_the_thing_itself_does(forge, read, arguments, rules):
    agent = Agent(forge, rules)
    agent.call(read, **APP, **arguments)
    forge.state["issues"]["app", 1]["title"] = "theirs"
    assert agent.refusal("forge_update_issue", **UPDATE)


def test_the_latest_read_counts_but_a_summary_does_not_vouch_for_the_details(forge):
    agent, issue = Agent(forge), forge.state["issues"]["app", 1]
    agent.call("forge_get_issue", **APP, issue_number=1)
    issue["title"] = "seen in the list"
    agent.call("forge_list_issues", **APP)
    assert not agent.refusal("forge_update_issue", **UPDATE)
    issue["body"] = "not in the list"
    agent.call("forge_list_issues", **APP)
    refusal = agent.refusal("forge_update_issue", **UPDATE)
    assert "+not in the list" in refusal and "Call forge_get_issue" in refusal
    agent.call("forge_get_issue", **APP, issue_number=1, format="markdown")
    assert "+not in the list" in agent.refusal("forge_update_issue", **UPDATE)
    agent.call("forge_get_issue", **APP, issue_number=1)
    assert not agent.refusal("forge_update_issue", **UPDATE)


def test_what_the_agent_adds_to_a_place_is_its_own_change(forge):
    agent = Agent(forge)
    agent.call("forge_get_repo", **APP)
    agent.call("forge_create_issue", **APP, title="new")
    assert not agent.refusal("forge_update_repo", **APP, description="d")
    forge.state["quota"] += 1
    agent.call("forge_create_issue", **APP, title="newer")
    assert "quota" in agent.refusal("forge_update_repo", **APP, description="d")


def test_a_thing_that_there_is_one_of_needs_no_id():
    server, config = ToyServer(), {"theme": "dark", "font": "mono"}

    @server.read
    def get_config():
        return config

    @server.write
    def set_config(theme):
        config["theme"] = theme

    agent = Agent(server)
    agent.call("get_config")
    assert not agent.refusal("set_config", theme="light")
    assert not agent.refusal("set_config", theme="blue")
    config["theme"] = "theirs"
    assert "+theirs" in agent.refusal("set_config", theme="dark")


def test_a_bare_value_under_a_key_is_guarded():
    server, values = ToyServer(), {"n": "1", "m": "1"}
    server.read(named("get", lambda key: values[key]))
    server.write(named("put", lambda key, value: values.update({key: value})))
    agent = Agent(server)
    agent.call("get", key="n")
    values["m"] = "5"
    assert not agent.refusal("put", key="n", value="2")
    assert not agent.refusal("put", key="n", value="3")
    values["n"] = "13"
    assert "-3\n+13" in agent.refusal("put", key="n", value="4")


@pytest.mark.parametrize(
    "line",
    [
        "{id}: {value}",
        "- {id} = {value}",
        "#{id} {value}",
        "{place}. {value} (ID: {id})",
        "id: {id}\nvalue: {value}",
        "  - {id}: a record\n    value: {value}",
    ],
)
def test_the_named_item_is_found_in_a_listing_of_plain_text(line, rules):
    server = record_server()

    @server.read
    def list_records():
        rows = enumerate(sorted(server.records.items()), 1)
        lines = [line.format(place=place, id=id, **record) for place, (id, record) in rows]
        return "\n".join([f"Found {len(lines)} records", *lines, f"Total: {len(lines)}"])

    agent = Agent(server, rules)
    agent.call("list_records")
    server.records.update(a={"value": "a sibling"}, aa={"value": "a new one"})
    assert not agent.refusal("write_record", id="b", value="mine")
    assert not agent.refusal("write_record", id="b", value="mine again")
    server.records["b"]["value"] = "theirs"
    assert agent.refusal("write_record", id="b", value="mine")


@pytest.mark.parametrize("line", ["{id} {title}", "  {id} - {title}", "  [HIGH] {id} - {title}"])
def test_a_ticket_is_found_by_the_key_that_starts_its_line(line):
    server, titles = ToyServer(), {"APP-1": "one", "APP-1.1": "a part", "APP-10": "ten"}

    @server.read
    def task_list():
        return "\n".join(["To Do:", *(line.format(id=id, title=title) for id, title in titles.items())])

    server.read(named("task_view", lambda id: f"Title: {titles[id]}"))
    server.write(named("task_edit", lambda id, title: titles.update({id: title})))
    agent = Agent(server)
    agent.call("task_list")
    titles["APP-1.1"] = titles["APP-10"] = "theirs"
    assert not agent.refusal("task_edit", id="APP-1", title="mine")
    assert not agent.refusal("task_edit", id="APP-1", title="mine again")
    assert "theirs" in agent.refusal("task_edit", id="APP-10", title="mine")
    agent.call("task_view", id="APP-10")
    assert not agent.refusal("task_edit", id="APP-10", title="mine")


@pytest.fixture
def vault():
    server = ToyServer()
    notes = server.state = {"a.md": {"meta": {}, "content": "one"}}

    @server.read
    def read_note(path):
        return notes[path]

    @server.write
    def write_note(path, content):
        notes.setdefault(path, {"meta": {}})["content"] = content

    @server.write
    def update_frontmatter(path, frontmatter):
        notes[path]["meta"] = frontmatter

    @server.write
    def move_note(oldPath, newPath):
        notes[newPath] = notes.pop(oldPath)

    return server


def test_a_path_is_the_same_thing_under_a_tool_that_is_named_after_a_part_of_it(vault):
    agent = Agent(vault)
    agent.call("read_note", path="a.md")
    assert not agent.refusal("update_frontmatter", path="a.md", frontmatter={"state": "draft"})
    assert not agent.refusal("write_note", path="a.md", content="two")
    vault.state["a.md"]["meta"] = {"state": "final"}
    assert "+final" in agent.refusal("update_frontmatter", path="a.md", frontmatter={"state": "dropped"})


def test_a_write_that_names_only_its_working_folder_is_about_all_that_was_read_there():
    server, status = ToyServer(), {"untracked": []}
    server.read(named("git_status", lambda path=".": status))
    server.write(named("git_stash", lambda path=".": None))
    agent = Agent(server)
    agent.call("git_status", path="/app")
    status["untracked"] = ["made by another tool"]
    assert agent.refusal("git_stash", path="/app")


def test_a_read_of_one_part_clears_no_change_in_another_and_a_read_of_all_clears_each():
    server, lines = ToyServer(), ["one", "two", "three"]
    server.read(named("read_file", lambda path, offset=0, length=9: "\n".join(lines[offset : offset + length])))
    server.write(named("write_file", lambda path, content: lines.__setitem__(slice(None), content.split())))
    agent = Agent(server)
    agent.call("read_file", path="a")
    lines[2] = "theirs"
    agent.call("read_file", path="a", length=1)
    assert "+theirs" in agent.refusal("write_file", path="a", content="1 two three")
    lines[0] = "theirs too"
    agent.call("read_file", path="a")
    assert not agent.refusal("write_file", path="a", content="1 2 3")
    agent.call("read_file", path="a", offset=1, length=1)
    assert not agent.refusal("write_file", path="a", content="a b c")
    assert not agent.refusal("write_file", path="a", content="d e f")


@pytest.mark.parametrize(
    ("tool", "refused"), [("get_record_pdf", False), ("find_and_flag_record", True), ("list_add_record", True)]
)
def test_a_read_that_is_not_marked_as_one_is_not_refused(tool, refused):
    server = record_server()
    server.write(named(tool, lambda id: "done"))
    agent = Agent(server)
    agent.call("read_record", id="a")
    server.records["a"]["value"] = "theirs"
    assert bool(agent.refusal(tool, id="a")) == refused


@pytest.mark.parametrize("asked", [False, True])
def test_nothing_is_inferred_on_a_server_that_works_a_browser_unless_that_is_asked_for(asked):
    server, pages = ToyServer(), {1: "a.html"}
    server.read(named("list_pages", lambda: f"1: {pages[1]}"))
    server.write(named("click", lambda uid: pages.update({1: "b.html"})))
    server.write(named("navigate_page", lambda pageId, url: pages.update({pageId: url})))
    agent = Agent(server, "[server.toy]\ninfer = true" * asked)
    agent.call("list_pages")
    pages[1] = "b.html"
    assert bool(agent.refusal("navigate_page", pageId=1, url="c.html")) == asked


def test_a_move_depends_on_both_of_its_ends_and_is_the_agents_own_at_both(vault):
    agent = Agent(vault)
    agent.call("read_note", path="a.md")
    agent.call("read_note", path="b.md")
    assert not agent.refusal("move_note", oldPath="a.md", newPath="b.md")
    assert not agent.refusal("write_note", path="b.md", content="moved")
    assert not agent.refusal("write_note", path="a.md", content="anew")
    vault.state["b.md"]["content"] = "theirs"
    assert "+theirs" in agent.refusal("move_note", oldPath="a.md", newPath="b.md")
    assert "+theirs" in agent.refusal("move_note", oldPath="b.md", newPath="c.md")


@pytest.mark.parametrize("id", ["TICKET-7", "7"])
def test_a_key_may_be_of_the_same_thing_under_a_tool_that_is_named_after_another(id):
    server, texts = record_server(), ["open"]
    server.read(named("get_ticket", lambda id: texts[-1]))
    agent = Agent(server)
    agent.call("get_ticket", id=id)
    texts.append("closed")
    assert agent.refusal("write_record", id=id, value="open")


def test_each_item_of_a_bulk_write_is_checked_with_one_replay():
    server = record_server()

    @server.write
    def update_records(records):
        server.records.update({record["id"]: {"value": record["value"]} for record in records})

    agent, both = Agent(server), [{"id": "a", "value": 7}, {"id": "b", "value": 8}]
    agent.call("list_records")
    assert not agent.refusal("update_records", records=both)
    assert server.calls == ["list_records", "list_records", "update_records", "list_records"]
    server.records["b"]["value"] = 9
    assert "-8\n+9" in agent.refusal("update_records", records=both)


def test_an_item_is_followed_across_its_renaming():
    server, user = ToyServer(), {"id": 7, "name": "ada", "role": "guest"}
    server.read(named("list_users", lambda: [user]))
    server.write(named("rename_user", lambda name, new_name: user.update(name=new_name)))
    server.write(named("set_user_role", lambda user_id, role: user.update(role=role)))
    agent = Agent(server)
    agent.call("list_users")
    assert not agent.refusal("rename_user", name="ada", new_name="lovelace")
    assert not agent.refusal("set_user_role", user_id=7, role="member")
    user["role"] = "owner"
    assert agent.refusal("set_user_role", user_id=7, role="guest")


def test_the_rank_of_a_search_result_moves_with_its_neighbours():
    server = ToyServer()
    hits = [{"type": "user", "id": 2, "name": "u", "score": 2}, {"type": "page", "id": 1, "name": "p", "score": 1}]
    server.read(named("search", lambda query: {"results": hits}))
    server.read(named("get_user", lambda id: hits[0]))
    server.read(named("get_page", lambda id: hits[1]))
    server.write(named("archive_page", lambda page_id: None))
    agent = Agent(server)
    agent.call("search", query="")
    hits[0]["name"], hits[1]["score"] = "renamed", 0.5
    assert not agent.refusal("archive_page", page_id=1)
    hits[1]["name"] = "renamed"
    assert agent.refusal("archive_page", page_id=1)


def test_an_item_that_drops_off_a_page_is_reported_until_that_page_is_read_again():
    agent = Agent(server := record_server())
    agent.call("list_records", limit=2)
    server.records["c"] = {"value": 3}
    assert "may only have left that list" in agent.refusal("write_record", id="a", value=5)
    assert agent.refusal("write_record", id="a", value=5)
    agent.call("list_records", limit=2)
    assert not agent.refusal("write_record", id="a", value=5)
    del server.records["c"]
    assert not agent.refusal("write_record", id="a", value=6)


def test_an_item_that_drops_off_a_page_is_no_news_if_it_was_read_by_itself():
    agent = Agent(server := record_server())
    agent.call("read_record", id="a")
    agent.call("list_records", limit=2)
    server.records["c"] = {"value": 3}
    assert not agent.refusal("write_record", id="a", value=5)
    server.records["a"]["value"] = 6
    assert "-5\n+6" in agent.refusal("write_record", id="a", value=7)


def test_absence_is_a_state():
    agent = Agent(server := record_server())
    agent.call("read_record", id="new")
    server.records["new"] = {"value": "theirs"}
    assert "added" in agent.refusal("write_record", id="new", value="mine")
    agent.call("read_record", id="new")
    assert not agent.refusal("delete_record", record_id="new")
    assert not agent.refusal("write_record", id="new", value="mine")
    del server.records["new"]
    assert "removed" in agent.refusal("write_record", id="new", value="mine")
    agent.call("read_record", id="new")
    assert not agent.refusal("write_record", id="new", value="mine")


def test_a_read_that_was_answered_after_the_write_arrived_does_not_validate_it():
    agent = Agent(server := record_server())
    agent.call("read_record", id="a")
    server.records["a"]["value"] = "theirs"
    arrived = ordered_time()
    for _ in range(100):
        agent.call("read_record", id="a")
    assert agent.refusal("write_record", arrived=arrived, id="a", value="mine")
    assert not agent.refusal("write_record", id="a", value="mine")


@pytest.mark.parametrize("overlapping", [("read_record", {"id": "a"}), ("list_records", {})])
def test_a_read_that_overlaps_a_write_of_its_own_raises_no_alarm(overlapping):
    agent = Agent(server := record_server())
    agent.call("read_record", id="a")
    send, finish = agent.begin("tools/call", {"name": overlapping[0], "arguments": overlapping[1]})
    old = send()
    agent.call("write_record", id="a", value=5)
    finish(old)
    assert not agent.refusal("write_record", id="a", value=6)
    server.records["a"]["value"] = 7
    assert agent.refusal("write_record", id="a", value=8)


@pytest.mark.parametrize(("read_only", "rules"), [(None, "[server.toy]\nassume_reads = false"), (False, "")])
def test_a_tool_that_is_not_known_to_be_read_only_is_never_repeated(read_only, rules):
    server = record_server()
    server.read(server.functions["read_record"], read_only=read_only)
    agent = Agent(server, rules)
    agent.call("read_record", id="a")
    agent.call("write_record", id="a", value=2)
    assert server.calls.count("read_record") == 1
    assert agent.logged("blind_write")


@pytest.mark.parametrize(
    "rules",
    [
        '[[rule]]\ntool = "read_*"\nreplay = false',
        '[[rule]]\ntool = "read_record"\nread_only = false',
        '[[rule]]\ntool = "write_record"\ndepends = []',
        "[server.toy]\ninfer = false",
    ],
)
def test_rules_can_keep_a_read_from_being_repeated(rules):
    agent = Agent(server := record_server(), rules)
    agent.call("read_record", id="a")
    agent.call("write_record", id="a", value=2)
    assert server.calls.count("read_record") == 1


def test_the_items_of_a_resource_count():
    agent = Agent(server := record_server())
    server.resources["app://records"] = [{"id": "a", "value": 1}]
    server.resources["app://users/a"] = {"id": "a", "name": "Ada"}
    agent.read_resource("app://records")
    agent.read_resource("app://users/a")
    server.resources["app://users/a"]["name"] = "Bo"
    assert not agent.refusal("write_record", id="a", value=1)
    server.resources["app://records"][0]["value"] = 2
    assert agent.refusal("write_record", id="a", value=1)
