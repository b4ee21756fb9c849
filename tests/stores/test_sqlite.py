import contextlib
import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from stateguard import Misuse, Unverifiable
from stateguard.adapter import open_store
from tests.support.programs import posix_only


def run_sql(path, statement):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute(statement)


@posix_only("file modes")
def test_the_files_are_for_their_owner_alone(tmp_path):
    store = open_store(tmp_path / "new" / "state.db")
    store.put("s", {"a": b"secret"}, 60)
    store.try_lock("thing")
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")}
    assert {"new", "state.db", "state.db-wal"} <= modes.keys()
    assert set(modes.values()) == {0o600, 0o700}


def test_dropped_rows_leave_the_disk(tmp_path):
    store = open_store(tmp_path / "state.db")
    store.put("content/x", {"a": b"very secret " * 2000}, 60)
    assert any(b"very secret" in path.read_bytes() for path in tmp_path.iterdir())
    store.drop("content/")
    assert not any(b"very secret" in path.read_bytes() for path in tmp_path.iterdir())


def test_many_first_users_agree_on_one_store(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: open_store(tmp_path / "state.db").id(), range(8)))) == 1


def newer(path):
    store = open_store(path)
    store.id()
    store.close()
    run_sql(path, "PRAGMA user_version = 2")


@pytest.mark.parametrize(
    ("prepare", "error", "cause"),
    [
        (newer, Misuse, "version 2 is newer"),
        (lambda path: run_sql(path, "CREATE TABLE orders (id)"), Misuse, "another program"),
        (lambda path: path.write_text("some notes\n" * 100), Unverifiable, "not a database"),
    ],
)
def test_a_file_that_cannot_be_used_is_named_and_left_alone(tmp_path, prepare, error, cause):
    path = tmp_path / "state.db"
    prepare(path)
    before = path.read_bytes()
    with pytest.raises(error, match=f"state.db: .*{cause}"):
        open_store(path).put("s", {"a": b"1"}, 60)
    assert path.read_bytes() == before


@pytest.mark.parametrize("url", ["state.db", "redis://user:hunter2@localhost", "sqlite:///", "sqlite://x.db"])
def test_an_unknown_store_is_misuse(url):
    with pytest.raises(Misuse, match=r"sqlite:////absolute\.db") as misuse:
        open_store(url)
    assert "hunter2" not in str(misuse.value)
