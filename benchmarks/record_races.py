"""Race an unguarded writer against a guarded read-then-write of a SQL row and of an HTTP document."""

import argparse
import contextlib
import os
import sqlite3
import tempfile
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path

import httpx2
import psycopg

from benchmarks.tables import table
from stateguard import Guard, StateChanged, Value
from stateguard_adapters.http import Document
from stateguard_adapters.sql import Row
from tests.support.document_server import document_server
from tests.support.postgres import running_postgres

ROUNDS = 1000
#: How long a round waits for a writer that the guard's lock is expected to hold up.
PATIENCE = 0.003


class Counted:
    """A number that the agent raises by 1 from what it read, and the other writer by 1,000 in one step."""

    def __init__(self, resource, read, write, write_held, interfere, locks):
        self.resource, self.read, self.write, self.write_held = resource, read, write, write_held
        self.interfere, self.locks = interfere, locks


@contextlib.contextmanager
def counted_row(connect):
    with contextlib.closing(connect()) as ours, contextlib.closing(connect()) as theirs:

        def run(connection, statement):
            cursor = connection.execute(statement)
            rows = cursor.fetchall() if cursor.description else None
            connection.commit()
            return rows

        for statement in ("CREATE TABLE counter (id int PRIMARY KEY, n int)", "INSERT INTO counter VALUES (1, 0)"):
            run(ours, statement)
        yield Counted(
            Row(ours, "counter", id=1),
            read=lambda: {"n": run(ours, "SELECT n FROM counter")[0][0]},
            write=lambda n: run(ours, f"UPDATE counter SET n = {n:d}"),
            write_held=lambda handle, n: handle.update(n=n),
            interfere=lambda: run(theirs, "UPDATE counter SET n = n + 1000"),
            locks=True,
        )


def connect_sqlite(path):
    connection = sqlite3.connect(path, check_same_thread=False, timeout=60)
    connection.execute("PRAGMA synchronous = OFF")
    return connection


@contextlib.contextmanager
def counted_document(etags, **options):
    with document_server(etags) as server, httpx2.Client(base_url=server.url, trust_env=False) as client:
        server.store("/counter", {"n": 0})

        def interfere():
            with server.lock:
                server.store("/counter", {"n": server.documents["/counter"]["n"] + 1000})

        counted = Counted(
            Document("/counter", client, **options),
            read=lambda: client.get("/counter").json(),
            write=lambda n: client.put("/counter", json={"n": n}),
            write_held=lambda handle, n: handle.put(json={"n": n}),
            interfere=interfere,
            locks=False,
        )
        counted.server, counted.client = server, client
        yield counted


def race(counted, rounds, *, handle):
    """The other writer starts after the last verify, just before the write is sent. Counts how each round ends."""
    guard, ends = Guard(audit=lambda _: None), Counter()
    resource = counted.resource if handle else Value("counter", counted.read)
    with ThreadPoolExecutor(1) as pool:
        for _ in range(rounds):
            started, writers = threading.Event(), []

            def let_the_other_write(*_, started=started, writers=writers):
                if not writers:
                    writers.append(pool.submit(lambda: (started.set(), counted.interfere())))
                    started.wait()
                    wait(writers, PATIENCE if handle and counted.locks else None)

            ticket = guard.check(resource)
            before, wrote = ticket[resource]["n"], 1
            try:
                with guard.use(ticket) as held:
                    if client := getattr(counted, "client", None):
                        client.event_hooks = {"request": [lambda sent: sent.method == "PUT" and let_the_other_write()]}
                    else:
                        let_the_other_write()
                    ends["held up"] += bool(writers) and not writers[0].done()
                    counted.write_held(held[resource], before + 1) if handle else counted.write(before + 1)
            except StateChanged:
                ends["refused"] += 1
                wrote = 0
            writers[0].result()
            ends["lost"] += counted.read()["n"] != before + 1000 + wrote
    return ends


def requests_of_a_read_then_write(**options):
    with counted_document("strong", **options) as counted:
        guard = Guard(audit=lambda _: None)
        ticket = guard.check(counted.resource)
        with guard.use(ticket) as held:
            counted.write_held(held[counted.resource], ticket[counted.resource]["n"] + 1)
        return ", ".join(f"{method} ({status})" for method, status in counted.server.requests)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    rounds, rows = 20 if parser.parse_args().quick else ROUNDS, []
    with tempfile.TemporaryDirectory() as folder, running_postgres() as postgres:
        os.environ["STATEGUARD_HOME"] = folder
        kinds = {
            "SQLite row": lambda: counted_row(partial(connect_sqlite, Path(tempfile.mkdtemp(dir=folder), "db"))),
            "PostgreSQL row": lambda: counted_row(partial(psycopg.connect, postgres.new_database())),
            "HTTP, strong ETag": partial(counted_document, "strong"),
            "HTTP, strong ETag, `verify_on_write`": partial(counted_document, "strong", verify_on_write=True),
            "HTTP, no ETag": partial(counted_document, "none"),
        }
        for name, make in kinds.items():
            with make() as counted:
                without = race(counted, rounds, handle=False)
            with make() as counted:
                held = race(counted, rounds, handle=True)
            rows.append([name, *(f"{n:,}" for n in (without["lost"], held["lost"], held["held up"], held["refused"]))])
    header = ["Resource", "Lost with a `Value`", "Lost with the handle", "Other writer waited", "Agent refused"]
    print(
        f"""## Races on rows and documents

In each of {rounds:,} rounds the agent reads a number, verifies it, and writes it back raised by one. A writer that
knows nothing of the guard raises it too, at the worst moment: after the last verify, just before the agent's write.
With a `Value` the agent verifies and then writes by itself; otherwise it writes through the
[handle](../../docs/rows-and-documents.md). The databases are real, and the HTTP server is our own.

{table(header, rows, numbers_from=1)}

A read-then-write on a strong ETag sends {requests_of_a_read_then_write()}. With `verify_on_write` it sends
{requests_of_a_read_then_write(verify_on_write=True)}."""
    )


if __name__ == "__main__":
    main()
