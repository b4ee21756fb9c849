"""Jobs of the guard of records, through a proxy on stdio. The server's own time is part of each."""

import contextlib
import itertools
import json
import sqlite3
import subprocess
import sys
from pathlib import Path

from benchmarks.growth.jobs import STATEGUARD, job

SERVER = [sys.executable, str(Path(__file__).with_name("record_server.py"))]
_numbers = itertools.count()


def ids(count, start=0):
    return [f"item-{number:05}" for number in range(start, start + count)]


@contextlib.contextmanager
def serving(rows, form="json"):
    """A function that calls a tool through the proxy, and the database behind the server, for someone else to use."""
    command = [*STATEGUARD, "proxy", "--name", "items", "--", *SERVER, "items.db", form]
    with contextlib.closing(sqlite3.connect("items.db", isolation_level=None)) as database:
        database.execute("PRAGMA synchronous = OFF")
        database.execute("CREATE TABLE item (id TEXT PRIMARY KEY, title TEXT)")
        database.executemany("INSERT INTO item VALUES (?, ?)", ((id, f"About {id[5:]}") for id in ids(rows)))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, text=True, **pipes) as proxy:

            def ask(method, **params):
                request = {"jsonrpc": "2.0", "id": next(_numbers), "method": method, "params": params}
                print(json.dumps(request), file=proxy.stdin, flush=True)
                return json.loads(proxy.stdout.readline())["result"]

            def call(tool, is_refused=False, **arguments):
                result = ask("tools/call", name=tool, arguments=arguments)
                if result.get("isError", False) != is_refused:
                    raise RuntimeError(f"{tool} gave {str(result)[:500]}")

            ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "b", "version": "1"})
            print(json.dumps({"jsonrpc": "2.0", "method": "notifications/initialized"}), file=proxy.stdin)
            yield call, database


def new_title():
    return f"Title {next(_numbers)}"


def repeated(times, work):
    return lambda: [work() for _ in range(times)]


@job("Write a record 20 times, with other reads remembered", 50, "reads", interface="stdio")
def _(size):
    with serving(size) as (call, _):
        for id in ids(size):
            call("get_item", id=id)
        yield repeated(20, lambda: call("update_items", ids=ids(1), title=new_title()))


@job("Make 20 writes that name no key, with reads remembered", 50, "reads", interface="stdio")
def _(size):
    with serving(size) as (call, _):
        for id in ids(size):
            call("get_item", id=id)
        yield repeated(20, lambda: call("send_report", text=new_title()))


@job("Read a record 50 times, with other reads remembered", 50, "reads", interface="stdio", need=1)
def _(size):
    with serving(size) as (call, _):
        for id in ids(size):
            call("get_item", id=id)
        yield repeated(50, lambda: call("get_item", id=ids(1)[0]))


for form in ("json", "table", "lines"):

    @job(f"List as {form}, and write one row after every other has changed", 300, "rows", interface="stdio")
    def _(size, form=form):
        def work():
            call("list_items")
            database.execute("UPDATE item SET title = ? || substr(id, 5) WHERE id > ?", (new_title(), *ids(1)))
            call("update_items", ids=ids(1), title=new_title())

        with serving(size, form) as (call, database):
            yield work


@job("List, and write every row", 200, "rows", interface="stdio")
def _(size):
    with serving(size) as (call, _):
        yield lambda: (call("list_items"), call("update_items", ids=ids(size), title=new_title()))


@job("List, and be refused since every row has changed", 200, "rows", interface="stdio")
def _(size):
    def work():
        call("list_items")
        database.execute("UPDATE item SET title = ?", [new_title()])
        call("update_items", is_refused=True, ids=ids(size), title=new_title())

    with serving(size) as (call, database):
        yield work


@job("List, and create as many rows again in one call", 200, "rows", interface="stdio")
def _(size):
    def work():
        database.execute("DELETE FROM item WHERE id >= ?", ids(1, size))
        call("list_items")
        call("create_items", items=[{"id": id, "title": new_title()} for id in ids(size, size)])

    with serving(size) as (call, database):
        yield work


@job("Query a table, and insert as many rows again in one statement", 100, "rows", interface="stdio")
def _(size):
    def work():
        database.execute("DELETE FROM item WHERE id >= ?", ids(1, size))
        call("run_sql", sql="SELECT * FROM item")
        values = ", ".join(f"('{id}', '{new_title()}')" for id in ids(size, size))
        call("run_sql", sql=f"INSERT INTO item (id, title) VALUES {values}")

    with serving(size) as (call, database):
        yield work
