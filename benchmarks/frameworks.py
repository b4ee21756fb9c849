"""Time a read and a write of a record through each framework, with the one line and without it."""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.tables import table
from tests.support.frameworks import call, chat_class
from tests.support.frameworks.environments import on_loopback, python_of, variables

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
PAIRS, CONVERSATIONS, BATCH, CALLS = 8, 3, 25, 1000

TEXT = """\
## Frameworks

A scripted agent reads an order and sets its address, with plain Python tools over a dict and the default SQLite store.
Times are medians in milliseconds. A **step** runs from the end of one reply of the model to its next request, so it
includes the framework's own work; guarded and unguarded conversations take turns. The **guard's** figures are processor
time inside stateguard around a call, on all threads, with the eight replays of a write. They are taken around the 10th
call, and around the 1,000th of a conversation that has read and written 500 different orders. The target for a write is
3 ms beside its replays, and at the 1,000th call no more than twice its time at the 10th.
"""


class Stopwatch:
    """Adds up the processor time inside an `Invocation`, less that of the tool which it runs."""

    def __init__(self):
        from stateguard_adapters.frameworks.invocation import Invocation

        self.seconds = 0.0
        make, run, arun = Invocation.__init__, Invocation.run, Invocation.arun

        def timed_make(*args, **options):
            with self._counting(1):
                make(*args, **options)

        def timed_run(invocation, body, *args):
            def untimed():
                with self._counting(-1):
                    return body()

            with self._counting(1):
                return run(invocation, untimed, *args)

        async def timed_arun(invocation, body, *args):
            async def untimed():
                with self._counting(-1):
                    return await body()

            with self._counting(1):
                return await arun(invocation, untimed, *args)

        Invocation.__init__, Invocation.run, Invocation.arun = timed_make, timed_run, timed_arun

    @contextlib.contextmanager
    def _counting(self, sign):
        started = time.process_time()
        try:
            yield
        finally:
            self.seconds += sign * (time.process_time() - started)


class Desk:
    """One conversation, which works through the orders."""

    def __init__(self, framework, guarded, stopwatch):
        self.orders, self._stopwatch = {}, stopwatch

        def get_order(order_id: str) -> dict:
            """Look an order up."""
            return dict(self.orders[order_id])

        def update_order(order_id: str, address: str) -> str:
            """Set an order's address."""
            self.orders[order_id]["address"] = address
            return "Updated."

        options = {"thread": None} if framework == "langchain" else {}
        folder = Path(tempfile.mkdtemp(dir="."))
        self.chat = chat_class(framework)(folder, [get_order, update_order], guarded=guarded, entry="async", **options)
        self.chat.hear = self.chat.replies.__setitem__

    def pair(self):
        name = f"A-{1000 + len(self.orders)}"
        self.orders[name] = {"order_id": name, "customer": "Ann", "address": "1 Old Street", "total_cents": 4000}
        return call("get_order", order_id=name), call("update_order", order_id=name, address="2 New Street")

    def fill(self):
        """Make many calls quickly, several to a reply."""
        while 2 * (len(self.orders) + PAIRS // 2) < CALLS:
            self.chat.say(*map(list, zip(*(self.pair() for _ in range(BATCH)), strict=True)))

    def times(self):
        """For the reads and for the writes: the step's time, and the guard's."""
        marks, steps = [], []

        def mark():
            marks.append((time.perf_counter(), self._stopwatch.seconds))

        for _ in range(PAIRS):
            read, write = self.pair()
            steps += [mark, read, mark, write]
        self.chat.say(*steps, mark)
        assert all(order["address"] == "2 New Street" for order in self.orders.values())
        spans = [(b[0] - a[0], b[1] - a[1]) for a, b in zip(marks, marks[1:], strict=False)]  # noqa: RUF007
        return spans[2::2], spans[3::2]


def measure(framework):
    """One row of the table, from this process."""
    stopwatch, taken = Stopwatch(), {True: ([], []), False: ([], [])}
    for guarded in [True, False] * CONVERSATIONS:
        for kept, spans in zip(taken[guarded], Desk(framework, guarded, stopwatch).times(), strict=True):
            kept += spans
    long = Desk(framework, True, stopwatch)
    long.fill()
    late = long.times()

    def median(spans, part):
        return round(1000 * statistics.median(span[part] for span in spans), 1)

    steps = [median(taken[guarded][kind], 0) for kind in (0, 1) for guarded in (False, True)]
    return [framework, *steps, median(taken[True][0], 1), median(taken[True][1], 1), median(late[1], 1)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frameworks", nargs="*", default=list(ENVIRONMENTS))
    parser.add_argument("--here", action="store_true", help="measure one framework in this process")
    parser.add_argument("--quick", action="store_true", help="only the first framework")
    args = parser.parse_args()
    if args.here:
        return print(json.dumps(measure(*args.frameworks)))
    rows = []
    for framework in args.frameworks[: 1 if args.quick else None]:
        python = python_of(ENVIRONMENTS[framework]) if ENVIRONMENTS[framework] else sys.executable
        with tempfile.TemporaryDirectory() as folder:
            command = on_loopback(python, "-m", "benchmarks.frameworks", "--here", framework)
            environment = variables(STATEGUARD_HOME=os.path.join(folder, "state"), HOME=folder)
            done = subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True, check=True)
        rows.append(json.loads(done.stdout.splitlines()[-1]))
    steps = ["Read step", "guarded", "Write step", "guarded"]
    print(TEXT, table(["Framework", *steps, "Guard: read", "write", "write at 1,000"], rows, 1), sep="\n")


if __name__ == "__main__":
    main()
