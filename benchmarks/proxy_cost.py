"""What each stdio proxy adds to a call and to start-up, and its peak memory. Linux only."""

import argparse
import contextlib
import itertools
import random
import re
import shutil
import statistics
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from benchmarks import proxies, proxy_cost_server
from benchmarks.isolation import leave_the_network, temporary_site
from benchmarks.proxies import DIRECT, PEERS, STATEGUARD
from benchmarks.proxy_cost_server import DISTANCE, LARGE, SMALL
from benchmarks.tables import table
from benchmarks.wire import PATIENCE, NoReply


def with_flag(flag):
    return replace(STATEGUARD, name=f"stateguard {flag}", run=STATEGUARD.run.replace(" -- ", f" {flag} -- "))


REUSING, OVERLAPPING = with_flag("--max-list-age 60"), with_flag("--overlap-reads")
MOST_MEGABYTES = 60
RECORDS = 50
ALONE = "Write, with one remembered read"
READ, WRITE, GUARDED = "Read-only call", "Write that names no key", "Write of a record just read"
COVERED = "The same, if its reply shows the record"
START, FIRST_CALL, MEMORY = "Start-up, to the tool list", "Start-up, to the first call's reply", "Peak memory"
DISTANT_TARGETS = (
    (STATEGUARD, READ, 2.1),
    (STATEGUARD, GUARDED, 4.2),
    (STATEGUARD, COVERED, 3.2),
    (OVERLAPPING, READ, 1.2),
    (OVERLAPPING, GUARDED, 3.2),
)


class Load(NamedTuple):
    title: str
    tools: int
    reply: int
    starts: int
    rounds: int
    burst: int
    distant: bool = False
    #: Whether the agent only ever reads and writes one record.
    one_record: bool = False


USUAL = Load("30 tools, 1 KB replies", 30, SMALL, starts=15, rounds=60, burst=10)
ONE_RECORD = Load("30 tools, one record", 30, SMALL, starts=0, rounds=60, burst=10, one_record=True)
MANY_TOOLS = Load("1,000 tools, 1 KB replies", 1000, SMALL, starts=5, rounds=15, burst=4)
LOADS = (
    USUAL,
    ONE_RECORD,
    MANY_TOOLS,
    Load("30 tools, 8 MB replies", 30, LARGE, starts=0, rounds=5, burst=1),
)
DISTANT = Load(f"{DISTANCE * 1e3:.0f} ms to the server", 30, SMALL, starts=0, rounds=21, burst=1, distant=True)
#: The load, the proxy, the figure, and how many times what a peer adds it may be.
LOCAL_TARGETS = (
    (USUAL, STATEGUARD, READ, 1, "mcp-pin"),
    (ONE_RECORD, STATEGUARD, ALONE, 2, "mcp-pin"),
    (MANY_TOOLS, STATEGUARD, FIRST_CALL, 1, "mcp-pin"),
    (USUAL, STATEGUARD, WRITE, 1, "mcp-pin"),
    (USUAL, REUSING, WRITE, 1, "mcpseal"),
    (USUAL, STATEGUARD, START, 1, "mcp-pin"),
    (USUAL, STATEGUARD, FIRST_CALL, 1, "mcp-pin"),
)


class Failed(Exception):
    """A proxy refused a call or cut its reply, so its time means nothing."""


