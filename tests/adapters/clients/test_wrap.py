"""What `wrap` writes, for every client, and that `unwrap` undoes it."""

import json
import os
import shutil
import sys

import pytest

from stateguard_adapters.clients.listing import list_servers
from tests.support import client_configs as samples
from tests.support.client_configs import SAMPLES, SECRET, in_a_string, load, option, save, servers, unwrap, wrap
from tests.support.programs import STATEGUARD

ENCODINGS = {
    "plain": lambda text: text.encode(),
    "bom-crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "utf-16-unmarked": lambda text: text.encode("utf-16-le"),
}


@pytest.mark.parametrize("encode", ENCODINGS.values(), ids=ENCODINGS)
@pytest.mark.parametrize(("place", "client", "count", "text"), SAMPLES, ids=[sample[0] for sample in SAMPLES])
def test_each_config_is_found_wrapped_once_and_restored_without_the_state_folder(
    place, client, count, text, encode, state_home, capsys
):
    config = save(place, encode(text))
    assert [(row.client, row.guarded) for row in list_servers()] == [(client, False)] * count
    assert wrap() == 0
    assert [(row.client, row.guarded) for row in list_servers()] == [(client, True)] * count
    wrapped = config.read_bytes()
    assert wrapped.count(b"\r") in (0, wrapped.count(b"\n"))
    assert wrap() == 0
    assert config.read_bytes() == wrapped
    assert not any(SECRET.encode() in file.read_bytes() for file in state_home.rglob("*") if file.is_file())

    shutil.rmtree(state_home)
    assert unwrap() == 0
    assert config.read_bytes() == encode(text)
    assert unwrap() == 0
    assert config.read_bytes() == encode(text)
    assert SECRET not in "".join(capsys.readouterr())


@pytest.mark.parametrize(("place", "client", "count", "text"), SAMPLES, ids=[sample[0] for sample in SAMPLES])
def test_a_config_under_any_name_is_recognised_by_its_keys(place, client, count, text):
    config = save("copy" + os.path.splitext(place)[1], text)
    assert wrap(config) == 0
    assert [row.guarded for row in list_servers()] == [True] * count
    assert unwrap() == 0
    assert config.read_text() == text


def test_a_local_entry_gets_absolute_paths_and_keeps_the_rest(state_home):
    config = save(".mcp.json", {"files": {"command": "./serve", "args": ["a b"], "cwd": "sub", "env": {"A": "1"}}})
    wrap()
    options = ["--name", "files", "--home", str(state_home), "--lock", str(state_home / "stateguard.lock")]
    arguments = ["proxy", *options, "--", "./serve", "a b"]
    assert servers(config) == {"files": {"command": STATEGUARD, "args": arguments, "cwd": "sub", "env": {"A": "1"}}}


def test_wrapping_one_server_of_a_toml_config_changes_only_its_lines(state_home):
    config = save("config.toml", samples.CODEX)
    assert wrap(config, "--server", "files") == 0
    words = ["proxy", "--name", "files", "--home", state_home, "--lock", state_home / "stateguard.lock", "--"]
    added = "".join(f'    "{in_a_string(word)}",\n' for word in words) + "    'C:\\tools\\files.exe',\n"
    command = in_a_string(STATEGUARD)
    expected = samples.CODEX.replace("'C:\\tools\\files.exe'\nargs = [\n", f'"{command}"\nargs = [\n{added}')
    assert config.read_text() == expected


def test_comments_stay_in_a_json_file_and_one_that_is_cut_short_is_refused(capsys):
    commented = save("~/.cursor/mcp.json", "// mine\n" + samples.PLAIN.replace('"npx",', '"npx", // from npm'))
    cut = save(".mcp.json", samples.PLAIN[:-30])
    assert wrap() == 2
    assert f"{cut}: line 8, column 32: the file is cut short" in capsys.readouterr().err
    assert cut.read_text() == samples.PLAIN[:-30]
    assert commented.read_text().startswith("// mine\n")
    assert f'"{in_a_string(STATEGUARD)}", // from npm\n' in commented.read_text()
    assert commented.read_text().endswith('"zoom": 1.50\n}\n')


def exemptions(entry):
    return [entry["args"][index + 1] for index, word in enumerate(entry["args"]) if word == "--unpinned-arg"]


@pytest.mark.parametrize(
    ("place", "expected"),
    [
        (".mcp.json", ["0=*/serve", "1=--root=*/src"]),
        (".gemini/settings.json", ["0=*/serve", "1=--root=*/src", "2=*"]),
        ("claude_desktop_config.json", []),
    ],
)
def test_only_what_the_client_fills_in_is_left_out_of_the_pin(place, expected):
    config = save(place, {"a": {"command": "${BIN}/serve", "args": ["--root=${ROOT:-.}/src", "$USER", "fixed"]}})
    wrap(config)
    assert exemptions(servers(config)["a"]) == expected
    assert servers(config)["a"]["args"][-4:] == ["${BIN}/serve", "--root=${ROOT:-.}/src", "$USER", "fixed"]


