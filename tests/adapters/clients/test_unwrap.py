"""`unwrap` keeps whatever was edited after `wrap`."""

import json

import pytest

from tests.support import client_configs as samples
from tests.support.client_configs import SECRET, load, save, servers, unwrap, wrap


@pytest.mark.parametrize(
    ("place", "text", "old", "new"),
    [
        (".mcp.json", samples.PLAIN, '"zoom": 1.50', '"zoom": 2, // larger\n  "new": {"command": "x"}'),
        (".mcp.json", samples.PLAIN, '"npx"', '"bunx"'),
        (".mcp.json", samples.PLAIN, '"files-server"', '"files-server@2", "--quiet"'),
        (".vscode/mcp.json", samples.VS_CODE, "api.example", "staging.example"),
        (".vscode/mcp.json", samples.VS_CODE, "// built by make", "// built by hand"),
        (".gemini/settings.json", samples.GEMINI, SECRET, "rotated"),
        (".cursor/mcp.json", samples.CURSOR, SECRET, "rotated"),
        (".codex/config.toml", samples.CODEX, "API_TOKEN", "OTHER_TOKEN"),
        (".codex/config.toml", samples.CODEX, "2.50", "30\nenabled = false"),
    ],
)
def test_an_edit_after_wrap_comes_out_as_if_it_had_been_made_to_the_original(place, text, old, new):
    config = save(place, text)
    wrap()
    assert old in config.read_text()
    config.write_text(config.read_text().replace(old, new))
    assert unwrap() == 0
    assert config.read_text() == text.replace(old, new)


def test_an_argument_that_was_added_to_a_bare_command_stays():
    config = save(".mcp.json", samples.PLAIN)
    wrap()
    config.write_text(config.read_text().replace('"bare-server"', '"bare-server", "-v"'))
    unwrap()
    assert servers(config)["bare"] == {"command": "bare-server", "args": ["-v"]}


@pytest.mark.parametrize(
    ("place", "text"),
    [(".mcp.json", samples.CLAUDE_CODE), (".cursor/mcp.json", samples.CURSOR), ("opencode.json", samples.OPENCODE)],
)
def test_a_config_that_the_client_has_written_again_in_its_own_layout_is_restored(place, text):
    config = save(place, text)
    wrap()
    config.write_text(json.dumps(load(config) | {"started": 13}, indent=4, sort_keys=True))
    assert unwrap() == 0
    assert json.loads(config.read_text()) == json.loads(text) | {"started": 13}


def test_a_toml_config_whose_comments_the_client_has_dropped_is_restored():
    config = save(".codex/config.toml", samples.CODEX)
    original = load(config)
    wrap()
    config.write_text("\n".join(line for line in config.read_text().split("\n") if not line.startswith("#")))
    assert unwrap() == 0
    assert load(config) == original


def test_a_variable_that_was_added_for_the_proxy_does_not_become_a_header():
    entry = {"url": "https://api.example/mcp", "headers": {"Authorization": SECRET}}
    config = save(".cursor/mcp.json", {"api": entry})
    wrap()
    save(config, {"api": servers(config)["api"] | {"env": servers(config)["api"]["env"] | {"HTTPS_PROXY": "p"}}})
    unwrap()
    assert servers(config)["api"] == entry | {"env": {"HTTPS_PROXY": "p"}}


@pytest.mark.parametrize(
    ("wrapped", "plain"),
    [
        (
            {"command": "python3", "args": ["-m", "stateguard", "proxy", "--observe", "--", "serve", "--", "x"]},
            {"command": "serve", "args": ["--", "x"]},
        ),
        (
            {"type": "stdio", "command": "stateguard", "args": ["proxy", "--url=https://api.example/mcp"]},
            {"type": "http", "url": "https://api.example/mcp"},
        ),
    ],
)
def test_an_entry_that_was_wrapped_by_hand_is_not_wrapped_twice_and_can_be_unwrapped(wrapped, plain):
    config = save(".mcp.json", {"a": wrapped})
    wrap()
    assert servers(config)["a"] == wrapped
    unwrap()
    assert servers(config)["a"] == plain


@pytest.mark.parametrize(
    ("entry", "reason"),
    [
        ({"command": "docker", "args": ["run", "image", "stateguard", "proxy", "--", "serve"]}, "edit it by hand"),
        ({"command": "stateguard", "args": ["proxy", "--restore", "2,new", "--", "serve"]}, "a newer stateguard"),
        ({"command": "stateguard", "args": ["proxy", "--url", "http://a", "--bearer-env", "T"]}, "does not set"),
        ({"command": "stateguard", "args": ["proxy", "--url-env", "U"]}, "does not set"),
        ({"command": "stateguard", "args": ["proxy", "--"]}, "neither a command nor a URL"),
    ],
)
def test_an_entry_that_cannot_be_restored_is_left_alone(entry, reason, capsys):
    config = save(".mcp.json", {"a": entry})
    original = config.read_bytes()
    assert unwrap() == 0
    assert reason in capsys.readouterr().out
    assert config.read_bytes() == original


def test_one_server_can_be_unwrapped_and_a_misspelt_name_is_an_error(capsys):
    config = save(".mcp.json", samples.PLAIN)
    wrap()
    assert unwrap("--server", "file") == 2
    assert "did you mean 'files'?" in capsys.readouterr().err
    assert unwrap("--server", "files") == 0
    assert [entry["command"] == "npx" for entry in servers(config).values()] == [True, False]
