"""Rows on real SQLite and PostgreSQL, through each driver and through SQLAlchemy."""

import contextlib
import sqlite3
import uuid
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psycopg
import psycopg2
import pytest
import sqlalchemy
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

from benchmarks.record_races import connect_sqlite, counted_row, race
from stateguard import Guard, Misuse, StateChanged, Ticket, Unverifiable
from stateguard_adapters.decorators import conversation, depends, holding, observed, shows
from stateguard_adapters.sql import Row, Rows
from tests.support.http_proxy import eventually

ROUTES = [
    *(f"sqlite-{way}" for way in ("driver", "autocommit", "engine", "connection", "session")),
    *(f"psycopg-{way}" for way in ("driver", "autocommit", "engine", "autocommit engine", "session")),
    *(f"psycopg2-{way}" for way in ("driver", "engine")),
]
few_routes = pytest.mark.parametrize("bank", ["sqlite-driver", "psycopg-driver", "psycopg-session"], indirect=True)


class Base(DeclarativeBase):
    pass


class Account(Base):
    __tablename__ = "accounts"
    id: Mapped[int] = mapped_column(primary_key=True)
    owner: Mapped[str]
    balance: Mapped[int]


class Bank:
    """`database` is what the guard is given. `other` runs a statement as somebody else, who does not wait long."""

    def __init__(self, route, stack, folder, request):
        driver, way = route.split("-")
        if driver == "sqlite":
            url = f"sqlite:///{folder}/bank.db"
            connect = partial(sqlite3.connect, folder / "bank.db", check_same_thread=False, timeout=0.05)
            self.outside = connect(isolation_level=None)
            raw = partial(connect, isolation_level=None if way == "autocommit" else "")
        else:
            address = request.getfixturevalue("shared_database")
            url = address.replace("postgresql:", f"postgresql+{driver}:")
            self.outside = psycopg.connect(address, autocommit=True, options="-c lock_timeout=50")
            raw = partial(psycopg.connect, address, autocommit=way == "autocommit", row_factory=psycopg.rows.dict_row)
            raw = partial(psycopg2.connect, address) if driver == "psycopg2" else raw
        stack.callback(self.outside.close)
        self.other("DROP TABLE IF EXISTS accounts")
        self.other("CREATE TABLE accounts (id int PRIMARY KEY, owner text, balance int)")
        self.other("INSERT INTO accounts VALUES (1, 'Ada', 100), (2, 'Bo', 50)")
        self.engine = sqlalchemy.create_engine(url, **{"isolation_level": "AUTOCOMMIT"} if " " in way else {})
        stack.callback(self.engine.dispose)
        make = {"connection": self.engine.connect, "session": partial(Session, self.engine)}.get(way, raw)
        self.database = self.engine if "engine" in way else stack.enter_context(contextlib.closing(make()))

    def other(self, statement):
        cursor = self.outside.execute(statement)
        return cursor.fetchall() if cursor.description else None

    def balances(self):
        return [balance for (balance,) in self.other("SELECT balance FROM accounts ORDER BY id")]

    def row(self, id=1, **options):
        return Row(self.database, "accounts", id=id, **options)

    def assert_kept_out(self, statement):
        with pytest.raises((sqlite3.OperationalError, psycopg.errors.LockNotAvailable), match="lock"):
            self.other(statement)


@pytest.fixture(scope="module")
def shared_database(postgres):
    return postgres.new_database()


@pytest.fixture(params=ROUTES)
def bank(request, tmp_path):
    with contextlib.ExitStack() as stack:
        yield Bank(request.param, stack, tmp_path, request)


@pytest.fixture
def guard():
    return Guard()


def test_a_row_is_held_from_the_verify_to_the_commit(bank, guard):
    row = bank.row()
    ticket = guard.check(row)
    assert ticket[row] == {"id": 1, "owner": "Ada", "balance": 100}
    with guard.use(Ticket.from_json(ticket.to_json()), resources=[row]) as held:
        bank.assert_kept_out("UPDATE accounts SET balance = 0 WHERE id = 1")
        held[row].update(balance=held[row].value["balance"] - 10)
        assert bank.balances() == [100, 50]
    assert bank.balances() == [90, 50]
    bank.other("UPDATE accounts SET balance = 0 WHERE id = 1")
    with pytest.raises(Misuse, match="ended"):
        held[row].update(balance=1)


