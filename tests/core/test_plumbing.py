"""The file locks, atomic writes and bounded map that every part of the project shares."""

import os
import threading

import pytest

from stateguard.adapter import Recent, lock_file, open_private, submit, write_atomically


def test_a_locked_file_can_be_read_and_is_free_once_it_is_closed(tmp_path):
    path = tmp_path / "new" / "record"
    holder, other = open_private(str(path)), open_private(str(path))
    lock_file(holder)
    os.write(holder, b"note")
    with pytest.raises(BlockingIOError):
        lock_file(other, 0.01)
    assert path.read_bytes() == b"note"
    os.close(holder)
    lock_file(other)
    os.close(other)


def test_a_write_that_fails_leaves_nothing_behind(tmp_path):
    (tmp_path / "folder").mkdir()
    with pytest.raises(OSError):
        write_atomically(str(tmp_path / "folder"), b"text")
    assert [path.name for path in tmp_path.iterdir() if path.name.startswith("folder")] == ["folder"]


def test_the_oldest_entries_go_by_weight_and_the_latest_always_stays():
    recent = Recent(10)
    for key in "abc":
        recent.put(key, key.upper(), 3)
    assert recent.keep("a", lambda: "made again") == "A"
    recent.put("d", "D", 3)
    assert [recent.get(key) for key in "abcd"] == ["A", None, "C", "D"]
    recent.put("e", "E", 50)
    assert [recent.get(key) for key in "acde"] == [None, None, None, "E"]
    assert recent.pop("e") == "E"
    assert [recent.put(key, key, 5) and recent.get("f") for key in "fg"] == ["f", "f"]


def test_a_worker_thread_that_is_always_busy_is_replaced():
    threads = [submit(threading.current_thread).result() for _ in range(1000)]
    assert max(map(threads.count, set(threads))) <= 100
