"""Time a read and a write of a record through each framework, with the one line and without it."""

import argparse
import contextlib
import functools
import json
import os
import statistics
import subprocess
import tempfile
import threading
import time
from collections import Counter
from itertools import pairwise

from benchmarks.desk import ENVIRONMENTS, Desk, command
from benchmarks.tables import table
from tests.support.frameworks.environments import variables

PAIRS, CONVERSATIONS, CALLS = 8, 3, 1000

TEXT = """\
## Frameworks

A scripted agent reads an order and sets its address, with plain Python tools over a dict and the default SQLite store.
Times are medians in milliseconds. A **step** runs from the end of one reply of the model to its next request, so it
includes the framework's own work; guarded and unguarded conversations take turns. The **guard's** figures are processor
time inside stateguard's checks around a call, on all threads. They leave out the **replays** of a write, which are the
calls of the agent's own read tool, with the change of thread and the encoding of each result. Those are taken around
the 10th call. The last two columns give the guard's time for a write around the 1,000th call, in a conversation that
has read and written 25 orders over and over, and in one that has 500 different ones to remember. The target for a write
is 3 ms beside its replays, and at the 1,000th call no more than twice its time at the 10th.
"""


class Stopwatch:
    """Puts the processor time down to the innermost of: the guard, the tool that it runs, and a replay."""

    def __init__(self):
        from stateguard_adapters.frameworks.functions.tool_function import ToolFunction
        from stateguard_adapters.frameworks.invocation import Invocation

        self.seconds = Counter()
        self._open, self._since, self._mutex = [], 0.0, threading.Lock()
        run, arun = Invocation.run, Invocation.arun

        async def awaited(account, start):
            with self._counting(account):
                return await start()

        def timed_run(invocation, body, *args):
            with self._counting("guard"):
                return run(invocation, self._counting("tool")(body), *args)

        def timed_arun(invocation, body, *args):
            return awaited("guard", lambda: arun(invocation, functools.partial(awaited, "tool", body), *args))

        Invocation.run, Invocation.arun = timed_run, timed_arun
        Invocation.__init__ = self._counting("guard")(Invocation.__init__)
        ToolFunction.read = self._counting("replays")(ToolFunction.read)

    @contextlib.contextmanager
    def _counting(self, account):
        self._change(self._open.append, account)
        try:
            yield
        finally:
            self._change(self._open.remove, account)

    def _change(self, change, account):
        with self._mutex:
            now = time.process_time()
            if self._open:
                self.seconds[self._open[-1]] += now - self._since
            self._since = now
            change(account)


def times(desk, stopwatch):
    """For some reads and for some writes, the seconds of each step by what they went to."""
    marks, steps = [], []

    def mark():
        marks.append(stopwatch.seconds + Counter(step=time.perf_counter()))

    for _ in range(PAIRS):
        read, write = desk.pair()
        steps += [mark, read, mark, write]
    desk.chat.say(*steps, mark)
    desk.require_written()
    spans = [after - before for before, after in pairwise(marks)]
    return spans[2::2], spans[3::2]


def measure(framework):
    """One row of the table, from this process."""
    stopwatch, reads, writes = Stopwatch(), {True: [], False: []}, {True: [], False: []}
    for guarded in [True, False] * CONVERSATIONS:
        more_reads, more_writes = times(Desk(framework, guarded=guarded), stopwatch)
        reads[guarded] += more_reads
        writes[guarded] += more_writes
    late_writes = []
    for few_orders in (True, False):
        (long := Desk(framework, few_orders=few_orders)).fill(CALLS - PAIRS)
        late_writes.append(times(long, stopwatch)[1])

    def median(spans, account):
        return round(1000 * statistics.median(span[account] for span in spans), 1)

    steps = [median(spans[guarded], "step") for spans in (reads, writes) for guarded in (False, True)]
    own = [median(reads[True], "guard"), median(writes[True], "guard"), median(writes[True], "replays")]
    return [framework, *steps, *own, *(median(spans, "guard") for spans in late_writes)]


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
        with tempfile.TemporaryDirectory() as folder:
            words = command(framework, "benchmarks.frameworks", "--here", framework)
            environment = variables(STATEGUARD_HOME=os.path.join(folder, "state"), HOME=folder)
            done = subprocess.run(words, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True, check=True)
        # CrewAI prints its own reports, also after the row.
        rows.append(json.loads(next(line for line in done.stdout.splitlines() if line.startswith(f'["{framework}"'))))
    steps = ["Read step", "guarded", "Write step", "guarded"]
    own = ["Guard: read", "write", "its replays", "at 1,000, of 25", "of 500"]
    print(TEXT, table(["Framework", *steps, *own], rows, 1), sep="\n")


if __name__ == "__main__":
    main()
