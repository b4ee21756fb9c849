"""Two proxies on one PostgreSQL, with no rules file and nothing else in common but the server."""

import contextlib
import itertools
import json
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.support.http_proxy import LEGACY, MODERN, PATIENCE, Client, eventually, listening, refused, text_of

CLIENTS, INCREMENTS = 8, 100


@pytest.fixture
def replicas(server, postgres, tmp_path):
    store = postgres.new_database()
    with contextlib.ExitStack() as stack:
        flags = ["--url", server.url, "--store", store, "--home"]
        yield [stack.enter_context(listening(*flags, tmp_path / name)) for name in ("first", "second")]


def client_of(url, era, name="only"):
    return Client(url, era, {"Stateguard-Scope": name} if era == MODERN else {})


def test_a_read_through_one_replica_refuses_a_stale_write_through_the_other(server, replicas, era):
    client = client_of(replicas[0].url, era)
    client.call("read_record", id="a")
    server.records["a"] = "edited by hand"
    client.url = replicas[1].url
    refusal = client.call("write_record", id="a", value="stale")
    assert refused(refusal) and "one" in text_of(refusal) and "edited by hand" in text_of(refusal)
    client.call("read_record", id="a")
    client.url = replicas[0].url
    assert not refused(client.call("write_record", id="a", value="fresh"))
    assert server.ran("write_record") == [{"id": "a", "value": "fresh"}]


def increment_together(urls, increments):
    """Each request goes to the next URL. All clients read before the first write, so they do collide."""
    all_have_read = threading.Barrier(CLIENTS)

    def work(number):
        client = client_of(urls[0], [LEGACY, MODERN][number % 2], str(number))
        turns, done, refusals = itertools.cycle(urls[::-1] if number < CLIENTS / 2 else urls), 0, 0
        chance = random.Random(number)
        while done < increments:
            client.url = next(turns)
            value = json.loads(text_of(client.call("read_record", id="count")))["value"]
            if done + refusals == 0:
                all_have_read.wait(PATIENCE)
            client.url = next(turns)
            stale = refused(client.call("write_record", id="count", value=value + 1))
            done, refusals = done + (not stale), refusals + stale
            if stale:  # backing off orders nothing; it only keeps the retries from taking minutes
                time.sleep(chance.uniform(0, 1))
        return refusals

    with ThreadPoolExecutor(CLIENTS) as pool:
        return sum(pool.map(work, range(CLIENTS)))


@pytest.mark.timeout(900)
def test_eight_clients_lose_no_increment_across_two_replicas(server, replicas):
    server.records["count"] = 0
    increment_together([server.url], 5)
    assert server.records["count"] < CLIENTS * 5
    server.records["count"] = 0
    refusals = increment_together([replica.url for replica in replicas], INCREMENTS)
    assert server.records["count"] == 800
    assert refusals >= CLIENTS - 1


def test_a_replica_that_is_killed_frees_its_locks(server, replicas):
    first, second = (client_of(replica.url, MODERN, replica.url) for replica in replicas)
    for client in (first, second):
        client.call("read_record", id="a")
    server.on["write_record"] = lambda request: request.params["arguments"]["value"] == 2 or server.stopped.wait()
    with contextlib.closing(first.begin("POST", first.calling("write_record", id="a", value=1))):
        eventually(lambda: server.ran("write_record"))
        assert "locked" in text_of(second.call("write_record", id="a", value=2))
        replicas[0].process.kill()
        assert not refused(second.call("write_record", id="a", value=2))
    assert server.records["a"] == 2


def test_writes_are_refused_while_the_database_is_down_and_work_when_it_is_back(server, replicas, postgres):
    client = client_of(replicas[0].url, LEGACY)
    client.call("read_record", id="a")
    postgres.stop()
    try:
        for replica in replicas:
            client.url = replica.url
            refusal = client.call("write_record", id="a", value="unverified")
            assert refused(refusal) and "store" in text_of(refusal)
            assert client.send("GET", path="/health").status == 503
    finally:
        postgres.start()
    for replica in replicas:
        client.url = replica.url
        eventually(lambda: client.send("GET", path="/health").status == 200)
        assert not refused(client.call("write_record", id="a", value=replica.url))
    assert [call["value"] for call in server.ran("write_record")] == [replica.url for replica in replicas]


def test_the_log_says_once_why_a_replica_is_not_healthy(server, postgres):
    with listening("--url", server.url, "--store", postgres.url("misspelt")) as proxy:
        for _ in range(2):
            assert Client(proxy.url).send("GET", path="/health").answer() == {"status": "store unavailable"}
        assert proxy.log.count('database "misspelt" does not exist') == 1


def test_a_read_that_the_database_missed_is_made_up_for_through_any_replica(server, replicas, postgres):
    client = client_of(replicas[0].url, MODERN)
    client.call("read_record", id="b")
    postgres.stop()
    try:
        client.call("read_record", id="a")
    finally:
        postgres.start()
    server.records["a"], client.url = "edited by hand", replicas[1].url
    with psycopg.connect(replicas[0].process.args[replicas[0].process.args.index("--store") + 1]) as database:
        eventually(lambda: database.execute("SELECT 1 FROM stateguard_item WHERE key = 'reads-gap'").fetchall())
    assert refused(client.call("write_record", id="a", value="stale"))