def test_a_change_between_the_verify_and_the_lock_is_refused(bank, guard):
    class Overtaken(Row):
        def hold(self, snapshot, verify):
            bank.other("UPDATE accounts SET balance = 7 WHERE id = 1")
            return super().hold(snapshot, verify)

    with (
        pytest.raises(StateChanged, match=r'\+ "balance": 7'),
        guard.use(guard.check(Overtaken(bank.database, "accounts", id=1))),
    ):
        pytest.fail("the block ran")
    bank.other("DELETE FROM accounts")  # nothing is left locked


@pytest.fixture(params=["repeatable read", "serializable"])
def one_snapshot(request, monkeypatch):
    """New connections see the data as of each transaction's first query."""
    level = request.param.replace(" ", "\\ ")
    monkeypatch.setenv("PGOPTIONS", f"-c default_transaction_isolation={level}")


on_postgresql = pytest.mark.parametrize("bank", [route for route in ROUTES if "psycopg" in route], indirect=True)


@on_postgresql
@pytest.mark.parametrize(("kind", "key"), [(Rows, {"owner": "Cy"}), (Row, {"id": 3})])
def test_a_row_that_is_committed_while_the_lock_is_awaited_is_seen(one_snapshot, bank, guard, kind, key):
    def commit_once_awaited():
        eventually(lambda: bank.other("SELECT 1 FROM pg_locks WHERE NOT granted"))
        bank.other("COMMIT")

    ticket = guard.check(bank.row(1), free := kind(bank.database, "accounts", **key))
    bank.other("BEGIN; INSERT INTO accounts VALUES (3, 'Cy', 0)")
    with ThreadPoolExecutor() as pool:
        rival = pool.submit(commit_once_awaited)
        with pytest.raises(StateChanged, match="Cy"), guard.use(ticket) as held:
            held[free].insert(id=4, owner="Cy", balance=0)
        rival.result()
    assert bank.other("SELECT id FROM accounts WHERE owner = 'Cy'") == [(3,)]


@pytest.mark.parametrize("bank", ["psycopg-driver", "psycopg2-driver"], indirect=True)
@pytest.mark.parametrize("rival_began", ["before", "after"])
def test_a_transaction_that_may_miss_a_new_row_is_refused(one_snapshot, bank, guard, rival_began):
    ticket = guard.check(free := Rows(bank.database, "accounts", owner="Cy"))
    insert = "BEGIN; INSERT INTO accounts VALUES (3, 'Cy', 0)"
    if rival_began == "before":
        bank.other(insert)
        with psycopg.connect(bank.outside.info.dsn) as later:  # so that the snapshot lists the rival as running
            later.execute("SELECT txid_current()")
    bank.database.cursor().execute("SELECT 1")
    if rival_began == "after":
        bank.other(insert)
    bank.other("COMMIT")
    with pytest.raises(Unverifiable, match="End the transaction"), guard.use(ticket) as held:
        held[free].insert(id=4, balance=0)
    bank.database.cursor().execute("SELECT 1")  # it is still usable


@pytest.mark.parametrize("bank", ["psycopg-driver", "psycopg-session"], indirect=True)
def test_a_transaction_that_misses_nothing_is_joined(one_snapshot, bank, guard):
    ticket = guard.check(free := Rows(bank.database, "accounts", owner="Cy"))
    update = "UPDATE accounts SET balance = 1 WHERE id = 1"
    bank.database.execute(sqlalchemy.text(update) if isinstance(bank.database, Session) else update)
    with guard.use(ticket) as held:
        held[free].insert(id=3, balance=0)
    bank.database.commit()
    assert bank.balances() == [1, 50, 0]


