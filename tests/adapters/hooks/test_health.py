"""What `stateguard status` says of a hook that is installed and does not run. tests/agents has the real agents."""

import contextlib
import json
import os
import sqlite3
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest

from stateguard.cli import main
from stateguard_adapters.hooks.agents import agent_named, agent_names, last_run
from stateguard_adapters.hooks.installing import codex_trust, json_hooks
from stateguard_adapters.hooks.installing.command import command_line, program
from stateguard_adapters.hooks.installing.settings import install, installed, problem, settings_path, uninstall

# What Codex 0.177.3 gave as `currentHash` for the command `/bin/sh stateguard hook codex`.
HASHES = {
    "pre_tool_use": "sha256:1962dcd160cfe36d1bfa5db1e00a2caddc16d1471cc1375c6728a4ad4f3d6c8d",
    "post_tool_use": "sha256:e6136b1613191803f4599f2edabb16e01b09c92fb828561889c2b5c4c2e6247c",
}
CALLS = {
    "claude-code": (".claude/projects/p/s.jsonl", {"type": "tool_use", "id": "1", "name": "Bash"}),
    "copilot": (".copilot/session-state/s/events.jsonl", {"toolName": "bash"}),
    "gemini": (".gemini/tmp/p/chats/session.jsonl", {"name": "read_file"}),
    "pi": (".pi/agent/sessions/p/s.jsonl", {"role": "toolResult"}),
}


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch):
    for variable in {variable for kind in map(agent_named, agent_names()) for variable in kind.moved_by}:
        monkeypatch.delenv(variable, raising=False)
    (tmp_path / "project").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "user [1]"))
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "user [1]"


@pytest.fixture
def codex(user, monkeypatch):
    """Installs the hook, and gives a function that writes Codex's config and returns the problem."""
    monkeypatch.setattr(json_hooks, "launcher", lambda: ["/bin/sh", "stateguard"])
    install("codex", path := settings_path("codex"))

    def configured(more="", hashes=HASHES):
        tables = [f'[hooks.state."{path}:{event}:0:0"]\ntrusted_hash = "{value}"\n' for event, value in hashes.items()]
        (user / ".codex/config.toml").write_text("".join(tables) + more)
        return problem("codex", path)

    return configured


def write(file, *records):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records))


def ago(seconds):
    return datetime.fromtimestamp(time.time() - seconds, UTC).isoformat().replace("+00:00", "Z")


def install_an_hour_ago(name, state_home, project=False):
    install(name, path := settings_path(name, project=project))
    os.utime(state_home / "hook-runs" / name, (time.time() - 3600,) * 2)
    return path


def test_status_says_that_codex_does_not_trust_the_hook(codex, capsys):
    main(["status", "--json"])
    assert "does not trust it yet" in json.loads(capsys.readouterr().out)["hooks"][0]["problem"]
    assert "does not trust" in codex(hashes={"pre_tool_use": HASHES["pre_tool_use"]})
    assert codex() is None


@pytest.mark.parametrize(
    ("more", "said"),
    [("enabled = false", "switched off"), ("[features]\nhooks = false", "turns hooks off"), ("[", "cannot be told")],
)
def test_status_says_what_in_codexs_config_stops_the_hook(codex, more, said):
    assert said in codex(more)


def test_a_hook_that_changed_is_untrusted_unless_it_has_run_since(codex):
    file = Path(settings_path("codex"))
    file.write_text(file.read_text().replace("apply_patch", "apply_patch|mine"))
    assert "has changed since" in codex()
    os.utime(file, (time.time() - 3600,) * 2)
    assert codex() is None


@pytest.mark.parametrize(("version", "is_old"), [("0.160.1", True), ("0.166.0", False), ("1.0.0", False)])
def test_status_names_a_codex_that_is_too_old(codex, user, version, is_old):
    write(user / ".codex/sessions/2026/01/01/rollout.jsonl", {"payload": {"cli_version": version}})
    assert ("upgrade to" in str(codex())) == is_old


@pytest.mark.parametrize("name", CALLS)
def test_a_tool_call_without_a_run_of_the_hook_is_reported(name, user, state_home):
    path, (file, call) = install_an_hour_ago(name, state_home), CALLS[name]
    write(user / file, {"timestamp": ago(7200), "item": call}, {"timestamp": ago(60), "text": "only talk"})
    assert problem(name, path) is None
    write(user / file, {"timestamp": ago(60), "item": call})
    assert "not firing" in problem(name, path)
    assert not install(name, path) and "not firing" in problem(name, path)
    last_run.mark(name)
    assert problem(name, path) is None


def test_a_projects_hook_answers_only_for_that_project(user, state_home):
    path, (file, call) = install_an_hour_ago("pi", state_home, project=True), CALLS["pi"]
    write(user / file, {"cwd": "/elsewhere"}, {"timestamp": ago(60), "item": call})
    assert problem("pi", path) is None
    write(user / file, {"cwd": os.getcwd()}, {"timestamp": ago(60), "item": call})
    assert "trust the project" in problem("pi", path)


