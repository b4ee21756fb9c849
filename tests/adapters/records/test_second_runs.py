"""A call that may have run already, and one that was made twice at once."""

import pytest

from stateguard.adapter import ordered_time
from tests.support.toy_server import Agent, ToyServer, named, unguarded


@pytest.fixture
def shop():
    server = ToyServer()
    orders = server.orders = []
    server.read(named("list_orders", lambda: orders))
    server.write(named("create_order", lambda sku: orders.append({"id": len(orders) + 1, "sku": sku})))
    server.write(named("update_order", lambda id, sku: None))
    return server


def lose_the_answer(agent, tool, **arguments):
    send, finish = agent.begin("tools/call", {"name": tool, "arguments": arguments})
    send()
    finish(None)


def test_without_the_guard_a_repeated_call_runs_twice(shop):
    agent = unguarded(shop)
    lose_the_answer(agent, "create_order", sku="TEA-1")
    assert not agent.refusal("create_order", sku="TEA-1") and len(shop.orders) == 2


@pytest.mark.parametrize("has_read", [False, True])
def test_a_call_that_got_no_answer_is_refused_once_also_by_another_process(shop, has_read):
    agent = Agent(shop)
    if has_read:
        agent.call("list_orders")
    lose_the_answer(agent, "create_order", sku="TEA-1")
    agent.restart()
    refusal = agent.refusal("create_order", sku="TEA-1")
    assert "your earlier call may have run" in refusal and "Call list_orders" in refusal
    assert "nothing was done" not in refusal and len(shop.orders) == 1
    agent.call("list_orders")
    assert not agent.refusal("create_order", sku="TEA-1")


def test_a_timeout_behind_the_server_leaves_the_outcome_open_too(shop):
    def create_order(sku):
        raise RuntimeError("504 Gateway Timeout")

    shop.write(create_order)
    agent = Agent(shop)
    agent.call("create_order", sku="TEA-1")
    assert "may have run" in agent.refusal("create_order", sku="TEA-1")


def test_another_call_a_write_that_sets_and_an_idempotent_one_are_not_refused(shop):
    agent = Agent(shop)
    lose_the_answer(agent, "create_order", sku="TEA-1")
    assert not agent.refusal("create_order", sku="JAM-2")
    lose_the_answer(agent, "update_order", id=9, sku="TEA-1")
    assert not agent.refusal("update_order", id=9, sku="TEA-1")
    shop.tools["create_order"]["annotations"]["idempotentHint"] = True
    assert not agent.refusal("create_order", sku="TEA-1")


def test_the_second_of_two_identical_acts_in_one_reply_is_refused_and_a_later_one_is_not(shop):
    agent, decided = Agent(shop), ordered_time()
    assert not agent.refusal("create_order", arrived=decided, sku="TEA-1")
    assert "twice at once" in agent.refusal("create_order", arrived=decided, sku="TEA-1")
    assert not agent.refusal("create_order", sku="TEA-1") and len(shop.orders) == 2
