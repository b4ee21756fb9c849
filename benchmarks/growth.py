"""How time and memory grow with the input: each job at a usual size, and at ten times that."""

import argparse
import contextlib
import json
import os
import sqlite3
import statistics
import tempfile
import time
import tracemalloc
from pathlib import Path

from benchmarks.tables import table
from stateguard import Guard
from stateguard.adapter import diff
from stateguard.cli import main as command
from stateguard.tools import Call, Shows, ToolGuard
from stateguard_adapters.fs import File, Tree
from stateguard_adapters.mcp.wire.messages import from_server
from stateguard_adapters.records.decoding import decode
from stateguard_adapters.sql import Rows
from stateguard_adapters.workspace.shell import analyse

#: Growth up to this counts as in step with ten times the input.
IN_STEP = 15
JOBS = []


def job(title, usual, unit):
    """Register a function that makes an input of some size in the working folder, and returns the work on it."""
    return lambda prepare: JOBS.append((title, usual, unit, prepare))


def verifying(resource):
    guard = Guard()
    return lambda: guard.verify(guard.check(resource))


def running(*commands):
    def work():
        with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere):
            for arguments in commands:
                if command(arguments):
                    raise RuntimeError(f"{arguments} failed")

    return work


def make_files(count):
    os.mkdir("tree")
    for number in range(count):
        Path(f"tree/{number}").write_text(f"file {number}\n" * 50)
    return [f"tree/{number}" for number in range(count)]


@job("Check and verify a file", 1500, "kB")
def _(size):
    Path("file").write_bytes(os.urandom(size * 1000))
    return verifying(File("file"))


@job("Check and verify a tree", 500, "files")
def _(size):
    make_files(size)
    return verifying(Tree("tree"))


@job("Check and verify a table", 1000, "rows")
def _(size):
    with contextlib.closing(sqlite3.connect("shop.db")) as db, db:
        db.execute("CREATE TABLE item (id INTEGER PRIMARY KEY, name TEXT)")
        db.executemany("INSERT INTO item VALUES (?, ?)", ((number, f"item {number}") for number in range(size)))
    return verifying(Rows(sqlite3.connect("shop.db", check_same_thread=False), "item"))


@job("Record reads in one ledger", 200, "files")
def _(size):
    names = make_files(size)

    def work():
        with contextlib.closing(ToolGuard(scope=os.urandom(8).hex())) as tools:
            for name in names:
                tools.begin(Call("read", shows=[Shows(File(name))])).finish()

    return work


@job("Diff a text with every 50th line changed", 2000, "lines")
def _(size):
    old = [f"line {number}\n" if number % 7 else "\n" for number in range(size)]
    new = [line if number % 50 else f"other {number}\n" for number, line in enumerate(old)]
    return lambda: diff("".join(old).encode(), "".join(new).encode())


@job("Diff blocks of 100 equal lines, with a line put between each two", 120, "blocks")
def _(size):
    old, new = (b"".join(b"%d\n" % block + body for block in range(size)) for body in (b"a\n" * 100, b"a\nb\n" * 100))
    return lambda: diff(old, new)


@job("Parse an MCP message", 5000, "items")
def _(size):
    items = [{"id": number, "title": "x" * 100, "tags": ["a", "b"]} for number in range(size)]
    message = json.dumps({"jsonrpc": "2.0", "id": 1, "result": {"structuredContent": {"items": items}}}).encode()
    return lambda: from_server(message)


@job("Decode a reply that is a table", 200, "rows")
def _(size):
    text = "| id | title |\n|---|---|\n" + "".join(f"| {number} | Title {number} |\n" for number in range(size))
    return lambda: decode([text])


@job("Decode a reply that is an outline", 200, "items")
def _(size):
    text = "".join(f"## Page {number}\nID: p-{number}\nSome words about it.\n\n" for number in range(size))
    return lambda: decode([text])


@job("Analyse a shell script", 200, "commands")
def _(size):
    script = "".join(f"echo {number} > out{number}\n" for number in range(size))
    return lambda: analyse(script, os.getcwd(), [])


@job("Wrap and unwrap a JSON config", 10, "servers")
def _(size):
    servers = {f"s{number}": {"command": "npx", "args": ["-y", f"s{number}"]} for number in range(size)}
    Path("mcp.json").write_text(json.dumps({"mcpServers": servers}, indent=2))
    return running(["wrap", "mcp.json", "--yes"], ["unwrap", "mcp.json", "--yes"])


@job("Wrap and unwrap a TOML config", 5, "servers")
def _(size):
    Path("config.toml").write_text(
        "".join(f'[mcp_servers.s{n}]\ncommand = "npx"\nargs = ["-y"]\n' for n in range(size))
    )
    return running(["wrap", "config.toml", "--yes"], ["unwrap", "config.toml", "--yes"])


@job("Print the audit log as JSON", 2000, "events")
def _(size):
    events = ({"version": 1, "time": 2e9, "event": "check", "uris": [f"file:///{number}"]} for number in range(size))
    Path("log").write_text("".join(json.dumps(event) + "\n" for event in events))
    return running(["log", "--json", "--file", "log"])


def measure(prepare, size, samples):
    """The median processor time in milliseconds, and the peak of Python's heap in MB."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ.update(HOME=folder, STATEGUARD_HOME=os.path.join(folder, "state"))
        work, times = prepare(size), []
        tracemalloc.start()
        work()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        for _ in range(samples):
            started = time.process_time()
            work()
            times.append(time.process_time() - started)
    return statistics.median(times) * 1000, peak / 1e6


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.growth", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one sample of each")
    parser.add_argument("--only", default="", metavar="TEXT", help="only the jobs whose title has this text")
    args = parser.parse_args()
    rows, samples = [], 1 if args.quick else 5
    for title, usual, unit, prepare in JOBS:
        if args.only in title:
            measure(prepare, 2, 1)  # the imports
            (ms, mb), (more_ms, more_mb) = (measure(prepare, size, samples) for size in (usual, 10 * usual))
            growth = [f"{x:.1f}x" if x <= IN_STEP else f"**{x:.1f}x**" for x in (more_ms / ms, more_mb / mb)]
            figures = [f"{ms:.1f}", f"{more_ms:.1f}", growth[0], f"{mb:.1f}", f"{more_mb:.1f}", growth[1]]
            rows.append([title, f"{usual:,} {unit}", *figures])
    print("## Growth with the input\n")
    print(
        "Each job runs in one process, at a usual size and at ten times that, both within the [limits](limits.md). "
        f"Time is processor time, the median of {samples}. Memory is the peak of Python's heap in another run, which "
        f"leaves out what SQLite and tree-sitter allocate. Growth beyond {IN_STEP}x is in bold.\n"
    )
    print(table(["Job", "Usual size", "ms", "ms at 10x", "Growth", "MB", "MB at 10x", "Growth"], rows, 2))


if __name__ == "__main__":
    main()
