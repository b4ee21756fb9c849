import asyncio
import json
import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from stateguard import Guard, Misuse, Refusal, Snapshot, StateChanged, StateguardError, Ticket, Unverifiable, Value
from stateguard_adapters.fs import File
from tests.support.processes import output_of


class Cell:
    """A value that a test changes."""

    def __init__(self, value, name="price"):
        self.value = value
        self.resource = Value(name, lambda: self.value)


def refusal_code(use):
    with pytest.raises(Refusal) as refusal, use:
        pytest.fail("the body ran")
    return refusal.value.code


def test_verify_returns_nothing_while_the_state_holds_and_lists_every_change_after(tmp_path):
    path, price = tmp_path / "plan.md", Cell(10)
    path.write_bytes(b"one\n")
    guard, plan = Guard(), File(path)
    ticket = guard.check(plan, price.resource)
    assert (ticket[plan], ticket[price.resource], guard.verify(ticket)) == (b"one\n", 10, None)
    path.write_bytes(b"two\n")
    price.value = 12
    with pytest.raises(StateChanged) as refusal:
        guard.verify(ticket)
    assert [(c.uri, c.kind, c.diff) for c in refusal.value.changes] == [
        (plan.uri, "changed", "@@ content @@\n-one\n+two"),
        ("value:price", "changed", "@@ value @@\n-10\n+12"),
    ]


def test_absence_is_a_state(tmp_path):
    guard = Guard()
    ticket = guard.check(File(tmp_path / "new"))
    (tmp_path / "new").write_text("theirs\n")
    with pytest.raises(StateChanged, match=r"added\n@@ content @@\n\+theirs"):
        guard.verify(ticket)


def test_a_ticket_keeps_the_value_that_was_hashed():
    cart, guard = Cell({"items": [1]}), Guard()
    ticket = guard.check(cart.resource)
    cart.value["items"].append(2)
    assert ticket[cart.resource] == {"items": [1]}
    assert refusal_code(guard.use(ticket)) == "changed"


def test_a_failing_fetch_is_unverifiable_and_hides_no_change():
    rows, price, guard = {"k": 1}, Cell(1), Guard()
    ticket = guard.check(Value("row", lambda: rows["k"]), price.resource)
    rows.clear()
    with pytest.raises(Unverifiable, match="value:row: KeyError"):
        guard.verify(ticket)
    price.value = 2
    assert refusal_code(guard.use(ticket)) == "changed"


def test_a_resource_that_was_not_passed_again_is_never_skipped():
    price, guard = Cell(1), Guard()
    ticket = Ticket.from_json(guard.check(price.resource).to_json())
    assert refusal_code(guard.use(ticket)) == "missing_resource"
    with guard.use(ticket, resources=[price.resource]) as held:
        assert held[price.resource] == 1


def test_any_object_with_a_uri_and_a_snapshot_is_a_resource():
    class Branch:
        uri, head = "git:main", b"abc"

        def snapshot(self):
            return Snapshot.of(self.uri, {"head": self.head})

    branch, guard = Branch(), Guard()
    ticket = guard.check(branch)
    branch.head = b"def"
    with pytest.raises(StateChanged, match="-abc\n\\+def"):
        guard.verify(ticket)


VERIFY = """
    import sys
    from stateguard import Guard, StateChanged, Ticket
    try:
        Guard(sys.argv[1]).verify(Ticket.from_json(sys.argv[2]))
        print("holds")
    except StateChanged as refusal:
        print(refusal.changes[0].diff)
"""


@pytest.mark.parametrize(
    ("keep", "diff"), [(True, "@@ content @@\n-secret\n+two"), (False, "@@ content @@ differs; the text was not kept")]
)
def test_a_ticket_holds_no_content_and_works_in_another_process(tmp_path, keep, diff):
    path, store = tmp_path / "plan", f"sqlite:///{tmp_path}/state.db"
    path.write_text("secret\n")
    text = Guard(store, keep_content=keep).check(File(path), action={"note": "secret"}).to_json()
    assert "secret" not in text
    assert output_of(VERIFY, store, text) == "holds"
    path.write_text("two\n")
    assert output_of(VERIFY, store, text) == diff
    with pytest.raises(Misuse, match=r"guard\.use"):
        Ticket.from_json(text)[File(path)]


