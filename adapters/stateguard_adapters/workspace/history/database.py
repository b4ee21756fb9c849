"""The history, in one SQLite file beside the copies: the present versions, each change, and each call.

It is shared by all the agents of a machine, and holds paths and digests. The content is in `Copies`.
"""

from __future__ import annotations

import contextlib
import json
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator
from dataclasses import MISSING, asdict, fields, replace
from typing import Any

from stateguard import Misuse, Unverifiable
from stateguard.adapter import digest, home, open_private
from stateguard_adapters.workspace.history.model import CallRecord, Change, Entry, Project, Version
from stateguard_adapters.workspace.history.upgrade import earlier_losses

VERSION = 1
_BUSY_SECONDS = 30
_SCHEMA = """
CREATE TABLE project (top BLOB PRIMARY KEY, scanned REAL, data TEXT);
CREATE TABLE file (path BLOB PRIMARY KEY, top BLOB, stamp TEXT, mode INTEGER, digest TEXT, size INTEGER,
    "commit" TEXT, reason TEXT, named REAL) WITHOUT ROWID;
CREATE INDEX file_top ON file (top);
CREATE INDEX file_digest ON file (digest);
CREATE TABLE change (number INTEGER PRIMARY KEY AUTOINCREMENT, path BLOB, time REAL, author TEXT, call INTEGER,
    verdict TEXT, waiting INTEGER, data TEXT);
CREATE INDEX change_path ON change (path);
CREATE INDEX change_call ON change (call);
CREATE INDEX change_unsettled ON change (number) WHERE author IS NULL;
CREATE INDEX change_waiting ON change (number) WHERE waiting;
CREATE TABLE call (number INTEGER PRIMARY KEY AUTOINCREMENT, conversation TEXT, began REAL, open INTEGER, data TEXT);
CREATE INDEX call_open ON call (number) WHERE open;
CREATE INDEX call_conversation ON call (conversation, began);
CREATE TABLE value (digest TEXT PRIMARY KEY, data TEXT);
CREATE TABLE mark (owner TEXT, key TEXT, value TEXT, time REAL, PRIMARY KEY (owner, key)) WITHOUT ROWID;
CREATE TABLE note (owner TEXT, time REAL, data TEXT);
"""


def history_file() -> str:
    """Where the history is."""
    return home("displaced", "history.db")


