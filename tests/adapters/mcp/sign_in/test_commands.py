"""`stateguard login` and `stateguard logout`."""

import json
import subprocess
from pathlib import Path

import httpx2
import pytest
from mcp.shared.auth import OAuthClientInformationFull

from stateguard.cli import main
from stateguard_adapters.mcp.http.sign_in.account import Account
from tests.support.mcp_wire import connected
from tests.support.oauth_server import protected_server
from tests.support.programs import ROOT, STATEGUARD, stateguard


def configure(**servers):
    Path(".mcp.json").write_text(json.dumps({"mcpServers": servers}))


def entry(name):
    return json.loads(Path(".mcp.json").read_text())["mcpServers"][name]


def test_on_a_machine_without_a_browser_the_last_address_is_pasted(server):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([STATEGUARD, "login", "--no-browser", "--url", server.url], text=True, **pipes) as login:
        try:
            address = next(line for line in login.stdout if line.startswith("http")).strip()
            last_page = httpx2.get(address, trust_env=False).headers["location"]
            print(last_page.replace("state=", "state=x"), file=login.stdin, flush=True)
            assert "does not belong to this sign-in" in login.stderr.readline()
            assert server.authority.issued == []
            print(last_page, file=login.stdin, flush=True)
            assert login.wait(60) == 0
        finally:
            login.kill()
    assert len(server.authority.visits) == 1
    assert stateguard("pin", "--url", server.url).returncode == 0


