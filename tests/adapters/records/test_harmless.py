"""The guard's own calls change nothing, cost nothing and show the model nothing that it has not read."""

import json

import pytest

from tests.support.toy_server import Agent, ToyServer, named, record_server, unguarded


def test_a_marked_tool_that_opens_a_document_is_not_repeated_over_the_edits():
    server, disk, memory = ToyServer(), ["Title"], []
    server.read(named("open_presentation", lambda path, id: memory.__setitem__(slice(None), disk) or {"id": id}))
    server.read(named("get_slides", lambda id: memory))
    server.write(named("add_slide", lambda id, text: memory.append(text)))
    server.write(named("save_presentation", lambda path, id: disk.__setitem__(slice(None), memory)))
    agent = Agent(server)
    agent.call("open_presentation", path="deck.pptx", id="d1")
    agent.call("get_slides", id="d1")
    agent.call("add_slide", id="d1", text="Costs")
    agent.call("save_presentation", path="deck.pptx", id="d1")
    assert disk == ["Title", "Costs"] and server.calls.count("open_presentation") == 1


@pytest.mark.parametrize(
    ("tool", "arguments", "description"),
    [
        ("pull_file", {"remote": "a.txt", "localPath": "a.txt"}, None),
        ("get_file", {"remote": "a.txt", "output_path": "a.txt"}, None),
        ("switch_account", {"remote": "a.txt"}, None),
        ("get_email", {"remote": "a.txt"}, "Returns an email and marks it as read."),
        ("get_email", {"remote": "a.txt", "mark_seen": True}, None),
        ("list_messages", {"remote": "a.txt"}, "Lists what has come since the last call."),
        ("get_otp", {"remote": "a.txt"}, None),
        ("get_credentials", {"remote": "a.txt"}, None),
        ("next_message", {"remote": "a.txt"}, None),
        ("search_files", {"remote": "a.txt"}, "Searches. Costs 1 credit."),
    ],
)
@pytest.mark.parametrize("marked", [True, None])
def test_a_look_with_an_effect_or_a_price_is_not_repeated(tool, arguments, description, marked):
    server = ToyServer()
    server.read(named(tool, lambda remote, **more: "text", description), read_only=marked)
    server.read(
        named("get_order", lambda remote: "text", "Gets one. Use it first, and then update or delete it."),
        read_only=marked,
    )
    server.write(named("push_file", lambda remote: None))
    agent = Agent(server)
    agent.call(tool, **arguments)
    agent.call("get_order", remote="a.txt")
    assert not agent.refusal("push_file", remote="a.txt")
    assert server.calls.count(tool) == 1 and server.calls.count("get_order") > 1


@pytest.mark.parametrize(
    "text",
    [
        "TRUNCATE staging.upload",
        "call refill()",
        "VACUUM",
        "mutation { refund(id: 7) { id } }",
        "MATCH (n) SET n.seen = n.seen + 1",
        "match (n) detach delete n",
    ],
)
def test_a_query_that_writes_is_never_repeated_although_its_tool_is_named_like_a_read(text):
    server, asked = ToyServer(), []
    server.read(named("query", lambda query: asked.append(query), "Runs SQL, Cypher or GraphQL."), read_only=None)
    agent = Agent(server)
    for query in ("SELECT * FROM upload", text, "DELETE FROM upload"):
        agent.call("query", query=query)
    assert asked.count(text) == 1 and asked.count("SELECT * FROM upload") > 1


def test_a_search_with_a_price_is_not_repeated_although_it_shows_the_thing():
    server = ToyServer()
    server.read(named("search_people", lambda query: [{"id": "p-1", "age": 30}], "Each call costs 1 credit."))
    server.write(named("update_person", lambda id, age: None))
    agent = Agent(server)
    agent.call("search_people", query="Ada")
    agent.call("update_person", id="p-1", age=31)
    assert server.calls == ["search_people", "update_person"]


def test_a_read_that_hands_out_a_new_handle_is_not_repeated():
    server, sessions = ToyServer(), []
    server.read(named("get_editor", lambda path: sessions.append(path) or {"session_id": f"s{len(sessions)}"}))
    server.write(named("update_text", lambda session_id, text: None))
    agent = Agent(server)
    agent.call("get_editor", path="a.txt")
    assert not agent.refusal("update_text", session_id="s1", text="mine") and len(sessions) == 1


@pytest.mark.parametrize("as_text", [False, True])
def test_a_number_that_a_replay_has_given_to_another_row_is_refused(as_text):
    def run(make_agent):
        server, tasks, numbers = ToyServer(), ["Buy tea", "Buy jam", "Pay rent"], {}

        @server.read
        def list_tasks():
            numbers.clear()
            numbers.update(enumerate(tasks, 1))
            rows = [{"id": number, "title": title} for number, title in numbers.items()]
            return "\n".join("{id}. {title}".format(**row) for row in rows) if as_text else rows

        server.write(named("complete_task", lambda id: tasks.remove(numbers[id])))
        server.write(named("delete_task", lambda id: tasks.remove(numbers[id])))
        agent = make_agent(server)
        agent.call("list_tasks")
        agent.call("complete_task", id=1)
        return agent.refusal("delete_task", id=2), tasks

    assert run(unguarded) == (None, ["Pay rent"])
    refusal, tasks = run(Agent)
    assert "Call list_tasks" in refusal and tasks == ["Buy jam", "Pay rent"]


@pytest.mark.parametrize("kind", ["secret", "setting"])
def test_no_value_that_the_agent_has_not_read_is_shown_stored_or_logged(kind, tmp_path):
    server, values = ToyServer(), {}
    server.read(named(f"get_{kind}", lambda name: {"name": name, **values[name]}))
    server.write(named(f"create_{kind}", lambda name, value: values.update({name: {"value": value, "by": "Ada77"}})))
    server.write(named(f"update_{kind}", lambda name, value: values[name].update(value=value)))
    agent = Agent(server, store=f"sqlite:///{tmp_path}/state.db")
    agent.call(f"create_{kind}", name="db-1", value="first")
    values["db-1"]["value"] = "rotated9"
    refusal = agent.refusal(f"update_{kind}", name="db-1", value="second")
    assert (bool(refusal), f"get_{kind}" in server.calls) == (kind == "setting",) * 2
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("state.db*") if path.is_file())
    everything = f"{refusal} {json.dumps(agent.events, default=str)} {stored}"
    assert stored and "rotated9" not in everything and "Ada77" not in everything


@pytest.mark.parametrize("at_first", [[], [{"id": 1, "text": "Hello"}]], ids=["empty", "one"])
def test_what_a_replay_takes_from_a_queue_reaches_the_model(at_first):
    server, queue = record_server(), list(at_first)
    server.read(named("list_messages", lambda: [queue.pop() for _ in range(len(queue))]))
    agent = Agent(server)
    agent.call("list_messages")
    agent.call("read_record", id="a")
    queue.append({"id": 2, "text": "The roof is on fire"})
    result = agent.call("write_record", id="a", value=5)
    assert not queue and "The roof is on fire" in result[-1]["text"]
