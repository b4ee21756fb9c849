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
