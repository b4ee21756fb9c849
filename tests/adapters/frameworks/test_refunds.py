"""An order in SQLite, plain tools and the one line. With it the order is refunded once, and without it twice."""

import contextlib
import gc
import os
import shutil
import sqlite3
import threading
import warnings
from collections import defaultdict, deque

import pytest

from stateguard import Misuse
from stateguard.tools import Rules, ToolGuard
from stateguard_adapters.decorators import asking, conversation, depends, shows
from stateguard_adapters.sql import Row
from tests.support.frameworks import FRAMEWORKS, call, chat_class
from tests.support.frameworks.shop import Shop, get, refund, update
from tests.support.frameworks.tools import RULES, file_tools

REFUSED = "stateguard refused"
THEIRS = "3917"
ON_POSTGRESQL = ["pydantic_ai", *["langchain", "openai_agents"] * ("TEST_EVERY_SCENARIO" in os.environ)]


@pytest.fixture(params=[*FRAMEWORKS, *(f"{name} on postgresql" for name in FRAMEWORKS if name in ON_POSTGRESQL)])
def framework(request, monkeypatch):
    """On PostgreSQL, each state folder stands for a machine with a database of its own."""
    name, _, store = request.param.partition(" on ")
    if store:
        databases = defaultdict(request.getfixturevalue("postgres").new_database)
        monkeypatch.setattr(
            "stateguard.tools.guard.default_store_url", lambda: databases[os.environ["STATEGUARD_HOME"]]
        )
    yield name
    if store:
        gc.collect()  # closes the connections


@pytest.fixture
def shop(workspace):
    return Shop()


@pytest.fixture
def elsewhere(framework, needs, tmp_path_factory, monkeypatch):
    """Gives a conversation as another machine has it, which shares nothing but the framework's own state."""
    needs("resuming in another process")

    def elsewhere(chat, tools, **options):
        monkeypatch.setenv("STATEGUARD_HOME", str(tmp_path_factory.mktemp("machine")))
        moved = chat_class(framework)(chat.folder, tools, guarded=chat.guarded, approve=chat.approve, **options)
        return chats.enter_context(contextlib.closing(moved))

    with contextlib.ExitStack() as chats:
        yield elsewhere


def delegating(new_chat, tools, *steps, name="delegate", **options):
    """A tool that starts another agent, and tells only whether that was refused."""

    def delegate() -> str:
        """Have another agent see to it."""
        heard.extend(new_chat(tools, entry="async", **options).say(*steps))
        return "Seen to."

    delegate.__name__ = name
    delegate.heard = heard = []
    return delegate


@pytest.mark.parametrize("entry", ["sync", "async"])
def test_the_one_line_guards_plain_tools(new_chat, shop, guarded, entry):
    chat = new_chat(shop.tools(), guarded=guarded, entry=entry)
    reply = chat.say(get(), shop.colleague_refunds, refund())[1]
    assert shop.refunds == (1 if guarded else 2)
    assert (REFUSED in reply and THEIRS in reply and 'Call get_order with {"order_id": "A-101"}' in reply) == guarded


@pytest.mark.parametrize("form", ["name", "pattern", "function"])
def test_a_read_whose_name_says_nothing_can_be_named(new_chat, shop, form):
    tools = shop.tools("order_facts", "refund")
    chat = new_chat(tools, reads=[{"name": "order_facts", "pattern": "*_facts", "function": tools[0]}[form]])
    assert REFUSED in chat.say(call("order_facts", order_id="A-101"), shop.colleague_refunds, refund())[1]
    assert shop.refunds == 1


def test_a_named_read_that_is_no_tool_is_an_error_before_any_call(new_chat, shop):
    # ADK wraps whatever a plugin raises.
    with pytest.raises((Misuse, RuntimeError), match=r"reads names 'get_ordr'.*'get_order'"):
        new_chat(shop.tools(), reads=["get_ordr"]).say(refund())
    with pytest.raises(Misuse, match="must be a list"):
        new_chat(shop.tools(), reads="get_order")
    assert shop.refunds == 0


@pytest.mark.parametrize("read", ["order_facts", "get_order"])
def test_an_agent_whose_writes_nothing_can_guard_is_told_so_once(new_chat, shop, read):
    with warnings.catch_warnings(record=True, action="always") as caught:
        new_chat(shop.tools(read, "refund")).say(call(read, order_id="A-101"), refund())
    told = [str(warning.message) for warning in caught if "guards none" in str(warning.message)]
    assert len(told) == (read == "order_facts") and all("refund" in text and "reads=" in text for text in told)


