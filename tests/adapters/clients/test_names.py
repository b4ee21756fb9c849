"""Each entry has a pin of its own, and keeps it."""

import json
import shutil

from stateguard_adapters.clients.listing import list_servers
from stateguard_adapters.clients.names import Names
from tests.support.client_configs import option, save, servers, unwrap, wrap
from tests.support.programs import ROOT

FORMATS = ROOT / "tests/fixtures/formats"


def name_in(config):
    return option(servers(config)["db"], "--name")


def test_servers_of_one_name_in_several_clients_and_projects_get_separate_pins():
    places = ["~/.cursor/mcp.json", "one/.cursor/mcp.json", "two/.cursor/mcp.json", "two/.mcp.json"]
    configs = [save(place, {"db": {"command": place}}) for place in places]
    for config in configs:
        wrap(config)
    assert list(map(name_in, configs)) == ["db", "db@cursor", "db@cursor-2", "db@claude-code"]


def test_an_entry_gets_its_old_name_back_whatever_its_command_has_become():
    first, second = (save(place, {"db": {"command": "old"}}) for place in ("a.json", "b.json"))
    wrap(first)
    wrap(second)
    unwrap()
    save(second, {"db": {"command": "new"}})
    wrap(second)
    assert name_in(second) == "db@other"


def test_a_name_in_use_is_not_given_out_again_after_the_state_folder_is_lost(state_home):
    first = save("~/.cursor/mcp.json", {"db": {"command": "one"}})
    wrap()
    shutil.rmtree(state_home)
    second = save(".mcp.json", {"db": {"command": "two"}})
    wrap(second)
    assert (name_in(first), name_in(second)) == ("db", "db@claude-code")


def test_the_list_says_when_an_edit_has_taken_the_proxy_out_and_not_when_unwrap_has():
    config = save("elsewhere/.mcp.json", {"db": {"command": "one"}})
    wrap(config)
    save(config, {"db": {"command": "two"}})
    assert [(row.guarded, row.note) for row in list_servers()] == [
        (False, "it was wrapped, and an edit has taken the proxy out")
    ]
    wrap()
    unwrap()
    assert list_servers() == []


def test_the_list_does_not_call_an_observing_proxy_a_guard_and_survives_a_broken_config():
    save("~/.cursor/mcp.json", '{"mcpServers": [1]}')
    save(".mcp.json", {"db": {"command": "stateguard", "args": ["proxy", "--observe", "--", "serve"]}})
    broken, observed = list_servers()
    assert "mcpServers should map each server's name to its settings" in broken.note
    assert (observed.guarded, observed.note) == (False, "the proxy only observes")


def test_the_first_format_of_the_names_is_read(state_home):
    shutil.copy(FORMATS / "clients-v1.json", state_home / "clients.json")
    assert [(claim["name"], claim["wrapped"]) for claim in Names().claims] == [("db", True), ("db@cursor", False)]


def test_the_first_format_of_wrapped_entries_is_unwrapped():
    config = save(".mcp.json", (FORMATS / "clients-wrapped-v1.json").read_bytes())
    unwrap()
    assert servers(config) == {
        "db": {"command": "db-server"},
        "api": {"type": "http", "url": "https://api.example/mcp?team=1", "headers": {"Authorization": "${TOKEN}"}},
    }


def test_a_newer_format_stops_wrap_but_not_unwrap_and_is_left_untouched(state_home, capsys):
    config = save(".mcp.json", {"db": {"command": "one"}})
    wrap()
    names = save(state_home / "clients.json", json.dumps({"version": 2}))
    assert wrap() == 2
    assert "format version 2 is newer than 1" in capsys.readouterr().err
    assert unwrap() == 0
    assert servers(config) == {"db": {"command": "one"}}
    assert json.loads(names.read_text()) == {"version": 2}
