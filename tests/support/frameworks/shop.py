"""Orders in SQLite, and the plain tools of a support agent."""

import contextlib
import sqlite3
from pathlib import Path

from tests.support.frameworks.script import call


class Shop:
    def __init__(self, path="shop.db"):
        self.path = Path(path).absolute()
        if not self.path.exists():
            self.sql("CREATE TABLE orders (order_id, customer, address, total_cents, refunded_cents)")
            for number in range(101, 111):
                self.sql("INSERT INTO orders VALUES (?, 'Ann', '1 Old Street', 4000, 0)", f"A-{number}")

    def sql(self, statement, *values):
        with contextlib.closing(sqlite3.connect(self.path, isolation_level=None, timeout=30)) as db:
            db.execute("PRAGMA synchronous = OFF")
            db.row_factory = sqlite3.Row
            return [dict(row) for row in db.execute(statement, values)]

    def colleague_refunds(self):
        self.sql("UPDATE orders SET refunded_cents = refunded_cents + 3917 WHERE order_id = 'A-101'")

    @property
    def refunds(self):
        """How often the first order has been refunded."""
        return self.sql("SELECT refunded_cents FROM orders")[0]["refunded_cents"] // 3900

    def tools(self, *names):
        def get_order(order_id: str) -> dict:
            """Look an order up."""
            return self.sql("SELECT * FROM orders WHERE order_id = ?", order_id)[0]

        def list_orders(customer: str) -> list:
            """List a customer's orders."""
            return self.sql("SELECT order_id, total_cents FROM orders WHERE customer = ?", customer)

        def order_facts(order_id: str) -> dict:
            """All about an order."""
            return get_order(order_id)

        def refund(order_id: str, cents: int) -> str:
            """Pay money back."""
            self.sql("UPDATE orders SET refunded_cents = refunded_cents + ? WHERE order_id = ?", cents, order_id)
            return "Refunded."

        def update_order(order_id: str, address: str) -> str:
            """Set an order's address."""
            self.sql("UPDATE orders SET address = ? WHERE order_id = ?", address, order_id)
            return "Updated."

        known = {tool.__name__: tool for tool in (get_order, list_orders, order_facts, refund, update_order)}
        return [known[name] for name in names or ("get_order", "list_orders", "refund", "update_order")]


def get(order="A-101"):
    return call("get_order", order_id=order)


def refund(order="A-101", cents=4000):
    return call("refund", order_id=order, cents=cents)


def update(address, order="A-101"):
    return call("update_order", order_id=order, address=address)