def test_a_bound_ticket_allows_its_own_action_once(store_url):
    guard, price = Guard(store_url), Cell(1)
    ticket = guard.check(price.resource, action={"buy": 1, "at": 2**70})
    assert refusal_code(guard.use(ticket, action={"buy": 1, "at": 2**70 + 1})) == "wrong_action"
    assert refusal_code(guard.use(ticket)) == "wrong_action"
    assert refusal_code(Guard().use(ticket, action={"buy": 1, "at": 2**70})) == "wrong_store"
    guard.verify(ticket)
    with guard.use(ticket, action={"at": 2**70, "buy": 1}):
        pass
    assert refusal_code(guard.use(ticket, action={"buy": 1, "at": 2**70})) == "spent"


def test_an_unbound_ticket_vouches_for_no_action():
    guard = Guard()
    assert refusal_code(guard.use(guard.check(Cell(1).resource), action="pay")) == "wrong_action"


def test_a_refused_use_does_not_spend_the_ticket():
    guard, price = Guard(), Cell(1)
    ticket = guard.check(price.resource, action="buy")
    price.value = 2
    assert refusal_code(guard.use(ticket, action="buy")) == "changed"
    price.value = 1
    with guard.use(ticket, action="buy") as held:
        assert held[price.resource] == 1


def test_of_many_users_of_one_bound_ticket_exactly_one_gets_in(store_url):
    guard, start = Guard(store_url, lock_timeout=60), threading.Barrier(8)
    ticket = guard.check(Cell(1).resource, action="pay")

    def attempt(_):
        start.wait()
        try:
            with guard.use(ticket, action="pay"):
                return "paid"
        except Unverifiable as refusal:
            return refusal.code

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(attempt, range(8))) == ["paid"] + ["spent"] * 7


def test_a_ticket_expires(monkeypatch):
    guard = Guard()
    ticket = guard.check(Cell(1).resource, ttl=3600)
    guard.verify(ticket)
    monkeypatch.setattr(time, "time", lambda: ticket.expires)
    assert refusal_code(guard.use(ticket)) == "expired"


@pytest.mark.parametrize(("guarded", "total"), [(False, 1), (True, 2)])
def test_two_writers_that_both_read_first_lose_no_update(guarded, total):
    counter, guard, both_have_read = Cell(0), Guard(), threading.Barrier(2)

    def increment(_):
        ticket = guard.check(counter.resource)
        both_have_read.wait()
        if not guarded:
            counter.value = ticket[counter.resource] + 1
            return
        while True:
            try:
                with guard.use(ticket):
                    counter.value = ticket[counter.resource] + 1
                    return
            except StateChanged:
                ticket = guard.check(counter.resource)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(increment, range(2)))
    assert counter.value == total


def test_a_long_wait_for_a_lock_ends_in_a_refusal_and_an_error_releases_it():
    guard = Guard(lock_timeout=0.05)
    ticket = guard.check(Cell(1).resource)
    with ThreadPoolExecutor(1) as pool, pytest.raises(ZeroDivisionError), guard.use(ticket):
        assert pool.submit(refusal_code, guard.use(ticket)).result() == "busy"
        raise ZeroDivisionError
    with guard.use(ticket):
        pass


def test_guards_stacked_in_one_thread_do_not_deadlock():
    outer, inner, price = Guard(), Guard(lock_timeout=0), Cell(1)
    ticket = outer.check(price.resource)
    with outer.use(ticket), inner.use(ticket), inner.use(ticket) as held:
        assert held[price.resource] == 1


