"""Jobs of the library, the test fixtures, and the commands for tickets and the log."""

import contextlib
import json
import os
import sqlite3
from pathlib import Path

from benchmarks.growth.jobs import STATEGUARD, job, make_files, running, spawning
from stateguard import Guard, StateChanged, Value
from stateguard.adapter import diff
from stateguard.testing import Race, rewrite
from stateguard.tools import Call, Depends, Edit, Shows, ToolGuard
from stateguard_adapters.fs import File, Tree
from stateguard_adapters.sql import Rows

COMMAND_LINE = "command line"


def verifying(resource):
    guard = Guard()
    return lambda: guard.verify(guard.check(resource))


def new_guard():
    return contextlib.closing(ToolGuard(scope=os.urandom(8).hex()))


def read(tools, name, **options):
    tools.begin(Call("read", shows=[Shows(File(name), **options)])).finish()


def numbered_lines(count):
    return [f"line {number}\n" for number in range(count)]


@job("Check and verify a file", 1500, "kB")
def _(size):
    Path("file").write_bytes(os.urandom(size * 1000))
    return verifying(File("file"))


@job("Check and verify a tree", 500, "files")
def _(size):
    make_files(size)
    return verifying(Tree("tree"))


@job("Check and use a ticket of single files", 50, "files")
def _(size):
    guard, files = Guard(), [File(name) for name in make_files(size)]

    def work():
        with guard.use(guard.check(*files)):
            pass

    return work


@job("Rewrite each file of a tree through its handle", 30, "files")
def _(size):
    make_files(size)
    guard, tree = Guard(), Tree("tree")

    def work():
        with guard.use(guard.check(tree)) as held:
            for name in held[tree]:
                held[tree][name].write_bytes(os.urandom(100))

    return work


@job("Refuse a tree whose files have all changed", 200, "files")
def _(size):
    names, guard = make_files(size), Guard()
    ticket = guard.check(Tree("tree"))
    for name in names:
        Path(name).write_text("changed\n")

    def work():
        with contextlib.suppress(StateChanged):
            guard.verify(ticket)
            raise AssertionError("it passed")

    return work


@job("Check, lock and update a table", 1000, "rows")
def _(size):
    with contextlib.closing(sqlite3.connect("shop.db")) as db:
        db.execute("CREATE TABLE item (id INTEGER PRIMARY KEY, name TEXT)")
        with db:
            db.executemany("INSERT INTO item VALUES (?, ?)", ((number, f"item {number}") for number in range(size)))
        guard, rows = Guard(), Rows(db, "item")

        def work():
            with guard.use(guard.check(rows)) as held:
                held[rows].update(name=os.urandom(4).hex())

        yield work


@job("Record reads in one ledger", 200, "files")
def _(size):
    names = make_files(size)

    def work():
        with new_guard() as tools:
            for name in names:
                read(tools, name)

    return work


@job("Guard 20 writes of a file, beside other reads", 500, "reads", need=1)
def _(size):
    with new_guard() as tools:
        for name in make_files(size):
            read(tools, name)

        def work():
            for _ in range(20):
                text = os.urandom(8).hex()
                with tools.run(Call("write", depends=[Depends(File(name), "replace", content=text)])):
                    Path(name).write_text(text)

        yield work


@job("Read a file in ten pages, and edit it after an outside change", 2000, "lines")
def _(size):
    def work():
        Path("file").write_text(text := "".join(numbered_lines(size)))
        with new_guard() as tools:
            for page in range(10):
                read(tools, "file", lines=slice(page * size // 10, (page + 1) * size // 10))
            Path("file").write_text(text := text + "theirs\n")
            with tools.run(Call("edit", depends=[Depends(File("file"), "edit", edits=[Edit("line 1\n", "mine\n")])])):
                Path("file").write_text(text.replace("line 1\n", "mine\n"))

    return work


@job("Verify the deletion of a folder that was read", 100, "files")
def _(size):
    with new_guard() as tools:
        for name in make_files(size):
            read(tools, name)
        yield lambda: tools.begin(Call("delete", depends=[Depends(File("tree"), "delete")])).abandon()


@job("Record which fields of a value a reply showed", 150, "fields")
def _(size):
    record = {f"field_{number}": f"word{number}x" for number in range(size)}
    with new_guard() as tools:
        call = Call("read", shows=[Shows(Value("record", lambda: record))])
        yield lambda: tools.begin(call).finish(text=", ".join(record.values()))


@job("Diff a text with every 50th line changed", 2000, "lines")
def _(size):
    old = [f"line {number}\n" if number % 7 else "\n" for number in range(size)]
    new = [line if number % 50 else f"other {number}\n" for number, line in enumerate(old)]
    return lambda: diff("".join(old).encode(), "".join(new).encode())


@job("Diff blocks of 100 equal lines, with a line put between each two", 120, "blocks")
def _(size):
    old, new = (b"".join(b"%d\n" % block + body for block in range(size)) for body in (b"a\n" * 100, b"a\nb\n" * 100))
    return lambda: diff(old, new)


@job("Explore a function beside files that it leaves alone", 20, "files", interface="fixtures")
def _(size):
    name = make_files(size)[0]

    def work():
        with Race("tree") as race:
            race.explore(Path(name).read_text, rewrite(name, "theirs"))

    return work


@job("Check a tree, verify it, and run a command with its footprint", 500, "files", interface=COMMAND_LINE)
def _(size):
    make_files(size)
    return spawning(
        [*STATEGUARD, "check", "tree", "-o", "ticket.json"],
        [*STATEGUARD, "verify", "ticket.json"],
        [*STATEGUARD, "run", "--footprint", "tree", "ticket.json", "--", "true"],
    )


def write_log(count):
    """A check and a refusal for each of many files."""
    with open("log", "w") as log:
        for number in range(count):
            uri, about = f"file:///{number // 2}", {"version": 1, "time": 2e9, "scope": "chat", "tool": "write"}
            change = {"uri": uri, "kind": "changed", "facets": {"content": ["sha256:0", "sha256:1"]}}
            event = {"event": "refusal", "changes": [change]} if number % 2 else {"event": "check", "uris": [uri]}
            print(json.dumps(about | event), file=log)


@job("Print the audit log as JSON, and its summary", 2000, "events", interface=COMMAND_LINE)
def _(size):
    write_log(size)
    return running(["log", "--json", "--file", "log"], ["log", "--summary", "--file", "log"])


@job("Print the whole audit log, and write its page", 200, "events", interface=COMMAND_LINE)
def _(size):
    write_log(size)
    return running(["log", "-n", "0", "--file", "log"], ["log", "--html", "page.html", "--file", "log"])