def test_the_store_can_be_named(new_chat, shop, workspace):
    new_chat(shop.tools(), store="sqlite:///own.db").say(get())
    with contextlib.closing(sqlite3.connect("own.db")) as db:
        assert db.execute("SELECT count(*) FROM item WHERE space LIKE 'reads/%'").fetchone() == (1,)
    with pytest.raises(Misuse, match="not both"):
        new_chat(shop.tools(), store="memory:", guard=ToolGuard())


@pytest.mark.parametrize("fault", ["raises", "hangs"])
def test_a_read_that_fails_when_it_is_repeated_refuses_with_the_cause(new_chat, shop, fault):
    calls, ended = [], threading.Event()

    def get_order(order_id: str) -> dict:
        """Look an order up."""
        calls.append(order_id)
        if len(calls) > 1 and (fault == "raises" or ended.wait(60)):
            raise RuntimeError("the pool is exhausted")
        return shop.tools("get_order")[0](order_id)

    guard = ToolGuard(Rules.parse("[server.python]\nreplay_timeout = 0.3\n" * (fault == "hangs")))
    reply = new_chat([get_order, *shop.tools("refund")], guard=guard).say(get(), refund())[1]
    ended.set()
    assert REFUSED in reply and {"raises": "the pool is exhausted", "hangs": "timed out"}[fault] in reply
    assert shop.refunds == 0


def test_a_read_that_needs_approval_is_not_repeated(new_chat, shop, needs):
    needs("approval as a part of a tool")
    calls = []

    def get_order(order_id: str) -> dict:
        """Look an order up."""
        calls.append(order_id)
        return shop.tools("get_order")[0](order_id)

    chat = new_chat([get_order, *shop.tools("list_orders", "refund")], approve=["get_order"])
    chat.say(get())
    assert chat.resume(refund())[-1] == "Refunded." and calls == ["A-101"]


@pytest.mark.parametrize("asked_for", ["A-101", "R-55"], ids=["by its id", "by a reference"])
def test_a_read_that_lies_far_back_still_counts(new_chat, shop, asked_for):
    def get_order(order_id: str) -> dict:
        """Look an order up."""
        return shop.tools("get_order")[0]("A-101") if order_id == asked_for else {"order_id": order_id}

    steps = [get(asked_for), [get(f"B-{number}") for number in range(200, 220)], shop.colleague_refunds, refund()]
    assert REFUSED in new_chat([get_order, *shop.tools("refund")]).say(*steps)[-1]


@pytest.mark.parametrize("reads", [1, 0], ids=["read", "unread"])
def test_two_identical_refunds_in_one_reply_pay_once(new_chat, shop, guarded, reads):
    replies = new_chat(shop.tools(), guarded=guarded).say(*[get()] * reads, [refund(), refund()])
    assert shop.refunds == (1 if guarded else 2)
    assert sum("twice at once" in reply for reply in replies) == guarded


@pytest.mark.parametrize("named", [False, True], ids=["", "in a named conversation"])
def test_a_sub_agents_read_obliges_its_parent_and_shows_it_no_value(new_chat, shop, guarded, named):
    delegate = delegating(new_chat, shop.tools("get_order"), get(), guarded=guarded)
    parent = new_chat([delegate, *shop.tools("refund", "list_orders")], guarded=guarded, entry="async")
    with conversation("ticket-7") if named else contextlib.nullcontext():
        reply = parent.say(call("delegate"), shop.colleague_refunds, refund())[1]
    assert shop.refunds == (1 if guarded else 2)
    assert (REFUSED in reply and "refunded_cents" in reply) == guarded and THEIRS not in reply


@pytest.mark.filterwarnings("ignore:stateguard guards none")
def test_a_parents_read_obliges_its_sub_agent(new_chat, shop, guarded):
    delegate = delegating(new_chat, shop.tools("refund"), shop.colleague_refunds, refund(), guarded=guarded)
    new_chat([delegate, *shop.tools("get_order")], guarded=guarded, entry="async").say(get(), call("delegate"))
    assert shop.refunds == (1 if guarded else 2)
    assert (REFUSED in delegate.heard[0]) == guarded and THEIRS not in delegate.heard[0]


def test_a_parent_that_has_only_listed_is_held_to_its_sub_agents_closer_look(new_chat, shop):
    parent = new_chat([delegating(new_chat, shop.tools(), get()), *shop.tools()], entry="async")
    steps = [call("list_orders", customer="Ann"), call("delegate"), shop.colleague_refunds, refund()]
    assert REFUSED in parent.say(*steps)[-1] and shop.refunds == 1