class Runner:
    """One proxy in front of its own copy of the server. `samples` holds seconds, or megabytes."""

    def __init__(self, proxy, site, load):
        self.proxy, self.samples, self.failure = replace(proxy, patience=PATIENCE), {}, None
        self._site, self._load, self._client, self._count = site, load, None, itertools.count()
        script = shutil.copy(proxy_cost_server.__file__, site.work / "server.py")
        options = ["--large"] * (load.reply == LARGE) + ["--distant"] * load.distant
        self._server = [sys.executable, str(script), str(load.tools), *options]
        self.proxy.approve(site, self._server)

    def start(self):
        self.close()
        started = time.perf_counter()
        self._client = self.proxy.start(self._site, self._server)
        listed = self._client.initialize() and self._client.request("tools/list", {})
        self._note(START, time.perf_counter() - started)
        if not listed or len(listed["tools"]) != self._load.tools:
            raise Failed("it did not list every tool")
        self._call("read_record", SMALL, id="first")
        self._note(FIRST_CALL, time.perf_counter() - started)

    def burst(self):
        for _ in range(self._load.burst):
            number = next(self._count)
            if self._load.reply == LARGE:
                self._note(READ, self._call("read_archive", LARGE, year=str(2000 + number)))
                self._note(WRITE, self._call("build_archive", LARGE, label=f"label {number}"))
            elif self._load.one_record:
                self._note(READ, self._call("read_record", SMALL, id="first"))
                self._note(ALONE, self._call("write_record", SMALL, id="first", value=f"value {number}"))
            else:
                record = f"record-{number % RECORDS}"
                self._note(READ, self._call("read_record", SMALL, id=record))
                self._note(GUARDED, self._call("write_record", SMALL, id=record, value=f"value {number}"))
                if self._load.distant:
                    self._note(COVERED, self._call("update_record", SMALL, id=record, value=f"other {number}"))
                self._note(WRITE, self._call("post_note", SMALL, note=f"note {number}"))

    def weigh(self):
        self._note(MEMORY, peak_megabytes(self._client.process.pid, self._server))

    def close(self):
        if self._client:
            self._client.close()
            self._client = None

    def _call(self, tool, size, **arguments):
        result = self._client.request("tools/call", {"name": tool, "arguments": arguments})
        if not result or len(result["content"][0]["text"]) < size:
            raise Failed(f"it refused or cut the reply of {tool}")
        return self._client.seconds

    def _note(self, what, value):
        self.samples.setdefault(what, []).append(value)


def peak_megabytes(pid, server):
    """The peak resident sizes of a process and all beneath it, leaving out the server."""
    process = Path("/proc", str(pid))
    if process.joinpath("cmdline").read_text().split("\0")[1:-1] == server[1:]:
        return 0
    peak = re.search(r"VmHWM:\s*(\d+)", process.joinpath("status").read_text())
    children = [child for task in process.glob("task/*/children") for child in task.read_text().split()]
    return (int(peak[1]) * 1024 / 1e6 if peak else 0) + sum(peak_megabytes(child, server) for child in children)


def take_turns(runners, action, rounds):
    """In a new order each round, so that a busy moment slows all alike."""
    order = random.Random(1)
    for _ in range(rounds):
        for runner in order.sample(runners, len(runners)):
            try:
                if not runner.failure:
                    action(runner)
            except (Failed, NoReply) as failure:
                runner.failure = str(failure)
                print(f"{runner.proxy.name} failed: {failure}", file=sys.stderr)


def measure(contenders, load):
    """For each proxy's name, the median of each figure; for one that failed, why."""
    print(load.title, file=sys.stderr)
    with contextlib.ExitStack() as stack:
        runners = []
        for proxy in contenders:
            runner = Runner(proxy, stack.enter_context(temporary_site()), load)
            runners.append(stack.enter_context(contextlib.closing(runner)))
        take_turns(runners, Runner.start, 1)  # fills the caches
        for runner in runners:
            runner.samples.clear()
        take_turns(runners, Runner.start, load.starts)
        take_turns(runners, Runner.burst, load.rounds)
        take_turns(runners, Runner.weigh, 1)
    return {
        runner.proxy.name: runner.failure or {what: statistics.median(each) for what, each in runner.samples.items()}
        for runner in runners
    }


def added(medians, name, what):
    return None if isinstance(medians.get(name, ""), str) else medians[name][what] - medians[DIRECT.name][what]


def shown(what, value):
    if value is None:
        return "failed"
    if what == MEMORY:
        return f"{value:,.0f} MB"
    return f"{value * 1e3:,.2f} ms" if value < 0.01 else f"{value * 1e3:,.0f} ms"


def figures(contenders, medians):
    bare = medians[DIRECT.name]
    columns = [what for what in (READ, WRITE, GUARDED, ALONE, COVERED, START, FIRST_CALL, MEMORY) if what in bare]
    rows = [["No proxy, in all", *(shown(what, bare[what]) if what != MEMORY else "" for what in columns)]]
    for proxy in contenders:
        rows.append([proxy.title, *(shown(what, added(medians, proxy.name, what)) for what in columns)])
    failures = [f"\n\n{name} failed: {why}." for name, why in medians.items() if isinstance(why, str)]
    return table(["Added by", *columns], rows, numbers_from=1) + "".join(failures)