def test_a_wrapped_entry_is_signed_in_and_out_by_name(server, monkeypatch, tmp_path):
    configure(records={"type": "http", "url": f"{server.url}?team=a-long-team-name"})
    assert main(["wrap", "--yes"]) == 0
    monkeypatch.setenv("STATEGUARD_HOME", str(tmp_path / "another"))  # the entry names its own
    assert stateguard("login", "records").stdout.endswith("Signed in to records.\n")
    for name, value in entry("records").get("env", {}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("BROWSER", "false")
    with connected([entry("records")["command"], *entry("records")["args"]]) as client:
        assert client.refusal("read_record", id="a") is None
        assert "has revoked" in stateguard("logout", "records").stdout
        assert "stateguard login" in client.refusal("read_record", id="a")
    assert server.authority.access == server.authority.refresh == {}
    assert "not signed in" in stateguard("logout", "records").stdout


def test_an_entry_that_may_need_a_sign_in_is_wrapped_once_one_has_worked(capsys):
    url = "https://records.example/mcp"
    configure(records={"type": "http", "url": url})
    Path(Account(url).folder).mkdir(parents=True)
    main(["wrap", "--yes"])
    assert "`stateguard login records`" in capsys.readouterr().out and "url" in entry("records")
    Account(url).note_success()
    main(["wrap", "--yes"])
    assert url in entry("records")["args"]


def test_an_entry_that_is_not_wrapped_and_a_pinned_server_are_found_by_name(server):
    configure(records={"type": "http", "url": server.url})
    assert main(["login", "records"]) == 0 and Account(server.url).has_worked
    assert main(["pin", "--name", "pinned", "--url", server.url]) == 0
    assert main(["logout", "pinned"]) == 0 and not Account(server.url).is_known


def test_a_failed_sign_in_leaves_the_earlier_one(server, capsys):
    assert main(["login", "--url", server.url]) == 0
    server.authority.person = "deny"
    assert main(["login", "--url", server.url]) == 3
    assert main(["login", "--url", server.url, "--no-browser", "--timeout", "0.1"]) == 3
    errors = capsys.readouterr().err
    assert "denied" in errors and "timed out" in errors
    assert main(["pin", "--url", server.url]) == 0


def test_a_client_that_was_registered_by_hand_is_kept_for_renewals(monkeypatch, capsys):
    class OnAnyPort(OAuthClientInformationFull):
        def validate_redirect_uri(self, redirect_uri):
            assert redirect_uri.path == "/back"
            return redirect_uri

    with protected_server(registration=False) as server:
        assert main(["login", "--url", server.url]) == 3
        assert "--client-id" in capsys.readouterr().err
        server.authority.clients["mine"] = OnAnyPort(
            client_id="mine", client_secret="hush", scope="records", token_endpoint_auth_method="client_secret_post"
        )
        monkeypatch.setenv("MY_SECRET", "hush")
        flags = ["--client-id", "mine", "--client-secret-env", "MY_SECRET", "--redirect-uri", "http://127.0.0.1:0/back"]
        assert main(["login", "--url", server.url, *flags]) == 0
        monkeypatch.delenv("MY_SECRET")
        server.authority.access.clear()
        assert main(["pin", "--url", server.url]) == 0
        assert server.authority.refreshes == 1
        assert main(["login", "--url", server.url, "--oauth-scope", "records"]) == 0
        server.authority.access.clear()
        server.authority.refresh.clear()
        with connected([STATEGUARD, "proxy", "--url", server.url]) as client:
            assert client.tools()
        assert len(server.authority.visits) == 3
        assert Path(Account(server.url).folder, "client.json").stat().st_mode & 0o077 == 0
        assert main(["logout", "--url", server.url]) == 0
        assert main(["login", "--url", server.url]) == 3


def test_a_remembered_secret_goes_to_no_other_authorization_server(server, capsys):
    stored = json.loads((ROOT / "tests/fixtures/formats/oauth-client-v1.json").read_text())
    (folder := Path(Account(server.url).folder)).mkdir(parents=True)
    (folder / "client.json").write_text(json.dumps(stored))
    assert main(["login", "--url", server.url]) == 3
    assert "no longer the one" in capsys.readouterr().err and server.authority.visits == []
    (folder / "client.json").write_text(json.dumps(stored | {"version": 2}))
    assert main(["login", "--url", server.url]) == 2
    assert main(["logout", "--url", server.url]) == 0


def test_a_server_that_knows_clients_only_by_a_metadata_document(capsys):
    class Published(OAuthClientInformationFull):
        def validate_redirect_uri(self, redirect_uri):
            assert (redirect_uri.host, redirect_uri.path) == ("127.0.0.1", "/cimd/callback")
            return redirect_uri

    document, path = "https://client.example/stateguard.json", "/.well-known/oauth-authorization-server"
    with protected_server(registration=False) as server:
        offers = {"client_id_metadata_document_supported": True, "authorization_response_iss_parameter_supported": True}
        metadata = httpx2.get(server.origin + path).json()
        server.answer(path, metadata | offers)
        server.authority.issuer = metadata["issuer"]
        server.authority.clients[document] = Published(
            client_id=document, scope="records", token_endpoint_auth_method="none"
        )
        assert main(["login", "--url", server.url]) == 3
        assert "--client-metadata-url" in capsys.readouterr().err
        assert main(["login", "--url", server.url, "--client-metadata-url", document]) == 0
        server.authority.access.clear()
        assert main(["pin", "--url", server.url]) == 0 and server.authority.refreshes == 1
        assert main(["login", "--url", server.url]) == 0


@pytest.mark.parametrize(("path", "status"), [("/mcp", 0), ("/mcp/", 0), ("/mc", 3), ("/mcp/team/one/deeper", 3)])
def test_metadata_may_name_a_path_above_the_server(server, path, status):
    url, metadata = (
        f"{server.url}/team/one",
        {"resource": server.origin + path, "authorization_servers": [server.origin]},
    )
    server.answer("/mcp/team/one", {}, 401, {"WWW-Authenticate": f'Bearer resource_metadata="{server.origin}/about"'})
    server.answer("/about", metadata | {"scopes_supported": ["records"]})
    assert main(["login", "--url", url]) == status
    assert [visit.resource for visit in server.authority.visits] == [metadata["resource"]] * (status == 0)


def test_a_damaged_store_is_named_and_logout_removes_it(server, capsys):
    assert main(["login", "--url", server.url]) == 0
    Path(Account(server.url).folder, "oauth.sqlite3").write_bytes(b"not a database" * 100)
    assert main(["pin", "--url", server.url]) == 3
    assert "stateguard logout" in capsys.readouterr().err
    assert main(["logout", "--url", server.url]) == 0
    assert "did not revoke" in capsys.readouterr().out
    assert main(["login", "--url", server.url]) == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "NAME or its --url"),
        (["local", "--url", "http://127.0.0.1:1/mcp"], "not both"),
        (["local"], "started as a command"),
        (["hidden"], "only its client knows"),
        (["nobody"], "no server named 'nobody'"),
        (["--url", "records.example"], "must look like"),
        (["--url", "http://127.0.0.1:1/mcp", "--client-secret-env", "MY_SECRET"], "goes with --client-id"),
        (["--url", "http://127.0.0.1:1/mcp", "--redirect-uri", "http://{x}/"], "--redirect-uri takes"),
        (
            ["--url", "http://127.0.0.1:1/mcp", "--client-metadata-url", "stateguard.json"],
            "--client-metadata-url takes",
        ),
    ],
)
def test_bad_input_is_named(arguments, message, capsys):
    configure(local={"command": "serve"}, hidden={"type": "http", "url": "https://${TENANT}.example/mcp"})
    assert main(["login", *arguments]) == 2
    assert message in capsys.readouterr().err
