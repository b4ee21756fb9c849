"""The rules and the lockfile of an entry that is wrapped already."""

import json

import pytest

from stateguard_adapters.clients.listing import list_servers
from tests.support.client_configs import SAMPLES, in_a_string, option, save, servers, unwrap, wrap
from tests.support.programs import stateguard

SERVER = {"a": {"command": "serve"}}


def listed():
    return [(row.guarded, row.note) for row in list_servers()]


@pytest.mark.parametrize(("place", "client", "count", "text"), SAMPLES, ids=[sample[0] for sample in SAMPLES])
def test_named_rules_and_lock_reach_wrapped_entries_and_unwrap_still_restores_the_bytes(place, client, count, text):
    config = save(place, text)
    wrap()
    for name in ("first", "second"):
        rules = save(f"{name}.toml", "")
        assert wrap("--rules", rules, "--lock", f"{name}.lock") == 0
        assert config.read_text().count("--rules") == config.read_text().count(in_a_string(rules)) == count
        assert {row.lock for row in list_servers()} == {str(rules.with_suffix(".lock"))}
    wrapped = config.read_text()
    assert (wrap(), config.read_text()) == (0, wrapped)
    assert (unwrap(), config.read_text()) == (0, text)


def test_entries_that_move_into_one_lockfile_do_not_share_a_name():
    first, second = save(".mcp.json", SERVER), save(".cursor/mcp.json", SERVER)
    wrap(first, "--lock", "own.lock")
    wrap(second)
    wrap("--lock", "shared.lock")
    assert sorted(option(servers(config)["a"], "--name") for config in (first, second)) == ["a", "a@cursor"]
    assert listed() == [(True, "")] * 2


@pytest.mark.parametrize("shared_rules", [False, True])
def test_rules_that_a_project_gains_are_reported_as_unused_until_the_next_wrap(state_home, shared_rules):
    if shared_rules:
        save(state_home / "stateguard.toml", "")
    user, local = save("~/.cursor/mcp.json", SERVER), save(".mcp.json", SERVER)
    wrap()
    before = user.read_text()
    rules = save("stateguard.toml", "")
    save("stateguard.lock", "")
    assert listed() == [(True, ""), (True, f"it does not use {rules} yet; run stateguard wrap")]
    wrap()
    assert (listed(), user.read_text()) == ([(True, "")] * 2, before)
    assert option(servers(local)["a"], "--rules") == str(rules)
    assert option(servers(local)["a"], "--lock") == str(state_home / "stateguard.lock")


@pytest.mark.parametrize("folder", ["project", "state_home"])
@pytest.mark.parametrize(("text", "note"), [('mode = "observe"', "only observes"), ("mode = 1", "cannot start")])
def test_an_entry_whose_rules_keep_it_from_guarding_is_not_listed_as_guarded(folder, text, note, request):
    save(".mcp.json", SERVER)
    rules = save("stateguard.toml", "") if folder == "project" else None
    wrap()
    rules = save(rules or request.getfixturevalue(folder) / "stateguard.toml", text)
    [(guarded, shown)] = listed()
    assert not guarded and note in shown and str(rules) in shown


def test_rules_that_are_gone_are_reported_and_the_next_wrap_drops_them():
    config, rules = save(".mcp.json", SERVER), save("stateguard.toml", "")
    wrap()
    rules.unlink()
    assert [(guarded, "cannot start" in note) for guarded, note in listed()] == [(False, True)]
    wrap()
    assert "--rules" not in servers(config)["a"]["args"]
    assert listed() == [(True, "")]


@pytest.mark.parametrize(
    "options", [[], ["--home", "/h", "--rules=${workspaceFolder}/r.toml"], ["--home", "/h", "--rules", "r.toml"]]
)
def test_an_entry_that_was_wrapped_by_hand_keeps_its_rules_unless_others_are_named(options):
    entry = {"command": "stateguard", "args": ["proxy", *options, "--", "serve", "--rules", "its own"]}
    config, rules = save(".mcp.json", {"a": entry}), save("stateguard.toml", "")
    assert (wrap(), servers(config)["a"], listed()) == (0, entry, [(True, "")])
    wrap("--rules", rules)
    assert servers(config)["a"]["args"][-6:] == ["--rules", str(rules), "--", "serve", "--rules", "its own"]
    assert "r.toml" not in json.dumps(servers(config))


def test_status_calls_an_entry_wrapped_and_not_guarded_since_its_writes_may_not_be():
    wrap(save(".cursor/mcp.json", SERVER))
    header = stateguard("status").stdout.partition("Servers of MCP clients\n")[2].splitlines()[0]
    assert header.split()[:3] == ["client", "server", "wrapped"]