def test_observe_mode_logs_and_lets_through():
    events, price = [], Cell(1)
    guard = Guard(mode="observe", audit=events.append)
    ticket = guard.check(price.resource)
    price.value = 2
    with guard.use(ticket) as held:
        assert held[price.resource] == 2
    assert [(event["event"], event.get("code")) for event in events] == [("check", None), ("observed", "changed")]


@pytest.mark.parametrize(
    ("slip", "cause"),
    [
        (lambda: Guard(mode="enforc"), "'enforce' or 'observe'"),
        (lambda: Guard().check(), "at least one"),
        (lambda: Guard().check("plan.md"), "File\\(path\\)"),
        (lambda: Guard().check(Cell(1).resource, ttl=-1), "ttl"),
        (lambda: Guard().check(Cell(1).resource, Cell(2).resource), "both named"),
        (lambda: Guard().check(Value("x", object)), "cannot hash"),
        (lambda: Guard().check(Value("x", lambda: asyncio.sleep(0))), "acheck"),
        (lambda: Guard().verify("{}"), "expected a Ticket"),
        (lambda: Value("x", 3), "function"),
    ],
)
def test_misuse_names_its_cause(slip, cause):
    with pytest.raises(Misuse, match=cause) as misuse:
        slip()
    assert isinstance(misuse.value, StateguardError) and not isinstance(misuse.value, Refusal)


def test_tickets_and_refusals_can_be_pickled():
    guard, price = Guard(), Cell(1)
    ticket = pickle.loads(pickle.dumps(guard.check(price.resource)))
    price.value = 2
    for resources in ([price.resource], []):
        with pytest.raises(Refusal) as refusal:
            guard.verify(ticket, resources=resources)
        copy = pickle.loads(pickle.dumps(refusal.value))
        assert (str(copy), vars(copy)) == (str(refusal.value), vars(refusal.value))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[:-20], "not valid JSON"),
        (lambda text: "", "empty"),
        (lambda text: "[]", "'version'"),
        (lambda text: text.replace('"version": 1', '"version": 2, "new": 1'), "version 2 is newer"),
        (lambda text: text.replace('"expires"', '"expire"'), "did you mean 'expires'"),
        (lambda text: text.replace("sha256:", "md5:"), "facets"),
        (lambda text: text.replace('"id"', '"scope": "x", "id"'), "stands twice"),
        (lambda text: json.dumps(json.loads(text) | {"snapshots": []}), "at least 1"),
        (lambda text: f"<<<<<<< ours\n{text}\n=======\n".encode(), "merge conflict"),
    ],
)
def test_a_damaged_ticket_is_named_with_its_cause(damage, cause):
    text = Guard().check(Cell(1).resource, ttl=60).to_json()
    with pytest.raises(Misuse, match=f"^t.json: .*{cause}"):
        Ticket.from_json(damage(text), source="t.json")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_ticket_saved_on_windows_loads(encoding):
    text = Guard().check(Cell(1).resource).to_json()
    assert Ticket.from_json((text + "\r\n").encode(encoding)).to_json() == text


def test_a_value_of_none_is_absent():
    guard, cell = Guard(), Cell(None)
    ticket = guard.check(cell.resource)
    assert ticket[cell.resource] is None
    guard.verify(ticket)
    cell.value = 0
    with pytest.raises(StateChanged) as refusal:
        guard.verify(ticket)
    assert [change.kind for change in refusal.value.changes] == ["added"]


def test_a_scope_that_is_no_text_and_a_lone_resource_are_misuse():
    guard, price = Guard(), Cell(4).resource
    with pytest.raises(Misuse, match="scope must be a text"):
        Guard(scope=7)
    with pytest.raises(Misuse, match=r"resources=\[Value"):
        guard.verify(guard.check(price), resources=price)


def test_the_repr_of_a_refusal_is_its_message_and_no_digests():
    prices, guard = [1], Guard()
    ticket = guard.check(Value("price", lambda: prices[-1]))
    prices.append(2)
    with pytest.raises(StateChanged) as refusal:
        guard.verify(ticket)
    assert repr(refusal.value) == f"StateChanged({str(refusal.value)!r})"
