"""`Row` and `Rows`: what is selected, how it is hashed, and how it is held."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from stateguard import Misuse, Snapshot, StateguardError, Unverifiable, Value, limits
from stateguard.adapter import Verify, canonical, label, quoted, visible
from stateguard_adapters.sql.drivers import Record, is_busy, is_outdated
from stateguard_adapters.sql.handle import RowsHandle
from stateguard_adapters.sql.links import Link, Selection, linked, name_of

MOST_ROWS = limits.SQL_ROWS
_OUTDATED = (
    "may have rows that this transaction cannot see, since its first query came before the lock. End the transaction "
    "before the guarded block, or use READ COMMITTED"
)

# The transactions of each `use`, by engine or connection. Rows given the same one share it, so they commit together.
_transactions: weakref.WeakKeyDictionary[Verify, dict[int, Link]] = weakref.WeakKeyDictionary()


class Rows(Value):
    """The rows of a table whose columns equal the given values, as a list of dicts.

    `table` is a name, `schema.name`, a SQLAlchemy Table or a mapped class. `holds` is as for `Value`.
    """

    _is_one_row = False

    def __init__(
        self,
        database: Any,
        table: Any,
        where: Mapping[str, object] | None = None,
        /,
        *,
        holds: Callable[[Any], object] | None = None,
        **columns: object,
    ) -> None:
        if not isinstance(where, Mapping | None):
            raise Misuse(f"rows are selected by columns, as in {type(self).__name__}(database, table, id=7)")
        self._rows = rows = _selection(table, {**(where or {}), **columns})
        if self._is_one_row and not rows.where:
            raise Misuse("Row needs the columns of a unique key, as in Row(database, table, id=7)")
        self._database = database
        super().__init__(rows.name, self._select, holds=holds)
        key = "&".join(f"{quoted(name)}={quoted(_spelled(value))}" for name, value in sorted(rows.where.items()))
        path = quoted(f"{name_of(database, rows.table)}/{'.'.join(filter(None, (rows.schema, rows.name)))}")
        self.uri = f"{'row' if self._is_one_row else 'rows'}:{path}{'?' * bool(key)}{key}"

    def __repr__(self) -> str:
        return f"<{label(self.uri)}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Rows) and (self.uri, self._holds) == (other.uri, other._holds)

    def __hash__(self) -> int:
        return hash(self.uri)

    @contextmanager
    def hold(self, snapshot: Snapshot, verify: Verify) -> Iterator[RowsHandle]:
        """Lock the rows, verify them again, and give the handle."""
        with self._transaction(verify) as link:
            found = self._lock(link, snapshot, verify)
            self._require_unchanged(snapshot, found, verify)
            verified = found if isinstance(found, Snapshot) else snapshot  # observe mode goes on without the lock
            handle = RowsHandle(link, self._rows, lambda: self._snapshot_of(self._select(link)), verified)
            try:
                yield handle
            except BaseException:
                handle._close(failed=True)
                raise
            handle._close(failed=False)

    @contextmanager
    def _transaction(self, verify: Verify) -> Iterator[Link]:
        shared = _transactions.setdefault(verify, {})
        if id(self._database) in shared:
            yield shared[id(self._database)]
            return
        with linked(self._database, self._rows, "COMMIT") as link:
            shared[id(self._database)] = link
            try:
                yield link
            finally:
                del shared[id(self._database)]

    def _whole_tables(self, link: Link, snapshot: Snapshot, verify: Verify) -> list[str]:
        """The tables of this transaction in which a new row would be a change."""
        return sorted(
            {
                link.table(rows._rows)
                for rows, state in [(self, snapshot), *verify.held]
                if isinstance(rows, Rows) and rows._database is self._database
                if not (rows._is_one_row and next(iter(state.kept), None))
            }
        )

    def _lock(self, link: Link, snapshot: Snapshot, verify: Verify) -> Snapshot | Unverifiable:
        try:
            link.driver.begin(self._whole_tables(link, snapshot, verify), verify.lock_timeout)
            read = partial(link.select, self._rows, MOST_ROWS + 1)
            found = link.driver.lock(link.table(self._rows), read, one=self._is_one_row, timeout=verify.lock_timeout)
            return self._snapshot_of(self._shaped(found))
        except Unverifiable as refusal:
            return refusal
        except StateguardError:
            raise
        except Exception as error:
            if is_outdated(error):
                return Unverifiable(f"{label(self.uri)} {_OUTDATED}", uri=self.uri, code="busy")
            if is_busy(error):
                return Unverifiable(f"{label(self.uri)} is held by another transaction", uri=self.uri, code="busy")
            cause = visible(f"{type(error).__name__}: {error}")
            return Unverifiable(f"cannot lock {label(self.uri)}: {cause}", uri=self.uri)

    def _require_unchanged(self, expected: Snapshot, found: Snapshot | Unverifiable, verify: Verify) -> None:
        """Refuse what was found under the lock, unless it is as expected or the condition holds."""
        try:
            if isinstance(found, Snapshot) and (expected.matches(found) or self.tolerates(found)):
                return
        except Unverifiable as refusal:
            found = refusal
        verify(expected, found)

    def _select(self, link: Link | None = None) -> object:
        if link:
            return self._shaped(link.select(self._rows, MOST_ROWS + 1))
        with linked(self._database, self._rows, "ROLLBACK") as link:
            return self._select(link)

    def _shaped(self, found: list[Record]) -> object:
        if self._is_one_row:
            if len(found) > 1:
                raise Misuse(f"{label(self.uri)} matches several rows: select by a unique key, or use Rows")
            return found[0] if found else None
        if len(found) > MOST_ROWS:
            raise Unverifiable(f"{label(self.uri)} has over {MOST_ROWS:,} rows", uri=self.uri, code="over_limit")
        # A table has no order of its own.
        return sorted(self._snapshot_of(found).kept[0], key=_order)  # type: ignore[call-overload]


class Row(Rows):
    """The one row that a unique key selects, as a dict, or None if there is none. The arguments are as for `Rows`."""

    _is_one_row = True


def _selection(table: Any, where: dict[str, object]) -> Selection:
    if not all(isinstance(name, str) and name for name in where):
        raise Misuse(f"a column's name must be a text, and one of {list(where)!r} is not")
    table = getattr(table, "__table__", table)
    if isinstance(table, str) and table:
        schema, _, name = table.rpartition(".")
        return Selection(schema or None, name, where)
    if not hasattr(table, "primary_key"):
        raise Misuse(f"expected a table's name, a SQLAlchemy Table or a mapped class, not {table!r}")
    if unknown := [name for name in where if name not in table.c]:
        raise Misuse(f"{table.name} has no column {unknown[0]!r}; it has {', '.join(table.c.keys())}")
    return Selection(table.schema, table.name, where, table)


def _spelled(value: object) -> str:
    """7 and "7" are one key, as they are to the database."""
    return value if isinstance(value, str) else canonical(value).decode().strip('"')


def _order(row: Record) -> list[tuple[float, bytes]]:
    return [(item if isinstance(item, int) else 0, canonical(item)) for item in row.values()]
