"""Files as editors and Windows save them give the same result as clean ones, or a message that names the cause."""

import re

import pytest

from stateguard.testing import ScriptedServer
from tests.support import client_configs as configs
from tests.support.programs import stateguard

HARMLESS = {
    "bom-crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
}
DAMAGED = {
    "cut-short": (lambda text: text[: text.rindex('"')].encode(), r"line \d+|end of document"),
    "cp1252": (lambda text: (text + "é").encode("cp1252"), r"line \d+ is not valid UTF-8"),
    "conflict": (lambda text: f"<<<<<<< HEAD\n{text}\n=======\n>>>>>>> main\n".encode(), "merge conflict at line 1"),
}
JSON_ONLY = {
    "comment": (lambda text: text.replace("{", "{ // mine\n", 1).encode(), "comment"),
    "trailing-comma": (lambda text: (text.rstrip()[:-1] + ",}").encode(), "trailing comma"),
}


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return ScriptedServer(tmp_path / "server").set_tool("größe", description="Größe, café")


@pytest.fixture
def rules(server):
    """Each of these fixtures gives a file, and a command whose report shows that the file was understood."""
    text = '# Règles\n[[rule]]\ntool = "größer" # misspelt\ndepends = [{ file = "path" },]\n'
    return configs.save("stateguard.toml", text), ["lint", "--", *server.command], "größer"


@pytest.fixture
def lockfile(server, tmp_path):
    assert stateguard("pin", "--name", "a", "--", *server.command).returncode == 0
    server.set_tool("größe", description="Größe, thé")
    return tmp_path / "stateguard.lock", ["diff"], "Größe, café"


@pytest.fixture
def ticket(server, tmp_path):
    configs.save("café.md", "größe: 1\n")
    assert stateguard("check", "café.md", "-o", "ticket.json").returncode == 0
    configs.save("café.md", "größe: 2\n")
    return tmp_path / "ticket.json", ["verify", "ticket.json"], "größe: 2"


@pytest.fixture
def config(server):
    text = configs.VS_CODE.replace("日本", "Zoë").replace('"files"', '"größe"')
    return configs.save(".vscode/mcp.json", text), ["wrap", "--dry-run"], "größe: wrap"


KINDS = ["rules", "lockfile", "ticket", "config"]


@pytest.mark.parametrize("kind", KINDS)
def test_another_encoding_or_line_end_gives_the_same_result(kind, request):
    file, command, understood = request.getfixturevalue(kind)
    text, clean = file.read_text(), stateguard(*command)
    assert understood in clean.stdout
    for name, encode in HARMLESS.items():
        file.write_bytes(encode(text))
        done = stateguard(*command)
        assert (name, done.returncode, done.stdout) == (name, clean.returncode, clean.stdout)


@pytest.mark.parametrize("kind", KINDS)
def test_what_the_format_does_not_allow_is_refused_by_its_cause_and_left_untouched(kind, request):
    file, command, _ = request.getfixturevalue(kind)
    text = file.read_text()
    for damage, cause in (DAMAGED | (JSON_ONLY if kind in ("lockfile", "ticket") else {})).values():
        file.write_bytes(damage(text))
        done = stateguard(*command)
        assert (done.returncode, file.read_bytes()) == (2, damage(text)), done.stderr
        assert file.name in done.stderr
        assert re.search(cause, done.stderr), done.stderr
