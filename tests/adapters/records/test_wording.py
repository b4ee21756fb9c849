"""What a refusal over a record shows the model: the thing's name, and each change briefly."""

import re

import pytest

from tests.support.toy_server import Agent, ToyServer, named


@pytest.fixture
def desk():
    server = ToyServer()
    ticket = server.ticket = {"id": 7, "title": "Jam", "comments": []}
    server.read(named("get_ticket", lambda id: ticket))
    server.read(named("list_tickets", lambda: [ticket]))
    server.read(named("search_tickets", lambda query: [ticket]))
    server.write(named("delete_ticket", lambda id: None))
    return server


def test_the_thing_is_named_by_its_read_and_not_by_a_digest(desk):
    agent = Agent(desk)
    agent.call("get_ticket", id=7)
    desk.ticket["title"] = "Marmalade"
    refusal = agent.refusal("delete_ticket", id=7)
    assert not re.search("[0-9a-f]{16}", refusal) and 'get_ticket {"id": 7}: changed' in refusal


def test_a_new_comment_takes_few_lines(desk):
    agent = Agent(desk)
    agent.call("get_ticket", id=7)
    desk.ticket["comments"] = [{"id": 1, "author": "Ada", "text": "Wait.", "likes": 0}]
    diff = agent.refusal("delete_ticket", id=7).split("\n\n")[1]
    assert "Wait." in diff and len(diff.splitlines()) <= 3, diff


@pytest.mark.parametrize("order", [1, -1], ids=["list first", "list last"])
def test_a_change_that_several_reads_show_is_printed_once(desk, order):
    agent = Agent(desk)
    for tool, arguments in [("list_tickets", {}), ("search_tickets", {"query": "a"}), ("get_ticket", {"id": 7})][
        ::order
    ]:
        agent.call(tool, **arguments)
    desk.ticket["title"] = "Marmalade"
    assert agent.refusal("delete_ticket", id=7).count("Marmalade") == 1


@pytest.mark.parametrize(
    ("schema", "is_told"),
    [
        (None, True),
        ({"properties": {"done": {}}}, True),
        ({"additionalProperties": False}, False),
        ({"$ref": "#/a"}, False),
    ],
)
def test_a_client_that_shows_only_structured_content_gets_the_note_there_or_has_not_seen_it(desk, schema, is_told):
    desk.write(named("update_ticket", lambda id, title: desk.ticket.update(title=title, owner="Ann")))
    desk.tools["update_ticket"]["outputSchema"] = schema
    agent = Agent(desk)
    agent.call("get_ticket", id=7)
    params = {"name": "update_ticket", "arguments": {"id": 7, "title": "Tea"}, "_meta": {"claudecode/toolUseId": "1"}}
    send, finish = agent.begin("tools/call", params)
    finish(response := {"result": {**send()["result"], "structuredContent": {"done": True}}})
    structured = agent.amended(response)["result"]["structuredContent"]
    assert ("Ann" in structured.pop("stateguard_note", ""), structured) == (is_told, {"done": True})
    assert ("Ann" in (agent.refusal("delete_ticket", id=7) or "")) != is_told
