import json
import os
import shutil
import subprocess

import pytest

from stateguard_adapters.hooks.installing.settings import installed
from tests.support.programs import ROOT, STATEGUARD, stateguard

FILES = {"claude-code": ".claude/settings.json", "codex": ".codex/hooks.json", "gemini": ".gemini/settings.json"}
each_agent = pytest.mark.parametrize("name", FILES)
THEIRS = """{
    // my settings
    "model": "é",  "ratio": 1.50,
    "hooks": {
        "PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "lint --hook codex"}]}],
        "PostToolUse": []
    },
    "env": {}
}
"""


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch):
    for variable in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "CLAUDE_CODE_SHELL_PREFIX"):
        monkeypatch.delenv(variable, raising=False)
    for folder in ("user", "project"):
        (tmp_path / folder).mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "user"


def settings(user, name, text):
    file = user / FILES[name]
    file.parent.mkdir()
    file.write_bytes(text.encode())
    return file


def hook(*arguments):
    done = stateguard("hook", *arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


@each_agent
@pytest.mark.parametrize("text", [THEIRS, "\ufeff" + THEIRS.replace("\n", "\r\n"), '{"a":1}', "{}\n", ""], ids=len)
def test_install_only_adds_and_uninstall_gives_back_every_byte(user, name, text):
    file = settings(user, name, text)
    hook("install", name)
    added = file.read_bytes()
    assert f"{STATEGUARD} hook {name}".encode() in added
    rest = iter(added)
    assert all(byte in rest for byte in text.encode())
    assert "already" in hook("install", name) and file.read_bytes() == added
    hook("uninstall", name)
    assert file.read_bytes() == text.encode() and os.listdir(file.parent) == [file.name]
    assert "no hook" in hook("uninstall", name)


@each_agent
def test_a_file_that_install_created_is_removed_again(user, name):
    hook("install", name)
    assert [row[:2] for row in installed()] == [(name, str(user / FILES[name]))]
    hook("uninstall", name)
    assert installed() == [] and not os.listdir((user / FILES[name]).parent)


def test_what_the_person_added_since_stays(user):
    hook("install", "codex")
    data = json.loads((user / FILES["codex"]).read_text())
    data["hooks"]["PreToolUse"][0]["hooks"].append(theirs := {"type": "command", "command": "lint"})
    (user / FILES["codex"]).write_text(json.dumps(data))
    hook("uninstall", "codex")
    (group,) = json.loads((user / FILES["codex"]).read_text())["hooks"].pop("PreToolUse")
    assert group["hooks"] == [theirs]


@pytest.mark.parametrize("text", [THEIRS[:60], "[]", '{"hooks": []}', '{"hooks": {"PreToolUse": {}}}', '{"env": 1}'])
def test_settings_that_make_no_sense_are_refused_and_left_alone(user, text):
    file = settings(user, "claude-code", text)
    done = stateguard("hook", "install", "claude-code")
    assert done.returncode == 2 and str(file) in done.stderr
    assert file.read_text() == text and os.listdir(file.parent) == [file.name]


def test_codex_users_are_told_to_trust_the_hook():
    assert "/hooks" in hook("install", "codex")


def test_other_settings_files_can_be_chosen_and_are_found_again(user, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(user / "moved"))
    hook("install", "codex")
    hook("install", "claude-code", "--project")
    hook("install", "gemini", "--settings", "elsewhere.json")
    monkeypatch.chdir(user)
    found = {os.path.relpath(entry.settings, user.parent) for entry in installed()}
    assert found == {"user/moved/hooks.json", "project/.claude/settings.local.json", "project/elsewhere.json"}


def test_a_hook_whose_command_is_gone_is_reported_and_repaired(user):
    hook("install", "gemini")
    file = user / FILES["gemini"]
    good = file.read_text()
    file.write_text(good.replace(STATEGUARD, "'/old venv/stateguard'"))
    assert "/old venv/stateguard is gone" in installed()[0].problem
    hook("install", "gemini")
    assert file.read_text() == good


@pytest.mark.parametrize("lead", ["STATEGUARD_HOME='/my state' ", "cd /srv && env A=1 "])
def test_what_the_person_put_before_the_command_stays(user, lead):
    hook("install", "gemini")
    file = user / FILES["gemini"]
    good = file.read_text().replace(STATEGUARD, lead + STATEGUARD)
    file.write_text(good.replace(STATEGUARD, "'/old; venv/stateguard'"))
    hook("install", "gemini")
    assert file.read_text() == good and installed()[0].problem is None


def test_install_says_so_if_the_settings_turn_hooks_off(user):
    settings(user, "claude-code", '{"disableAllHooks": true}')
    assert "Nothing is guarded yet: these settings turn all hooks off" in hook("install", "claude-code")


def test_no_json_is_written_into_a_toml_file():
    done = stateguard("hook", "install", "codex", "--settings", "config.toml")
    assert done.returncode == 2 and "hooks.json" in done.stderr and not os.listdir()


def run_prefix(user, line, **options):
    environment = os.environ | {"CLAUDE_CODE_SESSION_ID": "s", "SHELL": "/bin/sh"}
    command = [user / ".claude/stateguard-prefix.sh", line]
    return subprocess.run(command, env=environment, capture_output=True, text=True, **options)


@pytest.mark.parametrize("line", ["cat; exit 7", "eval 'cat; exit 7'"])
@pytest.mark.parametrize("gone", [False, True], ids=["installed", "stateguard removed"])
def test_the_prefix_passes_other_lines_through_with_their_input_and_status(user, line, gone):
    hook("install", "claude-code")
    script = user / ".claude/stateguard-prefix.sh"
    script.write_text(script.read_text().replace(STATEGUARD, "/gone/stateguard" if gone else STATEGUARD))
    done = run_prefix(user, line, input="a server's input")
    assert (done.returncode, done.stdout, done.stderr) == (7, "a server's input", "")


def test_a_persons_own_prefix_still_runs_and_is_put_back(user):
    (theirs := user / "log it").write_text('#!/bin/sh\necho "logged $1: $2"\n')
    theirs.chmod(0o755)
    file = settings(user, "claude-code", text := json.dumps({"env": {"CLAUDE_CODE_SHELL_PREFIX": f"{theirs} -v"}}))
    hook("install", "claude-code")
    hook("install", "claude-code")
    assert run_prefix(user, "eval 'ls'").stdout == "logged -v: eval 'ls'\n"
    hook("install", "claude-code", "--project")
    assert run_prefix(user.parent / "project", "ls").stdout == "logged -v: ls\n"
    hook("uninstall", "claude-code")
    assert file.read_text() == text


def test_an_installation_of_version_1_can_be_removed_and_a_newer_one_is_left_alone(user, state_home):
    file = settings(user, "claude-code", '{"env": {}}')
    hook("install", "claude-code")
    (record,) = (state_home / "hook-installs").iterdir()
    record.write_text('{"version": 2}')
    assert "upgrade" in stateguard("hook", "uninstall", "claude-code").stderr and "stateguard" in file.read_text()
    shutil.copy(ROOT / "tests/fixtures/formats/hook-install-1.json", record)
    shutil.copy(ROOT / "tests/fixtures/formats/hook-prefix-1.sh", file.with_name("stateguard-prefix.sh"))
    hook("uninstall", "claude-code")
    assert json.loads(file.read_text()) == {"env": {"CLAUDE_CODE_SHELL_PREFIX": "/usr/local/bin/logger"}}


@pytest.mark.parametrize("arguments", [["install"], ["install", "nobody"], ["claude"], []])
def test_bad_usage_names_the_agents(arguments):
    done = stateguard("hook", *arguments)
    assert done.returncode == 2 and "AGENT" in done.stderr


def test_a_prefix_that_two_settings_files_share_stays_until_both_are_rid_of_it(user, monkeypatch):
    monkeypatch.chdir(user)
    hook("install", "claude-code")
    hook("install", "claude-code", "--project")
    hook("uninstall", "claude-code")
    assert run_prefix(user, "echo works").stdout == "works\n"
    hook("uninstall", "claude-code", "--project")
    assert not os.listdir(user / ".claude")
