"""What every store must do. Each test runs on memory, SQLite and PostgreSQL."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from stateguard import Unverifiable
from stateguard.adapter import Referee, open_store
from tests.support.processes import output_of, python
from tests.support.programs import posix_only

HOUR = 3600


@pytest.fixture
def store(store_url):
    store = open_store(store_url)
    yield store
    store.close()


def test_rows_are_written_read_and_deleted(store):
    value = bytes(range(256))
    store.put("s", {"a": value, "b": b""}, HOUR)
    assert (store.get("s", "a"), store.get("s", "b"), store.get("other", "a")) == (value, b"", None)
    store.put("s", {"a": None, "b": b"2", "never": None}, HOUR)
    assert (store.get("s", "a"), store.get("s", "b")) == (None, b"2")


def test_long_keys_and_large_values_fit(store):
    key, value = os.urandom(8000).hex(), os.urandom(2 << 20)
    store.put("s", {key: value}, HOUR)
    assert store.keys("s") == [key]
    assert store.get("s", key) == value


def test_an_expired_row_counts_as_missing(store):
    store.put("s", {"a": b"1"}, -1)
    assert (store.get("s", "a"), store.keys("s"), store.spaces("s")) == (None, [], {})
    assert not store.swap("s", "a", b"1", b"2", HOUR)
    assert store.swap("s", "a", None, b"2", HOUR)


def test_keys_come_oldest_first_and_prefixes_are_literal(store):
    for key in ("a%/1", "ab/2", "a%/3", "a%/1"):
        store.put("s", {key: b""}, HOUR)
    assert store.keys("s") == ["ab/2", "a%/3", "a%/1"]
    assert store.keys("s", "a%") == ["a%/3", "a%/1"]
    assert store.keys("s", "a_") == []


def test_swap_writes_only_over_the_expected_value(store):
    assert store.swap("s", "a", None, None, HOUR)
    assert store.swap("s", "a", None, b"1", HOUR)
    assert not store.swap("s", "a", None, b"2", HOUR)
    assert not store.swap("s", "a", None, None, HOUR)
    assert not store.swap("s", "a", b"0", None, HOUR)
    assert store.swap("s", "a", b"1", b"2", HOUR)
    assert store.swap("s", "a", b"2", None, HOUR)
    assert store.get("s", "a") is None


def test_concurrent_swaps_lose_no_update(store):
    def increment(_):
        while not store.swap("s", "n", old := store.get("s", "n"), b"%d" % (int(old or 0) + 1), HOUR):
            pass

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(increment, range(200)))
    assert store.get("s", "n") == b"200"


def test_spaces_are_listed_and_dropped_by_prefix(store):
    for space in ("x/a", "x/b", "x_c", "X/a"):
        store.put(space, {"k": b"v"}, HOUR)
    written = store.spaces("x/")
    assert sorted(written, key=written.get) == ["x/a", "x/b"]
    store.drop("x/")
    assert set(store.spaces("")) == {"x_c", "X/a"}


def test_trim_removes_the_oldest_rows_under_the_prefix_alone(store):
    store.put("ledger", {"k": b"x" * 500}, HOUR)
    for space, key in (("c/1", "a"), ("c/2", "b"), ("c/1", "c")):
        store.put(space, {key: b"x" * 99}, HOUR)
    store.trim("c/", 250)
    assert (store.keys("c/1"), store.keys("c/2"), store.keys("ledger")) == (["c"], ["b"], ["k"])


def test_a_store_keeps_its_id_and_rows_after_close(store):
    name = store.id()
    store.put("s", {"a": b"1"}, HOUR)
    store.close()
    assert (store.id(), store.get("s", "a")) == (name, b"1")
    assert name != open_store("memory:").id()


def test_a_lock_is_exclusive_and_any_thread_may_release_it(store):
    release = store.try_lock("thing", "a note")
    assert store.try_lock("thing") is None
    assert store.lock_note("thing") == "a note"
    store.try_lock("another")()
    thread = threading.Thread(target=release)
    thread.start()
    thread.join()
    release = store.try_lock("thing")
    assert store.lock_note("thing") == ""
    release()


HOLDER = """
    import os, sys
    from stateguard.adapter import open_store
    store = open_store(sys.argv[1])
    release = store.try_lock("thing")
    if os.fork() == 0:
        print("held", os.getpid())
    sys.stdin.read()
"""


@posix_only("fork")
def test_a_lock_holds_against_other_processes_and_dies_with_its_holder(store_url):
    with python(HOLDER, store_url) as holder:
        word, forked = holder.stdout.readline().split()
        assert word == "held"
        with pytest.raises(Unverifiable, match="still locked") as refusal:
            Referee(store_url, lock_timeout=0.05).lock(["thing"])
        assert refusal.value.code == "busy"
        holder.send_signal(signal.SIGKILL)
        holder.wait()
        os.kill(int(forked), 0)  # the holder's child lives on, and must not keep the lock
        Referee(store_url, lock_timeout=30).lock(["thing"]).release()


INNER = """
    import sys
    from stateguard import Unverifiable
    from stateguard.adapter import Referee
    try:
        lease = Referee(sys.argv[1], lock_timeout=0.05).lock(["thing"], sys.argv[2])
        print("locked")
    except Unverifiable as refusal:
        print(refusal.code)
"""


@posix_only("/proc, to know a parent")
def test_a_child_process_shares_a_lock_for_the_same_call_alone(store_url):
    with Referee(store_url).lock(["thing"], "this-call"):
        assert output_of(INNER, store_url, "this-call") == "locked"
        assert output_of(INNER, store_url, "another-call") == "busy"
        assert output_of(INNER, store_url, "") == "busy"


def test_an_unrelated_process_making_an_equal_call_still_waits(store_url):
    with python(INNER.replace('print("locked")', 'print("locked"); input()'), store_url, "call") as sibling:
        assert sibling.stdout.readline() == "locked\n"
        assert output_of(INNER, store_url, "call") == "busy"


COUNTER = """
    import pathlib, sys
    from stateguard.adapter import Referee
    referee, counter = Referee(sys.argv[1], lock_timeout=100), pathlib.Path(sys.argv[2])
    print("ready")
    input()
    for _ in range(100):
        with referee.lock(sys.argv[3:]):
            counter.write_text(str(int(counter.read_text()) + 1))
"""


def test_processes_that_name_their_locks_in_opposite_orders_all_finish(store_url, tmp_path):
    counter = tmp_path / "counter"
    counter.write_text("0")
    with python(COUNTER, store_url, counter, "a", "b") as one, python(COUNTER, store_url, counter, "b", "a") as two:
        assert [child.stdout.readline() for child in (one, two)] == ["ready\n"] * 2
        for child in (one, two):
            child.stdin.write("go\n")
        assert [child.wait(200) for child in (one, two)] == [0, 0]
    assert counter.read_text() == "200"
