"""Plain Python tools that return records, with nothing declared."""

import copy
import dataclasses
import datetime
import decimal
import enum

import pytest
from pydantic import BaseModel

from stateguard.tools import Rules, ToolGuard
from tests.support.frameworks import call

REFUSED = "stateguard refused"


class Order(BaseModel):
    order_id: str
    address: str
    remark: str


@pytest.fixture
def orders():
    return {name: {"order_id": name, "address": "1 Old Street", "remark": "none"} for name in ("A-101", "A-102")}


@pytest.fixture(params=["dict", "async model"])
def shop(request, new_chat, orders):
    def get_order(order_id: str) -> dict:
        """Look an order up."""
        return copy.deepcopy(orders[order_id])

    if request.param == "async model":

        async def get_order(order_id: str) -> Order:
            """Look an order up."""
            return Order(**orders[order_id])

    def update_order(order_id: str, address: str) -> str:
        """Set an order's address."""
        orders[order_id]["address"] = address
        return "updated"

    def shop(rules="", **options):
        entry = "sync" if request.param == "dict" else "async"
        return new_chat([get_order, update_order], guard=ToolGuard(Rules.parse(rules)), entry=entry, **options)

    return shop


def get(order="A-101"):
    return call("get_order", order_id=order)


def update(address, order="A-101"):
    return call("update_order", order_id=order, address=address)


def moves(orders, order="A-101"):
    return lambda: orders[order].update(address="2 New Street")


@pytest.mark.parametrize("rules", ["", "[server.python]\nassume_reads = false"], ids=["default", "no reads assumed"])
@pytest.mark.filterwarnings("ignore:stateguard guards none")
def test_a_stale_write_to_a_record_is_refused(shop, orders, rules):
    reply = shop(rules).say(get(), moves(orders), update("1 Old Street, flat 2"))[1]
    assert orders["A-101"]["address"] == ("1 Old Street, flat 2" if rules else "2 New Street")
    assert (REFUSED in reply and "2 New Street" in reply and "Call get_order" in reply) != bool(rules)


def test_other_records_its_own_writes_and_a_reread_raise_no_alarm(shop, orders):
    steps = [get(), get("A-102"), moves(orders, "A-102"), update("one"), update("two"), get("A-102")]
    replies = shop().say(*steps, update("three", "A-102"))
    assert not any(REFUSED in reply for reply in replies)
    assert [order["address"] for order in orders.values()] == ["two", "three"]


def test_nobody_is_asked_to_approve_a_write_to_a_changed_python_record(shop, orders):
    chat = shop(approve=["update_order"])
    assert REFUSED in chat.say(get(), moves(orders), update("stale"))[1] and not chat.paused
    chat.say(get(), update("fresh"))
    orders["A-101"]["address"] = "3 Third Street"
    assert chat.paused and REFUSED in chat.resume()[-1]
    assert orders["A-101"]["address"] == "3 Third Street"


def test_a_change_that_is_no_reason_to_refuse_is_told_in_a_note(shop, orders):
    chat = shop('[server.python]\ncompare = "fields"\n')
    reply = chat.say(get(), lambda: orders["A-101"].update(remark="ring twice"), update("one"))[1]
    assert orders["A-101"]["address"] == "one"
    assert reply.index("updated") < reply.index("stateguard note") < reply.index("ring twice")


class Status(enum.Enum):
    PAID = "paid"
    SHIPPED = "shipped"


@dataclasses.dataclass
class Line:
    sku: str
    price: decimal.Decimal


class Invoice(BaseModel):
    order_id: str
    status: Status
    address: str
    placed: datetime.datetime
    lines: list[Line]


@pytest.mark.parametrize("form", ["model", "dict", "list"])
def test_a_result_that_is_not_json_is_compared_field_by_field(new_chat, form):
    placed, lines = datetime.datetime(2020, 1, 2, 3, 4), [Line("tea", decimal.Decimal("4.50"))]
    invoice = Invoice(order_id="A-101", status=Status.PAID, address="it's at x=1", placed=placed, lines=lines)

    def get_order(order_id: str):
        """Look an order up."""
        return {"model": invoice, "dict": dict(invoice), "list": [invoice]}[form]

    def update_order(order_id: str, address: str) -> None:
        """Set an order's address."""
        invoice.address = address

    def ship():
        invoice.status = Status.SHIPPED

    replies = new_chat([get_order, update_order]).say(get(), update("one"), update("two"), ship, update("stale"))
    assert invoice.address == "two" and "stateguard" not in replies[1] + replies[2]
    assert "@@ status @@" in replies[3] and "tea" not in replies[3]


def test_with_inference_off_no_reply_is_stored(shop, orders, state_home):
    shop("[server.python]\ninfer = false").say(get(), moves(orders), update("stale"))
    assert orders["A-101"]["address"] == "stale" and not ToolGuard().referee.store.spaces("reads/")