class History:
    """Use it inside `with`, which keeps other processes out and stores all of the block's writes or none."""

    def __init__(self) -> None:
        self._connection: sqlite3.Connection | None = None
        self._depth = 0
        #: Whether a block's writes have been thrown away.
        self.has_failed = False

    def __enter__(self) -> History:
        if not self._depth:
            self.run("BEGIN IMMEDIATE")
        self._depth += 1
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self._depth -= 1
        self.has_failed |= bool(error)
        if not self._depth and self._connection and self._connection.in_transaction:
            self.run("ROLLBACK" if error else "COMMIT")

    def close(self) -> None:
        """Close the connection. It opens again when it is needed."""
        if self._connection:
            self._connection.close()
            self._connection = None

    def run(self, statement: str, *parameters: object) -> list[Any]:
        """The rows of a statement. Raises `Unverifiable` if the file cannot be used."""
        try:
            self._connection = self._connection or self._open()
            return self._connection.execute(statement, parameters).fetchall()
        except (sqlite3.Error, OSError) as error:
            self.has_failed = True
            if getattr(error, "sqlite_errorname", "") in ("SQLITE_NOTADB", "SQLITE_CORRUPT"):
                self.close()
                with contextlib.suppress(OSError):  # the next call starts a new one
                    os.replace(history_file(), history_file() + ".damaged")
            raise Unverifiable(f"store {history_file()}: {error}", code="store_unavailable") from error

    def project(self, top: str) -> Project:
        """What the last whole scan of a project found. `scanned` is 0 if there was none."""
        rows = self.run("SELECT data FROM project WHERE top = ?", os.fsencode(top))
        return Project(**json.loads(rows[0][0])) if rows else Project(top)

    def set_project(self, project: Project) -> None:
        row = os.fsencode(project.top), project.scanned, json.dumps(asdict(project))
        self.run("REPLACE INTO project VALUES (?, ?, ?)", *row)

    def entries(self, top: str, most: int = -1) -> dict[str, Entry]:
        """The present versions in a project, by path."""
        rows = self.run("SELECT * FROM file WHERE top = ? LIMIT ?", os.fsencode(top), most)
        return {entry.path: entry for entry in map(_entry, rows)}

    def entries_within(self, place: str) -> list[Entry]:
        """The present version of a file, or those of the files in a folder."""
        return list(map(_entry, self.run(f"SELECT * FROM file WHERE {_WITHIN}", *_bounds(place))))

    def entries_with(self, wanted: str) -> list[Entry]:
        """The files whose present version has a digest."""
        return list(map(_entry, self.run("SELECT * FROM file WHERE digest = ?", wanted)))

    def entry(self, path: str) -> Entry | None:
        return next(map(_entry, self.run("SELECT * FROM file WHERE path = ?", os.fsencode(path))), None)

    def set_entry(self, entry: Entry) -> None:
        place = os.fsencode(entry.path), os.fsencode(entry.top)
        named = time.time() if entry.named else 0
        self.run("REPLACE INTO file VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", *place, entry.stamp, *entry.version, named)

    def drop_entry(self, path: str) -> None:
        self.run("DELETE FROM file WHERE path = ?", os.fsencode(path))

    def save(self, change: Change) -> Change:
        """Add a change, or store what has been learnt of it."""
        data = [change.top, change.old, change.new, change.head, change.carried, change.source, change.base, change.id]
        columns = os.fsencode(change.path), change.time, change.author, change.call, change.verdict, change.waiting
        self.run("REPLACE INTO change VALUES (?, ?, ?, ?, ?, ?, ?, ?)", change.number or None, *columns, _json(data))
        change.number = change.number or self.run("SELECT last_insert_rowid()")[0][0]
        return change

    def changes(self, condition: str = "1", *parameters: object) -> list[Change]:
        """The changes that meet a condition, oldest first."""
        return list(map(_change, self.run(f"SELECT * FROM change WHERE {condition} ORDER BY number", *parameters)))

    def changes_of(self, path: str) -> list[Change]:
        """The changes of one path, oldest first."""
        return self.changes("path = ?", os.fsencode(path))

    def changes_within(self, place: str, condition: str = "1") -> list[Change]:
        """The changes of a file, or of the files in a folder, that meet a condition."""
        return self.changes(f"{condition} AND {_WITHIN}", *_bounds(place))

    def last_number(self) -> int:
        """The number of the latest change. Later ones get higher numbers."""
        return int(self.run("SELECT coalesce(max(number), 0) FROM change")[0][0])

    def save_call(self, call: CallRecord) -> CallRecord:
        """Add a call, or store what has been learnt of it. A field that is still at its empty default is left out."""
        filled = {f.name: value for f in fields(call) if (value := getattr(call, f.name)) or f.default is MISSING}
        columns = call.number or None, _json(call.conversation), call.began, call.is_open
        self.run("REPLACE INTO call VALUES (?, ?, ?, ?, ?)", *columns, _json(filled))
        call.number = call.number or self.run("SELECT last_insert_rowid()")[0][0]
        return call

    def calls(self, condition: str = "1", *parameters: object) -> list[CallRecord]:
        """The calls that meet a condition, oldest first."""
        rows = self.run(f"SELECT number, open, data FROM call WHERE {condition} ORDER BY number", *parameters)
        return [CallRecord(**json.loads(data) | {"number": n, "is_open": bool(open)}) for n, open, data in rows]

    def call(self, number: int) -> CallRecord | None:
        """The call with a number, if it is still on record."""
        return next(iter(self.calls("number = ?", number)), None)

    def calls_of(self, conversation: str, since: float = 0) -> list[CallRecord]:
        """The calls of a conversation that began at a time or later."""
        return self.calls("conversation = ? AND began >= ?", _json(conversation), since)

    def first_time_of(self, conversation: str) -> float | None:
        """When a conversation made its first call."""
        began: float | None = self.run("SELECT min(began) FROM call WHERE conversation = ?", _json(conversation))[0][0]
        return began

    def conversations_since(self, moment: float) -> set[str]:
        """The conversations that have made a call after a moment."""
        return {
            json.loads(name) for (name,) in self.run("SELECT DISTINCT conversation FROM call WHERE began > ?", moment)
        }

    def last_call_of(self, conversation: str) -> CallRecord | None:
        latest = "number = (SELECT number FROM call WHERE conversation = ? ORDER BY began DESC LIMIT 1)"
        return next(iter(self.calls(latest, _json(conversation))), None)

    def remember(self, value: object) -> str:
        """Store a JSON value once, and return its digest."""
        data = _json(value)
        self.run("INSERT OR IGNORE INTO value VALUES (?, ?)", found := digest(data.encode()), data)
        return found

    def recall(self, wanted: str) -> Any:
        """A value that was remembered, or None."""
        return next((json.loads(data) for (data,) in self.run("SELECT data FROM value WHERE digest = ?", wanted)), None)

    def mark(self, owner: str, keys: Iterable[str], value: str | None = None) -> None:
        """Note facts about a conversation, such as what it has been told. The first value of a key stays."""
        for key in keys:
            row = _json(owner), _json(key), _json(value), time.time()
            self.run("INSERT OR IGNORE INTO mark VALUES (?, ?, ?, ?)", *row)

    def is_marked(self, owner: str, key: str, *, before: str | None = None) -> bool:
        """Whether a fact was noted. With `before`, it must have been noted with another value than that."""
        rows = self.run("SELECT value FROM mark WHERE owner = ? AND key = ?", _json(owner), _json(key))
        return bool(rows) and (before is None or rows[0][0] != _json(before))

    def leave_note(self, owner: str, for_model: str, for_person: str = "") -> None:
        """Leave what an agent's next hook is to tell."""
        row = _json(owner), _json([for_model, for_person])
        if not self.run("SELECT 1 FROM note WHERE owner = ? AND data = ?", *row):
            self.run("INSERT INTO note VALUES (?, ?, ?)", row[0], time.time(), row[1])

    def take_notes(self, owner: str) -> Iterator[list[str]]:
        """Remove the notes that wait, and yield each as its texts for the model and for the person."""
        for number, data in self.run("SELECT rowid, data FROM note WHERE owner = ? ORDER BY rowid", _json(owner)):
            self.run("DELETE FROM note WHERE rowid = ?", number)
            yield json.loads(data)

    def _open(self) -> sqlite3.Connection:
        """Connect, and take in what release 0.2 has left. The mark keeps a crash from taking a record in twice."""
        self._connection = connection = _connect()
        for file, call, changes in earlier_losses():
            with self:
                if not self.is_marked("earlier", name := os.path.basename(file)):
                    self.mark("earlier", [name])
                    self.save_call(call)
                    for change in changes:
                        self.save(replace(change, call=call.number))
            with contextlib.suppress(FileNotFoundError):
                os.unlink(file)
        return connection