def test_a_sub_agents_read_does_not_clear_its_parent(new_chat, shop):
    parent = new_chat([delegating(new_chat, shop.tools(), shop.colleague_refunds, get()), *shop.tools()], entry="async")
    assert REFUSED in parent.say(get(), call("delegate"), refund())[-1]
    assert shop.refunds == 1


def test_a_parent_does_not_repeat_its_sub_agents_refund(new_chat, shop):
    parent = new_chat([delegating(new_chat, shop.tools(), get(), refund()), *shop.tools()], entry="async")
    assert "your earlier call has run" in parent.say(call("delegate"), refund())[-1]
    assert shop.refunds == 1


def test_a_tool_that_runs_an_agent_is_not_repeated_whatever_its_name(new_chat, shop):
    research = delegating(new_chat, shop.tools(), get(), name="search_orders")
    replies = new_chat([research, *shop.tools()], entry="async").say(call("search_orders"), refund())
    assert replies[1] == "Refunded." and len(research.heard) == 1


def test_another_conversations_read_obliges_nobody(new_chat, shop):
    new_chat(shop.tools()).say(get())
    shop.colleague_refunds()
    assert new_chat(shop.tools()).say(update("2 New Street")) == ["Updated."]


@pytest.mark.parametrize("changed", [True, False], ids=["changed", "quiet"])
def test_an_approval_binds_an_order_that_was_only_listed(new_chat, shop, guarded, changed):
    chat = new_chat(shop.tools(), guarded=guarded, approve=["refund"])
    chat.say(call("list_orders", customer="Ann"), refund())
    assert chat.paused
    if changed:
        shop.colleague_refunds()
    reply = chat.resume()[-1]
    assert shop.refunds == (2 if changed and not guarded else 1)
    assert (REFUSED in reply and "refunded_cents" in reply) == (guarded and changed) and THEIRS not in reply


def test_an_approval_binds_through_a_read_that_is_named_after_a_part_of_the_thing(new_chat, shop):
    def get_order_status(order_id: str) -> dict:
        """Say how much has been paid back."""
        return shop.sql("SELECT refunded_cents FROM orders WHERE order_id = ?", order_id)[0]

    (chat := new_chat([get_order_status, *shop.tools("refund")], approve=["refund"])).say(refund())
    shop.colleague_refunds()
    assert REFUSED in chat.resume()[-1] and shop.refunds == 1


@pytest.mark.parametrize("changed", [True, False], ids=["changed", "quiet"])
def test_a_plain_tool_that_asks_by_itself_is_verified_again(new_chat, shop, changed):
    def refund(order_id: str, cents: int) -> str:
        """Pay money back."""
        with asking():
            if changed:
                shop.colleague_refunds()
        return shop.tools("refund")[0](order_id, cents)

    [reply] = new_chat([*shop.tools("get_order"), refund]).say(call("refund", order_id="A-101", cents=4000))
    assert shop.refunds == 1 and (REFUSED in reply) == changed


def declared(shop):
    def row(order_id):
        return Row(sqlite3.connect(shop.path, check_same_thread=False), "orders", order_id=order_id)

    get_order, pay_back = shop.tools("get_order", "refund")
    return [shows(row)(get_order), depends(row)(pay_back)]


@pytest.mark.parametrize("changed", [True, False], ids=["changed", "quiet"])
@pytest.mark.parametrize("tools", [Shop.tools, declared], ids=["plain", "declared"])
def test_an_approval_is_resumed_on_a_machine_that_shares_nothing(new_chat, elsewhere, shop, guarded, changed, tools):
    tools = tools if guarded else Shop.tools
    chat = new_chat(tools(shop), guarded=guarded, approve=["refund"])
    chat.say(get())
    chat.say(refund())
    if changed:
        shop.colleague_refunds()
    reply = elsewhere(chat, tools(shop)).resume()[-1]
    assert shop.refunds == (2 if changed and not guarded else 1)
    assert (REFUSED in reply) == (guarded and changed)


def test_a_binding_that_was_left_behind_refuses_once(new_chat, elsewhere, shop):
    chat = new_chat(shop.tools(), approve=["refund"])
    chat.say(call("list_orders", customer="Ann"), refund())
    chat = elsewhere(chat, shop.tools())
    assert "Call get_order" in chat.resume(get(), refund())[0] and shop.refunds == 0
    assert elsewhere(chat, shop.tools()).resume()[-1] == "Refunded."


