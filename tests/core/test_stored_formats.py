"""What version 1 stored still opens. These fixtures never change; a new version gets new ones."""

import contextlib
import sqlite3
import time

import psycopg
import pytest

from stateguard import Guard, StateChanged, Ticket, Value
from stateguard.adapter import open_store
from stateguard.tools import Call, Depends, Rules, Shows, ToolGuard
from tests.support.programs import ROOT

FORMATS = ROOT / "tests/fixtures/formats"


def price(amount):
    return Value("price", lambda: {"amount": amount, "tags": ["é"]})


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1798000060.0)
    with contextlib.closing(sqlite3.connect(tmp_path / "state.db")) as db:
        db.executescript((FORMATS / "store-v1.sql").read_text())
    return tmp_path / "state.db"


def test_a_bound_ticket_is_honoured_by_its_store(store):
    ticket = Ticket.from_json((FORMATS / "ticket-v1.json").read_text())
    with pytest.raises(StateChanged, match='- "amount": 4'):
        Guard(store).verify(ticket, resources=[price(5)])
    with Guard(store).use(ticket, action={"pay": 40}, resources=[price(4)]) as held:
        assert held[price(4)]["amount"] == 4


def test_a_ledger_keeps_its_reads_approvals_and_suspended_calls(store):
    tools = ToolGuard(store=store, scope="chat")
    for call_id, code in (("7", "changed_since_approval"), (None, "changed")):
        with pytest.raises(StateChanged) as refusal:
            tools.begin(Call("pay", id=call_id, depends=[Depends(price(5), "use")]))
        assert refusal.value.code == code
    tools.begin(Call("pay", depends=[Depends(price(4), "use", required=True)])).finish()
    assert tools.resume(Call("quote", id="8", shows=[Shows(price(4))])) is not None


def test_a_postgresql_store_keeps_its_rows(postgres):
    url = postgres.new_database()
    with psycopg.connect(url) as connection:
        connection.execute((FORMATS / "postgresql-v1.sql").read_text())
    store = open_store(url)
    assert (store.id(), store.get("tickets", "a")) == ("0123456789abcdef0123456789abcdef", b"row")
    assert store.try_lock("thing", "note") and store.lock_note("thing") == "note"


def test_rules_with_every_kind_of_key_load():
    rules = Rules.load(FORMATS / "rules-v1.toml")
    assert [rule["tool"] for rule in rules.data["rule"]] == ["view*", "change", "read_record", "write_record"]