@pytest.mark.parametrize("text", ["", '{"role":"toolResult"', '{"role":"toolResult","timestamp":1}', "\0"])
def test_records_that_cannot_be_read_prove_nothing(text, user, state_home):
    for file in (CALLS["pi"][0], ".local/share/opencode/opencode.db"):
        write(user / file)
        (user / file).write_text(text)
    for name in ("pi", "opencode"):
        assert problem(name, install_an_hour_ago(name, state_home)) is None


def test_opencodes_database_shows_its_use(user, state_home):
    path = install_an_hour_ago("opencode", state_home)
    (user / ".local/share/opencode").mkdir(parents=True)
    with contextlib.closing(sqlite3.connect(user / ".local/share/opencode/opencode.db")) as database:
        database.executescript(f"""CREATE TABLE session AS SELECT 's' id, '/elsewhere' directory;
            CREATE TABLE message AS SELECT 's' session_id, {int(time.time() * 1000)} time_created""")
    assert "not firing" in problem("opencode", path)
    assert problem("opencode", install_an_hour_ago("opencode", state_home, project=True)) is None


@pytest.mark.parametrize(
    ("name", "variable", "inside"),
    [
        ("claude-code", "CLAUDE_CONFIG_DIR", "settings.json"),
        ("codex", "CODEX_HOME", "hooks.json"),
        ("copilot", "COPILOT_HOME", "hooks/stateguard.json"),
        ("gemini", "GEMINI_CLI_HOME", ".gemini/settings.json"),
        ("opencode", "XDG_CONFIG_HOME", "opencode/plugins/stateguard.js"),
        ("pi", "PI_CODING_AGENT_DIR", "extensions/stateguard.js"),
    ],
)
def test_the_hook_goes_where_a_variable_has_moved_the_settings(name, variable, inside, tmp_path, monkeypatch):
    monkeypatch.setenv(variable, str(tmp_path / "moved"))
    assert main(["hook", "install", name]) == 0 and (tmp_path / "moved" / inside).is_file()
    assert main(["hook", "uninstall", name]) == 0 and not (tmp_path / "moved" / inside).exists()


@pytest.mark.parametrize("action", ["install", "uninstall"])
def test_help_and_options_may_come_before_the_agent(action, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["hook", action, "--help"])
    assert "opencode" in capsys.readouterr().out
    assert main(["hook", action, "--project", "pi"]) == 0
    assert os.path.exists(".pi/extensions/stateguard.js") == (action == "install")


@pytest.mark.parametrize(("more", "is_updated"), [("", True), ("|Mine", False)])
def test_installing_again_updates_only_a_matcher_of_ours(more, is_updated):
    install("claude-code", path := settings_path("claude-code"))
    settings = json.loads(Path(path).read_text())
    settings["hooks"]["PreToolUse"][0]["matcher"] = f"^(Bash|PowerShell|Read|Write|Edit|MultiEdit|NotebookEdit{more})$"
    Path(path).write_text(json.dumps(settings))
    assert install("claude-code", path) == is_updated
    assert ("Monitor" in json.loads(Path(path).read_text())["hooks"]["PreToolUse"][0]["matcher"]) == is_updated


@pytest.mark.parametrize(
    ("path", "start"),
    [
        ("C:/py/stateguard.exe", "C:/py/stateguard.exe"),
        ("C:/Program Files/stateguard.exe", "& 'C:/Program Files/stateguard.exe'"),
        ("C:/O'Neil $x/stateguard.exe", "& 'C:/O''Neil $x/stateguard.exe'"),
    ],
)
def test_on_windows_a_quoted_program_is_called_as_powershell_needs(path, start, monkeypatch):
    assert program(command_line([path, "hook", "gemini"], powershell=True)) == path
    monkeypatch.setattr(json_hooks, "launcher", lambda: [path])
    monkeypatch.setattr(json_hooks, "sys", type(sys)("sys"))
    json_hooks.sys.platform = "win32"
    assert install("gemini", file := settings_path("gemini")) and not install("gemini", file)
    assert json.loads(Path(file).read_text())["hooks"]["BeforeTool"][0]["hooks"][0]["command"] == f"{start} hook gemini"
    assert f"{path} is gone" in installed()[0].problem
    assert uninstall("gemini", file)


def test_a_project_that_turns_all_hooks_off_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    install("claude-code", path := settings_path("claude-code"))
    (tmp_path / ".claude").mkdir()
    (tmp_path / ".claude/settings.json").write_text('{"disableAllHooks": true}')
    assert f"{tmp_path}/.claude/settings.json turns all hooks off" == problem("claude-code", path)
    (tmp_path / ".claude/settings.local.json").write_text('{"disableAllHooks": false}')
    assert problem("claude-code", path) is None


def test_codex_is_known_to_skip_the_hook_where_only_managed_ones_may_run(tmp_path, monkeypatch):
    (requirements := tmp_path / "requirements.toml").write_text("allow_managed_hooks_only = true\n")
    monkeypatch.setattr(codex_trust, "REQUIREMENTS", str(requirements))
    install("codex", path := settings_path("codex"))
    assert "allow_managed_hooks_only" in problem("codex", path)