def targets(results):
    """Each ratio beside its target. Over a distance it is one of whole times, and locally of the times added."""

    distant = results[DISTANT.title]

    def whole(name, what):
        return None if isinstance(distant[name], str) else distant[name][what]

    def row(place, proxy, what, most, basis, ours, theirs):
        if ours is None or theirs is None or theirs <= 0:
            result, met = "not measured", False
        else:
            result, met = f"{ours / theirs:.2f} x", ours <= most * theirs
        return [place, proxy.name, what, f"at most {most:g} x {basis}", result, "yes" if met else "**no**"]

    rows = [
        row(DISTANT.title, proxy, what, most, "no proxy", whole(proxy.name, what), whole(DIRECT.name, what))
        for proxy, what, most in DISTANT_TARGETS
    ]
    for load, proxy, what, most, peer in LOCAL_TARGETS:
        ours, theirs = (added(results[load.title], name, what) for name in (proxy.name, peer))
        rows.append(row(load.title, proxy, what, most, f"what {peer} adds", ours, theirs))
    peak = added(results[USUAL.title], STATEGUARD.name, MEMORY)
    met = "yes" if peak is not None and peak < MOST_MEGABYTES else "**no**"
    rows.append([USUAL.title, STATEGUARD.name, MEMORY, f"under {MOST_MEGABYTES} MB", shown(MEMORY, peak), met])
    return table(["Load", "Proxy", "Figure", "Target", "Result", "Met"], rows)


METHOD = f"""\
Each time is a median, and what a proxy adds is that less the median with no proxy. All proxies run at once, each
before its own copy of one small server, and take turns in a shuffled order. A reply that is refused or cut short
fails its proxy. Memory is the peak resident size of the proxy's processes. The proxies' commands are those of the
scenarios, with no `check`; stateguard has its SQLite store and its audit log on. Tool definitions are about 500
bytes each, and the calls go round {RECORDS} records, so that a write has four remembered reads to repeat. With one
record it has one.

The distant server is the same one over the same pipes, with each reply held back. There a write takes the list, its
replays, itself, and the replays after it unless its reply shows the record.

The proxies do different work, which is the cause of the local misses. By default stateguard lists the tools again
before each call, and its figure includes the server's time to answer, which is nearly all of it with 1,000 tools.
mcpseal copies a request unread. stateguard decodes request and reply with a check for repeated keys, looks at the
lockfile, and works out whether the call names anything that was read. It commits a read to its store before the
reply goes out. A write repeats the last four reads before and after it, also if it names no key, and takes a lock
and two commits. The first call also loads the guard of the state."""


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.proxy_cost", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="few rounds, and only the peers that the targets name")
    parser.add_argument("--targets-only", action="store_true", help="leave out the large replies")
    proxies.add_options(parser)
    args = parser.parse_args()
    peers = [peer for peer in PEERS if not args.quick or peer.name in ("mcp-pin", "mcpseal")]
    contenders = [STATEGUARD, REUSING, *peers, *proxies.added(parser, args)]
    for proxy in contenders:
        proxy.require()
    leave_the_network()
    runs = [(DISTANT, [STATEGUARD, OVERLAPPING])]
    runs += [(load, contenders) for load in (LOADS[:-1] if args.targets_only else LOADS)]
    if args.quick:
        runs = [(load._replace(starts=load.starts // 3, rounds=load.rounds // 3), who) for load, who in runs]
    results = {load.title: measure([DIRECT, *who], load) for load, who in runs}
    print(f"## Proxy cost\n\n{targets(results)}\n\n{METHOD}")
    for load, who in runs:
        calls = f"{load.rounds * load.burst} calls of each kind" + (f", {load.starts} starts" if load.starts else "")
        print(f"\n### {load.title}\n\n{calls}.\n\n{figures(who, results[load.title])}")


if __name__ == "__main__":
    main()
