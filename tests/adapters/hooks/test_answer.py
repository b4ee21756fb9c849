"""The `stateguard hook AGENT` process, given bad input and a broken set-up."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from stateguard.adapter import default_store_url, open_store
from stateguard.cli import hook as command
from stateguard_adapters.hooks.agents import agent_names
from stateguard_adapters.hooks.flow.session import Session
from tests.support.programs import ROOT, STATEGUARD, stateguard

FORMATS = ROOT / "tests/fixtures/formats"


@pytest.fixture
def payload(tmp_path):
    call = {"tool_name": "Bash", "tool_input": {"command": "echo x > a"}, "tool_use_id": "1"}
    return {"hook_event_name": "PreToolUse", "session_id": "s", "cwd": str(tmp_path), **call}


def hook(payload, agent="claude-code"):
    return stateguard("hook", agent, input=payload if isinstance(payload, str) else json.dumps(payload))


def denial(done):
    assert done.returncode == 0
    decision = json.loads(done.stdout)["hookSpecificOutput"]
    assert decision["permissionDecision"] == "deny"
    return decision["permissionDecisionReason"]


def test_the_command_knows_every_agent():
    assert set(command.AGENTS) == set(agent_names())


@pytest.mark.parametrize("change", [{}, {"hook_event_name": "SessionStart"}, {"tool_name": "WebFetch"}])
def test_a_pass_prints_nothing_and_so_grants_nothing(payload, change):
    done = hook("\ufeff\ufeff" + json.dumps(payload | change))
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_cursor_is_let_through_untouched(state_home):
    cursor = {"cursor_version": "3.1", "hook_event_name": "preToolUse", "conversation_id": "c", "tool_name": "Shell"}
    done = hook("\ufeff" + json.dumps(cursor))
    assert (done.returncode, done.stdout, done.stderr) == (0, "{}\n", "")
    assert not os.listdir(state_home)


@pytest.mark.parametrize("text", ["", "{", "[]", "{}", "[" * 100_000, '{"hook_event_name": "PreToolUse"}'], ids=len)
def test_input_that_is_no_event_blocks_the_call(text):
    done = hook(text)
    assert done.returncode == 2 and "the hook's input" in done.stderr


def test_a_hook_installed_for_the_wrong_agent_says_so(payload):
    done = hook(payload, "gemini")
    assert done.returncode == 2 and "another agent's event" in done.stderr


@pytest.mark.parametrize("change", [{"tool_input": None}, {"tool_input": {"command": ["rm"]}}, {"cwd": 7}])
def test_a_call_that_cannot_be_understood_is_refused(payload, change):
    assert "could not be verified" in denial(hook(payload | change))


def test_a_damaged_store_gives_a_refusal_whose_advice_works(payload, state_home):
    (state_home / "state.db").write_text("not a database " * 100)
    done = hook(payload)
    assert f"{state_home}" in denial(done) and "delete a damaged state.db" in json.loads(done.stdout)["systemMessage"]
    after = hook(payload | {"hook_event_name": "PostToolUse"})
    assert (after.returncode, after.stdout) == (1, "") and "could not record" in after.stderr
    (state_home / "state.db").unlink()
    assert hook(payload).stdout == ""


def test_a_state_folder_that_cannot_be_made_gives_a_refusal(payload, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("STATEGUARD_HOME", str(tmp_path / "file/state"))
    assert "writable" in denial(hook(payload))
    (tmp_path / "stateguard.toml").write_text('mode = "observe"\n')
    assert hook(payload).stdout == ""


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("sys.modules['tree_sitter'] = None", "internal error"),
        ("sys.modules['stateguard_adapters.hooks.answer'] = None", "hook failed"),
        ("import stateguard_adapters.hooks.flow.before as flow; flow.narrow = lambda *_: 1 / 0", "ZeroDivisionError"),
        (
            "import time, stateguard_adapters.hooks.answer as a, stateguard_adapters.hooks.flow.before as flow;"
            "a._SECONDS = 1; flow.narrow = lambda *_: time.sleep(100)",
            "took more than 1 s",
        ),
    ],
    ids=["missing parser", "broken install", "bug", "hang"],
)
def test_an_internal_error_comes_out_as_a_refusal(payload, fault, said):
    code = f"import sys; {fault}; from stateguard.cli import main; sys.exit(main(['hook', 'claude-code']))"
    done = subprocess.run([sys.executable, "-c", code], input=json.dumps(payload), capture_output=True, text=True)
    assert said in (done.stderr if done.returncode == 2 else denial(done))


def test_a_passing_hook_imports_nothing_heavy(payload, tmp_path):
    (tmp_path / "stateguard.toml").write_text('mode = "enforce"\n')
    hook(payload)
    command = [sys.executable, "-X", "importtime", STATEGUARD, "hook", "claude-code"]
    done = subprocess.run(command, input=json.dumps(payload), capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "tree_sitter" in imported and done.stdout == ""
    heavy = {"argparse", "asyncio", "importlib.resources", "logging", "mcp", "pydantic", "rich", "structlog", "tomllib"}
    assert not imported & heavy


def test_session_rows_of_version_1_are_read_and_newer_ones_refused(payload, tmp_path):
    store, rows = open_store(default_store_url()), json.loads((FORMATS / "hook-session-1.json").read_text())
    store.put("hooks/claude-code%3As", {key: json.dumps(row).encode() for key, row in rows.items()}, 600)
    assert Session(store, "claude-code:s").get("state")["outputs"] == ["/project/server.log"]
    assert hook(payload).stdout == hook(payload | {"hook_event_name": "PostToolUse", "tool_use_id": "2"}).stderr == ""
    store.put("hooks/claude-code%3As", {"state": b'{"version": 2}'}, 600)
    assert "upgrade stateguard" in denial(hook(payload))
    assert store.get("hooks/claude-code%3As", "state") == b'{"version": 2}'


@pytest.mark.parametrize(("version", "said"), [(1, "/project/job.sh: removed"), (2, "upgrade stateguard")])
def test_an_approval_note_of_version_1_is_read_and_a_newer_one_refused(state_home, monkeypatch, version, said):
    shutil.copytree(FORMATS / "hook-approvals-1", state_home / "approvals")
    (note,) = (state_home / "approvals").iterdir()
    note.write_text(json.dumps(json.loads(note.read_text()) | {"version": version}))
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "s")
    done = stateguard("hook", "claude-code", "--approved", input="eval 'sh job.sh' && pwd")
    assert done.returncode == 2 and said in done.stderr
