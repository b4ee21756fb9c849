"""Jobs of the library and the command line."""

import contextlib
import json
import os
import sqlite3
from pathlib import Path

from benchmarks.growth.jobs import STATEGUARD, job, make_files, spawning
from stateguard import Guard
from stateguard.adapter import diff
from stateguard.tools import Call, Shows, ToolGuard
from stateguard_adapters.fs import File, Tree
from stateguard_adapters.sql import Rows


def verifying(resource):
    guard = Guard()
    return lambda: guard.verify(guard.check(resource))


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


@job("Print the audit log as JSON", 2000, "events", interface="command line")
def _(size):
    events = ({"version": 1, "time": 2e9, "event": "check", "uris": [f"file:///{number}"]} for number in range(size))
    Path("log").write_text("".join(json.dumps(event) + "\n" for event in events))
    return spawning([*STATEGUARD, "log", "--json", "--file", "log"])