_WITHIN = "(path = ?1 OR (path > ?2 AND path < ?3))"


def _bounds(place: str) -> tuple[bytes, bytes, bytes]:
    """The parameters of `_WITHIN`: a path, and the range in which the paths inside it are sorted."""
    inside = os.fsencode(os.path.join(place, ""))
    return os.fsencode(place), inside, inside[:-1] + bytes([inside[-1] + 1])


def _json(value: object) -> str:
    """Encode as ASCII, since a name that is not valid Unicode could not be stored as text."""
    return json.dumps(value, separators=(",", ":"))


def _entry(row: Any) -> Entry:
    return Entry(os.fsdecode(row[0]), os.fsdecode(row[1]), row[2], Version(*row[3:8]), bool(row[8]))


def _change(row: Any) -> Change:
    number, path, moment, author, call, verdict, waiting, data = row
    top, old, new, head, carried, source, base, name = json.loads(data)
    change = Change(os.fsdecode(path), top, moment, Version(*old), Version(*new), head, author, call, carried, source)
    change.verdict, change.base, change.waiting, change.id, change.number = verdict, base, bool(waiting), name, number
    return change


def _connect() -> sqlite3.Connection:
    if not os.path.exists(path := history_file()):
        _create(path)
    connection = sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False)
    try:
        if (version := connection.execute("PRAGMA user_version").fetchone()[0]) > VERSION:
            raise Misuse(f"{path}: format version {version} is newer; upgrade stateguard to use it")
        if not version:
            raise _emptied()
        connection.execute("PRAGMA synchronous = NORMAL")
        connection.execute("PRAGMA journal_size_limit = 4000000")
    except BaseException:
        connection.close()
        raise
    return connection


def _emptied() -> sqlite3.Error:
    """The error for a file that has been emptied, which SQLite itself takes for a new database."""
    error = sqlite3.DatabaseError("file is not a history")
    error.sqlite_errorname = "SQLITE_NOTADB"
    return error


def _create(path: str) -> None:
    """The file appears whole, so that hooks which start at once need not agree on who makes it."""
    unfinished = os.path.join(os.path.dirname(path), f"history.{os.urandom(4).hex()}.new")
    os.close(open_private(unfinished))  # SQLite would make it 0644
    try:
        with contextlib.closing(sqlite3.connect(unfinished, isolation_level=None)) as connection:
            settings = "PRAGMA synchronous = OFF; PRAGMA auto_vacuum = FULL;"
            ending = f"PRAGMA user_version = {VERSION}; COMMIT; PRAGMA journal_mode = WAL;"
            connection.executescript(f"{settings} BEGIN; {_SCHEMA} {ending}")
        with contextlib.suppress(FileExistsError):
            os.link(unfinished, path)
    finally:
        os.unlink(unfinished)
