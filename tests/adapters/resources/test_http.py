"""Documents on a loopback server, through each client, and on Radicale, a real server with ETags."""

import io
import sqlite3
import threading
from wsgiref.simple_server import make_server

import httpx
import httpx2
import pytest
import requests

from benchmarks.record_races import counted_document, race
from stateguard import Guard, Misuse, StateChanged, Ticket, Unverifiable
from stateguard_adapters.decorators import conversation, depends, holding, observed, shows
from stateguard_adapters.http import Document
from stateguard_adapters.sql import Row
from tests.support.document_server import document_server


@pytest.fixture
def server(request):
    with document_server(getattr(request, "param", "strong")) as server:
        server.store("/page", {"title": "One"})
        yield server


@pytest.fixture
def guard():
    return Guard()


def page(server, client=None, **options):
    return Document(server.url + "/page", client, **options)


@pytest.mark.parametrize("client", [lambda: None, httpx.Client, httpx2.Client, requests.Session])
@pytest.mark.parametrize("verify_on_write", [True, False])
def test_what_a_read_then_write_costs(server, guard, client, verify_on_write):
    ticket = guard.check(document := page(server, client(), verify_on_write=verify_on_write))
    with guard.use(ticket) as held:
        held[document].put(json=held[document].value | {"tag": "new"})
    assert server.documents["/page"] == {"title": "One", "tag": "new"}
    assert server.requests == [("GET", 200), *[("GET", 304)] * (not verify_on_write), ("PUT", 200)]


@pytest.mark.parametrize("server", ["strong", "weak", "none"], indirect=True)
@pytest.mark.parametrize("verify_on_write", [True, False])
@pytest.mark.parametrize("when", ["before", "inside"])
def test_a_change_is_refused_with_its_diff(server, guard, verify_on_write, when):
    ticket = guard.check(document := page(server, verify_on_write=verify_on_write))
    if when == "before":
        server.store("/page", {"title": "Two"})
    with pytest.raises(StateChanged, match=r'- "title": "One"\n\+ "title": "Two"'), guard.use(ticket) as held:
        server.store("/page", {"title": "Two"})
        held[document].patch(json={"title": "Mine"})
    assert server.documents["/page"] == {"title": "Two"}


each_client = pytest.mark.parametrize(
    "client", [lambda: None, httpx.Client, lambda: httpx.Client(follow_redirects=True), requests.Session]
)


@each_client
def test_a_server_that_compresses_raises_no_alarm_over_an_own_write(server, client):
    server.compresses, document = True, page(server, client())

    @shows(lambda: document)
    def read():
        return observed(document)

    @depends(lambda: document)
    def write(title):
        with holding(document) as handle:
            handle.put(json={"title": title})

    with conversation("gzip"):
        read()
        write("Two")
        write("Three")
    assert server.documents["/page"] == {"title": "Three"}


@each_client
@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_a_document_that_has_moved_is_read_and_written_where_it_is(server, guard, client, status):
    server.redirects = dict.fromkeys([("GET", "/old"), ("PUT", "/old")], (status, "/page"))
    with guard.use(guard.check(document := Document(server.url + "/old", client()))) as held:
        held[document].put(json={"title": "Mine"})
        assert server.documents == {"/page": {"title": "Mine"}}
        server.store("/page", {"title": "Theirs"})
        with pytest.raises(StateChanged):
            held[document].put(json={"title": "Stale"})
    assert server.documents == {"/page": {"title": "Theirs"}}


@each_client
def test_a_303_after_a_write_is_success(server, guard, client):
    server.store("/list", [])
    server.redirects["PUT", "/page"] = 303, "/list"
    with guard.use(guard.check(document := page(server, client()))) as held:
        held[document].put(json={"title": "Two"})
        held[document].put(json=held[document].value | {"tag": "new"})
    assert server.documents == {"/page": {"title": "Two", "tag": "new"}, "/list": []}


@each_client
def test_a_write_that_is_sent_to_a_login_page_does_not_pass_for_done(server, guard, client):
    server.store("/login", {})
    server.redirects["PUT", "/page"] = 302, "/login"
    with pytest.raises(Unverifiable, match="302"), guard.use(guard.check(document := page(server, client()))) as held:
        held[document].put(json={"title": "Two"})
    assert server.documents == {"/page": {"title": "One"}, "/login": {}}