def test_wrapping_again_follows_placeholders_that_an_edit_has_moved():
    config = save(".mcp.json", {"a": {"command": "serve", "args": ["${ROOT}"]}})
    wrap()
    config.write_text(config.read_text().replace('"serve",', '"serve", "-v",'))
    wrap()
    assert exemptions(servers(config)["a"]) == ["2=*"]


def test_headers_and_secret_urls_reach_the_proxy_through_its_environment():
    config = save("~/.claude.json", samples.CLAUDE_CODE)
    wrap()
    entry = load(config)["projects"]["/srv/one"]["mcpServers"]["api"]
    assert (sorted(entry), entry["type"]) == (["args", "command", "env", "type"], "stdio")
    assert entry["env"] == {
        "STATEGUARD_HEADER_1": f"Bearer {SECRET}",
        "STATEGUARD_HEADER_2": "${TEAM}",
        "STATEGUARD_URL": "${API:-https://api.example}/mcp",
    }
    assert SECRET not in str(entry["args"])
    assert "$" not in str(entry["args"])


def test_a_remote_entry_keeps_no_key_that_its_client_rejects_in_a_local_one():
    codex, opencode = save(".codex/config.toml", samples.CODEX), save("opencode.json", samples.OPENCODE)
    wrap()
    entry = load(codex)["mcp_servers"]["api"]
    assert sorted(entry) == ["args", "command", "env", "env_vars"]
    assert entry["env_vars"][:2] == ["TEAM", "API_TOKEN"]
    entry = load(opencode)["mcp"]["api"]
    assert (sorted(entry), entry["type"]) == (["command", "environment", "type"], "local")
    assert entry["command"][:2] == [STATEGUARD, "proxy"]


URL = "https://api.example/mcp"
KEY = {"Authorization": "Bearer x"}


@pytest.mark.parametrize(
    ("place", "entry", "reason"),
    [
        (".mcp.json", {"type": "sse", "url": URL, "headers": KEY}, "old SSE transport"),
        (".cursor/mcp.json", {"url": "https://api.example/sse", "headers": KEY}, "old SSE transport"),
        (".gemini/settings.json", {"url": URL, "type": "sse", "headers": KEY}, "old SSE transport"),
        (".mcp.json", {"type": "ws", "url": "wss://api.example"}, "neither stdio nor Streamable HTTP"),
        (".mcp.json", {"type": "http", "url": URL, "oauth": {"clientId": "a"}}, "signs in with OAuth"),
        (".cursor/mcp.json", {"url": URL, "auth": {"CLIENT_ID": "a"}}, "signs in with OAuth"),
        (".mcp.json", {"type": "http", "url": URL}, "may sign in with OAuth"),
        (".mcp.json", {"type": "http", "url": URL, "headers": {"X-Region": "eu"}}, "may sign in with OAuth"),
        (".mcp.json", {"type": "http", "url": URL, "headersHelper": "./token"}, "runs a program for its headers"),
        (".mcp.json", {"type": "http", "url": URL, "headers": ["a"]}, "not a table of header names"),
        (".cursor/mcp.json", {"url": URL, "headers": KEY, "env": {}}, "remove env"),
        (".cursor/mcp.json", {"url": URL, "command": "serve"}, "both a command and a URL"),
        (".mcp.json", {"type": "http", "url": URL, "headers": {"X-Api-Key": ""}}, "may sign in with OAuth"),
        (".mcp.json", {"type": "http", "url": URL, "headers": KEY | {"Host": "other"}}, "belongs to the transport"),
        (".mcp.json", {"type": "http", "url": URL, "headers": KEY | {"X-User": "José"}}, "one line of ASCII"),
        (".cursor/mcp.json", {"command": "npx -y server"}, "holds spaces"),
        (".cursor/mcp.json", {"command": f"{sys.executable} server.py"}, "holds spaces"),
        (".cursor/mcp.json", {"command": "serve", "args": ["--port", 80]}, "not all strings"),
        (".cursor/mcp.json", {"command": "serve", "args": "--port"}, "not all strings"),
        (".vscode/mcp.json", {"command": "serve", "sandboxEnabled": True}, "sandbox"),
        ("claude_desktop_config.json", {"url": URL, "headers": KEY}, "no command or URL"),
    ],
)
def test_an_entry_that_would_stop_working_is_left_alone_with_the_reason(place, entry, reason, capsys):
    config = save(place, {"odd": entry, "fine": {"command": "/opt/My Tools/serve"}})
    assert wrap(config) == 0
    assert reason in next(line for line in capsys.readouterr().out.split("\n") if line.startswith("odd: left alone"))
    assert servers(config)["odd"] == entry
    odd, fine = list_servers()
    assert (odd.guarded, reason in odd.note, fine.guarded) == (False, True, True)


def test_a_server_without_credentials_is_wrapped_when_the_user_says_that_it_needs_none():
    config = save(".mcp.json", {"docs": {"type": "http", "url": URL}})
    wrap("--no-oauth")
    assert option(servers(config)["docs"], "--url") == URL


