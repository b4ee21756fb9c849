"""A scripted agent that reads orders and sets their addresses, in any framework. The framework benchmarks share it.

`python -m benchmarks.desk FRAMEWORK SIZES` prepares one, and then does a round of work for each line of its input.
"""

import contextlib
import itertools
import json
import sys
import tempfile
from pathlib import Path

from stateguard_adapters.decorators import conversation
from tests.support.frameworks import call, chat_class
from tests.support.frameworks.environments import on_loopback, python_of

#: Each framework's environment, if it has one of its own.
ENVIRONMENTS = {
    "langchain": None,
    "openai_agents": None,
    "pydantic_ai": None,
    "strands": "sdks",
    "google_adk": "sdks",
    "claude_agent_sdk": "sdks",
    "crewai": "crewai",
}
#: How many calls one reply makes while a history is filled, and how many such replies one run has.
BATCH, REPLIES = 25, 10


def command(framework, module, *arguments):
    """The command that runs a module in a framework's environment, with no network."""
    python = python_of(ENVIRONMENTS[framework]) if ENVIRONMENTS[framework] else sys.executable
    return on_loopback(python, "-m", module, *arguments)


class Desk:
    """One conversation. The agent has `tools` more tools than it uses. Each order is new, unless `few_orders`."""

    def __init__(self, framework, *, guarded=True, tools=0, orders=None, few_orders=False):
        self._numbers = itertools.cycle(range(BATCH)) if few_orders else None
        self.orders = {} if orders is None else orders

        def get_order(order_id: str) -> dict:
            """Look an order up."""
            return dict(self.orders[order_id])

        def update_order(order_id: str, address: str, labels: list[str]) -> str:
            """Set an order's address and its labels."""
            self.orders[order_id].update(address=address, labels=labels)
            return "Updated."

        options = {"thread": None} if framework == "langchain" else {}
        functions = [get_order, update_order, *map(_unused_tool, range(tools))]
        self.chat = chat_class(framework)(
            Path(tempfile.mkdtemp(dir=".")), functions, guarded=guarded, entry="async", **options
        )
        self.chat.hear = self.chat.replies.__setitem__

    def pair(self, items=0):
        """The read of the next order, and a write that has so many items in a list."""
        name = f"A-{1000 + (next(self._numbers) if self._numbers else len(self.orders))}"
        self.orders[name] = {"order_id": name, "customer": "Ann", "address": "1 Old Street", "labels": []}
        labels = [f"label {number}" for number in range(items)]
        return call("get_order", order_id=name), call(
            "update_order", order_id=name, address="2 New Street", labels=labels
        )

    def fill(self, calls):
        """Make many calls quickly, several to a reply."""
        pairs, steps = [self.pair() for _ in range(calls // 2)], []
        for start in range(0, len(pairs), BATCH):
            steps += map(list, zip(*pairs[start : start + BATCH], strict=True))
        for start in range(0, len(steps), REPLIES):
            self.chat.say(*steps[start : start + REPLIES])
        self.require_written()

    def require_written(self):
        if any(order["address"] != "2 New Street" for order in self.orders.values()):
            raise RuntimeError(f"a write was not made: {list(self.chat.replies.values())[-1]}")


def _unused_tool(number):
    def tool(name: str, value: str) -> str:
        """Read or change something else."""
        return value

    tool.__name__ = f"{'set' if number % 2 else 'get'}_setting_{number // 2}"
    return tool


@contextlib.contextmanager
def rounds(framework, *, tools=0, calls=0, reads=0, items=0):
    """Gives work that makes three reads and writes, after `calls` in the history, or `reads` in the store alone."""
    with conversation("desk") if reads else contextlib.nullcontext():
        (earlier := Desk(framework)).fill(2 * reads)
        desk = Desk(framework, tools=tools, orders=earlier.orders, few_orders=bool(calls))
        desk.fill(calls)

        def work():
            desk.chat.say(*(step for _ in range(3) for step in desk.pair(items)))
            desk.require_written()

        work()  # the first round loads what is remembered
        yield work


if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr), rounds(sys.argv[1], **json.loads(sys.argv[2])) as work:
        for _ in sys.stdin:
            work()
            print("done", file=sys.__stdout__, flush=True)