def test_a_body_that_is_used_up_is_not_sent_again_empty(server, guard):
    server.redirects = dict.fromkeys([("GET", "/old"), ("PUT", "/old")], (308, "/page"))
    document = Document(server.url + "/old", requests.Session())
    with pytest.raises(Unverifiable, match="308"), guard.use(guard.check(document)) as held:
        held[document].put(data=io.BytesIO(b"{}"))
    assert server.documents == {"/page": {"title": "One"}}


def test_headers_do_not_follow_a_redirect_to_another_origin(server, guard):
    with document_server() as other:
        server.redirects["GET", "/page"] = 308, other.url + "/page"
        with pytest.raises(Unverifiable, match="another origin"):
            guard.check(page(server, headers={"X-Key": "hush"}))
        assert other.requests == []


@pytest.mark.parametrize("server", ["weak"], indirect=True)
@pytest.mark.parametrize("status", [412, 428])
def test_a_server_that_demands_its_weak_etag_gets_it(server, guard, status):
    server.demands_etag = status
    with guard.use(guard.check(document := page(server))) as held:
        held[document].put(json={"title": "Two"})
    assert server.documents["/page"] == {"title": "Two"}


@pytest.mark.parametrize("server", ["none"], indirect=True)
def test_a_server_is_not_blamed_for_an_etag_that_was_not_sent(server, guard):
    server.demands_etag = 412
    with pytest.raises(httpx2.HTTPStatusError, match="412"), guard.use(guard.check(document := page(server))) as held:
        held[document].put(json={"title": "Two"})


def test_verify_always_looks(server, guard):
    ticket = guard.check(page(server, verify_on_write=True))
    del server.documents["/page"]
    with pytest.raises(StateChanged, match="removed"):
        guard.verify(ticket)


@pytest.mark.parametrize("server", ["strong", "weak", "none"], indirect=True)
@pytest.mark.parametrize("etag_after_write", [True, False])
def test_own_writes_and_a_new_etag_on_the_same_body_are_no_change(server, guard, etag_after_write):
    server.etag_after_write = etag_after_write
    ticket = Ticket.from_json(guard.check(document := page(server)).to_json())
    with guard.use(ticket, resources=[document]) as held:
        assert held[document].value == {"title": "One"}
        server.store("/page", {"title": "One"})
        held[document].patch(json={"a": 1})
        held[document].put(json=held[document].value | {"b": 2})
        assert server.documents["/page"] == {"title": "One", "a": 1, "b": 2}
        held[document].delete()
        assert held[document].value is None
    assert server.documents == {}
    with pytest.raises(Misuse, match="ended"):
        held[document].delete()


def test_creating_does_not_overwrite_a_document_that_appeared(server, guard):
    with httpx2.Client(base_url=server.url) as client:
        client.event_hooks = {"request": [lambda sent: sent.method == "PUT" and server.store("/new", {"by": "them"})]}
        with pytest.raises(StateChanged, match="added"), guard.use(guard.check(new := Document("new", client))) as held:
            held[new].put(json={"by": "us"})
    assert server.documents["/new"] == {"by": "them"} and ("PUT", 412) in server.requests


def test_a_condition_accepts_a_change_before_the_block_but_not_within_it(server, guard):
    ticket = guard.check(document := page(server, holds=lambda page: "title" in page, verify_on_write=True))
    server.store("/page", {"title": "Two"})
    with pytest.raises(StateChanged), guard.use(ticket) as held:
        assert held[document].value == {"title": "Two"}
        server.store("/page", {"title": "Three"})
        held[document].put(json={"title": "Two, mine"})


def test_a_row_beside_a_document_is_read_on_its_own_thread_and_rolls_back_with_it(server, guard):
    database = sqlite3.connect(":memory:")
    database.executescript("CREATE TABLE pages (id, state); INSERT INTO pages VALUES (1, 'draft')")
    ticket = guard.check(row := Row(database, "pages", id=1), document := page(server))
    with pytest.raises(StateChanged), guard.use(ticket) as held:
        held[row].update(state="published")
        server.store("/page", {"title": "Two"})
        held[document].put(json={"title": "Mine"})
    assert database.execute("SELECT state FROM pages").fetchall() == [("draft",)]