def test_a_login_in_the_url_counts_as_credentials():
    config = save(".mcp.json", {"api": {"type": "http", "url": "https://me:word@api.example/mcp"}})
    wrap()
    assert servers(config)["api"]["env"] == {"STATEGUARD_URL": "https://me:word@api.example/mcp"}


def test_a_file_whose_lines_end_in_a_bare_return_keeps_them():
    config = save("opencode.json", original := samples.OPENCODE.replace("\n", "\r").encode())
    assert (wrap(), b"\n" in config.read_bytes(), unwrap(), config.read_bytes()) == (0, False, 0, original)


def test_an_edit_that_fails_halfway_leaves_the_entry_whole(capsys):
    text = 'mcp_servers = { odd.command = "odd", fine = { command = "fine" } }\n'
    config = save("config.toml", text)
    assert wrap(config) == 0
    assert "odd: left alone: mcp_servers.odd cannot be edited as it is written" in capsys.readouterr().out
    assert load(config)["mcp_servers"]["odd"] == {"command": "odd"}
    assert load(config)["mcp_servers"]["fine"]["command"] == STATEGUARD


def test_a_disabled_entry_stays_disabled_and_is_guarded_when_it_comes_back():
    config = save(".cursor/mcp.json", {"a": {"command": "serve", "disabled": True}})
    wrap()
    assert servers(config)["a"]["disabled"] is True
    assert [(row.guarded, row.note) for row in list_servers()] == [(True, "disabled")]


def test_a_project_config_takes_its_own_lock_and_rules_and_a_user_config_does_not(project, state_home):
    save("stateguard.lock", "")
    save("stateguard.toml", "")
    local, user = (save(place, {"a": {"command": "serve"}}) for place in (".cursor/mcp.json", "~/.cursor/mcp.json"))
    wrap()
    assert option(servers(local)["a"], "--lock") == str(project / "stateguard.lock")
    assert option(servers(local)["a"], "--rules") == str(project / "stateguard.toml")
    assert option(servers(user)["a"], "--lock") == str(state_home / "stateguard.lock")
    assert "--rules" not in servers(user)["a"]["args"]


def test_wrapping_again_repairs_a_moved_executable_and_keeps_the_pins():
    config = save("~/.claude.json", samples.CLAUDE_CODE)
    wrap()
    wrapped = config.read_text()
    config.write_text(wrapped.replace(in_a_string(STATEGUARD), in_a_string(os.path.abspath("/gone/bin/stateguard"))))
    assert [(row.guarded, "is gone" in row.note) for row in list_servers()] == [(False, True)] * 2
    assert wrap() == 0
    assert config.read_text() == wrapped


@pytest.mark.parametrize(
    ("platform", "place"),
    [
        ("darwin", "~/Library/Application Support/Claude/claude_desktop_config.json"),
        ("win32", "~/AppData/Roaming/Claude/claude_desktop_config.json"),
        ("win32", "~/AppData/Local/Packages/Claude_1a/LocalCache/Roaming/Claude/claude_desktop_config.json"),
    ],
)
def test_configs_are_found_where_other_systems_keep_them(platform, place, monkeypatch):
    from stateguard_adapters.clients.catalog import find_configs

    config = save(place, {})
    for name in ("APPDATA", "LOCALAPPDATA"):
        monkeypatch.delenv(name, raising=False)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        found = find_configs()
    assert [location.path for location in found] == [str(config)]


def test_a_client_whose_folder_is_moved_by_a_variable_is_found(project, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(project / "[codex]"))
    config = save("[codex]/config.toml", samples.CODEX)
    assert {row.config for row in list_servers()} == {str(config)}


def test_names_and_arguments_cannot_send_escapes_to_the_terminal(capsys):
    config = save(".mcp.json", {"\x1b[2J-x": {"command": "serve", "args": ["\x1b]0;a\x07\u202e", "\udc80"]}})
    original = config.read_text()
    assert wrap() == 0
    assert not set("\x1b\x07\u202e") & set(capsys.readouterr().out)
    assert option(json.loads(config.read_text())["mcpServers"]["\x1b[2J-x"], "--name") == "2J-x"
    unwrap()
    assert config.read_text() == original


def test_a_plug_ins_servers_at_the_top_level_are_wrapped_and_unwrapped():
    entries = {
        "$schema": "https://example.com/schema",
        "projects": {"command": "node", "args": ["${CLAUDE_PLUGIN_ROOT}/index.js"]},
        "api": {"type": "http", "url": "https://api.example/mcp", "headers": {"X-Key": "${KEY}"}},
        "settings": {"theme": "dark"},
    }
    config = save("plugin/.mcp.json", original := json.dumps(entries, indent=2))
    assert wrap(config) == 0
    wrapped = load(config)
    assert [option(wrapped[name], "--name") for name in ("projects", "api")] == ["projects", "api"]
    assert wrapped["settings"] == entries["settings"]
    assert unwrap(config) == 0 and config.read_text() == original