@pytest.mark.parametrize("changed", [True, False], ids=["changed", "quiet"])
@pytest.mark.parametrize("framework", {"pydantic_ai"} & {*FRAMEWORKS})
def test_a_shared_store_carries_a_binding_to_another_machine(new_chat, elsewhere, shop, postgres, changed):
    chat = new_chat(shop.tools(), approve=["refund"], store=(store := postgres.new_database()))
    chat.say(call("list_orders", customer="Ann"), refund())
    if changed:
        shop.colleague_refunds()
    reply = elsewhere(chat, shop.tools(), store=store).resume()[-1]
    assert shop.refunds == 1 and ("refunded_cents" in reply) == changed


@pytest.mark.parametrize("changed", [True, False], ids=["changed", "quiet"])
@pytest.mark.parametrize("step", [{}, {"content": "echo new\n"}], ids=["run_script", "write_file"])
def test_a_read_that_a_rule_describes_counts_on_another_machine(new_chat, elsewhere, workspace, step, changed):
    (workspace / "stateguard.toml").write_text(RULES)
    (script := workspace / "job.sh").write_text("echo one\n")
    (chat := new_chat(file_tools(False))).say(call("read_file", path="job.sh"))
    script.write_text("echo two\n" if changed else "echo one\n")
    [reply] = elsewhere(chat, file_tools(False)).say(
        call("write_file" if step else "run_script", path="job.sh", **step)
    )
    assert (REFUSED in reply) == changed


@pytest.mark.parametrize("changed", [True, False], ids=["changed", "quiet"])
@pytest.mark.parametrize("tools", [Shop.tools, declared], ids=["plain", "declared"])
def test_a_reply_that_is_generated_again_gains_nothing_from_the_reads_of_the_first(
    new_chat, needs, shop, workspace, tools, changed
):
    needs("resuming in another process")
    (chat := new_chat(tools(shop))).say(get())
    shutil.copytree(chat.folder, before := workspace / "before")
    chat.say(*[shop.colleague_refunds] * changed, get())
    again = type(chat)(before, tools(shop))
    assert (REFUSED in again.say(refund())[0]) == changed and shop.refunds == 1
    assert again.say(get(), refund(cents=1))[1].startswith("Refunded.")
    assert REFUSED in again.say(shop.colleague_refunds, refund(cents=2))[0]


def test_a_reply_that_is_generated_again_does_not_pay_again(new_chat, needs, shop, workspace):
    needs("resuming in another process")
    (chat := new_chat(shop.tools())).say(get())
    shutil.copytree(chat.folder, before := workspace / "before")
    assert chat.say(refund()) == ["Refunded."]
    assert REFUSED in type(chat)(before, shop.tools()).say(refund())[0] and shop.refunds == 1


def test_own_updates_raise_no_alarm_on_another_machine(new_chat, elsewhere, shop):
    (chat := new_chat(shop.tools())).say(get(), update("2 New Street"))
    assert elsewhere(chat, shop.tools()).say(refund()) == ["Refunded."]


def test_a_declared_read_of_a_sub_agent_obliges_its_parent(new_chat, shop):
    parent = new_chat([delegating(new_chat, declared(shop), get()), *declared(shop)], entry="async")
    replies = parent.say(call("delegate"), refund(cents=1), refund(cents=2), shop.colleague_refunds, refund())
    assert [REFUSED in reply for reply in replies] == [False, False, False, True] and THEIRS not in replies[3]


def test_an_agent_that_works_alone_for_100_calls_is_never_refused(new_chat, shop):
    handed = deque()

    def delegate() -> str:
        """Have another agent see to it."""
        replies.extend(new_chat(shop.tools("get_order", "update_order"), entry="async").say(*handed.popleft()))
        return "Seen to."

    replies, chat = [], new_chat([delegate, *shop.tools()], approve=["refund"], entry="async")
    for number in range(101, 111, 2):
        ours, theirs = f"A-{number}", f"A-{number + 1}"
        handed += [[get(theirs), update("3 Third Street", theirs)], [update("5 Fifth Street", theirs)]]
        replies += chat.say(
            call("list_orders", customer="Ann"),
            get(ours),
            update("2 New Street", ours),
            call("delegate"),
            [update("4 Fourth Street", theirs), update("6 Sixth Street", ours)],
            call("delegate"),
            update("7 Seventh Street", theirs),
            refund(theirs, 100),
        )
        replies += chat.resume(update("8 Eighth Street", ours), refund(ours, 100))
        replies += chat.resume([get(ours), get(theirs)], update("9 Ninth Street", theirs), refund(ours, 200))
        replies += chat.resume([update("1 Old Street", ours), update("1 Old Street", theirs)])
    assert len(replies) == 100 and [reply for reply in replies if REFUSED in reply] == []
    assert shop.sql("SELECT sum(refunded_cents) AS cents FROM orders") == [{"cents": 2000}]