def test_observe_mode_goes_ahead(server):
    events = []
    guard = Guard(mode="observe", audit=events.append)
    with guard.use(guard.check(document := page(server))) as held:
        server.store("/page", {"title": "Two"})
        held[document].put(json={"title": "Mine"})
    assert server.documents["/page"] == {"title": "Mine"} and events[-1]["event"] == "observed"


@pytest.mark.parametrize("status", [302, 401, 429, 500])
def test_an_error_is_never_a_state(server, guard, status):
    ticket = guard.check(page(server))
    server.status = status
    with pytest.raises(Unverifiable, match=f"status {status}"):
        guard.verify(ticket)


def test_secrets_in_the_url_stay_out_of_tickets_and_refusals(guard):
    with document_server() as server:
        document = Document(server.url.replace("//", "//me:hunter2@") + "/page?key=hunter2", requests.Session())
        ticket = guard.check(document)
        server.status = 500
        with pytest.raises(Unverifiable) as refusal:
            guard.verify(ticket)
    assert "hunter2" not in ticket.to_json() + str(refusal.value) + repr(document)


@pytest.mark.parametrize(
    "arguments", [("/page",), ("file:///page",), (7,), ("http://[",), ("http://127.0.0.1/", "client")]
)
def test_bad_input_is_misuse(arguments):
    with pytest.raises(Misuse):
        Document(*arguments)


async def test_an_async_client(server, guard):
    async with httpx2.AsyncClient() as client:
        ticket = await guard.acheck(document := page(server, client))
        async with guard.use(ticket) as held:
            await held[document].arequest("PUT", json={"title": "Mine"})
            server.store("/page", {"title": "Two"})
            with pytest.raises(StateChanged):
                await held[document].arequest("DELETE")
    assert server.documents["/page"] == {"title": "Two"}


def test_declared_tools_need_one_get_and_one_put(server):
    def document():
        return page(server, verify_on_write=True)

    @shows(document)
    def read():
        return observed(document())

    @depends(document)
    def write(title):
        if title:
            with holding(document()) as handle:
                handle.put(json={"title": title})

    with conversation("chat"):
        assert read() == {"title": "One"}
        write("Mine")
        assert server.requests == [("GET", 200), ("PUT", 200)]
        write("Mine again")
        server.store("/page", {"title": "Theirs"})
        write("")  # it verifies nothing, so it must not count as having seen their change
        with pytest.raises(StateChanged, match=r'(?s)^stateguard refused write.*Mine again.*\+ "title": "Theirs"'):
            write("Stale")
        read()
        write("Fresh")
    assert server.documents["/page"] == {"title": "Fresh"}


@pytest.mark.parametrize(
    ("etags", "handle", "end"), [("strong", True, "refused"), ("strong", False, "lost"), ("none", True, "lost")]
)
def test_an_unguarded_writer_in_the_last_window(etags, handle, end):
    with counted_document(etags) as counted:
        assert +race(counted, 20, handle=handle) == {end: 20}


def test_a_contact_on_radicale(tmp_path, guard):
    import radicale

    settings = radicale.config.load()
    settings.update({"storage": {"filesystem_folder": str(tmp_path)}, "auth": {"type": "none"}}, "test")
    card = "BEGIN:VCARD\r\nVERSION:3.0\r\nUID:1\r\nFN:{}\r\nN:;;;;\r\nEND:VCARD\r\n".format
    kinds = '<collection/><addressbook xmlns="urn:ietf:params:xml:ns:carddav"/>'
    book = f'<mkcol xmlns="DAV:"><set><prop><resourcetype>{kinds}</resourcetype></prop></set></mkcol>'
    with make_server("127.0.0.1", 0, radicale.Application(settings)) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        client = httpx2.Client(base_url=f"http://127.0.0.1:{server.server_port}/me/book", auth=("me", "-"))
        try:
            client.request("MKCOL", "/", content=book).raise_for_status()
            contact = Document("1.vcf", client, verify_on_write=True)
            with pytest.raises(StateChanged, match=r"\+FN:Theirs"), guard.use(guard.check(contact)) as held:
                held[contact].put(content=card("First"))
                held[contact].put(content=card("Second"))
                client.put("1.vcf", content=card("Theirs")).raise_for_status()
                held[contact].put(content=card("Third"))
            assert "FN:Theirs" in client.get("1.vcf").text
        finally:
            server.shutdown()