def test_rows_of_one_database_commit_or_roll_back_together(bank, guard):
    one, two = bank.row(1), bank.row(2)
    ticket = guard.check(one, two)
    with pytest.raises(ZeroDivisionError), guard.use(ticket) as held:
        held[one].update(balance=90)
        held[two].update(balance=60 // 0)
    assert bank.balances() == [100, 50]
    with guard.use(ticket) as held:
        held[one].update(balance=90)
        held[two].update({"balance": 60})
    assert bank.balances() == [90, 60]


def test_no_new_row_slips_into_a_selection_or_an_absent_row(bank, guard):
    adas, third = Rows(bank.database, "accounts", owner="Ada"), bank.row(3)
    with guard.use(guard.check(adas)) as held:
        bank.assert_kept_out("INSERT INTO accounts VALUES (4, 'Ada', 5)")
        held[adas].delete()
    with guard.use(guard.check(third)) as held:
        bank.assert_kept_out("INSERT INTO accounts VALUES (3, 'Di', 5)")
        assert held[third].value is None
        held[third].insert(owner="Cy", balance=1)
    assert bank.balances() == [50, 1]


def test_names_and_values_stay_data(bank, guard):
    bank.other('DROP TABLE IF EXISTS "a""b %s"')
    bank.other('CREATE TABLE "a""b %s" ("k; --" text, "v?" text)')
    odd, text = Rows(bank.database, 'a"b %s', {"k; --": "' OR 1=1 --"}), "'); DROP TABLE accounts; --"
    with guard.use(guard.check(odd)) as held:
        held[odd].insert({"v?": text})
    everything = Rows(bank.database, 'a"b %s')
    assert guard.check(everything)[everything] == [{"k; --": "' OR 1=1 --", "v?": text}]


def test_a_misspelled_column_is_never_taken_for_an_absent_row(bank, guard):
    with pytest.raises(Unverifiable, match="idd"):
        guard.check(Row(bank.database, "accounts", idd=1))
    assert guard.check(bank.row())[bank.row()]["balance"] == 100


def test_every_route_to_a_row_has_one_name_and_one_state(bank):
    plain, mapped = bank.row(), Row(bank.engine, Account, id=1)
    assert plain.uri == mapped.uri == bank.row("1").uri and "tester" not in plain.uri
    assert plain.snapshot().matches(mapped.snapshot())


@few_routes
def test_the_order_of_rows_is_no_change(bank, guard):
    ticket = guard.check(everyone := Rows(bank.database, "accounts"))
    bank.other("DELETE FROM accounts WHERE id = 1")
    bank.other("INSERT INTO accounts VALUES (1, 'Ada', 100)")
    guard.verify(ticket)
    assert [row["id"] for row in ticket[everyone]] == [1, 2]


@few_routes
@pytest.mark.parametrize("mode", ["enforce", "observe"])
def test_a_row_that_another_transaction_holds_is_busy(bank, mode):
    events = []
    guard = Guard(lock_timeout=0.05, mode=mode, audit=events.append)
    ticket = guard.check(row := bank.row())
    bank.other("BEGIN")
    bank.other("UPDATE accounts SET balance = 1 WHERE id = 1")
    with pytest.raises(Unverifiable) if mode == "enforce" else contextlib.nullcontext(), guard.use(ticket) as held:
        bank.other("ROLLBACK")
        held[row].update(balance=2)
    assert events[-1]["code"] == "busy"
    assert bank.balances()[0] == (1 if mode == "enforce" else 2)


@few_routes
def test_a_transaction_that_was_open_is_joined_and_left_to_its_owner(bank, guard):
    statement = "UPDATE accounts SET balance = 51 WHERE id = 2"
    bank.database.execute(sqlalchemy.text(statement) if isinstance(bank.database, Session) else statement)
    with guard.use(guard.check(row := bank.row())) as held:
        held[row].update(balance=90)
    assert bank.balances() == [100, 50]
    bank.database.commit()
    assert bank.balances() == [90, 51]


@few_routes
def test_a_condition_is_judged_on_the_locked_row(bank, guard):
    ticket = guard.check(row := bank.row(holds=lambda account: account["balance"] >= 30))
    bank.other("UPDATE accounts SET balance = 40 WHERE id = 1")
    with guard.use(ticket) as held:
        held[row].update(balance=held[row].value["balance"] - 30)
    assert bank.balances()[0] == 10
    with pytest.raises(StateChanged):
        guard.verify(ticket)


@pytest.mark.parametrize("bank", ["sqlite-session", "psycopg-session"], indirect=True)
def test_a_session_writes_objects_as_they_were_verified(bank, guard):
    session = bank.database
    session.expire_on_commit = False
    account = session.get(Account, 1)
    session.commit()
    ticket = guard.check(Row(session, Account, id=1, holds=lambda row: row["balance"] > 0))
    assert account.balance == 100
    session.commit()
    bank.other("UPDATE accounts SET balance = 40 WHERE id = 1")
    with guard.use(ticket):
        account.balance -= 10
    assert bank.balances()[0] == 30


def test_a_mapped_class_converts_its_key(tmp_path, guard):
    engine, key = sqlalchemy.create_engine(f"sqlite:///{tmp_path}/db"), uuid.uuid4()
    table = sqlalchemy.Table("jobs", sqlalchemy.MetaData(), sqlalchemy.Column("id", sqlalchemy.Uuid, primary_key=True))
    table.create(engine)
    with guard.use(guard.check(job := Row(engine, table, id=key))) as held:
        held[job].insert()
    assert guard.check(job)[job] == {"id": key.hex}


@pytest.mark.parametrize("bank", ["psycopg-driver"], indirect=True)
def test_postgresql_types_hash_and_a_swallowed_error_is_not_a_commit(bank, guard):
    bank.other(
        "ALTER TABLE accounts ADD r int4range DEFAULT '[1,5)', ADD b bytea DEFAULT 'x', ADD t interval DEFAULT '1 day'"
    )
    ticket = guard.check(row := bank.row())
    with pytest.raises(psycopg.errors.InFailedSqlTransaction), guard.use(ticket) as held:
        held[row].update(balance=90)
        with contextlib.suppress(psycopg.Error):
            held[row].connection.execute("SELECT 1 / 0")
    bank.other("UPDATE accounts SET r = '[1,6)'")
    with pytest.raises(StateChanged):
        guard.verify(ticket)


@few_routes
async def test_async_use_commits_and_rolls_back(bank, guard):
    ticket = await guard.acheck(row := bank.row())
    with pytest.raises(KeyError):
        async with guard.use(ticket) as held:
            held[row].update(balance=1)
            raise KeyError
    async with guard.use(ticket) as held:
        held[row].update(balance=90)
    assert bank.balances()[0] == 90


@few_routes
def test_a_declared_tool_has_no_window_before_or_after_its_write(bank):
    @shows(lambda id: bank.row(id))
    def show(id):
        return observed(bank.row(id))

    @depends(lambda id: bank.row(id))
    def set_balance(id, balance, before="SELECT 1", after="SELECT 1"):
        bank.other(before)
        with holding(bank.row(id)) as account:
            account.update(balance=balance)
        bank.other(after)

    outside = "UPDATE accounts SET balance = balance + 5 WHERE id = 1"
    with conversation("chat"):
        assert show(1)["balance"] == 100
        set_balance(1, 90)
        set_balance(1, 80, after=outside)
        with pytest.raises(StateChanged, match=r'\+ "balance": 85'):
            set_balance(1, 70)
        show(1)
        with pytest.raises(StateChanged, match=r'(?s)^stateguard refused set_balance.*\+ "balance": 90'):
            set_balance(1, 70, before=outside)
    assert bank.balances()[0] == 90


@pytest.mark.parametrize("bank", ["sqlite-driver"], indirect=True)
def test_bad_input_is_named(bank, guard, monkeypatch):
    for arguments, columns, message in [
        (("bank.db", "accounts"), {"id": 1}, "expected a sqlite3"),
        ((bank.database, 7), {"id": 1}, "expected a table's name"),
        ((bank.database, "accounts", 7), {}, "selected by columns"),
        ((bank.database, "accounts"), {}, "unique key"),
        ((bank.engine, Account), {"idd": 1}, "no column 'idd'"),
        ((sqlalchemy.create_engine("sqlite+aiosqlite://"), Account), {"id": 1}, "aiosqlite"),
    ]:
        with pytest.raises(Misuse, match=message):
            Row(*arguments, **columns)
    bank.other("UPDATE accounts SET owner = NULL")
    with pytest.raises(Misuse, match="several rows"):
        guard.check(Row(bank.database, "accounts", owner=None))
    monkeypatch.setattr("stateguard_adapters.sql.rows.MOST_ROWS", 1)
    with pytest.raises(Unverifiable, match="over 1 rows"):
        guard.check(Rows(bank.database, "accounts"))


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
@pytest.mark.parametrize("handle", [True, False])
def test_an_unguarded_writer_in_the_last_window(kind, handle, tmp_path, request):
    connect = partial(connect_sqlite, tmp_path / "db")
    if kind == "postgresql":
        connect = partial(psycopg.connect, request.getfixturevalue("postgres").new_database())
    with counted_row(connect) as counted:
        assert +race(counted, 20, handle=handle) == ({"held up": 20} if handle else {"lost": 20})
