"""Copy, compare and restore SQLite files. Their latest rows may lie in a journal, which a plain copy would lack."""

from __future__ import annotations

import contextlib
import os
import sqlite3
from collections.abc import Iterator

from stateguard.adapter import open_private, quoted
from stateguard_adapters.fs.observing.reading import parts_of

MAGIC = b"SQLite format 3\0"
SIDE_FILES = ("-wal", "-shm", "-journal")
_MOST_ROWS = 200_000
_BUSY_SECONDS = 1


def database_of(path: str) -> str:
    """The file that a journal belongs to. Any other path comes back as it is."""
    if path.endswith(SIDE_FILES) and os.path.isfile(main := path.rpartition("-")[0]):
        return main
    return path


def journals(path: str) -> list[str]:
    """The files beside a database that hold a part of its state."""
    return [side for side in (path + "-wal", path + "-journal") if os.path.isfile(side) and os.path.getsize(side)]


def backed_up(path: str, scratch: str) -> Iterator[bytes]:
    """Yield a database with all that was committed to it, a part at a time. It is only read. Raises `OSError`."""
    with _image(scratch, b"") as image:
        _copy(f"file:{quoted(path)}?mode=ro", f"file:{quoted(image)}")
        yield from parts_of(image)


def write_into(path: str, content: bytes, scratch: str) -> None:
    """Replace a database's content under SQLite's own locks, so that a program that has it open sees that."""
    with _image(scratch, content) as image:
        _copy(f"file:{quoted(image)}?immutable=1", f"file:{quoted(path)}")


def rows_as_lines(content: bytes) -> bytes | None:
    """Turn each row into a line, so that databases can be compared as texts are. None if that cannot be done."""
    lines = []
    try:
        with contextlib.closing(sqlite3.connect(":memory:")) as database:
            # A database in memory has no write-ahead log, and these two bytes would ask for one.
            database.deserialize(content[:18] + b"\1\1" + content[20:])
            database.text_factory = bytes
            query = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage AND name NOT GLOB 'sqlite_*'"
            for (name,) in database.execute(query).fetchall():
                table = name.decode(errors="replace").replace('"', '""')
                for row in database.execute(f'SELECT * FROM "{table}"'):
                    values = (value if isinstance(value, bytes) else str(value).encode() for value in row)
                    lines.append(b" ".join([name, *values]).translate(None, b"\0\n"))
                    if len(lines) > _MOST_ROWS:
                        return None
    except sqlite3.Error:
        return None
    return b"\n".join(lines)


@contextlib.contextmanager
def _image(folder: str, content: bytes) -> Iterator[str]:
    """A private file for the length of the block, which goes with any journal that SQLite leaves beside it."""
    image = os.path.join(folder, os.urandom(8).hex() + ".new")
    try:
        with open(open_private(image, os.O_WRONLY), "wb") as stream:
            stream.write(content)
        yield image
    finally:
        for leftover in (image, *(image + side for side in SIDE_FILES)):
            with contextlib.suppress(FileNotFoundError):
                os.unlink(leftover)


def _copy(source: str, target: str) -> None:
    def give_up_if_busy(status: int, *_: int) -> None:  # or the backup would wait for ever
        if status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            raise sqlite3.OperationalError("the database is locked")

    try:
        with (
            contextlib.closing(sqlite3.connect(source, uri=True, timeout=_BUSY_SECONDS)) as origin,
            contextlib.closing(sqlite3.connect(target, uri=True, timeout=_BUSY_SECONDS)) as destination,
        ):
            origin.backup(destination, progress=give_up_if_busy)
    except sqlite3.Error as error:
        raise OSError(0, str(error)) from error
